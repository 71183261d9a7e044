"""Choosing an engine's settings for a detected model. Nothing here reads a file or a server."""

from dataclasses import replace

from roofline_mcp.catalog import families, formats
from roofline_mcp.catalog.engines import known_engine
from roofline_mcp.catalog.families import Advice
from roofline_mcp.catalog.registry import Registry
from roofline_mcp.engines.flags import ParserSettings
from roofline_mcp.models import explanation
from roofline_mcp.models.choice import Choice, choose
from roofline_mcp.models.detection import Detection
from roofline_mcp.models.recommendation import Recommendation, with_parsers
from roofline_mcp.models.template_engines import for_llamacpp, for_ollama
from roofline_mcp.vocabulary import Basis, Engine

__all__ = ["Recommendation", "recommend", "recommend_for_format", "with_parsers"]


def recommend(detection: Detection, registry: Registry) -> Recommendation:
    if registry.engine == "llamacpp":
        return for_llamacpp(detection)
    if registry.engine == "ollama":
        return for_ollama(detection)
    return _with_named_parsers(detection, registry)


def recommend_for_format(call_format: str | None, reasoning: str | None, registry: Registry) -> Recommendation:
    """For a model that is known only by what it wrote."""
    confidence: Basis = "inferred" if call_format or reasoning else "unknown"
    return recommend(Detection("the model", "name", confidence, call_format=call_format, reasoning=reasoning), registry)


def _with_named_parsers(detection: Detection, registry: Registry) -> Recommendation:
    engine = registry.engine
    advice = _advice(detection, engine)
    call_format, replacement = _format_in_effect(detection, advice, engine)
    tool = _choose_tool_parser(call_format, advice, registry)
    reasoning = _choose_reasoning_parser(detection, advice, registry)
    described = known_engine(engine).parsers.described_by_tokenizer
    if detection.response_template and detection.shows_tools and not tool.parser and described:
        # It cannot be combined with another parser.
        tool, reasoning = _described(described, detection, registry) or (tool, reasoning)
    settings = ParserSettings(
        tool_parser=tool.parser,
        reasoning_parser=reasoning.parser,
        # Such a mode comes with its parser, and an engine that lacks it refuses to start.
        tokenizer_mode=advice.tokenizer_mode if tool.parser and tool.parser == advice.tool else None,
        # vLLM picks the template for tools by itself, while SGLang takes the first.
        chat_template_name=detection.template.listed_as if detection.template and engine == "sglang" else None,
    )
    recommendation = Recommendation(
        engine,
        settings,
        _confidence(detection, engine, tool, reasoning),
        why=" ".join(explanation.reasons(detection, call_format, tool, reasoning, registry)),
        tool_candidates=tool.candidates,
        reasoning_candidates=reasoning.candidates,
        replacement_template=replacement if tool.parser else None,
        warnings=(*detection.warnings, *explanation.optional_template(advice, replacement, engine)),
    )
    upgrades = tuple(filter(None, (tool.remedy, reasoning.remedy)))
    needs = (*upgrades, *explanation.needs(recommendation, call_format, detection))
    return replace(recommendation, needs=needs, upgrades=upgrades)


def _advice(detection: Detection, engine: Engine) -> Advice:
    advice = families.family(detection.family).advice.get(engine, Advice()) if detection.family else Advice()
    # Whoever brought another template has chosen it, and a tokenizer mode would bypass it.
    is_chosen = detection.template_is_override or detection.template_is_foreign
    return replace(advice, template=None, tokenizer_mode=None) if is_chosen else advice


def _format_in_effect(detection: Detection, advice: Advice, engine: Engine) -> tuple[str | None, str | None]:
    """The format that the model will write on this engine, and the replacement template that it takes, if any."""
    own = detection.call_format
    read_by_advised = formats.markups_read_by(engine, "tool", advice.tool) if advice.tool else frozenset()
    advised_format = own if own in read_by_advised or not read_by_advised else min(read_by_advised)
    if advice.tokenizer_mode:
        return advised_format, None
    if advice.template and (detection.shows_tools is False or detection.needs_flat_tools or advised_format != own):
        return advised_format, advice.template
    return (None if detection.shows_tools is False else own), None


def _choose_tool_parser(call_format: str | None, advice: Advice, registry: Registry) -> Choice:
    if call_format is None:
        return Choice()
    markup = formats.call_format(call_format)
    return choose(markup, "tool", registry, advice.tool if advice.tool in markup.readers(registry.engine).all else None)


def _choose_reasoning_parser(detection: Detection, advice: Advice, registry: Registry) -> Choice:
    # vllm.rs has no flag for one.
    if detection.reasoning is None or not registry.reasoning_parsers:
        return Choice()
    style = formats.reasoning_style(detection.reasoning)
    if advice.reasoning in style.readers(registry.engine).all:
        return choose(style, "reasoning", registry, advice.reasoning)
    variable = next(iter(detection.thinking_switch or ()), "")
    return choose(style, "reasoning", registry, style.readers(registry.engine).by_switch.get(variable))


def _described(parser: str, detection: Detection, registry: Registry) -> tuple[Choice, Choice] | None:
    if parser not in registry.tool_parsers:
        return None
    choice = Choice((parser,), as_wanted=False)
    return choice, choice if detection.reasoning else Choice()


def _confidence(detection: Detection, engine: Engine, tool: Choice, reasoning: Choice) -> Basis:
    if not tool.as_wanted:
        return "inferred" if tool.parser else "unknown"
    is_documented = detection.family and engine in families.family(detection.family).documented_for
    # The docs give such a family a tool parser, so they are no ground for leaving it out.
    goes_without = detection.call_format and not tool.parser
    if detection.confidence == "documented" and (goes_without or not (is_documented and reasoning.as_wanted)):
        return "inferred"
    return detection.confidence
