"""Leaving what works: a parser changes only on evidence, and none is added on a guess."""

import json
from dataclasses import replace

from roofline_mcp.catalog import families
from roofline_mcp.catalog.engines import known_engine
from roofline_mcp.catalog.formats import known_switches
from roofline_mcp.catalog.registry import AUTO, is_in_most_releases, lacks, replacement_for
from roofline_mcp.engines.arguments import EngineCommand
from roofline_mcp.fix.auto import is_left_to_auto
from roofline_mcp.fix.fix import Fix
from roofline_mcp.fix.measured import measured_in
from roofline_mcp.models.detection import Detection
from roofline_mcp.models.suitable import wrong_auto_pick
from roofline_mcp.text import excerpt
from roofline_mcp.vocabulary import Kind


def kept_or_replaced(fix: Fix, kind: Kind, name: str, model: Detection, command: EngineCommand | None) -> Fix:
    """The fix for a launch that has the parser `name`, where no fault was seen that blames it."""
    registry, ours, shown = fix.registry, fix.parser(kind), f"The {kind} parser `{excerpt(name, 60)}`"
    if _may_be_a_plugins(fix, kind, name, command):
        return _kept(fix, kind, name)
    if lacks(registry, kind, name):
        return _in_place_of_a_missing(fix, kind, name, model, command)
    if ours in (None, name) or (name == AUTO and command and is_left_to_auto(fix, kind, command)):
        return fix
    if name == AUTO and (picked := wrong_auto_pick(model, fix.engine, kind)):
        return fix.warning(f"For {model.model}, `auto` picks `{picked}`, which does not read what it writes.")
    if _fails_the_proof(fix, kind, name):
        return fix.warning(f"{shown} fails samples that `{ours}` reads.")
    if kind == "tool" and _was_measured_to_fail(fix, name) and not _reason_to_keep(fix, kind, name, model, command):
        return fix.warning(f"{shown} was measured to fail most of this model's calls in {registry.title}.")
    if _reads_the_model(fix, kind, name, model):
        return _kept(fix, kind, name)
    if kind == "tool" and name in registry.parsers.dormant:
        dormant = registry.parsers.advice["dormant"]
        return _kept(fix, kind, name).warning(f"{shown} {dormant}. Without that, give `tool_parser` as {ours}.")
    if doubt := _reason_to_keep(fix, kind, name, model, command):
        return _kept(fix, kind, name).warning(
            f"{shown} stays, because {doubt}. If it fails, give `{kind}_parser` as {ours}."
        )
    evidence = "name" if model.shows_tools is None else "template"
    return fix.warning(f"{shown} does not read what {model.model} writes, going by its {evidence}.")


def added(fix: Fix, kind: Kind, model: Detection, command: EngineCommand | None) -> Fix:
    """The fix for a launch that has no parser of this kind, where no fault was seen that asks for one."""
    ours = fix.parser(kind)
    may_not_think = model.doubt == "thinking" or has_unseen_template(command, model) or _turns_thinking_off(command)
    is_a_guess = model.doubt == "family" or (kind == "reasoning" and may_not_think)
    if not (ours and is_a_guess):
        return fix
    return replace(fix.with_parser(kind, None), withheld={**fix.withheld, kind: ours})


def for_any_release(fix: Fix, kind: Kind) -> Fix:
    """The fix with a parser that an unknown release is likely to have, since it does not start with another."""
    engine, ours = fix.front, fix.parser(kind)
    # Readers of one call format can stand in for each other. Reasoning parsers differ in when they expect thinking.
    if not ours or kind != "tool" or fix.settings.tokenizer_mode or is_in_most_releases(engine, kind, ours):
        return fix
    aliases = {alias for readers in known_engine(engine).parsers.tool.values() for alias in readers.aliases}
    common = (name for name in fix.candidates[kind] if name not in aliases and is_in_most_releases(engine, kind, name))
    return fix.with_parser(kind, next(common, ours))


