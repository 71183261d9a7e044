"""TabbyAPI, which lists every model on disk to an admin key, and may swap to the one that a request names."""

from typing import Self

from roofline_mcp.engines.server import Server
from roofline_mcp.engines.status import no_model_loaded
from roofline_mcp.json_values import Json, count_at, text_at


class TabbyAPI(Server):
    async def described(self, entry: Json, wanted_model: str | None) -> Self:
        loaded = await self.http.ask("/v1/model")
        name = text_at(loaded, "id")
        if not (name or wanted_model):
            raise no_model_loaded(self.http, "Set `model_name` in its config.yml and restart it")
        # Unless it may load models for a request, it answers to any name with the loaded one.
        if wanted_model not in (None, name) and wanted_model in self.facts.served_models:
            return self
        return self.with_facts(
            model=wanted_model or name,
            model_source=name,
            context_tokens=count_at(loaded, "parameters", "max_seq_len"),
            slots=count_at(loaded, "parameters", "max_batch_size"),
            kv_cache_type=text_at(loaded, "parameters", "cache_mode"),
            chat_template=text_at(loaded, "parameters", "prompt_template_content"),
        )
