"""The requests of a smoke test that got no reply to judge, and what that says of the server."""

from collections.abc import Mapping

from roofline_mcp.checks.cuts import cannot_fit
from roofline_mcp.checks.slowness import is_too_slow
from roofline_mcp.observations import Facts, Observation, Symptom
from roofline_mcp.recording.recording import EarlyEnd, Recording, Speed
from roofline_mcp.recording.turn import Turn
from roofline_mcp.text import duration
from roofline_mcp.wire.backoff import BUSY_STATUSES

WHY_UNFINISHED = {
    "cancelled": "The run was cancelled first.",
    "too_slow": "Time ran out first.",
    "rate_limited": "The server was too busy.",
    "server_lost": "The server went away first.",
}


def is_cut_off(turn: Turn) -> bool:
    """Whether it ended as a request does when its server dies."""
    reply = turn.reply
    is_server_error = reply.error is not None and (reply.status == 200 or reply.status >= 500)
    has_broken_off = reply.ending == "dropped" or (reply.ending == "complete" and not (reply.finished or reply.error))
    return has_broken_off or (is_server_error and reply.status not in BUSY_STATUSES)


def unanswered_turns(recording: Recording) -> dict[Turn, str]:
    """Each with a sentence on why. They are evidence of nothing but that."""
    reason = recording.early_end.reason if recording.early_end else None
    found = {}
    for turn in recording.turns:
        if reason == "server_lost" and is_cut_off(turn):
            found[turn] = "The server went away during this request."
        elif reason == "rate_limited" and turn.reply.status in BUSY_STATUSES:
            found[turn] = WHY_UNFINISHED[reason]
        elif turn.expected and cannot_fit(turn.probe, recording.stack.context_tokens):
            continue
        # A probe that is known to be slow has its own warning.
        elif turn.exchange and not turn.probe.is_slow and is_too_slow(turn, recording.turns):
            found[turn] = f"No complete reply came in {duration(turn.exchange.elapsed_s)}."
    return found


def why_unfinished(recording: Recording, unanswered: Mapping[Turn, str]) -> EarlyEnd | None:
    late = next(iter(unanswered.items()), None)
    if recording.early_end or late is None:
        return recording.early_end
    return EarlyEnd("too_slow", f"`{late[0].probe.name}` could not be judged. {late[1]}")


def evidence_of(unfinished: EarlyEnd, speed: Speed | None) -> tuple[list[Observation], Facts]:
    """An observation and its circumstances. A person who cancels a run says nothing of the server."""
    if unfinished.reason == "cancelled":
        return [], {}
    if unfinished.reason == "server_lost":
        facts = {"earlier_served": "", "down_afterwards": ""}
        return [Observation(Symptom.UNREACHABLE, unfinished.detail)], facts
    if unfinished.reason == "rate_limited":
        return [Observation(Symptom.TIMED_OUT, unfinished.detail)], {"kept_waiting": ""}
    facts = {"run_too_slow": _measured(speed) if speed else ""}
    if speed and speed.model_thinks:
        facts["thinks_slowly"] = "The model thinks before each reply, which takes most of the time."
    return [Observation(Symptom.TIMED_OUT, unfinished.detail)], facts


def _measured(speed: Speed) -> str:
    if speed.tokens_per_s is None:
        return f"No token came in {duration(speed.seconds)}."
    so_far = f"{speed.replies} of {speed.wanted} replies came in {duration(speed.seconds)}"
    if speed.has_fallen_silent:
        return f"{so_far}: {speed.rate}. Nothing came in the last {duration(speed.silent_s)}, so it may be stuck."
    whole_run = f", at which the run would take about {duration(speed.needed_s or 0)}" if speed.left_s >= 1 else ""
    return f"{so_far}: {speed.rate}{whole_run}."
