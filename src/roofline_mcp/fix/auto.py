"""Settings for a front end that chooses its parsers by itself, and does not start with some that are given."""

from dataclasses import replace

from roofline_mcp.catalog.registry import AUTO, lacks
from roofline_mcp.engines.arguments import EngineCommand
from roofline_mcp.fix.fix import Fix
from roofline_mcp.text import excerpt
from roofline_mcp.vocabulary import KINDS, Kind


def is_left_to_auto(fix: Fix, kind: Kind, command: EngineCommand) -> bool:
    """Whether the launch names no parser of this kind, and gets a fitting one all the same."""
    is_unnamed = command.front == fix.front and command.parser(kind) in (None, AUTO)
    return is_unnamed and fix.registry.pick(kind, command.model) in fix.candidates[kind]


def startable(fix: Fix, command: EngineCommand | None) -> Fix:
    """The fix, with what else must change for the launch to start and to do as the fix means."""
    if not fix.registry.parsers.is_auto_by_default:
        return fix
    for kind in KINDS:
        if command and f"{kind}_parser" not in fix.settings.unset:
            fix = _without_a_refused_name(fix, kind, command)
    return _paired(fix, command)


def switched_off(fix: Fix, kind: Kind, command: EngineCommand | None) -> Fix:
    """The fix with no parser of this kind. To take its flag out is not enough where `auto` would then choose one."""
    if command and fix.registry.pick(kind, command.model):
        return fix.with_parser(kind, fix.registry.parsers.parses_nothing)
    return fix.without_parser(kind)


def _without_a_refused_name(fix: Fix, kind: Kind, command: EngineCommand) -> Fix:
    ours, written = fix.parser(kind), command.parser(kind)
    if written in (None, AUTO):
        return fix.with_parser(kind, None) if ours == AUTO else fix
    if ours == AUTO:
        return fix.without_parser(kind)
    if written and ours in (None, written) and lacks(fix.registry, kind, written):
        problem = f"{fix.registry.title} does not start with the {kind} parser `{excerpt(written, 60)}`"
        return fix.without_parser(kind).warning(f"{problem}, so that is taken out.")
    return fix


def _paired(fix: Fix, command: EngineCommand | None) -> Fix:
    """A parser that reads both calls and thinking must be what both flags come to."""
    registry = fix.registry
    tool, reasoning = (_in_effect(fix, kind, command) for kind in KINDS)
    paired = registry.reasoning_parsers.intersection(registry.parsers.paired)
    if tool == reasoning or paired.isdisjoint((tool, reasoning)):
        return fix
    if tool in paired:
        return _with(fix, "reasoning", tool)
    if tool is None:
        return _with(fix, "tool", reasoning)
    off = registry.parsers.parses_nothing
    return _with(fix, "reasoning", off).warning(
        f"{registry.title} takes the reasoning parser `{reasoning}` only with the tool parser of that name, "
        f"so it gets `{off}`, and thinking stays in `content`."
    )


def _in_effect(fix: Fix, kind: Kind, command: EngineCommand | None) -> str | None:
    is_kept = command and f"{kind}_parser" not in fix.settings.unset
    name = fix.parser(kind) or (command.parser(kind) if command and is_kept else None)
    return fix.registry.pick(kind, command.model if command else None) if name in (None, AUTO) else name


def _with(fix: Fix, kind: Kind, name: str | None) -> Fix:
    unset = frozenset(setting for setting in fix.settings.unset if setting != f"{kind}_parser")
    return replace(fix, settings=replace(fix.settings, unset=unset)).with_parser(kind, name)
