"""Faults that some releases of an engine, a client or a proxy are known to have, and what recognises each."""

import functools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, get_args

from roofline_mcp.catalog.causes import causes
from roofline_mcp.catalog.location import read_resources
from roofline_mcp.catalog.rules import Rule, build_rule
from roofline_mcp.catalog.versions import is_before, read_version
from roofline_mcp.vocabulary import Role

# Where a release lies: among those that have a bug, outside them, or nobody knows.
Standing = Literal["affected", "clear", "unknown"]

_RELEASE = re.compile(r"b\d{4,5}|\d+(?:\.\d+){2,3}(?:\.post\d+)?")
# What a build from source calls itself when it has no tag.
_UNTAGGED = re.compile(r"v?0\.0\.0\b|v?0\.1\.dev")


@dataclass(frozen=True)
class Bug:
    # The program's name in a stack, and its name in sentences.
    program: str
    title: str
    layer: Role
    # The causes that it shows as, the truest first.
    causes: tuple[str, ...]
    # One sentence on what the releases that have it do.
    what: str
    sources: tuple[str, ...]
    # The facts that must hold, and what its message weighs for the first cause.
    rule: Rule
    # The first release that has it, and the first that no longer does. Either may be unknown.
    since: str = ""
    fixed_in: str = ""
    # The address of the upstream issue or pull request.
    report: str = ""
    # One action, for those who cannot change the release.
    workaround: str = ""
    # The wordings of its message, as in a signature.
    says: tuple[str, ...] = ()
    # Releases without the bug print the message too, for other reasons.
    is_common_message: bool = False
    # It needs a model whose lower-case name has this pattern, or one of these parsers.
    model: str = ""
    parsers: tuple[str, ...] = ()

    @property
    def needs_release(self) -> bool:
        """Whether its signs are too common to name it on a release that is not known."""
        return self.is_common_message or not self.says

    def standing_of(self, typed: str | None) -> Standing:
        if not typed or _UNTAGGED.match(typed):
            return "unknown"
        version = read_version(typed)
        bounds = [bound for bound in (self.since, self.fixed_in) if bound]
        if is_before(typed, bounds[0]) is None:
            # A release where the range is in builds belongs to another count, of which the range says nothing.
            return "clear" if version else "unknown"
        if version and version.is_series and any(_splits(bound, version.series) for bound in bounds):
            return "unknown"
        is_early = self.since and is_before(typed, self.since)
        is_mended = self.fixed_in and not is_before(typed, self.fixed_in)
        return "clear" if is_early or is_mended else "affected"


def _splits(release: str, series: tuple[int, int]) -> bool:
    """Whether the series has releases both before this one and from it on."""
    version = read_version(release)
    return version is not None and version.series == series and any(version.numbers[2:])


@functools.cache
def bugs() -> tuple[Bug, ...]:
    return tuple(bug for program in read_resources("diagnosis/bugs") for bug in read_bugs(program))


def read_bugs(file: Mapping[str, Any]) -> list[Bug]:
    """The bugs in one program's file.

    Raises:
        ValueError: an entry names an unknown cause or fact, has no source or no readable range, or fits too much.
    """
    found = [_build(file["program"], file["title"], file["layer"], **entry) for entry in file["bug"]]
    for bug in found:
        if mistake := _mistake(bug):
            raise ValueError(f"The bug of {bug.title} `{bug.what}` {mistake}.")
    return found


def _build(
    program: str,
    title: str,
    layer: Role,
    *,
    causes: Sequence[str],
    what: str,
    sources: Sequence[str] = (),
    when: str = "",
    weight: float = 0,
    says: Sequence[str] = (),
    parsers: Sequence[str] = (),
    **fields: Any,
) -> Bug:
    rule = build_rule(when, weights=dict.fromkeys(causes[:1], weight) if weight else {}, why=what)
    signs: dict[str, Any] = {"says": tuple(says), "parsers": tuple(parsers)}
    return Bug(program, title, layer, tuple(causes), what, tuple(sources), rule, **signs, **fields)


def _mistake(bug: Bug) -> str | None:
    bounds = [bound for bound in (bug.since, bug.fixed_in) if bound]
    if bug.layer not in get_args(Role):
        return f"is in `{bug.layer}`, which is no layer"
    if not bug.causes or not causes().keys() >= set(bug.causes):
        return "needs causes, and only those of causes.toml"
    if not bug.sources:
        return "has no source"
    if not bounds or not all(map(_RELEASE.fullmatch, bounds)):
        return "needs `since` or `fixed_in`, each a whole release or build"
    if bounds[1:] and not is_before(bug.since, bug.fixed_in):
        return "has a `since` that is not before its `fixed_in`"
    if bug.report and not bug.report.startswith("https://"):
        return "has a `report` that is no address"
    if not _is_pattern(bug.model):
        return "has a `model` that is no pattern"
    if not bug.says and bug.rule.weights:
        return "has a `weight`, and no message to weigh"
    if not bug.says and not (bug.rule.needs and (bug.rule.needs[1:] or bug.model or bug.parsers or bounds[1:])):
        return "fits too much: without a message, a fact needs a second one, a model, a parser or both ends of a range"
    return None


def _is_pattern(text: str) -> bool:
    try:
        re.compile(text)
    except re.error:
        return False
    return True
