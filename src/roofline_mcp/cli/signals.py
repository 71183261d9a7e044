"""Ctrl-C and SIGTERM during a smoke test, which end it early and keep what it has learned."""

import asyncio
import os
import signal
import time
from types import FrameType
from typing import Self

from roofline_mcp.backend.stop import Stop
from roofline_mcp.cli import terminal

_SIGNALS = (signal.SIGINT, signal.SIGTERM)
# A wrapper such as `timeout` passes a signal on twice: to its child, and to its whole group.
_ECHO_S = 0.1


class StopOnSignal:
    """The first signal asks for the stop. A Ctrl-C after it ends the program at once."""

    def __init__(self) -> None:
        self.stop = Stop()
        # What a shell would give for the first signal, once there was one.
        self.exit_code: int | None = None
        self._first_at = 0.0

    def __enter__(self) -> Self:
        self._handlers = {number: signal.signal(number, self._on_signal) for number in _SIGNALS}
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, handler)

    def _on_signal(self, number: int, frame: FrameType | None) -> None:
        if self.exit_code is None:
            self.exit_code, self._first_at = 128 + number, time.monotonic()
            try:
                asyncio.get_running_loop().call_soon_threadsafe(self.stop.ask)
            except RuntimeError:
                self.stop.ask()
        elif number == signal.SIGINT and time.monotonic() - self._first_at > _ECHO_S:
            terminal.restore_cursor()
            os._exit(128 + number)
