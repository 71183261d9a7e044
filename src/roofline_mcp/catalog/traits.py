"""What a client and a prompt cache can count on in one release of an engine."""

from collections.abc import Iterator
from dataclasses import replace

from roofline_mcp.catalog.engines import CacheTraits, ClientTraits, Older, known_engine
from roofline_mcp.catalog.registry import is_before
from roofline_mcp.vocabulary import Engine


def client_traits(name: Engine | None, release: str | None = None) -> ClientTraits:
    """A release that is not known counts as the newest."""
    traits = known_engine(name).clients if name else ClientTraits()
    for older in _differences(name, release):
        traits = replace(traits, **older.clients)
    return traits


def cache_traits(name: Engine | None, release: str | None = None) -> CacheTraits:
    """A release that is not known counts as the newest."""
    traits = known_engine(name).cache if name else CacheTraits()
    for older in _differences(name, release):
        traits = replace(traits, remedies={**traits.remedies, **older.remedies})
    return traits


def _differences(name: Engine | None, release: str | None) -> Iterator[Older]:
    return (older for older in (known_engine(name).older if name else ()) if is_before(release, older.until))
