import anyio
import httpx
import pytest

from roofline_mcp.policy import Endpoint
from roofline_mcp.wire.backoff import retry_after_s
from roofline_mcp.wire.client import Exchange, Http
from tests.wire.clock import run_in_no_time

NOON = "Thu, 01 Jan 2015 12:00:00 GMT"


@pytest.mark.parametrize(
    ("value", "seconds"),
    [
        ("7", 7),
        ("0.5", 0.5),
        ("Thu, 01 Jan 2015 12:00:40 GMT", 40),
        ("Thu, 01 Jan 2015 11:00:00 GMT", 0),
        *((value, None) for value in ("", "soon", "-3", "nan", "inf", "Thu, 01 Jan 99999 12:00:00 GMT")),
    ],
)
def test_retry_after_is_seconds_or_a_date_on_the_servers_own_clock(value, seconds):
    assert retry_after_s(Exchange("GET", "/", headers={"retry-after": value, "date": NOON})) == seconds


def asked_at(answer, job):
    """The result of `job(http)`, and when each request was sent."""
    times = []

    def serve(request):
        times.append(anyio.current_time())
        return answer(times[-1])

    async def run():
        async with Http(Endpoint("http://127.0.0.1:1"), httpx.MockTransport(serve)) as http:
            return await job(http)

    return run_in_no_time(run)[0], times


def test_a_request_is_sent_again_when_the_server_said():
    def answer(now):
        return httpx.Response(200 if now >= 40 else 429, headers={"retry-after": "40"})

    exchange, times = asked_at(answer, lambda http: http.exchange("GET", "/"))
    assert (exchange.status, times) == (200, [0, 40])


@pytest.mark.parametrize(("status", "times"), [(429, [0, 0.5, 1.5, 3.5]), (503, [0])])
def test_a_server_that_names_no_wait_and_has_served_nothing_is_soon_given_up(status, times):
    assert asked_at(lambda now: httpx.Response(status), lambda http: http.exchange("GET", "/"))[1] == times


def test_what_is_not_essential_is_not_waited_for_long_nor_asked_too_early():
    async def ask_twice(http):
        return await http.ask("/a"), await http.ask("/b"), http.gave_up

    assert asked_at(lambda now: httpx.Response(429, headers={"retry-after": "60"}), ask_twice) == (({}, {}, True), [0])
