"""Rate limits, few slots, and a server that dies in the middle of a run."""

import random

import anyio
import httpx
import pytest

from roofline_mcp.recording.report import load_report
from tests.sources.smoke.test_limits import Slow
from tests.support.gateway import DROP, Twist, spell
from tests.support.harness import assert_judged_the_same_again, engine, first_cause, gateway, statuses
from tests.support.real_life import CHAT, Dying, RateLimited, dropped, recorded, refused, timed, with_progress
from tests.support.transports import InMemory
from tests.support.twists import as_markup, calls_become, on_finish


@pytest.mark.parametrize("limits_all_routes", [False, True])
@pytest.mark.parametrize("status", [429, 503])
@pytest.mark.parametrize(("allowed", "window_s"), [(1, 2), (6, 60)])
def test_a_rate_limited_server_passes_and_is_never_asked_too_early(
    caller, allowed, window_s, status, limits_all_routes
):
    server = RateLimited(gateway(), allowed, window_s, status=status, limits_all_routes=limits_all_routes)
    result, _ = timed(caller, server)
    assert (result.verdict, statuses(result), server.early) == ("pass", {}, 0)
    assert server.refused


@pytest.mark.parametrize("status", [429, 503])
def test_a_limit_that_names_no_wait_is_waited_out_with_ever_longer_pauses(caller, status):
    server = RateLimited(gateway(), 6, 60, status=status, says_when=False)
    result, _ = timed(caller, server)
    assert (result.verdict, statuses(result)) == ("pass", {})
    assert server.refused < 45


def test_a_fault_is_named_through_a_rate_limit(caller):
    result, _ = timed(caller, RateLimited(gateway(calls_become(as_markup)), 6, 60))
    assert (result.verdict, first_cause(result)) == ("fail", "tool_parser_wrong")


def test_the_wait_is_shown(caller):
    caller, reports = with_progress(caller)
    timed(caller, RateLimited(gateway(), 6, 60))
    assert any(words.startswith("6 of 20 replies") and "next try in 30 s" in words for _, words in reports)


def test_a_wait_of_an_hour_ends_the_run_at_once_with_what_was_learned(caller):
    result, seconds = timed(caller, RateLimited(gateway(), 6, 3600))
    assert (result.verdict, first_cause(result), seconds < 1) == ("inconclusive", "timed_out", True)
    assert set(statuses(result).values()) == {"skip"}
    assert "one_call" not in statuses(result)
    assert "a wait of 60 minutes" in " ".join(result.findings[0].evidence)
    anyio.run(assert_judged_the_same_again, caller, result)


def test_a_wait_that_would_outlast_the_run_is_not_begun(caller):
    recording, seconds = recorded(caller, RateLimited(gateway(), 6, 60), deadline=30)
    assert (recording.early_end.reason, seconds < 1) == ("rate_limited", True)


def test_a_server_that_serves_nothing_says_how_long_to_wait(caller):
    result, _ = timed(caller, RateLimited(gateway(), 0, 3600, limits_all_routes=True))
    assert (result.verdict, "Wait 60 minutes" in result.next_step) == ("unreachable", True)


@pytest.mark.parametrize("slots", [1, 4])
def test_no_more_requests_are_open_than_the_server_says_it_has_slots(caller, slots):
    def llama_server(path, request):
        if path == "/v1/models":
            return 200, {"data": [{"id": "some-model", "owned_by": "llamacpp"}]}
        return (200, {"total_slots": slots}) if path == "/props" else engine()(path, request)

    server = Slow(gateway(upstream=llama_server), 1)
    assert (timed(caller, server)[0].verdict, server.most_open) == ("pass", slots)


def test_a_server_that_turns_some_away_is_then_sent_as_many_as_it_took(caller):
    result, seconds = timed(caller, Slow(gateway(), 10, slots=4, busy=lambda: httpx.Response(503)))
    assert (result.verdict, seconds) == ("pass", 50)


