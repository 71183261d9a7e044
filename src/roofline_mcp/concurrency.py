"""Running jobs side by side, and each only once."""

import contextlib
import math
import weakref
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Hashable, Iterable
from typing import Any, Generic, TypeVar

import anyio

from roofline_mcp.errors import sole_error

T = TypeVar("T")
U = TypeVar("U")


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


async def both(first: Callable[[], Awaitable[T]], second: Callable[[], Awaitable[U]]) -> tuple[T, U]:
    """`gather`, for two jobs with different kinds of result."""
    results: list[Any] = await gather([first, second])
    return results[0], results[1]


async def with_extra(job: Callable[[], Awaitable[T]], extra: Callable[[], Awaitable[None]], grace_s: float) -> T:
    """The job's result. The extra runs beside it, and is cancelled `grace_s` after the job has ended."""
    patience = anyio.CancelScope()

    async def main_job() -> T:
        result = await job()
        patience.deadline = anyio.current_time() + grace_s
        return result

    async def bounded_extra() -> None:
        with patience:
            await extra()

    return (await both(main_job, bounded_extra))[0]


@contextlib.asynccontextmanager
async def in_background(job: Callable[[], Coroutine[Any, Any, None]]) -> AsyncIterator[None]:
    """Run the job for as long as the block lasts. The first error of either ends both, and is raised alone."""
    try:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(job)
            yield
            tasks.cancel_scope.cancel()
    except ExceptionGroup as errors:
        raise sole_error(errors) from None


class Memo(Generic[T]):
    """Answers by key. Those who ask at the same time share one job; if it fails or is cancelled, the next runs it.

    Once the answers' sizes come to more than `room`, the oldest are forgotten.
    """

    def __init__(self, room: float = math.inf, size_of: Callable[[T], int] = lambda answer: 1) -> None:
        self._room, self._size_of = room, size_of
        self._answers: dict[Hashable, T] = {}
        self._turns: weakref.WeakValueDictionary[Hashable, anyio.Lock] = weakref.WeakValueDictionary()

    async def get(
        self, key: Hashable, job: Callable[[], Awaitable[T]], is_final: Callable[[T], bool] = lambda answer: True
    ) -> T:
        """An answer that is not final is given, and not kept."""
        async with self._turns.setdefault(key, anyio.Lock(fast_acquire=True)):
            if key in self._answers:
                return self._answers[key]
            answer = await job()
            if is_final(answer):
                self.keep(key, answer)
            return answer

    def keep(self, key: Hashable, answer: T) -> None:
        if self._size_of(answer) <= self._room:
            self._answers[key] = answer
            while sum(map(self._size_of, self._answers.values())) > self._room:
                del self._answers[next(iter(self._answers))]

    def __contains__(self, key: Hashable) -> bool:
        return key in self._answers
