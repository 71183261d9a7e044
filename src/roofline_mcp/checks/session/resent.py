"""What sending a session's bad turn again shows: how often it fails, in which mode, and whose doing that is."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from roofline_mcp.checks.issues import Blame, Issue, observe
from roofline_mcp.checks.session.episodes import Episode
from roofline_mcp.checks.session.links import Link
from roofline_mcp.checks.session.loops import spell_calls
from roofline_mcp.checks.session.replies import BUSY, session_reply_issues
from roofline_mcp.checks.traffic import judge_traffic
from roofline_mcp.observations import Facts, Symptom
from roofline_mcp.recording.judgement import FailureRate, Judgement
from roofline_mcp.recording.turn import Turn
from roofline_mcp.wire.reply import SHUT_OUT_STATUSES

# What came of asking the server. A fault is `gone` if it now gets right what it never did in the session.
Trial = Literal["not_asked", "kept_out", "tried", "not_again", "gone"]
# These lie in the client, or between turns, so one request cannot show them.
_OF_NO_ONE_REQUEST = (Symptom.CALL_CHANGED, Symptom.TIMED_OUT, Symptom.PROMPT_TRUNCATED, Symptom.UNREACHABLE)
# One mode is called sound when it would pass all its tries by luck less often than this.
_MOST_LUCK = 0.15


@dataclass(frozen=True)
class Resent:
    # The request as it was, whole and streamed in turn.
    turns: Sequence[Turn]
    # The same conversation on the chat API, where alone engines give the raw output.
    on_chat: Sequence[Turn] = ()
    # The smallest request that goes wrong in the same way.
    smallest: Turn | None = None
    # What was done, in our words.
    done: str = ""


def can_be_resent(episode: Episode) -> bool:
    return episode.symptom not in _OF_NO_ONE_REQUEST


def faults_when_resent(turn: Turn, episode: Episode) -> list[Issue] | None:
    """The faults of the reply to an episode's request, sent again.

    None for a reply that shows nothing, as when our own budget ended it.
    """
    reply, limit = turn.reply, turn.request.max_tokens
    is_our_cut = reply.finish == "length" and limit != episode.turn.request.max_tokens and reply.output_tokens == limit
    before = episode.turn.reply
    is_shut_out = reply.meant_status in SHUT_OUT_STATUSES and reply.status != before.status
    is_refused_anew = is_shut_out or (reply.status >= 400 and before.error is None)
    if is_our_cut or is_refused_anew or reply.ending in ("timed_out", "stalled"):
        return None
    if episode.symptom is Symptom.CALL_LOOP and reply.calls and spell_calls(turn) == spell_calls(episode.turn):
        return [Issue(Symptom.CALL_LOOP, Blame.SUSPECT, "The model makes the same call once more.")]
    issues = session_reply_issues(Link(1, turn, 1), turn.request.tools, None)
    if any(issue.kind == BUSY for issue in issues):
        return None
    its_own = {seen.symptom for seen in episode.judgement.observations}
    # A weak model slips in many ways, and only the session's own slip is in question.
    return [
        issue
        for issue in issues
        if issue.blame is not Blame.NOBODY and (issue.symptom in its_own or not _is_a_slip(issue))
    ]


def judge_resent(resent: Resent, episode: Episode) -> Judgement:
    judged, on_chat = (_judged(turns, episode) for turns in (resent.turns, resent.on_chat))
    failed = {turn: issues for turn, issues in judged.items() if issues}
    rate = FailureRate.of(len(failed), len(judged)) if judged else None
    if resent.smallest and resent.smallest.refused_for:
        return replace(judge_traffic([resent.smallest]), failure_rate=rate)
    if not judged:
        return Judgement("inconclusive")
    if not failed:
        return Judgement("pass", failure_rate=rate)
    facts = _modes(judged)
    if len(on_chat) > 1 and len(failed) == len(judged) and not any(on_chat.values()):
        facts["only_this_api"] = "The same conversation is answered rightly on /v1/chat/completions."
    # A reply with its raw output says most.
    found = sorted(
        ((turn, issue) for turn, issues in (failed | on_chat).items() for issue in issues),
        key=lambda each: each[0].raw_output is None,
    )
    facts |= {issue.shows: issue.detail for _, issue in found if issue.shows}
    with_raw = [issue for turn, issue in found if turn.raw_output and issue.symptom is not Symptom.CALL_LOOP]
    if with_raw and all(issue.blame is Blame.MODEL for issue in with_raw):
        facts["raw_output_wrong"] = f"Sent again: {with_raw[0].detail}"
    return Judgement(
        "fail",
        [observe(turn, issue) for turn, issue in found],
        facts,
        failure_rate=rate,
        remarks={turn: [issue.detail for issue in issues] for turn, issues in (failed | on_chat).items() if issues},
        failed=frozenset(turn for turn, _ in found),
    )


def _is_a_slip(issue: Issue) -> bool:
    return issue.blame is Blame.LIKELY_MODEL or issue.kind == "finish_reason"


def _judged(turns: Sequence[Turn], episode: Episode) -> dict[Turn, list[Issue]]:
    return {turn: issues for turn in turns if (issues := faults_when_resent(turn, episode)) is not None}


def _modes(judged: dict[Turn, list[Issue]]) -> Facts:
    streamed, whole = (
        [bool(issues) for turn, issues in judged.items() if turn.request.streamed == mode] for mode in (True, False)
    )
    if any(streamed) and any(whole):
        return {"also_whole": "Sent again, it fails with and without streaming."}
    failing, other = (streamed, whole) if any(streamed) else (whole, streamed)
    rate = (sum(failing) + 1) / (len(failing) + 2)
    if (1 - rate) ** len(other) >= _MOST_LUCK:
        return {}
    if any(streamed):
        return {"only_streamed": "Sent again, only the streamed replies are wrong."}
    return {"only_whole": "Sent again, only the whole replies are wrong."}
