"""Brings the parsers' names and limits up to date with the engines' releases: `python -m roofline_mcp.maintenance`."""

import functools
import itertools

import anyio
import click

from roofline_mcp.catalog import registry
from roofline_mcp.catalog.engines import known_engine, python_engines
from roofline_mcp.catalog.location import RESOURCES
from roofline_mcp.catalog.parser_table import parser_table
from roofline_mcp.catalog.registry import Names
from roofline_mcp.catalog.versions import release_order
from roofline_mcp.engines import releases
from roofline_mcp.errors import RooflineError
from roofline_mcp.proof.installed import read_names
from roofline_mcp.proof.measure import measure_releases
from roofline_mcp.vocabulary import KINDS, Engine

PARSERS_PAGE = RESOURCES.parent / "docs" / "parsers.md"


@click.command()
@click.option("--all", "read_all", is_flag=True, help="Also read or measure again the releases that are recorded.")
@click.option("--offline", is_flag=True, help="Look for no new release.")
@click.option("--measure", is_flag=True, help="Also run the samples through the parsers of each release not measured.")
def main(read_all: bool, offline: bool, measure: bool) -> None:
    """Record the parser names of the engines' new releases, write docs/parsers.md, and list the names that the
    catalog does not account for and the releases that could not be measured. Exits with 1 if there are any."""
    if not PARSERS_PAGE.parent.is_dir():
        raise click.UsageError("This command rewrites the project's own files. Run it from a checkout.")
    if not offline:
        try:
            registry.record_releases({engine: _names_by_release(engine, read_all) for engine in python_engines()})
        except RooflineError as error:
            raise click.UsageError(f"{error} Nothing was changed.") from None
    problems = unaccounted_names()
    for engine in python_engines() if measure else ():
        problems += anyio.run(measure_releases, engine, functools.partial(click.echo, err=True), read_all)
    PARSERS_PAGE.write_text(parser_table(), encoding="utf-8")
    click.echo("\n".join(problems) or "The catalog accounts for every parser name.")
    raise SystemExit(1 if problems else 0)


def unaccounted_names() -> list[str]:
    """A line for each name, in any recorded release, that is neither in the catalog nor an old spelling."""
    lines = []
    for engine, kind in itertools.product(python_engines(), KINDS):
        known = {*registry.described_names(engine, kind), *registry.new_spellings(engine, kind)}
        for name in sorted(registry.every_name(engine, kind) - known):
            since = registry.releases_with(engine, kind, name)[0]
            lines.append(f"Not in the catalog: {engine} {kind} parser `{name}`, since {since}.")
    return lines


def _names_by_release(engine: Engine, read_all: bool) -> dict[str, Names]:
    recorded = dict(registry.names_by_release(engine))
    package = known_engine(engine).package
    assert package
    oldest = release_order(package.first_covered)
    for release in releases.published_releases(engine):
        if release_order(release) >= oldest and (read_all or release not in recorded):
            click.echo(f"Reading {engine} {release}.", err=True)
            recorded[release] = _read_release(engine, release)
    return recorded


def _read_release(engine: Engine, release: str) -> Names:
    package = releases.release_source(engine, release) / engine
    names = {kind: read_names(package, engine, kind) for kind in KINDS}
    if not all(names.values()):
        raise RooflineError(f"{package} keeps its parser names in a new place.", "Add that place to the engine's file.")
    return names


if __name__ == "__main__":
    main()
