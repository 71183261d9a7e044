"""A chat request, rewritten for Anthropic Messages or OpenAI Responses."""

from roofline_mcp.json_values import Json, parse_json
from roofline_mcp.vocabulary import Api
from roofline_mcp.wire.reply import text_of_parts

_COMMON_FIELDS = ("model", "stream", "temperature")


def write_request(chat: Json, api: Api) -> Json:
    """Only the conversation, the tools and the sampling settings carry over. `tool_choice` is `auto` or `none`."""
    if api == "chat":
        return chat
    common = {name: chat[name] for name in _COMMON_FIELDS if name in chat}
    return common | (_messages_request(chat) if api == "messages" else _responses_request(chat))


def _messages_request(chat: Json) -> Json:
    turns = list(chat["messages"])
    request: Json = {"max_tokens": chat["max_tokens"]}
    if turns[0]["role"] == "system":
        text = text_of_parts(turns.pop(0)["content"])
        request["system"] = [{"type": "text", "text": text, "cache_control": {"type": "ephemeral"}}]
    request["messages"] = [_messages_turn(turn) for turn in turns]
    if functions := _functions(chat):
        request["tools"] = [
            {"name": tool["name"], "description": tool["description"], "input_schema": tool["parameters"]}
            for tool in functions
        ]
    if "tool_choice" in chat:
        request["tool_choice"] = {"type": chat["tool_choice"]}
    return request


def _messages_turn(turn: Json) -> Json:
    if turn["role"] == "tool":
        result = {"type": "tool_result", "tool_use_id": turn["tool_call_id"], "content": turn["content"]}
        return {"role": "user", "content": [result]}
    uses = [
        {"type": "tool_use", "id": call_id, "name": call["name"], "input": parse_json(call["arguments"])}
        for call_id, call in _calls(turn)
    ]
    return {"role": turn["role"], "content": uses or turn["content"]}


def _responses_request(chat: Json) -> Json:
    request: Json = {"input": [item for turn in chat["messages"] for item in _responses_items(turn)]}
    if "max_tokens" in chat:
        request["max_output_tokens"] = chat["max_tokens"]
    if functions := _functions(chat):
        # This API takes a tool as strict unless told otherwise, and a grammar would hide a wrong parser.
        request["tools"] = [{"type": "function", **tool, "strict": False} for tool in functions]
    if "tool_choice" in chat:
        request["tool_choice"] = chat["tool_choice"]
    return request


def _responses_items(turn: Json) -> list[Json]:
    if calls := _calls(turn):
        return [{"type": "function_call", "call_id": call_id, **call} for call_id, call in calls]
    content = turn["content"]
    if isinstance(content, list):
        content = [{"type": "input_text", "text": part["text"]} for part in content]
    if turn["role"] == "tool":
        return [{"type": "function_call_output", "call_id": turn["tool_call_id"], "output": content}]
    return [{"type": "message", "role": turn["role"], "content": content}]


def _functions(chat: Json) -> list[Json]:
    return [tool["function"] for tool in chat.get("tools", ())]


def _calls(turn: Json) -> list[tuple[str, Json]]:
    return [(call["id"], call["function"]) for call in turn.get("tool_calls", ())]
