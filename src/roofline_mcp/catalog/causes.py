"""The causes that a finding can name."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

from roofline_mcp.catalog.location import read_resource, render_page
from roofline_mcp.catalog.steps import Wordings, in_plain_words, with_wordings
from roofline_mcp.doors import Door


@dataclass(frozen=True, kw_only=True)
class Cause(Wordings):
    name: str
    layer: str
    meaning: str
    next_check: str
    # Causes that look alike from the client, the likeliest first.
    rivals: Sequence[str]


@functools.cache
def causes() -> dict[str, Cause]:
    return {name: Cause(name=name, **with_wordings(entry)) for name, entry in read_resource("diagnosis/causes").items()}


def causes_page() -> str:
    """Every cause with its general fix and its settling check, as Markdown."""
    return render_page("causes", lambda text: Door().say(in_plain_words(text)), causes=causes().values())


if __name__ == "__main__":
    print(causes_page(), end="")
