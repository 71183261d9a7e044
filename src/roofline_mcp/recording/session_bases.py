"""The recent requests that a writer holds, and which of them a new one is best stored as a change to."""

from dataclasses import dataclass
from typing import Any

from roofline_mcp.json_values import Json
from roofline_mcp.recording.session_delta import fingerprint, spelling
from roofline_mcp.recording.session_keys import text_without_keys, value_without_keys

_MOST_KEPT, _KEPT_BYTES = 64, 48_000_000
# The next request of a conversation lacks a few items of the last: those whose cache mark has moved, or a clock.
_MOST_CHANGED = 4


@dataclass(frozen=True, eq=False)
class Base:
    number: int
    # Without keys. It shares each item that it can with the request before it.
    body: Json
    # Each item of its lists and each other field, by the fingerprint of what the client sent.
    items: dict[bytes, Any]
    size: int


class Bases:
    """The last request of each conversation, however they interleave."""

    def __init__(self) -> None:
        self._kept: list[Base] = []

    def matched(self, number: int, request: Json) -> tuple[Base, Base | None]:
        """The request without its keys, and the kept one that has most in common with it."""
        listed = {name: value if isinstance(value, list) else [value] for name, value in request.items()}
        spelt = {name: list(map(spelling, values)) for name, values in listed.items()}
        marks = {name: list(map(fingerprint, each)) for name, each in spelt.items()}
        wanted = {mark for each in marks.values() for mark in each}
        base = max(reversed(self._kept), key=lambda kept: len(wanted & kept.items.keys()), default=None)
        known, items, body = base.items if base else {}, {}, {}
        for name, values in listed.items():
            for mark, value in zip(marks[name], values, strict=True):
                if mark not in items:
                    items[mark] = known[mark] if mark in known else value_without_keys(value)
            shared = [items[mark] for mark in marks[name]]
            body[text_without_keys(name)] = shared if isinstance(request[name], list) else shared[0]
        return Base(number, body, items, sum(sum(map(len, each)) for each in spelt.values())), base

    def keep(self, new: Base, base: Base | None) -> None:
        """Once `new` is in the file, later requests can be changes to it."""
        if base and len(new.items) > len(base.items) and len(base.items.keys() - new.items.keys()) <= _MOST_CHANGED:
            self._kept.remove(base)
        self._kept.append(new)
        while len(self._kept) > _MOST_KEPT or sum(kept.size for kept in self._kept[:-1]) > _KEPT_BYTES:
            # A burst of side requests must not push out the main line, which is longer.
            self._kept.remove(min(self._kept[: (len(self._kept) + 1) // 2], key=lambda kept: len(kept.items)))
