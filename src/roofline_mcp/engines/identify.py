"""Which engine answers at an address, from what it says of itself."""

import importlib
import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from roofline_mcp.catalog.engines import KnownEngine, Page, engines_by_rank, known_front_ends
from roofline_mcp.catalog.location import read_resource
from roofline_mcp.concurrency import both, gather, with_extra
from roofline_mcp.engines.server import Server, ServerFacts
from roofline_mcp.engines.status import raise_if_not_ready, why_no_model_list
from roofline_mcp.json_values import Json, as_dict, at, count_at, list_at, text_at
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
    On a server that would load the model that is named, `Server.with_safe_model` decides.
    `head_start` runs while the server describes itself, and is cut short if it takes much longer.

    Raises:
        BadInput: the server would unload its model to look for `model`.
        Unreachable: the server is down, loading, wants a key, or is not a model server.
    """
    listing = await http.exchange("GET", "/v1/models")
    raise_if_not_ready(http, listing)
    document = listing.json() if listing.ok else None
    if loader := await _loader_of_named_models(http, listing):
        server = await loader.with_safe_model(model, wishes)
        return await server.described({}, server.facts.model)
    # Ollama with no models sends `"data": null`.
    if not (isinstance(document, dict) and "data" in document):
        if model and listing.status in (404, 405):
            return Server(http, ServerFacts(model=model))
        raise why_no_model_list(http, listing)

    entries = _entries(listing)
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
    if engine:
        return await described_as(engine)
    if _loaders_that_list(listing):
        # What stands in front of such an engine may hide all but its list.
        return await Server(http, replace(names, proxy=proxy, loads_named_model=True)).with_safe_model(asked, wishes)
    return Server(http, replace(listed, proxy=proxy))


def _entries(listing: Exchange) -> list[Any]:
    entries = list_at(listing.json(), "data")
    return [entry for entry in entries if 0 < len(text_at(entry, "id") or "") <= _LONGEST_MODEL_NAME]


def _loaders_that_list(listing: Exchange) -> list[KnownEngine]:
    """The engines that load any model which is named, and whose list this could be. One that fails sends no body."""
    entries = at(listing.json(), "data") if listing.body else []
    if not (listing.ok and isinstance(entries, list)):
        return []
    loaders = (engine for engine in engines_by_rank() if engine.identity.listed_keys)
    return [each for each in loaders if all(as_dict(e).keys() == set(each.identity.listed_keys) for e in entries)]


async def _loader_of_named_models(http: Http, listing: Exchange) -> Server | None:
    for engine in _loaders_that_list(listing):
        if any(await gather(partial(_shows, http, page) for page in engine.identity.telling_pages)):
            names = tuple(entry["id"] for entry in _entries(listing))
            return _adapter(engine)(http, ServerFacts(engine.name, served_models=names, loads_named_model=True))
    return None


async def _shows(http: Http, page: Page) -> bool:
    answer = await http.exchange("GET", page.path)
    return answer.text.startswith(page.starts) and answer.headers.get("content-type") == page.content_type


async def _described(
    listed: Server,
    entry: Json,
    asked: str | None,
    wished: str | None,
    head_start: HeadStart | None,
    engine: KnownEngine,
) -> Server:
    front_end = engine.front_end.name if engine.front_end else None
    may_load = engine.identity.loads_named_model
    facts = replace(listed.facts, engine=engine.name, front_end=front_end, loads_named_model=may_load)
    server = _adapter(engine)(listed.http, facts)
    model = asked if may_load else wished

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
