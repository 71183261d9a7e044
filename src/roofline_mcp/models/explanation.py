"""Why parsers were chosen, and what else they need, in words."""

from collections.abc import Iterator
from typing import get_args

from roofline_mcp.catalog import families, formats
from roofline_mcp.catalog.engines import title_of
from roofline_mcp.catalog.families import Advice
from roofline_mcp.catalog.formats import CallFormat
from roofline_mcp.catalog.registry import Registry
from roofline_mcp.models.choice import Choice
from roofline_mcp.models.detection import Detection
from roofline_mcp.models.recommendation import Recommendation
from roofline_mcp.models.remarks import WHERE_TO_GET_A_TEMPLATE
from roofline_mcp.vocabulary import Engine


def reasons(
    detection: Detection, call_format: str | None, tool: Choice, reasoning: Choice, registry: Registry
) -> Iterator[str]:
    if detection.family:
        family = families.family(detection.family)
        is_cited = detection.confidence == "documented" and registry.engine in family.documented_for
        yield f"The family is {family.title} (source: {family.source})." if is_cited else f"It fits {family.title}."
    if call_format:
        reader = f"`{tool.parser}`" if tool.parser else "no parser"
        title = formats.call_format(call_format).title
        yield f"Calls are written as {title}, which {reader} reads in {registry.title}."
    elif tool.parser:
        yield f"The tokenizer's config describes the model's calls, and `{tool.parser}` follows it."
    elif detection.shows_tools is False:
        yield "The template never shows tools, so a tool parser would have nothing to read."
    elif detection.family and detection.confidence != "unknown":
        yield "The family has no call format."
    else:
        yield detection.template_error or "How the model writes calls is not known."
    if detection.reasoning and registry.reasoning_parsers:
        title = formats.reasoning_style(detection.reasoning).title
        if reasoning.parser:
            yield f"`{reasoning.parser}` moves thinking ({title}) out of `content`; leave it off only to keep raw text."
        else:
            yield f"No parser there reads its thinking ({title}), which will stay in `content`."
    elif not detection.reasoning and detection.confidence != "unknown":
        yield "It does not think, and a reasoning parser could swallow its answers."


def optional_template(advice: Advice, replacement: str | None, engine: Engine) -> Iterator[str]:
    if advice.template and not replacement:
        yield f"{title_of(engine)}'s docs serve this family with {advice.template} from its repository."


def needs(chosen: Recommendation, call_format: str | None, detection: Detection) -> Iterator[str]:
    title = title_of(chosen.engine)
    if chosen.replacement_template:
        yield (
            f"The model's own template will not do here. Get {chosen.replacement_template} from {title}'s repository "
            "(the wheel lacks it) and pass its path as --chat-template."
        )
    elif detection.shows_tools is False and not chosen.settings.tokenizer_mode:
        yield f"Tool calls need a template that shows tools, or another model. {WHERE_TO_GET_A_TEMPLATE}"
    if call_format is None:
        return
    markup = formats.call_format(call_format)
    if chosen.tool_parser and (package := markup.readers(chosen.engine).package):
        yield f"Install the `{package}` package beside {title}."
    if not chosen.tool_parser:
        yield markup.note or _other_engines(markup, chosen.engine)


def _other_engines(markup: CallFormat, engine: Engine) -> str:
    others = [
        f"{title_of(other)} (`{names[0]}`)"
        for other in get_args(Engine)
        if other != engine and (names := markup.readers(other).names)
    ]
    return f"Serve it with {' or '.join([*others, 'llama.cpp, which builds a parser from the template'])}."
