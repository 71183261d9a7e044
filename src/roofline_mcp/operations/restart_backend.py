"""Apply a plan that a diagnosis or a change of flags gave: edit the launch file, restart, verify, and roll back
if worse. A person must approve. The backend is down for minutes; call again with the same plan_id to keep waiting."""

import contextlib
from typing import Literal

import anyio
from pydantic import Field

from roofline_mcp import urls
from roofline_mcp.backend.caller import Caller
from roofline_mcp.config import Config
from roofline_mcp.errors import Refused, RooflineError, StoreError
from roofline_mcp.operations.base import ToolArguments, ToolResult
from roofline_mcp.recording.judgement import Finding
from roofline_mcp.restart import approval, audit, control, edits, history, preflight
from roofline_mcp.restart.managers import logs
from roofline_mcp.restart.plan import undo_plan, why_stale
from roofline_mcp.restart.records import ApprovedBy, Journal, Plan
from roofline_mcp.vocabulary import Verdict

Status = Literal["needs_approval", "declined", "stale", "running", "verified", "rolled_back", "failed"]
_JOB_MODULE = "roofline_mcp.operations.restart_job"
_LOG_BYTES_SHOWN = 2000
_MOST_FINDINGS = 2
_PLAN_AGAIN = "{Call:diagnose_backend} or {tool:render_launch_flags} with {option:backend} for a new plan."


class Arguments(ToolArguments):
    plan_id: str
    undo: bool = Field(False, description="Take back this plan's change.")
    wait_s: int | None = Field(None, ge=0, le=86400, description="Return `running` after this long. Default: wait.")


class Result(ToolResult):
    status: Status
    detail: str
    # With `undo`, the id of the plan that takes the change back.
    plan_id: str
    # Of the last smoke test, on the backend as it runs now.
    verdict: Verdict | None = None
    report_id: str | None = None
    findings: list[Finding] = []  # noqa: RUF012 (pydantic copies it)
    # The engine's own words: untrusted.
    log_tail: str = ""
    # The command that takes a change back, while it stands.
    undo_command: str | None = None

    def exit_code(self) -> int:
        return {"verified": 0, "rolled_back": 1, "failed": 1}.get(self.status, 2)


async def run(arguments: Arguments, caller: Caller) -> Result:
    plan = Plan.load(caller.store, arguments.plan_id.strip())
    await anyio.to_thread.run_sync(_resume_killed_jobs, caller)
    if arguments.undo:
        plan = await anyio.to_thread.run_sync(undo_plan, caller.store, plan, lambda undo: _prepare_undo(undo, caller))
    journal = Journal.find(caller.store, plan.plan_id)
    if journal and journal.change_stands and (path := edits.first_superseded(plan.changes)):
        # Its old result would say that a change is live which has since been undone or replaced.
        detail = f"The plan has been used, and ended `{journal.outcome}`. {path} has changed again since."
        return _unchanged(plan, "stale", "The plan is stale", detail, caller.door.say(_PLAN_AGAIN))
    if not journal:
        refusal: Result | RooflineError | None
        try:
            refusal = await _pass_gate(plan, caller)
        except RooflineError as error:
            refusal = error
        # Another call may have started this very plan meanwhile, which is then what stood in the way.
        if refusal and not Journal.find(caller.store, plan.plan_id):
            return _refuse(plan, refusal, caller)
    return _result(plan, await _follow(plan, caller, arguments.wait_s), caller)


async def _pass_gate(plan: Plan, caller: Caller) -> Result | None:
    """Start the job, or say why not. Nobody is asked about a restart that could not be done anyway."""
    control.check_not_busy(caller.store, plan)
    if stale := await _stale(plan, caller):
        return stale
    await anyio.to_thread.run_sync(preflight.check, plan, caller)
    approved_by: ApprovedBy | None = approval.approval_in_advance(caller.store, plan)
    if approved_by is None:
        answer = await caller.confirm(approval.question(plan))
        if not answer:
            return _unapproved(plan, caller, declined=answer is False)
        approved_by = "asked"
        audit.record(caller.store, plan.plan_id, "approved", by=approved_by, digest=plan.digest())
        # The person may have taken their time.
        if stale := await _stale(plan, caller):
            return stale
    # In one piece, so that a cancelled call leaves no job without a process.
    await anyio.to_thread.run_sync(_start, plan, approved_by, caller)
    return None


def _refuse(plan: Plan, refusal: Result | RooflineError, caller: Caller) -> Result:
    if isinstance(refusal, RooflineError):
        audit.record(caller.store, plan.plan_id, "refused", problem=refusal.problem)
        raise type(refusal)(f"{refusal.problem} Nothing was changed.", refusal.next_step)
    audit.record(caller.store, plan.plan_id, refusal.status, detail=refusal.detail)
    return refusal


async def _stale(plan: Plan, caller: Caller) -> Result | None:
    reason = await anyio.to_thread.run_sync(why_stale, plan, caller.config, caller.policy)
    return _unchanged(plan, "stale", "The plan is stale", reason, caller.door.say(_PLAN_AGAIN)) if reason else None


