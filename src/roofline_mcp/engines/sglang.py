"""SGLang, which names its own parsers and launch command."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self

from roofline_mcp.concurrency import Memo, both, gather
from roofline_mcp.engines.server import generated_ids
from roofline_mcp.engines.status import raise_if_not_ready
from roofline_mcp.engines.tokenizing import Tokenizing
from roofline_mcp.errors import BadInput, Unreachable
from roofline_mcp.hashes import key_of
from roofline_mcp.json_values import Json, as_dict, as_dicts, as_text, count_at, list_at, text_at
from roofline_mcp.redaction import names_a_secret
from roofline_mcp.text import redact, remember_secret
from roofline_mcp.wire.client import Exchange
from roofline_mcp.wire.reply import Call

# It answers so for a parser that it lacks, or that cannot start with this model's tokenizer.
_PARSER_CANNOT_RUN = (400, 422, 500)


@dataclass(frozen=True)
class Sglang(Tokenizing):
    lends_parsers = True
    _tokenize_route = "/v1/tokenize"
    # What its parsers made of a proof's samples.
    _parsed: Memo[Exchange] = field(default_factory=Memo, kw_only=True, repr=False, compare=False)

    async def described(self, entry: Json, wanted_model: str | None) -> Self:
        http, listed = self.http, self.facts
        ready, infos = await both(partial(http.exchange, "GET", "/ready"), self._infos)
        raise_if_not_ready(http, ready)
        server_info, model_info = infos
        # Newer releases log a warning when they are asked by this older name.
        server_info = server_info or await http.ask("/get_server_info")
        # Releases before 1.0 return their keys here, so only the fields named below are kept.
        for name in filter(names_a_secret, server_info):
            remember_secret(text_at(server_info, name))
        # /model_info has the parsers that `auto` resolved to.
        info = server_info | model_info
        tool_parser, reasoning_parser = text_at(info, "tool_call_parser"), text_at(info, "reasoning_parser")
        arguments, cache_type = text_at(info, "launch_command"), text_at(info, "kv_cache_dtype")
        # With little memory left for the cache, a request gets less than the context that the model list states.
        limits = (listed.context_tokens, count_at(info, "max_total_num_tokens"))
        return self.with_facts(
            version=text_at(info, "version"),
            model_source=text_at(info, "model_path") or listed.model_source,
            context_tokens=min(filter(None, limits)) if listed.context_tokens else None,
            slots=_slots(info),
            has_tool_parser=bool(tool_parser) if "tool_call_parser" in info else None,
            tool_parser=tool_parser,
            has_reasoning_parser=bool(reasoning_parser) if "reasoning_parser" in info else None,
            reasoning_parser=reasoning_parser,
            quantization=text_at(info, "quantization"),
            kv_cache_type=None if cache_type == "auto" else cache_type,
            launch_command=redact(f"python -m sglang.launch_server {arguments}") if arguments else None,
        )

    async def _infos(self) -> tuple[Json, Json]:
        return await both(partial(self.http.ask, "/server_info"), partial(self.http.ask, "/model_info"))

    def raw_output_fields(self, *, streamed: bool) -> dict[str, Any]:
        # It refuses the field on a streamed request.
        return {} if streamed else {"return_token_ids": True}

    async def raw_output(self, exchange: Exchange) -> str | None:
        return await self._text_of(generated_ids(exchange, "response_token_ids"))

    async def rendered_prompts(self, requests: Sequence[Json]) -> list[str | None] | None:
        """It turns many lists of tokens into text in one request. Failing that, they are asked for one by one."""
        tokenized = await gather(partial(self.tokenize_ahead, request) for request in requests)
        wanted = {key: ids for ids in tokenized if ids and (key := key_of(ids)) not in self._texts}
        if len(wanted) > 1:
            texts = list_at(await self._ask_for_text({"model": self.facts.model, "tokens": [*wanted.values()]}), "text")
            if len(texts) == len(wanted) and all(isinstance(text, str) for text in texts):
                for key, text in zip(wanted, texts, strict=True):
                    self._texts.keep(key, text)
        return await super().rendered_prompts(requests)

    async def split_thinking(self, parser: str, text: str) -> tuple[str, str]:
        split = await self._parse("/separate_reasoning", {"text": text, "reasoning_parser": parser}, "text")
        return as_text(split.get("reasoning_text")), as_text(split["text"])

    async def read_calls(self, parser: str, text: str, tools: Sequence[Mapping[str, Any]]) -> tuple[str, list[Call]]:
        request = {"text": text, "tools": tools, "tool_call_parser": parser}
        parsed = await self._parse("/parse_function_call", request, "calls")
        calls = [Call(as_text(call.get("name")), as_text(call.get("parameters"))) for call in as_dicts(parsed["calls"])]
        return as_text(parsed.get("normal_text")), calls

    async def _parse(self, path: str, request: Json, promised_field: str) -> Json:
        async def ask() -> Exchange:
            async with self._light_request():
                return await self.http.exchange("POST", path, request)

        exchange = await self._parsed.get(key_of([path, request]), ask, _is_the_parsers_answer)
        answer = as_dict(exchange.json())
        if exchange.ok and promised_field in answer:
            return answer
        if exchange.status in _PARSER_CANNOT_RUN:
            raise BadInput(f"{path} answered HTTP {exchange.status}", "Name another parser.")
        problem = f"{self.http.url}{path} gave no usable answer (HTTP {exchange.status}); a router may hide it."
        raise Unreachable(problem, "Give the engine's own address.")

    async def _detokenize(self, request: Json) -> str | None:
        return text_at(await self._ask_for_text(request), "text")

    async def _ask_for_text(self, request: Json) -> Json:
        return await self.http.ask("/v1/detokenize", request | {"skip_special_tokens": False})


def _slots(info: Json) -> int | None:
    """Without the flag, each of its schedulers works out a limit from the memory that is left."""
    limits = (count_at(state, "effective_max_running_requests_per_dp") for state in list_at(info, "internal_states"))
    return sum(filter(None, limits)) or count_at(info, "max_running_requests")


def _is_the_parsers_answer(exchange: Exchange) -> bool:
    return exchange.ok or exchange.status in _PARSER_CANNOT_RUN
