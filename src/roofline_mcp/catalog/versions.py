"""Releases and builds, as people type them and as packages spell them, and their order."""

import re
from dataclasses import dataclass
from typing import get_args

from roofline_mcp.vocabulary import Engine

_AFTER_AN_ENGINE = "|".join(f"(?<={re.escape(engine)})" for engine in get_args(Engine))
# Not inside a longer number or word, so that `cu12.9`, `py3.11` and a registry's IP address are passed over.
_VERSION = re.compile(
    rf"(?:(?<![\w.])v?|(?<=_)v?|{_AFTER_AN_ENGINE})"
    r"(\d{1,4})\.(\d{1,4})(?:\.(\d{1,4}|[x*]))?(?:\.(\d{1,2}))?"
    r"(?:[.-]?post(\d{1,3}))?([.-]?(?:rc|dev|a|b)\d)?(?![\d.]{0,12}(?::\d{1,5})?/)"
)
_BUILD = re.compile(r"\bb?(\d{4,5})\b")
# Release 1.0 came after every build that we name. A lower number may be that of a binding.
_AFTER_THE_BUILDS = (1,)
_LONGEST_TYPED = 300


@dataclass(frozen=True)
class Version:
    # Major, minor, patch, a fourth number and the post-release, so that tuples compare as releases do.
    numbers: tuple[int, int, int, int, int]
    # `0.20` and `0.20.x` name a series and no release in it.
    is_series: bool = False
    # A release candidate or a build from before the release.
    is_preview: bool = False

    @property
    def series(self) -> tuple[int, int]:
        return self.numbers[:2]


def read_version(typed: str | None) -> Version | None:
    """The version in `0.20.x`, `v0.5.4.post1`, `vllm/vllm-openai:v0.11.0` and the like; None for `latest`."""
    found = _VERSION.search((typed or "")[:_LONGEST_TYPED].lower())
    if not found:
        return None
    major, minor, patch, fourth, post = (int(part) if part and part.isdigit() else 0 for part in found.groups()[:5])
    return Version((major, minor, patch, fourth, post), not (found[3] or "").isdigit(), bool(found[6]))


def release_order(release: str) -> tuple[int, ...]:
    """A sort key for release numbers."""
    version = read_version(release)
    return version.numbers if version else ()


def is_before(typed: str | None, release: str) -> bool | None:
    """Whether `typed` is earlier than a release, or than a build such as `b7200`. None if it names neither."""
    if build := _BUILD.fullmatch(release):
        found = _BUILD.search((typed or "")[:_LONGEST_TYPED])
        if found:
            return int(found[1]) < int(build[1])
        return False if release_order(typed or "") >= _AFTER_THE_BUILDS else None
    version = read_version(typed)
    return version.numbers < release_order(release) if version else None


def is_in_range(typed: str | None, since: str | None, until: str | None) -> bool:
    """Whether it is `since` or later, and before `until`. A release that is not known counts as the newest."""
    if since and is_before(typed, since):
        return False
    return not until or bool(is_before(typed, until))


def is_same_release(typed: str | None, installed: str | None) -> bool:
    """Whether `installed` could be what `typed` means. A version that is missing or not understood rules none out."""
    wanted, found = read_version(typed), read_version(installed)
    if wanted is None or found is None:
        return True
    if wanted.is_series:
        return wanted.series == found.series
    # People leave out a post-release's suffix.
    return wanted.numbers == found.numbers or wanted.numbers == (*found.numbers[:3], 0, 0)
