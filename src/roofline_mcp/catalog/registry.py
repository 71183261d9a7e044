"""The parser names that each release of an engine accepts."""

import functools
import json
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Literal

from roofline_mcp import files
from roofline_mcp.catalog.engine_parsers import Parsers, Readers
from roofline_mcp.catalog.engines import known_engine, title_of
from roofline_mcp.catalog.location import RESOURCES
from roofline_mcp.catalog.versions import Version, is_before, is_in_range, read_version, release_order
from roofline_mcp.text import bare_name, did_you_mean, excerpt
from roofline_mcp.vocabulary import KINDS, Engine, Front, FrontEndName, Kind

# In place of a parser's name, it has the engine choose one.
AUTO = "auto"
Fit = Literal["exact", "near", "unknown"]
Names = Mapping[Kind, frozenset[str]]
# Generated from the engines' releases by `python -m roofline_mcp.maintenance`.
RELEASE_DATA = RESOURCES / "registries.json"


@dataclass(frozen=True)
class Registry:
    """The parser names of one release. Both sets are empty for an engine that takes no names."""

    engine: Engine
    # The release that the names were read from. None where names do not depend on it.
    version: str | None
    tool_parsers: frozenset[str]
    reasoning_parsers: frozenset[str]
    source: Literal["catalog", "installed"] = "catalog"
    # A sentence for the user, when `version` may have other names than the release that was asked for.
    caveat: str | None = None
    # `near` is a release that the catalog lacks, a preview or someone's own build. `unknown` has the newest names.
    fit: Fit = "exact"
    # The release as it was given, where names do not depend on it.
    asked: str | None = None
    # Where the names are not the engine's own.
    front_end: FrontEndName | None = None

    @property
    def front(self) -> Front:
        return self.front_end or self.engine

    @property
    def parsers(self) -> Parsers:
        """What is known of the parsers, as it holds for this release."""
        return known_engine(self.front).as_of(self.version or self.asked).parsers

    def readers(self, kind: Kind, markup: str) -> Readers:
        return self.parsers.by_markup(kind).get(markup, Readers())

    def markups_read_by(self, kind: Kind, name: str) -> frozenset[str]:
        """The ids of the formats or styles that a parser reads in this release. An unknown name reads none."""
        return self.parsers.markups_read_by(kind, name)

    def pick(
        self,
        kind: Kind,
        model: str | None = None,
        *,
        family: str | None = None,
        template: str = "",
        tokens: Collection[str] = (),
    ) -> str | None:
        """The parser that this release is known to take by itself. `model` is a name or a path."""
        for pick in self.parsers.picks.get(kind, ()):
            is_in_release = pick.name in self.names(kind) and is_in_range(self.version, pick.since, pick.until)
            if is_in_release and pick.fits(model, family, template, tokens):
                return pick.name
        return None

    def names(self, kind: Kind) -> frozenset[str]:
        return self.tool_parsers if kind == "tool" else self.reasoning_parsers

    @property
    def title(self) -> str:
        return f"{title_of(self.front)} {self.version or ''}".strip()


@functools.cache
def names_by_release(engine: Front) -> Mapping[str, Names]:
    """Oldest first. The file lists what each release added and removed."""
    changes = known_engine(engine).parsers.releases or json.loads(RELEASE_DATA.read_bytes())["engines"].get(engine, {})
    if changes and (front_end := known_engine(engine).front_end) and not front_end.has_own_releases:
        # It comes with each of its engine's releases from its first on, whether or not that changes a name.
        shipped = [each for each in known_releases(front_end.engine) if not is_before(each, next(iter(changes)))]
        changes = {release: changes.get(release, {}) for release in shipped}
    releases, names = {}, dict.fromkeys(KINDS, frozenset[str]())
    for release, change in changes.items():
        names = {
            kind: names[kind].union(change.get(f"{kind}_added", ())).difference(change.get(f"{kind}_removed", ()))
            for kind in KINDS
        }
        releases[release] = names
    return releases


