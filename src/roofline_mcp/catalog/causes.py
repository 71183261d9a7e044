"""The causes that a finding can name."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from roofline_mcp.catalog.location import read_resource
from roofline_mcp.doors import Door


@dataclass(frozen=True)
class Cause:
    name: str
    layer: str
    meaning: str
    fix: str
    next_check: str
    # Causes that look alike from the client, the likeliest first.
    rivals: Sequence[str]
    # By proxy. An engine's or a client's own fixes are in its file.
    fix_for: Mapping[str, str] = field(default_factory=dict)


@functools.cache
def causes() -> dict[str, Cause]:
    return {name: Cause(name, **entry) for name, entry in read_resource("diagnosis/causes").items()}


def causes_page() -> str:
    """Every cause with its general fix and its settling check, as Markdown."""
    lines = [
        "# Causes",
        "",
        "What `explain_failure`, `run_smoke` and `diagnose_backend` can name. A finding fits the fix to the engine,",
        "model and client where it knows them. This page is generated from `resources/diagnosis/causes.toml`.",
        "",
        "| Layer | Cause | Meaning | Fix | Settling check |",
        "|---|---|---|---|---|",
    ]
    lines += [
        f"| {cause.layer} | `{cause.name}` | {cause.meaning} | {cause.fix} | {cause.next_check} |"
        for cause in causes().values()
    ]
    return Door().say("\n".join(lines)) + "\n"


if __name__ == "__main__":
    print(causes_page(), end="")
