"""Turning written words into arguments: quotes, variables, arrays and word splitting."""

import fnmatch
import re
import shlex
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from roofline_mcp.errors import BadInput
from roofline_mcp.launch.shell.syntax import construct_end
from roofline_mcp.launch.traced import Escape, Traced, backslashing, join, plain
from roofline_mcp.launch.variables import choose, unset
from roofline_mcp.launch.words import Token, Word, in_single_quotes, split_fields

# An array's items by their index or key.
Array = dict[str, Word]
Context = Literal["bare", "quotes", "document"]

_ESCAPED: dict[Context, str] = {"quotes": '"$`\\', "document": "$`\\"}
_ESCAPES: dict[Context, Escape] = {name: backslashing(characters) for name, characters in _ESCAPED.items()}
_ESCAPES["bare"] = shlex.quote
_OPENERS: dict[Context, str] = {"bare": r"""['"`$\\]""", "quotes": r"""["`$\\]""", "document": r"[`$\\]"}
_PARAMETER = re.compile(
    r"(?s)\$\{?(?P<length>#(?=[\w@*]))?(?P<name>[A-Za-z_]\w*|\d{1,4}|[@*#])(?:\[(?P<index>[^]]*)\])?"
    r"(?:(?P<operator>:?[-+=?]|##?|%%?|,,|\^\^)(?P<operand>.*)(?=\}))?\}?"
)
# Most words need no expanding.
_PLAIN_WORD = re.compile(r"[\w./:=,@%+-]+")
_LONGEST_TRIMMED = 1000
_MOST_WORDS = 2000
_COMPUTED = "$(…)"


class _Piece(NamedTuple):
    word: Word
    # An unquoted expansion, which white space splits.
    splits: bool = False
    # An array's item after the first.
    starts_word: bool = False


