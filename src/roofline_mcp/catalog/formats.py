"""How models write calls and thinking, and which parsers read each way. Formats and styles go by their ids."""

import functools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar

from roofline_mcp.catalog.engine_parsers import Readers
from roofline_mcp.catalog.engines import known_engine
from roofline_mcp.catalog.location import read_resource
from roofline_mcp.vocabulary import Engine, Front, Kind

# A tag, in any format, that has to do with a call.
_CALL_TAG = re.compile(
    r"<[/|｜]{0,2}(?:\w{1,20}[:_|｜])?(?:tool[_▁]?(?:call|use)|function_call|arg_(?:key|value)>)[^<>\s]{0,30}>?"
    r"|</(?:function|invoke)>|<invoke name=|\[TOOL_CALLS?\]",
    re.IGNORECASE,
)
# As a reply looks inside JSON or a log line.
_ESCAPES = {"\\n": "\n", '\\"': '"', "\\u003c": "<", "\\u003e": ">", "\\uff5c": "｜", "\\u2581": "▁"}


@dataclass(frozen=True, kw_only=True)
class Markup:
    """What formats and styles share. The data files describe the fields."""

    id: str
    title: str
    pattern: str
    source: str
    kind: ClassVar[Kind]

    def readers(self, engine: Front) -> Readers:
        """The engine's parsers for it. The names come from all releases: check them against a Registry."""
        return known_engine(engine).parsers.by_markup(self.kind).get(self.id, Readers())

    @functools.cached_property
    def expression(self) -> re.Pattern[str]:
        return re.compile(self.pattern.replace(" ", r"\s{0,40}+"))


@dataclass(frozen=True)
class Writer:
    call: str
    before: str = ""
    between: str = ""
    after: str = ""
    parallel: bool = True


@dataclass(frozen=True, kw_only=True)
class CallFormat(Markup):
    kind = "tool"
    marker: str
    bare: bool = False
    reasoning: str | None = None
    plugin_for: Engine | None = None
    call_id: str | None = None
    misspelt: str | None = None
    tokens: Sequence[str] = ()
    write: Writer | None = None


@dataclass(frozen=True, kw_only=True)
class ReasoningStyle(Markup):
    kind = "reasoning"
    opens: str
    closes: str
    answer: str = "{}"
    prefilled: bool = False
    refines: str | None = None
    switch: Mapping[str, bool | str] = field(default_factory=dict)


@dataclass(frozen=True)
class Switch:
    """A template variable that turns thinking on and off."""

    variable: str
    on: bool | str | int
    off: bool | str | int


@functools.cache
def call_formats() -> tuple[CallFormat, ...]:
    entries = read_resource("models/call_formats")["format"]
    return tuple(CallFormat(**entry | {"write": entry.get("write") and Writer(**entry["write"])}) for entry in entries)


@functools.cache
def reasoning_styles() -> tuple[ReasoningStyle, ...]:
    def either_marker(entry: Mapping[str, str]) -> str:
        return "|".join(re.escape(entry[marker]).replace("\\ ", r"\s") for marker in ("opens", "closes"))

    entries = read_resource("models/reasoning_styles")["style"]
    return tuple(ReasoningStyle(**{"pattern": either_marker(entry), **entry}) for entry in entries)


def known_switches() -> tuple[Switch, ...]:
    return tuple(Switch(**entry) for entry in read_resource("models/reasoning_styles")["switches"])


def call_format(format_id: str) -> CallFormat:
    return {known.id: known for known in call_formats()}[format_id]


def reasoning_style(style_id: str) -> ReasoningStyle:
    return {known.id: known for known in reasoning_styles()}[style_id]


def classify_call_text(text: str) -> str | None:
    """The format of a call anywhere in the text, which may be cut off, or escaped as in JSON."""
    text = _unescaped(text)
    return next((known.id for known in call_formats() if known.expression.search(text)), None)


def classify_turn(turn: str) -> str | None:
    """The format of a turn that holds only calls. JSON or Python inside unknown markers is an unknown format."""
    for known in call_formats():
        if known.expression.match(turn.lstrip()) if known.bare else known.expression.search(turn):
            return known.id
    return None


def has_call_markup(text: str) -> bool:
    """Also true for a lone tag, and for tags of a format that the catalog lacks."""
    return bool(_CALL_TAG.search(_unescaped(text)) or classify_call_text(text))


def classify_thinking_text(text: str) -> str | None:
    """A closing marker is enough, as many prompts hold the opening one."""
    text = _unescaped(text)
    return next((style.id for style in reasoning_styles() if style.expression.search(text)), None)


def markups_read_by(engine: Front, kind: Kind, parser: str) -> frozenset[str]:
    """The ids of the formats or styles that a parser reads. An unknown name reads none."""
    return known_engine(engine).parsers.markups_read_by(kind, parser)


def _unescaped(text: str) -> str:
    for escape, character in _ESCAPES.items():
        text = text.replace(escape, character)
    return text
