"""What is made of a recording: the judgement of the checks, and the findings that name a cause."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, Self

from pydantic import BaseModel

from roofline_mcp.doors import Door
from roofline_mcp.observations import Facts, Observation
from roofline_mcp.recording.recording import EarlyEnd
from roofline_mcp.recording.turn import Turn
from roofline_mcp.vocabulary import CheckStatus, Verdict

Confidence = Literal["high", "medium", "low"]
HOW_SURE = {"high": "The cause is", "medium": "The likely cause is", "low": "The evidence is thin; the best fit is"}
# A run has this check only where it fails, so a finished run without it has passed it.
REPLICAS_CHECK = "replicas"
_NO_LAYER = ("none", "unknown")
# The normal quantile of a 95% interval.
_Z = 1.96


class Check(BaseModel, defer_build=True):
    name: str
    status: CheckStatus
    detail: str


class FailureRate(BaseModel, defer_build=True):
    """With its 95% Wilson interval."""

    failed: int
    tried: int
    rate: float
    low: float
    high: float

    @classmethod
    def of(cls, failed: int, tried: int) -> Self:
        centre = (failed + _Z**2 / 2) / (tried + _Z**2)
        margin = _Z * math.sqrt(failed * (tried - failed) / tried + _Z**2 / 4) / (tried + _Z**2)
        low, high = max(centre - margin, 0), min(centre + margin, 1)
        return cls(failed=failed, tried=tried, rate=round(failed / tried, 3), low=round(low, 3), high=round(high, 3))

    def __str__(self) -> str:
        return (
            f"{self.failed} of {self.tried} replies ({self.rate:.0%}; 95% interval {self.low:.0%} to {self.high:.0%})"
        )


@dataclass(frozen=True)
class Judgement:
    verdict: Verdict
    # The evidence for a diagnosis.
    observations: Sequence[Observation] = ()
    circumstances: Facts = field(default_factory=dict)
    # Whether it is of a server that we sent requests to.
    is_live: bool = True
    # One for each probe.
    checks: Sequence[Check] = ()
    failure_rate: FailureRate | None = None
    # A sentence for each thing that is wrong with a probe's turn, and the turns that made a check fail.
    remarks: Mapping[Turn, Sequence[str]] = field(default_factory=dict)
    failed: frozenset[Turn] = frozenset()
    # Why some checks have no result: the run ended early, or replies took too long.
    unfinished: EarlyEnd | None = None

    @property
    def statuses(self) -> dict[str, CheckStatus]:
        return {check.name: check.status for check in self.checks}


class Finding(BaseModel, defer_build=True):
    cause: str
    layer: str
    confidence: Confidence
    # Our own sentences. Untrusted text stands in them only as a bounded, redacted quotation.
    evidence: list[str]
    # Built from the catalog alone.
    fix: str
    next_check: str
    # The engine's flags as argv words, where the fix is a change of launch flags.
    flags: list[str] = []
    # The one missing fact that would decide between this cause and its rivals.
    question: str | None = None
    # The address of the upstream issue or pull request, where the fault is a known bug.
    upstream_report: str | None = None

    @property
    def heading(self) -> str:
        where = "" if self.layer in _NO_LAYER else f"{self.layer} layer, "
        return f"{self.cause} ({where}{self.confidence} confidence)"

    def restated(self, door: Door) -> Self:
        """This finding for another door, where it was stored without what it was made from."""
        return self.model_copy(update={"fix": door.restate(self.fix), "next_check": door.restate(self.next_check)})
