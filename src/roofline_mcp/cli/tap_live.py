"""A line for each turn as it ends. A thread of its own judges and prints, so neither can hold up the recording."""

import contextlib
import threading

import click

from roofline_mcp.cli.timeline import LiveTimeline
from roofline_mcp.recording.recording import Stack
from roofline_mcp.recording.session_file import recorded_turn
from roofline_mcp.recording.session_header import LOSSES, Loss
from roofline_mcp.recording.turn import Timing
from roofline_mcp.sources.tap.backlog import Backlog
from roofline_mcp.wire.client import Exchange
from roofline_mcp.wire.request import Readings

_ROOM_BYTES, _BYTES_AROUND_A_TURN = 16_000_000, 32_000
# Old readings are dropped once they outnumber those of the longest conversation by this much.
_SPARE_READINGS = 2000
_STACK_WAIT_S, _CLOSING_S = 1, 10


class LiveLines:
    """The recorder's audience when no command has the terminal."""

    def __init__(self) -> None:
        self._stack, self._has_stack = Stack(), threading.Event()
        self._timeline: LiveTimeline | None = None
        self._readings: Readings = {}
        self._longest = 0
        self._backlog = Backlog[tuple[int, Exchange, Timing] | str](_ROOM_BYTES)
        self._has_skipped = False
        self._thread = threading.Thread(target=self._print_all, daemon=True)
        self._thread.start()

    def know(self, stack: Stack) -> None:
        self._stack = stack
        self._has_stack.set()

    def show(self, number: int, exchange: Exchange, timing: Timing) -> None:
        is_taken = self._backlog.offer((number, exchange, timing), len(exchange.body) + _BYTES_AROUND_A_TURN)
        if not (is_taken or self._has_skipped):
            self._has_skipped = True
            self._backlog.offer("Turns come faster than they can be shown, so some get no line here.", 0)

    def warn(self, loss: Loss) -> None:
        self._backlog.offer(f"Some turns are not recorded, because {LOSSES[loss]}. The traffic goes on.", 0)

    def close(self) -> None:
        self._backlog.close()
        self._thread.join(_CLOSING_S)

    def _print_all(self) -> None:
        for item in self._backlog:
            # A closed stdout, or a turn that cannot be judged, costs only its own line.
            with contextlib.suppress(Exception):
                click.echo(click.style(item, fg="yellow") if isinstance(item, str) else "\n".join(self._lines(*item)))

    def _lines(self, number: int, exchange: Exchange, timing: Timing) -> list[str]:
        if self._timeline is None:
            self._has_stack.wait(_STACK_WAIT_S)
            self._timeline = LiveTimeline(self._stack)
        if len(self._readings) > 2 * self._longest + _SPARE_READINGS:
            self._readings.clear()
        turn = recorded_turn(exchange, timing, self._readings)
        self._longest = max(self._longest, len(turn.request.messages))
        return self._timeline.add(number, turn)
