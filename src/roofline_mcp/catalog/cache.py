"""What is known of prompt caches whatever the engine, from resources/diagnosis/cache.toml."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from roofline_mcp.catalog.location import read_resource


@dataclass(frozen=True)
class CacheKnowledge:
    """The file explains each field."""

    header: str
    clock: str
    settings: Sequence[str]
    off_field: str
    switches: Mapping[str, bool]
    architectures: Mapping[str, str]
    evidence: Mapping[str, str]
    fixes: Mapping[str, str]
    client_fixes: Mapping[str, Mapping[str, str]]
    next_checks: Mapping[str, str]


@functools.cache
def cache_knowledge() -> CacheKnowledge:
    return CacheKnowledge(**read_resource("diagnosis/cache"))
