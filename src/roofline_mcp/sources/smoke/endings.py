"""What ends a smoke test before its last reply: a server that is too slow, stays busy, or goes away."""

from collections.abc import Sequence

from roofline_mcp.checks.slowness import has_begun, is_too_slow
from roofline_mcp.engines.status import NO_ENGINE_STATUSES, raise_if_no_engine_answers, raise_if_not_ready
from roofline_mcp.errors import Unreachable
from roofline_mcp.recording.recording import EarlyEnd
from roofline_mcp.recording.turn import Turn
from roofline_mcp.text import duration, excerpt, listed
from roofline_mcp.wire.backoff import retry_after_s
from roofline_mcp.wire.client import Http

_MOST_NAMED = 3


class EndRun(Exception):
    """No further request is worth sending. `turns` are those that it was seen in."""

    def __init__(self, early_end: EarlyEnd, turns: Sequence[Turn] = ()) -> None:
        super().__init__(early_end.detail)
        self.early_end = early_end
        self.turns = turns


def is_last_straw(turn: Turn, sent: Sequence[Turn]) -> bool:
    """Whether it ran out of time, and the requests to come would as well. `sent` includes it."""
    if turn.probe.is_slow or turn.probe.full_size or not is_too_slow(turn, sent):
        return False
    # One silent stream may be a stuck parser, which the same request shows when it is sent whole.
    is_silent_stream = turn.request.streamed and not (turn.reply.ending == "timed_out" and has_begun(turn.reply))
    return not is_silent_stream or sum(is_too_slow(each, sent) for each in sent) > 1


def too_slow(turn: Turn) -> EarlyEnd:
    assert turn.exchange
    return EarlyEnd("too_slow", f"No complete reply to {_named([turn])} came in {duration(turn.exchange.elapsed_s)}.")


def end_as_busy(turn: Turn, http: Http) -> EndRun:
    """For a request that is turned away however long we wait.

    Raises:
        Unreachable: the server has served no request at all.
    """
    assert turn.exchange
    if not http.backoff.has_served:
        raise_if_not_ready(http, turn.exchange)
        raise_if_no_engine_answers(http.url, [turn.exchange])
    wait_s = retry_after_s(turn.exchange)
    asks = f" It asks for a wait of {duration(wait_s)}." if wait_s else ""
    said = f"HTTP {turn.reply.status}, `{excerpt(turn.reply.error or '', 100)}`"
    return EndRun(EarlyEnd("rate_limited", f"The server keeps turning requests away ({said}).{asks}"), [turn])


def out_of_time(seconds: float, http: Http) -> EarlyEnd:
    ran_out = f"The run's time was up after {duration(seconds)} of probing"
    if http.backoff.left_s:
        return EarlyEnd("rate_limited", f"{ran_out}, while the server was turning requests away as too many.")
    return EarlyEnd("too_slow", f"{ran_out}.")


def end_as_lost(cut_off: Sequence[Turn], last_served: Turn | None) -> EndRun:
    if not cut_off:
        when = f"after it had answered {_named([last_served])}" if last_served else "before the first request"
    else:
        when = f"during {_named(cut_off)}"
    error = next((turn.reply.error for turn in cut_off if turn.reply.error), None)
    said = f" Its last error was `{excerpt(error, 120)}`." if error else ""
    return EndRun(EarlyEnd("server_lost", f"The server went away {when}.{said}"), cut_off)


async def lists_models(http: Http) -> bool:
    """Whether the server is still there, going by its model list.

    False if the server is down, or is loading again. One that is only overloaded may be silent, or name a wait.
    """
    try:
        listing = await http.exchange("GET", "/v1/models", patience_s=0)
    except Unreachable:
        return False
    is_dropped = not listing.status and listing.ending == "dropped"
    return not is_dropped and (listing.status not in NO_ENGINE_STATUSES or retry_after_s(listing) is not None)


def _named(turns: Sequence[Turn]) -> str:
    modes = {True: "streamed", False: "whole"}
    names = list(dict.fromkeys(f"`{turn.probe.name}` ({modes[turn.request.streamed]})" for turn in turns))
    return f"the request{'s' if len(names) > 1 else ''} {listed(names, _MOST_NAMED)}"
