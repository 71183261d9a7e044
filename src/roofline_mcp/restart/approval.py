"""What a person is asked, and the approvals that are given ahead of the call."""

import shlex
import time

from roofline_mcp.config import Config, xdg_folder
from roofline_mcp.restart import audit
from roofline_mcp.restart.records import Approval, ApprovedBy, Plan
from roofline_mcp.state import Store
from roofline_mcp.text import duration, printable


def question(plan: Plan) -> str:
    """The same words for the same plan, and other words for any other: an answer is bound to them.

    The plan's texts were redacted when it was made. To redact or cut the question could hide the change.
    """
    backend = plan.backend
    action = f"Undo {plan.undoes} and restart" if plan.undoes else "Apply this change and restart"
    lines = [
        f"{action} the backend `{backend.name}` ({backend.url})?",
        "",
        plan.diff.replace("\r\n", "\n").rstrip("\n"),
        "",
        f"Restart by the `{backend.manager}` manager:",
        *(f"  {command}" for command in plan.restart_commands),
        *(f"Note: {note}" for note in plan.notes),
        *([] if plan.undoes else [f"Proof: {plan.proof or 'none; these flags have not been tried on the parsers.'}"]),
        *([f"It is verified with the requests of {plan.client}."] if plan.client else []),
        "",
        f"The backend will be DOWN until its model has loaded again (we wait up to {duration(backend.ready_timeout_s)}"
        "). Requests in flight are lost, and an agent that runs on it stops meanwhile. If it does not come up"
        f"{'' if plan.undoes else ', or does worse than now'}, the files are put back and it is restarted once more.",
        f"Plan {plan.plan_id}, digest {plan.digest()[:16]}.",
    ]
    return printable("\n".join(lines))


def command(config: Config, *words: str) -> str:
    """A command for the person, whose shell lacks the options and variables that the server was started with."""
    is_usual = config.path in (None, xdg_folder("XDG_CONFIG_HOME", ".config") / "config.toml")
    return shlex.join(["roofline-mcp", *words, *([] if is_usual else ["--config", str(config.path)])])


def answer_on_terminal(store: Store, plan: Plan, *, approved: bool) -> None:
    """Keep a yes for the call that will come. A no takes an earlier yes back.

    Raises:
        StoreError: the state folder cannot be written.
    """
    audit.record(store, plan.plan_id, "approved" if approved else "declined", by="terminal", digest=plan.digest())
    if approved:
        Approval(plan_id=plan.plan_id, digest=plan.digest(), expires_at=plan.expires_at).save(store)
    else:
        store.path(Approval.kind, plan.plan_id).unlink(missing_ok=True)


def approval_in_advance(store: Store, plan: Plan) -> ApprovedBy | None:
    """Only for a plan that is not stale, since that is what ties `plan.backend` to the operator's config.

    Raises:
        StoreError: the stored approval is damaged.
    """
    if plan.backend.approval == "standing":
        return "standing"
    given = Approval.find(store, plan.plan_id)
    return "terminal" if given and given.digest == plan.digest() and time.time() < given.expires_at else None
