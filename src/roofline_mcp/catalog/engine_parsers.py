"""An engine's `[parsers]` and `[package]`: what reads a model's output. docs/knowledge.md explains the fields."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from roofline_mcp.vocabulary import Kind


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
class Pick:
    """A parser that the engine takes by itself, for a model that meets every condition that is stated."""

    name: str
    if_named: str | None = None
    if_family: Sequence[str] = ()
    if_text: Sequence[str] = ()
    if_tokens: Sequence[str] = ()
    since: str | None = None
    until: str | None = None

    def fits(self, model: str | None, family: str | None, template: str, tokens: Collection[str]) -> bool:
        if self.if_named and not re.search(self.if_named, (model or "").lower()):
            return False
        if self.if_family and family not in self.if_family:
            return False
        return all(text in template for text in self.if_text) and all(token in tokens for token in self.if_tokens)


@dataclass(frozen=True)
class Parsers:
    """How it comes by its parsers: named by a flag, built from the chat template, or built into the model's package."""

    chosen: Literal["named", "template", "built_in"]
    how_to_set: str
    tool: Mapping[str, Readers] = field(default_factory=dict)
    reasoning: Mapping[str, Readers] = field(default_factory=dict)
    described_by_tokenizer: str | None = None
    parses_nothing: str | None = None
    dormant: Sequence[str] = ()
    auto_since: str | None = None
    is_auto_by_default: bool = False
    picks: Mapping[Kind, Sequence[Pick]] = field(default_factory=dict)
    paired: Sequence[str] = ()
    releases: Mapping[str, Mapping[str, Sequence[str]]] = field(default_factory=dict)
    known_names: Literal["all", "one_release", "some"] = "all"
    renamed: Sequence[Mapping[str, str]] = ()
    defaults: Sequence[Default] = ()
    settings: Mapping[str, Any] = field(default_factory=dict)
    thinking_settings: Mapping[str, Any] = field(default_factory=dict)
    advice: Mapping[str, str] = field(default_factory=dict)
    foreign_models: str | None = None
    own_template_since: str | None = None

    @property
    def picks_by_name(self) -> bool:
        """Whether a model's name is enough to tell which parsers the engine takes."""
        return any(pick.if_named for picks in self.picks.values() for pick in picks)

    @property
    def picks_from_files(self) -> bool:
        """Whether it takes its tool parser from the model's template and tokenizer."""
        return any(pick.if_text or pick.if_tokens for pick in self.picks.get("tool", ()))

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
