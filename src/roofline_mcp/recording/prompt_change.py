"""How the prompt of one turn, as the server renders it, differs from that of the turn before."""

import bisect
from dataclasses import dataclass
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
        shared = common_start(earlier, later)
        if shared == len(earlier):
            return cls(len(earlier), len(later), shared)
        # A key is recognised only whole, so the texts are redacted before they are cut.
        around = slice(max(shared - REDACTION_MARGIN, 0), shared + REDACTION_MARGIN)
        was, became = redact(earlier[around]), redact(later[around])
        start = max(common_start(was, became) - _QUOTED_BEFORE, 0)
        was, became = (excerpt(text[start : start + _QUOTED], _QUOTED) for text in (was, became))
        return cls(len(earlier), len(later), shared, was, became)


def common_start(one: str, other: str) -> int:
    """The length of the start that two texts share."""
    lengths = range(1, min(len(one), len(other)) + 1)
    return bisect.bisect_left(lengths, True, key=lambda length: not one.startswith(other[:length]))
