"""The tools that start an engine, from resources/launchers.toml. docs/knowledge.md explains the fields."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pydantic import TypeAdapter, with_config

from roofline_mcp.catalog.location import read_resource
from roofline_mcp.vocabulary import Engine


@dataclass(frozen=True)
class OwnFormat:
    """A kind of file that only one engine reads, and the flag and variable that give it one."""

    engine: Engine
    flag: str = ""
    variable: str = ""


@dataclass(frozen=True)
class ConfigKeys:
    first_words: str


@dataclass(frozen=True)
class Chart:
    """A chart or operator whose key for arguments we know, and so may add."""

    has: Sequence[str]
    arguments: Sequence[str]
    under: str | None = None
    engine: Engine | None = None


@dataclass(frozen=True)
class Wrapper:
    """An image that makes its engine's command from variables."""

    # The usual one first.
    engines: Sequence[Engine]
    image: str
    any_model_image: str
    programs: Sequence[str]
    arguments_variable: str
    arguments_since: str
    model_variables: Sequence[str]
    one_model_note: str
    # Both are by the name of an option.
    variables: Mapping[str, str]
    older_variables: Mapping[str, str]


@with_config(extra="forbid")
@dataclass(frozen=True)
class Launchers:
    preset: OwnFormat
    modelfile: OwnFormat
    option_keys: Mapping[str, Sequence[str]]
    engine_config: ConfigKeys
    chart: Sequence[Chart]
    wrapper: Sequence[Wrapper]


@functools.cache
def launchers() -> Launchers:
    return TypeAdapter(Launchers).validate_python(read_resource("launchers"))
