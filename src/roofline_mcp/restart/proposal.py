"""A fix as a change to a launch definition: its diff, and a plan where the backend is managed.

Nothing is written outside the state folder.
"""

import shlex
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from roofline_mcp.backend.caller import Caller
from roofline_mcp.backend.target import Target, launch_of
from roofline_mcp.catalog.engines import title_of
from roofline_mcp.errors import RooflineError
from roofline_mcp.fix.fix import Fix
from roofline_mcp.launch.definition import Launch
from roofline_mcp.launch.edit import CannotEdit, edit_launch
from roofline_mcp.launch.model_file import ModelFolder
from roofline_mcp.launch.review import misspelt_flags, review
from roofline_mcp.launch.shown_change import redact_change
from roofline_mcp.launch.sources import View
from roofline_mcp.restart import preflight
from roofline_mcp.restart.handover import Handover
from roofline_mcp.restart.plan import draft_plan, publish
from roofline_mcp.text import REDACTED, printable, redact, shorten

FETCH_TEMPLATE = "Get the template that `warnings` names, then {call:render_launch_flags} with {option:chat_template}."
CLEAR_OBSTACLE = "No restart can be planned yet. Mend what `warnings` says, then {call:diagnose_backend}."
_LONGEST_COMMAND = 2500
_NOT_RESTARTED = (
    "The launch file already has these flags: the engine has not been restarted since, or starts from another."
)


@dataclass(frozen=True)
class Proposal:
    # The whole command with the flags in it.
    command: str | None = None
    changes_command: bool = False
    diff: str = ""
    plan_id: str | None = None
    warnings: tuple[str, ...] = ()
    refusal: CannotEdit | None = None
    # Why a managed backend got no plan for its diff.
    obstacle: RooflineError | None = None
    # The fix's flags, with the path of its new template.
    flags: tuple[str, ...] = ()
    # The same in words, with what is to be set in files.
    in_words: str = ""
    # With no plan: what a person must do first for the engine to find the template. It is among the warnings too.
    template_step: str | None = None
    # The diff is, or includes, one of a file in the model's folder.
    changes_model: bool = False
    # Flags that the engine refuses or ignores, and that the change leaves in the command.
    misspelt: tuple[str, ...] = ()


def propose_for_backend(caller: Caller, target: Target, fix: Fix) -> Proposal:
    """The change to a running backend's launch. Whatever stands in the way becomes a warning. It blocks."""
    try:
        launch = launch_of(target, caller)
    except RooflineError as error:
        return propose_without_launch(caller, target, fix, str(error))
    if launch is None:
        return propose_without_launch(caller, target, fix)
    if launch.command.engine != fix.engine:
        mismatch = f"The launch file starts {title_of(launch.command.engine)}, but {title_of(fix.engine)} answers."
        return propose_without_launch(caller, target, fix, mismatch)
    proposal = propose(caller, target, launch, fix)
    if launch.path and not (proposal.changes_command or proposal.refusal or proposal.obstacle):
        return replace(proposal, warnings=(_NOT_RESTARTED, *proposal.warnings))
    return proposal


def propose_without_launch(caller: Caller, target: Target | None, fix: Fix, *warnings: str) -> Proposal:
    """Only the flags, and a file for the fix's new template."""
    return _with_template(caller, target, None, fix, lambda *_: Proposal(warnings=warnings))


def propose(caller: Caller, target: Target | None, launch: Launch, fix: Fix) -> Proposal:
    return _with_template(caller, target, launch, fix, partial(_change, caller, target, launch))


def _with_template(
    caller: Caller,
    target: Target | None,
    launch: Launch | None,
    fix: Fix,
    change: Callable[[Fix, Handover | None], Proposal],
) -> Proposal:
    """Give the fix's new template a path, make the change with that, and say what is left to do by hand."""
    if fix.new_template is None:
        return replace(change(fix, None), flags=tuple(fix.flags), in_words=fix.in_words)
    try:
        handover = Handover.of(caller, target, launch, fix.engine, fix.new_template)
    except RooflineError as error:
        return Proposal(warnings=(str(error),), obstacle=error)
    fix = replace(fix, settings=replace(fix.settings, chat_template=handover.place.name), replacement_template=None)
    proposal = change(fix, handover)
    step = None if proposal.plan_id else handover.step_by_hand
    # A refusal of the place is in the warnings already, as the reason for no plan.
    is_told = step is None or any(step in warning for warning in proposal.warnings)
    return replace(
        proposal,
        diff=proposal.diff and proposal.diff + handover.shown_diff(is_for_patch=not proposal.plan_id),
        warnings=proposal.warnings if is_told else (str(step), *proposal.warnings),
        flags=tuple(fix.flags),
        in_words=fix.in_words,
        template_step=step,
    )


def _change(caller: Caller, target: Target | None, launch: Launch, fix: Fix, handover: Handover | None) -> Proposal:
    try:
        edit = edit_launch(launch, fix.settings, _model_folder(caller, target, launch))
    except CannotEdit as refusal:
        return Proposal(warnings=(str(refusal), *launch.warnings, *review(launch)), refusal=refusal)
    warnings = [*edit.warnings, *launch.warnings, *review(edit.after)]
    command, plan_id, obstacle = _command_of(launch, edit.after), None, None
    if launch.path is None and REDACTED in command:
        warnings.append(f"`command` has {REDACTED} in place of a key: put yours back.")
    # A restart without the template that the parsers need would be wasted.
    if edit.changes and target and target.backend and target.backend.manager and not fix.replacement_template:
        proof = redact(fix.proof.summary) if fix.proof else ""
        try:
            plan = draft_plan(target.backend, launch, edit, proof)
            plan.client = fix.client
            if handover:
                handover.add_to(plan)
            preflight.prepare(plan, caller)
            plan_id = publish(caller.store, plan).plan_id
            warnings += [note for note in plan.notes if note not in warnings]
        except RooflineError as error:
            obstacle = error
            warnings.insert(0, f"No restart plan was made. {error}")
    # A running process's command line is no file that a diff could be applied to.
    diff = "" if target and launch.path is None and not edit.changes_model else edit.diff
    return Proposal(
        command,
        bool(edit.diff),
        diff,
        plan_id,
        tuple(warnings),
        obstacle=obstacle,
        changes_model=edit.changes_model,
        misspelt=tuple(misspelt_flags(edit.after)),
    )


def _model_folder(caller: Caller, target: Target | None, launch: Launch) -> ModelFolder:
    """A running process's command is read as if it were pasted, but its paths start at its own folder."""
    view, name = launch.started.invocation.view, launch.command.model
    if launch.path is None and target and target.process:
        view = View(str(target.process.cwd or "/"), is_local=bool(target.process.cwd))
    found = view.locate(name) if name and view.is_local else None
    return ModelFolder(found if isinstance(found, Path) else None, caller.policy)


def _command_of(before: Launch, after: Launch) -> str:
    shown = printable(redact_change(_spelled(before), _spelled(after))[1])
    return shorten(shown, _LONGEST_COMMAND) if after.path else shown


def _spelled(launch: Launch) -> str:
    """Pasted text comes back whole, to be pasted again. A file gives the command that it comes down to."""
    if launch.path is None:
        return launch.sources.open(None).text.strip()
    words = [word.value for word in launch.started.invocation.whole]
    return " ".join(word.shown if word.unknowns else shlex.quote(word.text) for word in words).removeprefix("exec ")