def has_unseen_template(command: EngineCommand | None, model: Detection) -> bool:
    """Whether the launch brings a template other than the one that the model was judged by."""
    was_judged = model.source == "server" or (model.template_is_override and model.template)
    return bool(command and command.chat_template and not was_judged)


def _turns_thinking_off(command: EngineCommand | None) -> bool:
    try:
        defaults = json.loads(str(command.values.get("chat_template_kwargs"))) if command else None
    except (ValueError, RecursionError):
        return False
    return isinstance(defaults, dict) and any(defaults.get(each.variable) == each.off for each in known_switches())


def _in_place_of_a_missing(fix: Fix, kind: Kind, name: str, model: Detection, command: EngineCommand | None) -> Fix:
    """The release's own spelling of the name, unless that parser is known to be wrong too."""
    spelling = replacement_for(fix.front, kind, name, fix.registry.version)
    if spelling is None:
        return added(fix, kind, model, command)
    judged = kept_or_replaced(fix, kind, spelling, model, command)
    return judged.with_parser(kind, judged.parser(kind) or spelling)


def _kept(fix: Fix, kind: Kind, name: str) -> Fix:
    """What a placeholder stands for is not known, so it is left without being repeated as a flag."""
    is_a_name = name.replace("-", "_").replace(".", "_").isidentifier()
    return fix.with_parser(kind, name if is_a_name else None)


def _may_be_a_plugins(fix: Fix, kind: Kind, name: str, command: EngineCommand | None) -> bool:
    """A plugin can bring any name, and one of this kind can also take over a name that the engine has."""
    if not (command and command.has_parser_plugin):
        return False
    return name not in fix.registry.names(kind) or bool(command.values.get(f"{kind}_parser_plugin"))


def _fails_the_proof(fix: Fix, kind: Kind, name: str) -> bool:
    trials = fix.proof.trials if fix.proof and fix.confidence == "proven" and kind == "tool" else ()
    return any(trial.tried and not trial.passes for trial in trials if (trial.kind, trial.parser) == (kind, name))


def _was_measured_to_fail(fix: Fix, name: str) -> bool:
    """Whether in this very release it fails most calls of the format, where ours does not."""
    theirs, ours = (measured_in(fix.registry, fix.call_format, parser) for parser in (name, fix.parser("tool")))
    return bool(fix.registry.fit == "exact" and theirs and ours and theirs.fails_most and not ours.fails_most)


def _reads_the_model(fix: Fix, kind: Kind, name: str, model: Detection) -> bool:
    written = {model.call_format if kind == "tool" else model.reasoning}
    if name == AUTO and fix.registry.parsers.is_auto_by_default:
        return name in fix.candidates[kind]
    if kind == "tool" and model.family and not model.keeps_calls:
        # Only a template can tell which of its family's formats a model writes.
        written.update(families.family(model.family).call_formats)
    return name in fix.candidates[kind] or not written.isdisjoint(fix.registry.markups_read_by(kind, name))


def _reason_to_keep(fix: Fix, kind: Kind, name: str, model: Detection, command: EngineCommand | None) -> str | None:
    """Why it cannot be told that the parser is wrong, though it is not known to be right."""
    if name == AUTO:
        is_foreseen = fix.registry.parsers.picks_by_name and command and command.model
        return None if is_foreseen else "the engine then picks one as it starts"
    if name == fix.registry.parsers.parses_nothing:
        return None
    if fix.registry.parsers.known_names == "one_release" and name not in fix.registry.names(kind):
        return f"another release may have it, though the {fix.registry.title} that we know does not"
    if not fix.registry.markups_read_by(kind, name):
        return "it is not known here what it reads"
    if has_unseen_template(command, model):
        return "the launch brings a template that cannot be read here"
    if model.doubt and (kind == "reasoning" or not model.keeps_calls):
        return "it is not sure which model this is"
    return None