def _prepare_undo(plan: Plan, caller: Caller) -> None:
    """The gate says what stands in the way of a stale one."""
    if not why_stale(plan, caller.config, caller.policy):
        preflight.complete(plan, caller)


def _start(plan: Plan, approved_by: ApprovedBy, caller: Caller) -> None:
    control.claim(caller.store, plan, approved_by)
    control.keep_running(caller.store, plan.plan_id, caller.policy.endpoint_of(plan.backend), _JOB_MODULE)


def _resume_killed_jobs(caller: Caller) -> None:
    for plan, _ in history.unfinished(caller.store):
        endpoint = caller.policy.endpoint_of(plan.backend) if _is_managed(plan, caller.config) else None
        if endpoint and control.keep_running(caller.store, plan.plan_id, endpoint, _JOB_MODULE):
            with contextlib.suppress(StoreError):
                audit.record(caller.store, plan.plan_id, "resumed")


def _is_managed(plan: Plan, config: Config) -> bool:
    """A job that has begun may end under a config that was edited since, as long as that still grants restarts."""
    return any(
        backend.manager and urls.same_server(backend.url, plan.backend.url) for backend in config.backends.values()
    )


async def _follow(plan: Plan, caller: Caller, wait_s: int | None) -> Journal:
    if Journal.load(caller.store, plan.plan_id).outcome is None:
        if not _is_managed(plan, caller.config):
            raise Refused(
                f"The restart of {plan.plan_id} has not finished, and this config does not manage its backend.",
                "Call again with the config that it was started under.",
            )
        endpoint = caller.policy.endpoint_of(plan.backend)
        with anyio.move_on_after(wait_s):
            await control.follow(caller.store, plan.plan_id, endpoint, _JOB_MODULE, caller.progress)
    return Journal.load(caller.store, plan.plan_id)


def _unapproved(plan: Plan, caller: Caller, *, declined: bool) -> Result:
    command = approval.command(caller.config, "approve", plan.plan_id)
    if declined:
        next_step = f"Do not restart by other means. If the person was never asked, they can run `{command}`."
        return _unchanged(plan, "declined", "The restart was declined", "The answer was no.", next_step)
    next_step = f"Ask the person to run `{command}` in their own terminal. "
    next_step += caller.door.say("Then {call:restart_backend} again with the same arguments.")
    detail = "The question could not be put to a person from here."
    return _unchanged(plan, "needs_approval", "A person must approve this restart", detail, next_step)


def _unchanged(plan: Plan, status: Status, summary: str, detail: str, next_step: str) -> Result:
    return Result(
        summary=f"{summary}; nothing was changed.",
        next_step=next_step,
        status=status,
        detail=detail,
        plan_id=plan.plan_id,
    )


def _result(plan: Plan, journal: Journal, caller: Caller) -> Result:
    door, (summary, next_step) = caller.door, _wording(plan, journal)
    health = journal.changed_health if journal.step == "verify" and journal.outcome else journal.restored_health
    can_undo = journal.change_stands and not plan.undoes
    return Result(
        summary=summary,
        next_step=door.say(next_step),
        status=journal.outcome or "running",
        detail=journal.detail or f"{control.doing(journal)}.",
        plan_id=plan.plan_id,
        verdict=health and health.verdict,
        report_id=health and health.report_id,
        findings=[finding.restated(door) for finding in journal.findings[:_MOST_FINDINGS]],
        log_tail=logs.telling_part(journal.log_tail, _LOG_BYTES_SHOWN),
        undo_command=approval.command(caller.config, "restart", plan.plan_id, "--undo") if can_undo else None,
    )


def _wording(plan: Plan, journal: Journal) -> tuple[str, str]:
    name = f"`{plan.backend.name}`"
    verdict = journal.changed_health and journal.changed_health.verdict
    if journal.outcome is None:
        return (
            f"The restart of {name} goes on by itself.",
            "{Call:restart_backend} again with the same arguments to wait.",
        )
    if journal.outcome == "stale":
        return "The plan is stale; nothing was changed.", _PLAN_AGAIN
    if journal.outcome == "rolled_back":
        return f"The change to {name} was rolled back.", "Read `findings` and `log_tail` before you make a new plan."
    if journal.superseded:
        return (
            f"{name} was restarted, but one of its files has changed under it.",
            "Check that file, then {call:run_smoke}.",
        )
    if not journal.change_stands:
        return f"The restart of {name} failed.", "Show `detail` to the operator: the backend may need a hand."
    if plan.undoes:
        summary = f"{name} runs as it did before {plan.undoes}"
        if verdict in ("pass", None):
            return f"{summary}.", "Nothing more is needed."
        return f"{summary}, and the smoke test's verdict is `{verdict}`.", "{Call:diagnose_backend} for another fix."
    if verdict == "pass":
        return f"{name} was restarted with the change, and tool calling works.", "Nothing more is needed."
    return (
        f"{name} was restarted with the change, but the smoke test's verdict is `{verdict}`.",
        "{Call:diagnose_backend} for what is left, or {tool:restart_backend} with {option:undo} to take it back.",
    )
