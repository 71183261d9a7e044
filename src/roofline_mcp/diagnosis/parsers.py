"""Which parsers run, what the model was seen to write, and which parsers would suit that."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, get_args

from roofline_mcp import urls
from roofline_mcp.catalog import formats
from roofline_mcp.catalog.engines import known_engine
from roofline_mcp.catalog.formats import classify_call_text
from roofline_mcp.catalog.registry import AUTO, Registry, registry_for
from roofline_mcp.engines.arguments import EngineCommand
from roofline_mcp.models.detection import Detection, Picked, known_by_output
from roofline_mcp.models.suitable import Suitable, needs_no_parser, suitable_parsers, wrong_auto_pick
from roofline_mcp.observations import Observation, Symptom
from roofline_mcp.recording.recording import Stack
from roofline_mcp.vocabulary import Engine, Kind

Flaw = Literal["malformed", "unfinished"]

_LONGEST_READ = 20_000
_TAG = re.compile(r"<(/?)([\w:]{0,24}(?:call|calls|function|invoke|parameter|arg_\w{1,8}))\b[^<>\n]{0,120}>")
_UNCLOSED_TAG = re.compile(r"<(?:function|parameter)=[\w.:-]{1,80}[<\n]")
_JSON_BODY = re.compile(r'>\s{0,8}(\{\s{0,16}"name")')
_LEFT_OUT = re.compile(r"…|\.\.\.")
_UNPARSED = (Symptom.CALL_AS_TEXT, Symptom.CALL_SWALLOWED, Symptom.CALL_LOST)
_WITHOUT_A_PARSER = (Symptom.SERVER_ERROR, Symptom.FEATURE_REFUSED, Symptom.CALL_AS_TEXT)


@dataclass(frozen=True)
class CallText:
    # An id in catalog.formats.
    format: str | None
    flaw: Flaw | None = None
    sentence: str = ""


def read_call_text(text: str) -> CallText:
    text = text[:_LONGEST_READ]
    format_id = classify_call_text(text)
    opened = {tag[2] for tag in _TAG.finditer(text) if not tag[1]}
    closed = {tag[2] for tag in _TAG.finditer(text) if tag[1]}
    if opened and (orphans := sorted(closed - opened)):
        return CallText(format_id, "malformed", f"The model closes `</{orphans[0]}>` without having opened it.")
    if _UNCLOSED_TAG.search(text):
        return CallText(format_id, "malformed", "The model leaves out the `>` of a tag.")
    if _LEFT_OUT.search(text):
        return CallText(format_id)
    if (body := _JSON_BODY.search(text)) and not _is_json(text, body.start(1)):
        if closed:
            return CallText(format_id, "malformed", "The JSON that the model wrote inside the call is not valid.")
        return CallText(format_id, "unfinished", "The call stops before its end.")
    return CallText(format_id)


def _is_json(text: str, start: int) -> bool:
    try:
        json.JSONDecoder(strict=False).raw_decode(text, start)
    except (ValueError, RecursionError):
        return False
    return True


@dataclass(frozen=True)
class InUse:
    # None where it is not known.
    is_set: bool | None = None
    name: str | None = None
    # A fitting parser that the launch file names, and that the running engine shows no sign of.
    only_in_file: str | None = None


@dataclass(frozen=True)
class ParserEvidence:
    tool: InUse
    reasoning: InUse
    # What the model was seen to write, and the model as that and its detection together show it.
    output: CallText | None
    thinking_style: str | None
    model: Detection
    # Both are None when the engine is not known.
    registry: Registry | None
    suitable: Suitable | None

    def in_use(self, kind: Kind) -> InUse:
        return self.tool if kind == "tool" else self.reasoning

    @property
    def presumed_tool_parser(self) -> str | None:
        """The one that runs, or where that is not known, the one that the model would be given."""
        return self.tool.name or (self.suitable.tool.best if self.suitable else None)


def parser_evidence(
    stack: Stack, observations: Sequence[Observation] = (), *, is_retold: bool = False
) -> ParserEvidence:
    """What shows of the parsers. `is_retold` says that a person, and not the machine, gave the launch command."""
    texts = [read_call_text(seen.text) for seen in observations if seen.symptom in _UNPARSED and seen.text]
    # One well-formed call shows that the model can write them.
    output = max(texts, key=lambda text: (text.format is not None, text.flaw is None), default=None)
    thoughts = (seen.text for seen in observations if seen.symptom is Symptom.THINKING_IN_ANSWER)
    style = next(filter(None, map(formats.classify_thinking_text, thoughts)), None)
    model = _as_seen(stack, output, style)
    registry = registry_for(stack.front, stack.engine_version) if stack.front else None
    suitable = suitable_parsers(model, registry) if registry else None
    tool, reasoning = _tool_in_use(stack), _reasoning_in_use(stack)
    if stack.engine:
        tool = _as_the_engine_has_it(tool, "tool", model, stack.engine)
        reasoning = _as_the_engine_has_it(reasoning, "reasoning", model, stack.engine)
    if is_retold and _has_lost_its_switch(stack, observations):
        tool = replace(tool, is_set=True)
    may_run_older_files = _picked(stack) and stack.facts and not stack.facts.has_read_model_files
    if (stack.command_may_be_stale or may_run_older_files) and suitable:
        symptoms, unfiled = {seen.symptom for seen in observations}, replace(stack, command=None, detection=None)
        if Symptom.CALL_PARSED not in symptoms and not symptoms.isdisjoint((*_UNPARSED, Symptom.SERVER_ERROR)):
            tool = _doubted(tool, _tool_in_use(unfiled), suitable.tool.names)
        if Symptom.THINKING_SEPARATED not in symptoms and Symptom.THINKING_IN_ANSWER in symptoms:
            reasoning = _doubted(reasoning, _reasoning_in_use(unfiled), suitable.reasoning.names)
    return ParserEvidence(tool, reasoning, output, style, model, registry, suitable)


def is_foreign(written: str, stack: Stack) -> bool:
    """Whether a format is not the model's own. Formats that one parser reads are too alike to be told apart."""
    own = stack.detection.call_format if stack.detection else None
    if own is None or own == written:
        return False
    names_parsers = stack.engine and known_engine(stack.engine).parsers.chosen == "named"
    # The parsers of a front end for several engines also take formats that are not alike.
    strict = [engine for engine in get_args(Engine) if not known_engine(engine).command.runs_engines]
    engines = [stack.engine] if stack.engine and names_parsers else strict
    one, other = formats.call_format(written), formats.call_format(own)
    return all(set(one.readers(engine).all).isdisjoint(other.readers(engine).all) for engine in engines)


