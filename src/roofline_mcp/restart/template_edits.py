"""Creating a plan's chat template, and removing it again. Each can be done again after a kill."""

import os
from collections.abc import Sequence
from pathlib import Path

from roofline_mcp import files
from roofline_mcp.errors import BadInput, Refused, RooflineError
from roofline_mcp.restart import history
from roofline_mcp.restart.edits import LARGEST_FILE
from roofline_mcp.restart.managers import sudo
from roofline_mcp.restart.records import Plan
from roofline_mcp.restart.template_file import holds, may_write_in
from roofline_mcp.state import Store


def commands(plan: Plan) -> list[Sequence[str]]:
    """The sudo commands that create and remove it where this user may not. With no sudo for them, it is `Refused`."""
    template = plan.template
    if not (template and template.is_new) or may_write_in(template.path.parent):
        return []
    prefix, path = sudo.prefix_of(plan.backend), template.path
    if plan.undoes:
        # An undo does its job even if the file has to stay.
        return [sudo.removing(prefix, path)] if prefix and os.path.lexists(path) else []
    if not prefix:
        raise Refused(f"This user may not write in {path.parent}, where the template goes.", "Make a new plan.")
    return [*sudo.creating(prefix, path), sudo.removing(prefix, sudo.draft_of(path)), sudo.removing(prefix, path)]


def notes_for_undo(done: Plan) -> tuple[str, ...]:
    if not done.template:
        return ()
    if done.template.is_new:
        return (f"{done.template.path} is removed, unless it has been changed or another backend uses it.",)
    return (f"{done.template.path} stays: it was there before.",)


def why_stale(plan: Plan) -> str | None:
    """Even a file with the same bytes is somebody else's, which a rollback must not remove."""
    template = plan.template
    if not template or plan.undoes:
        return None
    if template.is_new and os.path.lexists(template.path):
        return f"{template.path} has appeared since the plan was made."
    if not (template.is_new or holds(template.path, template.content)):
        return f"{template.path} has changed since the plan was made."
    return None


def superseded(plan: Plan) -> Path | None:
    """The template's path, if it no longer holds what was approved."""
    template = plan.template
    return template.path if template and not (plan.undoes or holds(template.path, template.content)) else None


def create(plan: Plan) -> None:
    """Put the template in its place, if the plan has one.

    Raises:
        RooflineError: it cannot be written, or something else is there.
    """
    if not plan.template:
        return
    path, content, elevation = plan.template.path, plan.template.content, _elevation(plan, plan.template.path)
    try:
        _unlink(sudo.draft_of(path), elevation)
        if plan.template.is_new and not os.path.lexists(path):
            if elevation:
                sudo.create_file(elevation, path, content)
            else:
                _create(path, content)
            _unlink(sudo.draft_of(path), elevation)
    except OSError as error:
        raise files.unwritable(path, error) from None
    if not holds(path, content):
        raise BadInput(f"Somebody else has changed {path} meanwhile.", "Make a new plan.")


def remove(plan: Plan, store: Store) -> str:
    """Remove the file that was created. If it stays, the answer is a space and a sentence that says why."""
    if not (plan.template and plan.template.is_new):
        return ""
    path, elevation = plan.template.path, _elevation(plan, plan.template.path)
    try:
        _unlink(sudo.draft_of(path), elevation)
        if os.path.lexists(path) and not holds(path, plan.template.content):
            return f" {path} stays, since somebody else has changed it."
        if os.path.lexists(path) and (user := _launch_naming(path, store)):
            return f" {path} stays, since {user} names it."
        _unlink(path, elevation)
    except OSError as error:
        return f" {path} is no longer used, but cannot be removed ({error.strerror})."
    except RooflineError as error:
        return f" {path} is no longer used, but cannot be removed: {error.problem}"
    return ""


def _elevation(plan: Plan, path: Path) -> list[str]:
    return [] if may_write_in(path.parent) else sudo.prefix_of(plan.backend)


def _create(path: Path, content: bytes) -> None:
    draft = sudo.draft_of(path)
    with draft.open("xb") as file:
        # Whatever the umask: the engine may run as another user.
        os.fchmod(file.fileno(), 0o644)
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    try:
        # Unlike a rename, a link replaces nothing.
        os.link(draft, path)
    except OSError:
        # Some file systems have no links.
        if not os.path.lexists(path):
            draft.rename(path)


def _unlink(path: Path, elevation: Sequence[str]) -> None:
    if elevation and os.path.lexists(path):
        sudo.remove_file(elevation, path)
    elif os.path.lexists(path):
        path.unlink()


def _launch_naming(template: Path, store: Store) -> Path | None:
    """A launch file that a later plan has pointed at the same file."""
    for other in history.used_plans(store):
        for change in other.changes if other.template and other.template.path == template else ():
            try:
                if template.name in files.decode(files.read_bytes(change.path, LARGEST_FILE)):
                    return change.path
            except BadInput:
                continue
    return None
