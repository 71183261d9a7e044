"""How far a smoke test has come, how fast the server writes, and how long the rest will take."""

from collections.abc import Sequence
from dataclasses import replace

import anyio

from roofline_mcp.checks.slowness import tokens_of
from roofline_mcp.recording.recording import Speed
from roofline_mcp.text import duration
from roofline_mcp.wire.pace import Pace
from roofline_mcp.wire.reply import Reply

# What a reply is taken to cost until one has come.
_USUAL_TOKENS = 40


class Meter:
    def __init__(self, pace: Pace) -> None:
        self.wanted = 0
        self.model_thinks = False
        self._pace = pace
        self._started = anyio.current_time()
        self._replies = 0
        self._tokens = 0
        self._written = 0.0

    def count_tokens(self, reply: Reply) -> None:
        self._tokens += tokens_of(reply)
        self.model_thinks |= bool(reply.reasoning.strip())

    def count_reply(self) -> None:
        self._replies += 1

    def speed(self) -> Speed:
        now, under_way = anyio.current_time(), self._pace.events_under_way
        seconds, wanted = now - self._started, max(self.wanted, self._replies)
        # What a request had written when it was cancelled still counts.
        written = self._written = max(self._written, self._tokens + _tokens_under_way(under_way))
        speed = Speed(round(seconds, 1), self._replies, wanted, model_thinks=self.model_thinks)
        if not (written and seconds):
            return speed
        each = self._tokens / self._replies if self._replies else max(_USUAL_TOKENS, self._tokens, *under_way)
        return replace(
            speed,
            tokens_per_s=round(written / seconds, 2),
            needed_s=round(seconds * max(each * wanted / written, 1)),
            silent_s=round(now - self._pace.last_received),
        )


def _tokens_under_way(events: Sequence[int]) -> float:
    """A stream has about one token to an event. Where several move at once, so do their whole twins, unseen."""
    moving = [count for count in events if count]
    unseen = min(len(events) - len(moving), len(moving)) if len(moving) > 1 else 0
    return sum(moving) * (1 + unseen / len(moving)) if moving else 0


def progress_words(speed: Speed, paused_s: float) -> str:
    parts = [f"{speed.replies} of {speed.wanted} replies"]
    if speed.tokens_per_s is not None:
        parts.append(speed.rate)
    if paused_s:
        parts.append(f"the server is busy: next try in {duration(max(paused_s, 1))}")
    elif speed.has_fallen_silent:
        parts.append(f"nothing new for {duration(speed.silent_s)}")
    elif speed.left_s >= 1:
        parts.append(f"about {duration(speed.left_s)} left")
    elif speed.tokens_per_s is None and speed.seconds >= 1:
        parts.append(f"no token yet after {duration(speed.seconds)}")
    return ", ".join(parts)
