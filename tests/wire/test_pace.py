import itertools

import anyio
import httpx
import pytest

from roofline_mcp.policy import Endpoint
from roofline_mcp.wire.client import Http
from roofline_mcp.wire.pace import Limits, Pace
from tests.wire.clock import run_in_no_time

LIMITS = Limits(total_s=100, stall_s=10)
EVENT = b"data: {}\n\n"
FOREVER = 1e6


def endings(*scripts, one_at_a_time=False, opening=b"", limits=LIMITS):
    """Send one request for each script, which lists a pause and a chunk in turns."""

    async def send_all():
        turn, pace, ended = anyio.Semaphore(1 if one_at_a_time else len(scripts)), Pace(), {}

        async def body(script):
            yield opening
            async with turn:
                for pause, chunk in script:
                    await anyio.sleep(pause)
                    yield chunk

        async def send(number):
            ended[number] = (await http.exchange("GET", f"/{number}", limits=limits, pace=pace)).ending

        transport = httpx.MockTransport(lambda ask: httpx.Response(200, content=body(scripts[int(ask.url.path[1:])])))
        async with Http(Endpoint("http://127.0.0.1:1"), transport) as http, anyio.create_task_group() as tasks:
            for number in range(len(scripts)):
                tasks.start_soon(send, number)
        return [ended[number] for number in sorted(ended)]

    return run_in_no_time(send_all)


def test_a_stream_that_falls_silent_has_stalled():
    assert endings([(1, EVENT), (FOREVER, EVENT)]) == (["stalled"], 11)


@pytest.mark.parametrize("keep_alive", [b": ping\n\n", b'event: ping\ndata: {"type": "ping"}\n\n', b"\n"])
def test_keep_alives_do_not_hide_a_stall(keep_alive):
    assert endings(itertools.chain([(1, EVENT)], itertools.repeat((3, keep_alive)))) == (["stalled"], 11)


def test_a_connection_left_open_after_the_end_mark_is_not_waited_for():
    assert endings([(1, EVENT + b"data: [DONE]\n\n"), (FOREVER, EVENT)]) == (["complete"], 2)


def test_a_reply_that_never_begins_times_out():
    assert endings([(FOREVER, EVENT)]) == (["timed_out"], 100)


def test_a_slow_endless_stream_times_out():
    assert endings(itertools.repeat((3, EVENT))) == (["timed_out"], 103)


def test_too_many_events_end_a_stream():
    assert endings(itertools.repeat((1, EVENT)), limits=Limits(max_events=5)) == (["too_large"], 6)


@pytest.mark.parametrize("opening", [b"", EVENT])
def test_time_in_our_own_queue_does_not_count(opening):
    slow = [[(9, EVENT)] * 10 for _ in range(8)]
    assert endings(*slow, one_at_a_time=True, opening=opening) == (["complete"] * 8, 720)


def test_a_server_that_has_been_slow_gets_longer_to_stall():
    assert endings([(20, EVENT), (45, EVENT)])[0] == ["complete"]


def test_requests_behind_a_stalled_one_still_get_their_turn():
    stalled = [(1, EVENT * 3), (FOREVER, EVENT)]
    assert endings(stalled, [(5, EVENT)], one_at_a_time=True) == (["stalled", "complete"], 36)


def test_only_the_first_stall_is_waited_for_in_full():
    assert endings(*[[(1, EVENT * 3), (FOREVER, EVENT)]] * 8, one_at_a_time=True) == (["stalled"] * 8, 59)


def test_a_server_that_answers_nothing_costs_one_limit_and_not_one_for_each_request():
    ended, seconds = endings(*[[(FOREVER, EVENT)]] * 8, one_at_a_time=True)
    assert ended == ["timed_out"] * 8
    assert seconds < 2 * LIMITS.total_s
