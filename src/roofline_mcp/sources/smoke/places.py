"""How many of our requests a server has at once."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio

# A server that was busy for a moment must not slow down all of a long run.
_SERVED_FOR_ONE_MORE = 20


class Places:
    """First come, first served."""

    def __init__(self, count: int) -> None:
        self.count = self._most = count
        self._served_since = 0
        self._taken = 0
        self._entrance = anyio.Lock(fast_acquire=True)
        self._freed = anyio.Event()

    @asynccontextmanager
    async def one(self) -> AsyncIterator[None]:
        async with self._entrance:
            while self._taken >= self.count:
                await self._until_one_is_freed()
            self._taken += 1
        try:
            yield
        finally:
            self._taken -= 1
            self._freed.set()

    @asynccontextmanager
    async def all(self) -> AsyncIterator[None]:
        """The server to oneself."""
        async with self._entrance:
            while self._taken:
                await self._until_one_is_freed()
            yield

    def note_refused(self) -> None:
        """For the holder of a place that the server turned away: now there are only as many as the others hold."""
        self.count, self._served_since = max(min(self.count, self._taken - 1), 1), 0

    def note_served(self) -> None:
        self._served_since += 1
        if self._served_since % _SERVED_FOR_ONE_MORE == 0:
            self.count = min(self.count + 1, self._most)

    async def _until_one_is_freed(self) -> None:
        self._freed = anyio.Event()
        await self._freed.wait()
