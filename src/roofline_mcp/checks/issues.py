"""What is wrong with one reply, and how far that reply alone shows who is to blame."""

from dataclasses import dataclass
from enum import Enum, auto

from roofline_mcp.observations import Observation, Symptom
from roofline_mcp.recording.turn import Turn


class Blame(Enum):
    # No model can cause it, or the raw output shows that the model did not.
    STACK = auto()
    # It looks mechanical, and is a fault if it turns out to be systematic.
    SUSPECT = auto()
    # A slip such as weak models make.
    LIKELY_MODEL = auto()
    # The raw output or the token count shows that the model did it.
    MODEL = auto()
    # A limit of the engine, or an oddity that clients cope with.
    NOBODY = auto()


@dataclass(frozen=True)
class Issue:
    symptom: Symptom
    blame: Blame
    # A sentence of our own, with untrusted text only as an `excerpt`.
    detail: str
    # The untrusted text that the diagnosis reads.
    text: str = ""
    # Tells issues with one symptom apart. Client shapes name the kinds that they tolerate.
    kind: str = ""
    # A circumstance of the diagnosis rules that it shows.
    shows: str | None = None
    # What `detail` says before it blames anybody, where another turn may shift the blame.
    seen: str = ""


TurnIssue = tuple[Turn, Issue]


def observe(turn: Turn, issue: Issue) -> Observation:
    """The issue as evidence for a diagnosis."""
    reply = turn.reply
    return Observation(
        issue.symptom,
        issue.detail,
        issue.text,
        api=reply.api,
        streamed=turn.request.streamed if turn.expected else reply.streamed,
        status=reply.meant_status if reply.status >= 300 else None,
        probe=turn.probe.name if turn.expected else None,
        source=turn.source,
    )
