"""A stack and its turns: all that a source hands on, and all that is judged."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from roofline_mcp.observations import Facts
from roofline_mcp.recording.expected import Probe
from roofline_mcp.recording.stack import Stack
from roofline_mcp.recording.turn import Turn


@dataclass(frozen=True)
class Account:
    """What a person wrote or pasted around any turns. What a conversation says is in none of its texts."""

    # All of it, however long.
    whole: str
    # The part that is read in depth, and the same without any request or reply.
    text: str
    outside_turns: str
    # What its broken objects show.
    circumstances: Facts = field(default_factory=dict)


@dataclass(frozen=True)
class Recording:
    stack: Stack
    turns: Sequence[Turn] = ()
    # The probes of a smoke test, those that had no turn too, and how often each was run.
    probes: Sequence[Probe] = ()
    rounds: int = 1
    # The same probes on the engine, where these went through a proxy.
    direct: "Recording | None" = None
    account: Account | None = None

    @property
    def engine_stack(self) -> Stack:
        """The stack to diagnose: behind a proxy, that of the engine."""
        if self.direct is None:
            return self.stack
        return replace(self.direct.stack, client=self.stack.client, proxy=self.stack.proxy)
