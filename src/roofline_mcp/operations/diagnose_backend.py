"""Start here for a running server. Tests tool calling, names the guilty layer from evidence, and gives the exact
fix, with a restart plan where one can be made. Changes nothing. With no arguments, finds the backend."""

from functools import partial

import anyio.to_thread
from pydantic import BaseModel, Field

from roofline_mcp.backend.caller import Caller
from roofline_mcp.backend.connection import Connection, studied
from roofline_mcp.backend.target import Target, resolve_target
from roofline_mcp.diagnosis.parsers import InUse, parser_evidence
from roofline_mcp.engines.server import ServerFacts
from roofline_mcp.fix.findings import findings_of
from roofline_mcp.fix.template.for_diagnosis import Cure, find_cure, prepare_cure
from roofline_mcp.fix.template.in_use import served_model, template_warnings
from roofline_mcp.operations.base import ToolArguments
from roofline_mcp.operations.smoke_test import Smoked, SmokeResult, SmokeTest
from roofline_mcp.recording.recording import Stack
from roofline_mcp.restart import control, history
from roofline_mcp.restart.offer import add_change, fit_diff
from roofline_mcp.sources.smoke.runner import SmokeOptions
from roofline_mcp.text import excerpt
from roofline_mcp.vocabulary import Client, Engine

_NOT_PROVEN = "The run ended before the fix could be proven, so there is no plan."


class Arguments(ToolArguments):
    url: str | None = Field(None, description="The server's address")
    backend: str | None = Field(None, description="A configured backend's name, in place of url")
    client: Client | None = Field(None, description="Also send this client's kinds of request")
    model: str | None = Field(None, description="The served name, if there are several")


class BackendFacts(BaseModel):
    url: str
    # Its name in the config.
    name: str | None = None
    engine: Engine | None = None
    engine_version: str | None = None
    proxy: str | None = None
    model: str | None = None
    family: str | None = None
    call_format: str | None = None
    reasoning: str | None = None
    context_tokens: int | None = None
    # A name, "none", or null where the name cannot be known.
    tool_parser_in_use: str | None = None
    reasoning_parser_in_use: str | None = None


class Result(SmokeResult):
    backend: BackendFacts
    flags: list[str] = []  # noqa: RUF012 (pydantic copies it)
    proof: str | None = None
    command: str | None = None
    diff: str = ""
    plan_id: str | None = None
    # A restart of this backend that has not ended.
    unfinished_plan_id: str | None = None
    warnings: list[str] = []  # noqa: RUF012


async def run(arguments: Arguments, caller: Caller) -> Result:
    """Test the backend, and make one change of all that is likely wrong with its launch.

    Raises:
        RooflineError: no one backend is meant, or it is not allowed.
    """
    target = await anyio.to_thread.run_sync(resolve_target, caller, arguments.url, arguments.backend)
    result = await _examine(arguments, caller, target)
    await anyio.to_thread.run_sync(_tell_of_jobs, result, caller, target)
    return result


async def _examine(arguments: Arguments, caller: Caller, target: Target) -> Result:
    client = arguments.client
    cure = Cure()

    async def look_for_a_cure(smoked: Smoked, connection: Connection) -> None:
        nonlocal cure, target
        # An engine that was waited for has a process by now.
        target = connection.target
        if smoked.result.verdict == "fail":
            # This stands if the search is cut short.
            cure = Cure(warnings=[_NOT_PROVEN])
        # A server that is only slow or busy can still be asked, and the scope that this runs in keeps the deadline.
        if smoked.result.unfinished == "server_lost":
            return
        connection = await studied(connection)
        if smoked.result.verdict == "fail":
            await test.progress(0, None, "Working out the fix")
            cure = await find_cure(caller, smoked.diagnosis, connection, client)
        else:
            served = await served_model(caller, connection)
            cure = Cure(warnings=await template_warnings(served, connection.stack, client, caller.door))

    test = SmokeTest(caller, SmokeOptions(client=client), on_doubt=partial(prepare_cure, caller, client=client))
    smoked = await test.run(target, arguments.model, afterwards=look_for_a_cure)
    diagnosis = smoked.diagnosis
    result = Result(**dict(smoked.result), backend=_facts(target, diagnosis.stack))
    result.warnings += diagnosis.stack.detection.warnings if diagnosis.stack.detection else ()
    if cure.fix:
        result.findings = findings_of(diagnosis, caller.door, cure.proved)
    await add_change(result, cure, caller, target)
    result.findings = cure.reworded(result.findings, result.flags)
    fit_diff(result, cure)
    return result


def _tell_of_jobs(result: Result, caller: Caller, target: Target) -> None:
    """What the backend does in the middle of a restart says little, and only the job may change it."""
    result.warnings += history.damage(caller.store, target.endpoint.url)
    for plan, journal in history.unfinished(caller.store, target.endpoint.url):
        is_at_work = control.is_at_work(caller.store, plan.plan_id)
        state = "is under way" if is_at_work else "was cut off, and its files may be changed"
        result.unfinished_plan_id = plan.plan_id
        result.summary += f" The restart of {plan.plan_id} {state}: its step is `{journal.step}`."
        purpose = "wait for it" if is_at_work else "finish it or roll it back"
        result.next_step = f"{caller.door.restart(plan.plan_id).capitalize()} to {purpose}."


def _facts(target: Target, stack: Stack) -> BackendFacts:
    told, detection, parsers = stack.facts or ServerFacts(), stack.detection, parser_evidence(stack)
    return BackendFacts(
        url=target.endpoint.url,
        name=target.backend.name if target.backend else None,
        engine=stack.engine,
        engine_version=told.version and excerpt(told.version, 40),
        proxy=told.proxy,
        model=told.model and excerpt(told.model, 120),
        family=detection.family if detection else None,
        call_format=detection.call_format if detection else None,
        reasoning=detection.reasoning if detection else None,
        context_tokens=told.context_tokens,
        tool_parser_in_use=_named(parsers.tool),
        reasoning_parser_in_use=_named(parsers.reasoning),
    )


def _named(parser: InUse) -> str | None:
    return "none" if parser.is_set is False else parser.name and excerpt(parser.name, 60)
