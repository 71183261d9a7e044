"""With `client`, the verdict is for that client's own requests."""

import json

import pytest

from roofline_mcp.demo.scripted_model import write
from roofline_mcp.sources.smoke.requests import CLOSING_NOTE
from tests.support.gateway import Twist, spell
from tests.support.harness import detail, engine, first_cause, gateway, smoke_result, statuses
from tests.support.twists import FAULTS, on_messages

pytestmark = pytest.mark.anyio


def server(twist=None, **settings):
    return gateway(twist, apis=("chat", "messages", "responses"), **settings)


def window(tokens):
    return engine(write, "--max-model-len", str(tokens))


@pytest.mark.parametrize(
    ("client", "route", "marks"),
    [
        ("claude-code", "/v1/messages", ['"role": "system"', '"tool_result"', '"anyOf"', '"max_tokens": 32000']),
        ("qwen-code", "/v1/chat/completions", ['"content": null', '"oneOf"', '"max_tokens": 32000']),
        ("codex", "/v1/responses", ['"role": "developer"', '"type": "namespace"', '"output": [{"type": "input_text"']),
        ("opencode", "/v1/chat/completions", ['"$schema"', '"max_tokens": 32000']),
        ("openclaw", "/v1/chat/completions", ['"patternProperties"', f'"text": "{CLOSING_NOTE}"}}]}}], "stream"']),
        ("pi", "/v1/chat/completions", ['"content": null', '"store": false', '"max_completion_tokens": 16384']),
    ],
)
async def test_a_healthy_server_passes_the_clients_own_shapes(caller, client, route, marks):
    healthy = server()
    result = await smoke_result(caller, healthy, client=client)
    assert (result.verdict, statuses(result)) == ("pass", {})
    sent = json.dumps([request for path, request in healthy.asked if path == route])
    assert [mark for mark in marks if mark not in sent] == []


async def test_a_missing_route_fails_only_the_client_that_needs_it(caller):
    result = await smoke_result(caller, gateway(), client="codex")
    assert (result.verdict, first_cause(result)) == ("fail", "api_unsupported")
    assert "pass this route on" in result.findings[0].fix
    assert (await smoke_result(caller, gateway(), client="openai")).verdict == "pass"


async def test_a_refused_late_system_message_is_the_templates(caller):
    def refuse(request):
        is_late = any(turn["role"] == "system" for turn in request["messages"][1:])
        return is_late and (400, "System message must be at the beginning.")

    result = await smoke_result(caller, server(Twist(refusal=refuse)), client="claude-code")
    assert first_cause(result) == "template_rejects_history"


async def test_a_developer_message_that_vanishes_fails(caller):
    dropping = on_messages(lambda turns: [turn for turn in turns if turn["role"] != "developer"])
    result = await smoke_result(caller, server(dropping), client="codex")
    assert (statuses(result), first_cause(result)) == ({"codex/one_call": "fail"}, "history_misrendered")


async def test_a_call_without_its_namespace_fails(caller):
    result = await smoke_result(caller, server(Twist(request=lambda r: r.update(namespace=None))), client="codex")
    assert (statuses(result), first_cause(result)) == ({"codex/namespace": "fail"}, "api_unsupported")


async def test_a_result_in_parts_that_never_reaches_the_prompt_fails(caller):
    def lose(turns):
        return [t | {"content": ""} if t["role"] == "tool" and isinstance(t["content"], list) else t for t in turns]

    result = await smoke_result(caller, server(on_messages(lose)), client="qwen-code")
    assert (statuses(result), first_cause(result)) == ({"qwen-code/round_trip": "fail"}, "history_misrendered")


async def test_a_template_that_refuses_a_user_after_a_result_fails_for_the_client_that_sends_one(caller):
    def refusal(request):
        is_out_of_turn = [message["role"] for message in request["messages"][-2:]] == ["tool", "user"]
        return is_out_of_turn and (400, "Unexpected role 'user' after role 'tool'")

    assert (await smoke_result(caller, server(Twist(refusal=refusal)), client="pi")).verdict == "pass"
    result = await smoke_result(caller, server(Twist(refusal=refusal)), client="openclaw")
    assert (result.verdict, first_cause(result)) == ("fail", "template_rejects_history")


async def test_a_refused_schema_keyword_fails(caller):
    refusing = Twist(refusal=lambda request: "oneOf" in json.dumps(request) and (400, "Unsupported schema."))
    assert first_cause(await smoke_result(caller, server(refusing), client="qwen-code")) == "api_unsupported"


async def test_a_refused_output_budget_fails(caller):
    message = "max_tokens=32000 cannot be greater than max_model_len=16384."
    refusing = Twist(refusal=lambda request: request["max_tokens"] > 16384 and (400, message))
    result = await smoke_result(caller, server(refusing), client="opencode")
    assert (statuses(result), first_cause(result)) == ({"opencode/first_request": "fail"}, "context_too_small")


async def test_an_accepted_budget_that_cannot_fit_is_a_warning(caller):
    result = await smoke_result(caller, server(upstream=window(32768)), client="opencode")
    assert (result.verdict, statuses(result)) == ("pass", {"opencode/first_request": "warn"})


@pytest.mark.parametrize("shows", ["all", "usage"])
async def test_a_prompt_that_is_cut_in_silence_fails(caller, shows):
    cutting = on_messages(lambda turns: [t | {"content": t["content"][-8000:]} for t in turns])
    result = await smoke_result(caller, server(cutting, upstream=window(4096), shows=shows), client="opencode")
    assert (statuses(result), first_cause(result)) == ({"opencode/first_request": "fail"}, "context_too_small")


async def test_a_prompt_that_cannot_fit_is_not_sent_with_the_clients_large_budget(caller):
    small = server(upstream=window(4096))
    assert statuses(await smoke_result(caller, small, client="opencode")) == {"opencode/first_request": "fail"}
    assert max(request["max_tokens"] for _, request in small.asked) <= 1024


async def test_a_model_that_uses_the_clients_large_budget_to_ramble_is_not_the_servers_fault(caller):
    def rambles_at_length(request):
        return "On and on. " * 1500 if request["max_tokens"] > 10_000 else write(request)

    slow_to_end = Twist(spell=lambda events: iter(spell(events)))
    result = await smoke_result(caller, server(slow_to_end, upstream=engine(rambles_at_length)), client="opencode")
    assert (result.verdict, statuses(result)) == ("pass", {"opencode/first_request": "warn"})


async def test_a_fault_counts_only_for_the_clients_that_it_breaks(caller):
    no_index = FAULTS["index missing"].twist
    assert (await smoke_result(caller, server(no_index), client="opencode")).verdict == "fail"
    result = await smoke_result(caller, server(no_index), client="qwen-code")
    assert (result.verdict, statuses(result)["one_call"]) == ("pass", "warn")
    assert "copes" in detail(result, "qwen-code/one_call")
