"""Backing up, changing and restoring the launch files. Each can be done again after a kill."""

import glob
import os
from collections.abc import Iterable
from pathlib import Path

from roofline_mcp import files
from roofline_mcp.errors import BadInput, Refused, StoreError
from roofline_mcp.launch.edit import Change
from roofline_mcp.restart.records import Plan
from roofline_mcp.state import Store

LARGEST_FILE = 16_000_000


def job_folder(store: Store, plan_id: str) -> Path:
    """Holds a job's backups, its lock and its logs."""
    return store.root / "jobs" / plan_id


def check_writable(changes: Iterable[Change]) -> None:
    """Raise `Refused` unless each file can be replaced in one step with its owner kept."""
    next_step = "Run roofline-mcp as a user who may, or apply the diff by hand."
    for change in changes:
        path, status = change.path, change.path.stat()
        if not os.access(path, os.W_OK):
            raise Refused(f"This user may not write {path}.", next_step)
        if not os.access(path.parent, os.W_OK | os.X_OK):
            raise Refused(f"This user may not write in {path.parent}, which replacing {path.name} needs.", next_step)
        groups = {os.getegid(), *os.getgroups()}
        if os.geteuid() != 0 and (status.st_uid != os.geteuid() or status.st_gid not in groups):
            raise Refused(f"{path} belongs to another user or group, and replacing it would change that.", next_step)


def back_up(store: Store, plan: Plan) -> None:
    """Copy the old files into the job's folder, or raise `StoreError`."""
    for number, change in enumerate(plan.changes, 1):
        copy = job_folder(store, plan.plan_id) / f"backup-{number}-{change.path.name}"
        try:
            files.write_atomically(copy, change.old)
        except OSError as error:
            raise StoreError(f"The backup {copy} cannot be written ({error.strerror}).", "Make room there.") from None


def write(changes: Iterable[Change]) -> None:
    """Write the new files. One that cannot be written, or that somebody else has changed, is `BadInput`."""
    for change in changes:
        _swap(change.path, change.old, change.new)


def restore(changes: Iterable[Change]) -> list[str]:
    """Put back every file that can be, and say what is wrong with each of the others."""
    problems = []
    for change in changes:
        try:
            _swap(change.path, change.new, change.old)
        except BadInput as error:
            problems.append(error.problem)
    return problems


def first_superseded(changes: Iterable[Change]) -> Path | None:
    """The first file that no longer holds what was written to it."""
    for change in changes:
        try:
            if files.read_bytes(change.path, LARGEST_FILE) != change.new:
                return change.path
        except BadInput:
            return change.path
    return None


def _swap(path: Path, expected: bytes, wanted: bytes) -> None:
    try:
        # A kill in the middle of a write leaves its draft behind.
        for draft in path.parent.glob(f".{glob.escape(path.name)}.{'[0-9a-f]' * 8}.tmp"):
            draft.unlink()
        content = files.read_bytes(path, LARGEST_FILE)
        if content not in (expected, wanted):
            raise BadInput(f"Somebody else has changed {path} meanwhile, so it was left alone.", "Make a new plan.")
        if content != wanted:
            files.write_atomically(path, wanted)
    except OSError as error:
        raise BadInput(f"{path} cannot be written ({error.strerror}).", "Check its folder.") from None
