"""What every running model server can be asked, and the answers of one that we do not recognise."""

import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, ClassVar, Self

import anyio

from roofline_mcp.catalog.engines import Identity, known_engine
from roofline_mcp.concurrency import Memo, gather
from roofline_mcp.engines.arguments import EngineCommand
from roofline_mcp.errors import BadInput
from roofline_mcp.hashes import key_of
from roofline_mcp.json_values import Json, at, list_at, text_at
from roofline_mcp.text import excerpt, listed
from roofline_mcp.vocabulary import Engine, FrontEndName
from roofline_mcp.wire.client import Exchange, Http
from roofline_mcp.wire.reply import Call
from roofline_mcp.wire.sse import looks_like_stream, read_stream

# What of a chat request shapes its prompt.
_PROMPT_FIELDS = ("model", "messages", "tools", "tool_choice", "chat_template_kwargs", "reasoning_effort")
# A few of a long session's prompts, or all of our own.
REMEMBERED_BYTES = 8_000_000


@dataclass(frozen=True)
class ServerFacts:
    """What a server says of itself. None means that it does not say. All of it is untrusted text."""

    engine: Engine | None = None
    version: str | None = None
    # The proxy's name, when the server is known to be one.
    proxy: str | None = None
    served_models: tuple[str, ...] = ()
    # The name to put in requests.
    model: str | None = None
    # The path or Hugging Face id that the engine loaded.
    model_source: str | None = None
    context_tokens: int | None = None
    # How many requests it serves at once.
    slots: int | None = None
    has_tool_parser: bool | None = None
    tool_parser: str | None = None
    has_reasoning_parser: bool | None = None
    reasoning_parser: str | None = None
    # The Jinja template in use.
    chat_template: str | None = None
    # The SHA-256 of a template in use that is not Jinja.
    template_hash: str | None = None
    template_supports_tools: bool | None = None
    quantization: str | None = None
    # The size of the weights over their number, which tells a change of quantization where no name does.
    bits_per_weight: float | None = None
    kv_cache_type: str | None = None
    launch_command: str | None = None
    front_end: FrontEndName | None = None
    # A request may load the model that it names. `model` is then None unless it is safe to name, and no other is sent.
    loads_named_model: bool = False
    # Its model's files are known to be as they were when it started.
    has_read_model_files: bool = False

    @property
    def why_no_model(self) -> BadInput | None:
        """Why no request may be sent, if that is so."""
        if self.model or not self.loads_named_model:
            return None
        if not self.served_models:
            return BadInput("The server lists no model.", "Load one, or give its name as `model`.")
        names = listed([f"`{excerpt(name, 80)}`" for name in self.served_models])
        return BadInput(
            "The server does not say which model it has loaded, and may load any other that a request names.",
            f"Give `model` as the one that it runs: {names}.",
        )

    def may_come_from(self, command: EngineCommand) -> bool:
        """Whether the command may be what answers. A front end also has the models of other workers."""
        is_another_model = command.is_worker and command.listed_as in set(self.served_models) - {self.model}
        return self.engine in (None, command.engine) and not is_another_model

    def listed_name(self, typed: str) -> str | None:
        """The served model that a name means. Some engines list `name:latest` and answer to `name`."""
        spellings = (typed.strip().lower(), f"{typed.strip().lower()}:latest")
        alike = (name for name in self.served_models if name.lower() in spellings)
        return typed if typed in self.served_models else next(alike, None)


class _Visit:
    """What the copies of one `Server` share for as long as its connection lasts."""

    def __init__(self) -> None:
        self.prompts: Memo[str | None] = Memo(REMEMBERED_BYTES, sys.getsizeof)
        self.light_requests: anyio.Semaphore | None = None


