"""Each engine's description, from its file in resources/engines/. docs/knowledge.md explains the fields."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self, cast, get_args

from pydantic import TypeAdapter, with_config

from roofline_mcp.catalog.engine_command import Option, Syntax
from roofline_mcp.catalog.engine_parsers import Package, Parsers, Readers
from roofline_mcp.catalog.front_ends import FrontEnd, front_end_table
from roofline_mcp.catalog.intake import IntakeEntry
from roofline_mcp.catalog.location import read_resource
from roofline_mcp.catalog.versions import is_before
from roofline_mcp.json_values import Json
from roofline_mcp.vocabulary import Api, Engine, Front, FrontEndName


@dataclass(frozen=True)
class Page:
    """What a route answers, with any status."""

    path: str
    starts: str
    content_type: str


@dataclass(frozen=True)
class Identity:
    """How a running server is told from others, and what it is like to ask."""

    owned_by: str | None = None
    once_owned_by: Sequence[str] = ()
    server_header: str | None = None
    root_page: str | None = None
    unserved_page: str | None = None
    usual_owner: str | None = None
    listed_keys: Sequence[str] = ()
    telling_pages: Sequence[Page] = ()
    loads_named_model: bool = False
    version_in_fingerprint: str | None = None
    version_route: str | None = None
    lists_before_ready: bool = False
    loads_on_demand: bool = False
    names_weights_by_hash: bool = False
    hides_window: bool = False
    light_requests_at_once: int = 128


@dataclass(frozen=True)
class ClientTraits:
    """What a client's settings depend on. The defaults are for a proxy, or an engine that is not recognised."""

    context_setting: str = "a context window of {tokens} tokens"
    unknown_context: str = ""
    takes_switch: Sequence[Api] = ("chat",)
    thinking_on: Mapping[Api, Json] = field(default_factory=dict)
    thinking_off: Mapping[Api, Json] = field(default_factory=dict)
    thinking_off_sets: Sequence[str] | None = None
    thinking_needs_parser: bool = False
    drops_namespaces: str | None = None
    route_switches: Mapping[Api, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Remedy:
    fix: str
    flags: Sequence[str] = ()


@dataclass(frozen=True)
class CacheTraits:
    """How its prompt cache is counted, turned off and mended. The defaults are for an engine that is not known."""

    # On every API it counts cached tokens one by one, not in blocks, and a 0 is never a placeholder.
    counts_truly: bool = False
    # What makes it report cached tokens.
    count_flag: str | None = None
    # It leaves the header that starts Claude Code's system text out of the prompt.
    skips_header: bool = False
    off_flags: Sequence[str] = ()
    # By the kind of break.
    remedies: Mapping[str, Remedy] = field(default_factory=dict)


@dataclass(frozen=True)
class Older:
    """How the releases before `until` differ from what the rest of the file says."""

    until: str
    source: str
    # By the fields of `ClientTraits`.
    clients: Mapping[str, Any] = field(default_factory=dict)
    remedies: Mapping[str, Remedy] = field(default_factory=dict)
    tool: Mapping[str, Readers] = field(default_factory=dict)


@with_config(extra="forbid", defer_build=True)
@dataclass(frozen=True, kw_only=True)
class KnownEngine:
    name: Engine
    title: str
    default_port: int
    newer_default_port: int | None = None
    mentioned_as: str
    also_called: Sequence[str] = ()
    rank: int = 0
    wins_if_first: bool = False
    adapter: str | None = None
    renders_with: Literal["python_jinja", "own_jinja", "go"] = "python_jinja"
    unescapes_template_file: bool = False
    identity: Identity = Identity()
    command: Syntax
    options: Mapping[str, Option]
    parsers: Parsers
    package: Package | None = None
    clients: ClientTraits = field(default_factory=ClientTraits)
    cache: CacheTraits = field(default_factory=CacheTraits)
    older: Sequence[Older] = ()
    intake: Sequence[IntakeEntry] = ()
    steps: Mapping[str, str] = field(default_factory=dict)
    fixes: Mapping[str, str] = field(default_factory=dict)
    signature: Sequence[Json] = ()
    # Where this describes the engine behind a front end.
    front_end: FrontEnd | None = None

    @property
    def front(self) -> Front:
        return self.front_end.name if self.front_end else self.name

    @property
    def what_is_started(self) -> str:
        """What takes the flags, in a sentence."""
        return f"each of {self.title}'s workers" if self.command.worker_of else "the engine"

    @property
    def api_gaps(self) -> list[IntakeEntry]:
        """The entries for the releases that do not serve some API."""
        return [entry for entry in self.intake if entry.sets.get("is_served") is False]

    def as_of(self, release: str | None) -> Self:
        """The description as it holds for one release. One that is not known counts as the newest."""
        known = self
        for older in self.older:
            if is_before(release, older.until):
                known = replace(
                    known,
                    clients=replace(known.clients, **older.clients),
                    cache=replace(known.cache, remedies={**known.cache.remedies, **older.remedies}),
                    parsers=replace(known.parsers, tool={**known.parsers.tool, **older.tool}),
                )
        return known


_DESCRIPTION = TypeAdapter(KnownEngine)


@functools.cache
def known_engine(name: Front) -> KnownEngine:
    """The engine's description, alone or behind a front end.

    Raises:
        ValidationError: a file has a key or a value that it may not have.
    """
    is_front_end = name in get_args(FrontEndName)
    table = front_end_table(cast(FrontEndName, name)) if is_front_end else read_resource(f"engines/{name}")
    options = {option: {"name": option, **entry} for option, entry in table["options"].items()}
    return _DESCRIPTION.validate_python({"name": name, **table, "options": options})


@functools.cache
def known_engines() -> tuple[KnownEngine, ...]:
    """Every engine, in the order of the vocabulary."""
    return tuple(map(known_engine, get_args(Engine)))


@functools.cache
def engines_by_rank() -> tuple[KnownEngine, ...]:
    """Every engine, in the order in which their signs are tried."""
    return tuple(sorted(known_engines(), key=lambda engine: engine.rank))


@functools.cache
def known_front_ends() -> tuple[KnownEngine, ...]:
    """Each front end, as the description of its engine behind it."""
    return tuple(map(known_engine, get_args(FrontEndName)))


def python_engines() -> tuple[Engine, ...]:
    return tuple(engine.name for engine in known_engines() if engine.package)


def title_of(name: Front) -> str:
    return known_engine(name).title


def serves_api(name: Engine | None, api: Api) -> bool:
    """Whether the engine may serve this API. False only where no release of the engine does."""
    gaps = known_engine(name).api_gaps if name else ()
    return not any(api in gap.apis and not (gap.since or gap.until) for gap in gaps)
