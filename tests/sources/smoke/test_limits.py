"""Slow, stuck and oversized servers. The real limits apply, on a clock that jumps."""

import itertools
import json

import anyio
import httpx
import pytest

from roofline_mcp.operations.dispatch import call_tool
from roofline_mcp.sources.smoke.sender import AT_ONCE
from tests.support.gateway import Twist, spell
from tests.support.harness import detail, first_cause, gateway, smoked, statuses
from tests.support.real_life import timed
from tests.support.stand_in import serving
from tests.support.transports import InMemory, Listener
from tests.support.twists import STALLS


class Slow(InMemory):
    """Takes `seconds` over each reply, `slots` at a time. With `busy`, it turns away those it has no room for."""

    def __init__(self, server, seconds, slots=1000, busy=None):
        super().__init__(server)
        self.seconds, self.busy, self.slots, self.most_open = seconds, busy, anyio.Semaphore(slots), 0
        self._open = 0

    async def handle_async_request(self, request):
        if request.url.path == "/v1/chat/completions":
            if self.busy and not self.slots.value:
                return self.busy()
            self._open += 1
            self.most_open = max(self.most_open, self._open)
            async with self.slots:
                await anyio.sleep(self.seconds)
            self._open -= 1
        return await super().handle_async_request(request)


def refuse_to_connect():
    raise httpx.ConnectTimeout("the listen queue is full")


def test_quick_takes_as_long_as_one_request_on_a_parallel_server(caller):
    result, seconds = timed(caller, Slow(gateway(), 10))
    assert (result.verdict, seconds) == ("pass", 10)


def test_no_more_requests_are_open_than_the_bound(caller):
    transport = Slow(gateway(), 10)
    timed(caller, transport, repeat=3)
    assert transport.most_open == AT_ONCE


def test_a_server_that_takes_one_request_at_a_time_passes(caller):
    result, seconds = timed(caller, Slow(gateway(), 100, slots=1))
    assert (statuses(result), seconds) == ({}, 2000)


@pytest.mark.parametrize("busy", [lambda: httpx.Response(429), lambda: httpx.Response(503), refuse_to_connect])
def test_a_server_that_turns_a_second_request_away_passes(caller, busy):
    result, _ = timed(caller, Slow(gateway(), 5, slots=1, busy=busy))
    assert (result.verdict, statuses(result)) == ("pass", {})


def test_an_error_that_only_crowding_causes_is_a_warning(caller):
    result, _ = timed(caller, Slow(gateway(), 5, slots=1, busy=lambda: httpx.Response(500, text="out of slots")))
    assert (result.verdict, set(statuses(result).values())) == ("pass", {"warn"})


def test_an_error_that_lasts_is_tried_again_only_once_in_a_run(caller):
    server = gateway(Twist(refusal=lambda request: (500, "The parser crashed.")))
    result, _ = timed(caller, Slow(server, 10))
    assert result.verdict == "fail"
    assert len(server.asked) <= 24


@pytest.mark.parametrize(("seconds", "status"), [(100, None), (1000, "warn")])
def test_a_slow_server_is_not_failed_for_the_large_value_or_for_what_would_queue_behind_it(caller, seconds, status):
    class SlowToWrite(Slow):
        async def handle_async_request(self, request):
            if b"Step 40" in request.content and request.url.path == "/v1/chat/completions":
                async with self.slots:
                    await anyio.sleep(seconds)
            return await super().handle_async_request(request)

    result, _ = timed(caller, SlowToWrite(gateway(), 1, slots=1), depth="full")
    assert (result.verdict, statuses(result).get("large_value")) == ("pass", status)


def test_a_stall_ends_in_a_finding_after_thirty_seconds(caller):
    result, seconds = timed(caller, InMemory(gateway(STALLS)))
    assert (first_cause(result), seconds) == ("stream_parser_bug", 30)
    assert "stalled" in detail(result, "one_call")


def test_a_server_that_never_answers_ends_in_a_finding(caller):
    result, seconds = timed(caller, Slow(gateway(), 1e6))
    assert (result.verdict, first_cause(result)) == ("inconclusive", "timed_out")
    assert seconds < 240


@pytest.mark.anyio
async def test_a_huge_reply_ends_in_a_finding_and_a_small_report(caller):
    def with_a_huge_event(events):
        return itertools.repeat("data: " + "x" * 100_000) if "list_rooms" in json.dumps(events) else spell(events)

    done = await smoked(caller, gateway(Twist(spell=with_a_huge_event)))
    assert statuses(done.result) == {"no_arguments": "fail"}
    assert done.result.findings
    assert len(done.report.model_dump_json()) < 300_000


@pytest.mark.anyio
async def test_cancelling_closes_every_request(caller):
    def count(semaphore, times):
        return all(semaphore.acquire(timeout=30) for _ in range(times))

    with serving(Listener(gateway(STALLS))) as server:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(call_tool, "run_smoke", {"url": server.url}, caller)
            assert await anyio.to_thread.run_sync(count, server.stalled, 10)
            tasks.cancel_scope.cancel()
        assert await anyio.to_thread.run_sync(count, server.abandoned, 10)
