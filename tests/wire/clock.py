"""An event loop whose clock jumps to the next timer, so that minutes of waiting take no time."""

import asyncio
import selectors
from unittest import mock

import anyio
import anyio.to_thread


class _JumpingSelector(selectors.DefaultSelector):
    now = 0.0
    busy_threads = 0

    def select(self, timeout=None):
        # Work in a thread takes no time.
        if self.busy_threads and timeout:
            return super().select(None)
        ready = super().select(None if timeout is None else 0)
        if not ready and timeout:
            self.now += timeout
        return ready


class _JumpingLoop(asyncio.SelectorEventLoop):
    def __init__(self):
        super().__init__(_JumpingSelector())

    def time(self):
        return self._selector.now


def run_in_no_time(job):
    """The job's result, and the seconds that it would have taken."""

    async def timed():
        selector, run_sync = asyncio.get_running_loop()._selector, anyio.to_thread.run_sync

        async def counted(*arguments, **options):
            selector.busy_threads += 1
            try:
                return await run_sync(*arguments, **options)
            finally:
                selector.busy_threads -= 1

        with mock.patch.object(anyio.to_thread, "run_sync", counted):
            return await job(), anyio.current_time()

    return anyio.run(timed, backend_options={"loop_factory": _JumpingLoop})
