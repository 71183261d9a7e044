"""An engine's second step: from chat messages to those that its template gets."""

import json
from typing import Any

from roofline_mcp.catalog.intake import Handling
from roofline_mcp.json_values import Json, parse_json
from roofline_mcp.templates.content import as_parts, as_text, systems_on_top
from roofline_mcp.templates.intake_api import EngineRefuses


def for_template(messages: list[Json], handling: Handling) -> list[Json]:
    messages = _without_developer([_spelled(message, handling) for message in messages], handling)
    if handling.system_into_next and messages and messages[0]["role"] == "system":
        messages = _system_into_next(messages)
    messages = [_with_thinking(message, handling) for message in messages]
    return _results_in_calls(messages) if handling.results_in_call else messages


def _spelled(message: Json, handling: Handling) -> Json:
    spelled = message | {"content": _content(message, handling)}
    if calls := message.get("tool_calls"):
        spelled["tool_calls"] = [_call(call, handling) for call in calls]
    return spelled


def _content(message: Json, handling: Handling) -> Any:
    content = message.get("content")
    if content is None and handling.keeps_null:
        return None
    if handling.content == "text" or (message["role"] == "tool" and handling.results_are_text):
        return as_text(content, handling.part_joiner)
    if handling.content == "as_sent":
        return content or ""
    return [] if content is None and handling.null_is_no_parts else as_parts(content)


def _call(call: Json, handling: Handling) -> Json:
    """The order of keys shows in a template that writes a whole call as JSON."""
    function = {key: call["function"][key] for key in handling.call_function_keys}
    if handling.arguments == "object":
        function["arguments"] = json.loads(function["arguments"])
    return {key: function if key == "function" else call.get(key) for key in handling.call_keys}


def _without_developer(messages: list[Json], handling: Handling) -> list[Json]:
    if handling.developer == "kept" or all(message["role"] != "developer" for message in messages):
        return messages
    if handling.developer == "refused":
        raise EngineRefuses("this release takes no developer message")
    messages = [message | {"role": "system"} if message["role"] == "developer" else message for message in messages]
    if handling.developer_gathers_system and any(message["role"] == "system" for message in messages[1:]):
        return systems_on_top(messages, "\n\n", handling.part_joiner)
    return messages


def _system_into_next(messages: list[Json]) -> list[Json]:
    if len(messages) == 1:
        return []
    system, following, *rest = messages
    if not (isinstance(system["content"], str) and isinstance(following["content"], str)):
        raise EngineRefuses("the system message cannot be joined to the next, because one of them is a list of parts")
    return [following | {"content": f"{system['content']}\n{following['content']}"}, *rest]


def _with_thinking(message: Json, handling: Handling) -> Json:
    thinking = message.get("reasoning_content")
    message = {key: value for key, value in message.items() if key != "reasoning_content"}
    if handling.thinking_as_part and message["role"] in ("system", "assistant"):
        thought = [{"type": "thinking", "thinking": thinking}] if thinking else []
        return message | {"content": thought + as_parts(message["content"])}
    if not thinking:
        return message
    if handling.thinking_displaces_text and "tool_calls" in message:
        del message["content"]
    return message | dict.fromkeys(handling.thinking_fields, thinking)


def _results_in_calls(messages: list[Json]) -> list[Json]:
    """A turn of calls takes in their results, and the answer that follows them."""
    turns: list[Json] = []
    open_turn: Json | None = None
    for message in messages:
        if open_turn and message["role"] == "tool":
            responses = open_turn.setdefault("tool_responses", [])
            responses.append(_response(message, open_turn["tool_calls"][len(responses) :]))
        elif "tool_calls" in message:
            open_turn = {key: value for key, value in message.items() if key != "content"}
            turns.append(open_turn)
        elif open_turn and message["role"] == "assistant" and message["content"]:
            open_turn["content"], open_turn = message["content"], None
        else:
            turns.append(message)
            open_turn = None
    return turns


def _response(result: Json, unanswered: list[Json]) -> Json:
    content = result["content"]
    parsed = parse_json(content) if isinstance(content, str) else None
    name = unanswered[0]["function"]["name"] if unanswered else result.get("tool_call_id", "")
    return {"name": name, "response": content if parsed is None else parsed}
