"""Progress that never falls silent, so that neither a person nor a client takes a slow step for a hang."""

import contextlib
from collections.abc import AsyncIterator

import anyio

from roofline_mcp.concurrency import in_background
from roofline_mcp.vocabulary import Progress, no_progress

# Longer than the second between a smoke run's own reports, so that none of those is said twice.
_LONGEST_SILENCE_S = 1.25


@contextlib.asynccontextmanager
async def kept_alive(progress: Progress, first_words: str) -> AsyncIterator[Progress]:
    """Report `first_words` at once, and after each silence whatever was reported last."""
    if progress is no_progress:
        yield progress
        return
    last: tuple[float, float | None, str] = (0, None, first_words)
    due = 0.0

    async def report(done: float, total: float | None, message: str) -> None:
        nonlocal last, due
        last, due = (done, total, message), anyio.current_time() + _LONGEST_SILENCE_S
        await progress(*last)

    async def beat() -> None:
        while True:
            awaited = due
            await anyio.sleep_until(awaited)
            if due == awaited:
                await report(*last)

    await report(*last)
    async with in_background(beat):
        yield report
