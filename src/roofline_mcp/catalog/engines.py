"""Each engine's description, from its file in resources/engines/. docs/knowledge.md explains the fields."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar, cast, get_args

from pydantic import TypeAdapter, with_config

from roofline_mcp.catalog.front_ends import FrontEnd, front_end_table
from roofline_mcp.catalog.intake import IntakeEntry
from roofline_mcp.catalog.location import read_resource
from roofline_mcp.json_values import Json
from roofline_mcp.vocabulary import Api, Engine, Front, FrontEndName, Kind

_Value = TypeVar("_Value")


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
    keeps_loaded_model: bool = False
    hides_window: bool = False
    light_requests_at_once: int = 128


@dataclass(frozen=True)
class PromptCap:
    """A limit on the prompt that holds beside the window: `option`, or else `tokens`, unless an option lifts it."""

    tokens: int
    option: str
    lifted_by: Sequence[str]


@dataclass(frozen=True)
class ConfigFile:
    """The YAML file behind its `config_file` option. By default each key is a flag, and the command line wins."""

    usual_paths: Sequence[str] = ()
    replaces_flags: bool = False
    sections: Sequence[str] = ()


@dataclass(frozen=True)
class Syntax:
    """How its launch command is recognised and read."""

    start: Sequence[str]
    serving_programs: Sequence[str] = ()
    serving_words: Sequence[str] = ("serve",)
    subcommands: Sequence[str] = ()
    other_subcommands: str | None = None
    app: str | None = None
    modules: Sequence[str] = ()
    program: str | None = None
    program_paths: Sequence[str] = ()
    program_needs_flags: bool = False
    image: str | None = None
    released_image: str | None = None
    image_programs: Sequence[str] = ()
    image_needs_program: bool = False
    own_flags: str | None = None
    model_suffix: str | None = None
    variable_prefix: str | None = None
    standing_configs: Sequence[str] = ()
    list_separator: str | None = None
    other_programs: str | None = None
    bare_model: Literal["refused", "accepted", "preferred"] = "refused"
    takes_underscores: bool = False
    takes_joined_values: bool = True
    listens_everywhere: bool = False
    slots_share_context: bool = False
    dropped_flags: Sequence[str] = ()
    has_unlisted_flags: bool = False
    speculative_flags: str | None = None
    penalty_flags: str | None = None
    prompt_cap: PromptCap | None = None
    config: ConfigFile = ConfigFile()


@dataclass(frozen=True, eq=False)
class Option:
    """One flag of one engine, or one key of its `file`. `name` is the same for every engine that has such a setting."""

    name: str
    spellings: Sequence[str] = ()
    takes: Literal["value", "values", "nothing"] = "value"
    fallbacks: Sequence[str] = ()
    negations: Sequence[str] = ()
    unset_by: str | None = None
    shortest: str | None = None
    since: str | None = None
    variable: str | None = None
    older_variable: str | None = None
    ignored_if_joined: bool = False
    is_secret: bool = False
    is_needless: bool = False
    file: str | None = None
    key: Sequence[str] = ()
    is_the_models: bool = False
    if_left_out: str | None = None

    def __post_init__(self) -> None:
        if bool(self.file) != bool(self.key):
            raise ValueError(f"`{self.name}` needs both `file` and `key`, or neither.")
        if self.is_the_models and len(self.key) != 1:
            raise ValueError(f"`{self.name}` is in a model's file, so it needs one `key` at the top of that.")

    @property
    def flag(self) -> str:
        """What its user calls it: the flag that we write, or else its keys or its variable."""
        return self.spellings[0] if self.spellings else ".".join(self.key) or self.variable or self.name

    @property
    def variables(self) -> tuple[str, ...]:
        return tuple(filter(None, (self.variable, self.older_variable)))

    def set_in(self, environ: Mapping[str, _Value]) -> _Value | None:
        """The value of its variable, under either name."""
        return next((environ[name] for name in self.variables if environ.get(name)), None)

    @property
    def is_carried_over(self) -> bool:
        """Whether people carry its flag from one engine to another, which then refuses it."""
        return self.name in read_resource("diagnosis/programs")["carried_over"]


@dataclass(frozen=True)
class Readers:
    """An engine's parsers for one call format or thinking style."""

    names: Sequence[str] = ()
    aliases: Sequence[str] = ()
    package: str | None = None
    by_switch: Mapping[str, str] = field(default_factory=dict)
    if_prompt_opens: str | None = None
    by_family: Mapping[str, str] = field(default_factory=dict)
    if_off_by_default: str | None = None
    is_automatic: bool = False
    auto_picks: Mapping[str, str] = field(default_factory=dict)

    @property
    def all(self) -> tuple[str, ...]:
        return (*self.names, *self.aliases)


