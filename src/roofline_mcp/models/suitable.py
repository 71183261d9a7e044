"""Which of a release's parsers suit a detected model. Nothing here reads a file or a server."""

from dataclasses import dataclass, replace

from roofline_mcp.catalog import families, formats
from roofline_mcp.catalog.engine_parsers import Readers
from roofline_mcp.catalog.engines import known_engine, title_of
from roofline_mcp.catalog.families import Advice
from roofline_mcp.catalog.formats import Markup
from roofline_mcp.catalog.registry import AUTO, Registry, known_releases, registry_for, releases_with, replacement_for
from roofline_mcp.models.detection import Detection
from roofline_mcp.text import bare_name
from roofline_mcp.vocabulary import Engine, Kind


@dataclass(frozen=True)
class Shortlist:
    """The parsers that read one format or style, in one release."""

    # The best first. Empty when the release has no parser for it.
    names: tuple[str, ...] = ()
    # Whether the first is the one that was wanted, in whatever spelling.
    as_wanted: bool = True
    # How to get the one that was wanted.
    upgrade: str | None = None

    @property
    def best(self) -> str | None:
        return next(iter(self.names), None)


def shortlist(markup: Markup, registry: Registry, wanted: str | None) -> Shortlist:
    """The release's parsers for a markup. `wanted` is the documented one, where that is not the preferred one."""
    engine, kind, valid = registry.front, markup.kind, registry.names(markup.kind) | {AUTO}
    readers = registry.readers(kind, markup.id)
    preferred = readers.names
    if not preferred:
        return Shortlist(as_wanted=markup.readers(engine).is_automatic)
    wanted = wanted or preferred[0]
    spelled = wanted if wanted in valid else replacement_for(engine, kind, wanted, registry.version)
    aliases = readers.aliases if preferred[0] in valid else ()
    candidates = tuple(name for name in dict.fromkeys((spelled, *preferred, *aliases)) if name and name in valid)
    if spelled in candidates:
        return Shortlist(candidates)
    return Shortlist(candidates, as_wanted=False, upgrade=_upgrade(wanted, kind, registry))


def _upgrade(wanted: str, kind: Kind, registry: Registry) -> str | None:
    releases, title = releases_with(registry.front, kind, wanted), title_of(registry.engine)
    if not releases:
        return None
    if releases[-1] != known_releases(registry.front)[-1]:
        return f"The {kind} parser `{wanted}` is only in {title} {releases[0]} to {releases[-1]}."
    return f"{registry.title} lacks the {kind} parser `{wanted}`: upgrade to {title} {releases[0]} or later."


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
    if registry.front_end and call_format and not registry.readers("tool", call_format).names:
        # The engine's docs advise a template for a parser that this front end lacks.
        advice = replace(advice, template=None, tokenizer_mode=None)
        call_format, replacement = _format_in_effect(detection, advice, registry.engine)
    tool = _tool_parsers(call_format, detection, advice, registry)
    reasoning = _reasoning_parsers(detection, advice, registry)
    described = registry.parsers.described_by_tokenizer or ""
    if detection.response_template and detection.shows_tools and not tool.best and described in registry.tool_parsers:
        # It cannot be combined with another parser.
        tool = Shortlist((described,), as_wanted=False)
        reasoning = tool if detection.reasoning else Shortlist()
    return Suitable(tool, reasoning, advice, call_format, replacement)


def needs_no_parser(detection: Detection, engine: Engine, kind: Kind) -> bool:
    """Whether the engine reads this model's calls, or its thinking, with no parser named."""
    return _readers(detection, engine, kind).is_automatic


def wrong_auto_pick(detection: Detection, engine: Engine, kind: Kind) -> str | None:
    """The parser that `auto` is known to pick for this model, where that does not read it."""
    picked = registry_for(engine).pick(kind, family=detection.family)
    readers = _readers(detection, engine, kind).all
    return picked if readers and picked not in readers else None


def _readers(detection: Detection, engine: Engine, kind: Kind) -> Readers:
    markup = detection.call_format if kind == "tool" else detection.reasoning
    return known_engine(engine).parsers.by_markup(kind).get(markup or "", Readers())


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


def _tool_parsers(call_format: str | None, detection: Detection, advice: Advice, registry: Registry) -> Shortlist:
    if call_format is None:
        return Shortlist()
    markup = formats.call_format(call_format)
    readers = registry.readers("tool", call_format)
    return shortlist(markup, registry, _among(advice.tool, readers) or readers.by_family.get(detection.family or ""))


def _reasoning_parsers(detection: Detection, advice: Advice, registry: Registry) -> Shortlist:
    # vllm.rs has no flag for one.
    if detection.reasoning is None or not registry.reasoning_parsers:
        return Shortlist()
    style = formats.reasoning_style(detection.reasoning)
    readers, of_engine = registry.readers("reasoning", style.id), style.readers(registry.engine)
    if for_its_prompt := _for_its_prompt(readers, detection):
        return shortlist(style, registry, for_its_prompt)
    variable = next(iter(detection.thinking_switch or ()), "")
    # What the engine would be given breaks a tie between a front end's parsers for one style.
    usual = advice.reasoning if advice.reasoning in of_engine.all else of_engine.by_switch.get(variable)
    wishes = (usual or next(iter(of_engine.names), None), readers.by_switch.get(variable))
    return shortlist(style, registry, next(filter(None, (_among(wish, readers) for wish in wishes)), None))


def _among(name: str | None, readers: Readers) -> str | None:
    """The reader of that name, or of that name with other punctuation."""
    alike = (each for each in readers.names if name and bare_name(each) == bare_name(name))
    return name if name in readers.all else next(alike, None)


def _for_its_prompt(readers: Readers, detection: Detection) -> str | None:
    """Readers of the same markers differ in whether they take a reply to begin as thinking."""
    if readers.if_off_by_default and detection.thinking_on_switch and detection.thinks_by_default is False:
        return readers.if_off_by_default
    # A family's parser may take the prompt to open the thinking, which this template was seen not to do.
    is_ruled_out = readers.if_prompt_opens and detection.opens_thinking is False
    if not is_ruled_out and (of_its_family := readers.by_family.get(detection.family or "")):
        return of_its_family
    return readers.if_prompt_opens if detection.opens_thinking else None
