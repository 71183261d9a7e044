"""Find how a model writes tool calls and thinking by rendering its chat template. Needs no weights or GPU."""

from pydantic import Field

from roofline_mcp.backend.caller import Caller
from roofline_mcp.backend.connection import detect_model
from roofline_mcp.catalog import families, formats
from roofline_mcp.fix.template.in_use import template_warnings
from roofline_mcp.models.detection import Detection, Source
from roofline_mcp.operations.base import ToolArguments, ToolResult
from roofline_mcp.recording.recording import Stack
from roofline_mcp.vocabulary import Basis


class Arguments(ToolArguments):
    model: str = Field(description="Model folder, config, .jinja or .gguf file, Hugging Face id, or server URL")
    chat_template: str | None = Field(None, description="Template file that the launch command puts in its place")


class Result(ToolResult):
    model: str
    source: Source
    family: str | None
    call_format: str | None
    call_marker: str | None
    reasoning: str | None
    thinking_markers: list[str]
    prompt_opens_thinking: bool | None
    thinks_by_default: bool | None
    # The chat_template_kwargs that turn thinking off.
    thinking_off: dict[str, bool | str | int] | None
    template_shows_tools: bool | None
    template_keeps_calls: bool | None
    template_keeps_results: bool | None
    parallel_calls: bool | None
    architecture: str | None
    quantization: str | None
    confidence: Basis
    evidence: list[str]
    warnings: list[str]

    def exit_code(self) -> int:
        return 2 if self.confidence == "unknown" else 0


async def run(arguments: Arguments, caller: Caller) -> Result:
    found = await detect_model(caller, arguments.model, arguments.chat_template)
    style = formats.reasoning_style(found.reasoning) if found.reasoning else None
    return Result(
        summary=_summary(found),
        next_step=caller.door.say(_next_step(found)),
        model=found.model,
        source=found.source,
        family=found.family,
        call_format=found.call_format,
        call_marker=formats.call_format(found.call_format).marker if found.call_format else None,
        reasoning=found.reasoning,
        thinking_markers=[style.opens, style.closes] if style else [],
        prompt_opens_thinking=found.opens_thinking,
        thinks_by_default=found.thinks_by_default,
        thinking_off=dict(found.thinking_switch) if found.thinking_switch else None,
        template_shows_tools=found.shows_tools,
        template_keeps_calls=found.keeps_calls,
        template_keeps_results=found.keeps_results,
        parallel_calls=found.parallel_calls,
        architecture=found.architecture,
        quantization=found.quantization.name if found.quantization else None,
        confidence=found.confidence,
        evidence=list(found.evidence),
        warnings=[*found.warnings, *await template_warnings(found, Stack(), None, caller.door)],
    )


def _summary(found: Detection) -> str:
    if found.template_error:
        return found.template_error
    if found.confidence == "unknown":
        return f"How {found.model} writes tool calls is not known."
    like = "like " if found.only_resembles_family else ""
    subject = f"{found.model} ({like}{families.family(found.family).title})" if found.family else found.model
    if found.shows_tools is False:
        calls = "has a chat template that leaves the tools out,"
    elif found.call_format:
        calls = f"writes calls as {formats.call_format(found.call_format).title}"
    else:
        calls = "has no call format"
    thinking = f"thinks in {formats.reasoning_style(found.reasoning).title}" if found.reasoning else "does not think"
    if found.reasoning_is_guess:
        thinking = f"probably {thinking}"
    return f"{subject} {calls} and {thinking}{', going by its name alone' if found.source == 'name' else ''}."


def _next_step(found: Detection) -> str:
    if found.template_error:
        return "Get the template again from the model's repository."
    if found.confidence != "unknown":
        return "{Call:recommend_parsers} with this model and your engine."
    if found.keeps_calls:
        return "{Call:recommend_parsers} with {option:prove}, which tries each of the engine's parsers on this format."
    return "Give the model's folder, GGUF file or Hugging Face id, or {call:run_smoke} to see what it writes."
