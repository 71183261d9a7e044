"""What a turn that we wrote ourselves should get. Reports store these: add fields with defaults, and change none."""

from dataclasses import dataclass, field
from typing import Literal

from roofline_mcp.catalog.clients import Shape
from roofline_mcp.json_values import Json

Depth = Literal["quick", "full"]


@dataclass(frozen=True)
class Sample:
    """One wording of a probe, and what a perfect model makes of it."""

    prompt: str
    # The arguments of each call to the probe's first tool. With none, the reply should be prose.
    calls: tuple[Json, ...] = ()
    # A call that was made already, and its result.
    past_call: Json | None = None
    result: str | None = None
    # What the prose should hold.
    answer: str | None = None
    # Send `tool_choice: "none"`.
    forbids_calls: bool = False


@dataclass(frozen=True)
class Probe:
    """One thing that the smoke test asks for, in several wordings. It gives the check of the same name."""

    name: str
    # The detail of its check when all is well.
    passed: str
    samples: tuple[Sample, ...]
    tools: tuple[Json, ...] = ()
    depth: Depth = "quick"
    # How it is run: see sources/smoke/runner.py.
    method: Literal["ask", "cut", "crowd", "converse", "pass_back"] = "ask"
    shape: Shape = field(default_factory=Shape)
    tool_choice: Literal["auto", "named", "required", "none"] = "auto"
    # Its first budget, which only a thinking model gets more than.
    max_tokens: int | None = None
    # Turn thinking on or off.
    thinking: bool | None = None
    other_tools: int = 0
    # Fill the request to the size and output budget of the client's first one.
    full_size: bool = False
    # Offer its tool as the client offers an MCP tool: in a namespace, beside the client's built-in tools.
    is_namespaced: bool = False
    # The call marker that its text quotes.
    marker: str | None = None

    @property
    def modes(self) -> tuple[bool, ...]:
        """Whether each request for one sample is streamed. Coding clients always stream."""
        return (True,) if self.shape.client or self.method == "crowd" else (False, True)

    @property
    def runs_late(self) -> bool:
        """Whether it needs the server to itself, or what the other probes showed."""
        return bool(self.other_tools) or self.method in ("crowd", "pass_back")

    @property
    def is_optional(self) -> bool:
        """Whether it asks for something that an engine may lack."""
        return self.tool_choice != "auto" or self.thinking is not None


@dataclass(frozen=True)
class Expected:
    probe: Probe
    sample: Sample
