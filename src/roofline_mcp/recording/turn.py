"""One request to a model with its reply, and what it should get where we wrote it.

Reports store `Sample`, `Probe` and `Lookup`: add fields with defaults, and change none.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, Self

from roofline_mcp.catalog.clients import Shape
from roofline_mcp.json_values import Json, as_dict
from roofline_mcp.text import bare_name
from roofline_mcp.vocabulary import TurnSource
from roofline_mcp.wire.client import Exchange
from roofline_mcp.wire.read import read_reply
from roofline_mcp.wire.reply import Reply
from roofline_mcp.wire.request import Message, Request

Depth = Literal["quick", "full"]
# The parts of a request that can go missing on the way to the prompt.
PromptPart = Literal["tools", "namespaced_tools", "result", "past_call", "past_thinking", "message", "late_message"]
# What a refused request was narrowed down to: its limit on output, the length of its texts, or all that is left of it.
RefusedFor = Literal["output_limit", "text_length", "what_is_left"]
# The name of a request's shape, and whether it is streamed.
Way = tuple[str, bool]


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
    # What the prose should hold before the call, and after it.
    before: str | None = None
    after: str | None = None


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
    # Agents seldom send this and sound parsers get it wrong, so nothing in its replies is more than a warning.
    is_rare: bool = False
    # Its reply takes a slow server minutes, so it is sent last, and running out of time is only a warning.
    is_slow: bool = False

    @property
    def modes(self) -> tuple[bool, ...]:
        """Whether each request for one sample is streamed. Coding clients always stream."""
        return (True,) if self.shape.client or self.method == "crowd" else (False, True)

    @property
    def runs_late(self) -> bool:
        """Whether it needs the server to itself, or what the other probes showed."""
        return bool(self.other_tools) or self.is_slow or self.method in ("crowd", "pass_back")

    @property
    def is_about_thinking(self) -> bool:
        return self.thinking is not None or self.method == "pass_back"

    @property
    def is_optional(self) -> bool:
        """Whether it asks for something that an engine may lack."""
        return self.tool_choice != "auto" or self.thinking is not None


@dataclass(frozen=True)
class Expected:
    probe: Probe
    sample: Sample


@dataclass(frozen=True)
class Lookup:
    """What further requests showed of whether one part of a request reaches the prompt."""

    part: PromptPart
    # The part in our words, and a text that stands in the request only there.
    title: str
    text: str
    # Whether the count of prompt tokens grows when that text, or else the question, is made longer.
    grows: bool | None = None
    grows_with_question: bool | None = None


@dataclass(frozen=True)
class Timing:
    """When a turn of a session happened. None is what its source does not tell."""

    # In seconds since 1970.
    sent_at: float
    # From then until the model's first output, and until the reply ended or was given up.
    first_output_s: float | None = None
    total_s: float | None = None
    # How long nothing had come when it ended.
    silent_s: float | None = None


START_OF_A_RESULT, END_OF_A_RESULT = 1000, 400


def both_ends(result: str) -> str:
    """Enough of a tool's result to tell it from another. A long output has its outcome at the end."""
    return result[:START_OF_A_RESULT] + result[START_OF_A_RESULT:][-END_OF_A_RESULT:]


@dataclass(frozen=True)
class Noted:
    """What a transcript tells of a turn, in place of the conversation that its request held."""

    # The turns of one conversation share it. A subagent has its own, and compaction starts a new one.
    conversation: str = ""
    # The client asked for its own ends, as for a title or a summary.
    is_side: bool = False
    # What was added since the conversation's last reply: both ends of each result, and an empty message for each
    # one of the user's. These only tell a loop from progress, and are never evidence of a fault.
    news: tuple[Message, ...] = ()
    # The client's own complaint about this reply, such as that its arguments are no JSON. Never a tool's output.
    client_error: str | None = None


@dataclass(eq=False)
class Turn:
    """Its source fills in what it learns. Nothing changes a turn once it is in a recording."""

    source: TurnSource
    request: Request
    reply: Reply
    # The two as they crossed the wire. A pasted turn has none.
    exchange: Exchange | None = None
    # What the model wrote before any parser saw it, and the prompt that it was given.
    raw_output: str | None = None
    prompt: str | None = None
    lookups: list[Lookup] = field(default_factory=list)
    # Only where we wrote the request.
    expected: Expected | None = None
    # The error that the same request met a moment earlier, among others.
    passing_error: str | None = None
    # How many more output tokens it cost than the same reply did when that was asked for exactly as it had come.
    unseen_tokens: int | None = None
    # It was sent only to see whether the same request always gets the same reply.
    is_repeat: bool = False
    # The headers and fields of a probe's reply that name its server.
    served_by: Mapping[str, str] = field(default_factory=dict)
    refused_for: RefusedFor | None = None
    # The stream's start or end, or one of a transcript's records of it, was not seen.
    is_excerpt: bool = False
    # Only in a session.
    timing: Timing | None = None
    noted: Noted | None = None

    @classmethod
    def of(cls, source: TurnSource, exchange: Exchange) -> Self:
        reply = read_reply(exchange)
        return cls(source, Request(reply.api, as_dict(exchange.request)), reply, exchange)

    @property
    def probe(self) -> Probe:
        assert self.expected
        return self.expected.probe

    @property
    def sample(self) -> Sample:
        assert self.expected
        return self.expected.sample

    @property
    def way(self) -> Way:
        """Probes' turns that share it went through the same code of the server."""
        return self.probe.shape.name, self.request.streamed

    @property
    def has_answer(self) -> bool:
        """Whether the prose holds the sample's answer, however it is spaced."""
        return bare_name(self.sample.answer or "") in bare_name(self.reply.content)

    @property
    def has_sound_call(self) -> bool:
        calls, tools = self.reply.calls if self.reply.usable else (), self.request.tools
        return any(call.values is not None and (call.name in tools or not tools) for call in calls)