@dataclass(frozen=True)
class Default:
    """Values of a setting that the engine takes by itself when a launch leaves the setting out."""

    setting: str
    values: Sequence[str | bool]
    source: str
    since: str | None = None
    caveat: str | None = None
    families: Sequence[str] = ()
    also_spelled: str | None = None
    undone_by: str | None = None


@dataclass(frozen=True)
class AutoChoice:
    """The parser that `auto` takes for a model whose name, in lower case, has this pattern."""

    name: str
    model: str
    since: str | None = None
    until: str | None = None


@dataclass(frozen=True)
class EarlierReaders:
    """Entries of `[parsers.tool]` as they were before a release."""

    until: str
    tool: Mapping[str, Readers]


@dataclass(frozen=True)
class Pick:
    """A tool parser that the engine takes by itself, for a template and a tokenizer that have all of these."""

    name: str
    if_text: Sequence[str] = ()
    if_tokens: Sequence[str] = ()


@dataclass(frozen=True)
class Parsers:
    """How it comes by its parsers: named by a flag, built from the chat template, or built into the model's package."""

    chosen: Literal["named", "template", "built_in"]
    how_to_set: str
    tool: Mapping[str, Readers] = field(default_factory=dict)
    reasoning: Mapping[str, Readers] = field(default_factory=dict)
    described_by_tokenizer: str | None = None
    parses_nothing: str | None = None
    auto_since: str | None = None
    is_auto_by_default: bool = False
    auto: Mapping[Kind, Sequence[AutoChoice]] = field(default_factory=dict)
    paired: Sequence[str] = ()
    releases: Mapping[str, Mapping[str, Sequence[str]]] = field(default_factory=dict)
    earlier: Sequence[EarlierReaders] = ()
    names_vary: bool = False
    has_unlisted_names: bool = False
    renamed: Sequence[Mapping[str, str]] = ()
    defaults: Sequence[Default] = ()
    picks: Sequence[Pick] = ()
    settings: Mapping[str, Any] = field(default_factory=dict)
    thinking_settings: Mapping[str, Any] = field(default_factory=dict)
    advice: Mapping[str, str] = field(default_factory=dict)
    foreign_models: str | None = None
    own_template_since: str | None = None

    def by_markup(self, kind: Kind) -> Mapping[str, Readers]:
        return self.tool if kind == "tool" else self.reasoning

    def markups_read_by(self, kind: Kind, name: str) -> frozenset[str]:
        return frozenset(markup for markup, readers in self.by_markup(kind).items() if name in readers.all)


@dataclass(frozen=True)
class ParserTable:
    """Where a Python package registers one kind of parser."""

    table: str
    modules: Sequence[str]
    decorated: str | None = None


@dataclass(frozen=True)
class Package:
    """An engine that is imported under its own name, so that its parsers can be listed by release and proved."""

    first_covered: str
    tool: ParserTable
    reasoning: ParserTable
    quiet_variables: Mapping[str, str] = field(default_factory=dict)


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
    def api_gaps(self) -> list[IntakeEntry]:
        """The entries for the releases that do not serve some API."""
        return [entry for entry in self.intake if entry.sets.get("is_served") is False]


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
    """False only where no release of the engine does."""
    gaps = known_engine(name).api_gaps if name else ()
    return not any(api in gap.apis and not (gap.since or gap.until) for gap in gaps)
