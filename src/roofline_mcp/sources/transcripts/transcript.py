"""A client's own record of one session, and where such records lie."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from roofline_mcp import files
from roofline_mcp.errors import BadInput

# In bytes, with the files of its subagents.
LARGEST_TRANSCRIPT = 500_000_000


@dataclass(frozen=True)
class Transcript:
    path: Path
    client: str
    # In seconds since 1970.
    modified: float
    # What to give as `session` to get it again: its path, or the id of a session in a database.
    name: str


def check_size(name: str, size: int) -> None:
    if size > LARGEST_TRANSCRIPT:
        raise BadInput(
            f"{name} has {size:,} bytes, over the limit of {LARGEST_TRANSCRIPT:,} for a transcript.",
            "Save the part that went wrong to a file, as with `tail -n 5000`, and name that.",
        )


def client_home(variable: str, default: str) -> Path:
    return files.expand_home(os.environ.get(variable) or default).absolute()


def spellings(folder: Path) -> set[str]:
    """How a client may have written this working directory."""
    return {str(folder.absolute()), str(folder.resolve())}


def dashed(folder: str) -> str:
    """A working directory as a folder's name. JavaScript takes an emoji for two characters."""
    return re.sub(r"[^a-zA-Z0-9]", lambda found: "--" if found[0] > "\uffff" else "-", folder)


def files_within(root: Path, patterns: Iterable[str]) -> Iterator[Path]:
    """The regular files that match, less any that a link puts outside `root`."""
    real_root = root.resolve()
    is_inside: dict[Path, bool] = {}
    for path in sorted({path for pattern in patterns for path in root.glob(pattern)}):
        if path.parent not in is_inside:
            is_inside[path.parent] = path.parent.resolve().is_relative_to(real_root)
        if path.is_file() and is_inside[path.parent] and not path.is_symlink():
            yield path
