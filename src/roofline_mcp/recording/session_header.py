"""The first line of a recording's file, and the limits of the format."""

import json
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from roofline_mcp.errors import Damaged, StoreError
from roofline_mcp.json_values import count_at, parse_json

FORMAT_VERSION = 1
KIND = "roofline-mcp recording"
LARGEST_FILE = 256_000_000
MOST_TURNS = 20_000
_LONGEST_HEADER = 32_000

# Why a turn can be missing from a recording, each with a clause that says so.
Loss = Literal["unwritable", "full", "behind", "failed", "unread"]
LOSSES: dict[Loss, str] = {
    "unwritable": "the file could not be written, as on a full disk",
    "full": "the recording had reached its largest size",
    "behind": "they came faster than they could be recorded",
    "failed": "the recorder failed",
    "unread": "a body was too large, or packed with neither gzip nor deflate",
}


class Header(BaseModel, defer_build=True):
    """Later releases must open it: add fields with defaults, and change none."""

    kind: str = KIND
    format_version: int = FORMAT_VERSION
    id: str
    created: str
    # The tap's working directory.
    folder: str
    # The rest is written over as the session goes on, which works on a full disk too.
    client: str | None = None
    has_turns: bool = False
    # How many turns are missing, by a name in `LOSSES`.
    lost: dict[str, int] = {}

    @property
    def losses(self) -> list[Loss]:
        return [loss for loss in LOSSES if self.lost.get(loss)]

    @property
    def gaps(self) -> list[str]:
        return [f"Turns that are missing because {LOSSES[loss]}: {self.lost[loss]}." for loss in self.losses]

    def encoded(self) -> bytes:
        # Not by pydantic, which refuses a folder's name that is not UTF-8.
        return json.dumps(dict(self)).encode()


def parse_header(line: bytes, name: str) -> Header:
    """The header in a file's first line.

    Raises:
        StoreError: it is damaged, or a later release wrote it.
    """
    fields = parse_json(line[:_LONGEST_HEADER].decode("utf-8-sig", "replace"))
    if (count_at(fields, "format_version") or 0) > FORMAT_VERSION:
        raise StoreError(f"The recording {name} was written by a later release.", "Upgrade roofline-mcp to open it.")
    try:
        return Header.model_validate(fields)
    except ValidationError:
        raise Damaged(f"The recording {name} is damaged.", "Record the session again with the tap.") from None


def header_of(path: Path) -> Header | None:
    """The header of the tap's file at this path. None unless a recording that this release can read lies there."""
    try:
        if not path.is_file():
            return None
        with path.open("rb") as file:
            return parse_header(file.readline(_LONGEST_HEADER), path.name)
    except (OSError, StoreError):
        return None
