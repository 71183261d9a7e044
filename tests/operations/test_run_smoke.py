import itertools
import json
import socket
from dataclasses import replace
from types import SimpleNamespace

import pytest

from roofline_mcp.backend.caller import SmokeSettings
from roofline_mcp.errors import BadInput, Refused
from roofline_mcp.operations.dispatch import call_tool
from roofline_mcp.state import Store
from tests.support.gateway import Twist
from tests.support.harness import detail, first_cause, gateway, smoke_result
from tests.support.stand_in import stand_in
from tests.support.twists import FAULTS, calls, on_message

pytestmark = pytest.mark.anyio


async def test_a_healthy_server_passes_with_progress_that_only_rises(caller):
    steps = []

    async def progress(done, total, message):
        steps.append((done, message))

    with stand_in() as server:
        outcome = await call_tool("run_smoke", {"url": f"{server.url}/v1/"}, replace(caller, progress=progress))
    assert (outcome.fields["verdict"], outcome.exit_code) == ("pass", 0)
    assert caller.store.path("report", outcome.fields["report_id"]).exists()
    assert steps[0] == (0, f"Connecting to {server.url}…")
    assert [done for done, _ in steps] == sorted(done for done, _ in steps)
    assert round(steps[-1][0]) == 2 * len(outcome.fields["checks"])


@pytest.mark.parametrize(("parser", "cause"), [("qwen3_coder", "tool_parser_wrong"), (None, "tool_parser_missing")])
async def test_a_bad_launch_fails_with_the_flags_that_fix_it(caller, parser, cause):
    with stand_in(parser) as server:
        outcome = await call_tool("run_smoke", {"url": server.url}, caller)
    finding = outcome.fields["findings"][0]
    assert (outcome.exit_code, finding["cause"], finding["flags"][-1]) == (1, cause, "hermes")


async def test_an_unknown_model_is_the_requests_fault(caller):
    assert first_cause(await smoke_result(caller, gateway(), model="no-such-model")) == "endpoint_wrong"


async def test_a_dead_server_is_a_verdict_and_not_an_error(caller):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        outcome = await call_tool("run_smoke", {"url": f"127.0.0.1:{unused.getsockname()[1]}"}, caller)
    assert (outcome.fields["verdict"], outcome.fields["report_id"], outcome.exit_code) == ("unreachable", None, 2)
    assert "Nothing is listening" in outcome.fields["summary"]


@pytest.mark.parametrize(
    ("status", "words"), [(401, "wants an API key"), (503, "not ready"), (429, "turns every"), (302, "redirect")]
)
async def test_a_chat_route_that_is_closed_is_unreachable(caller, status, words):
    result = await smoke_result(caller, gateway(Twist(refusal=lambda request: (status, "No."))))
    assert result.verdict == "unreachable"
    assert words in result.summary


@pytest.mark.parametrize(("status", "words"), [(200, "web page"), (502, "no reply from the engine")])
async def test_a_gateways_own_page_is_not_blamed_on_the_engine(caller, status, words):
    def answer(path, request):
        return (200, {"data": [{"id": "m"}]}) if path == "/v1/models" else (status, ["<!DOCTYPE html><p>Sign in"])

    result = await smoke_result(caller, SimpleNamespace(answer=answer))
    assert (result.verdict, first_cause(result), words in result.summary) == ("unreachable", "endpoint_wrong", True)


async def test_a_direct_url_is_checked_before_anything_is_sent(caller):
    with stand_in() as server:
        with pytest.raises(Refused):
            await call_tool("run_smoke", {"url": server.url, "direct_url": "http://engine.invalid"}, caller)
        with pytest.raises(BadInput, match="same address"):
            await call_tool("run_smoke", {"url": server.url, "direct_url": f"{server.url}/v1"}, caller)


@pytest.mark.parametrize("repeat", [0, 51, "often"])
async def test_a_bad_repeat_is_refused(caller, repeat):
    with pytest.raises(BadInput, match="`repeat`"):
        await call_tool("run_smoke", {"url": "127.0.0.1:1", "repeat": repeat}, caller)


async def test_it_works_when_the_state_folder_cannot_be_written(caller, tmp_path):
    (tmp_path / "file").touch()
    result = await smoke_result(replace(caller, store=Store(tmp_path / "file" / "state")), gateway())
    assert (result.verdict, result.report_id) == ("pass", None)
    assert "XDG_STATE_HOME" in result.next_step