def record_releases(engines: Mapping[Engine, Mapping[str, Names]]) -> None:
    """Rewrite the file that `names_by_release` reads."""
    data = {
        "source": "The registries in each release's wheel, read by `python -m roofline_mcp.maintenance`.",
        "engines": {engine: _changes(releases) for engine, releases in engines.items()},
    }
    files.write_atomically(RELEASE_DATA, json.dumps(data, indent=1).encode() + b"\n")
    names_by_release.cache_clear()


def known_releases(engine: Front) -> tuple[str, ...]:
    """Oldest first; empty for an engine whose names are not kept by release."""
    return tuple(names_by_release(engine))


def registry_for(engine: Front, version: str | None = None) -> Registry:
    """The names in the known release nearest to `version`, or in the newest if it is missing or not understood."""
    known, releases = known_engine(engine), names_by_release(engine)
    front_end = known.front_end.name if known.front_end else None
    if not releases:
        tool, reasoning = (described_names(engine, kind) for kind in KINDS)
        may_differ = known.parsers.known_names != "all" or (known.front_end and known.front_end.has_own_releases)
        fit: Fit = "near" if may_differ else "exact"
        return Registry(known.name, None, tool, reasoning, fit=fit, asked=version, front_end=front_end)
    release, fit, caveat = _nearest_release(engine, version)
    tool, reasoning = (releases[release][kind] for kind in KINDS)
    return Registry(known.name, release, tool, reasoning, caveat=caveat, fit=fit, front_end=front_end)


def release_named(engine: Front, typed: str | None) -> str | None:
    """The published release that stands for a version as typed. None if that cannot be told."""
    wanted = read_version(typed)
    if wanted is None:
        return registry_for(engine).version if (typed or "").strip().lower() in ("", "latest") else None
    if wanted.is_series or wanted.is_preview:
        nearest = registry_for(engine, typed)
        return None if nearest.caveat else nearest.version
    major, minor, patch, fourth, post = wanted.numbers
    return f"{major}.{minor}.{patch}" + (f".{fourth}" if fourth else "") + (f".post{post}" if post else "")


def releases_with(engine: Front, kind: Kind, name: str) -> tuple[str, ...]:
    """Oldest first."""
    return tuple(release for release, names in names_by_release(engine).items() if name in names[kind])


def is_in_most_releases(engine: Front, kind: Kind, name: str) -> bool:
    return 2 * len(releases_with(engine, kind, name)) > len(known_releases(engine))


def lacks(registry: Registry, kind: Kind, name: str) -> bool:
    """Whether the release is sure to refuse this name. A placeholder may stand for any."""
    if not re.fullmatch(r"[\w.-]+", name) or name_mistake(registry, kind, name) is None:
        return False
    is_only_the_engines = registry.front_end and name in every_name(registry.engine, kind)
    if is_only_the_engines and registry.parsers.known_names != "some":
        return True
    # A vendor's build may have names of its own, but hardly one of ours with other punctuation.
    return registry.fit == "exact" or bool(replacement_for(registry.front, kind, name, registry.version))


def every_name(engine: Front, kind: Kind) -> frozenset[str]:
    """The names of all known releases together."""
    by_release = (names[kind] for names in names_by_release(engine).values())
    return registry_for(engine).names(kind).union(*by_release)


def described_names(engine: Front, kind: Kind) -> frozenset[str]:
    """Every parser name that the engine's file explains."""
    parsers = known_engine(engine).parsers
    formless = (parsers.described_by_tokenizer, parsers.parses_nothing if kind == "tool" else None)
    return frozenset(filter(None, formless)).union(*(readers.all for readers in parsers.by_markup(kind).values()))


def new_spellings(engine: Front, kind: Kind) -> dict[str, str]:
    """The new name of each parser that was renamed, by its old one."""
    renames = known_engine(engine).parsers.renamed
    return {rename["old"]: rename["new"] for rename in renames if rename["kind"] == kind}


