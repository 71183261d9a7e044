"""Name the layer at fault in a tool-calling failure, and its fix. With url or backend, also test that server."""

import contextlib
import os
from dataclasses import dataclass, field, replace

import anyio.to_thread
from pydantic import Field

from roofline_mcp.backend.caller import Caller
from roofline_mcp.backend.connection import connected
from roofline_mcp.backend.target import Target, resolve_target
from roofline_mcp.catalog.causes import causes
from roofline_mcp.catalog.clients import known_clients
from roofline_mcp.checks.judge import join_judgements, judge
from roofline_mcp.diagnosis.diagnose import diagnose
from roofline_mcp.diagnosis.facts import gather_evidence
from roofline_mcp.doors import Door
from roofline_mcp.errors import BadInput, RooflineError, Unreachable
from roofline_mcp.fix.findings import findings_of
from roofline_mcp.fix.smoke_words import IF_IT_STILL_BREAKS
from roofline_mcp.models.detect import detect, detect_name
from roofline_mcp.observations import Observation, Symptom
from roofline_mcp.operations.base import ToolArguments, ToolResult
from roofline_mcp.operations.smoke_test import EXIT_CODES, SmokeTest
from roofline_mcp.recording.judgement import HOW_SURE, Finding, Judgement
from roofline_mcp.recording.recording import Account, Stack
from roofline_mcp.recording.report import Report, load_report
from roofline_mcp.sources.paste.hints import Hints, read_stack
from roofline_mcp.sources.paste.read import read_paste
from roofline_mcp.sources.replay import replay
from roofline_mcp.sources.session_signs import may_be_a_session
from roofline_mcp.sources.smoke.runner import SmokeOptions
from roofline_mcp.text import excerpt
from roofline_mcp.vocabulary import Verdict
from roofline_mcp.wire.request import Request

_NAME_THE_MODEL = "{Call:run_smoke} with {option:model} to test it."


class Arguments(ToolArguments):
    evidence: str | None = Field(None, description="An error, log, request, reply, stream or description")
    report_id: str | None = Field(None, description="From a smoke test")
    engine: str | None = None
    engine_version: str | None = None
    model: str | None = None
    command: str | None = Field(None, description="The engine's launch command")
    client: str | None = None
    url: str | None = None
    backend: str | None = None


class Result(ToolResult):
    findings: list[Finding]
    # What was tried on the server, and what came of it.
    checked: list[str] = Field(default_factory=list)
    report_id: str | None = None
    # Only where the evidence is a session.
    verdict: Verdict | None = None
    first_bad_turn: int | None = None
    warnings: list[str] = Field(default_factory=list)

    def exit_code(self) -> int:
        if self.verdict:
            return EXIT_CODES[self.verdict]
        if not self.findings:
            return 0
        return 2 if self.findings[0].cause == "unknown" else 1


@dataclass
class _Inquiry:
    """What is known of the failure so far. Each source adds to it, and a later one is trusted more."""

    stack: Stack
    judgements: list[Judgement]
    checked: list[str] = field(default_factory=list)
    report_id: str | None = None

    def add(self, stack: Stack, judgement: Judgement) -> None:
        self.stack = self.stack.corrected_by(stack)
        self.judgements.insert(0, judgement)


async def run(arguments: Arguments, caller: Caller) -> Result:
    """Diagnose a paste, a stored report and the server itself, as far as each is given.

    Raises:
        BadInput: there is nothing to explain, too much of it, or no such report or backend.
        Refused: the address is not allowed.
    """
    evidence, has_server = arguments.evidence or "", bool(arguments.url or arguments.backend)
    has_evidence = bool(evidence) and not evidence.isspace()
    if not (has_evidence or arguments.report_id or has_server):
        raise BadInput(
            "There is nothing to explain.",
            "Give `evidence` (the error, log or reply, or a sentence), or a `report_id`.",
        )
    hints = Hints(arguments.engine, arguments.engine_version, arguments.model, arguments.command, arguments.client)
    is_worth_a_look = caller.typed_session or may_be_a_session(evidence)
    if is_worth_a_look and (result := await _as_a_session(evidence, hints, arguments, caller)):
        return result
    pasted, request = await anyio.to_thread.run_sync(read_paste, evidence, hints, abandon_on_cancel=True)
    inquiry = _Inquiry(await _with_model_files(pasted.stack, arguments.model), [judge(pasted)])
    if arguments.report_id:
        report = await anyio.to_thread.run_sync(load_report, caller.store, arguments.report_id)
        if report.stack is None and not (has_evidence or has_server or arguments.command):
            # These were made with the launch command and the template at hand, which such a report did not keep.
            return _result([finding.restated(caller.door) for finding in report.findings], [], report.id, caller.door)
        await anyio.to_thread.run_sync(_add_report, inquiry, report)
    if has_server:
        target = await anyio.to_thread.run_sync(resolve_target, caller, arguments.url, arguments.backend)
        try:
            await _ask_the_server(inquiry, caller, target, request, arguments.model)
        except Unreachable as error:
            inquiry.checked.append(f"Nothing could be checked. {error}")
            # An address that is down now explains the failure only if nothing else does.
            if _is_unexplained(inquiry, pasted.account):
                inquiry.add(Stack(), Judgement("unreachable", [Observation(Symptom.UNREACHABLE, error.problem)]))
    diagnosis = diagnose(inquiry.stack, join_judgements(inquiry.judgements), pasted.account)
    return _result(findings_of(diagnosis, caller.door), inquiry.checked, inquiry.report_id, caller.door)


