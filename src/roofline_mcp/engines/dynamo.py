"""The front end of NVIDIA Dynamo. No route names its parsers or its model's files; only a worker's command does."""

import json
import re
from dataclasses import replace
from functools import partial
from typing import Any

import anyio.to_thread

from roofline_mcp.concurrency import both
from roofline_mcp.engines.processes import engine_at
from roofline_mcp.engines.server import Server, documents, first_choices_in, text_from_token_texts
from roofline_mcp.errors import Loading
from roofline_mcp.json_values import Json, count_at, list_at, parse_json, text_at
from roofline_mcp.wire.client import Exchange
from roofline_mcp.wire.reply import ROUTES

# It shows a prompt only in a comment of a reply's stream, so the model reads the prompt and writes one token.
_SHOWS_PROMPT = {"stream": True, "max_tokens": 1, "nvext": {"annotations": ["formatted_prompt"]}}
_SHOWN_PROMPT = re.compile(r"^event: formatted_prompt\r?\n: ?(.*)", re.MULTILINE)
# Our own conversations are far shorter. To read a session's would take a worker long, and change its cache.
_LONGEST_SHOWN_BYTES = 24_000
# A worker may count this token and not send it.
_END_OF_TURN = 1


class Dynamo(Server):
    async def described(self, entry: Json, wanted_model: str | None) -> Server:
        if not entry:
            raise Loading(
                f"Dynamo's front end at {self.http.url} has no worker: they are still loading, or have stopped.",
                "Wait until a worker's log says that it is up, or mend what stopped it, then try again.",
            )
        about, worker = await both(
            partial(self.http.ask, "/openapi.json"), partial(anyio.to_thread.run_sync, engine_at, self.http.url)
        )
        window = count_at(entry, "context_window")
        is_titled = "Dynamo" in (text_at(about, "info", "title") or "")
        if not (is_titled or window):
            return Server(self.http, replace(self.facts, engine=None))
        server = self.with_facts(
            version=text_at(about, "info", "version") if is_titled else None, context_tokens=window
        )
        name = worker.command.listed_as if worker else None
        if not (worker and name in self.facts.served_models and wanted_model in (None, name)):
            return server
        listed = entry if name == self.facts.model else await self._entry_of(name)
        return server.with_facts(
            model=name, model_source=worker.command.model, context_tokens=count_at(listed, "context_window")
        )

    async def _entry_of(self, name: str | None) -> Any:
        entries = list_at(await self.http.ask("/v1/models"), "data")
        return next((entry for entry in entries if text_at(entry, "id") == name), None)

    async def _render(self, fields: Json) -> str | None:
        if len(json.dumps(fields)) > _LONGEST_SHOWN_BYTES:
            return None
        exchange = await self.http.exchange("POST", ROUTES["chat"], fields | _SHOWS_PROMPT)
        shown = _SHOWN_PROMPT.search(exchange.text)
        prompt = parse_json(shown[1]) if shown else None
        return prompt if isinstance(prompt, str) else None

    def raw_output_fields(self, *, streamed: bool) -> dict[str, Any]:
        return {"logprobs": True, "top_logprobs": 0}

    async def raw_output(self, exchange: Exchange) -> str | None:
        chunks = documents(exchange)
        choices = first_choices_in(chunks)
        # Before 1.5.0, and with some parsers since, it lists only the tokens that no parser held back.
        listed = sum(len(list_at(choice, "logprobs", "content")) for choice in choices)
        counted = max((count_at(each, "usage", "completion_tokens") or 0 for each in chunks), default=0)
        return text_from_token_texts(choices) if counted and listed >= counted - _END_OF_TURN else None
