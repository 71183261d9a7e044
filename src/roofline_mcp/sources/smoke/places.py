"""How many of our requests a server has at once."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio


class Places:
    """First come, first served."""

    def __init__(self, count: int) -> None:
        self.count = count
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

    def give_one_up(self) -> None:
        """For the holder of a place that the server turned away: from now on there are only as many as the others."""
        self.count = max(min(self.count, self._taken - 1), 1)

    async def _until_one_is_freed(self) -> None:
        self._freed = anyio.Event()
        await self._freed.wait()
