"""A running server that lends its parsers, as a reader for a proof."""

from collections.abc import Mapping, Sequence
from typing import Any

from roofline_mcp.catalog.engines import title_of
from roofline_mcp.engines.server import Server
from roofline_mcp.errors import BadInput, Unreachable
from roofline_mcp.models.samples import Sample, Samples
from roofline_mcp.proof.readers import NoProof, NotRun, Pair, Reading


class ServerReader:
    is_in_use = True

    def __init__(self, server: Server) -> None:
        assert server.facts.engine
        self.title = f"the {title_of(server.facts.engine)} at {server.http.url}"
        self._server = server
        self._markers: Sequence[str] = ()

    async def set_model(self, samples: Samples, response_template: Mapping[str, Any] | None = None) -> None:
        self._markers = samples.markers

    async def read(self, pair: Pair, samples: Sequence[Sample], *, streamed: bool) -> list[Reading]:
        if streamed:
            raise NotRun("its route takes no stream")
        try:
            return [await self._read_one(pair, sample) for sample in samples]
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
