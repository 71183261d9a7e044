"""vLLM. No route names its parsers; only its command line does."""

from typing import Any, Self

from roofline_mcp.engines.server import Server, generated_ids, prompt_fields
from roofline_mcp.json_values import Json, list_at, text_at
from roofline_mcp.wire.client import Exchange

# Registered only when --tool-call-parser is given. Older releases never have it, so its absence says nothing.
_PARSER_METRIC = b"vllm:tool_call_parser_invocations_total"


class Vllm(Server):
    async def described(self, entry: Json, wanted_model: str | None) -> Self:
        metrics = await self.http.exchange("GET", "/metrics")
        # Served only with --enable-tokenizer-info-endpoint. It shows a --chat-template too.
        template = text_at(await self.http.ask("/tokenizer_info"), "chat_template")
        return self.with_facts(has_tool_parser=True if _PARSER_METRIC in metrics.body else None, chat_template=template)

    def raw_output_fields(self, *, streamed: bool) -> dict[str, Any]:
        return {"return_token_ids": True}

    async def raw_output(self, exchange: Exchange) -> str | None:
        return await self._detokenize(generated_ids(exchange, "token_ids"))

    async def rendered_prompt(self, request: dict[str, Any]) -> str | None:
        return await self._detokenize(list_at(await self.http.ask("/tokenize", prompt_fields(request)), "tokens"))

    async def _detokenize(self, ids: list[int]) -> str | None:
        if not ids:
            return None
        return text_at(await self.http.ask("/detokenize", {"model": self.facts.model, "tokens": ids}), "prompt")
