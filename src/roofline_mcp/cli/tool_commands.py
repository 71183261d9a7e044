"""A subcommand for each tool, built from the tool's schema, and `call`."""

import functools
import gc
import json
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import anyio
import click

from roofline_mcp.backend.caller import Caller
from roofline_mcp.cli import extras, terminal
from roofline_mcp.cli.output import reader_may_leave
from roofline_mcp.cli.signals import StopOnSignal
from roofline_mcp.cli.startup import caller_from_options
from roofline_mcp.doors import CommandLine
from roofline_mcp.errors import BadInput, RooflineError
from roofline_mcp.json_values import parse_json
from roofline_mcp.operations import dispatch
from roofline_mcp.operations.tools import TOOLS, Tool
from roofline_mcp.text import excerpt


def tool_command(tool: Tool) -> click.Command:
    schema = tool.schema["inputSchema"]
    parameters = [
        click.Argument([name], required=name in schema.get("required", ()) and name != "plan_id")
        if name == tool.main_argument
        else _option(name, spec)
        for name, spec in schema["properties"].items()
    ]
    return click.Command(
        tool.subcommand,
        callback=functools.partial(_run_smoke_test if tool.subcommand in extras.SMOKE_SUBCOMMANDS else _run_tool, tool),
        params=[*parameters, *extras.options(tool), _json_option()],
        help=f"{tool.schema['description']}\n\n{extras.describe_main_argument(tool)}",
        short_help=f"{tool.title}.",
    )


def call_command() -> click.Command:
    return click.Command(
        "call",
        callback=_call,
        params=[
            click.Argument(["tool"]),
            click.Argument(["arguments"], metavar="[JSON]", default="{}"),
            _json_option(),
        ],
        help="Call one MCP tool and print its result as JSON. JSON is an object, or - for stdin.\n\n"
        "The allowlists apply as they do over MCP, and nobody is asked for an approval.",
        short_help="Call one MCP tool, for scripts.",
    )


def _option(name: str, spec: dict[str, Any]) -> click.Option:
    """Values stay text here: the tool checks them, in the same words for both doors."""
    flag, help_text = f"--{name.replace('_', '-')}", spec.get("description")
    if spec.get("type") == "boolean":
        flags = f"{flag}/--no-{flag[2:]}" if spec.get("default") else flag
        return click.Option([flags], is_flag=True, default=None, help=help_text)
    metavar = f"[{'|'.join(spec['enum'])}]" if "enum" in spec else "N" if spec.get("type") == "integer" else "TEXT"
    return click.Option([flag], metavar=metavar, help=help_text)


def _json_option() -> click.Option:
    return click.Option(["--json", "as_json"], is_flag=True, help="Print the tool's structured result.")


def _run_tool(tool: Tool, as_json: bool, **given: Any) -> None:
    if given.pop("guide", None):
        from roofline_mcp.clients.guides import guide

        click.echo(guide(given["client"]))
        return
    report_file, wants_parsers = given.pop("report", None), given.pop("install_parsers", None)
    template_file, may_fetch = given.pop("output", None), given.pop("fetch_templates", False)
    extras.check_report_file(report_file, given.get("session"))
    typed_session = extras.session_file(given.get("evidence"))
    if tool.main_argument == "evidence" and not typed_session:
        given["evidence"] = extras.read_evidence(given["evidence"], has_report=bool(given.get("report_id")))
    caller = caller_from_options(
        typed_urls=_typed_urls(tool, given),
        # A typed launch file leads on to its drop-ins and environment files, wherever they are. So does a session.
        typed_paths=[Path("/")] if typed_session or any(map(given.get, ("file", "command", "session"))) else [],
    )
    caller = replace(caller, typed_session=typed_session, may_fetch_templates=may_fetch)
    if tool.main_argument == "plan_id" and not given["plan_id"]:
        from roofline_mcp.restart.listing import meant_plan

        given["plan_id"] = meant_plan(caller.store, undo=bool(given["undo"]))
    if wants_parsers:
        from roofline_mcp.proof.install import install_parsers

        # The model's address or the backend may be what tells the engine and its release.
        release = _call_tool(tool.name, given | {"prove": False}, caller).fields
        click.echo("Getting the engine's parsers; the first time takes about a minute.", err=True)
        python = install_parsers(release["engine"], given["engine_version"] or release["engine_version"])
        caller, given["prove"] = replace(caller, engine_python=python), True
    if report_file:
        caller = extras.able_to_keep_a_report(caller)
    outcome = _call_tool(tool.name, given, replace(caller, confirm=terminal.confirm))
    _print(outcome, as_json)
    if report_file:
        extras.write_report(caller, outcome.fields.get("report_id"), report_file)
    if template_file:
        extras.write_template(outcome.fields["repaired_template"], template_file)
    sys.exit(outcome.exit_code)


def _run_smoke_test(tool: Tool, as_json: bool, report: list[Path], **given: Any) -> None:
    """`smoke` and `doctor`, which give their result and their report files even when they are stopped."""
    # The imports that follow take a moment.
    with StopOnSignal() as signals, terminal.progress_display(first_words="Starting…"):
        from roofline_mcp.cli.report_files import ReportFiles

        baseline = given.get("baseline")
        report_files = ReportFiles(report, baseline)
        report_files.begin()
        try:
            settings, may_fetch = extras.take_smoke_settings(given), given.pop("fetch_templates", False)
            caller = replace(
                caller_from_options(
                    typed_urls=_typed_urls(tool, given), typed_paths=[Path(baseline)] if baseline else []
                ),
                smoke=settings,
                stop=signals.stop,
                on_report=report_files.keep,
                may_fetch_templates=may_fetch,
            )
            outcome = _call_tool(tool.name, given, caller, logs_progress=True)
            _print(outcome, as_json)
        except RooflineError as error:
            report_files.keep_error(error)
            raise
        finally:
            report_files.write()
    sys.exit(signals.exit_code or outcome.exit_code)


@reader_may_leave()
def _print(outcome: dispatch.ToolReply, as_json: bool) -> None:
    if as_json:
        click.echo(json.dumps(outcome.fields, indent=2))
    else:
        from roofline_mcp.cli.display import show

        show(outcome.fields, outcome.exit_code)


def _typed_urls(tool: Tool, given: dict[str, Any]) -> list[str]:
    addresses = [given.get("url"), given.get("direct_url")]
    if tool.main_argument == "model" and given["model"]:
        from roofline_mcp.models.detect import is_address

        addresses.append(given["model"] if is_address(given["model"]) else None)
    return [address for address in addresses if address]


def _call(tool: str, arguments: str, as_json: bool) -> None:
    text = extras.read_stdin() if arguments == "-" else arguments
    given = parse_json(text)
    if not isinstance(given, dict):
        raise BadInput(f"`{excerpt(text, 80)}` is not a JSON object.", """Give it like '{"model": "./my-model"}'.""")
    outcome = _call_tool(tool, given, caller_from_options())
    _print(outcome, as_json=True)
    sys.exit(outcome.exit_code)


def _call_tool(name: str, given: dict[str, Any], caller: Caller, *, logs_progress: bool = False) -> dispatch.ToolReply:
    if name in TOOLS:
        dispatch.operation(name)
    gc.freeze()
    gc.enable()
    with terminal.progress_display(logs=logs_progress) as progress:
        return anyio.run(dispatch.call_tool, name, given, replace(caller, progress=progress, door=CommandLine()))
