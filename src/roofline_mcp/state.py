"""The private folder that holds plans, reports, backups and the audit log."""

import contextlib
import json
import os
import re
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from roofline_mcp import files
from roofline_mcp.config import xdg_folder
from roofline_mcp.errors import BadInput, Damaged, StoreError
from roofline_mcp.text import excerpt

_RECORD_ID = re.compile(r"[a-z]{1,12}-[0-9a-f]{12}")
_LARGEST_RECORD = 64_000_000


def new_id(kind: str) -> str:
    """An id such as `report-3f09c1d2ab47`, which is also the record's file name."""
    return f"{kind}-{os.urandom(6).hex()}"


def _encoded(record: dict[str, Any], version: int) -> bytes:
    return json.dumps({"format_version": version, **record}, indent=1).encode()


@dataclass(frozen=True)
class Store:
    """JSON records by kind (`report`, `plan`, ...), each kind in its own folder and with its own format version."""

    root: Path

    @classmethod
    def default(cls) -> Self:
        return cls(xdg_folder("XDG_STATE_HOME", ".local/state"))

    def folder(self, name: str) -> Path:
        """A private subfolder, made on demand.

        Raises:
            StoreError: it cannot be made.
        """
        try:
            self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
            (self.root / name).mkdir(mode=0o700, exist_ok=True)
        except OSError as error:
            raise self._unwritable(error) from None
        return self.root / name

    def path(self, kind: str, record_id: str) -> Path:
        """Where a record is kept. An id that `new_id` could not have given is `BadInput`."""
        if not _RECORD_ID.fullmatch(record_id):
            raise BadInput(f"`{excerpt(record_id, 60)}` is not a {kind} id.", "Copy it whole from the earlier result.")
        return self.root / f"{kind}s" / f"{record_id}.json"

    def save(self, kind: str, record_id: str, record: dict[str, Any], version: int, *, room: int = 0) -> None:
        """Write a record in one step, padded to `room` bytes for `overwrite` to use. It raises `StoreError`."""
        self.folder(f"{kind}s")
        try:
            files.write_atomically(self.path(kind, record_id), _encoded(record, version).ljust(room))
        except OSError as error:
            raise self._unwritable(error) from None

    def overwrite(self, kind: str, record_id: str, record: dict[str, Any], version: int) -> None:
        """Write a record into the space that it holds already, which works on a full disk. It raises `StoreError`."""
        path = self.path(kind, record_id)
        try:
            files.write_in_place(path, _encoded(record, version).ljust(path.stat().st_size))
        except OSError as error:
            raise self._unwritable(error) from None

    def load(self, kind: str, record_id: str, version: int) -> dict[str, Any]:
        """The record, with its `format_version`, which is at most `version`.

        Raises:
            BadInput: there is no such record.
            StoreError: it is damaged, or a later release wrote it.
        """
        path = self.path(kind, record_id.strip())
        if not os.access(path, os.F_OK):
            raise BadInput(f"There is no {kind} `{path.stem}`; old ones are pruned.", f"Make a new {kind}.")
        try:
            record: dict[str, Any] = json.loads(files.read_bytes(path, _LARGEST_RECORD))
            is_newer = record["format_version"] > version
        except (ValueError, KeyError, TypeError, RecursionError):
            raise Damaged(f"{path} is damaged.", f"Make a new {kind}.") from None
        if is_newer:
            raise StoreError(f"{path} was written by a later release.", "Upgrade roofline-mcp to open it.")
        return record

    def ids(self, kind: str) -> list[str]:
        names = (path.stem for path in (self.root / f"{kind}s").glob("*.json"))
        return sorted(name for name in names if _RECORD_ID.fullmatch(name))

    def newest(self, kind: str, count: int) -> list[str]:
        """The ids of the records that were written last, the newest first."""
        return [path.stem for _, _, path in self._newest_first(kind)[:count]]

    def prune(self, kind: str, *, max_age_s: float, max_bytes: int) -> None:
        """Delete the records of one kind that are too old, then the oldest until the rest fit."""
        kept_bytes = 0
        for position, (modified, size, path) in enumerate(self._newest_first(kind)):
            kept_bytes += size
            if time.time() - modified > max_age_s or (position and kept_bytes > max_bytes):
                with contextlib.suppress(OSError):
                    path.unlink()

    def _newest_first(self, kind: str) -> list[tuple[float, int, Path]]:
        """Each record's time, size and path."""
        records = []
        for path in (self.root / f"{kind}s").glob("*.json"):
            # Another process may be pruning.
            with contextlib.suppress(OSError):
                status = path.stat()
                records.append((status.st_mtime, status.st_size, path))
        return sorted(records, reverse=True)

    def _unwritable(self, error: OSError) -> StoreError:
        return StoreError(
            f"The state folder {self.root} cannot be written ({error.strerror}).",
            "Make room there, or set XDG_STATE_HOME to a folder that you can write.",
        )
