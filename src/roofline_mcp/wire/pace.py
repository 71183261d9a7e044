"""Time limits for requests that share a server, so that none runs out of time in a queue of our own making."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import anyio

# Comments and pings keep a connection open, and show no progress.
_KEEP_ALIVE = re.compile(rb'^(?::.*|event: ?ping|data: ?\{"type": ?"ping"\})\r?$', re.MULTILINE)
# Clients stop reading at this, so a server that leaves the connection open after it gets only a moment to close it.
_END_MARK, _END_MARK_BYTES, _CLOSING_S = re.compile(rb"data: ?\[DONE\]\s*$"), 32, 1
# Some servers send this many events before the request has left their queue.
_OPENING_EVENTS = 2
# A slow server may be silent for this many times the longest silence that it has come back from.
_SLOWNESS_MARGIN = 3
# Once one reply has run out of time the fault is found, and the others get this share of the limits.
_SHARE_AFTER_A_TIMEOUT = 0.2


@dataclass(frozen=True)
class Limits:
    # For the body to begin, and again for it to end.
    total_s: float = 300
    # The longest silence once the body has begun. Before that, a request may be waiting in the server's queue.
    stall_s: float = 60
    max_bytes: int = 4_000_000
    max_events: int = 1_000_000
    # A moment on anyio's clock. Where there is one, it takes the place of `total_s`.
    ends_at: float = math.inf


@dataclass(eq=False)
class Watch:
    """The clocks of one open request."""

    limits: Limits
    # When it was sent, when its body began, or when a request ahead of it ended.
    since: float
    begun: bool = False
    events: int = 0
    has_end_mark: bool = False
    overdue: anyio.CancelScope = field(default_factory=anyio.CancelScope)
    silent: anyio.CancelScope = field(default_factory=anyio.CancelScope)

    @property
    def ran_out(self) -> bool:
        return (self.overdue.cancel_called or self.silent.cancel_called) and not self.has_end_mark


class Pace:
    """A reply that ends restarts every clock, and a stream has stalled only when no other request moves either."""

    def __init__(self) -> None:
        self._open: set[Watch] = set()
        self.last_received = 0.0
        self._last_move = 0.0
        self._longest_silence = 0.0
        self._has_timed_out = False

    @property
    def events_under_way(self) -> list[int]:
        """For each open request, less those that come before any token. A whole reply has none."""
        return [max(watch.events - _OPENING_EVENTS, 0) for watch in self._open]

    @contextmanager
    def watch(self, limits: Limits) -> Iterator[Watch]:
        """Cancel the block when it runs out of time."""
        watch = Watch(limits, anyio.current_time())
        if not self._open:
            self._last_move = watch.since
        self._open.add(watch)
        self._set_deadlines()
        try:
            with watch.overdue, watch.silent:
                yield watch
        finally:
            self._open.remove(watch)
            self._make_way(watch)

    def received(self, watch: Watch, chunk: bytes) -> None:
        data = _KEEP_ALIVE.sub(b"", chunk)
        if not data.strip():
            return
        watch.events += data.count(b"data:")
        watch.has_end_mark = bool(_END_MARK.search(data[-_END_MARK_BYTES:]))
        now = anyio.current_time()
        if watch.has_end_mark:
            watch.silent.deadline = now + _CLOSING_S
        if not watch.begun:
            watch.begun, watch.since = True, now
        self._longest_silence = max(self._longest_silence, now - self._last_move)
        self._last_move = self.last_received = now
        self._set_deadlines()

    def _make_way(self, ended: Watch) -> None:
        now = anyio.current_time()
        self._has_timed_out |= ended.ran_out
        for watch in self._open:
            if not ended.ran_out:
                watch.since = now
            elif not watch.begun:
                watch.since = now - watch.limits.total_s * (1 - _SHARE_AFTER_A_TIMEOUT)
        self._last_move = now if ended.ran_out and not any(w.begun for w in self._open) else self._last_move
        self._set_deadlines()

    def _set_deadlines(self) -> None:
        is_queue = not all(watch.begun for watch in self._open)
        # Reading the prompt of a waiting request can hold up every stream.
        share = _SHARE_AFTER_A_TIMEOUT if self._has_timed_out else _SLOWNESS_MARGIN if is_queue else 1
        for watch in (watch for watch in self._open if not watch.has_end_mark):
            may_be_queued = not watch.begun or (is_queue and watch.events <= _OPENING_EVENTS)
            patience = max(watch.limits.stall_s * share, _SLOWNESS_MARGIN * self._longest_silence)
            # One that waits must outlast the one that it waits for.
            grace = watch.limits.stall_s if not watch.begun and len(self._open) > 1 else 0
            ends_at = watch.limits.ends_at
            _move(watch.overdue, ends_at if ends_at < math.inf else watch.since + watch.limits.total_s + grace)
            _move(watch.silent, math.inf if may_be_queued else self._last_move + patience)


def _move(scope: anyio.CancelScope, deadline: float) -> None:
    # Setting a deadline costs a new timer, even when it is the same.
    if scope.deadline != deadline:
        scope.deadline = deadline
