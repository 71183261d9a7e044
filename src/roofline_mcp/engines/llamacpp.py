"""llama.cpp's llama-server, which derives its parser from the chat template."""

import re
from dataclasses import dataclass, replace
from typing import Any, Self
from urllib.parse import quote

from roofline_mcp.engines.arguments import read_command
from roofline_mcp.engines.server import Server, prompt_fields, text_from_logprobs
from roofline_mcp.engines.status import raise_if_not_ready
from roofline_mcp.json_values import Json, at, count_at, list_at, text_at
from roofline_mcp.wire.client import Exchange, Http

# A build from a shallow clone calls itself b1, so only a number this long is believed.
_RELEASE_BUILD = re.compile(r"b\d{4,6}\b")
# A router would otherwise load the model to answer, and perhaps evict another.
_DO_NOT_LOAD = "autoload=false"


@dataclass(frozen=True)
class LlamaCpp(Server):
    is_router: bool = False

    async def described(self, entry: Json, wanted_model: str | None) -> Self:
        http, listed = self.http, self.facts
        # It lists its models to anyone, and may want a key for the rest.
        exchange = await http.exchange("GET", "/props")
        raise_if_not_ready(http, exchange)
        props = exchange.json() if exchange.ok else None
        build = _RELEASE_BUILD.match(text_at(props, "build_info") or "")
        is_router = at(props, "role") == "router"
        if is_router:
            props = await _routed_props(http, listed.model, entry)
        supports_tools = at(props, "chat_template_caps", "supports_tools")
        return replace(self, is_router=is_router).with_facts(
            version=build[0] if build else None,
            model_source=text_at(props, "model_path"),
            context_tokens=count_at(props, "default_generation_settings", "n_ctx") or listed.context_tokens,
            slots=count_at(props, "total_slots"),
            chat_template=text_at(props, "chat_template_tool_use") or text_at(props, "chat_template"),
            template_supports_tools=supports_tools if isinstance(supports_tools, bool) else None,
        )

    def raw_output_fields(self, *, streamed: bool) -> dict[str, Any]:
        # It refuses logprobs with tools on a streamed request.
        return {} if streamed else {"logprobs": True, "top_logprobs": 1}

    async def raw_output(self, exchange: Exchange) -> str | None:
        return text_from_logprobs(exchange)

    async def rendered_prompt(self, request: dict[str, Any]) -> str | None:
        route = f"/apply-template?{_DO_NOT_LOAD}" if self.is_router else "/apply-template"
        return text_at(await self.http.ask(route, prompt_fields(request)), "prompt")


async def _routed_props(http: Http, model: str | None, entry: Any) -> dict[str, Any]:
    """A router runs one server for each model. Of one that is not loaded, it knows only the command."""
    if model is None:
        return {}
    props = await http.ask(f"/props?{_DO_NOT_LOAD}&model={quote(model, safe='', errors='replace')}")
    if props or text_at(entry, "id") != model:
        return props
    command = read_command([word for word in list_at(entry, "status", "args") if isinstance(word, str)])
    return {"model_path": command and command.model}
