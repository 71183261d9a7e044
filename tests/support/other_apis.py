"""Just enough of Anthropic Messages and OpenAI Responses for the gateway to serve them from a chat server."""

import json

API_OF_ROUTE = {"/v1/chat/completions": "chat", "/v1/messages": "messages", "/v1/responses": "responses"}
_STOP_REASONS = {"stop": "end_turn", "tool_calls": "tool_use", "length": "max_tokens"}


def to_chat(api, request):
    if api == "chat":
        return request
    chat = _from_messages(request) if api == "messages" else _from_responses(request)
    choice = request.get("tool_choice", "auto")
    kept = {name: request[name] for name in ("model", "stream", "max_tokens") if name in request}
    return chat | kept | {"tool_choice": choice["type"] if isinstance(choice, dict) else choice}


def from_chat(api, document, request):
    """A document, or the pieces of a stream."""
    choice, usage = document["choices"][0], document["usage"]
    counts = {"input_tokens": usage["prompt_tokens"], "output_tokens": usage["completion_tokens"]}
    whole, events = (_as_messages if api == "messages" else _as_responses)(choice, counts, request)
    return (
        [f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events] if request["stream"] else whole
    )


def _text(content):
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)


def _call_turn(call_id, name, arguments):
    call = {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}
    return {"role": "assistant", "content": "", "tool_calls": [call]}


def _function(tool, schema_field):
    function = {"name": tool["name"], "description": tool["description"], "parameters": tool[schema_field]}
    return {"type": "function", "function": function}


def _from_messages(request):
    turns = [{"role": "system", "content": _text(request["system"])}] if "system" in request else []
    for turn in request["messages"]:
        block = turn["content"][0] if isinstance(turn["content"], list) else {"type": "text"}
        if block["type"] == "tool_use":
            turns.append(_call_turn(block["id"], block["name"], json.dumps(block["input"])))
        elif block["type"] == "tool_result":
            turns.append({"role": "tool", "tool_call_id": block["tool_use_id"], "content": _text(block["content"])})
        else:
            turns.append({"role": turn["role"], "content": _text(turn["content"])})
    return {"messages": turns, "tools": [_function(tool, "input_schema") for tool in request["tools"]]}


def _from_responses(request):
    turns = []
    for item in request["input"]:
        if item["type"] == "function_call":
            turns.append(_call_turn(item["call_id"], item["name"], item["arguments"]))
        elif item["type"] == "function_call_output":
            turns.append({"role": "tool", "tool_call_id": item["call_id"], "content": _text(item["output"])})
        else:
            turns.append({"role": item["role"], "content": _text(item["content"])})
    groups = [tool for tool in request["tools"] if tool["type"] == "namespace"]
    tools = [
        *(tool for tool in request["tools"] if tool["type"] == "function"),
        *(groups[0]["tools"] if groups else ()),
    ]
    namespace = groups[0]["name"] if groups else None
    return {"messages": turns, "tools": [_function(tool, "parameters") for tool in tools], "namespace": namespace}


def _as_messages(choice, counts, request):
    message, reason = choice["message"], _STOP_REASONS[choice["finish_reason"]]
    blocks = [{"type": "text", "text": message["content"]}] if message.get("content") else []
    for call in message.get("tool_calls") or ():
        name, arguments = call["function"]["name"], json.loads(call["function"]["arguments"])
        blocks.append({"type": "tool_use", "id": call.get("id"), "name": name, "input": arguments})
    events = [{"type": "message_start", "message": {"usage": counts}}]
    for index, block in enumerate(blocks):
        events.append({"type": "content_block_start", "index": index, "content_block": block})
        events.append({"type": "content_block_stop", "index": index})
    events += [{"type": "message_delta", "delta": {"stop_reason": reason}}, {"type": "message_stop"}]
    return {"type": "message", "content": blocks, "stop_reason": reason, "usage": counts}, events


def _as_responses(choice, counts, request):
    message = choice["message"]
    items = [{"type": "message", "content": [{"text": message["content"]}]}] if message.get("content") else []
    for call in message.get("tool_calls") or ():
        named = {"call_id": call.get("id"), "namespace": request["namespace"]}
        items.append({"type": "function_call", **named, **call["function"]})
    response = {"object": "response", "status": "completed", "output": items, "usage": counts}
    events = [{"type": "response.output_item.done", "item": item} for item in items]
    return response, [*events, {"type": "response.completed", "response": response}]
