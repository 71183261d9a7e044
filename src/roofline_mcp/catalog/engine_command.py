"""An engine's `[command]` and `[options]`: how it is started. docs/knowledge.md explains the fields."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, TypeVar

from roofline_mcp.catalog.location import read_resource
from roofline_mcp.vocabulary import Engine

_Value = TypeVar("_Value")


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
    worker_of: str | None = None
    meets_by: Sequence[str] = ()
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
    runs_engines: Sequence[Engine] = ()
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
    negations: Sequence[str] = ()
    unset_by: str | None = None
    gives_way_to: str | None = None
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
