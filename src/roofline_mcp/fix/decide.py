"""The one place that decides what a launch should get: from the recommendation, what runs, and what was found."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from roofline_mcp.catalog.engines import known_engine
from roofline_mcp.catalog.registry import AUTO, Registry, every_name, name_mistake, releases_with, replacement_for
from roofline_mcp.catalog.versions import release_order
from roofline_mcp.diagnosis.diagnose import Diagnosis
from roofline_mcp.diagnosis.parsers import ParserEvidence
from roofline_mcp.engines.arguments import EngineCommand
from roofline_mcp.engines.flags import ParserSettings, wanted_options
from roofline_mcp.errors import BadInput
from roofline_mcp.fix.auto import startable, switched_off
from roofline_mcp.fix.defaults import without_defaults
from roofline_mcp.fix.fix import Fix
from roofline_mcp.fix.keep import added, for_any_release, kept_or_replaced
from roofline_mcp.fix.recommend import recommend, without_chat
from roofline_mcp.models.detection import Detection, known_by_output
from roofline_mcp.models.suitable import needs_no_parser
from roofline_mcp.recording.recording import Stack
from roofline_mcp.text import excerpt, nearest
from roofline_mcp.vocabulary import KINDS, Kind

# The causes that a change of parser can mend, and the kind of parser in question.
PARSER_CAUSES: dict[str, Kind] = {
    "tool_parser_missing": "tool",
    "tool_parser_wrong": "tool",
    "reasoning_parser_missing": "reasoning",
    "reasoning_parser_wrong": "reasoning",
}
_SIGN_OF_HEALTH: dict[Kind, str] = {"tool": "call_parsed", "reasoning": "thinking_separated"}
_NO_PARSER = ("none", "null", "unset", "off")


@dataclass(frozen=True)
class Overrides:
    """What a caller asks for in place of our choice."""

    parsers: Mapping[Kind, str] = field(default_factory=dict)
    # As the engine must name it.
    chat_template: str | None = None


def decide(recommended: Fix, stack: Stack, overrides: Overrides) -> Fix:
    """The fix for the stack's launch, or for a fresh one, where no fault has been seen.

    Raises:
        BadInput: an override is not a name that this release takes.
    """
    command, model = stack.command, stack.detection or known_by_output(None, None)
    if command and not command.generates:
        recommended = without_chat(recommended.registry, "The launch's flags say that it serves no chat")
    fix = recommended
    for kind in KINDS:
        if kind in overrides.parsers:
            fix = _overridden(fix, kind, overrides.parsers[kind], command)
        else:
            picked = fix.picked.name if fix.picked and kind == "tool" else None
            fix = _unblamed(fix, kind, (command and command.parser(kind)) or picked, model, command)
    fix = _with_what_the_parser_needs(fix.without_picked(), recommended, command)
    if command:
        asked_for = [f"{kind}_parser" for kind in overrides.parsers]
        fix = _with_its_reasoning_format(without_defaults(fix, stack, asked_for), command)
    # Whoever brought a template or a parser of their own has no need of the one that our parsers take.
    if overrides.chat_template or overrides.parsers:
        fix = replace(fix, replacement_template=None)
    return startable(replace(fix, settings=replace(fix.settings, chat_template=overrides.chat_template)), command)


def removes_parser(name: str) -> bool:
    return name.lower() in _NO_PARSER


def likely_fix(diagnosis: Diagnosis, proved: Fix | None = None) -> Fix | None:
    """One change for all the likely causes, so that one restart is enough. None when no flag would help.

    `proved` is the recommendation for the model's template, after its proof.
    """
    return fix_for_causes(diagnosis, diagnosis.likely_causes, proved)


def fix_for_causes(diagnosis: Diagnosis, causes: Sequence[str], proved: Fix | None = None) -> Fix | None:
    parsers, registry = diagnosis.parsers, diagnosis.parsers.registry
    if registry is None or (diagnosis.stack.command and not diagnosis.stack.command.generates):
        return None
    recommended = recommend(parsers.model, registry)
    mended = [cause for cause in causes if _is_mended(cause, recommended, parsers)]
    if not mended:
        is_refused = "parser_name_unknown" in causes
        if is_refused and (respelled := _respelled(recommended, parsers)):
            return startable(respelled, diagnosis.stack.command)
        return _with_a_later_release(diagnosis, registry) if is_refused else None
    if known_engine(registry.engine).parsers.chosen != "named":
        return _with_parsing_on(recommended, diagnosis.stack, mended)
    fix = _with_named_parsers(_as_proved(recommended, proved), diagnosis, {PARSER_CAUSES[cause] for cause in mended})
    # All that it asks for may be what a front end does by itself.
    return None if registry.front_end and not (fix.in_words or fix.settings.unset) else fix


def with_unblamed_parsers(recommended: Fix, diagnosis: Diagnosis, model: Detection) -> Fix:
    """For a server that gets a new template, with which it is `model`. The old one may have hidden a wrong parser."""
    if known_engine(recommended.engine).parsers.chosen != "named":
        return decide(recommended, replace(diagnosis.stack, detection=model), Overrides())
    at_fault = {PARSER_CAUSES[cause] for cause in diagnosis.likely_causes if cause in PARSER_CAUSES}
    parsers = replace(diagnosis.parsers, model=model)
    return _with_named_parsers(recommended, replace(diagnosis, parsers=parsers), at_fault)


def _with_parsing_on(recommended: Fix, stack: Stack, mended: Collection[str]) -> Fix | None:
    """None when the server already runs with all of it, by its flags or by its defaults."""
    parsers = known_engine(recommended.engine).parsers
    thinking = parsers.thinking_settings if "reasoning_parser_missing" in mended else {}
    undone = False if stack.command and stack.command.skip_chat_parsing else None
    fix = replace(recommended, settings=ParserSettings(**parsers.settings, **thinking, skip_chat_parsing=undone))
    # A server that refuses tools shows that it lacks the default, and a file may not be what runs.
    if "tool_parser_missing" in mended or not stack.command or stack.command_may_be_stale:
        return fix
    fix = without_defaults(fix, stack, spared=() if stack.engine_version else parsers.settings)
    wanted, values = wanted_options(fix.engine, fix.settings), stack.command.values
    return fix if any((value or None) != (values.get(name) or None) for name, value in wanted.items()) else None


def _with_named_parsers(recommended: Fix, diagnosis: Diagnosis, at_fault: Collection[Kind]) -> Fix:
    """A fault is evidence against the parser of its kind. The other one is treated as in any launch."""
    fix, command, model = recommended, diagnosis.stack.command, diagnosis.parsers.model
    for kind in KINDS:
        in_use, written = diagnosis.parsers.in_use(kind), command.parser(kind) if command else None
        # The server reports the parser that `auto` chose, which is no reason to write it into the launch.
        name = in_use.only_in_file or (AUTO if written == AUTO else in_use.name)
        # A parser that is named but was never loaded has done no wrong.
        is_only_off = not in_use.is_set and name not in (None, AUTO)
        is_seen_to_work = diagnosis.is_live and _SIGN_OF_HEALTH[kind] in diagnosis.facts
        if kind in at_fault and not is_only_off:
            common = _for_the_release(fix, kind, command)
            fix = fix if common.parser(kind) == name else common
        elif is_seen_to_work and (name or command):
            fix = fix.with_parser(kind, name)
        else:
            fix = _unblamed(fix, kind, name, model, command)
    # It mends no parser, and whoever applied only the flags would take it for the cure.
    fix = _with_what_the_parser_needs(fix.without("output_limit"), recommended, command)
    if command:
        fix = without_defaults(fix, replace(diagnosis.stack, detection=model), [f"{kind}_parser" for kind in at_fault])
    is_needless = "reasoning" in at_fault and not recommended.parser("reasoning")
    return startable(switched_off(fix, "reasoning", command) if is_needless else fix, command)


def _unblamed(fix: Fix, kind: Kind, name: str | None, model: Detection, command: EngineCommand | None) -> Fix:
    fix = kept_or_replaced(fix, kind, name, model, command) if name else added(fix, kind, model, command)
    return fix if fix.parser(kind) == name else _for_the_release(fix, kind, command)


def _for_the_release(fix: Fix, kind: Kind, command: EngineCommand | None) -> Fix:
    """A fresh command is for the newest release, but a launch that exists may run any."""
    return for_any_release(fix, kind) if command and fix.registry.fit == "unknown" else fix


def _with_what_the_parser_needs(fix: Fix, recommended: Fix, command: EngineCommand | None) -> Fix:
    """A template and a tokenizer mode go with our tool parser, and never displace the launch's own."""
    if recommended.parser("tool") and fix.parser("tool") not in (recommended.parser("tool"), *fix.candidates["tool"]):
        fix = replace(fix.without("tokenizer_mode"), replacement_template=None)
    if not fix.parser("reasoning"):
        fix = fix.without("thinking_opens").without("thinking_closes")
    if command is None:
        return fix
    if command.chat_template:
        fix = replace(fix.without("tokenizer_mode").without("chat_template_name"), replacement_template=None)
    for setting in ("tokenizer_mode", "chat_template_name", "output_limit"):
        if command.values.get(setting) not in (None, AUTO, getattr(fix.settings, setting)):
            fix = fix.without(setting)
    return fix


