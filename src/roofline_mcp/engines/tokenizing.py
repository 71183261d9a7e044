"""A server that gives prompts and raw output as token ids, which a second request turns into text."""

import sys
from dataclasses import dataclass, field
from functools import partial
from typing import Any, ClassVar

from roofline_mcp.concurrency import Memo
from roofline_mcp.engines.server import REMEMBERED_BYTES, Server, prompt_fields
from roofline_mcp.hashes import key_of
from roofline_mcp.json_values import Json, list_at

# Far more than our own conversations come to. A session's prompts need not fit: their text is kept.
_REMEMBERED_TOKENS = 100_000


@dataclass(frozen=True)
class Tokenizing(Server):
    _tokenize_route: ClassVar[str]
    _ids: Memo[list[Any]] = field(
        default_factory=lambda: Memo(_REMEMBERED_TOKENS, len), kw_only=True, repr=False, compare=False
    )
    _texts: Memo[str | None] = field(
        default_factory=lambda: Memo(REMEMBERED_BYTES, sys.getsizeof), kw_only=True, repr=False, compare=False
    )

    async def tokenize_ahead(self, request: Json) -> list[Any]:
        """Make the first of the two round trips that `rendered_prompt` takes."""
        async with self._light_request():
            return await self._tokenize(prompt_fields(request))

    async def _render(self, fields: Json) -> str | None:
        return await self._text_of(await self._tokenize(fields))

    async def _tokenize(self, fields: Json) -> list[Any]:
        async def ask() -> list[Any]:
            return list_at(await self.http.ask(self._tokenize_route, fields), "tokens")

        return await self._ids.get(key_of(fields), ask, self._is_its_answer)

    async def _text_of(self, ids: list[int]) -> str | None:
        """Many requests come to the same tokens, as with a switch that the template lacks."""
        ask = partial(self._detokenize, {"model": self.facts.model, "tokens": ids})
        return await self._texts.get(key_of(ids), ask, self._is_its_answer) if ids else None

    async def _detokenize(self, request: Json) -> str | None:
        raise NotImplementedError
