"""Replies that somebody stopped waiting for: a time limit, or only a user who changed their mind."""

from roofline_mcp.checks.issues import Blame, Issue
from roofline_mcp.observations import Symptom
from roofline_mcp.recording.turn import Turn
from roofline_mcp.text import excerpt

_GATEWAY_TIMEOUTS = (408, 504, 524)
# No proxy's usual limit on silence is shorter.
_SHORTEST_PROXY_LIMIT_S = 25
# A session's last wait counts as a timeout when it is this long, and this many times any that ended well.
_LEAST_WAIT_S, _TIMES_THE_SLOWEST = 2, 5


def timeout_issue(turn: Turn) -> Issue | None:
    """A timeout that the turn shows by itself."""
    reply, timing = turn.reply, turn.timing
    if reply.status in _GATEWAY_TIMEOUTS:
        detail = f"A gateway gave up{_after(turn)} with HTTP {reply.status}: `{excerpt(reply.error or '', 80)}`."
        return Issue(Symptom.TIMED_OUT, Blame.STACK, detail, shows="cut_by_gateway")
    if reply.ending == "timed_out" and turn.noted:
        return _given_up(turn, "The client's time limit ran out")
    is_dropped = reply.ending == "dropped" and not reply.finished
    if is_dropped and timing and (timing.silent_s or 0) >= _SHORTEST_PROXY_LIMIT_S:
        detail = f"The connection was closed after {timing.silent_s:.0f} s of silence, as a proxy's time limit does."
        return Issue(Symptom.TIMED_OUT, Blame.SUSPECT, detail, shows="cut_by_gateway")
    return None


def is_abandoned(turn: Turn) -> bool:
    return turn.reply.ending == "abandoned" and not turn.reply.finished and turn.reply.error is None


def retried_issue(turn: Turn) -> Issue:
    """For a turn that the client hung up on and then sent again, which a user's interrupt does not do."""
    return _given_up(turn, "The client hung up and sent the request again")


def last_wait_issue(turn: Turn, slowest_s: float) -> Issue | None:
    """For a turn that the client hung up on, and after which the conversation never went on."""
    silent_s = turn.timing.silent_s if turn.timing and not turn.noted else None
    if not silent_s or silent_s < max(_LEAST_WAIT_S, _TIMES_THE_SLOWEST * slowest_s):
        return None
    return _given_up(turn, "The client or its user gave up")


def _given_up(turn: Turn, what: str) -> Issue:
    reply = turn.reply
    has_begun = reply.content or reply.reasoning or reply.calls
    state = "" if turn.noted else ", in the middle of the reply" if has_begun else ", before the model's first token"
    return Issue(Symptom.TIMED_OUT, Blame.STACK, f"{what}{_after(turn)}{state}.")


def _after(turn: Turn) -> str:
    return f" after {turn.timing.total_s:,.0f} s" if turn.timing and turn.timing.total_s else ""
