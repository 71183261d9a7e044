"""Reading a client's SQLite file without writing to it or beside it."""

import contextlib
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from roofline_mcp.errors import BadInput

SQLITE_HEADER = b"SQLite format 3\0"


def has_table(path: Path, name: str) -> bool:
    with opened(path) as database:
        return bool(database.execute("SELECT 1 FROM sqlite_master WHERE name = ?", [name]).fetchone())


@contextlib.contextmanager
def opened(path: Path) -> Iterator[sqlite3.Connection]:
    # With no log beside it, nobody is writing, and even a reader would make one.
    mode = "mode=ro" if Path(f"{path.resolve()}-wal").exists() else "immutable=1"
    try:
        with contextlib.closing(sqlite3.connect(f"{path.resolve().as_uri()}?{mode}", uri=True)) as database:
            yield database
    except sqlite3.Error as error:
        raise BadInput(
            f"{path} is a database of an unknown format, or is damaged ({error}).",
            "If it is OpenCode's, save the session with `opencode export > session.json`, and name that file. "
            "For any client, `roofline-mcp tap URL -- CLIENT` records the next one.",
        ) from None
