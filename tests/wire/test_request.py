from typing import get_args

import pytest

from roofline_mcp.vocabulary import Api
from roofline_mcp.wire.reply import Call
from roofline_mcp.wire.request import Message, Request, api_of_request
from roofline_mcp.wire.write import write_request

CHAT = {
    "model": "m",
    "max_tokens": 9,
    "messages": [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": [{"type": "text", "text": "List it."}]},
        {
            "role": "assistant",
            "content": "",
            "tool_calls": [{"id": "c1", "function": {"name": "ls", "arguments": '{"a": 1}'}}],
        },
        {"role": "tool", "tool_call_id": "c1", "content": "notes.md"},
    ],
    "tools": [{"type": "function", "function": {"name": "ls", "description": "", "parameters": {"type": "object"}}}],
    "tool_choice": "none",
}


@pytest.mark.parametrize("api", get_args(Api))
def test_one_conversation_reads_the_same_on_every_api(api):
    body = write_request(CHAT, api)
    request = Request(api_of_request(body), body)
    assert (request.api, request.model, request.max_tokens, request.tool_choice) == (api, "m", 9, "none")
    assert request.tools == {"ls": {"type": "object"}}
    assert request.messages == (
        Message("system", "Be brief."),
        Message("user", "List it."),
        Message("assistant", calls=(Call("ls", '{"a": 1}', "c1"),)),
        Message("tool", "notes.md", call_id="c1"),
    )


@pytest.mark.parametrize(
    "value", [None, 7, "text", [7], [{"role": 7}], [{"tool_calls": [7], "content": [7]}], {"a": 1}]
)
def test_a_field_of_the_wrong_shape_counts_as_missing(value):
    request = Request("chat", dict.fromkeys(("tools", "system", "messages"), value))
    assert (request.tools, [call for message in request.messages for call in message.calls]) == ({}, [])