def _with_its_reasoning_format(fix: Fix, command: EngineCommand) -> Fix:
    """A format other than the default was chosen on purpose, as for collecting raw text."""
    ours, theirs = fix.settings.reasoning_format, command.reasoning_format
    if not (ours and theirs) or ours == theirs:
        return fix
    flag = known_engine(fix.engine).options["reasoning_format"].flag
    return fix.without("reasoning_format").warning(
        f"`{flag} {excerpt(theirs, 40)}` stays, and leaves thinking in `content`. `{ours}` would move it out."
    )


def _overridden(fix: Fix, kind: Kind, name: str, command: EngineCommand | None) -> Fix:
    if removes_parser(name):
        return switched_off(fix, kind, command)
    # The launch's own name may be a plugin's, or a vendor's.
    is_its_own = command and name == command.parser(kind) and (command.has_parser_plugin or fix.registry.fit != "exact")
    if not is_its_own and (mistake := name_mistake(fix.registry, kind, name)):
        raise BadInput(*mistake)
    return fix.with_parser(kind, name)


def _is_mended(cause: str, recommended: Fix, parsers: ParserEvidence) -> bool:
    """Whether the recommendation would change what this cause blames."""
    if cause not in PARSER_CAUSES:
        return False
    kind = PARSER_CAUSES[cause]
    if known_engine(recommended.engine).parsers.chosen != "named":
        # Such an engine's flags only turn its parsers on.
        return bool(recommended.in_words) and cause.endswith("_missing")
    wanted, in_use = recommended.parser(kind), parsers.in_use(kind)
    if wanted is None:
        is_needless = in_use.is_set and not needs_no_parser(parsers.model, recommended.engine, kind)
        return bool(cause == "reasoning_parser_wrong" and is_needless and recommended.parser("tool"))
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
        spelling = replacement_for(registry.front, kind, name, registry.version)
        release = None if spelling else next(iter(releases_with(registry.front, kind, name)), None)
        later = release if release and release_order(release) > release_order(registry.version or release) else None
        # A front end that lacks one of its engine's parsers has none that is merely spelt differently.
        is_the_engines = registry.front_end and not later and name in every_name(registry.engine, kind)
        better = spelling or recommended.parser(kind) or (None if later or is_the_engines else nearest(name, valid))
        if registry.parsers.is_auto_by_default and (better == AUTO or (is_the_engines and not better)):
            return Fix(registry, needs=recommended.needs).without_parser(kind)
        if better or later:
            return Fix(registry, release=later).with_parser(kind, better)
    return None


def _with_a_later_release(diagnosis: Diagnosis, registry: Registry) -> Fix | None:
    """An unknown release that refuses a name which the newest takes is older than that parser."""
    for kind in KINDS:
        name = diagnosis.parsers.in_use(kind).name
        if registry.fit == "unknown" and f"{kind}_parser_refused" in diagnosis.facts and name in registry.names(kind):
            return Fix(registry, release=releases_with(registry.front, kind, name)[0])
    return None
