"""Each engine's description, from its file in resources/engines/. The comments here explain that file's fields."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

from roofline_mcp.catalog.location import read_resource
from roofline_mcp.json_values import Json
from roofline_mcp.vocabulary import KINDS, Api, Engine, Kind


@dataclass(frozen=True)
class Identity:
    """How a running server is told from others, and what it is like to ask."""

    # Any one of these identifies it: `owned_by` in its model list, its `Server` header, or how its page `/` begins.
    owned_by: str | None = None
    server_header: str | None = None
    root_page: str | None = None
    # A route that answers with {"version": ...}.
    version_route: str | None = None
    # It lists its model while that still loads, so only /health says that it is ready.
    lists_before_ready: bool = False
    # It may tell its context window only after the first request.
    loads_on_demand: bool = False
    names_weights_by_hash: bool = False


@dataclass(frozen=True)
class Syntax:
    """How its launch command is recognised and read."""

    # The words that we write to start it.
    start: Sequence[str]
    # It is started as `PROGRAM serve`, as a Python module, or as a program of this pattern or path.
    serving_programs: Sequence[str] = ()
    modules: Sequence[str] = ()
    program: str | None = None
    program_paths: Sequence[str] = ()
    # With a subcommand in place of flags, `program` is something else.
    program_needs_flags: bool = False
    # A pattern for its container images, and what the server is called inside them.
    image: str | None = None
    image_programs: Sequence[str] = ()
    # What gives it away behind a wrapper: a pattern for flags that no other engine has, or else its models' suffix.
    own_flags: str | None = None
    model_suffix: str | None = None
    variable_prefix: str | None = None
    # A pattern for programs that take its flags and are not this server.
    other_programs: str | None = None
    # Whether the model may stand without a flag, and whether we write it so.
    bare_model: Literal["refused", "accepted", "preferred"] = "refused"
    # `--tool_call_parser`, and `--flag=value`.
    takes_underscores: bool = False
    takes_joined_values: bool = True
    # Without --host.
    listens_everywhere: bool = False
    slots_share_context: bool = False
    # Flags that its current releases refuse.
    dropped_flags: Sequence[str] = ()
    # We know too few of its flags to call one foreign.
    has_unlisted_flags: bool = False


@dataclass(frozen=True, eq=False)
class Option:
    """One flag of one engine. `name` is the same for every engine that has such a flag."""

    name: str
    # The first is the one that we write. There are none where only `variable` sets it.
    spellings: Sequence[str] = ()
    takes: Literal["value", "values", "nothing"] = "value"
    # The spellings that turn a switch off, and the value that stands for no value.
    negations: Sequence[str] = ()
    unset_by: str | None = None
    # The shortest abbreviation that the engine cannot take for another of its flags.
    shortest: str | None = None
    variable: str | None = None
    # The engine accepts `--flag=value` and then does not use the value.
    ignored_if_joined: bool = False

    @property
    def flag(self) -> str:
        return self.spellings[0]


@dataclass(frozen=True)
class Readers:
    """An engine's parsers for one call format or thinking style."""

    # The preferred first, and older spellings last.
    names: Sequence[str] = ()
    # Names that read it only in releases that also have the preferred parser.
    aliases: Sequence[str] = ()
    # What the parser needs installed.
    package: str | None = None
    # The parser to prefer for the template variable that switches thinking, which it must follow too.
    by_switch: Mapping[str, str] = field(default_factory=dict)

    @property
    def all(self) -> tuple[str, ...]:
        return (*self.names, *self.aliases)


@dataclass(frozen=True)
class Parsers:
    """How it comes by its parsers: named by a flag, built from the chat template, or built into the model's package."""

    chosen: Literal["named", "template", "built_in"]
    # Its line in the parser table.
    how_to_set: str
    # By the id of a call format, and of a thinking style.
    tool: Mapping[str, Readers]
    reasoning: Mapping[str, Readers]
    # The parser that follows `response_template` in the tokenizer's config, and the one that reads nothing.
    described_by_tokenizer: str | None = None
    parses_nothing: str | None = None
    # The first release that takes `auto` as a name.
    auto_since: str | None = None
    # Each has a `kind`, an `old` and a `new` name, and a `source`.
    renamed: Sequence[Mapping[str, str]] = ()
    # Where no parser is named: the settings that turn parsing on, and our sentences, by the keys that fix/ uses.
    settings: Mapping[str, Any] = field(default_factory=dict)
    thinking_settings: Mapping[str, Any] = field(default_factory=dict)
    advice: Mapping[str, str] = field(default_factory=dict)
    # A pattern for the names of models that were not packaged for it.
    foreign_models: str | None = None

    def by_markup(self, kind: Kind) -> Mapping[str, Readers]:
        return self.tool if kind == "tool" else self.reasoning


