"""Which of a release's parsers suit a detected model. Nothing here reads a file or a server."""

from dataclasses import dataclass, replace

from roofline_mcp.catalog import families, formats
from roofline_mcp.catalog.engines import known_engine
from roofline_mcp.catalog.families import Advice
from roofline_mcp.catalog.registry import Registry
from roofline_mcp.models.detection import Detection
from roofline_mcp.models.shortlist import Shortlist, shortlist
from roofline_mcp.vocabulary import Engine


@dataclass(frozen=True)
class Suitable:
    """Both lists are empty for an engine that takes no parser names."""

    tool: Shortlist
    reasoning: Shortlist
    # What the engine's docs give for the model's family.
    advice: Advice
    # The format that the model will write on this engine, and the template from its repository that this takes.
    call_format: str | None
    replacement_template: str | None


def suitable_parsers(detection: Detection, registry: Registry) -> Suitable:
    advice = _advice(detection, registry.engine)
    call_format, replacement = _format_in_effect(detection, advice, registry.engine)
    tool = _tool_parsers(call_format, advice, registry)
    reasoning = _reasoning_parsers(detection, advice, registry)
    described = known_engine(registry.engine).parsers.described_by_tokenizer or ""
    if detection.response_template and detection.shows_tools and not tool.best and described in registry.tool_parsers:
        # It cannot be combined with another parser.
        tool = Shortlist((described,), as_wanted=False)
        reasoning = tool if detection.reasoning else Shortlist()
    return Suitable(tool, reasoning, advice, call_format, replacement)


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


def _tool_parsers(call_format: str | None, advice: Advice, registry: Registry) -> Shortlist:
    if call_format is None:
        return Shortlist()
    markup = formats.call_format(call_format)
    return shortlist(markup, registry, advice.tool if advice.tool in markup.readers(registry.engine).all else None)


def _reasoning_parsers(detection: Detection, advice: Advice, registry: Registry) -> Shortlist:
    # vllm.rs has no flag for one.
    if detection.reasoning is None or not registry.reasoning_parsers:
        return Shortlist()
    style = formats.reasoning_style(detection.reasoning)
    if advice.reasoning in style.readers(registry.engine).all:
        return shortlist(style, registry, advice.reasoning)
    variable = next(iter(detection.thinking_switch or ()), "")
    return shortlist(style, registry, style.readers(registry.engine).by_switch.get(variable))
