"""What a client and a prompt cache can count on in one release of an engine."""

from roofline_mcp.catalog.engines import CacheTraits, ClientTraits, known_engine
from roofline_mcp.vocabulary import Engine


def client_traits(name: Engine | None, release: str | None = None) -> ClientTraits:
    """A release that is not known counts as the newest."""
    return known_engine(name).as_of(release).clients if name else ClientTraits()


def cache_traits(name: Engine | None, release: str | None = None) -> CacheTraits:
    """A release that is not known counts as the newest."""
    return known_engine(name).as_of(release).cache if name else CacheTraits()
