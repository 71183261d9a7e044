"""Which engine answers at an address, from what it says of itself."""

import importlib
import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from roofline_mcp.catalog.engines import KnownEngine, engines_by_rank, known_front_ends
from roofline_mcp.catalog.location import read_resource
from roofline_mcp.concurrency import both, with_extra
from roofline_mcp.engines.server import Server, ServerFacts
from roofline_mcp.engines.status import raise_if_not_ready, why_no_model_list
from roofline_mcp.json_values import Json, at, count_at, list_at, text_at
from roofline_mcp.wire.client import Exchange, Http

# Requests that need only the engine and the name of the model.
HeadStart = Callable[[Server], Awaitable[None]]
_HEAD_START_GRACE_S = 1
_LONGEST_MODEL_NAME = 512
_NOT_FOR_CHAT = re.compile(r"embed|rerank", re.IGNORECASE)


async def identify(
    http: Http, model: str | None = None, wishes: Sequence[str | None] = (), head_start: HeadStart | None = None
) -> Server:
    """The server at this address, as its engine's class.

    `model` picks one of several served models. Without it, the first of `wishes` that the server lists does.
    `head_start` runs while the server describes itself, and is cut short if it takes much longer.

    Raises:
        Unreachable: the server is down, loading, wants a key, or is not a model server.
    """
    listing = await http.exchange("GET", "/v1/models")
    raise_if_not_ready(http, listing)
    document = listing.json() if listing.ok else None
    # Ollama with no models sends `"data": null`.
    if not (isinstance(document, dict) and "data" in document):
        if model and listing.status in (404, 405):
            return Server(http, ServerFacts(model=model))
        raise why_no_model_list(http, listing)

    entries = [e for e in list_at(document, "data") if 0 < len(text_at(e, "id") or "") <= _LONGEST_MODEL_NAME]
    names = ServerFacts(served_models=tuple(served["id"] for served in entries))
    asked, model = model, model or next(filter(None, (names.listed_name(wish) for wish in wishes if wish)), None)
    entry = _chosen_entry(entries, model)
    # A LoRA adapter has the template and the context of its parent.
    base = next((served for served in entries if served["id"] == text_at(entry, "parent")), entry)
    listed = replace(
        names,
        model=model or text_at(entry, "id"),
        model_source=text_at(base, "root"),
        context_tokens=count_at(base, "max_model_len") or count_at(base, "meta", "n_ctx"),
    )
    owner = text_at(entry, "owned_by")
    described_as = partial(_described, Server(http, listed), entry or {}, asked, model, head_start)
    if engine := _engine_that_listed(listing, owner):
        return await described_as(engine)

    async def other_signs() -> tuple[KnownEngine | None, str | None]:
        return await both(partial(_engine_by_its_page, http), partial(_proxy_name, http, listing, owner))

    if likely := next((each for each in engines_by_rank() if owner and owner == each.identity.usual_owner), None):
        signs, server = await both(other_signs, partial(described_as, likely))
        if signs[0] is likely:
            return server
    else:
        signs = await other_signs()
    engine, proxy = signs
    return await described_as(engine) if engine else Server(http, replace(listed, proxy=proxy))


async def _described(
    listed: Server,
    entry: Json,
    asked: str | None,
    wished: str | None,
    head_start: HeadStart | None,
    engine: KnownEngine,
) -> Server:
    front_end = engine.front_end.name if engine.front_end else None
    server = _adapter(engine)(listed.http, replace(listed.facts, engine=engine.name, front_end=front_end))
    model = asked if engine.identity.keeps_loaded_model else wished

    async def describe() -> Server:
        itself, route = partial(server.described, entry, model), engine.identity.version_route
        if route is None:
            return await itself()
        described, release = await both(itself, partial(server.http.ask, route))
        return described.with_facts(version=text_at(release, "version"))

    return await (with_extra(describe, partial(head_start, server), _HEAD_START_GRACE_S) if head_start else describe())


def _engine_that_listed(listing: Exchange, owner: str | None) -> KnownEngine | None:
    for engine in (*engines_by_rank(), *known_front_ends()):
        if owner and owner in (engine.identity.owned_by, *engine.identity.once_owned_by):
            return engine
    for engine in engines_by_rank():
        if engine.identity.server_header and engine.identity.server_header == listing.headers.get("server"):
            return engine
    return None


async def _engine_by_its_page(http: Http) -> KnownEngine | None:
    page = (await http.exchange("GET", "/")).text
    return next((engine for engine in engines_by_rank() if page.startswith(engine.identity.root_page or ())), None)


def _adapter(engine: KnownEngine) -> type[Server]:
    if engine.adapter is None:
        return Server
    module, _, name = engine.adapter.partition(".")
    adapter: type[Server] = getattr(importlib.import_module(f"roofline_mcp.engines.{module}"), name)
    return adapter


def _chosen_entry(entries: list[Any], model: str | None) -> Any:
    """The named model, else a chat model, and a loaded one first: to load another could evict it."""

    def rank(entry: Any) -> tuple[bool, ...]:
        return entry["id"] != model, bool(_NOT_FOR_CHAT.search(entry["id"])), at(entry, "status", "value") != "loaded"

    return min(entries, key=rank, default=None)


async def _proxy_name(http: Http, listing: Exchange, owner: str | None) -> str | None:
    if owner in read_resource("diagnosis/programs")["proxies_by_owner"]:
        return owner
    if any(name.startswith("x-litellm") for name in listing.headers):
        return "litellm"
    return "litellm" if (await http.exchange("GET", "/health/liveliness")).json() == "I'm alive!" else None
