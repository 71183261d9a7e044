"""All the evidence on a session's first fault: what the session shows, and what its server adds when it is asked."""

from dataclasses import dataclass, field, replace

import anyio.to_thread

from roofline_mcp.backend.connection import Connection
from roofline_mcp.catalog.clients import known_clients
from roofline_mcp.checks.judge import join_judgements, judge
from roofline_mcp.checks.session.episodes import Episode
from roofline_mcp.checks.session.judge import SessionJudgement, judge_session
from roofline_mcp.checks.session.resent import Resent, Trial, can_be_resent, judge_resent
from roofline_mcp.errors import Unreachable
from roofline_mcp.observations import Symptom
from roofline_mcp.recording.judgement import Judgement
from roofline_mcp.recording.recording import Origin, Recording, Stack
from roofline_mcp.recording.session_report import SMALLEST
from roofline_mcp.recording.turn import Turn
from roofline_mcp.sources.prefix import compare_prompts
from roofline_mcp.sources.resend import resend
from roofline_mcp.sources.session import Session
from roofline_mcp.sources.smoke.runner import SmokeOptions, SmokeRun
from roofline_mcp.text import excerpt
from roofline_mcp.vocabulary import Progress
from roofline_mcp.wire.request import Request


@dataclass
class Examination:
    origin: Origin
    stack: Stack
    judged: SessionJudgement
    # On the first fault. It has none of its own where the session is sound.
    evidence: Judgement
    # The turns that show that fault, by their headings in a report.
    shown_turns: dict[str, Turn] = field(default_factory=dict)
    # What was tried on the server, and what came of it.
    checked: list[str] = field(default_factory=list)
    trial: Trial = "not_asked"
    # The request of the first bad turn, if it was sent again.
    resent: Request | None = None

    @property
    def was_reproduced(self) -> bool:
        return any(seen.is_live and seen.is_fault for seen in self.evidence.observations)

    def add(self, live: Judgement) -> None:
        joined = join_judgements([self.evidence, live])
        rate = self.evidence.failure_rate or live.failure_rate
        self.evidence = replace(joined, failure_rate=rate, remarks={**self.evidence.remarks, **live.remarks})


async def examine_on_server(session: Session, connection: Connection, repeat: int, progress: Progress) -> Examination:
    """Judge the session with its server's help. One that goes away costs only what it would have added."""
    recording = session.recording
    changes = recording.prompt_changes or await compare_prompts(recording, connection.server)
    # The server may have been launched anew since, so what the session tells of it comes first.
    stack = connection.stack.corrected_by(replace(recording.stack, detection=connection.stack.detection))
    examined = await examine(replace(recording, stack=stack, prompt_changes=changes))
    try:
        await _ask_the_server(examined, session, connection, repeat, progress)
    except Unreachable as error:
        examined.checked.append(f"The server went away. {error}")
        examined.trial = examined.trial if examined.was_reproduced else "kept_out"
    if examined.was_reproduced:
        examined.stack = examined.stack.corrected_by(connection.stack)
    return examined


async def examine(recording: Recording) -> Examination:
    assert recording.origin
    judged = await anyio.to_thread.run_sync(judge_session, recording, abandon_on_cancel=True)
    if not judged.episodes:
        return Examination(recording.origin, recording.stack, judged, Judgement(judged.verdict, is_live=False))
    first = judged.episodes[0]
    shown = {f"Turn {first.number} of the session": first.turn}
    return Examination(recording.origin, recording.stack, judged, first.judgement, shown)


async def _ask_the_server(
    examined: Examination, session: Session, connection: Connection, repeat: int, progress: Progress
) -> None:
    if refusal := connection.server.facts.why_no_model:
        examined.checked.append(f"Nothing was sent again. {refusal.problem}")
        examined.trial = "kept_out"
        return
    examined.trial = "tried"
    first = next(iter(examined.judged.episodes), None)
    if first and not can_be_resent(first):
        examined.checked.append(f"Turn {first.number} was not sent again: no one reply can show this fault.")
        return
    request = await anyio.to_thread.run_sync(session.request_of, first.number) if first else None
    if first and request:
        resent = await resend(request, first, connection.server, repeat, progress)
        examined.resent = request
        examined.add(live := judge_resent(resent, first))
        examined.checked.append(f"{resent.done} {_outcome(live, resent)}")
        with_raw = sorted(live.failed, key=lambda turn: (turn.raw_output is None, turn.request.streamed))
        examined.shown_turns |= {f"Turn {first.number}, sent again": turn for turn in with_raw[:1]}
        examined.shown_turns |= {SMALLEST: resent.smallest} if resent.smallest else {}
        if live.verdict == "pass":
            examined.trial = "not_again" if examined.judged.has_sound_call else "gone"
        elif live.verdict == "inconclusive" and all(turn.reply.error is not None for turn in resent.turns):
            examined.trial = "kept_out"
            return
    elif first:
        examined.checked.append(f"The transcript does not hold the request of turn {first.number} to send again.")
    if _may_be_the_launch(examined, first) or (first and not request):
        await _smoke(examined, connection, progress)


def _may_be_the_launch(examined: Examination, first: Episode | None) -> bool:
    """Then our own probes find all that is wrong with it, so that one restart is enough."""
    if first is None:
        return examined.judged.verdict == "pass" and examined.judged.offers_tools and not examined.judged.has_sound_call
    is_of_thinking = first.symptom in (Symptom.THINKING_IN_ANSWER, Symptom.ANSWER_IN_THINKING)
    return examined.trial != "gone" and (is_of_thinking or not examined.judged.has_sound_call)


async def _smoke(examined: Examination, connection: Connection, progress: Progress) -> None:
    if not connection.server.facts.model:
        return
    client = known_clients().get(examined.stack.client or "")
    options = SmokeOptions(client=client.name if client and client.requests and not examined.judged.episodes else None)
    smoked = judge(await SmokeRun(connection, options, progress).record())
    failing = ", ".join(f"`{check.name}`" for check in smoked.checks if check.status == "fail")
    if smoked.unfinished:
        examined.checked.append(f"The smoke test did not finish. {smoked.unfinished.detail}")
    if failing or not smoked.unfinished:
        examined.checked.append(f"The smoke test fails {failing}." if failing else "The smoke test shows no fault.")
    if smoked.verdict in ("pass", "fail"):
        examined.add(smoked)


def _outcome(live: Judgement, resent: Resent) -> str:
    if fault := next((seen.detail for seen in live.observations if seen.is_fault), None):
        return fault
    others = next((turn.reply for turn in resent.turns if turn.reply.error is not None), None)
    if others is None:
        return "No reply could be judged." if live.verdict == "inconclusive" else "Every reply was sound."
    error = f"HTTP {others.status}: `{excerpt(others.error or '', 100)}`"
    key = " A session holds no key: set INFER_API_KEY, or the backend's `api_key_env`." * (others.status in (401, 403))
    judged = "No reply could be judged" if live.verdict == "inconclusive" else "The fault did not come again"
    return f"{judged}, and the server gave another error ({error}).{key}"
