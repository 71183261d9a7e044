"""The parsers that read one format or style, in one release of an engine."""

from dataclasses import dataclass

from roofline_mcp.catalog.engines import title_of
from roofline_mcp.catalog.formats import Markup
from roofline_mcp.catalog.registry import Registry, known_releases, releases_with, replacement_for
from roofline_mcp.vocabulary import Kind


@dataclass(frozen=True)
class Shortlist:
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
    engine, kind, valid = registry.engine, markup.kind, registry.names(markup.kind)
    preferred = markup.readers(engine).names
    if not preferred:
        return Shortlist(as_wanted=False)
    wanted = wanted or preferred[0]
    spelled = wanted if wanted in valid else replacement_for(engine, kind, wanted, registry.version)
    aliases = markup.readers(engine).aliases if preferred[0] in valid else ()
    candidates = tuple(name for name in dict.fromkeys((spelled, *preferred, *aliases)) if name and name in valid)
    if spelled in candidates:
        return Shortlist(candidates)
    return Shortlist(candidates, as_wanted=False, upgrade=_upgrade(wanted, kind, registry))


def _upgrade(wanted: str, kind: Kind, registry: Registry) -> str | None:
    releases, title = releases_with(registry.engine, kind, wanted), title_of(registry.engine)
    if not releases:
        return None
    if releases[-1] != known_releases(registry.engine)[-1]:
        return f"The {kind} parser `{wanted}` is only in {title} {releases[0]} to {releases[-1]}."
    return f"{registry.title} lacks the {kind} parser `{wanted}`: upgrade to {title} {releases[0]} or later."
