"""Relaying until a signal comes, or for as long as the client's command runs."""

import contextlib
import os
import signal
import socket
from collections.abc import AsyncIterator, Callable

import anyio
from anyio.abc import Process

from roofline_mcp.clients.tapped import Start
from roofline_mcp.errors import BadInput, sole_error
from roofline_mcp.text import excerpt
from roofline_mcp.wire.relay import Relay

_FROM_THE_KEYBOARD = (signal.SIGINT, signal.SIGQUIT)
# As a shell reports a command that a signal ended.
_SIGNALLED = 128


async def relay_until_done(
    relay: Relay, listening: socket.socket, start: Start | None, ready: Callable[[], None]
) -> int:
    """The command's exit code, or 0 with no command. `ready` is called once a signal would be handled.

    Raises:
        BadInput: the command cannot be started.
    """
    # Under nohup a hang-up is ignored, and must stay so.
    heeded = [signal.SIGHUP] if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN else []
    with anyio.open_signal_receiver(signal.SIGTERM, *_FROM_THE_KEYBOARD, *heeded) as signals:
        ready()
        process = await _started(start) if start else None
        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(relay.serve, listening)
                if process:
                    tasks.start_soon(_pass_on, signals, process)
                    await process.wait()
                else:
                    await anext(signals)
                tasks.cancel_scope.cancel()
        except ExceptionGroup as errors:
            raise sole_error(errors) from None
    status = (process and process.returncode) or 0
    return status if status >= 0 else _SIGNALLED - status


async def _started(start: Start) -> Process:
    try:
        return await anyio.open_process(
            start.words, stdin=None, stdout=None, stderr=None, env={**os.environ, **start.env}
        )
    except OSError as error:
        problem = f"`{excerpt(start.words[0], 80)}` cannot be started ({error.strerror})."
        raise BadInput(problem, "Check that it runs without the tap.") from None


async def _pass_on(signals: AsyncIterator[signal.Signals], process: Process) -> None:
    async for number in signals:
        # The terminal has sent the command its own Ctrl-C, and many clients take a second one as the order to quit.
        if number not in _FROM_THE_KEYBOARD or not _is_in_the_foreground():
            with contextlib.suppress(ProcessLookupError):
                process.send_signal(number)


def _is_in_the_foreground() -> bool:
    try:
        with open(os.ctermid(), "rb", buffering=0) as terminal:  # noqa: PTH123
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False
