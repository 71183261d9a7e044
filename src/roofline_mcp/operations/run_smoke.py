"""Test tool calling on a running server, whole and streamed, and name the cause of any fault."""

from dataclasses import dataclass

import anyio.to_thread
from pydantic import Field

from roofline_mcp.backend.caller import Caller
from roofline_mcp.backend.connection import Connection, connected
from roofline_mcp.backend.target import resolve_target
from roofline_mcp.checks.judge import judge
from roofline_mcp.diagnosis.diagnose import Diagnosis, diagnose
from roofline_mcp.doors import Door
from roofline_mcp.errors import BadInput, StoreError, Unreachable
from roofline_mcp.fix.findings import findings_of
from roofline_mcp.observations import Observation, Symptom
from roofline_mcp.operations.base import ToolArguments, ToolResult
from roofline_mcp.recording.judgement import Check, FailureRate, Finding, Judgement
from roofline_mcp.recording.recording import Recording, Stack
from roofline_mcp.recording.report import brief_checks, make_report, save_report
from roofline_mcp.recording.turn import Depth
from roofline_mcp.sources.smoke.runner import SmokeOptions, SmokeRun
from roofline_mcp.vocabulary import Client, Verdict

IF_IT_STILL_BREAKS = "If an agent breaks mid-session, {call:diagnose_session} in its working directory."
EXIT_CODES = {"pass": 0, "fail": 1, "inconclusive": 2, "unreachable": 2}


class Arguments(ToolArguments):
    url: str | None = Field(None, description="The server's address")
    backend: str | None = Field(None, description="A configured backend, in place of url")
    model: str | None = Field(None, description="One of several served models", max_length=512)
    depth: Depth = "quick"
    client: Client | None = Field(None, description="Judge for this client's requests")
    direct_url: str | None = Field(None, description="The engine's address, if url is a proxy")
    repeat: int = Field(1, ge=1, le=50, description="Rounds, for a failure rate")


class Result(ToolResult):
    verdict: Verdict
    checks: list[Check]
    findings: list[Finding]
    # With `repeat`.
    failure_rate: FailureRate | None = None
    # None when nothing was sent, or the report could not be stored.
    report_id: str | None = None

    def exit_code(self) -> int:
        return EXIT_CODES[self.verdict]


@dataclass(frozen=True)
class Smoked:
    """A smoke test's result, with what it was made from."""

    result: Result
    judgement: Judgement
    diagnosis: Diagnosis


async def run(arguments: Arguments, caller: Caller) -> Result:
    """Test a server. One that is down gives a verdict too.

    Raises:
        BadInput: `direct_url` is not an address, is the proxy's own, or the server has no model.
        Refused: an address is not allowed.
    """
    target = await anyio.to_thread.run_sync(resolve_target, caller, arguments.url, arguments.backend)
    engine = (
        await anyio.to_thread.run_sync(resolve_target, caller, arguments.direct_url) if arguments.direct_url else None
    )
    if engine and engine.endpoint.url == target.endpoint.url:
        raise BadInput(
            "`direct_url` is the same address as `url`.", "Give the proxy as `url`, and the engine behind it."
        )
    options = SmokeOptions(arguments.depth, arguments.client, arguments.repeat, caller.sends_full_size)
    try:
        async with connected(caller, target, arguments.model) as front:
            if engine is None:
                return (await smoke(caller, front, options)).result
            # A proxy often serves the model under a name of its own, which the engine would refuse.
            async with connected(caller, engine, wishes=[front.server.facts.model]) as behind:
                return (await smoke(caller, front, options, behind)).result
    except Unreachable as error:
        return unreachable_result(error, arguments.client, caller.door)


async def smoke(caller: Caller, front: Connection, options: SmokeOptions, behind: Connection | None = None) -> Smoked:
    """Record the probes, diagnose what failed and store the report. It raises as `record_smoke` does."""
    recording = await SmokeRun(front, options, caller.progress, behind).record()
    return await anyio.to_thread.run_sync(_conclude, caller, recording, options)


def unreachable_result(error: Unreachable, client: str | None, door: Door) -> Result:
    judgement = Judgement("unreachable", [Observation(Symptom.UNREACHABLE, error.problem)])
    findings = findings_of(diagnose(Stack(client=client), judgement), door)
    return Result(
        summary=error.problem,
        next_step=error.next_step,
        verdict="unreachable",
        checks=[],
        # The error knows whether the server is down, loading or locked; the cause's own fix does not.
        findings=[finding.model_copy(update={"fix": error.next_step}) for finding in findings[:1]],
    )


def _conclude(caller: Caller, recording: Recording, options: SmokeOptions) -> Smoked:
    judgement = judge(recording)
    diagnosis = diagnose(recording.engine_stack, judgement)
    findings = findings_of(diagnosis, caller.door)
    report = make_report(recording, judgement, findings, options.depth)
    result = Result(
        summary=report.summary,
        next_step=caller.door.say(_next_step(report.verdict, findings, options.client)),
        verdict=report.verdict,
        checks=brief_checks(report.checks),
        findings=findings,
        failure_rate=report.failure_rate,
    )
    try:
        save_report(caller.store, report)
        result.report_id = report.id
    except StoreError as error:
        result.next_step += f" No report was kept: {error}"
    return Smoked(result, judgement, diagnosis)


def _next_step(verdict: Verdict, findings: list[Finding], client: str | None) -> str:
    if verdict == "pass" and client:
        return f"{{Call:render_client_config}} with the client `{client}` for its settings. {IF_IT_STILL_BREAKS}"
    if verdict == "pass":
        for_a_client = "To test a coding client's own requests, {call:run_smoke} with {option:client}."
        return f"Nothing needs changing. {for_a_client} {IF_IT_STILL_BREAKS}"
    if not findings:
        return "{Call:run_smoke} again with {option:repeat}."
    if findings[0].flags:
        return (
            "{Call:diagnose_backend} for a proven change to the launch file, or restart with the first finding's flags."
        )
    if findings[0].confidence != "low":
        return "Apply the first finding's fix, then {call:run_smoke} again."
    return f"Change nothing yet. {findings[0].next_check}"
