"""For an agent that breaks or is slow mid-session: finds the turn that broke, and its layer, in the client's
transcript or a tap recording. With url or backend, sends that turn again."""

import json

import anyio.to_thread
from pydantic import Field

from roofline_mcp.backend.caller import Caller
from roofline_mcp.backend.connection import Connection, connected
from roofline_mcp.backend.target import resolve_target
from roofline_mcp.catalog.clients import known_clients
from roofline_mcp.checks.session.cache import Cache
from roofline_mcp.diagnosis.diagnose import diagnose
from roofline_mcp.errors import StoreError, Unreachable
from roofline_mcp.fix.cache import cache_finding
from roofline_mcp.fix.findings import findings_of
from roofline_mcp.fix.session import with_later_faults
from roofline_mcp.fix.session_words import next_step, summarize
from roofline_mcp.fix.template.for_diagnosis import Cure, find_cure
from roofline_mcp.operations.base import ToolArguments, ToolResult
from roofline_mcp.operations.smoke_test import EXIT_CODES
from roofline_mcp.recording.judgement import FailureRate, Finding
from roofline_mcp.recording.report import save_report
from roofline_mcp.recording.session_report import make_session_report
from roofline_mcp.recording.timeline import Row, fold
from roofline_mcp.restart.offer import add_change, fit_diff
from roofline_mcp.sources.examination import Examination, examine, examine_on_server
from roofline_mcp.sources.session import Session, open_session
from roofline_mcp.vocabulary import LARGEST_RESULT, Client, Verdict

_USUAL_REPEAT, _MOST_LATER_REFUSALS = 3, 3
# The timeline gets the room that the rest of the result leaves.
_ROW_COUNTS = (20, 16, 12, 9, 7)


class Arguments(ToolArguments):
    session: str | None = Field(None, description="A recording's id, or a file. Default: the newest")
    client: Client | None = None
    url: str | None = None
    backend: str | None = None
    repeat: int = Field(_USUAL_REPEAT, ge=1, le=20, description="Times to send it, whole and streamed")


class Result(ToolResult):
    verdict: Verdict
    # What was read: the same as the argument.
    session: str
    # Where none was named and the newest has no finding: the working directory's next newest.
    earlier_sessions: list[str] = []  # noqa: RUF012
    client: str | None = None
    turns: int
    first_bad_turn: int | None
    # Records that are damaged, or of an unknown kind.
    skipped_records: int = 0
    timeline: list[Row] = []  # noqa: RUF012 (pydantic copies it)
    findings: list[Finding]
    cache: Cache
    # What was tried on the server, and how often the bad turn failed there.
    checked: list[str] = []  # noqa: RUF012
    failure_rate: FailureRate | None = None
    flags: list[str] = []  # noqa: RUF012
    proof: str | None = None
    command: str | None = None
    diff: str = ""
    plan_id: str | None = None
    report_id: str | None = None
    warnings: list[str] = []  # noqa: RUF012

    def exit_code(self) -> int:
        return EXIT_CODES[self.verdict]


async def run(arguments: Arguments, caller: Caller) -> Result:
    """Diagnose a session, on its server too if one is given.

    Raises:
        BadInput: there is no such session or backend, or the file is too large or of an unknown format.
        Refused: the file or the address is not allowed.
    """
    session = await anyio.to_thread.run_sync(
        open_session, caller, arguments.session, arguments.client, abandon_on_cancel=True
    )
    return await diagnose_opened(session, arguments, caller)


async def diagnose_opened(session: Session, arguments: Arguments, caller: Caller) -> Result:
    """The same for a session that has been read."""
    examined, cure, target = None, Cure(), None
    if arguments.url or arguments.backend:
        target = await anyio.to_thread.run_sync(resolve_target, caller, arguments.url, arguments.backend)
        try:
            async with connected(caller, target, wishes=session.models) as connection:
                examined = await examine_on_server(session, connection, arguments.repeat, caller.progress)
                # A restart is planned only for a fault that the server still has.
                if examined.was_reproduced:
                    cure = await _cure(session, examined, connection, caller)
        except Unreachable as error:
            examined = examined or await examine(session.recording)
            examined.checked.append(f"The server could not be asked. {error}")
            examined.trial = "kept_out"
    examined = examined or await examine(session.recording)
    diagnosis, later = diagnose(examined.stack, examined.evidence), examined.judged.episodes[1:]
    of_the_first = findings_of(diagnosis, caller.door, cure.proved)
    findings = with_later_faults(of_the_first, later, examined.stack, caller.door)
    result = _result(examined, findings, caller)
    if session.earlier and not result.findings:
        # The newest session is often the one in which the user asks what went wrong.
        result.earlier_sessions = list(session.earlier)
        result.next_step += " If it was an earlier session that broke, name one of `earlier_sessions`."
    if target:
        await add_change(result, cure, caller, target)
        result.findings = cure.reworded(result.findings, result.flags)
    await anyio.to_thread.run_sync(_keep_report, result, examined, caller)
    for most in _ROW_COUNTS:
        result.timeline = fold(examined.judged.rows, most)
        if len(json.dumps(result.model_dump())) <= LARGEST_RESULT:
            break
    fit_diff(result, cure)
    return result


async def _cure(session: Session, examined: Examination, connection: Connection, caller: Caller) -> Cure:
    client = known_clients().get(examined.stack.client or "")
    diagnosis = diagnose(examined.stack, examined.evidence)
    # A transcript's turns hold no whole request, but it does tell its client.
    turns = session.recording.turns if examined.origin.kind == "recording" else ()
    refused = [turn.request for turn in turns if turn.reply.error is not None]
    failed = [*filter(None, [examined.resent]), *refused[-_MOST_LATER_REFUSALS:]]
    return await find_cure(caller, diagnosis, connection, client.name if client else None, failed)


def _result(examined: Examination, of_faults: list[Finding], caller: Caller) -> Result:
    judged, origin = examined.judged, examined.origin
    of_the_cache = cache_finding(judged.cache, examined.stack, caller.door)
    findings = [*of_faults, *filter(None, [of_the_cache])]
    likely = (finding.flags for finding in of_faults[:1] if finding.confidence != "low")
    return Result(
        summary=summarize(judged, examined.evidence, findings, origin),
        next_step=next_step(judged, findings, origin, caller.door, examined.trial),
        verdict=examined.evidence.verdict,
        session=origin.name,
        client=examined.stack.client,
        turns=len(judged.rows),
        first_bad_turn=judged.episodes[0].number if judged.episodes else None,
        skipped_records=origin.skipped,
        findings=findings,
        cache=judged.cache,
        checked=examined.checked,
        failure_rate=examined.evidence.failure_rate,
        flags=next(likely, []),
        warnings=[*origin.gaps, *judged.warnings],
    )


def _keep_report(result: Result, examined: Examination, caller: Caller) -> None:
    report = make_session_report(
        examined.stack, examined.evidence, result.findings, result.summary, examined.shown_turns
    )
    try:
        save_report(caller.store, report)
        result.report_id = report.id
    except StoreError as error:
        result.warnings.append(f"No report was kept: {error}")