@dataclass
class Scope:
    """A shell's variables, and the expansions that use them."""

    # Gives a command substitution's output, or None when only running a program would tell.
    substitute: Callable[[Traced], Traced | None]
    variables: dict[str, Traced | Array] = field(default_factory=dict)
    exported: set[str] = field(default_factory=set)
    arguments: list[Word] = field(default_factory=list)

    def words(self, written: Traced, *, invites_flags: bool = False) -> list[Word]:
        """The arguments that one written word becomes. More than any command has are `BadInput`."""
        if _PLAIN_WORD.fullmatch(written.text):
            return [Word(written.quoted(shlex.quote), (Token(written, invites_flags=invites_flags),))]
        fields: list[list[Word]] = [[]]
        for piece in self._pieces(written, "bare"):
            text = piece.word.value.text
            if piece.starts_word or (piece.splits and text[:1].isspace()):
                fields.append([])
            parts = [piece.word]
            if piece.splits:
                parts = [part.within(*piece.word.tokens) for part in split_fields(piece.word.value)]
            fields[-1] += parts[:1]
            fields += [[part] for part in parts[1:]]
            if piece.splits and text[-1:].isspace():
                fields.append([])
        if sum(map(bool, fields)) > _MOST_WORDS:
            raise BadInput(
                f"A word on {written.place} becomes over {_MOST_WORDS:,}.", "Look for a list that repeats itself."
            )
        token = Token(written, invites_flags=invites_flags)
        return [Word(join(part.value for part in parts), (*parts[-1].tokens, token)) for parts in fields if parts]

    def value(self, written: Traced, context: Context = "bare") -> Traced:
        """The text of an assignment's right side or a here-document, which is not split."""
        pieces = self._pieces(written, context)
        return join(plain(" ") + piece.word.value if piece.starts_word else piece.word.value for piece in pieces)

    def scalar(self, name: str) -> Traced | None:
        if name == "#":
            return plain(str(len(self.arguments)))
        if name.isdecimal() and name != "0":
            return self.arguments[int(name) - 1].value if int(name) <= len(self.arguments) else None
        value = self.variables.get(name)
        if isinstance(value, dict):
            return value["0"].value if "0" in value else None
        return value

    def _pieces(self, written: Traced, context: Context) -> Iterator[_Piece]:
        position = 0
        while position < len(written):
            opener = re.compile(_OPENERS[context]).search(written.text, position)
            start = opener.start() if opener else len(written)
            if start > position:
                literal = written[position:start].quoted(_ESCAPES[context])
                # Only the operand in `${NAME:+--flag value}` can hold an unquoted space.
                yield _Piece(Word(literal), splits=context == "bare" and bool(re.search(r"\s", literal.text)))
            if not opener:
                return
            position = construct_end(written, start, in_quotes=context != "bare")
            yield from self._construct(written[start:position], context)

    def _construct(self, written: Traced, context: Context) -> Iterator[_Piece]:
        text, reference = written.text, written.quoted(_ESCAPES[context])
        if text[0] == '"':
            pieces = list(self._pieces(written[1:-1], "quotes"))
            # Quotes make a word even of nothing, but for those around an empty list.
            yield from pieces if pieces or "@" in text else [_Piece(Word(Traced()))]
        elif text[0] == "'":
            yield _Piece(Word(written[1:-1].quoted(in_single_quotes)))
        elif text.startswith("$'"):
            yield _Piece(Word(written[2:-1].sub(r"(?s)\\(.)", _c_escape, backslashing("'\\"))))
        elif text == "$" or (text[0] == "\\" and context != "bare" and text[1:] not in f"{_ESCAPED[context]}\n"):
            yield _Piece(Word(reference))
        elif text[0] == "\\":
            yield from [] if text == "\\\n" else [_Piece(Word(reference.meaning(text[1:])))]
        elif parameter := _PARAMETER.fullmatch(text):
            yield from self._parameter(parameter, written, context)
        else:
            script = written[1:-1] if text[0] == "`" else written[2:-1] if re.match(r"\$\((?!\()", text) else None
            output = None if script is None else self.substitute(script)
            value = reference.unresolved("computed", _COMPUTED) if output is None else output.through(reference)
            yield _Piece(Word(value), splits=context == "bare")

    def _parameter(self, found: re.Match[str], written: Traced, context: Context) -> Iterator[_Piece]:
        name, operator, operand = found["name"], found["operator"] or "", written.group(found, "operand")
        reference, items = written.quoted(_ESCAPES[context]), self._items(found)
        value = self._lookup(found, written) if items is None else join([item.value for item in items], " ") or None
        if found["length"]:
            value, items = plain(str(len(items) if items is not None else len(value.known) if value else 0)), None
        if operator[-1:] in ("-", "+", "=") and choose(value, operator, lambda: operand) is operand:
            if operator.endswith("="):
                self.variables[name] = self.value(operand, context)
            for piece in self._pieces(operand, context):
                yield piece._replace(word=Word(piece.word.value.through(reference), piece.word.tokens))
        elif operator.endswith("+"):
            yield _Piece(Word(Traced()), splits=context == "bare")
        elif items is not None and (context == "bare" or "*" not in (name, found["index"])):
            yield from (_Piece(item, context == "bare", starts_word=at > 0) for at, item in enumerate(items))
        else:
            value = Traced() if value is None and items is not None else value
            result = unset(reference, name) if value is None else self._trimmed(value, operator, operand)
            yield _Piece(Word(result if value is None else result.through(reference)), splits=context == "bare")

    def _items(self, found: re.Match[str]) -> list[Word] | None:
        """The items of `$@` or `${array[@]}`. None for any other parameter."""
        if found["name"] in ("@", "*"):
            return self.arguments
        if found["index"] not in ("@", "*"):
            return None
        value = self.variables.get(found["name"], {})
        return list(value.values()) if isinstance(value, dict) else [Word(value)]

    def _lookup(self, found: re.Match[str], written: Traced) -> Traced | None:
        array = self.variables.get(found["name"])
        if found["index"] is None or not isinstance(array, dict):
            return self.scalar(found["name"])
        item = array.get(self.value(written.group(found, "index")).text)
        return item.value if item else None

    def _trimmed(self, value: Traced, operator: str, operand: Traced) -> Traced:
        if operator in (",,", "^^"):
            return plain(value.text.lower() if operator == ",," else value.text.upper())
        if not operator.startswith(("#", "%")) or value.unknowns or len(value) > _LONGEST_TRIMMED:
            return value
        pattern, cuts = self.value(operand).text, range(len(value) + 1)
        for cut in reversed(cuts) if operator in ("##", "%") else cuts:
            if fnmatch.fnmatchcase(value.text[:cut] if operator[0] == "#" else value.text[cut:], pattern):
                return value[cut:] if operator[0] == "#" else value[:cut]
        return value


def _c_escape(found: re.Match[str], written: Traced) -> Traced:
    return written.meaning({"n": "\n", "t": "\t"}.get(found[1], found[1]))
