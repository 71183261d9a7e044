"""The requests and replies among a paste's objects, made whole enough for the wire readers."""

import json
from collections.abc import Iterator, Sequence

from roofline_mcp.json_values import Json, as_dict, as_dicts, as_text
from roofline_mcp.recording.turn import Turn
from roofline_mcp.wire.read import read_objects
from roofline_mcp.wire.request import Request

_MOST_REPLIES = 8
_MESSAGE_FIELDS = ("content", "tool_calls", "reasoning", "reasoning_content")
EVENT_TYPES = ("message_", "content_block_", "response.")


def is_request(value: Json) -> bool:
    has_turns = bool(as_dicts(value.get("messages"))) or (
        "model" in value and isinstance(value.get("input"), list | str)
    )
    return has_turns and not any(field in value for field in ("choices", "output", "error"))


def is_input_message(value: Json) -> bool:
    """Whether it is a message to the model that stands by itself, or in a transcript's record."""
    message = as_dict(value.get("message")) or value
    return message.get("role") in ("system", "developer", "user", "tool") and "content" in message


def is_from_server(value: Json) -> bool:
    return is_event(value) or _as_reply(value) is not None


def whole_replies(values: Sequence[Json], request: Json | None) -> Iterator[Turn]:
    """A turn for each whole reply. People leave out what seems not to matter, so an absent field is filled in."""
    replies = [reply for value in values if not is_event(value) and (reply := _as_reply(value))]
    for reply in replies[-_MOST_REPLIES:]:
        yield pasted_turn([reply], request, streamed=False)


def pasted_turn(objects: list[Json], request: Json | None, *, streamed: bool) -> Turn:
    reply = read_objects(objects, request, streamed=streamed)
    return Turn("paste", Request(reply.api, request or {}), reply)


def is_event(value: Json) -> bool:
    is_chunk = "delta" in value or any("delta" in choice for choice in as_dicts(value.get("choices")))
    return is_chunk or as_text(value.get("type")).startswith(EVENT_TYPES)


def as_call(call: Json, number: int = 0) -> Json:
    function = as_dict(call.get("function")) or {field: call[field] for field in ("name", "arguments") if field in call}
    return {"index": number, "id": "", "type": "function", **call, "function": function}


def _as_reply(value: Json) -> Json | None:
    has_blocks = "stop_reason" in value and (isinstance(value.get("content"), list) or value.get("type") == "message")
    if isinstance(value.get("output"), list) or has_blocks:
        return value
    choice = next(iter(as_dicts(value.get("choices"))), value)
    message = as_dict(choice.get("message")) or choice
    is_turn = message.get("role", "assistant") == "assistant" and "type" not in message.keys() - {"role"}
    if not (is_turn and any(field in message for field in _MESSAGE_FIELDS)) or message.get("name"):
        return None
    calls = [as_call(call, number) for number, call in enumerate(as_dicts(message.get("tool_calls")))]
    is_abridged = not ("id" in value and "choices" in value)
    for call in calls:
        call["id"] = call["id"] or (f"call_{call['index']}" if is_abridged else "")
        # Ollama's own API, and frameworks that have decoded them, rightly hold the arguments as an object.
        if ("done" in value or "args" in call) and not isinstance(call["function"].get("arguments"), str):
            call["function"]["arguments"] = json.dumps(call["function"].get("arguments") or call.get("args") or {})
    finish = choice.get("finish_reason") or ("length" if value.get("done_reason") == "length" else None)
    message = {"reasoning": message.get("thinking"), **message, "tool_calls": calls}
    choice = {"message": message, "finish_reason": finish or ("tool_calls" if calls else "stop")}
    return {"choices": [choice], "usage": value.get("usage") or {"completion_tokens": value.get("eval_count")}}
