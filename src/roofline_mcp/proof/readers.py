"""What a proof asks of an engine, to read sample replies with named parsers, and a running server as such a reader."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

from roofline_mcp.catalog.engines import title_of
from roofline_mcp.concurrency import gather
from roofline_mcp.engines.server import Server
from roofline_mcp.errors import BadInput, Unreachable
from roofline_mcp.models.sample import Sample, Samples
from roofline_mcp.vocabulary import Kind


class NoProof(Exception):
    """The engine's parsers cannot be run at all. The message says why, and starts in lower case."""


class NotRun(Exception):
    """These parsers cannot be tried, which says nothing against them. The message says why."""


@dataclass(frozen=True)
class Pair:
    tool: str | None
    reasoning: str | None

    def name(self, kind: Kind) -> str | None:
        return self.tool if kind == "tool" else self.reasoning

    def using(self, kind: Kind, name: str | None) -> "Pair":
        return Pair(name, self.reasoning) if kind == "tool" else Pair(self.tool, name)


@dataclass(frozen=True)
class Reading:
    """A reply as a client would get it. All of it is untrusted text."""

    thinking: str = ""
    content: str = ""
    # Each call's name, and its arguments as JSON text.
    calls: Sequence[Sequence[str]] = ()
    # What the parser raised.
    error: str | None = None


class Reader(Protocol):
    # Completes "In ...".
    title: str
    # A server that is in use logs each sample that a parser stumbles on, so it is asked no more than is needed.
    # It may be far away, so it is asked side by side, and its answers are remembered.
    is_in_use: bool

    async def set_model(self, samples: Samples, response_template: Mapping[str, Any] | None = None) -> None:
        """Whose samples will be read next. `response_template` is from its tokenizer's config."""

    async def read(self, pair: Pair, samples: Sequence[Sample], tokens_per_delta: int | None) -> list[Reading]:
        """Each sample's reading: as a stream, or whole if `tokens_per_delta` is None.

        Raises:
            NotRun: this pair cannot be tried in this way.
            NoProof: none can.
        """


class ServerReader:
    is_in_use = True

    def __init__(self, server: Server) -> None:
        assert server.facts.engine
        self.title = f"the {title_of(server.facts.engine)} at {server.http.url}"
        self._server = server
        self._markers: Sequence[str] = ()

    async def set_model(self, samples: Samples, response_template: Mapping[str, Any] | None = None) -> None:
        self._markers = samples.markers

    async def read(self, pair: Pair, samples: Sequence[Sample], tokens_per_delta: int | None) -> list[Reading]:
        if tokens_per_delta:
            raise NotRun("its route takes no stream")
        try:
            return await gather(partial(self._read_one, pair, sample) for sample in samples)
        except BadInput as error:
            raise NotRun(error.problem) from None
        except Unreachable as error:
            raise NoProof(error.problem) from None

    async def _read_one(self, pair: Pair, sample: Sample) -> Reading:
        thinking, text = "", sample.text
        if pair.reasoning:
            thinking, text = await self._server.split_thinking(pair.reasoning, self._opening_marker(sample) + text)
        if not pair.tool:
            return Reading(thinking, text)
        text, calls = await self._server.read_calls(pair.tool, text, sample.tools)
        return Reading(thinking, text, [(call.name, call.arguments) for call in calls])

    def _opening_marker(self, sample: Sample) -> str:
        """The chat route knows when the prompt opened the thinking block; this route must be shown the marker."""
        if not sample.thinking_open:
            return ""
        return max(filter(sample.prompt.rstrip().endswith, self._markers), key=len, default="")
