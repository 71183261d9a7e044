"""The relay's side of the recorder: it numbers the turns and hands them over, and never waits."""

import contextlib
import gc
import multiprocessing
import os
import signal
import socket
import threading
from collections.abc import Callable
from multiprocessing.connection import Connection

from roofline_mcp.sources.tap.backlog import Backlog
from roofline_mcp.sources.tap.recorder import Recorder
from roofline_mcp.wire.read import api_of_route
from roofline_mcp.wire.relay_passage import Passage

# Of the turns that wait for the recorder.
_ROOM_BYTES, _BYTES_AROUND_A_TURN = 64_000_000, 4000
_FINISHING_S = 60


class RecorderLink:
    """Make it before any thread or event loop, since it forks."""

    def __init__(self, make_recorder: Callable[[], Recorder], listening: socket.socket) -> None:
        self.turns = 0
        self._numbers: dict[Passage, int] = {}
        self._backlog = Backlog[tuple[int, Passage | None, int]](_ROOM_BYTES)
        self._dropped = 0
        forking = multiprocessing.get_context("fork")
        theirs, self._pipe = forking.Pipe()
        self._process = forking.Process(target=_record, args=(make_recorder, theirs, [self._pipe, listening]))
        self._process.start()
        theirs.close()
        self._sender = threading.Thread(target=self._send, daemon=True)
        self._sender.start()

    def opened(self, passage: Passage) -> None:
        if passage.method == "POST" and api_of_route(passage.path):
            self.turns += 1
            self._numbers[passage] = self.turns

    def closed(self, passage: Passage) -> None:
        if number := self._numbers.pop(passage, None):
            is_taken = self._backlog.offer((number, passage, self._dropped), passage.size + _BYTES_AROUND_A_TURN)
            self._dropped = 0 if is_taken else self._dropped + 1

    def finish(self) -> bool:
        """Wait for the recorder to end. False if it had died, or hung and was killed."""
        self._backlog.offer((0, None, self._dropped), 0)
        self._backlog.close()
        try:
            self._process.join(_FINISHING_S)
        finally:
            self._process.kill()
        self._process.join()
        return self._process.exitcode == 0

    def _send(self) -> None:
        for message in self._backlog:
            with contextlib.suppress(OSError):
                self._pipe.send(message)


def _record(make_recorder: Callable[[], Recorder], pipe: Connection, others: list[Connection | socket.socket]) -> None:
    """The recorder's process. If the relay is killed, it writes what it has been sent and ends."""
    # Out of reach of the terminal's Ctrl-C. A service manager signals every process, and the relay then ends this one.
    os.setpgid(0, 0)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGTTOU):
        signal.signal(number, signal.SIG_IGN)
    for other in others:
        other.close()
    gc.enable()
    recorder = make_recorder()
    with contextlib.suppress(EOFError, OSError):
        while True:
            number, passage, dropped = pipe.recv()
            if dropped:
                recorder.lose("behind", dropped)
            if passage is None:
                recorder.finish()
                return
            recorder.record(number, passage)
