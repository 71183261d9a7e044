"""LM Studio, which lists every model on disk, and loads the one that a request names."""

from dataclasses import dataclass
from typing import Any, Self

from roofline_mcp.engines.server import Server
from roofline_mcp.engines.status import no_model_loaded
from roofline_mcp.json_values import Json, count_at, list_at, text_at


@dataclass(frozen=True)
class _Model:
    # What a request calls it. A loaded one may have been given any name.
    name: str | None
    key: str | None
    is_loaded: bool
    quantization: str | None
    context_tokens: int | None = None
    slots: int | None = None


class LMStudio(Server):
    async def described(self, entry: Json, wanted_model: str | None) -> Self:
        models = await self._chat_models()
        if wanted_model:
            models = [each for each in models if each.name == wanted_model] or [
                each for each in models if each.key == wanted_model
            ]
        elif not (models := [each for each in models if each.is_loaded]):
            raise no_model_loaded(self.http, "Load one with `lms load`")
        if not models:
            return self
        model = next((each for each in models if each.name == self.facts.model), models[0])
        # `trained_for_tool_use` is left out: it says nothing of a template that was replaced in the settings.
        return self.with_facts(
            model=wanted_model or model.name,
            model_source=model.key,
            context_tokens=model.context_tokens,
            slots=model.slots,
            quantization=model.quantization,
        )

    async def _chat_models(self) -> list[_Model]:
        # Releases before 0.4.0 answer the newer route with HTTP 200 and an error.
        newer = await self.http.ask("/api/v1/models")
        if "models" in newer:
            return [model for entry in list_at(newer, "models") if _chats(entry) for model in _instances(entry)]
        older = await self.http.ask("/api/v0/models")
        return [_of_the_older_route(entry) for entry in list_at(older, "data") if _chats(entry)]


def _chats(entry: Any) -> bool:
    return text_at(entry, "type") in ("llm", "vlm")


def _instances(entry: Any) -> list[_Model]:
    """`max_context_length` is the window that it was trained for, and not the one in effect."""
    key, quantization = text_at(entry, "key"), text_at(entry, "quantization", "name")
    loaded = [
        _Model(
            text_at(instance, "id"),
            key,
            is_loaded=True,
            quantization=quantization,
            context_tokens=count_at(instance, "config", "context_length"),
            slots=count_at(instance, "config", "parallel"),
        )
        for instance in list_at(entry, "loaded_instances")
    ]
    return loaded or [_Model(key, key, is_loaded=False, quantization=quantization)]


def _of_the_older_route(entry: Any) -> _Model:
    name, is_loaded = text_at(entry, "id"), text_at(entry, "state") == "loaded"
    return _Model(name, name, is_loaded, text_at(entry, "quantization"), count_at(entry, "loaded_context_length"))