def replacement_for(engine: Front, kind: Kind, name: str, version: str | None = None) -> str | None:
    """How that release spells a name that it refuses: an earlier or later name, or one with other punctuation."""
    valid = registry_for(engine, version).names(kind)
    if name in valid:
        return None
    for old, new in new_spellings(engine, kind).items():
        if bare_name(name) in (bare_name(old), bare_name(new)):
            return next((spelling for spelling in (new, old) if spelling in valid), None)
    return next((spelling for spelling in sorted(valid) if bare_name(spelling) == bare_name(name)), None)


def _changes(releases: Mapping[str, Names]) -> dict[str, dict[str, list[str]]]:
    changes: dict[str, dict[str, list[str]]] = {}
    before: Names = dict.fromkeys(KINDS, frozenset())
    for release in sorted(releases, key=release_order):
        names = releases[release]
        added = {f"{kind}_added": names[kind] - before[kind] for kind in KINDS}
        removed = {f"{kind}_removed": before[kind] - names[kind] for kind in KINDS}
        changes[release] = {key: sorted(changed) for key, changed in (added | removed).items() if changed}
        before = names
    return changes


def _nearest_release(engine: Front, typed: str | None) -> tuple[str, Fit, str | None]:
    releases, wanted, title = known_releases(engine), read_version(typed), title_of(engine)
    oldest, newest = releases[0], releases[-1]
    # Vendors' images carry a year and month, and a build without git tags calls itself 0.0.0 or 0.1.dev1.
    if wanted is None or wanted.series[0] > release_order(newest)[0] + 9 or wanted.series <= (0, 1):
        unread = f"That version does not name a release of {title}, so these are the names in {newest}."
        return newest, "unknown", unread if typed and typed.strip().lower() not in ("", "latest") else None
    if wanted.series > release_order(newest)[:2]:
        # Red Hat's 3.4.0 is no release of the engine, whose own numbers do not leap so far.
        fit: Fit = "near" if wanted.series[0] <= release_order(newest)[0] + 1 else "unknown"
        return newest, fit, f"The catalog ends at {title} {newest}; a later release may have more parsers."
    earlier = [release for release in releases if _is_within(release, wanted)]
    if not earlier:
        return oldest, "near", f"The catalog starts at {title} {oldest}; an earlier release may lack these parsers."
    series = [release for release in releases if release_order(release)[:2] == wanted.series]
    if series and earlier[-1] not in series and not wanted.is_preview:
        return series[0], "exact", None
    return earlier[-1], "near" if wanted.is_preview else "exact", None


def _is_within(release: str, wanted: Version) -> bool:
    numbers = release_order(release)
    if wanted.is_series:
        return numbers[:2] <= wanted.series
    # A preview is only sure to have what the release before it had.
    return numbers < wanted.numbers if wanted.is_preview else numbers <= wanted.numbers


def name_mistake(registry: Registry, kind: Kind, name: str) -> tuple[str, str] | None:
    """The problem and the next step, if that release has no such parser. An unsure one may have any release's."""
    engine, names = registry.front, registry.names(kind)
    auto_since = known_engine(engine).parsers.auto_since
    has_auto = auto_since and release_order(registry.version or "") >= release_order(auto_since)
    possible = names if registry.fit == "exact" else every_name(engine, kind)
    # Where `auto` is the default, it takes a word to have no parser.
    is_off = registry.parsers.is_auto_by_default and name == registry.parsers.parses_nothing
    if name in possible or (name == AUTO and has_auto) or is_off:
        return None
    problem = f"{registry.title} has no {kind} parser `{excerpt(name, 60)}`"
    if not names:
        return f"{problem}: it takes no such name.", "Leave it out."
    if releases := releases_with(engine, kind, name):
        problem += f" (it is in {releases[0]} to {releases[-1]})" if releases[1:] else f" (it is in {releases[0]})"
    replacement = replacement_for(engine, kind, name, registry.version)
    return f"{problem}.", f"That release calls it `{replacement}`." if replacement else did_you_mean(name, names)
