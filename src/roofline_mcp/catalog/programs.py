"""Telling from a text which engine, proxy or client it speaks of."""

import re
from collections.abc import Mapping

from roofline_mcp.catalog.clients import known_clients
from roofline_mcp.catalog.engines import engines_by_rank
from roofline_mcp.catalog.location import read_resource
from roofline_mcp.vocabulary import Engine


def engine_in(text: str) -> Engine | None:
    lowered = text.lower()
    return next((engine.name for engine in engines_by_rank() if re.search(engine.mentioned_as, lowered)), None)


def client_in(text: str) -> str | None:
    own = {client.name: client.mentioned_as for client in known_clients().values() if client.mentioned_as}
    return _first_match(own | read_resource("diagnosis/programs")["clients"], text)


def proxy_in(text: str) -> str | None:
    return _first_match(read_resource("diagnosis/programs")["proxies"], text)


def _first_match(patterns: Mapping[str, str], text: str) -> str | None:
    lowered = text.lower()
    return next((name for name, pattern in patterns.items() if re.search(pattern, lowered)), None)
