"""The words of a command, each with the places where it is written."""

import re
import shlex
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property

from roofline_mcp.errors import BadInput
from roofline_mcp.launch.traced import Escape, Spot, Traced, backslashing, plain

_IN_QUOTES = r"""'[^']*+'|"(?:[^"\\]|\\.)*+\""""


@dataclass(frozen=True)
class Token:
    """A word as it is written, quotes and all, with what it takes to write another beside it."""

    written: Traced
    quote: Escape = shlex.quote
    separator: str = " "
    # An item of a list that is kept for the engine's flags, such as a shell array.
    invites_flags: bool = False
    # An item of a list that is joined and split again, such as `--port 8000`.
    holds_flag_and_value: bool = False


@dataclass(frozen=True)
class Slot:
    spot: Spot
    token: Token

    def spell(self, word: str) -> str:
        return self.spot.spell(self.token.quote(word))


@dataclass(frozen=True)
class Word:
    value: Traced
    # Innermost first: an array's item, and then the `"${args[@]}"` that brings it in.
    tokens: tuple[Token, ...] = ()

    @cached_property
    def text(self) -> str:
        """The word, as far as it is known. Empty when none of it is known."""
        if not self.value.unknowns:
            return self.value.text
        return self.value.shown if self.value.known else ""

    @property
    def slots(self) -> list[Slot]:
        return [Slot(spot, token) for token in self.tokens for spot in token.written.spots()]

    @property
    def places(self) -> list[Spot]:
        """Where it is written, innermost first. A value under a key of its own has no slot."""
        return [slot.spot for slot in self.slots] or list(self.value.spots())

    def within(self, *tokens: Token) -> "Word":
        return replace(self, tokens=(*self.tokens, *tokens))


def unwritten(*texts: str) -> list[Word]:
    return [Word(plain(text)) for text in texts]


def texts(words: Iterable[Word]) -> list[str]:
    return [word.text for word in words]


def in_single_quotes(text: str) -> str:
    return text.replace("'", "'\\''")


def unescaped(text: Traced, characters: str) -> Traced:
    """Undo the backslashes before these characters, and join the lines that end with one."""
    pattern = rf"\\([{re.escape(characters)}\n])"
    return text.sub(
        pattern, lambda found, written: written.meaning(found[1].strip("\n")), backslashing(characters.strip())
    )


def split_words(text: Traced, backslashed: str = '"\\') -> list[Word]:
    """Split as Compose, supervisord and llama-swap do: a shell's quotes, and none of its other syntax.

    Inside double quotes, a backslash is dropped before the characters in `backslashed`.

    Raises:
        BadInput: a quote is not closed.
    """

    def unquote(part: Traced) -> Traced:
        if part.text[0] == "'":
            return part[1:-1].quoted(in_single_quotes)
        return unescaped(part[1:-1], backslashed) if part.text[0] == '"' else part.meaning(part.text[1].strip("\n"))

    return split_quoted(text, rf"{_IN_QUOTES}|\\.", unquote, shlex.quote)


def stray_backslash(text: Traced) -> Traced | None:
    """One that is meant to continue a line, outside quotes, where no shell will see it."""
    found = next((each for each in re.finditer(rf"(?s){_IN_QUOTES}|(\\\s)|\\.", text.text) if each[1]), None)
    return text.group(found) if found and text.text[found.start() - 1].isspace() else None


def split_quoted(text: Traced, quoted: str, unquote: Callable[[Traced], Traced], quote: Escape) -> list[Word]:
    """Split at white space outside the parts that match `quoted`.

    Raises:
        BadInput: a quote is not closed.
    """
    words = []
    for found in re.finditer(rf"""(?s)\\\s|((?:{quoted}|[^\s'"\\])++)|(['"])""", text.text):
        written = text.group(found)
        if found[2]:
            raise BadInput(f"The quote {found[2]} on {written.place} is never closed.", "Close it.")
        if found[1]:
            words.append(Word(_without_quotes(written, quoted, unquote, quote), (Token(written, quote),)))
    return words


def _without_quotes(written: Traced, quoted: str, unquote: Callable[[Traced], Traced], quote: Escape) -> Traced:
    return written.sub(f"(?s){quoted}", lambda found, _: unquote(written.group(found)), quote)


def with_forward_slashes(text: Traced) -> Traced:
    """The backslashes of a Windows path are not escapes."""
    return text.sub(
        r"""(?<![^\s"'=])(?:[A-Za-z]:|\.\.?)(?:\\[\w.@+-]+)++""",
        lambda _, path: path.sub(r"\\", lambda _, backslash: backslash.meaning("/")),
    )


def split_fields(value: Traced) -> list[Word]:
    """Split a variable's value at white space alone: its quotes are only characters."""
    fields = (value.group(found) for found in re.finditer(r"\S+", value.text))
    return [Word(field, (Token(field, str),)) for field in fields]


def assignment(text: Traced) -> tuple[str, Traced] | None:
    """The two sides of `NAME=value`."""
    found = re.match(r"([A-Za-z_]\w*)=", text.text)
    return (found[1], text[found.end() :]) if found else None


def assignments(entries: Iterable[Traced]) -> dict[str, Traced]:
    return dict(pair for entry in entries if (pair := assignment(entry)))
