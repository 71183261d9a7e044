"""The first and the last sentence of a session's diagnosis."""

from collections.abc import Sequence

from roofline_mcp.checks.session.judge import SessionJudgement
from roofline_mcp.checks.session.resent import Trial
from roofline_mcp.doors import Door
from roofline_mcp.recording.judgement import HOW_SURE, Finding, Judgement
from roofline_mcp.recording.recording import Origin

_TAP = "`roofline-mcp tap URL -- CLIENT`"


def summarize(judged: SessionJudgement, evidence: Judgement, findings: Sequence[Finding], origin: Origin) -> str:
    count = len(judged.rows)
    turns = f"{count:,} turn{'' if count == 1 else 's'}"
    if judged.verdict == "inconclusive":
        return f"The session has {turns}, and no whole reply to judge."
    if judged.episodes:
        number = judged.episodes[0].number
        sentences = [f"Turn {number:,} of {count:,} is the first that went wrong: {judged.rows[number - 1].mark}."]
    else:
        turns = f"the {turns} that could be read" if origin.gaps and origin.kind == "recording" else turns
        sentences = [f"Nothing went wrong in {turns}{'' if judged.has_sound_call else ', but no call was made'}."]
    if evidence.verdict == "fail" and findings:
        first = findings[0]
        named = f"{HOW_SURE[first.confidence]} `{first.cause}`."
        sentences.append("There is too little evidence to name a cause." if first.cause == "unknown" else named)
    if evidence.failure_rate:
        sentences.append(f"Sent again, {evidence.failure_rate} failed.")
    if missed := next((finding for finding in findings if finding.cause == "prompt_cache_missed"), None):
        why = f", because of the {missed.layer}" if judged.cache.broken_by else ""
        sentences.append(f"The prompt cache is missed from turn {judged.cache.first_break_turn} on{why}.")
    return " ".join(sentences)


def next_step(judged: SessionJudgement, findings: Sequence[Finding], origin: Origin, door: Door, trial: Trial) -> str:
    if not findings:
        return door.say(_with_no_finding(judged, origin, trial))
    if trial == "gone":
        return "The server now gets that turn right, so it may have been mended since. Start a new session."
    first = findings[0]
    poisoner = next((episode.poisoned_by for episode in judged.episodes if episode.poisoned_by), None)
    rewind = f"Rewind the conversation to before turn {poisoner}, or start a new one. " if poisoner else ""
    # A message does not show which part of the conversation the template refuses. The server does.
    needs_the_server = trial == "not_asked" and first.cause == "template_rejects_history"
    if (first.confidence == "high" and not needs_the_server) or (first.confidence == "medium" and trial == "tried"):
        return f"{rewind}{first.fix}"
    if not judged.episodes:
        return first.next_check
    if trial == "kept_out":
        return f"{rewind}Change nothing yet: the turn could not be tried. Mend what `checked` says, and try it again."
    if trial == "not_again":
        rare = "Change nothing yet: the fault is rare, or was mended. A higher {option:repeat} tells which."
        return f"{rewind}{door.say(rare)}"
    if trial == "not_asked":
        again = "{Call:diagnose_session} with {option:url}, to try that turn on the server before any change."
        return f"{rewind}{door.say(again)}"
    if origin.kind == "transcript":
        return f"{rewind}Change nothing yet. Record the fault with {_TAP}, which shows what the server really sent."
    return f"{rewind}Change nothing yet. {first.question or first.next_check}"


def _with_no_finding(judged: SessionJudgement, origin: Origin, trial: Trial) -> str:
    if judged.verdict == "inconclusive":
        return f"Name another session as {{option:session}}, or record one with {_TAP}."
    if judged.offers_tools and not judged.has_sound_call and trial != "tried":
        return "If the model should have made a call, {call:diagnose_backend}."
    if origin.kind == "transcript":
        return f"If the agent still misbehaves, record it with {_TAP}: a transcript does not hold what the server sent."
    if origin.gaps:
        return f"Some turns are missing, as `warnings` says. If the agent misbehaved, record it again with {_TAP}."
    return "Nothing needs changing."
