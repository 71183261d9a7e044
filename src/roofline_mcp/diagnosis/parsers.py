"""Which parsers run, which ones should, and what follows from the difference."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from roofline_mcp.catalog import formats
from roofline_mcp.catalog.registry import Registry, registry_for
from roofline_mcp.diagnosis.markup import CallText, read_call_text
from roofline_mcp.diagnosis.scores import Facts
from roofline_mcp.diagnosis.situation import Situation
from roofline_mcp.models.detection import Detection
from roofline_mcp.models.recommend import recommend, recommend_for_format
from roofline_mcp.models.recommendation import Recommendation
from roofline_mcp.observations import Observation, Symptom
from roofline_mcp.text import excerpt
from roofline_mcp.vocabulary import Kind

_UNPARSED = (Symptom.CALL_AS_TEXT, Symptom.CALL_SWALLOWED, Symptom.CALL_LOST)
_WITHOUT_A_PARSER = (Symptom.SERVER_ERROR, Symptom.FEATURE_REFUSED, Symptom.CALL_AS_TEXT)


@dataclass(frozen=True)
class InUse:
    # None where it is not known.
    is_set: bool | None = None
    name: str | None = None
    # A fitting parser that the launch file names, and that the running engine shows no sign of.
    only_in_file: str | None = None


@dataclass(frozen=True)
class ParserChoice:
    tool: InUse
    reasoning: InUse
    # What the model was seen to write.
    output: CallText | None
    thinking_style: str | None
    # Both are None when the engine is not known.
    registry: Registry | None
    advice: Recommendation | None


def choose_parsers(observations: Sequence[Observation], situation: Situation) -> ParserChoice:
    texts = [read_call_text(seen.text) for seen in observations if seen.symptom in _UNPARSED and seen.text]
    # One well-formed call shows that the model can write them.
    output = max(texts, key=lambda text: (text.format is not None, text.flaw is None), default=None)
    thoughts = (seen.text for seen in observations if seen.symptom is Symptom.THINKING_IN_ANSWER)
    style = next(filter(None, map(formats.classify_thinking_text, thoughts)), None)
    registry = registry_for(situation.engine, situation.engine_version) if situation.engine else None
    advice = advise(situation.detection, output, style, registry) if registry else None
    tool, reasoning = _tool_in_use(situation), _reasoning_in_use(situation)
    if _is_abridged(situation, observations):
        tool = replace(tool, is_set=True)
    if situation.command_may_be_stale and advice:
        symptoms, unfiled = {seen.symptom for seen in observations}, replace(situation, command=None)
        if Symptom.CALL_PARSED not in symptoms and not symptoms.isdisjoint((*_UNPARSED, Symptom.SERVER_ERROR)):
            tool = _doubted(tool, _tool_in_use(unfiled), advice.tool_candidates)
        if Symptom.THINKING_SEPARATED not in symptoms and Symptom.THINKING_IN_ANSWER in symptoms:
            reasoning = _doubted(reasoning, _reasoning_in_use(unfiled), advice.reasoning_candidates)
    return ParserChoice(tool, reasoning, output, style, registry, advice)


def _is_abridged(situation: Situation, observations: Sequence[Observation]) -> bool:
    """Whether a report's vLLM command has lost `--enable-auto-tool-choice` in the retelling.

    A server that really lacked it would refuse the tools, or on the Responses route return the call as text.
    """
    command, is_report = situation.command, "complaint" in situation.circumstances
    if not (is_report and command and command.engine == "vllm" and command.tool_parser):
        return False
    faults = [seen for seen in observations if seen.is_fault]
    may_lack_it = any(seen.probe or seen.symptom in _WITHOUT_A_PARSER for seen in faults)
    return bool(faults) and not may_lack_it and not situation.facts and not command.auto_tool_choice


def _doubted(believed: InUse, reported: InUse, fitting: Sequence[str]) -> InUse:
    """A file with the right parser, beside a server that never parses, was most likely edited after the start."""
    is_only_filed = believed.is_set and believed.name in fitting and not reported.name
    return replace(reported, only_in_file=believed.name) if is_only_filed else believed


def advise(
    detection: Detection | None, output: CallText | None, style: str | None, registry: Registry
) -> Recommendation:
    """What the model was seen to write counts for more than its name, and for less than its template."""
    written = output.format if output and not output.flaw else None
    if detection is None:
        return recommend_for_format(output.format if output else None, style, registry)
    if written and _is_foreign(written, detection, registry) and detection.source == "name":
        return recommend_for_format(written, style or detection.reasoning, registry)
    if not detection.call_format and written:
        detection = replace(detection, call_format=written)
    if style and (not detection.reasoning or detection.source == "name"):
        detection = replace(detection, reasoning=style, reasoning_is_guess=False)
    return recommend(detection, registry)


def parser_facts(choice: ParserChoice, situation: Situation) -> Facts:
    facts = {
        **_presence_facts("tool", choice.tool, situation),
        **_presence_facts("reasoning", choice.reasoning, situation),
    }
    for kind, parser in (("tool", choice.tool), ("reasoning", choice.reasoning)):
        if parser.only_in_file:
            facts[f"{kind}_parser_only_in_file"] = (
                f"The launch file has `{parser.only_in_file}` already, so the engine may not have been restarted since."
            )
    if choice.output:
        facts |= _output_facts(choice.output, situation.detection, choice.registry)
    if choice.registry and not (situation.command and situation.command.has_parser_plugin):
        facts |= _tool_fit(choice, choice.registry, situation.detection)
        facts |= _reasoning_fit(choice, choice.registry, situation.detection)
    return facts


def _tool_in_use(situation: Situation) -> InUse:
    command, server = situation.command, situation.facts
    if server and (server.tool_parser or server.has_tool_parser is False):
        return InUse(bool(server.tool_parser), server.tool_parser)
    if command and command.engine == "llamacpp" and (command.jinja is not None or command.skip_chat_parsing):
        return InUse(command.jinja is not False and not command.skip_chat_parsing)
    if command and command.tool_parser:
        is_off = command.tool_parser == "passthrough" or (command.engine == "vllm" and not command.auto_tool_choice)
        return InUse(not is_off, None if command.tool_parser == "auto" else command.tool_parser)
    if server and server.has_tool_parser:
        return InUse(True)
    return InUse(False if _lists_every_flag(situation) else None)


def _reasoning_in_use(situation: Situation) -> InUse:
    command, server = situation.command, situation.facts
    if server and (server.reasoning_parser or server.has_reasoning_parser is not None):
        return InUse(bool(server.reasoning_parser or server.has_reasoning_parser), server.reasoning_parser)
    if command and command.reasoning_format:
        return InUse(command.reasoning_format not in ("none", "deepseek-legacy"))
    if command and command.reasoning_parser:
        return InUse(True, None if command.reasoning_parser == "auto" else command.reasoning_parser)
    return InUse(False if _lists_every_flag(situation) else None)


def _lists_every_flag(situation: Situation) -> bool:
    command = situation.command
    return bool(command and command.engine in ("vllm", "sglang") and not command.config_file)


def _presence_facts(kind: Kind, parser: InUse, situation: Situation) -> Facts:
    if parser.is_set is None:
        return {}
    if parser.is_set:
        named = f"the {kind} parser `{excerpt(parser.name, 60)}`" if parser.name else f"a {kind} parser"
        facts = {f"{kind}_parser_set": f"The server runs with {named}."}
    elif kind == "tool" and parser.name and situation.engine == "vllm":
        facts = {
            "tool_parser_unset": "vLLM loads its tool parser only with `--enable-auto-tool-choice`, which is not given."
        }
    else:
        facts = {f"{kind}_parser_unset": f"The server runs without a {kind} parser."}
    return {**facts, f"{kind}_parser_known": "", **({f"{kind}_parser_named": ""} if parser.name else {})}


def _output_facts(output: CallText, detection: Detection | None, registry: Registry | None) -> Facts:
    facts = {f"output_{output.flaw}": output.sentence} if output.flaw else {}
    if output.format:
        facts["output_format"] = f"The model wrote its call in the {_title(output.format)} format."
        if detection and detection.call_format and _is_foreign(output.format, detection, registry):
            own = _title(detection.call_format)
            facts["output_foreign"] = (
                f"The call is in the {_title(output.format)} format, but the model's own is {own}."
            )
    return facts


def _is_foreign(written: str, detection: Detection, registry: Registry | None) -> bool:
    """Formats that one parser reads are too alike to be told apart in a paste."""
    if detection.call_format in (None, written):
        return False
    engine = registry.engine if registry and registry.tool_parsers else "vllm"
    return set(formats.call_format(written).readers(engine).all).isdisjoint(
        formats.call_format(detection.call_format or "").readers(engine).all
    )


def _tool_fit(choice: ParserChoice, registry: Registry, detection: Detection | None) -> Facts:
    name = choice.tool.name
    if not name or not registry.tool_parsers:
        return {}
    shown, facts = f"`{excerpt(name, 60)}`", _name_facts("tool", name, registry)
    readable = formats.markups_read_by(registry.engine, "tool", name)
    written, own = choice.output and choice.output.format, detection and detection.call_format
    advised = choice.advice.tool_candidates if choice.advice and own and not written else ()
    if readable and own and (own in readable or name in advised):
        facts["parser_suits_model"] = f"Your parser is right: {shown} reads this model's calls."
    elif readable and own and own == written:
        facts["parser_unsuited"] = "That is this model's own format."
    elif readable and own:
        facts["parser_unsuited"] = f"This model writes calls in the {_title(own)} format, which {shown} does not read."
    is_own = bool(written and detection and own in readable and not _is_foreign(written, detection, registry))
    if readable and written and (written in readable or is_own):
        facts["parser_reads_output"] = (
            f"Your parser is right: {shown} reads the {_title(written)} format that was written."
        )
    elif readable and written:
        facts["parser_cannot_read_output"] = (
            f"The call is in the {_title(written)} format, which {shown} does not read."
        )
    preferred = choice.advice and choice.advice.tool_parser
    if "parser_suits_model" in facts and preferred and preferred != name:
        facts["parser_second_choice"] = f"The documented parser for this model is `{preferred}`, not {shown}."
    return facts


def _reasoning_fit(choice: ParserChoice, registry: Registry, detection: Detection | None) -> Facts:
    name = choice.reasoning.name
    if not name or not registry.reasoning_parsers:
        return {}
    shown, facts = f"`{excerpt(name, 60)}`", _name_facts("reasoning", name, registry)
    readable = formats.markups_read_by(registry.engine, "reasoning", name)
    if readable and choice.thinking_style and choice.thinking_style not in readable:
        marker = formats.reasoning_style(choice.thinking_style).closes
        facts["reasoning_parser_cannot_read_output"] = (
            f"The thinking ends in `{marker}`, which {shown} does not look for."
        )
    if not (detection and choice.advice and (detection.reasoning or detection.call_format)):
        return facts
    if name in choice.advice.reasoning_candidates:
        facts["reasoning_parser_suits_model"] = f"The reasoning parser {shown} fits this model."
        if (best := choice.advice.reasoning_parser) != name:
            facts["reasoning_parser_second_choice"] = f"The documented parser for this model is `{best}`, not {shown}."
    elif choice.advice.reasoning_parser:
        better = choice.advice.reasoning_parser
        facts["reasoning_parser_unsuited"] = f"This model's thinking needs the parser `{better}`, not {shown}."
    elif not detection.reasoning:
        facts["reasoning_parser_unsuited"] = f"This model does not think, yet the reasoning parser {shown} is set."
    return facts


def _name_facts(kind: Kind, name: str, registry: Registry) -> Facts:
    if name in registry.names(kind):
        return {}
    return {f"{kind}_parser_name_unknown": f"{registry.title} has no {kind} parser `{excerpt(name, 60)}`."}


def _title(format_id: str) -> str:
    return formats.call_format(format_id).title
