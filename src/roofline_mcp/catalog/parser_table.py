"""The catalog as a Markdown page: the `roofline://parsers` resources, and docs/parsers.md."""

from collections.abc import Iterable, Sequence
from typing import get_args

from roofline_mcp.catalog import formats
from roofline_mcp.catalog.engines import known_engine, title_of
from roofline_mcp.catalog.families import Advice, Family, families
from roofline_mcp.catalog.formats import Markup
from roofline_mcp.catalog.registry import every_name, known_releases, new_spellings, registry_for, releases_with
from roofline_mcp.vocabulary import KINDS, Engine, Kind

_NONE = "–"
_INTRODUCTION = (
    "Generated from the catalog by `python -m roofline_mcp.maintenance`. A model's own template counts for more than "
    "its family's row: `recommend_parsers` reads it, and spells the names for any release."
)


def parser_table(engine: Engine | None = None) -> str:
    """For one engine, or for all."""
    engines = [engine] if engine else list(get_args(Engine))
    sections = [
        f"# Parsers for {title_of(engine)}" if engine else "# Parsers",
        _INTRODUCTION,
        _table(
            ["Engine", "How to set them"],
            ([registry_for(each).title, known_engine(each).parsers.how_to_set] for each in engines),
        ),
    ]
    if named := [each for each in engines if registry_for(each).tool_parsers]:
        sections += [*_families(named), *_call_formats(named), *_reasoning_styles(named), *_retired_names(named)]
    return "\n\n".join(sections) + "\n"


def _families(engines: Sequence[Engine]) -> list[str]:
    rows = ([family.title, *(_family_cell(family, engine) for engine in engines)] for family in families())
    return [
        "## By family",
        f"Tool parser / reasoning parser, in the newest release. {_NONE} means that there is none to set.",
        _table(["Family", *_titles(engines)], sorted(rows, key=lambda row: row[0].lower())),
    ]


def _family_cell(family: Family, engine: Engine) -> str:
    advice, registry = family.advice.get(engine, Advice()), registry_for(engine)
    tools = formats.call_format(family.call_format).readers(engine).all if family.call_format else ()
    styles = formats.reasoning_style(family.reasoning).readers(engine).all if family.reasoning else ()
    cell = _first_valid((advice.tool, *tools), registry.tool_parsers)
    if registry.reasoning_parsers:
        cell += f" / {_first_valid((advice.reasoning, *styles), registry.reasoning_parsers)}"
    if advice.tokenizer_mode:
        cell += f", `--tokenizer-mode {advice.tokenizer_mode}`"
    return cell + (f", template `{advice.template}` from its repository" if advice.template else "")


def _first_valid(names: Iterable[str | None], valid: frozenset[str]) -> str:
    return next((f"`{name}`" for name in names if name in valid), _NONE)


def _call_formats(engines: Sequence[Engine]) -> list[str]:
    rows = (
        [known.title, _code(known.marker), *(_readers(known, engine, "tool") for engine in engines)]
        for known in formats.call_formats()
    )
    described = [(engine, known_engine(engine).parsers.described_by_tokenizer) for engine in engines]
    formless = " and ".join(f"{title_of(engine)}'s `{name}`" for engine, name in described if name)
    return [
        "## By call format",
        "The preferred parser comes first. In brackets: the releases that have it, if not all do."
        + (
            f" Not listed: {formless}, for models whose tokenizer config has a `response_template`." if formless else ""
        ),
        _table(["Format", "Opens with", *_titles(engines)], sorted(rows, key=lambda row: row[0].lower())),
    ]


def _reasoning_styles(engines: Sequence[Engine]) -> list[str]:
    engines = [engine for engine in engines if registry_for(engine).reasoning_parsers]
    rows = (
        [_code(style.opens), _code(style.closes), *(_readers(style, engine, "reasoning") for engine in engines)]
        for style in formats.reasoning_styles()
    )
    return ["## By thinking markers", _table(["Opens", "Closes", *_titles(engines)], rows)] if engines else []


def _readers(markup: Markup, engine: Engine, kind: Kind) -> str:
    return ", ".join(f"`{name}`{_span(engine, kind, name)}" for name in markup.readers(engine).all) or _NONE


def _span(engine: Engine, kind: Kind, name: str) -> str:
    releases, having = known_releases(engine), releases_with(engine, kind, name)
    if having == releases:
        return ""
    return f" (from {having[0]})" if having[-1] == releases[-1] else f" ({having[0]} to {having[-1]})"


def _retired_names(engines: Sequence[Engine]) -> list[str]:
    rows = [
        [
            title_of(engine),
            kind,
            f"`{name}`",
            releases_with(engine, kind, name)[-1],
            _first_valid([new_spellings(engine, kind).get(name)], registry_for(engine).names(kind)),
        ]
        for engine in engines
        for kind in KINDS
        for name in sorted(every_name(engine, kind) - registry_for(engine).names(kind))
    ]
    return ["## Names that are gone", _table(["Engine", "Kind", "Name", "Last in", "Now"], rows)] if rows else []


def _titles(engines: Sequence[Engine]) -> list[str]:
    return [title_of(engine) for engine in engines]


def _code(marker: str) -> str:
    text = marker.strip().replace("\n", "\\n")
    return f"`` {text} ``" if "`" in text else f"`{text}`"


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = (header, ["---"] * len(header), *rows)
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines)
