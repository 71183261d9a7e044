"""Ollama, whose parser follows from each model's Go template or, from 0.30, from its file's Jinja template."""

import re
from collections.abc import Awaitable, Callable, Container
from functools import partial
from typing import Any, Self

from roofline_mcp.concurrency import Memo, gather
from roofline_mcp.engines.server import Server, first_choices, text_from_token_texts
from roofline_mcp.hashes import sha256_of
from roofline_mcp.json_values import Json, at, count_at, list_at, parse_json, text_at
from roofline_mcp.wire.client import Exchange
from roofline_mcp.wire.pace import Limits

# Rendering a prompt loads the model first.
_RENDERING = Limits(total_s=300)
_MOST_MODELS_TRIED = 8


class Ollama(Server):
    _prompt_fields = ("model", "messages", "tools")

    async def described(self, entry: Json, wanted_model: str | None) -> Self:
        http, likely = self.http, self.facts.model
        shows: Memo[Json] = Memo()

        async def show(name: str | None) -> Json:
            return await shows.get(name, partial(http.ask, "/api/show", {"model": name})) if name else {}

        # The newest model is usually the one, so it is shown at once. To show a cloud model would call the cloud.
        early = None if likely and likely.endswith("cloud") and not wanted_model else likely
        running, stored, _ = await gather(
            [partial(http.ask, "/api/ps"), partial(http.ask, "/api/tags"), partial(show, early)]
        )
        loaded = {text_at(entry, "name"): entry for entry in list_at(running, "models")}
        model = wanted_model or await _default_model(list_at(stored, "models"), loaded, show)
        shown = await show(model)
        template = text_at(shown, "template")
        capabilities = list_at(shown, "capabilities")
        weights = re.search(r"^FROM (\S.*)$", text_at(shown, "modelfile") or "", re.MULTILINE)
        set_context = re.search(r"^num_ctx +(\d{1,9})$", text_at(shown, "parameters") or "", re.MULTILINE)
        # /api/show also has the trained context, which is not the one in effect.
        context = count_at(loaded.get(model) or loaded.get(f"{model}:latest"), "context_length")
        return self.with_facts(
            model=model,
            model_source=weights[1] if weights else None,
            context_tokens=context or (int(set_context[1]) if set_context else None),
            chat_template=template if template and "{%" in template else None,
            template_hash=template and sha256_of(template),
            template_supports_tools="tools" in capabilities if capabilities else None,
            quantization=text_at(shown, "details", "quantization_level"),
        )

    def raw_output_fields(self, *, streamed: bool) -> dict[str, Any]:
        # A model on a Jinja template is served by a stream from llama-server, which refuses logprobs with tools.
        return {} if streamed or self.facts.chat_template else {"logprobs": True}

    async def raw_output(self, exchange: Exchange) -> str | None:
        return text_from_token_texts(first_choices(exchange))

    async def _render(self, fields: Json) -> str | None:
        native = {
            "model": fields.get("model"),
            "messages": [_native_message(message) for message in list_at(fields, "messages")],
            "tools": list_at(fields, "tools"),
            "stream": False,
            "_debug_render_only": True,
            # A release without the debug field would otherwise write a whole answer.
            "options": {"num_predict": 1},
        }
        return text_at(await self.http.ask("/api/chat", native, _RENDERING), "_debug_info", "rendered_template")


async def _default_model(
    stored: list[Any], loaded: Container[str | None], show: Callable[[str], Awaitable[Json]]
) -> str | None:
    """A loaded chat model, else the newest. Never a cloud model: its requests leave the machine and are billed."""
    names = [name for entry in stored if (name := text_at(entry, "name")) and not at(entry, "remote_host")]
    for name in sorted(names, key=lambda name: name not in loaded)[:_MOST_MODELS_TRIED]:
        if "embedding" not in list_at(await show(name), "capabilities"):
            return name
    return None


def _native_message(message: Any) -> dict[str, Any]:
    """An OpenAI message as /api/chat takes it: plain text content, and arguments as an object."""
    parts = (text_at(part, "text") or "" for part in list_at(message, "content"))
    return {
        "role": at(message, "role"),
        "content": text_at(message, "content") or "".join(parts),
        "thinking": text_at(message, "reasoning") or "",
        "tool_call_id": text_at(message, "tool_call_id") or "",
        "tool_calls": [_native_call(call) for call in list_at(message, "tool_calls")],
    }


def _native_call(call: Any) -> dict[str, Any]:
    arguments = parse_json(text_at(call, "function", "arguments") or "") or {}
    return {"id": text_at(call, "id") or "", "function": {"name": at(call, "function", "name"), "arguments": arguments}}