def lacks_its_switch(command: EngineCommand) -> bool:
    """Whether it names a tool parser, for an engine that loads one only with a switch that it does not give."""
    switch = known_engine(command.front).options.get("auto_tool_choice")
    return bool(command.tool_parser and switch and not switch.is_needless) and not command.auto_tool_choice


def _as_seen(stack: Stack, output: CallText | None, style: str | None) -> Detection:
    """What the model was seen to write counts for more than its name, and for less than its template."""
    detection, written = stack.detection, output.format if output and not output.flaw else None
    if detection is None:
        return known_by_output(output.format if output else None, style)
    if written and detection.source == "name" and is_foreign(written, stack):
        return known_by_output(written, style or detection.reasoning)
    if written:
        detection = replace(detection, other_purpose=None, doubt=None if detection.doubt is None else "thinking")
    if not detection.call_format and written:
        detection = replace(detection, call_format=written)
    if style and (not detection.reasoning or detection.source == "name"):
        detection = replace(detection, reasoning=style, reasoning_is_guess=False)
    return detection


def _as_the_engine_has_it(in_use: InUse, kind: Kind, model: Detection, engine: Engine) -> InUse:
    if in_use.name:
        return in_use
    if needs_no_parser(model, engine, kind):
        return InUse(True)
    # One that is set and has no name is `auto`.
    return replace(in_use, name=wrong_auto_pick(model, engine, kind)) if in_use.is_set else in_use


