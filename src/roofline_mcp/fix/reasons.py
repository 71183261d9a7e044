"""Why parsers were chosen, and what else they need, in words."""

from collections.abc import Iterator

from roofline_mcp.catalog import families, formats
from roofline_mcp.catalog.engines import known_engines, title_of
from roofline_mcp.catalog.formats import CallFormat
from roofline_mcp.catalog.registry import Registry
from roofline_mcp.fix.fix import Fix
from roofline_mcp.models.detection import Detection
from roofline_mcp.models.remarks import WHERE_TO_GET_A_TEMPLATE
from roofline_mcp.models.suitable import Suitable
from roofline_mcp.vocabulary import Engine


def reasons(detection: Detection, suitable: Suitable, registry: Registry) -> Iterator[str]:
    call_format, tool, reasoning = suitable.call_format, suitable.tool, suitable.reasoning
    if detection.family:
        family = families.family(detection.family)
        is_cited = detection.confidence == "documented" and registry.engine in family.documented_for
        yield f"The family is {family.title} (source: {family.source})." if is_cited else f"It fits {family.title}."
    if call_format:
        reader = f"`{tool.best}`" if tool.best else "no parser"
        title = formats.call_format(call_format).title
        yield f"Calls are written as {title}, which {reader} reads in {registry.title}."
    elif tool.best:
        yield f"The tokenizer's config describes the model's calls, and `{tool.best}` follows it."
    elif detection.shows_tools is False:
        yield "The template never shows tools, so a tool parser would have nothing to read."
    elif detection.family and detection.confidence != "unknown":
        yield "The family has no call format."
    else:
        yield detection.template_error or "How the model writes calls is not known."
    if detection.reasoning and registry.reasoning_parsers:
        title = formats.reasoning_style(detection.reasoning).title
        if reasoning.best:
            yield f"`{reasoning.best}` moves thinking ({title}) out of `content`; leave it off only to keep raw text."
        else:
            yield f"No parser there reads its thinking ({title}), which will stay in `content`."
    elif not detection.reasoning and detection.confidence != "unknown":
        yield "It does not think, and a reasoning parser could swallow its answers."


def other_needs(fix: Fix, call_format: str | None, detection: Detection) -> Iterator[str]:
    title = title_of(fix.engine)
    if fix.replacement_template:
        yield (
            f"The model's own template will not do here. Get {fix.replacement_template} from {title}'s repository "
            "(the wheel lacks it) and pass its path as --chat-template."
        )
    elif detection.shows_tools is False and not fix.settings.tokenizer_mode:
        yield f"Tool calls need a template that shows tools, or another model. {WHERE_TO_GET_A_TEMPLATE}"
    if call_format is None:
        return
    markup = formats.call_format(call_format)
    if not fix.parser("tool"):
        yield markup.note or _other_engines(markup, fix.engine)
    elif package := markup.readers(fix.engine).package:
        yield f"Install the `{package}` package beside {title}."


def _other_engines(markup: CallFormat, engine: Engine) -> str:
    others = [known for known in known_engines() if known.name != engine]
    named = [f"{known.title} (`{names[0]}`)" for known in others if (names := markup.readers(known.name).names)]
    built = [
        f"{known.title}, which builds a parser from the template"
        for known in others
        if known.parsers.chosen == "template"
    ]
    return f"Serve it with {' or '.join([*named, *built])}."
