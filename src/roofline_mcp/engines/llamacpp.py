"""llama.cpp's llama-server, which derives its parser from the chat template."""

import re
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self
from urllib.parse import quote

from roofline_mcp.concurrency import both
from roofline_mcp.engines.arguments import read_command
from roofline_mcp.engines.server import Server, first_choices, text_from_logprobs
from roofline_mcp.engines.status import raise_if_not_ready
from roofline_mcp.json_values import Json, at, count_at, list_at, text_at
from roofline_mcp.wire.client import Exchange, Http

# A build from a shallow clone calls itself b1, so only a number this long is believed.
_RELEASE_BUILD = re.compile(r"b\d{4,6}\b")
# A router would otherwise load the model to answer, and perhaps evict another.
_DO_NOT_LOAD = "autoload=false"
# Such as `Q8_0`, `Q4_K - Medium` or `IQ2_XS - 2.3125 bpw`.
_FILE_TYPE = re.compile(r"\b([A-Z]{1,4}\d\w{0,12})(?: - ([SML]))?")


@dataclass(frozen=True)
class LlamaCpp(Server):
    is_router: bool = False

    async def described(self, entry: Json, wanted_model: str | None) -> Self:
        http, listed = self.http, self.facts
        own_props = partial(http.exchange, "GET", "/props")
        routed_props = partial(_routed_props, http, listed.model, entry)
        # Only a router lists a model's status.
        exchange, routed = await both(own_props, routed_props) if "status" in entry else (await own_props(), None)
        # It lists its models to anyone, and may want a key for the rest.
        raise_if_not_ready(http, exchange)
        props = exchange.json() if exchange.ok else None
        build = _RELEASE_BUILD.match(text_at(props, "build_info") or "")
        is_router = at(props, "role") == "router"
        if is_router:
            props = await routed_props() if routed is None else routed
        supports_tools = at(props, "chat_template_caps", "supports_tools")
        is_its_entry = not is_router or text_at(entry, "id") == listed.model
        return replace(self, is_router=is_router).with_facts(
            version=build[0] if build else None,
            model_source=text_at(props, "model_path"),
            context_tokens=count_at(props, "default_generation_settings", "n_ctx") or listed.context_tokens,
            slots=count_at(props, "total_slots"),
            chat_template=text_at(props, "chat_template_tool_use") or text_at(props, "chat_template"),
            template_supports_tools=supports_tools if isinstance(supports_tools, bool) else None,
            quantization=_quantization(text_at(props, "model_ftype") or ""),
            bits_per_weight=_bits_per_weight(entry) if is_its_entry else None,
        )

    def raw_output_fields(self, *, streamed: bool) -> dict[str, Any]:
        # It refuses logprobs with tools on a streamed request.
        return {} if streamed else {"logprobs": True, "top_logprobs": 1}

    async def raw_output(self, exchange: Exchange) -> str | None:
        return text_from_logprobs(first_choices(exchange))

    async def _render(self, fields: Json) -> str | None:
        route = f"/apply-template?{_DO_NOT_LOAD}" if self.is_router else "/apply-template"
        return text_at(await self.http.ask(route, fields), "prompt")

    def _is_its_answer(self, answer: object) -> bool:
        # A router refuses every request for a model that is not loaded, until a probe has loaded it.
        was_unloaded = self.is_router and self.facts.chat_template is None
        return bool(answer) if was_unloaded else super()._is_its_answer(answer)


def _quantization(file_type: str) -> str | None:
    """As files are named. Only newer builds tell it."""
    found = _FILE_TYPE.search(file_type.replace("Q2_K - Medium", "Q2_K"))
    return "_".join(filter(None, found.groups())) if found else None


def _bits_per_weight(entry: Json) -> float | None:
    size, weights = count_at(entry, "meta", "size"), count_at(entry, "meta", "n_params")
    return round(8 * size / weights, 2) if size and weights and size <= 8 * weights else None


async def _routed_props(http: Http, model: str | None, entry: Any) -> dict[str, Any]:
    """A router runs one server for each model. Of one that is not loaded, it knows only the command."""
    if model is None:
        return {}
    props = await http.ask(f"/props?{_DO_NOT_LOAD}&model={quote(model, safe='', errors='replace')}")
    if props or text_at(entry, "id") != model:
        return props
    command = read_command([word for word in list_at(entry, "status", "args") if isinstance(word, str)])
    return {"model_path": command and command.model}
