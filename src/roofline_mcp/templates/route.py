"""The way by which a request reaches a template, and what the engine does to it on that way."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace

from roofline_mcp.catalog.engines import known_engine
from roofline_mcp.catalog.intake import Handling, IntakeEntry, Sign
from roofline_mcp.catalog.versions import is_in_range
from roofline_mcp.json_values import Json
from roofline_mcp.vocabulary import Api, Front


@dataclass(frozen=True)
class Route:
    """One API of one release of an engine. A release that is not known is taken to be the newest."""

    engine: Front
    version: str | None = None
    api: Api = "chat"
    # The launch's --chat-template-content-format.
    content_format: str | None = None
    # The launch names the template with a flag, as it does a repaired one.
    is_passed: bool = False


def handling_of(route: Route, source: str, has_sign: Callable[[Sign], bool]) -> Handling:
    settings: Json = {}
    for entry in _entries(route):
        if _fits(entry, source, has_sign):
            settings.update(entry.sets)
    if settings.get("obeys_content_format") and route.content_format in ("string", "openai"):
        settings["content"] = "text" if route.content_format == "string" else "parts"
    return Handling(**settings)


def served_route(route: Route) -> Route:
    """Where the release lacks the API, a proxy sends the same conversations on the chat API."""
    return route if handling_of(route, "", lambda _: False).is_served else replace(route, api="chat")


def may_move_late_system(route: Route) -> bool:
    """Whether a later system message goes to the top when the template refuses or drops it."""
    return handling_of(route, "", lambda sign: sign.startswith("late_system")).late_system == "to_top"


@functools.lru_cache
def _entries(route: Route) -> tuple[IntakeEntry, ...]:
    return tuple(entry for entry in known_engine(route.engine).intake if _is_on(entry, route))


def _is_on(entry: IntakeEntry, route: Route) -> bool:
    if route.api not in entry.apis or entry.if_passed not in (None, route.is_passed):
        return False
    return is_in_range(route.version, entry.since, entry.until)


def _fits(entry: IntakeEntry, source: str, has_sign: Callable[[Sign], bool]) -> bool:
    if not all(text in source for text in entry.if_text) or any(text in source for text in entry.unless_text):
        return False
    return all(map(has_sign, entry.if_all)) and (not entry.if_any or any(map(has_sign, entry.if_any)))
