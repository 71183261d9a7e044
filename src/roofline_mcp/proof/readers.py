"""What a proof asks of an engine: to read sample replies with the parsers that it names."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from roofline_mcp.models.samples import Sample, Samples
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
    is_in_use: bool

    async def set_model(self, samples: Samples, response_template: Mapping[str, Any] | None = None) -> None:
        """Whose samples will be read next. `response_template` is from its tokenizer's config."""

    async def read(self, pair: Pair, samples: Sequence[Sample], *, streamed: bool) -> list[Reading]:
        """Each sample's reading. It raises `NotRun` if this pair cannot be tried, and `NoProof` if none can."""
