"""Backing up, changing and restoring the launch files. Each can be done again after a kill."""

import errno
import glob
import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from roofline_mcp import files
from roofline_mcp.errors import BadInput, Refused, RooflineError, StoreError
from roofline_mcp.launch.edit import Change
from roofline_mcp.restart.managers import sudo
from roofline_mcp.restart.records import Plan, job_folder
from roofline_mcp.state import Store

LARGEST_FILE = 16_000_000


def commands_to_write(plan: Plan) -> list[Sequence[str]]:
    """The sudo commands that replace the files which this user may not. With no sudo for them, it is `Refused`."""
    prefix, commands = sudo.prefix_of(plan.backend), list[Sequence[str]]()
    for change in plan.changes:
        if (obstacle := why_unwritable(change.path)) and not prefix:
            raise Refused(
                obstacle,
                'Ask the operator to start `manager_command` with "sudo", or run roofline-mcp as a user who may.',
            )
        commands += sudo.replacing(prefix, change.path) if obstacle else []
    return commands


def why_unwritable(path: Path) -> str | None:
    """Why this user cannot replace the file in one step with its owner kept."""
    if not os.access(path, os.W_OK):
        return f"This user may not write {path}."
    if not os.access(path.parent, os.W_OK | os.X_OK):
        return f"This user may not write in {path.parent}, which replacing {path.name} needs."
    status, groups = path.stat(), {os.getegid(), *os.getgroups()}
    if os.geteuid() != 0 and (status.st_uid != os.geteuid() or status.st_gid not in groups):
        return f"{path} belongs to another user or group, and replacing it would change that."
    return None


def back_up(store: Store, plan: Plan) -> None:
    """Copy the old files into the job's folder, or raise `StoreError`."""
    for number, change in enumerate(plan.changes, 1):
        copy = job_folder(store, plan.plan_id) / f"backup-{number}-{change.path.name}"
        try:
            files.write_atomically(copy, change.old)
        except OSError as error:
            raise StoreError(f"The backup {copy} cannot be written ({error.strerror}).", "Make room there.") from None


def write(changes: Iterable[Change], elevation: Sequence[str] = ()) -> None:
    """Write the new files. `elevation` is the sudo for those that need it.

    Raises:
        RooflineError: one cannot be written, or somebody else has changed it.
    """
    for change in changes:
        _swap(change.path, change.old, change.new, elevation, files.write_atomically)


def restore(changes: Iterable[Change], elevation: Sequence[str] = ()) -> list[str]:
    """Put back every file that can be, and say what is wrong with each of the others."""
    problems = []
    for change in changes:
        try:
            _swap(change.path, change.new, change.old, elevation, _write_even_if_full)
        except RooflineError as error:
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


def _swap(
    path: Path, expected: bytes, wanted: bytes, elevation: Sequence[str], save: Callable[[Path, bytes], None]
) -> None:
    try:
        # A kill in the middle of a write leaves its draft behind.
        for draft in path.parent.glob(f".{glob.escape(path.name)}.{'[0-9a-f]' * 8}.tmp"):
            draft.unlink()
        content = files.read_bytes(path, LARGEST_FILE)
        if content not in (expected, wanted):
            raise BadInput(f"Somebody else has changed {path} meanwhile, so it was left alone.", "Make a new plan.")
        if content != wanted and elevation and why_unwritable(path):
            sudo.replace_file(elevation, path, wanted)
        elif content != wanted:
            save(path, wanted)
    except OSError as error:
        raise files.unwritable(path, error) from None


def _write_even_if_full(path: Path, content: bytes) -> None:
    try:
        files.write_atomically(path, content)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        files.write_in_place(path, content)
