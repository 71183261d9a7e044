"""What to set on an engine. Flags and sentences are rendered from it, and never read back."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self

from roofline_mcp.catalog.registry import Registry
from roofline_mcp.engines.flags import ParserSettings, Setting, flags_for, settings_in_words
from roofline_mcp.models.detection import Picked
from roofline_mcp.vocabulary import KINDS, Basis, Client, Engine, Front, Kind

if TYPE_CHECKING:
    from roofline_mcp.proof.prove import Proof


@dataclass(frozen=True)
class NewTemplate:
    """A chat template to serve in place of the one in use. It has no file until a plan gives it one."""

    text: str = field(repr=False)
    # The text of the one in use, which a diff is against. Empty where there is none, or it is not known.
    replaces: str = field(repr=False)
    # Sentences on where it comes from and what was proved of it.
    proof: str


@dataclass(frozen=True)
class Fix:
    # The engine and the release that it is for.
    registry: Registry
    # What can be put in a launch command as it is.
    settings: ParserSettings = field(default_factory=ParserSettings)
    confidence: Basis = "unknown"
    why: str = ""
    # By kind, the release's parsers that read the model's format, the best first.
    candidates: Mapping[Kind, tuple[str, ...]] = field(default_factory=lambda: dict.fromkeys(KINDS, ()))
    # The id of the format that the model will write on this engine.
    call_format: str | None = None
    # The tool parser that the engine takes from the model's files as they are, for an engine that does so.
    picked: Picked | None = None
    # A template that the parsers need, as a path in the engine's repository. It has to be fetched first, and an
    # engine does not start without the file, so it is no part of `settings`.
    replacement_template: str | None = None
    new_template: NewTemplate | None = None
    # The client whose requests a restart must be verified with, as plain ones would not meet the fault.
    client: Client | None = None
    # A later release to go to, for a parser that was asked for by name.
    release: str | None = None
    # What must be done besides setting the flags.
    needs: tuple[str, ...] = ()
    # Those of `needs` that send the user to another release, for a parser that this one lacks.
    upgrades: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    # By kind, the parser that was not added because that would be a guess.
    withheld: Mapping[Kind, str] = field(default_factory=dict)
    # Why there is nothing to parse, for a model or a launch that does not chat.
    no_chat: str | None = None
    # None when none was asked for.
    proof: "Proof | None" = None

    @property
    def engine(self) -> Engine:
        return self.registry.engine

    @property
    def front(self) -> Front:
        return self.registry.front

    @property
    def all_settings(self) -> ParserSettings:
        """With the template that has yet to be fetched."""
        return replace(self.settings, chat_template=self.settings.chat_template or self.replacement_template)

    @property
    def flags(self) -> list[str]:
        return flags_for(self.front, self.all_settings)

    @property
    def in_words(self) -> str:
        """The flags, and what is to be set in files. Empty if there is nothing to set."""
        return settings_in_words(self.front, self.all_settings)

    @property
    def is_refuted(self) -> bool:
        return self.proof is not None and self.proof.status == "refuted"

    def parser(self, kind: Kind) -> str | None:
        return self.settings.tool_parser if kind == "tool" else self.settings.reasoning_parser

    def with_parser(self, kind: Kind, name: str | None) -> Self:
        settings = self.settings
        changed = replace(settings, tool_parser=name) if kind == "tool" else replace(settings, reasoning_parser=name)
        return replace(self, settings=changed)

    def without(self, setting: str) -> Self:
        """This fix, which leaves that setting as a launch has it."""
        cleared: dict[str, Any] = {setting: None}
        return replace(self, settings=replace(self.settings, **cleared))

    def without_picked(self) -> Self:
        """This fix, which does not set the tool parser that the engine takes anyway."""
        return self.without("tool_parser") if self.picked and self.picked.name == self.parser("tool") else self

    def warning(self, sentence: str) -> Self:
        return replace(self, warnings=(*self.warnings, sentence))

    def without_parser(self, kind: Kind) -> Self:
        """This fix, which also takes that parser out of a launch that has one."""
        settings = self.with_parser(kind, None).settings
        setting: Setting = "tool_parser" if kind == "tool" else "reasoning_parser"
        return replace(self, settings=replace(settings, unset=settings.unset | {setting}))
