"""vLLM. No route names its parsers; only its command line does."""

import re
from functools import partial
from typing import Any, Self

from roofline_mcp.concurrency import both
from roofline_mcp.engines.server import generated_ids
from roofline_mcp.engines.tokenizing import Tokenizing
from roofline_mcp.json_values import Json, text_at
from roofline_mcp.wire.client import Exchange

# Registered only when --tool-call-parser is given. Older releases never have it, so its absence says nothing.
_PARSER_METRIC = b"vllm:tool_call_parser_invocations_total"
_CACHE_TYPE = re.compile(rb'^vllm:cache_config_info\{(?:[^\n]{0,4000},)?cache_dtype="(\w{1,40})"', re.MULTILINE)


class Vllm(Tokenizing):
    _tokenize_route = "/tokenize"

    async def described(self, entry: Json, wanted_model: str | None) -> Self:
        # The second is served only with --enable-tokenizer-info-endpoint. It shows a --chat-template too.
        metrics, tokenizer = await both(
            partial(self.http.exchange, "GET", "/metrics"), partial(self.http.ask, "/tokenizer_info")
        )
        cache = _CACHE_TYPE.search(metrics.body)
        return self.with_facts(
            has_tool_parser=True if _PARSER_METRIC in metrics.body else None,
            chat_template=text_at(tokenizer, "chat_template"),
            kv_cache_type=cache[1].decode() if cache else None,
        )

    def raw_output_fields(self, *, streamed: bool) -> dict[str, Any]:
        return {"return_token_ids": True}

    async def raw_output(self, exchange: Exchange) -> str | None:
        return await self._text_of(generated_ids(exchange, "token_ids"))

    async def _detokenize(self, request: Json) -> str | None:
        return text_at(await self.http.ask("/detokenize", request), "prompt")