async def test_repeat_gives_the_rate_of_a_fault_that_comes_and_goes(caller):
    turns = itertools.count()

    def swallow_some(choice):
        if calls(choice) and next(turns) % 5 == 0:
            FAULTS["call swallowed"].twist.choice(choice)

    result = await smoke_result(caller, gateway(Twist(choice=swallow_some), shows="usage"), repeat=5)
    assert result.verdict == "fail"
    assert result.failure_rate.model_dump() == {"failed": 14, "tried": 100, "rate": 0.14, "low": 0.085, "high": 0.221}
    assert "2 of 10 replies" in detail(result, "one_call")


async def test_repeat_on_a_healthy_server_bounds_the_rate_from_above(caller):
    rate = (await smoke_result(caller, gateway(), repeat=2)).failure_rate
    assert (rate.failed, rate.low, rate.high) == (0, 0, 0.088)


async def test_the_largest_result_stays_under_8_kb(caller):
    turns = itertools.count()
    noisy = on_message(lambda message: {"content": f"<think>{next(turns)}{'很长' * 400}</think>", "tool_calls": []})
    result = await smoke_result(caller, gateway(noisy, apis=("chat", "responses")), depth="full", client="codex")
    assert result.verdict == "fail"
    assert len(json.dumps(result.model_dump(), ensure_ascii=False).encode()) < 8000


@pytest.mark.parametrize(
    "only", ["one_call,no_call", " no_call, one_call ", ["one_call", "no_call"], '["one_call", "no_call"]']
)
async def test_only_takes_names_as_text_or_as_a_list(caller, only):
    result = await smoke_result(caller, gateway(), only=only)
    assert (result.verdict, {check.name for check in result.checks}) == ("pass", {"one_call", "no_call"})


async def test_no_thinking_reaches_the_requests(caller):
    server = gateway()
    await smoke_result(caller, server, only="one_call", no_thinking=True)
    assert {request["chat_template_kwargs"]["enable_thinking"] for _, request in server.asked} == {False}


def starting(status, times, route=None):
    """A server that answers its first requests, or those of one route, with this status."""
    ready, refused = gateway(), []

    def answer(path, request):
        if len(refused) < times and route in (None, path):
            refused.append(path)
            return status, {"error": {"message": "Not yet."}}
        return ready.answer(path, request)

    return SimpleNamespace(answer=answer, refused=refused)


@pytest.mark.parametrize(("status", "route"), [(503, None), (502, "/v1/chat/completions")])
async def test_a_loading_server_is_waited_for_with_progress(caller, status, route):
    said = []

    async def progress(done, total, message):
        said.append(message)

    waiting = replace(caller, smoke=SmokeSettings(wait_ready_s=600), progress=progress)
    assert (await smoke_result(waiting, starting(status, 2, route))).verdict == "pass"
    assert any(message.startswith("Waiting for http://127.0.0.1:1, ") for message in said)


async def test_a_wrong_key_is_not_waited_for(caller):
    locked = starting(401, 5)
    result = await smoke_result(replace(caller, smoke=SmokeSettings(wait_ready_s=600)), locked)
    assert (result.verdict, "wants an API key" in result.summary, len(locked.refused)) == ("unreachable", True, 2)


@pytest.mark.parametrize("route", [None, "/v1/chat/completions"])
async def test_a_wait_that_runs_out_is_told_and_does_not_count_against_the_timeout(caller, route):
    waiting = replace(caller, smoke=SmokeSettings(wait_ready_s=1.5, timeout_s=1))
    result = await smoke_result(waiting, starting(503, 1000, route))
    assert (result.verdict, result.exit_code()) == ("unreachable", 2)
    assert result.summary.endswith("It did not get ready within 1.5 s.")


async def test_a_run_that_is_stopped_tells_of_its_doubts(caller):
    def stop_at_the_third(request):
        if len(server.asked) == 3:
            caller.stop.ask()

    server = gateway(replace(FAULTS["call as text"].twist, request=stop_at_the_third), shows="usage")
    one_by_one = replace(caller, smoke=SmokeSettings(concurrency=1))
    result = await smoke_result(one_by_one, server, only="one_call,long_string")
    assert (result.verdict, result.unfinished) == ("inconclusive", "cancelled")
    assert result.next_step.startswith("More replies may show the warnings of one_call to be faults.")
