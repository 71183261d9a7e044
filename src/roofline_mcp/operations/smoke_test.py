"""One smoke test and its result, for each tool that runs one."""

import contextlib
import math
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass, replace
from functools import partial

import anyio
import anyio.to_thread
from pydantic import Field

from roofline_mcp.backend.caller import Caller
from roofline_mcp.backend.connection import Connection, connected
from roofline_mcp.backend.heartbeat import kept_alive
from roofline_mcp.backend.target import Target
from roofline_mcp.checks.judge import judge
from roofline_mcp.diagnosis.diagnose import Diagnosis, diagnose
from roofline_mcp.diagnosis.since_baseline import with_changes
from roofline_mcp.errors import StoreError, Unreachable
from roofline_mcp.fix.findings import findings_of
from roofline_mcp.fix.smoke_words import next_step
from roofline_mcp.log import logger
from roofline_mcp.observations import Observation, Symptom
from roofline_mcp.operations.base import ToolResult
from roofline_mcp.recording.judgement import Check, FailureRate, Finding, Judgement
from roofline_mcp.recording.launch_flags import launch_flags
from roofline_mcp.recording.recording import EarlyEnd, Recording, Speed, Stack
from roofline_mcp.recording.report import Report, brief_checks, make_report, save_report
from roofline_mcp.sources.smoke.runner import OnDoubt, SmokeOptions, SmokeRun
from roofline_mcp.text import redact
from roofline_mcp.vocabulary import EndReason, Verdict

EXIT_CODES = {"pass": 0, "fail": 1, "inconclusive": 2, "unreachable": 2}
# A run that takes longer has its speed in the result.
_SLOW_RUN_S = 30


class SmokeResult(ToolResult):
    verdict: Verdict
    checks: list[Check]
    findings: list[Finding]
    # With `repeat`.
    failure_rate: FailureRate | None = None
    # Why some checks have no result.
    unfinished: EndReason | None = None
    # For a run that is slow or unfinished.
    speed: Speed | None = None
    # None when no probe was sent, or the report could not be stored.
    report_id: str | None = None
    # A baseline and --strict bear on it, so the verdict alone does not give it.
    exits_with: int = Field(exclude=True)

    def exit_code(self) -> int:
        return self.exits_with


@dataclass(frozen=True)
class Smoked:
    """A smoke test's result, with what it was made from."""

    result: SmokeResult
    report: Report
    judgement: Judgement
    diagnosis: Diagnosis


