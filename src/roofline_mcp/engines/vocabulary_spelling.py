"""Text from tokens as a tokenizer's vocabulary spells them, for a server that cannot be asked to decode them."""

import contextlib
import re
from collections.abc import Sequence

# A byte-level vocabulary writes these bytes as themselves, and the others, in order, from U+0100 on.
_PRINTABLE = (*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100))
_OTHERS = tuple(byte for byte in range(256) if byte not in _PRINTABLE)
_BYTE_OF = {chr(byte): byte for byte in _PRINTABLE} | {chr(256 + place): byte for place, byte in enumerate(_OTHERS)}
_BYTE_LEVEL_BLANKS = ("Ġ", "Ċ")
# SentencePiece writes a space as this, and a byte that no token holds as `<0x0A>`.
_SPACE = "▁"
_LONE_BYTE = re.compile(r"<0x([0-9A-F]{2})>")


def text_of_tokens(tokens: Sequence[str]) -> str:
    """The tokens themselves show which of the two usual kinds of vocabulary they come from."""
    if not any(token.startswith(_SPACE) or _LONE_BYTE.fullmatch(token) for token in tokens):
        has_blanks = any(blank in token for token in tokens for blank in _BYTE_LEVEL_BLANKS)
        with contextlib.suppress(UnicodeError):
            return b"".join(map(_byte_level, tokens)).decode(errors="replace" if has_blanks else "strict")
    return b"".join(map(_sentence_piece, tokens)).decode(errors="replace")


def _byte_level(token: str) -> bytes:
    """A token that was added to the vocabulary, such as a call's marker, is plain text."""
    is_added = any(letter not in _BYTE_OF for letter in token)
    return token.encode(errors="replace") if is_added else bytes(_BYTE_OF[letter] for letter in token)


def _sentence_piece(token: str) -> bytes:
    lone = _LONE_BYTE.fullmatch(token)
    return bytes.fromhex(lone[1]) if lone else token.replace(_SPACE, " ").encode(errors="replace")
