"""Every planted fault is caught by `quick` with the right first cause, and every legal dialect passes."""

import pytest

from roofline_mcp.demo.scripted_model import write
from tests.support.gateway import Twist
from tests.support.harness import (
    assert_judged_the_same_again,
    detail,
    engine,
    first_cause,
    gateway,
    smoke_result,
    statuses,
)
from tests.support.twists import DIALECTS, FAULTS

pytestmark = pytest.mark.anyio
# benchmarks/smoke.py plants every fault in every way.
IN_ONE_MODE = ["call as text", "second call lost", "last argument missing", "newlines removed", "finish is stop"]


@pytest.mark.parametrize(
    ("name", "shows"),
    [(name, "usage") for name in FAULTS] + [(name, "all") for name in FAULTS if not FAULTS[name].is_of_streams],
)
async def test_a_fault_is_named_with_or_without_the_raw_output(caller, name, shows):
    result = await smoke_result(caller, gateway(FAULTS[name].twist, shows=shows))
    assert result.verdict == "fail"
    assert first_cause(result) in FAULTS[name].causes
    await assert_judged_the_same_again(caller, result)


@pytest.mark.parametrize("name", IN_ONE_MODE)
async def test_a_fault_in_streams_alone_is_the_stream_parsers(caller, name):
    result = await smoke_result(caller, gateway(FAULTS[name].twist, shows="nothing", streamed=True))
    assert first_cause(result) == "stream_parser_bug"
    await assert_judged_the_same_again(caller, result)
    assert all(check.detail.startswith(("Streamed only.", "As ")) for check in result.checks if check.status == "fail")


@pytest.mark.parametrize("name", IN_ONE_MODE)
async def test_a_fault_in_whole_replies_alone_is_not_the_stream_parsers(caller, name):
    result = await smoke_result(caller, gateway(FAULTS[name].twist, shows="nothing", streamed=False))
    assert first_cause(result) in (*FAULTS[name].causes, "engine_parser_bug")


async def test_a_whole_reply_with_more_than_was_asked_is_not_held_against_the_right_stream(caller):
    def wrap(choice):
        for call in choice["message"].get("tool_calls") or ():
            call["function"]["arguments"] = f'{{"arguments": {call["function"]["arguments"]}}}'

    result = await smoke_result(caller, gateway(Twist(choice=wrap), shows="usage", streamed=False))
    assert (first_cause(result), detail(result, "no_arguments")[:11]) == ("engine_parser_bug", "Whole only.")


@pytest.mark.parametrize("name", DIALECTS)
async def test_a_legal_dialect_passes_without_a_warning(caller, name):
    result = await smoke_result(caller, gateway(DIALECTS[name]))
    assert (result.verdict, statuses(result), result.findings) == ("pass", {}, [])


async def test_a_healthy_server_is_asked_each_probe_once_whole_and_once_streamed(caller):
    server = gateway()
    result = await smoke_result(caller, server)
    assert sorted(request["stream"] for _, request in server.asked) == sorted([False, True] * len(result.checks))
    assert {request["tool_choice"] for _, request in server.asked if "tools" in request} == {"auto"}


async def test_the_detail_shows_the_value_that_changed(caller):
    result = await smoke_result(caller, gateway(FAULTS["numbers as strings"].twist))
    assert statuses(result) == {"typed_arguments": "fail"}
    assert '`location.room` is retyped: `"12"` for `12`' in detail(result, "typed_arguments")


async def test_tools_that_the_template_renders_but_the_model_never_gets_are_a_proxys_doing(caller):
    assert first_cause(await smoke_result(caller, gateway(FAULTS["tools dropped"].twist))) == "proxy_drops_tools"


async def test_with_no_call_and_no_token_counts_nothing_is_blamed(caller):
    result = await smoke_result(caller, gateway(FAULTS["tools dropped"].twist, shows="nothing"))
    assert (result.verdict, result.exit_code()) == ("inconclusive", 2)
    assert result.findings[0].confidence == "low"


async def test_a_model_that_may_not_stop_without_a_call_is_being_forced(caller):
    def cannot_stop(request):
        text = write(request)
        return text if "<tool_call>" in text or "tools" not in request else f"{text} " * 100

    assert first_cause(await smoke_result(caller, gateway(upstream=engine(cannot_stop)))) == "tool_choice_forced"


async def test_a_window_that_cuts_the_tools_off_in_silence_is_not_taken_for_a_template_without_them(caller):
    def small_window(path, request):
        status, document = engine()(path, request)
        if document.get("usage", {}).get("prompt_tokens", 0) > 190:
            status, document = engine()(path, request | {"tools": []})
            document["usage"]["prompt_tokens"] = 190
        return status, document

    assert first_cause(await smoke_result(caller, gateway(upstream=small_window, shows="usage"))) == "context_too_small"
