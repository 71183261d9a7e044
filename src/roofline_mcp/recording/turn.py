"""One request to a model, with its reply and whatever else was learned about the two."""

from dataclasses import dataclass, field
from typing import Literal, Self

from roofline_mcp.json_values import as_dict
from roofline_mcp.recording.expected import Expected, Probe, Sample
from roofline_mcp.text import bare_name
from roofline_mcp.vocabulary import TurnSource
from roofline_mcp.wire.client import Exchange
from roofline_mcp.wire.read import read_reply
from roofline_mcp.wire.reply import Reply
from roofline_mcp.wire.request import Request

# The parts of a request that can go missing on the way to the prompt.
PromptPart = Literal["tools", "namespaced_tools", "result", "past_call", "past_thinking", "message", "late_message"]
# What a refused request was narrowed down to: its limit on output, the length of its texts, or all that is left of it.
RefusedFor = Literal["output_limit", "text_length", "what_is_left"]
# The name of a request's shape, and whether it is streamed.
Way = tuple[str, bool]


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
    refused_for: RefusedFor | None = None
    # The stream's start or end was not seen.
    is_excerpt: bool = False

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
