"""A healthy server that is slow is never failed, and the person who waits is told how it goes."""

import re

import anyio
import pytest

from roofline_mcp.checks.judge import judge
from roofline_mcp.demo.scripted_model import write
from tests.support.gateway import PIECE, Twist
from tests.support.harness import assert_judged_the_same_again, detail, engine, first_cause, gateway, statuses
from tests.support.real_life import CHAT, OneProcessor, recorded, timed, with_progress
from tests.support.transports import InMemory
from tests.support.twists import STALLS, as_markup, calls_become

LONG_THOUGHT = "Let me weigh each option with some care before I decide. " * 60


def thinker():
    """It thinks at length, unless the request turns that off."""
    asked = {}

    def think(choice):
        if not asked.get("chat_template_kwargs", {}).get("enable_thinking", True):
            return
        thought = LONG_THOUGHT[: asked["max_tokens"] * PIECE]
        choice["message"]["reasoning"] = thought
        if thought != LONG_THOUGHT:
            choice.update(message={"role": "assistant", "reasoning": thought}, finish_reason="length")

    return gateway(Twist(request=asked.update, choice=think), shows="nothing")


@pytest.mark.parametrize("holds_calls", [False, True])
@pytest.mark.parametrize("concurrency", [1, 4, 20])
@pytest.mark.parametrize("tokens_per_s", [0.02, 0.2, 0.5, 2])
def test_no_speed_makes_a_healthy_server_fail(caller, tokens_per_s, concurrency, holds_calls):
    server = OneProcessor(gateway(shows="usage"), tokens_per_s, holds_calls=holds_calls)
    judgement = judge(recorded(caller, server, concurrency=concurrency)[0])
    assert set(judgement.statuses.values()) <= {"pass", "skip"}
    assert judgement.verdict == ("inconclusive" if judgement.unfinished else "pass")
    assert judgement.verdict == "pass" or tokens_per_s < 2


def test_too_slow_to_judge_is_inconclusive_with_the_measured_speed(caller):
    result, _ = timed(caller, OneProcessor(gateway(shows="nothing"), 0.5))
    [finding] = result.findings
    assert (result.verdict, finding.cause, result.exit_code()) == ("inconclusive", "timed_out", 2)
    speed = re.search(r"([\d.]+) tokens a second", " ".join(finding.evidence))
    assert 0.1 < float(speed[1]) <= 0.5
    assert "`only`" in finding.fix
    assert "--timeout" in finding.fix
    anyio.run(assert_judged_the_same_again, caller, result)


def test_a_slow_thinking_model_is_offered_the_quicker_run_which_passes(caller):
    result, _ = timed(caller, OneProcessor(thinker(), 3))
    assert (result.verdict, first_cause(result)) == ("inconclusive", "timed_out")
    assert "no_thinking" in result.findings[0].fix
    recording, _ = recorded(caller, OneProcessor(thinker(), 3), no_thinking=True)
    assert judge(recording).verdict == "pass"


def test_progress_moves_from_the_first_second_with_the_speed_and_the_time_left(caller):
    caller, reports = with_progress(caller)
    recorded(caller, OneProcessor(thinker(), 3), concurrency=1, cancel_after_s=400)
    assert reports[0] == (0, "0 of 20 replies")
    assert [round(at) for at, _ in reports[:300]] == list(range(300))
    assert re.fullmatch(r"0 of 20 replies, 2\.\d tokens a second, about \d+ minutes left", reports[10][1])
    assert re.fullmatch(r"\d of 20 replies, .* minutes left\. For a quicker run, .*no_thinking.*", reports[-1][1])


