"""The facts that follow from the parsers that run, beside those that should."""

from roofline_mcp.catalog import formats
from roofline_mcp.catalog.engines import known_engine, python_engines
from roofline_mcp.catalog.measured import History
from roofline_mcp.catalog.registry import Registry
from roofline_mcp.diagnosis.parsers import CallText, InUse, ParserEvidence, is_foreign, lacks_its_switch
from roofline_mcp.engines.arguments import EngineCommand
from roofline_mcp.models.detection import Detection
from roofline_mcp.observations import Facts
from roofline_mcp.recording.recording import Stack
from roofline_mcp.text import excerpt
from roofline_mcp.vocabulary import KINDS, Kind


def parser_facts(parsers: ParserEvidence, stack: Stack) -> Facts:
    facts: Facts = {}
    for kind in KINDS:
        parser = parsers.in_use(kind)
        facts |= _presence_facts(kind, parser, stack.command)
        if parser.only_in_file:
            is_picked = stack.engine and known_engine(stack.engine).parsers.picks_from_files
            facts[f"{kind}_parser_only_in_file"] = (
                f"{'The folder of the model' if is_picked else 'The launch file'} has `{parser.only_in_file}` already, "
                "so the engine may not have been restarted since."
            )
    if parsers.output:
        facts |= _output_facts(parsers.output, stack)
    if parsers.registry and not (stack.command and stack.command.has_parser_plugin):
        facts |= _tool_fit(parsers, parsers.registry, stack)
        facts |= _reasoning_fit(parsers, parsers.registry, stack.detection)
        facts |= {} if parsers.registry.front_end else _measured_facts(parsers, parsers.registry)
    if parsers.registry and parsers.registry.parsers.known_names == "one_release" and parsers.model.call_format:
        facts |= {} if parsers.model.call_format in parsers.registry.parsers.tool else {"engine_lacks_parser": ""}
    if stack.other_engine:
        facts |= _fit_by_usual_names(parsers)
    return facts


def _measured_facts(parsers: ParserEvidence, registry: Registry) -> Facts:
    name = parsers.presumed_tool_parser
    call_format = parsers.model.call_format
    if not (name and call_format and registry.version) or registry.fit != "exact" or parsers.tool.is_set is False:
        return {}
    limits = History(registry.engine, call_format, name).limits(registry.version) or ()
    if all(limit.damage != "stripped" for limit in limits):
        return {}
    return {"parser_strips_values": f"In {registry.title}, `{name}` strips the white space at a value's edges."}


def _fit_by_usual_names(parsers: ParserEvidence) -> Facts:
    """An engine that is none of ours mostly calls its parsers as those do that it was modelled on."""

    def is_usual(kind: Kind, markup: str | None) -> bool:
        name = parsers.in_use(kind).name
        return any(name and markup in formats.markups_read_by(engine, kind, name) for engine in python_engines())

    facts = {}
    if is_usual("tool", parsers.model.call_format):
        facts["parser_suits_model"] = f"`{parsers.tool.name}` is a usual name of the parser for this model's calls."
    if is_usual("reasoning", parsers.model.reasoning):
        facts["reasoning_parser_suits_model"] = f"`{parsers.reasoning.name}` is a usual name of its reasoning parser."
    return facts


def _presence_facts(kind: Kind, parser: InUse, command: EngineCommand | None) -> Facts:
    if parser.is_set is None:
        return {}
    if parser.is_set:
        named = f"the {kind} parser `{excerpt(parser.name, 60)}`" if parser.name else f"a {kind} parser"
        facts = {f"{kind}_parser_set": f"The server runs with {named}."}
    elif kind == "tool" and command and lacks_its_switch(command):
        engine = known_engine(command.engine)
        switch = engine.options["auto_tool_choice"].flag
        facts = {"tool_parser_unset": f"{engine.title} loads its tool parser only with `{switch}`, which is not given."}
    else:
        facts = {f"{kind}_parser_unset": f"The server runs without a {kind} parser."}
    return {**facts, f"{kind}_parser_known": "", **({f"{kind}_parser_named": ""} if parser.name else {})}


