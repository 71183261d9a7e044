"""`approve` and `init`, which are for a person and have no tool."""

import sys

import anyio
import click

from roofline_mcp.cli import terminal
from roofline_mcp.cli.startup import caller_from_options, given_path
from roofline_mcp.config import config_path
from roofline_mcp.errors import Refused
from roofline_mcp.text import printable


@click.command()
@click.argument("plan_id")
def approve(plan_id: str) -> None:
    """Show a plan, and approve it on this terminal.

    For clients that cannot ask you themselves. The restart begins when it is next asked for.
    """
    from roofline_mcp.restart import approval, audit
    from roofline_mcp.restart.plan import why_stale
    from roofline_mcp.restart.records import Journal, Plan

    caller = caller_from_options()
    plan = Plan.load(caller.store, plan_id.strip())
    if Journal.find(caller.store, plan.plan_id):
        raise Refused(f"{plan.plan_id} has been used.", f"See how it went with `roofline-mcp restart {plan.plan_id}`.")
    if reason := why_stale(plan, caller.config, caller.policy):
        raise Refused(f"{reason} Nothing was approved.", "Make a new plan, and give `approve` the server's --config.")
    answer = anyio.run(terminal.confirm, approval.question(plan))
    if answer is None:
        audit.record(caller.store, plan.plan_id, "refused", problem="`approve` was run without a terminal.")
        raise Refused(
            "`approve` takes its answer only from a person at a terminal. Nothing was approved.",
            "Ask the person to run it themselves.",
        )
    approval.answer_on_terminal(caller.store, plan, approved=answer)
    if not answer:
        click.echo("Not approved. Nothing was changed.")
        sys.exit(2)
    click.echo(f"Approved. Tell the agent to ask for the restart again, or run `roofline-mcp restart {plan.plan_id}`.")


@click.command()
@click.argument("url", required=False)
def init(url: str | None) -> None:
    """Write a first config from the running engine.

    With URL, only for the engine there. An existing config is never changed: the text is printed for you to copy.
    """
    from roofline_mcp.restart.first_config import first_config, save_new

    path, text = config_path(given_path("--config")), first_config(url)
    click.echo(printable(text))
    save_new(path, text)
    click.echo(printable(f"Wrote {path}. Check it, restart your MCP client, and run `roofline-mcp doctor`."))
