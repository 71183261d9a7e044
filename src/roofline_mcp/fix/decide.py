"""The one place that decides what a launch should get: from the recommendation, what runs, and what was found."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from roofline_mcp.catalog.engines import known_engine
from roofline_mcp.catalog.registry import name_mistake, release_order, releases_with, replacement_for
from roofline_mcp.diagnosis.diagnose import Diagnosis
from roofline_mcp.diagnosis.parsers import ParserEvidence
from roofline_mcp.engines.arguments import EngineCommand
from roofline_mcp.engines.flags import ParserSettings
from roofline_mcp.errors import BadInput
from roofline_mcp.fix.fix import Fix
from roofline_mcp.fix.recommend import recommend
from roofline_mcp.text import nearest
from roofline_mcp.vocabulary import KINDS, Kind

# The causes that a change of parser can mend, and the kind of parser in question.
PARSER_CAUSES: dict[str, Kind] = {
    "tool_parser_missing": "tool",
    "tool_parser_wrong": "tool",
    "reasoning_parser_missing": "reasoning",
    "reasoning_parser_wrong": "reasoning",
}
_NO_PARSER = ("none", "null", "unset", "off")


@dataclass(frozen=True)
class Overrides:
    """What a caller asks for in place of our choice."""

    parsers: Mapping[Kind, str] = field(default_factory=dict)
    # As the engine must name it.
    chat_template: str | None = None


def decide(
    recommended: Fix, command: EngineCommand | None, running: Mapping[Kind, str | None], overrides: Overrides
) -> Fix:
    """The fix for one launch. `running` holds the parsers that it has and that nothing was found against.

    Raises:
        BadInput: an override is not a name that this release takes.
    """
    fix = recommended
    for kind in KINDS:
        # Another parser for the same format is no reason to restart, unless a proof has preferred one.
        is_displaced = kind == "tool" and recommended.confidence == "proven"
        if kind in overrides.parsers:
            fix = _overridden(fix, kind, overrides.parsers[kind], command)
        elif running.get(kind) in recommended.candidates[kind] and not is_displaced:
            fix = fix.with_parser(kind, running[kind])
    # Whoever brought a template or a parser of their own has no need of the one that our parsers take.
    if overrides.chat_template or overrides.parsers or (command and command.chat_template):
        fix = replace(fix, replacement_template=None)
    return replace(fix, settings=replace(fix.settings, chat_template=overrides.chat_template))


def removes_parser(name: str) -> bool:
    return name.lower() in _NO_PARSER


def likely_fix(diagnosis: Diagnosis, proved: Fix | None = None) -> Fix | None:
    """One change for all the likely causes, so that one restart is enough. None when no flag would help.

    `proved` is the recommendation for the model's template, after its proof.
    """
    return fix_for_causes(
        diagnosis, [suspect.cause for suspect in diagnosis.suspects if suspect.confidence != "low"], proved
    )


def fix_for_causes(diagnosis: Diagnosis, causes: Sequence[str], proved: Fix | None = None) -> Fix | None:
    parsers, registry = diagnosis.parsers, diagnosis.parsers.registry
    if registry is None:
        return None
    recommended = recommend(parsers.model, registry)
    mended = [cause for cause in causes if _is_mended(cause, recommended, parsers)]
    if not mended:
        return _respelled(recommended, parsers) if "parser_name_unknown" in causes else None
    engine = known_engine(registry.engine)
    if engine.parsers.chosen != "named":
        thinking = engine.parsers.thinking_settings if "reasoning_parser_missing" in mended else {}
        return replace(recommended, settings=ParserSettings(**engine.parsers.settings, **thinking))
    blamed = {PARSER_CAUSES[cause] for cause in mended if parsers.in_use(PARSER_CAUSES[cause]).is_set}
    running = {
        kind: parsers.in_use(kind).only_in_file or (None if kind in blamed else parsers.in_use(kind).name)
        for kind in KINDS
    }
    fix = decide(_as_proved(recommended, proved), diagnosis.stack.command, running, Overrides())
    return fix.without_parser("reasoning") if "reasoning" in blamed and not fix.parser("reasoning") else fix


def _overridden(fix: Fix, kind: Kind, name: str, command: EngineCommand | None) -> Fix:
    if removes_parser(name):
        return fix.without_parser(kind)
    is_a_plugins = command and command.has_parser_plugin and name == command.parser(kind)
    if not is_a_plugins and (mistake := name_mistake(fix.registry, kind, name)):
        raise BadInput(*mistake)
    return fix.with_parser(kind, name)


def _is_mended(cause: str, recommended: Fix, parsers: ParserEvidence) -> bool:
    """Whether the recommendation would change what this cause blames."""
    if cause not in PARSER_CAUSES:
        return False
    kind = PARSER_CAUSES[cause]
    if known_engine(recommended.engine).parsers.chosen != "named":
        # Such an engine's flags only turn its parsers on.
        return bool(recommended.flags) and cause.endswith("_missing")
    wanted, in_use = recommended.parser(kind), parsers.in_use(kind)
    if wanted is None:
        return bool(cause == "reasoning_parser_wrong" and in_use.is_set and recommended.parser("tool"))
    return not (in_use.is_set and wanted == in_use.name)


def _as_proved(fix: Fix, proved: Fix | None) -> Fix:
    """The proof is of the template's format, so it says nothing of a parser that was chosen for other output."""
    if proved is None or fix.parser("tool") not in (None, *proved.candidates["tool"][:1]):
        return fix
    for kind in KINDS:
        if fix.parser(kind) and proved.parser(kind):
            fix = fix.with_parser(kind, proved.parser(kind))
    return replace(fix, confidence=proved.confidence, needs=proved.needs, proof=proved.proof)


def _respelled(recommended: Fix, parsers: ParserEvidence) -> Fix | None:
    """The fix for the first parser name that the release refuses: its spelling there, or the release that has it."""
    registry = recommended.registry
    for kind in KINDS:
        name, valid = parsers.in_use(kind).name, registry.names(kind)
        if not name or not valid or name in valid:
            continue
        spelling = replacement_for(registry.engine, kind, name, registry.version)
        release = None if spelling else next(iter(releases_with(registry.engine, kind, name)), None)
        later = release if release and release_order(release) > release_order(registry.version or release) else None
        better = spelling or recommended.parser(kind) or (None if later else nearest(name, valid))
        if better or later:
            return Fix(registry, release=later).with_parser(kind, better)
    return None
