"""Whether a reply ran out of time because the server is slow, or because it is stuck."""

from collections.abc import Sequence

from roofline_mcp.checks.norms import CHARACTERS_PER_TOKEN, MOST_CHARACTERS_PER_TOKEN
from roofline_mcp.recording.turn import Turn
from roofline_mcp.wire.reply import Reply

# A reply is stuck once it has taken this many times what the others show that it needs, and then some.
_TIMES_TOO_LONG, _SLACK_S, _SLACK_OF_A_TWIN_S = 3, 10, 3


def has_begun(reply: Reply) -> bool:
    return bool(_characters_of(reply))


def tokens_of(reply: Reply) -> int:
    """As the server counts them, or else as we estimate."""
    return reply.output_tokens or _characters_of(reply) // CHARACTERS_PER_TOKEN


def is_too_slow(turn: Turn, run: Sequence[Turn]) -> bool:
    """Whether it ran out of time, and nothing in the run shows that a sound server would have been done by then."""
    reply, budget = turn.reply, turn.request.max_tokens or 0
    if reply.ending not in ("timed_out", "stalled") or reply.error is not None:
        return False
    if reply.ending == "timed_out" and has_begun(reply):
        # A client's first request has shown that it is served once its reply begins.
        return not turn.probe.full_size and _characters_of(reply) <= budget * MOST_CHARACTERS_PER_TOKEN
    served = [each for each in run if each.reply.usable]
    # No other request shows how long so large a prompt takes to read.
    if not served or turn.probe.full_size:
        return True
    twins = [each for each in served if each.expected == turn.expected]
    # A parser may hold a call back until it is complete, but not for longer than the whole reply takes.
    if reply.ending == "stalled" and twins:
        return _seconds_of(turn) <= max(map(_seconds_of, twins)) + _SLACK_OF_A_TWIN_S
    seconds_per_token = max(_seconds_of(each) / max(tokens_of(each.reply), 1) for each in served)
    longest_s = max(seconds_per_token * budget, *map(_seconds_of, served))
    return _seconds_of(turn) <= _TIMES_TOO_LONG * longest_s + _SLACK_S


def _seconds_of(turn: Turn) -> float:
    return turn.exchange.elapsed_s if turn.exchange else 0


def _characters_of(reply: Reply) -> int:
    return len(reply.content) + len(reply.reasoning) + sum(len(call.name + call.arguments) for call in reply.calls)