def _output_facts(output: CallText, stack: Stack) -> Facts:
    facts = {f"output_{output.flaw}": output.sentence} if output.flaw else {}
    if output.format:
        facts["output_format"] = f"The model wrote its call in the {_title(output.format)} format."
        if stack.detection and stack.detection.call_format == output.format:
            facts["output_own"] = ""
        if stack.detection and stack.detection.call_format and is_foreign(output.format, stack):
            own = _title(stack.detection.call_format)
            facts["output_foreign"] = (
                f"The call is in the {_title(output.format)} format, but the model's own is {own}."
            )
    return facts


def _tool_fit(parsers: ParserEvidence, registry: Registry, stack: Stack) -> Facts:
    name = parsers.tool.name
    if not name or not registry.tool_parsers:
        return {}
    shown, facts = f"`{excerpt(name, 60)}`", _name_facts("tool", name, registry)
    readable = registry.markups_read_by("tool", name)
    written, own = parsers.output and parsers.output.format, stack.detection and stack.detection.call_format
    advised = parsers.suitable.tool.names if parsers.suitable and own and not written else ()
    if readable and own and (own in readable or name in advised):
        facts["parser_suits_model"] = f"Your parser is right: {shown} reads this model's calls."
    elif readable and own and own == written:
        facts["parser_unsuited"] = "That is this model's own format."
    elif readable and own:
        facts["parser_unsuited"] = f"This model writes calls in the {_title(own)} format, which {shown} does not read."
    is_own = bool(written and own in readable and not is_foreign(written, stack))
    if readable and written and (written in readable or is_own):
        facts["parser_reads_output"] = (
            f"Your parser is right: {shown} reads the {_title(written)} format that was written."
        )
    elif readable and written:
        facts["parser_cannot_read_output"] = (
            f"The call is in the {_title(written)} format, which {shown} does not read."
        )
    elif written and name in registry.parsers.dormant:
        facts["parser_cannot_read_output"] = f"The tool parser {shown} {registry.parsers.advice['dormant']}."
    preferred = parsers.suitable and parsers.suitable.tool.best
    if "parser_suits_model" in facts and preferred and preferred != name:
        facts["parser_second_choice"] = f"The documented parser for this model is `{preferred}`, not {shown}."
    return facts


def _reasoning_fit(parsers: ParserEvidence, registry: Registry, detection: Detection | None) -> Facts:
    name = parsers.reasoning.name
    if not name or not registry.reasoning_parsers:
        return {}
    shown, facts = f"`{excerpt(name, 60)}`", _name_facts("reasoning", name, registry)
    readable = registry.markups_read_by("reasoning", name)
    if readable and parsers.thinking_style and parsers.thinking_style not in readable:
        marker = formats.reasoning_style(parsers.thinking_style).closes
        facts["reasoning_parser_cannot_read_output"] = (
            f"The thinking ends in `{marker}`, which {shown} does not look for."
        )
    if not (detection and parsers.suitable and (detection.reasoning or detection.call_format)):
        return facts
    if name in parsers.suitable.reasoning.names:
        facts["reasoning_parser_suits_model"] = f"The reasoning parser {shown} fits this model."
        if (best := parsers.suitable.reasoning.best) != name:
            facts["reasoning_parser_second_choice"] = f"The documented parser for this model is `{best}`, not {shown}."
    elif parsers.suitable.reasoning.best:
        better = parsers.suitable.reasoning.best
        facts["reasoning_parser_unsuited"] = f"This model's thinking needs the parser `{better}`, not {shown}."
    elif not detection.reasoning:
        facts["reasoning_parser_unsuited"] = f"This model does not think, yet the reasoning parser {shown} is set."
    return facts


def _name_facts(kind: Kind, name: str, registry: Registry) -> Facts:
    if name in (*registry.names(kind), registry.parsers.parses_nothing) or registry.parsers.known_names == "some":
        return {}
    return {f"{kind}_parser_name_unknown": f"{registry.title} has no {kind} parser `{excerpt(name, 60)}`."}


def _title(format_id: str) -> str:
    return formats.call_format(format_id).title
