"""What the checks make of a recording, before anything is blamed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from pydantic import BaseModel, ConfigDict

from roofline_mcp.observations import Facts, Observation
from roofline_mcp.recording.turn import Turn
from roofline_mcp.vocabulary import CheckStatus, Verdict


class Check(BaseModel):
    model_config = ConfigDict(defer_build=True)

    name: str
    status: CheckStatus
    detail: str


class FailureRate(BaseModel):
    """With its 95% Wilson interval."""

    model_config = ConfigDict(defer_build=True)

    failed: int
    tried: int
    rate: float
    low: float
    high: float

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

    @property
    def statuses(self) -> dict[str, CheckStatus]:
        return {check.name: check.status for check in self.checks}
