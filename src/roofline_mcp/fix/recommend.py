"""The catalog's settings for a model on one release, and the reasons for them. Nothing here reads a file or server."""

import re
from collections.abc import Iterator
from dataclasses import replace

from roofline_mcp.catalog import families, formats
from roofline_mcp.catalog.engines import KnownEngine, known_engine, known_engines, python_engines, title_of
from roofline_mcp.catalog.formats import CallFormat
from roofline_mcp.catalog.registry import AUTO, Registry
from roofline_mcp.catalog.steps import AGENT_CONTEXT
from roofline_mcp.catalog.versions import is_before
from roofline_mcp.engines.flags import ParserSettings
from roofline_mcp.fix.auto import startable
from roofline_mcp.fix.fix import Fix
from roofline_mcp.models.detection import Detection, Picked
from roofline_mcp.models.remarks import WHERE_TO_GET_A_TEMPLATE
from roofline_mcp.models.suitable import Shortlist, Suitable, needs_no_parser, suitable_parsers
from roofline_mcp.vocabulary import Basis, Engine, Front

_MOST_OTHER_ENGINES = 3


def recommend(detection: Detection, registry: Registry) -> Fix:
    if detection.other_purpose:
        return without_chat(registry, f"{detection.model} seems to be {detection.other_purpose}")
    by_way_of_choosing = {"named": _with_named_parsers, "template": _with_template, "built_in": _with_built_in_parser}
    return by_way_of_choosing[known_engine(registry.engine).parsers.chosen](detection, registry)


def without_chat(registry: Registry, reason: str) -> Fix:
    why = f"{reason}, so it gets no chat parser."
    return Fix(registry, confidence="inferred", why=why, no_chat=why)


def _with_named_parsers(detection: Detection, registry: Registry) -> Fix:
    engine, suitable = known_engine(registry.front), suitable_parsers(detection, registry)
    tool, reasoning, advice = suitable.tool, suitable.reasoning, suitable.advice
    # An engine with this flag takes the first of a model's templates, where others pick the one for tools.
    takes_first_template = "chat_template_name" in engine.options
    picked = detection.picked.get(engine.name)
    settings = ParserSettings(**engine.parsers.settings) | ParserSettings(
        tool_parser=picked.name if picked and picked.name in tool.names else tool.best,
        reasoning_parser=reasoning.best,
        # Such a mode comes with its parser, and an engine that lacks it refuses to start.
        tokenizer_mode=advice.tokenizer_mode if tool.best and tool.best == advice.tool else None,
        chat_template_name=detection.template.listed_as if detection.template and takes_first_template else None,
    )
    if reasoning.best and detection.reasoning:
        settings |= _markers(detection.reasoning, engine)
    warnings = detection.warnings
    if caveat := engine.parsers.advice.get("caveat"):
        warnings += (caveat,)
    if advice.template and not suitable.replacement_template:
        warnings += (f"{title_of(engine.name)}'s docs serve this family with {advice.template} from its repository.",)
    fix = Fix(
        registry,
        settings,
        _confidence(detection, engine.front, tool, reasoning),
        why=" ".join((*reasons(detection, suitable, registry), *_of_its_own_choice(engine, picked, tool))),
        picked=picked,
        candidates={"tool": tool.names, "reasoning": reasoning.names},
        call_format=suitable.call_format,
        replacement_template=suitable.replacement_template if tool.best else None,
        upgrades=tuple(filter(None, (tool.upgrade, reasoning.upgrade))),
        warnings=warnings,
    )
    return startable(replace(fix, needs=(*fix.upgrades, *other_needs(fix, suitable.call_format, detection))), None)


def _of_its_own_choice(engine: KnownEngine, picked: Picked | None, tool: Shortlist) -> Iterator[str]:
    """What an engine that takes its tool parser from the model's files makes of these."""
    if not engine.parsers.picks_from_files:
        return
    option = engine.options["tool_parser"]
    if picked and picked.name in tool.names:
        place = f"`{option.flag}` in {option.file}" if picked.is_named else "the model's template and tokens"
        yield f"{engine.title} takes `{picked.name}` from {place}, so no parser needs setting."
    elif tool.best:
        if picked is None:
            yield f"{engine.title} may pick it by itself, which only the model's files can show."
        else:
            yield f"As the model's files are, {engine.title} takes {f'`{picked.name}`' if picked.name else 'none'}."
        yield engine.parsers.advice["names"]
    yield engine.parsers.advice["why"]


def _markers(style_id: str, engine: KnownEngine) -> ParserSettings:
    """For an engine that is told the markers, unless they are those that it looks for by itself."""
    style = formats.reasoning_style(style_id)
    is_usual = any(each.setting == "thinking_opens" and style.opens in each.values for each in engine.parsers.defaults)
    if is_usual or "thinking_opens" not in engine.options:
        return ParserSettings()
    return ParserSettings(thinking_opens=style.opens.strip(), thinking_closes=style.closes.strip())


def _confidence(detection: Detection, engine: Front, tool: Shortlist, reasoning: Shortlist) -> Basis:
    if not tool.as_wanted:
        return "inferred" if tool.best else "unknown"
    is_documented = detection.family and engine in families.family(detection.family).documented_for
    # The docs give such a family a tool parser, so they are no ground for leaving it out.
    goes_without = detection.call_format and not tool.best
    if detection.confidence == "documented" and (goes_without or not (is_documented and reasoning.as_wanted)):
        return "inferred"
    return detection.confidence


