"""A report beside an earlier one: what changed in the checks and in the stack."""

import re
from collections.abc import Iterator, Mapping

from roofline_mcp.diagnosis.parsers import InUse, parser_evidence
from roofline_mcp.engines.arguments import find_option
from roofline_mcp.recording.changes import Change, check_changes, overlap, summarize_changes
from roofline_mcp.recording.launch_flags import LEFT_OUT, SWITCHED_ON, launch_flags
from roofline_mcp.recording.recording import Stack
from roofline_mcp.recording.report import Report
from roofline_mcp.text import excerpt

# The ways in which one fact can be known, the best first. Each is compared only with the same way in the other run.
Readings = tuple[str | int | None, ...]
_HASH = re.compile("[0-9a-f]{64}")
_LONGEST_SHOWN, _SHOWN_OF_A_HASH = 80, 12
_NOT_GIVEN = "unset"


def with_changes(report: Report, baseline: Report) -> Report:
    """The report with its changes, and with a summary that first says whether anything broke."""
    are_finished = not (report.unfinished or baseline.unfinished)
    changes = [
        *check_changes(baseline.statuses, report.statuses, strict=report.strict, are_finished=are_finished),
        *_stack_changes(baseline, report),
    ]
    common = overlap(baseline.id, baseline.created, baseline.statuses, report.statuses)
    compared = report.model_copy(update={"changes": changes, "baseline": common})
    answer = summarize_changes(common, changes, can_tell=compared.exit_code() == 0)
    return compared.model_copy(update={"summary": f"{answer} {report.summary}"})


def _stack_changes(before: Report, after: Report) -> Iterator[Change]:
    """A fact that one side does not know is no change."""
    if not after.facts.model:
        return
    then, now = _facts(before), _facts(after)
    for name in now:
        pairs = zip(then[name], now[name], strict=True)
        if differing := next(((old, new) for old, new in pairs if old and new and old != new), None):
            yield Change(kind="stack", name=name, before=_shown(differing[0]), after=_shown(differing[1]))
    if then["engine"] == now["engine"]:
        yield from _flag_changes(before, after)


def _facts(report: Report) -> dict[str, Readings]:
    stack, told = _engine_stack(report), report.facts
    command, model, parsers = stack.command, stack.detection, parser_evidence(stack)
    return {
        "engine": (stack.engine,),
        "release": (stack.engine_version,),
        "image": (command.image if command else None,),
        "proxy": (report.proxy,),
        "model": (told.model, told.model_source),
        "tool_parser": _parser(parsers.tool),
        "reasoning_parser": _parser(parsers.reasoning),
        "template": (
            told.template_hash,
            # Where the server names its own, this may be that of a template in the model's file, which it ignores.
            None if told.template_hash else stack.template_hash,
            model.prompt_hash if model else None,
            (command.chat_template or "the model's own") if command else None,
        ),
        "quantization": (
            told.quantization,
            f"{told.bits_per_weight:g} bits a weight" if told.bits_per_weight else None,
            command.quantization if command else None,
            model.quantization.name if model and model.quantization else None,
        ),
        "kv_cache_type": (told.kv_cache_type, (command.kv_cache_type or "default") if command else None),
        "window": (told.context_tokens, command.context if command else None),
        "slots": (told.slots, command.slots if command else None),
        "thinking": ("turned off" if report.no_thinking else "as served",),
    }


def _engine_stack(report: Report) -> Stack:
    """The first release stored only what the server said of itself."""
    told = report.facts
    return report.direct_stack or report.stack or Stack(engine=told.engine, engine_version=told.version, facts=told)


def _parser(parser: InUse) -> Readings:
    """An engine may tell that it has a parser, and not which."""
    if parser.is_set is False:
        return "none", "none"
    return parser.name, SWITCHED_ON if parser.is_set else None


def _flag_changes(before: Report, after: Report) -> Iterator[Change]:
    pairs = zip(_flags(before), _flags(after), strict=True)
    then, now = next(((old, new) for old, new in pairs if old is not None and new is not None), ({}, {}))
    for flag in {**now, **then}:
        old, new = then.get(flag, _NOT_GIVEN), now.get(flag, _NOT_GIVEN)
        if old != new:
            yield Change(kind="flag", name=_shown(flag), before=_shown(old), after=_shown(new))


def _flags(report: Report) -> tuple[Mapping[str, str] | None, ...]:
    """As the process shows them, as the server tells them, and by their names alone."""
    # Its text may have lost its quotes, which does no harm since both runs are split alike.
    told = launch_flags((report.facts.launch_command or "").split())
    return report.launch_flags, told, _bare_flags(report)


def _bare_flags(report: Report) -> Mapping[str, str] | None:
    """Of a command that was read from a launch file, a report keeps only which flags it has."""
    command = _engine_stack(report).command
    if command is None:
        return None
    options = {flag: find_option(command.front, flag) for flag in command.flags}
    return {
        option.flag if option and flag not in option.negations else flag.replace("_", "-"): SWITCHED_ON
        for flag, option in options.items()
        if not (option and option.name in LEFT_OUT)
    }


def _shown(value: str | int) -> str:
    text = str(value)
    return text[:_SHOWN_OF_A_HASH] if _HASH.fullmatch(text) else excerpt(text, _LONGEST_SHOWN)
