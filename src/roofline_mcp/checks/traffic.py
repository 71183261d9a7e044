"""Judging turns that we did not write, so that nothing is known of the right answer."""

from collections.abc import Sequence

from roofline_mcp.checks.gibberish import is_gibberish
from roofline_mcp.checks.issues import Blame, Issue, observe
from roofline_mcp.checks.refusals import refusal_issue
from roofline_mcp.checks.reply import reply_issues, signs_of_health
from roofline_mcp.checks.written import Written, unquoted
from roofline_mcp.observations import Facts, Observation, Symptom
from roofline_mcp.recording.judgement import Judgement
from roofline_mcp.recording.turn import Turn
from roofline_mcp.vocabulary import LIVE_SOURCES, Verdict

# A few events out of a healthy stream would show these too.
_OF_ANY_EXCERPT = (
    Symptom.ARGUMENTS_INVALID,
    Symptom.ARGUMENTS_MISSING,
    Symptom.CALL_SWALLOWED,
    Symptom.ANSWER_IN_THINKING,
    Symptom.STREAM_UNFINISHED,
)
# A limit this low is a client's test of the connection, which needs no answer.
TOKENS_OF_A_PING = 16


def judge_traffic(turns: Sequence[Turn]) -> Judgement:
    observations = [observe(turn, issue) for turn in turns for issue in _evidence_in(turn)]
    circumstances = modes_of(observations)
    if any(map(_ends_as_asked, turns)):
        circumstances["cut_as_asked"] = "The reply ends at the limit that its request set."
    verdict: Verdict = "fail" if any(seen.is_fault for seen in observations) else "pass"
    return Judgement(verdict, observations, circumstances, is_live=all(turn.source in LIVE_SOURCES for turn in turns))


def _evidence_in(turn: Turn) -> list[Issue]:
    """The faults and the signs of health in one turn."""
    if turn.refused_for:
        return [refusal_issue(turn.request, turn.refused_for, turn.reply.error or "")]
    reply, issues = turn.reply, list(reply_issues(turn))
    if reply.usable and reply.finish != "length":
        # jsonschema is slow to import, and a smoke test knows the right values without it.
        from roofline_mcp.checks.schema import schema_issues

        issues += schema_issues(turn)
    # The limit only ends gibberish: it does not cause it.
    elif reply.usable and not (_ends_as_asked(turn) or is_gibberish(reply.content)):
        issues.append(Issue(Symptom.CUT_BY_LIMIT, Blame.STACK, "The reply ends at the limit on output tokens."))
    faults = [issue for issue in dict.fromkeys(issues) if issue.blame is not Blame.NOBODY]
    evidence = [*faults, *signs_of_health(turn, faults)]
    return [issue for issue in evidence if not (turn.is_excerpt and issue.symptom in _OF_ANY_EXCERPT)]


def _ends_as_asked(turn: Turn) -> bool:
    """Whether the request's own limit ended the reply, and cost it neither a call nor its whole answer."""
    reply, limit = turn.reply, turn.request.max_tokens
    if not (limit and reply.usable and reply.finish == "length"):
        return False
    # With no count, no token is shorter than a character.
    spent = reply.output_tokens or len(reply.content) + len(reply.reasoning)
    has_begun_a_call = reply.calls or Written(unquoted(reply.content, turn.request), turn.request.tools).has_call
    if has_begun_a_call:
        return False
    return limit <= TOKENS_OF_A_PING or (spent >= 0.9 * limit and bool(reply.content.strip()))


def modes_of(observations: Sequence[Observation]) -> Facts:
    """What follows from having seen the server's own replies, whole, streamed or both."""
    failing = {seen.streamed for seen in observations if seen.is_fault}
    working = {seen.streamed for seen in observations} - failing
    facts = {"first_hand": "", "seen_in_reply": ""} if failing else {}
    if failing == {True, False}:
        facts["also_whole"] = "It fails with and without streaming."
    elif failing == {True} and working:
        facts["only_streamed"] = "Only the streamed reply is wrong; the whole one is right."
    elif failing == {False} and working:
        facts["only_whole"] = "Only the whole reply is wrong; the streamed one is right."
    elif failing == {True}:
        facts["in_stream"] = "The reply was streamed."
    elif failing:
        facts["in_whole"] = "The reply was not streamed."
    return facts