def no_engine():
    return httpx.Response(500, json={"error": {"message": "Connection error."}})


DEATHS = {
    "refuses": {},
    "gateway": {"in_flight": lambda: httpx.Response(502), "afterwards": lambda: httpx.Response(502)},
    "loads again": {"afterwards": lambda: httpx.Response(503, json={"error": {"message": "Loading model"}})},
    "proxy": {"in_flight": no_engine, "afterwards": None},
    "gateway waits": {"in_flight": lambda: httpx.Response(504), "afterwards": lambda: httpx.Response(504)},
    "says why": {"in_flight": lambda: httpx.Response(500, json={"error": {"message": "The engine is dead."}})},
}


@pytest.mark.parametrize("death", DEATHS)
def test_a_server_that_dies_leaves_its_checks_and_the_request_that_it_died_in(caller, death):
    result, _ = timed(caller, Dying(gateway(), "create_event", **DEATHS[death]))
    assert (result.verdict, first_cause(result), result.exit_code()) == ("unreachable", "unrelated", 2)
    assert "one_call" not in statuses(result)
    assert set(statuses(result).values()) == {"skip"}
    finding = result.findings[0]
    assert "went away during the requests `typed_arguments`" in " ".join(finding.evidence)
    assert "engine's log" in finding.fix
    assert "address" not in finding.fix
    stored = load_report(caller.store, result.report_id).exchanges
    assert any(turn.curl for turn in stored if turn.check == "typed_arguments")
    anyio.run(assert_judged_the_same_again, caller, result)


@pytest.mark.parametrize("afterwards", [refused, dropped, lambda: httpx.Response(502)])
def test_a_request_that_is_sent_after_the_death_is_not_named(caller, afterwards):
    recording, _ = recorded(caller, Dying(gateway(), "create_event", afterwards=afterwards), concurrency=1)
    assert recording.early_end.detail.startswith("The server went away during the request `typed_arguments` (whole).")


def test_the_faults_seen_before_it_died_are_kept(caller):
    result, _ = timed(caller, Dying(gateway(on_finish("tool_calls", "stop")), "create_event"))
    assert (result.verdict, statuses(result)["one_call"]) == ("unreachable", "fail")


def test_a_dropped_stream_on_a_server_that_lives_is_a_fault_and_costs_one_look(caller):
    server = gateway(Twist(spell=lambda events: [*spell(events)[:2], DROP]))
    assert (timed(caller, Slow(server, 1))[0].verdict, len(server.asked)) == ("fail", 21)


@pytest.mark.parametrize("seed", range(5))
def test_a_gateway_that_fails_a_third_of_its_requests_is_neither_gone_nor_a_parsers_fault(caller, seed):
    chance = random.Random(seed)

    class Flaky(InMemory):
        async def handle_async_request(self, request):
            is_lost = request.url.path == CHAT and chance.random() < 1 / 3
            return httpx.Response(502) if is_lost else await super().handle_async_request(request)

    result, _ = timed(caller, Flaky(gateway()))
    assert (result.verdict, set(statuses(result).values())) == ("pass", {"warn"})


def test_a_moment_of_overload_is_no_death(caller):
    class Overloaded(InMemory):
        async def handle_async_request(self, request):
            await anyio.sleep(len(request.content) / 100 if request.url.path == CHAT else 0)
            if 5 < anyio.current_time() < 12:
                return httpx.Response(500 if b"create_event" in request.content else 503)
            return await super().handle_async_request(request)

    assert timed(caller, Overloaded(gateway()))[0].verdict == "pass"


def test_places_that_were_given_up_come_back_in_a_long_run(caller):
    class BusyAtFirst(Slow):
        async def handle_async_request(self, request):
            is_early = request.url.path == CHAT and anyio.current_time() < 0.1
            return httpx.Response(429) if is_early else await super().handle_async_request(request)

    server = BusyAtFirst(gateway(), 1)
    assert (timed(caller, server, repeat=3)[0].verdict, server.most_open) == ("pass", 3)
