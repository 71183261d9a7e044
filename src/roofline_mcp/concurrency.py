"""Running jobs side by side, and each only once."""

import weakref
from collections.abc import Awaitable, Callable, Hashable, Iterable
from typing import Generic, TypeVar

import anyio

from roofline_mcp.errors import sole_error

T = TypeVar("T")


async def gather(jobs: Iterable[Callable[[], Awaitable[T]]]) -> list[T]:
    """Run the jobs at once, and give their results in order. The first error cancels the rest, and is raised alone."""
    results: dict[int, T] = {}

    async def keep(position: int, job: Callable[[], Awaitable[T]]) -> None:
        results[position] = await job()

    try:
        async with anyio.create_task_group() as tasks:
            for position, job in enumerate(jobs):
                tasks.start_soon(keep, position, job)
    except ExceptionGroup as errors:
        raise sole_error(errors) from None
    return [results[position] for position in sorted(results)]


class Memo(Generic[T]):
    """Answers by key. Those who ask at the same time share one job; if it fails or is cancelled, the next runs it."""

    def __init__(self) -> None:
        self._answers: dict[Hashable, T] = {}
        self._turns: weakref.WeakValueDictionary[Hashable, anyio.Lock] = weakref.WeakValueDictionary()

    async def get(self, key: Hashable, job: Callable[[], Awaitable[T]]) -> T:
        async with self._turns.setdefault(key, anyio.Lock()):
            if key not in self._answers:
                self._answers[key] = await job()
            return self._answers[key]
