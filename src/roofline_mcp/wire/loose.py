"""The JSON, Python reprs and JavaScript objects in a text, including those that were cut off or abridged."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from roofline_mcp.json_values import parse_json

_START = re.compile(r"""\{(?=\s{0,200}(?:["']|\w{1,40}: ))|\b[A-Z]\w{2,60}\((?=\s{0,200}\w{1,40}=)""")
# Commas carry nothing that we need, and dots stand for what somebody left out.
_FILLER = re.compile(r"(?:[\s,…]|\.\.\.)*+")
_STRING = re.compile(r""""((?:[^"\\]|\\.)*+)("?)|'((?:[^'\\]|\\.)*+)('?)""", re.DOTALL)
_OPENING = re.compile(r"(?:[A-Za-z_][\w.]{0,60})?\(|[{\[]")
_BARE = re.compile(r"[\w.+$-]{1,80}|<[^<>\n]{1,80}>")
_SEPARATOR = re.compile(r"[ \t]{0,8}[:=]")
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|.)", re.DOTALL)
_ESCAPED = {"n": "\n", "t": "\t", "r": "\r", "f": "\f", "b": "\b"}
_CONSTANTS = {"None": None, "null": None, "undefined": None, "True": True, "False": False}
_DEEPEST = 40


@dataclass(frozen=True)
class Found:
    value: dict[str, Any]
    start: int
    end: int
    # Nothing of it was cut off.
    is_whole: bool


def find_values(text: str) -> Iterator[Found]:
    """Each outermost object. `Name(key=value)` reads as an object too. Takes linear time."""
    position = 0
    while start := _START.search(text, position):
        reader = _Reader(text, start.start())
        value = reader.value(0)
        position = max(reader.position, start.end())
        if isinstance(value, dict) and value:
            yield Found(value, start.start(), position, not reader.is_stuck)


class _Reader:
    """Where the text stops making sense, it closes whatever is open and keeps what it has."""

    def __init__(self, text: str, position: int) -> None:
        self.text, self.position, self.is_stuck = text, position, False

    def value(self, depth: int) -> Any:
        self._take(_FILLER)
        if string := self._take(_STRING):
            self.is_stuck = not (string[2] or string[4])
            return _ESCAPE.sub(_unescape, string[1] or string[3] or "")
        if depth < _DEEPEST and (opening := self._take(_OPENING)):
            return self._container(opening[0], depth)
        if bare := self._take(_BARE):
            parsed = parse_json(bare[0])
            return _CONSTANTS.get(bare[0], bare[0] if parsed is None else parsed)
        self.is_stuck = True
        return None

    def _container(self, opening: str, depth: int) -> Any:
        fields: dict[str, Any] = {}
        items = []
        while not self.is_stuck:
            self._take(_FILLER)
            if self.text.startswith((")", "]", "}"), self.position):
                self.position += 1
                break
            before = self.position
            item = self.value(depth + 1)
            if isinstance(item, str) and self._take(_SEPARATOR):
                fields[item] = self.value(depth + 1)
            elif opening == "{" and not self.is_stuck:
                # The object was cut off, and this is the text that follows it.
                self.position, self.is_stuck = (before if isinstance(item, str) else self.position), True
            elif not self.is_stuck or isinstance(item, dict):
                items.append(item)
        return fields if fields or opening == "{" else items

    def _take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if found := pattern.match(self.text, self.position):
            self.position = found.end()
        return found


def _unescape(escape: re.Match[str]) -> str:
    code = escape[1]
    return chr(int(code[1:], 16)) if len(code) > 1 else _ESCAPED.get(code, code)