def test_the_time_left_is_near_the_truth(caller):
    caller, reports = with_progress(caller)
    _, seconds = recorded(caller, OneProcessor(gateway(shows="nothing"), 3), concurrency=1)
    at, words = reports[len(reports) * 2 // 3]
    assert 0.5 < int(re.search(r"about (\d+) s left", words)[1]) / (seconds - at) < 2


def test_a_run_with_a_time_limit_ends_at_it_and_keeps_its_checks(caller):
    recording, seconds = recorded(caller, OneProcessor(gateway(shows="usage"), 2), concurrency=1, deadline=60)
    judgement = judge(recording)
    assert (judgement.verdict, round(seconds)) == ("inconclusive", 60)
    assert (judgement.statuses["one_call"], judgement.statuses["no_arguments"]) == ("pass", "skip")


def test_a_longer_time_limit_lets_a_very_slow_server_pass(caller):
    recording, _ = recorded(caller, OneProcessor(gateway(shows="usage"), 0.2), deadline=7200)
    assert judge(recording).verdict == "pass"


def test_a_cancelled_run_keeps_its_checks_and_blames_nothing(caller):
    recording, _ = recorded(caller, OneProcessor(gateway(shows="usage"), 2), concurrency=1, cancel_after_s=60)
    judgement = judge(recording)
    assert (judgement.verdict, judgement.unfinished.reason) == ("inconclusive", "cancelled")
    assert (judgement.statuses["one_call"], judgement.statuses["no_arguments"]) == ("pass", "skip")
    assert not any(seen.is_fault for seen in judgement.observations)


def test_a_fault_that_was_shown_before_the_end_stands(caller):
    server = OneProcessor(gateway(calls_become(as_markup), shows="usage"), 2)
    recording, _ = recorded(caller, server, concurrency=1, cancel_after_s=200)
    assert (recording.early_end.reason, judge(recording).verdict) == ("cancelled", "fail")


@pytest.mark.parametrize("options", [{}, {"concurrency": 1}, {"deadline": 600}])
def test_a_quick_server_that_hangs_on_one_request_is_stuck_and_not_slow(caller, options):
    class Hanging(InMemory):
        async def handle_async_request(self, request):
            if request.url.path == CHAT:
                await anyio.sleep(1e6 if b"list_rooms" in request.content else 0.5)
            return await super().handle_async_request(request)

    judgement = judge(recorded(caller, Hanging(gateway(shows="usage")), **options)[0])
    assert (judgement.verdict, judgement.statuses["no_arguments"]) == ("fail", "fail")


def test_a_stall_is_a_fault_on_a_server_with_one_slot_too(caller):
    judgement = judge(recorded(caller, InMemory(gateway(STALLS, shows="usage")), concurrency=1)[0])
    assert (judgement.verdict, judgement.unfinished) == ("fail", None)


class SlowToRead(InMemory):
    async def handle_async_request(self, request):
        await anyio.sleep(1e6 if len(request.content) > 20_000 else 0)
        return await super().handle_async_request(request)


def test_a_first_request_that_cannot_fit_fails_however_slowly_it_is_read(caller):
    small = gateway(upstream=engine(write, "--max-model-len", "4096"))
    result, _ = timed(caller, SlowToRead(small), client="opencode")
    assert (statuses(result), first_cause(result)) == ({"opencode/first_request": "fail"}, "context_too_small")


def test_a_first_request_that_is_read_too_slowly_is_no_fault(caller):
    result, _ = timed(caller, SlowToRead(gateway()), client="opencode")
    assert (result.verdict, statuses(result)) == ("inconclusive", {"opencode/first_request": "skip"})
    assert "No complete reply came" in detail(result, "opencode/first_request")


def test_a_server_that_falls_silent_is_said_to_and_gets_no_estimate(caller):
    class FallsSilent(InMemory):
        async def handle_async_request(self, request):
            await anyio.sleep(1e6 if anyio.current_time() > 5 else request.url.path == CHAT)
            return await super().handle_async_request(request)

    caller, reports = with_progress(caller)
    recording, _ = recorded(caller, FallsSilent(gateway(shows="usage")), concurrency=1, deadline=30)
    assert "Nothing came in the last 24 s" in judge(recording).circumstances["run_too_slow"]
    assert "nothing new for" in reports[-1][1]
