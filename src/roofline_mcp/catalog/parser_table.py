"""The catalog as a Markdown page: the `roofline://parsers` resources, and docs/parsers.md."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from roofline_mcp.catalog import formats
from roofline_mcp.catalog.engines import known_engine, known_engines, title_of
from roofline_mcp.catalog.families import Advice, Family, families
from roofline_mcp.catalog.formats import Markup
from roofline_mcp.catalog.location import render_page
from roofline_mcp.catalog.measured import History
from roofline_mcp.catalog.registry import every_name, known_releases, new_spellings, registry_for, releases_with
from roofline_mcp.vocabulary import KINDS, Engine, Kind

_NONE = "–"
_MOST_SAMPLES = 4


def parser_table(engine: Engine | None = None) -> str:
    """For one engine, or for all."""
    engines = [known_engine(engine)] if engine else known_engines()
    return render_page(
        "parsers",
        lambda cell: cell.replace("|", "\\|"),
        engines=engines,
        named=[each for each in engines if registry_for(each.name).tool_parsers],
        thinking=[each for each in engines if registry_for(each.name).reasoning_parsers],
        families=families(),
        call_formats=formats.call_formats(),
        styles=formats.reasoning_styles(),
        retired=[row for each in engines for row in _retired_names(each.name)],
        measured=[each for each in engines if each.package],
        faults=_faults,
        registry_for=registry_for,
        family_cell=_family_cell,
        readers=_readers,
        code=_code,
    )


def _family_cell(family: Family, engine: Engine) -> str:
    advice, registry = family.advice.get(engine, Advice()), registry_for(engine)
    tools = _for_family(family, formats.call_format(family.call_format), engine) if family.call_format else ()
    styles = _for_family(family, formats.reasoning_style(family.reasoning), engine) if family.reasoning else ()
    cell = _first_valid((advice.tool, *tools), registry.tool_parsers)
    if registry.reasoning_parsers:
        cell += f" / {_first_valid((advice.reasoning, *styles), registry.reasoning_parsers)}"
    if advice.tokenizer_mode:
        cell += f", `--tokenizer-mode {advice.tokenizer_mode}`"
    return cell + (f", template `{advice.template}` from its repository" if advice.template else "")


def _for_family(family: Family, markup: Markup, engine: Engine) -> tuple[str | None, ...]:
    readers = markup.readers(engine)
    return readers.by_family.get(family.id), *readers.all


def _first_valid(names: Iterable[str | None], valid: frozenset[str]) -> str:
    return next((f"`{name}`" for name in names if name in valid), _NONE)


def _readers(markup: Markup, engine: Engine) -> str:
    return ", ".join(f"`{name}`{_span(engine, markup.kind, name)}" for name in markup.readers(engine).all) or _NONE


def _faults(call_format: Markup, engine: Engine) -> str:
    """Those of the preferred parser that was measured, by the releases that have them. Empty if it has none."""
    histories = ((name, History(engine, call_format.id, name)) for name in call_format.readers(engine).names)
    if not (measured := [(name, history) for name, history in histories if history.newest]):
        return ""
    (parser, history), by_releases = measured[0], defaultdict(list)
    for span in history.spans():
        by_releases[history.releases_of(span)].append(span.limit.sample)
    listed = [
        f"{', '.join(samples) if len(samples) <= _MOST_SAMPLES else f'{len(samples)} samples'} {releases}"
        for releases, samples in by_releases.items()
    ]
    return f"`{parser}`: {'; '.join(listed)}" if listed else ""


def _span(engine: Engine, kind: Kind, name: str) -> str:
    releases, having = known_releases(engine), releases_with(engine, kind, name)
    if having == releases:
        return ""
    return f" (from {having[0]})" if having[-1] == releases[-1] else f" ({having[0]} to {having[-1]})"


def _retired_names(engine: Engine) -> Iterator[tuple[str, ...]]:
    for kind in KINDS:
        valid = registry_for(engine).names(kind)
        for name in sorted(every_name(engine, kind) - valid):
            successor = _first_valid([new_spellings(engine, kind).get(name)], valid)
            yield title_of(engine), kind, name, releases_with(engine, kind, name)[-1], successor


def _code(marker: str) -> str:
    text = marker.strip().replace("\n", "\\n")
    return f"`` {text} ``" if "`" in text else f"`{text}`"
