import json
from dataclasses import replace

import pytest

from roofline_mcp.checks.judge import judge
from roofline_mcp.observations import Symptom
from roofline_mcp.recording.recording import Recording, Stack
from roofline_mcp.recording.turn import Turn
from roofline_mcp.sources.replay import make_inert
from roofline_mcp.sources.shrink import REQUEST_BUDGET, shrink
from roofline_mcp.wire.reply import Reply
from roofline_mcp.wire.request import Request

pytestmark = pytest.mark.anyio


def tool(name, **keywords):
    properties = {"path": {"type": "string", "description": "A path"}, "text": {"type": "string", **keywords}}
    parameters = {"type": "object", "properties": properties, "required": ["path"]}
    return {"type": "function", "function": {"name": name, "description": "Does it.", "parameters": parameters}}


def request(tools=(), roles=("system", "user"), **fields):
    many = [tool(f"tool_{number}") for number in range(34)]
    many[21:21] = tools
    messages = [{"role": role, "content": f"Turn {number}"} for number, role in enumerate(roles)]
    return {"model": "m", "messages": messages, "tools": many, "temperature": 0, "stream": True, **fields}


async def shrunk(failing, is_refused, budget=REQUEST_BUDGET):
    """What is made of the smallest request that the server refuses."""
    sent = []

    def answer(body):
        reply = Reply("chat", status=400, error="No.") if is_refused(body) else Reply("chat", content="Hi")
        return Turn("replay", Request("chat", body), reply)

    async def send(body):
        sent.append(body)
        return answer(body)

    smallest, count = await shrink(replace(answer(failing), reply=Reply("chat", status=400, error="No.")), send, budget)
    assert count == len(sent) <= budget
    [seen] = judge(Recording(Stack(), [smallest])).observations
    return replace(seen, detail=seen.detail.removesuffix(" The error is `No.`."))


async def test_one_schema_keyword_is_found_among_many_tools():
    result = await shrunk(request([tool("write", maxLength=65536)]), lambda sent: "maxLength" in json.dumps(sent))
    assert result.symptom is Symptom.FEATURE_REFUSED
    assert result.detail == "A plain request is refused for `parameters.properties.text.maxLength` in the tool `write`."


async def test_a_tool_type_is_named():
    result = await shrunk(request([{"type": "namespace", "name": "n"}]), lambda sent: "namespace" in json.dumps(sent))
    assert result.detail == "A plain request is refused for a tool of type `namespace`."


async def test_a_field_is_named():
    result = await shrunk(request(reasoning_effort="max"), lambda sent: "reasoning_effort" in sent)
    assert result.detail == "A plain request is refused for the field `reasoning_effort`."


async def test_a_role_is_named():
    failing = request(roles=("system", "developer", "user", "assistant", "user"))
    result = await shrunk(failing, lambda sent: any(turn["role"] == "developer" for turn in sent["messages"]))
    assert result.symptom is Symptom.HISTORY_REFUSED
    assert "one `developer` message." in result.detail


async def test_an_order_of_messages_is_named():
    def has_late_system(sent):
        return any(turn["role"] == "system" for turn in sent["messages"][1:])

    result = await shrunk(request(roles=("user", "assistant", "user", "system", "user")), has_late_system)
    assert "the messages `user, system`." in result.detail


async def test_a_server_that_refuses_any_tool_blames_no_part_of_the_request():
    result = await shrunk(request(), lambda sent: "tools" in sent)
    assert result.symptom is Symptom.SERVER_ERROR


async def test_no_part_is_blamed_when_the_budget_runs_out_before_the_conversation_is_tried():
    result = await shrunk(request([tool("write", maxLength=9)]), lambda sent: "maxLength" in json.dumps(sent), budget=3)
    assert result.symptom is Symptom.SERVER_ERROR


@pytest.mark.parametrize("field", ["max_tokens", "max_completion_tokens"])
async def test_a_refusal_for_the_output_limit_is_not_blamed_on_the_conversation(field):
    result = await shrunk(request(**{field: 32_000}), lambda sent: sent[field] > 4096)
    assert (result.symptom, "limit on output" in result.detail) == (Symptom.CONTEXT_EXCEEDED, True)


async def test_a_refusal_for_length_is_not_blamed_on_the_roles():
    long = request() | {"messages": [{"role": "user", "content": "Please read this. " * 900}]}
    result = await shrunk(long, lambda sent: len(json.dumps(sent["messages"])) > 9000)
    assert (result.symptom, "for its length" in result.detail) == (Symptom.CONTEXT_EXCEEDED, True)


async def test_a_long_text_that_is_refused_for_what_it_holds_is_not_blamed_on_its_length():
    long = request() | {"messages": [{"role": "tool", "content": "Please read this. " * 900 + "\0"}]}
    result = await shrunk(long, lambda sent: "\\u0000" in json.dumps(sent))
    assert result.symptom is Symptom.HISTORY_REFUSED


async def test_a_refusal_that_does_not_come_again_blames_no_part():
    assert (await shrunk(request(max_tokens=99), lambda sent: False)).symptom is Symptom.SERVER_ERROR


async def test_a_replayed_request_names_no_address_and_no_code():
    address = "http://example.invalid/a"
    picture = {"type": "image_url", "image_url": {"url": address}}
    nested = {"type": "tool_result", "content": [{"type": "image", "source": {"type": "url", "url": address}}]}
    pasted = request([{"type": "mcp", "server_url": address}], api_base=address, chat_template="{{ 1 }}", top_k=3)
    pasted["messages"].append({"role": "user", "content": [picture, nested]})
    inert = make_inert(pasted)
    assert address not in json.dumps(inert)
    assert "chat_template" not in inert
    assert (inert["top_k"], inert["tools"]) == (3, request()["tools"])


async def test_a_limit_field_that_the_error_names_is_what_is_refused():
    async def send(body):
        return Turn("replay", Request("chat", body), Reply("chat", status=400, error="Unsupported: 'max_tokens'."))

    smallest, _ = await shrink(await send(request(max_tokens=100)), send)
    [seen] = judge(Recording(Stack(), [smallest])).observations
    assert seen.detail.startswith("A plain request is refused for the field `max_tokens`.")