class SmokeTest:
    """One run, from the wait for the server to the stored report. However it ends, what was learned is kept."""

    def __init__(
        self, caller: Caller, options: SmokeOptions, baseline: Report | None = None, on_doubt: OnDoubt | None = None
    ) -> None:
        self._caller, self._baseline, self._on_doubt = caller, baseline, on_doubt
        self._options = replace(
            options, sends_full_size=caller.sends_full_size, concurrency=caller.smoke.concurrency, door=caller.door
        )
        self._smoked: Smoked | None = None
        self._has_waited_in_vain = False
        self.progress = caller.progress

    async def run(
        self,
        target: Target,
        model: str | None,
        engine: Target | None = None,
        afterwards: Callable[[Smoked, Connection], Awaitable[None]] | None = None,
    ) -> Smoked:
        """Connect and test. `afterwards` gets the open connection, for as long as the time and the server last.

        Raises:
            BadInput: the server has no model, or there is no such check.
        """
        try:
            async with kept_alive(self._caller.progress, _connecting_to(target)) as self.progress:
                with self._caller.stop.scope() as scope:
                    if self._caller.smoke.wait_ready_s:
                        target, engine = await self._once_ready(target, model, engine)
                    deadline = scope.deadline = anyio.current_time() + self._caller.smoke.timeout_s
                    self._options = replace(self._options, deadline=deadline)
                    async with self._connected(target, model, engine) as (front, behind):
                        # The probes keep the deadline themselves, so as to say how far they got.
                        scope.deadline = math.inf
                        smoked = await self.run_on(front, behind)
                        scope.deadline = deadline
                        if afterwards:
                            await afterwards(smoked, front)
        except Unreachable as error:
            return self._smoked or self._unreachable(target, error)
        except anyio.get_cancelled_exc_class():
            if self._smoked and self._smoked.result.report_id:
                logger().info("the call was cancelled; its report is kept", report_id=self._smoked.result.report_id)
            raise
        return self._smoked or self._ended_while_connecting(target)

    async def run_on(self, front: Connection, behind: Connection | None = None) -> Smoked:
        """Record the probes, diagnose what failed and store the report. It raises as `SmokeRun.record` does."""
        smoke_run = SmokeRun(front, self._options, self.progress, behind, self._on_doubt)
        engine = (behind or front).target
        try:
            recording = await smoke_run.record()
        except anyio.get_cancelled_exc_class():
            await self._conclude(smoke_run.so_far(), engine)
            raise
        return await self._conclude(recording, engine)

    async def _once_ready(
        self, target: Target, model: str | None, engine: Target | None
    ) -> tuple[Target, Target | None]:
        from roofline_mcp.restart.waiting import Wait

        wait = Wait(replace(self._caller, progress=self.progress), self._caller.smoke.wait_ready_s)
        try:
            engine = engine and await wait.until_up(engine)
            target = await wait.until_up(target)
            await wait.until_serving(target, model)
        finally:
            self._has_waited_in_vain = wait.is_over
        await self.progress(0, None, _connecting_to(target))
        return target, engine

    @contextlib.asynccontextmanager
    async def _connected(
        self, target: Target, model: str | None, engine: Target | None
    ) -> AsyncIterator[tuple[Connection, Connection | None]]:
        # The run studies the server's prompts beside its probes.
        connect = partial(connected, self._caller, studies_prompts=False)
        async with connect(target, model) as front:
            # A proxy often serves the model under a name of its own, which the engine would refuse.
            wishes = [front.server.facts.model]
            async with connect(engine, wishes=wishes) if engine else contextlib.nullcontext() as behind:
                yield front, behind

    async def _conclude(self, recording: Recording, engine: Target) -> Smoked:
        with anyio.CancelScope(shield=True):
            self._smoked = smoked = await anyio.to_thread.run_sync(self._judge_and_store, recording, engine)
        return smoked

    def _judge_and_store(self, recording: Recording, engine: Target) -> Smoked:
        judgement = judge(recording)
        diagnosis = diagnose(recording.engine_stack, judgement)
        report = make_report(recording, judgement, findings_of(diagnosis, self._caller.door), self._options.depth)
        report.launch_flags = launch_flags(engine.process.argv) if engine.process else None
        smoked = self._smoked_of(report, judgement, diagnosis)
        try:
            save_report(self._caller.store, smoked.report)
            smoked.result.report_id = report.id
        except StoreError as error:
            smoked.result.next_step += f" No report was kept: {error}"
        return smoked

    def _unreachable(self, target: Target, error: Unreachable) -> Smoked:
        seconds = self._caller.smoke.wait_ready_s
        waited = f" It did not get ready within {seconds:g} s." if self._has_waited_in_vain else ""
        judgement = Judgement("unreachable", [Observation(Symptom.UNREACHABLE, error.problem)])
        # The error knows whether the server is down, loading or locked; the cause's own fix does not.
        return self._without_probes(target, judgement, error.problem + waited, error.next_step)

    def _ended_while_connecting(self, target: Target) -> Smoked:
        url = target.endpoint.url
        if self._caller.stop.is_asked:
            end = EarlyEnd("cancelled", f"The run was stopped before a probe was sent to {url}.")
            advice = self._caller.door.say("{Call:run_smoke} again.")
            return self._without_probes(target, Judgement("inconclusive", unfinished=end), end.detail, advice)
        end = EarlyEnd("too_slow", f"{url} did not say what it serves within {self._caller.smoke.timeout_s:g} s.")
        judgement = Judgement("inconclusive", [Observation(Symptom.TIMED_OUT, end.detail)], unfinished=end)
        advice = "Give a longer `--timeout`, or `--wait-ready` if the server is still starting."
        return self._without_probes(target, judgement, end.detail, advice)

    def _without_probes(self, target: Target, judgement: Judgement, summary: str, advice: str) -> Smoked:
        """Such a report holds no more than the result does, so it is not stored."""
        stack = Stack(url=target.endpoint.url, client=self._options.client)
        diagnosis = diagnose(stack, judgement)
        findings = findings_of(diagnosis, self._caller.door)[:1] if judgement.observations else []
        findings = [finding.model_copy(update={"fix": advice}) for finding in findings]
        report = make_report(Recording(stack), judgement, findings, self._options.depth)
        report.summary = redact(summary)
        smoked = self._smoked_of(report, judgement, diagnosis)
        smoked.result.next_step = advice
        return smoked

    def _smoked_of(self, report: Report, judgement: Judgement, diagnosis: Diagnosis) -> Smoked:
        report.strict, report.no_thinking = self._caller.smoke.strict, self._options.no_thinking
        if self._baseline:
            report = with_changes(report, self._baseline)
        elif report.verdict == "pass" and report.failing_checks:
            report.summary += " With --strict, a warning fails the run."
        is_slow = report.speed and report.speed.seconds > _SLOW_RUN_S
        result = SmokeResult(
            summary=report.summary,
            next_step=self._caller.door.say(next_step(report)),
            verdict=report.verdict,
            checks=brief_checks(report.checks),
            findings=report.findings,
            failure_rate=report.failure_rate,
            unfinished=report.unfinished.reason if report.unfinished else None,
            speed=report.speed if is_slow or report.unfinished else None,
            exits_with=report.exit_code(),
        )
        if self._caller.on_report:
            self._caller.on_report(report)
        return Smoked(result, report, judgement, diagnosis)


def _connecting_to(target: Target) -> str:
    return f"Connecting to {target.endpoint.url}…"
