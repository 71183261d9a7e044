"""One answer: a cause, why it is suspected, what to do and how to make sure."""

from typing import Literal, Self

from pydantic import BaseModel, ConfigDict

from roofline_mcp.doors import Door

Confidence = Literal["high", "medium", "low"]


class Finding(BaseModel):
    model_config = ConfigDict(defer_build=True)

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

    def restated(self, door: Door) -> Self:
        """This finding for another door, where it was stored without what it was made from."""
        return self.model_copy(update={"fix": door.restate(self.fix), "next_check": door.restate(self.next_check)})
