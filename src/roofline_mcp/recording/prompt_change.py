"""How the prompt of one turn, as the server renders it, differs from that of the turn before."""

import bisect
from dataclasses import dataclass, field
from typing import Self

from roofline_mcp.text import REDACTION_MARGIN, excerpt, redact

_QUOTED_BEFORE, _QUOTED = 30, 80


@dataclass(frozen=True)
class PromptChange:
    """The tap's recordings store it: add fields with defaults, and change none. Lengths are in characters."""

    earlier_length: int
    length: int
    # Of their common start.
    shared: int
    # The place where they part in each, briefly and redacted.
    was: str = ""
    became: str = ""
    # They part where a system message that the client added at the end was put.
    moves_system: bool = False
    # The template's own switch with which the server rendered the two so that one extends the other.
    mended_by: str | None = None

    @classmethod
    def between(cls, earlier: str, later: str) -> Self:
        parting = Parting.of(earlier, later)
        was, became = parting.quoted() if parting.shared < len(earlier) else ("", "")
        return cls(len(earlier), len(later), parting.shared, was, became)


@dataclass(frozen=True, slots=True)
class Parting:
    """Where two texts part. Redacting is slow, so it waits until one is quoted."""

    shared: int
    # Each text around that place, widely enough to hold any key whole.
    around: tuple[str, str] = field(repr=False)

    @classmethod
    def of(cls, earlier: str, later: str) -> Self:
        shared = _common_start(earlier, later)
        around = slice(max(shared - REDACTION_MARGIN, 0), shared + REDACTION_MARGIN)
        return cls(shared, (earlier[around], later[around]))

    def quoted(self) -> tuple[str, str]:
        """The place in each text, briefly and redacted."""
        was, became = map(redact, self.around)
        # Texts that differ only in a key are now the same, up to their cut ends.
        place = min(_common_start(was, became), len(redact(self.around[0][: min(self.shared, REDACTION_MARGIN)])))
        start = max(place - _QUOTED_BEFORE, 0)
        return excerpt(was[start : start + _QUOTED], _QUOTED), excerpt(became[start : start + _QUOTED], _QUOTED)


def _common_start(one: str, other: str) -> int:
    lengths = range(1, min(len(one), len(other)) + 1)
    return bisect.bisect_left(lengths, True, key=lambda length: not one.startswith(other[:length]))
