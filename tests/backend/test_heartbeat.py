import itertools

import anyio
import pytest

from roofline_mcp.backend.heartbeat import kept_alive
from roofline_mcp.errors import Unreachable
from tests.wire.clock import run_in_no_time


def test_progress_begins_at_once_and_repeats_its_last_words_through_a_silence():
    said = []

    async def progress(done, total, message):
        said.append((anyio.current_time(), message))

    async def slow_steps():
        async with kept_alive(progress, "Connecting") as report:
            await anyio.sleep(9)
            await report(0, None, "Curing")
            await anyio.sleep(9)
        await anyio.sleep(9)

    run_in_no_time(slow_steps)
    assert said[0] == (0, "Connecting")
    assert all(message == ("Connecting" if at < 9 else "Curing") for at, message in said)
    assert max(later - at for (at, _), (later, _) in itertools.pairwise(said)) < 2
    assert 16 < said[-1][0] <= 18


def test_an_error_inside_comes_out_as_itself():
    async def progress(done, total, message):
        pass

    async def failing():
        async with kept_alive(progress, "Connecting"):
            raise Unreachable("Down.", "Start it.")

    with pytest.raises(Unreachable):
        run_in_no_time(failing)
