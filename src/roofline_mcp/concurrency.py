"""Running jobs side by side."""

from collections.abc import Awaitable, Callable, Iterable
from typing import TypeVar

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