def _has_lost_its_switch(stack: Stack, observations: Sequence[Observation]) -> bool:
    """A server that really lacked it would refuse the tools, or on the Responses route return the call as text."""
    if stack.facts or not (stack.command and lacks_its_switch(stack.command)):
        return False
    faults = [seen for seen in observations if seen.is_fault]
    return bool(faults) and not any(seen.is_live or seen.symptom in _WITHOUT_A_PARSER for seen in faults)


def _doubted(believed: InUse, reported: InUse, fitting: Sequence[str]) -> InUse:
    """A file with the right parser, beside a server that never parses, was most likely edited after the start."""
    is_only_filed = believed.is_set and believed.name in fitting and not reported.name
    return replace(reported, only_in_file=believed.name) if is_only_filed else believed


def _picked(stack: Stack) -> Picked | None:
    """The files of a server on another machine may differ from the copy that is here."""
    is_far = stack.url and not urls.is_loopback(stack.url)
    return stack.detection.picked.get(stack.engine) if stack.engine and stack.detection and not is_far else None


def _tool_in_use(stack: Stack) -> InUse:
    command, server = stack.command, stack.facts
    if server and (server.tool_parser or server.has_tool_parser is False):
        return InUse(bool(server.tool_parser), server.tool_parser)
    if by_auto := _where_auto_is_the_default(stack, "tool"):
        return by_auto
    if picked := _picked(stack):
        return InUse(picked.name is not None, picked.name)
    if command and (command.jinja is not None or command.skip_chat_parsing):
        return InUse(command.jinja is not False and not command.skip_chat_parsing)
    if command and command.tool_parser:
        is_off = command.tool_parser == known_engine(command.engine).parsers.parses_nothing or lacks_its_switch(command)
        return InUse(not is_off, None if command.tool_parser == "auto" else command.tool_parser)
    if server and server.has_tool_parser:
        return InUse(True)
    return InUse(False if _shows_every_parser(command) else None)


def _reasoning_in_use(stack: Stack) -> InUse:
    command, server = stack.command, stack.facts
    if server and (server.reasoning_parser or server.has_reasoning_parser is not None):
        return InUse(bool(server.reasoning_parser or server.has_reasoning_parser), server.reasoning_parser)
    if by_auto := _where_auto_is_the_default(stack, "reasoning"):
        return by_auto
    if command and command.reasoning_format:
        return InUse(command.reasoning_format not in ("none", "deepseek-legacy"))
    if command and command.reasoning_parser:
        return InUse(True, None if command.reasoning_parser == "auto" else command.reasoning_parser)
    return InUse(False if _shows_every_parser(command) else None)


def _where_auto_is_the_default(stack: Stack, kind: Kind) -> InUse | None:
    """None for any other engine, and where the command is not known."""
    command = stack.command
    if not (command and stack.front and known_engine(stack.front).parsers.is_auto_by_default):
        return None
    registry, written = registry_for(stack.front, stack.engine_version), command.parser(kind)
    if written not in (None, AUTO):
        return InUse(written != registry.parsers.parses_nothing, written)
    if command.config_file or not registry.parsers.picks_by_name or not re.fullmatch(r"[^${]+", command.model or ""):
        return InUse()
    if chosen := registry.pick(kind, command.model):
        return InUse(True, chosen)
    # Some formats are read whatever the model is called.
    markup = stack.detection and (stack.detection.call_format if kind == "tool" else stack.detection.reasoning)
    return InUse(None if not markup or AUTO in registry.readers(kind, markup).names else False)


def _shows_every_parser(command: EngineCommand | None) -> bool:
    """Whether a parser that the command does not name is not running."""
    if command is None or command.config_file:
        return False
    engine = known_engine(command.engine)
    may_have_others = engine.command.has_unlisted_flags or engine.parsers.picks_from_files
    return engine.parsers.chosen == "named" and not may_have_others