def _with_template(detection: Detection, registry: Registry) -> Fix:
    parsers = known_engine(registry.engine).parsers
    settings, why = ParserSettings(**parsers.settings), parsers.advice["why"]
    if detection.reasoning:
        settings, why = replace(settings, **parsers.thinking_settings), f"{why} {parsers.advice['why_thinking']}"
    has_no_template = not (detection.template or detection.template_error or detection.source in ("name", "server"))
    needs_template = has_no_template or detection.shows_tools is False or detection.keeps_calls is False
    return Fix(
        registry,
        settings,
        # It needs no catalog entry for the format, only a template that writes calls.
        "inferred" if detection.confidence == "unknown" and detection.keeps_calls else detection.confidence,
        why,
        needs=(f"{parsers.advice['template']} {WHERE_TO_GET_A_TEMPLATE}",) if needs_template else (),
        warnings=detection.warnings,
    )


def _with_built_in_parser(detection: Detection, registry: Registry) -> Fix:
    advice, is_served = known_engine(registry.engine).parsers.advice, detection.source == "server"
    needs = []
    # A tag such as `qwen3:8b` is a build of the engine's own library, which comes with its template.
    is_packaged = detection.source == "name" and re.fullmatch(r"[\w.-]+:[\w.-]+", detection.model)
    since = known_engine(registry.engine).parsers.own_template_since
    uses_its_template = is_served or (since and is_before(registry.asked, since) is False)
    if "copy_template" not in advice:
        # It uses the template in the model's files.
        needs += [advice["template"]] if False in (detection.shows_tools, detection.keeps_calls) else []
    elif not (is_packaged or (uses_its_template and detection.shows_tools)):
        needs.append(advice["template"].format(step=_packaging_step(detection, registry.engine)))
    trained = None if is_served else detection.context_tokens
    context = min(trained or AGENT_CONTEXT, AGENT_CONTEXT)
    if not is_served or (detection.context_tokens or 0) < context:
        needs.append(advice["context"].format(tokens=context))
    confidence: Basis = "unknown" if detection.confidence == "unknown" else "inferred"
    return Fix(registry, confidence=confidence, why=advice["why"], needs=tuple(needs), warnings=detection.warnings)


def _packaging_step(detection: Detection, engine: Engine) -> str:
    advice = known_engine(engine).parsers.advice
    built_in = families.family(detection.family).advice.get(engine) if detection.family else None
    if built_in:
        return advice["name_parser"].format(renderer=built_in.renderer, parser=built_in.parser)
    marker = formats.call_format(detection.call_format).marker if detection.call_format else None
    return advice["copy_template"] + (f", which must write calls with `{marker}`" if marker else "")


def reasons(detection: Detection, suitable: Suitable, registry: Registry) -> Iterator[str]:
    call_format, tool, reasoning = suitable.call_format, suitable.tool, suitable.reasoning
    if detection.family:
        family = families.family(detection.family)
        is_cited = detection.confidence == "documented" and registry.engine in family.documented_for
        yield f"The family is {family.title} (source: {family.source})." if is_cited else f"It fits {family.title}."
    if call_format and not tool.best and needs_no_parser(detection, registry.engine, "tool"):
        yield f"Calls are written as {formats.call_format(call_format).title}, which {registry.title} reads by itself."
    elif call_format:
        reader = f"`{tool.best}`" if tool.best else "no parser"
        title = formats.call_format(call_format).title
        reading = f"{registry.title} reads by itself" if tool.best == AUTO else f"{reader} reads in {registry.title}"
        yield f"Calls are written as {title}, which {reading}."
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
        if reasoning.best == AUTO:
            yield f"It moves thinking ({title}) out of `content` with no flag."
        elif reasoning.best:
            parser = "Its reasoning parser" if reasoning.best == "true" else f"`{reasoning.best}`"
            yield f"{parser} moves thinking ({title}) out of `content`; leave it off only to keep raw text."
        elif not needs_no_parser(detection, registry.engine, "reasoning"):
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
    if call_format is None or needs_no_parser(detection, fix.engine, "tool"):
        return
    markup = formats.call_format(call_format)
    if not fix.parser("tool"):
        yield _elsewhere(markup, fix)
    elif package := markup.readers(fix.front).package:
        yield f"Install the `{package}` package beside {title}."


def _elsewhere(markup: CallFormat, fix: Fix) -> str:
    """Where a format is read that has no parser here."""
    if markup.plugin_for:
        plugin = f"The model's repository has a parser plugin for {title_of(markup.plugin_for)}"
        if markup.plugin_for != fix.front:
            return f"{plugin}, so serve it with that."
        return f"{plugin}: load it with {known_engine(fix.front).options['tool_parser_plugin'].flag}."
    # It can leave the parsing to the engine behind it.
    behind = (fix.engine,) if fix.registry.front_end else python_engines()
    is_read_behind = any(markup.readers(each).names for each in behind)
    # A release that is too old for the parser may be too old for that as well.
    needs_upgrade = not fix.registry.front_end and markup.readers(fix.engine).names
    if (advice := fix.registry.parsers.advice.get("no_parser")) and is_read_behind and not needs_upgrade:
        return advice
    return _other_engines(markup, fix.engine)


def _other_engines(markup: CallFormat, engine: Engine) -> str:
    others = [known for known in known_engines() if known.name != engine]
    named = [f"{known.title} (`{names[0]}`)" for known in others if (names := markup.readers(known.name).names)]
    named = named[:_MOST_OTHER_ENGINES]
    built = [
        f"{known.title}, which builds a parser from the template"
        for known in others
        if known.parsers.chosen == "template"
    ]
    return f"Serve it with {' or '.join([*named, *built])}."
