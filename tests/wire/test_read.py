import json

import anyio
import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from roofline_mcp.policy import Endpoint
from roofline_mcp.wire.client import Exchange, Http
from roofline_mcp.wire.read import read_reply
from roofline_mcp.wire.reply import ROUTES, Defect
from tests.support.captures import captured
from tests.support.gateway import events_of
from tests.support.twists import DIALECTS

STREAMS = [
    "vllm/hermes--two-calls-stream",
    "vllm/hermes+qwen3--messages-reasoning-stream",
    "vllm/hermes+qwen3--responses-reasoning-stream",
    "sglang/think__reasoning_and_call_stream",
    "llamacpp-ollama/llamacpp-healthy:responses_stream",
    "llamacpp-ollama/ollama-tools-template:anthropic_stream",
]
FIELDS = "choices message delta tool_calls function arguments name id index type content output item usage error"
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.sampled_from(["", "tool_use", "function_call", "message_stop"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(FIELDS.split()), inner, max_size=4),
)


def stream(text, api="chat"):
    return read_reply(Exchange("POST", ROUTES[api], {"stream": True}, 200, body=text.encode()))


def deltas(*items):
    events = [{"choices": [{"delta": {"tool_calls": [item]}}]} for item in items]
    events.append({"choices": [{"delta": {}, "finish_reason": "tool_calls"}]})
    return "".join(f"data: {json.dumps(event)}\n\n" for event in events) + "data: [DONE]\n\n"


def head(index=0, call_id="a", name="f", arguments=""):
    return {"index": index, "id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


def tail(arguments, index=0):
    return {"index": index, "function": {"arguments": arguments}}


def received_in_pieces(body, cuts, path):
    async def pieces():
        for start, end in zip([0, *cuts], [*cuts, len(body)], strict=True):
            yield body[start:end]

    async def receive():
        transport = httpx.MockTransport(lambda request: httpx.Response(200, content=pieces()))
        async with Http(Endpoint("http://127.0.0.1:1"), transport) as http:
            return read_reply(await http.exchange("POST", path, {"stream": True}))

    return anyio.run(receive)


@given(st.sampled_from(sorted(DIALECTS)), st.text(), st.data())
def test_any_text_in_any_dialect_survives_splits_at_any_byte(dialect, text, data):
    call = {
        "id": "a",
        "type": "function",
        "function": {"name": "f", "arguments": json.dumps([text], ensure_ascii=False)},
    }
    events = list(events_of({"choices": [{"message": {"tool_calls": [call]}, "finish_reason": "tool_calls"}]}))
    DIALECTS[dialect].events(events)
    body = "".join(DIALECTS[dialect].spell(events)).encode()
    cuts = sorted(data.draw(st.lists(st.integers(0, len(body)), max_size=30)))
    reply = received_in_pieces(body, cuts, ROUTES["chat"])
    assert (json.loads(reply.calls[0].arguments), reply.defects, reply.usable) == ([text], (), True)


@pytest.mark.parametrize("name", STREAMS)
def test_a_recorded_stream_reads_the_same_one_byte_at_a_time(name):
    exchange = captured(name)
    reply = received_in_pieces(exchange.body, list(range(len(exchange.body))), exchange.path)
    assert reply == read_reply(exchange)
    assert reply.calls[0].values["city"] == "Paris"


@given(st.sampled_from(STREAMS), st.data())
def test_a_stream_that_is_dropped_at_any_byte_is_never_taken_for_finished(name, data):
    exchange = captured(name)
    kept = data.draw(st.integers(0, len(exchange.body.rstrip()) - 1))
    dropped = Exchange("POST", exchange.path, exchange.request, 200, body=exchange.body[:kept], ending="dropped")
    reply = read_reply(dropped)
    assert not reply.finished or reply.calls == read_reply(exchange).calls


@given(st.lists(JSON, max_size=4), st.sampled_from(sorted(ROUTES)))
def test_json_of_any_shape_is_read_without_raising(documents, api):
    assert stream("".join(f"data: {json.dumps(document)}\n\n" for document in documents), api).api == api
    for document in documents:
        assert not read_reply(Exchange("POST", ROUTES[api], {}, 200, body=json.dumps(document).encode())).streamed


@pytest.mark.parametrize(
    ("items", "defect", "arguments"),
    [
        ([head(None), tail("{}", None)], Defect.INDEX_MISSING, ["{}"]),
        ([head("0", arguments="{}")], Defect.INDEX_MISSING, ["{}"]),
        ([head(arguments="{}"), head(call_id="b", arguments="{}")], Defect.INDEX_REPEATED, ["{}", "{}"]),
        ([head(arguments="{"), tail("}", 1)], Defect.INDEX_CHANGED, ["{}"]),
        ([head(arguments="{"), head(arguments="}")], Defect.NAME_REPEATED, ["{}"]),
        ([head(arguments="{"), tail("}") | {"id": "b"}], Defect.ID_CHANGED, ["{}"]),
        ([head(call_id=None, arguments="{}")], Defect.ID_MISSING, ["{}"]),
        ([head(arguments="{}"), head(1, arguments="{}")], Defect.ID_REPEATED, ["{}", "{}"]),
        ([head(arguments={"a": 1})], Defect.ARGUMENTS_NOT_TEXT, ['{"a": 1}']),
        ([head(name=None, arguments="{}")], Defect.NAME_MISSING, ["{}"]),
    ],
)
def test_a_defect_is_noted_and_the_calls_are_still_recovered(items, defect, arguments):
    reply = stream(deltas(*items))
    assert (reply.defects, [call.arguments for call in reply.calls]) == ((defect,), arguments)


def test_a_name_in_pieces_and_a_split_surrogate_pair_are_joined():
    reply = stream(
        deltas(head(name="get_"), {"index": 0, "function": {"name": "time"}}, tail('"\ud83d'), tail('\ude00"'))
    )
    assert (reply.calls[0].name, reply.calls[0].arguments, reply.defects) == ("get_time", '"😀"', ())


def test_an_error_in_the_middle_of_a_stream_is_the_replys_error():
    assert stream('data: {"choices": []}\n\ndata: {"error": {"message": "boom"}}\n\n').error == "boom"


def test_one_body_in_answer_to_a_streamed_request_is_a_defect():
    assert stream(captured("vllm/hermes--call").text).defects == (Defect.NOT_STREAMED,)


def test_a_web_page_is_not_a_reply():
    assert stream("<html>Sign in</html>").defects == (Defect.NOT_A_REPLY,)


@pytest.mark.parametrize("name", STREAMS)
def test_the_api_is_told_from_the_body_when_the_route_is_unknown(name):
    exchange = captured(name)
    assert read_reply(Exchange("POST", "", None, 200, body=exchange.body)) == read_reply(exchange)