@dataclass(frozen=True)
class ParserTable:
    """Where a Python package registers one kind of parser."""

    # The name of a dict literal, and the files that have held it, newest first.
    table: str
    modules: Sequence[str]
    # The folder whose classes registered themselves with a decorator, before there was a table.
    decorated: str | None = None


@dataclass(frozen=True)
class Package:
    """An engine that is imported under its own name, so that its parsers can be listed by release and proved."""

    first_covered: str
    tables: Mapping[Kind, ParserTable]
    # They keep it from sending statistics or loading plugins.
    quiet_variables: Mapping[str, str]


@dataclass(frozen=True)
class ClientTraits:
    """What a client's settings depend on. The defaults are for a proxy, or an engine that is not recognised."""

    # How to set the context window, and what to add when the server does not tell it.
    context_setting: str = "a context window of {tokens} tokens"
    unknown_context: str = ""
    # The APIs on which a request's `chat_template_kwargs` reaches the template.
    takes_switch: Sequence[Api] = ("chat",)
    # By API, the request fields that switch thinking without naming a template variable.
    thinking_on: Mapping[Api, Json] = field(default_factory=dict)
    thinking_off: Mapping[Api, Json] = field(default_factory=dict)
    # The template variables that `thinking_off` sets, where that is all it does.
    thinking_off_sets: Sequence[str] | None = None
    # A Messages request that asks for thinking is refused unless a reasoning parser is set.
    thinking_needs_parser: bool = False
    # The release that was seen to leave a Responses request's `namespace` tools out of the prompt.
    drops_namespaces: str | None = None


@dataclass(frozen=True, kw_only=True)
class KnownEngine:
    name: Engine
    title: str
    default_port: int
    # A pattern over lower-case text, for its name in a report and for what gives it away in a log.
    mentioned_as: str
    also_called: Sequence[str] = ()
    # Where the signs of several engines match, the lowest rank wins.
    rank: int = 0
    # Its subclass of `Server`, as `module.Class` in engines/, if it reveals more than the OpenAI routes do.
    adapter: str | None = None
    identity: Identity
    command: Syntax
    options: Mapping[str, Option]
    parsers: Parsers
    package: Package | None
    clients: ClientTraits
    # By cause, in place of the cause's general fix.
    fixes: Mapping[str, str] = field(default_factory=dict)
    # Its known messages, which catalog/signatures.py reads.
    signature: Sequence[Json] = ()


@functools.cache
def known_engine(name: Engine) -> KnownEngine:
    table = read_resource(f"engines/{name}")
    sections: Json = {
        "identity": Identity(**table.get("identity", {})),
        "command": Syntax(**table["command"]),
        "options": {option: Option(option, **entry) for option, entry in table["options"].items()},
        "parsers": _parsers(table["parsers"]),
        "package": _package(table["package"]) if "package" in table else None,
        "clients": ClientTraits(**table.get("clients", {})),
    }
    return KnownEngine(name=name, **table | sections)


@functools.cache
def known_engines() -> tuple[KnownEngine, ...]:
    """Every engine, in the order of the vocabulary."""
    return tuple(map(known_engine, get_args(Engine)))


@functools.cache
def engines_by_rank() -> tuple[KnownEngine, ...]:
    """Every engine, in the order in which their signs are tried."""
    return tuple(sorted(known_engines(), key=lambda engine: engine.rank))


def python_engines() -> tuple[Engine, ...]:
    return tuple(engine.name for engine in known_engines() if engine.package)


def title_of(name: Engine) -> str:
    return known_engine(name).title


def client_traits(name: Engine | None) -> ClientTraits:
    return known_engine(name).clients if name else ClientTraits()


def _parsers(table: Json) -> Parsers:
    readers: Json = {
        kind: {markup: Readers(**entry) for markup, entry in table.get(kind, {}).items()} for kind in KINDS
    }
    return Parsers(**table | readers)


def _package(table: Json) -> Package:
    tables = {kind: ParserTable(**table[kind]) for kind in KINDS}
    return Package(table["first_covered"], tables, table.get("quiet_variables", {}))
