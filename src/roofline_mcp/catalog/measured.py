"""Which samples each format's parsers fail, release by release, as the maintainer's command measured it."""

import functools
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from roofline_mcp import files
from roofline_mcp.catalog.limits import BURSTS, Limit
from roofline_mcp.catalog.location import RESOURCES
from roofline_mcp.catalog.registry import new_spellings
from roofline_mcp.catalog.versions import release_order
from roofline_mcp.vocabulary import Engine

MEASURED_DATA = RESOURCES / "proof" / "measured.json"
_SOURCE = "Each release's own parsers, run by `python -m roofline_mcp.maintenance --measure`."
# By parser. One that the release lacks, or that could not be tried, is left out.
Results = Mapping[str, tuple[Limit, ...]]


@dataclass
class Measurements:
    """Those of one format on one engine."""

    # Of the samples and the parsers' names. When it changes, the measurements are out of date.
    fingerprint: str = ""
    by_release: dict[str, Results] = field(default_factory=dict)


@dataclass(frozen=True)
class Span:
    """Releases in a row in which a parser fails one sample."""

    limit: Limit
    first: str
    last: str


class History:
    """One parser's results on one format, under whichever name each release has for it."""

    def __init__(self, engine: Engine, call_format: str, parser: str) -> None:
        renames = new_spellings(engine, "tool").items()
        names = [parser, *(name for rename in renames if parser in rename for name in rename)]
        self._limits: dict[str, tuple[Limit, ...]] = {}
        for release, results in measurements(engine, call_format).by_release.items():
            if name := next((name for name in names if name in results), None):
                self._limits[release] = results[name]

    @property
    def newest(self) -> str | None:
        return next(reversed(self._limits), None)

    def upgrade_from(self, release: str) -> str | None:
        """The first later release that mends all that can be mended here, and has no fault that is mended later."""
        mended_in = [limit.fixed_in for limit in self.limits(release) or () if limit.fixed_in and not limit.is_rare]
        if not (mended_in and self.newest):
            return None
        earliest, lasting = max(map(release_order, mended_in)), self.faults(self.newest)
        return next(each for each in self._limits if release_order(each) >= earliest and self.faults(each) <= lasting)

    def limits(self, release: str) -> tuple[Limit, ...] | None:
        """What the parser gets wrong in a release. None if the parser was not measured in that release."""
        found = self._limits.get(release)
        return None if found is None else tuple(self.dated(limit, release) for limit in found)

    def dated(self, limit: Limit, release: str) -> Limit:
        """The limit with the releases around this one that do not have it, if the measurements have it here."""
        if not self._fails(release, limit):
            return limit
        releases = list(self._limits)
        failing = [place for place, each in enumerate(releases) if self._fails(each, limit)]
        # Nobody is sent back to other faults, unless only speculative decoding meets them.
        bearable = self.faults(release) | {BURSTS}
        earlier = releases[: releases.index(release)]
        passing_before = [each for each in earlier if not self._fails(each, limit) and self.faults(each) <= bearable]
        # A release between two that fail is no place to send anybody who may upgrade again.
        fixed_in = next(iter(releases[failing[-1] + 1 :]), None)
        return replace(limit, fixed_in=fixed_in, worked_in=next(reversed(passing_before), None))

    def spans(self) -> list[Span]:
        """Those of the limits that ordinary traffic meets, by their first release."""
        spans: dict[tuple[str, str], Span] = {}
        # By sample, the release since which it has failed without a break.
        failing_since: dict[str, str] = {}
        for release, limits in self._limits.items():
            ordinary = [limit for limit in limits if not limit.is_rare]
            failing_since = {limit.sample: failing_since.get(limit.sample, release) for limit in ordinary}
            for limit in ordinary:
                first = failing_since[limit.sample]
                spans[limit.sample, first] = Span(limit, first, last=release)
        return list(spans.values())

    def releases_of(self, span: Span) -> str:
        if span.last == self.newest:
            return "throughout" if span.first == next(iter(self._limits)) else f"from {span.first} on"
        if span.first == span.last:
            return f"in {span.first}"
        return f"up to {span.last}" if span.first == next(iter(self._limits)) else f"in {span.first} to {span.last}"

    def faults(self, release: str) -> set[str]:
        """The ordinary samples that fail in a release that was measured."""
        return {limit.sample for limit in self._limits[release] if not limit.is_rare}

    def _fails(self, release: str, limit: Limit) -> bool:
        # A parser that goes from losing a call to dropping the text beside it has been mended.
        alike = (each for each in self._limits.get(release, ()) if each.sample == limit.sample)
        return any(limit.is_rare or not each.is_rare for each in alike)


@functools.cache
def measurements(engine: Engine, call_format: str) -> Measurements:
    """Oldest release first. The file has an entry only where a parser's results differ from the release before."""
    of_engine = _stored().get(engine, {"releases": "", "formats": {}})
    if (stored := of_engine["formats"].get(call_format)) is None:
        return Measurements()
    measured, results = Measurements(stored["fingerprint"]), dict[str, tuple[Limit, ...]]()
    for release in of_engine["releases"].split():
        changed = {parser: changes[release] for parser, changes in stored["parsers"].items() if release in changes}
        results = {parser: limits for parser, limits in results.items() if parser not in changed}
        results |= {parser: _read_limits(text) for parser, text in changed.items() if text is not None}
        if release not in stored.get("pending", ()):
            measured.by_release[release] = results
    return measured


def record_measurements(engine: Engine, formats: Mapping[str, Measurements]) -> None:
    """Replace what is stored for this engine."""
    releases = sorted({release for each in formats.values() for release in each.by_release}, key=release_order)
    of_engine = {
        "releases": " ".join(releases),
        "formats": {name: dict(_as_stored(each, releases)) for name, each in sorted(formats.items())},
    }
    data = {"source": _SOURCE, "engines": _stored() | {engine: of_engine}}
    files.write_atomically(MEASURED_DATA, json.dumps(data, indent=1).encode() + b"\n")
    forget_measurements()


def forget_measurements() -> None:
    _stored.cache_clear()
    measurements.cache_clear()


@functools.cache
def _stored() -> dict[str, Any]:
    return dict(json.loads(MEASURED_DATA.read_bytes())["engines"])


def _as_stored(measured: Measurements, releases: Sequence[str]) -> Iterator[tuple[str, Any]]:
    yield "fingerprint", measured.fingerprint
    if pending := [release for release in releases if release not in measured.by_release]:
        yield "pending", pending
    changes: dict[str, dict[str, str | None]] = {}
    before: Results = {}
    for release in sorted(measured.by_release, key=release_order):
        results = measured.by_release[release]
        for parser in sorted({*before, *results}):
            if results.get(parser) != before.get(parser):
                changes.setdefault(parser, {})[release] = _spelt(results[parser]) if parser in results else None
        before = results
    yield "parsers", changes


def _spelt(limits: Sequence[Limit]) -> str:
    """Such as `edge_space:stripped no_arguments:broken:streamed`."""
    return " ".join(":".join(filter(None, (limit.sample, limit.damage, limit.only))) for limit in limits)


def _read_limits(text: str) -> tuple[Limit, ...]:
    parts: list[list[Any]] = [word.split(":") for word in text.split()]
    return tuple(Limit(*each) for each in parts)
