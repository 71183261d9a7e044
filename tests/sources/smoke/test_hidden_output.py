"""Where a route hides the raw output, a twin on the chat route tells a weak model from a faulty route."""

import json
import re
from dataclasses import replace

import pytest

from roofline_mcp.demo import replies
from roofline_mcp.demo.scripted_model import write
from roofline_mcp.engines.vllm import Vllm
from roofline_mcp.sources.smoke.requests import LATE_NOTE, OPENING_NOTES
from tests.support.gateway import Gateway, Twist
from tests.support.harness import assert_judged_the_same_again, detail, engine, gateway, smoke_result, statuses
from tests.support.twists import on_messages

pytestmark = pytest.mark.anyio

APIS = ("chat", "messages", "responses")
CLIENTS = ["claude-code", "codex", "opencode", "qwen-code"]
CHAT = "/v1/chat/completions"


@pytest.fixture(autouse=True)
def streams_have_no_raw_output(monkeypatch):
    """As on every engine but the one that the stand-in plays."""
    monkeypatch.setattr(Vllm, "raw_output_fields", lambda _, streamed: {} if streamed else {"return_token_ids": True})


@pytest.fixture(autouse=True)
def a_broken_call_is_swallowed(monkeypatch):
    """As vLLM's `granite4` parser does."""
    parse = replies._parse

    def or_nothing(text, parser):
        try:
            return parse(text, parser)
        except ValueError:
            return "", []

    monkeypatch.setattr(replies, "_parse", or_nothing)


def is_a_clients(request):
    return OPENING_NOTES[0] in json.dumps(request["messages"])


def breaks_an_escape(request):
    """Only under a client's system prompt, so the plain probes show nothing of it."""
    return write(request).replace("\\n", "\\ ") if is_long(request) else write(request)


def is_long(request):
    return is_a_clients(request) and "Dear " in write(request)


def with_numbers_quoted(text):
    return re.sub(r'(\w": )(\d+)([,}])', r'\1"\2"\3', text)


def quotes_numbers(request):
    return with_numbers_quoted(write(request))


def swallow_letters(choice):
    if "Dear " in json.dumps(choice["message"]):
        choice.update(message={"role": "assistant", "content": None}, finish_reason="stop")


def quote_numbers(choice):
    for call in choice["message"].get("tool_calls") or ():
        call["function"]["arguments"] = with_numbers_quoted(call["function"]["arguments"])


class Routes(Gateway):
    """Its twist touches only the replies to a client's own requests."""

    def answer(self, path, request):
        is_own = request and request.get("stream") and OPENING_NOTES[0] in json.dumps(request)
        return Gateway.answer(self if is_own else replace(self, twist=Twist()), path, request)


def routes(twist, model=write):
    return Routes(engine(model), twist, apis=APIS)


def twins_asked(server):
    return [
        request for path, request in server.asked if path == CHAT and is_a_clients(request) and not request["stream"]
    ]


@pytest.mark.parametrize("client", CLIENTS)
async def test_a_strong_model_costs_no_twin(caller, client):
    server = gateway(apis=APIS)
    assert (await smoke_result(caller, server, client=client)).verdict == "pass"
    assert twins_asked(server) == []


@pytest.mark.parametrize("client", CLIENTS)
async def test_a_call_that_the_model_breaks_is_not_blamed_on_the_parser(caller, client):
    server = gateway(upstream=engine(breaks_an_escape), apis=APIS)
    result = await smoke_result(caller, server, client=client)
    assert (result.verdict, statuses(result)) == ("pass", {f"{client}/long_string": "warn"})
    assert "The model wrote `<tool_call>" in detail(result, f"{client}/long_string")
    assert len(twins_asked(server)) == 1
    await assert_judged_the_same_again(caller, result)


@pytest.mark.parametrize("client", CLIENTS)
async def test_a_model_that_quotes_every_number_passes(caller, client):
    result = await smoke_result(caller, gateway(upstream=engine(quotes_numbers), apis=APIS), client=client)
    assert (result.verdict, statuses(result)[f"{client}/typed_arguments"]) == ("pass", "warn")
    assert "The model wrote it so." in detail(result, "typed_arguments")


async def test_a_stream_takes_the_raw_output_of_the_whole_reply_that_was_asked_anyway(caller):
    weak, strong = gateway(upstream=engine(quotes_numbers)), gateway()
    assert (await smoke_result(caller, weak)).verdict == (await smoke_result(caller, strong)).verdict == "pass"
    assert len(weak.asked) == len(strong.asked)


@pytest.mark.parametrize("client", CLIENTS)
async def test_a_route_that_changes_a_value_fails_with_the_proof(caller, client):
    result = await smoke_result(caller, routes(Twist(choice=quote_numbers)), client=client)
    assert (result.verdict, statuses(result)[f"{client}/typed_arguments"]) == ("fail", "fail")
    assert "The model did not write it so." in detail(result, f"{client}/typed_arguments")


@pytest.mark.parametrize("client", CLIENTS)
async def test_a_route_that_loses_a_sound_call_fails(caller, client):
    result = await smoke_result(caller, routes(Twist(choice=swallow_letters)), client=client)
    assert statuses(result)[f"{client}/long_string"] == "fail"
    assert "and the reply lost it" in detail(result, f"{client}/long_string")


def with_another_prompt(twist):
    reworded = on_messages(lambda turns: [turn for turn in turns if turn["content"] != LATE_NOTE])
    return replace(twist, request=reworded.request)


async def test_a_twin_with_another_prompt_can_clear_the_server(caller):
    server = routes(with_another_prompt(Twist()), breaks_an_escape)
    result = await smoke_result(caller, server, client="claude-code")
    assert (result.verdict, statuses(result)["claude-code/long_string"]) == ("pass", "warn")


async def test_a_twin_with_another_prompt_is_no_proof_against_the_server(caller):
    result = await smoke_result(caller, routes(with_another_prompt(Twist(choice=quote_numbers))), client="claude-code")
    assert statuses(result)["claude-code/typed_arguments"] == "fail"
    assert "The model did not write it so." not in detail(result, "claude-code/typed_arguments")


async def test_a_twin_that_the_model_breaks_at_another_length_does_not_clear_the_route(caller):
    def rambles_first_for_twins(request):
        is_twin = request.get("return_token_ids") and is_long(request)
        return f"Here it is. {breaks_an_escape(request)}" if is_twin else write(request)

    server = routes(Twist(choice=swallow_letters), rambles_first_for_twins)
    assert statuses(await smoke_result(caller, server, client="claude-code"))["claude-code/long_string"] == "fail"


async def test_a_slip_that_does_not_come_again_is_not_held_against_the_server(caller):
    slips = [quote_numbers]

    def slip_once(choice):
        if slips and "room" in json.dumps(choice["message"]):
            slips.pop()(choice)

    result = await smoke_result(caller, routes(Twist(choice=slip_once)), client="claude-code")
    assert (result.verdict, statuses(result)) == ("pass", {"claude-code/typed_arguments": "warn"})