async def _as_a_session(evidence: str, hints: Hints, arguments: Arguments, caller: Caller) -> Result | None:
    """The answer of `diagnose_session`, if the evidence is a transcript, a recording or a recording's id."""
    from roofline_mcp.operations import diagnose_session
    from roofline_mcp.sources.session import Session, open_session, session_in

    session: Session | None
    if path := caller.typed_session:
        session = await anyio.to_thread.run_sync(open_session, caller, str(path), None, abandon_on_cancel=True)
    else:
        session = await anyio.to_thread.run_sync(session_in, evidence, caller.store, abandon_on_cancel=True)
    if session is None:
        return None
    stack = session.recording.stack.corrected_by(await _with_model_files(read_stack(hints, ""), arguments.model))
    session = replace(session, recording=replace(session.recording, stack=stack))
    server = diagnose_session.Arguments(url=arguments.url, backend=arguments.backend)
    answer = await diagnose_session.diagnose_opened(session, server, caller)
    return Result(**{name: value for name, value in answer if name in Result.model_fields})


async def _with_model_files(stack: Stack, model: str | None) -> Stack:
    """A model's own template says more than its name. Only the argument can name a file, and never the evidence."""
    with contextlib.suppress(RooflineError, ValueError):
        if model and os.access(model, os.R_OK):
            return replace(stack, detection=await detect(model))
    return stack


def _add_report(inquiry: _Inquiry, report: Report) -> None:
    inquiry.report_id = report.id
    if recording := report.recording():
        inquiry.add(recording.engine_stack, judge(recording))
        return
    model = inquiry.stack.model or report.facts.model_source or report.facts.model
    stack = Stack(engine=report.facts.engine, engine_version=report.facts.version, model=model, facts=report.facts)
    detection = inquiry.stack.detection or detect_name(model or "")
    stack = replace(stack, detection=detection, client=report.client, proxy=report.proxy)
    inquiry.add(stack, Judgement(report.verdict, report.observations, report.circumstances))


async def _ask_the_server(
    inquiry: _Inquiry, caller: Caller, target: Target, request: Request | None, model: str | None
) -> None:
    """Replay the pasted request, and if that shows no fault run the smoke test."""
    async with connected(caller, target, wishes=[model, request.model if request else None]) as connection:
        facts = connection.server.facts
        if refusal := facts.why_no_model:
            inquiry.checked.append(f"Nothing was sent. {refusal.problem} {caller.door.say(_NAME_THE_MODEL)}")
            return
        if facts.loads_named_model and request and request.model not in (None, facts.model):
            inquiry.checked.append(
                f"`{excerpt(facts.model or '', 80)}` was tested, as another name could load a model."
            )
        elif model and len(facts.served_models) > 1 and not facts.listed_name(model):
            inquiry.checked.append(
                f"The server does not list `{excerpt(model, 80)}`, so `{excerpt(facts.model or '', 80)}` was tested."
            )
        if request:
            await caller.progress(0, None, "Replaying the request")
            recording, done = await replay(request, connection)
            inquiry.add(recording.stack, judgement := judge(recording))
            fault = next((seen.detail for seen in judgement.observations if seen.is_fault), "Both replies were valid.")
            inquiry.checked.append(f"{done} {fault}")
            if judgement.verdict == "fail":
                return
        client = inquiry.stack.client if inquiry.stack.client in known_clients() else None
        smoked = await SmokeTest(caller, SmokeOptions(client=client)).run_on(connection)
    inquiry.add(smoked.diagnosis.stack, smoked.judgement)
    inquiry.checked.append(f"Ran the smoke test. {smoked.result.summary}")
    inquiry.report_id = smoked.result.report_id or inquiry.report_id


def _is_unexplained(inquiry: _Inquiry, account: Account | None) -> bool:
    evidence = gather_evidence(inquiry.stack, join_judgements(inquiry.judgements), account)
    return not evidence.sightings and evidence.facts.keys().isdisjoint(Symptom)


def _result(findings: list[Finding], checked: list[str], report_id: str | None, door: Door) -> Result:
    summary, next_step = _verdict(findings, door.say(IF_IT_STILL_BREAKS))
    return Result(summary=summary, next_step=next_step, findings=findings, checked=checked, report_id=report_id)


def _verdict(findings: list[Finding], see_the_session: str) -> tuple[str, str]:
    if not findings:
        return "No fault was seen.", f"If a client still fails, pass what it shows as `evidence`. {see_the_session}"
    first = findings[0]
    if first.cause == "unknown":
        question = next((finding.question for finding in findings if finding.question), None)
        return (
            "There is too little evidence to name a cause.",
            f"{question} {first.next_check}" if question else first.next_check,
        )
    naming, meaning = f"{HOW_SURE[first.confidence]} `{first.cause}`.", causes()[first.cause].meaning
    if first.confidence == "high":
        return f"{naming} {meaning}", first.fix
    check = f"Before changing anything: {first.question or first.next_check}"
    return f"{naming} If so: {meaning}", f"{check} {see_the_session}" if first.confidence == "low" else check