@dataclass(frozen=True)
class Server:
    """A server that only promises the OpenAI routes. Each engine's subclass adds what that engine reveals."""

    http: Http
    facts: ServerFacts
    _visit: _Visit = field(default_factory=_Visit, kw_only=True, repr=False, compare=False)
    _prompt_fields: ClassVar[Sequence[str]] = _PROMPT_FIELDS

    async def described(self, entry: Json, wanted_model: str | None) -> "Server":
        """This server with all that it says of itself. `entry` is the model's own in its model list.

        Raises:
            Unreachable: it is still loading, or wants a key for more than the list.
        """
        return self

    async def with_safe_model(self, asked: str | None, wishes: Sequence[str | None]) -> Self:
        """For a server that may load whichever model is named: this one with a name that loads none by accident.

        `asked` was named on purpose. `wishes` only come from somebody's earlier requests.

        Raises:
            BadInput: `asked` cannot be what was meant.
        """
        return self.with_facts(model=asked)

    def with_release_in(self, exchanges: Iterable[Exchange]) -> Self:
        """Some engines name their release only in the `system_fingerprint` of a reply."""
        pattern = known_engine(self.facts.engine).identity.version_in_fingerprint if self.facts.engine else None
        if self.facts.version or not pattern:
            return self
        found = (re.match(pattern, text_at(exchange.json(), "system_fingerprint") or "") for exchange in exchanges)
        return self.with_facts(version=next((release[1] for release in found if release), None))

    def with_facts(self, **facts: Any) -> Self:
        return replace(self, facts=replace(self.facts, **facts))

    def raw_output_fields(self, *, streamed: bool) -> dict[str, Any]:
        """Fields to add to a chat request so that `raw_output` can work on its reply."""
        return {}

    async def raw_output(self, exchange: Exchange) -> str | None:
        """What the model really wrote in a chat exchange, before any parser saw it, less the end-of-turn token."""
        return None

    async def rendered_prompt(self, request: dict[str, Any]) -> str | None:
        """The prompt that a chat request becomes, without running the model. Each is asked for only once."""
        fields = prompt_fields(request, self._prompt_fields)

        async def ask() -> str | None:
            async with self._light_request():
                return await self._render(fields)

        return await self._visit.prompts.get(key_of(fields), ask, self._is_its_answer)

    async def rendered_prompts(self, requests: Sequence[Json]) -> list[str | None] | None:
        """Side by side, with None for each that it refuses. None for all if it may only have been too busy for one."""
        prompts = await gather(partial(self.rendered_prompt, request) for request in requests)
        return prompts if all(map(self._is_its_answer, prompts)) else None

    async def _render(self, fields: Json) -> str | None:
        """Ask for the prompt of a request with these fields."""
        return None

    def _is_its_answer(self, answer: object) -> bool:
        """Whether it would answer the same again. An empty answer may only mean that it was too busy."""
        return bool(answer) or not self.http.gave_up

    def _light_request(self) -> anyio.Semaphore:
        """To hold during a request that does not run the model, of which we may have dozens."""
        if self._visit.light_requests is None:
            identity = known_engine(self.facts.engine).identity if self.facts.engine else Identity()
            # A server with many slots has threads for them all, and a run leaves most idle when it asks much.
            self._visit.light_requests = anyio.Semaphore(max(identity.light_requests_at_once, self.facts.slots or 0))
        return self._visit.light_requests

    # Whether it has the next two, which run any of its parsers on a text without touching the model.
    lends_parsers: ClassVar[bool] = False

    async def split_thinking(self, parser: str, text: str) -> tuple[str, str]:
        """The thinking and the answer.

        Raises:
            BadInput: the server cannot run this parser.
            Unreachable: it does not answer.
        """
        raise NotImplementedError

    async def read_calls(self, parser: str, text: str, tools: Sequence[Mapping[str, Any]]) -> tuple[str, list[Call]]:
        """The text that is left, and the calls. It raises as `split_thinking` does."""
        raise NotImplementedError


def prompt_fields(request: Json, names: Sequence[str] = _PROMPT_FIELDS) -> Json:
    return {name: request[name] for name in names if name in request}


def documents(exchange: Exchange) -> list[Any]:
    """A whole reply, or each chunk of a streamed one."""
    return read_stream(exchange.text).events if looks_like_stream(exchange.text) else [exchange.json()]


def first_choices(exchange: Exchange) -> list[Any]:
    return first_choices_in(documents(exchange))


def first_choices_in(documents: Sequence[Any]) -> list[Any]:
    return [choice for document in documents if (choice := at(document, "choices", 0))]


def generated_ids(exchange: Exchange, name: str) -> list[int]:
    """The token ids under `name` of a chat reply, less the token that ended the turn."""
    choices = first_choices(exchange)
    ids = [token for choice in choices for token in list_at(choice, name) if type(token) is int]
    ended_by_itself = any(text_at(choice, "finish_reason") in ("stop", "tool_calls") for choice in choices)
    return ids[:-1] if ended_by_itself else ids


def text_from_logprobs(choices: Sequence[Any]) -> str | None:
    tokens = [token for choice in choices for token in list_at(choice, "logprobs", "content")]
    if not tokens:
        return None
    # One character can span several tokens, so join their bytes before decoding.
    return b"".join(_token_bytes(token) for token in tokens).decode("utf-8", "replace")


def text_from_token_texts(choices: Sequence[Any]) -> str | None:
    """For logprobs that have U+FFFD in place of each part of a character that spans tokens, in `bytes` too.

    That would pass for damage to a call's values, but still shows why no call came back.
    """
    text = text_from_logprobs(choices)
    has_calls = any(list_at(choice, part, "tool_calls") for choice in choices for part in ("message", "delta"))
    return None if text and has_calls and "\N{REPLACEMENT CHARACTER}" in text else text


def _token_bytes(token: Any) -> bytes:
    numbers = list_at(token, "bytes")
    if numbers and all(type(number) is int and 0 <= number < 256 for number in numbers):
        return bytes(numbers)
    return (text_at(token, "token") or "").encode("utf-8", "replace")
