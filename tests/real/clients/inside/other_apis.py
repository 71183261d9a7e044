"""The Messages and Responses APIs on top of Chat Completions, which is how the engines serve them too."""

import json


def chat_from_messages(request):
    messages = [{"role": "system", "content": _text(request["system"])}] if request.get("system") else []
    for message in request["messages"]:
        blocks = message["content"] if isinstance(message["content"], list) else []
        calls = [_call(b["id"], b["name"], json.dumps(b["input"])) for b in blocks if b["type"] == "tool_use"]
        results = [_result(b["tool_use_id"], b.get("content")) for b in blocks if b["type"] == "tool_result"]
        messages += results
        if calls or _text(message["content"]) or not results:
            messages.append({"role": message["role"], "content": _text(message["content"]), "tool_calls": calls})
    tools = [_tool(tool["name"], tool, "input_schema") for tool in request.get("tools", ())]
    return {"model": request["model"], "messages": messages, "tools": tools, "max_tokens": request["max_tokens"]}


def messages_reply(reply, streamed):
    message, finish = reply["choices"][0]["message"], reply["choices"][0]["finish_reason"]
    blocks = [{"type": "text", "text": message["content"]}] if message["content"] else []
    for call in message.get("tool_calls", ()):
        arguments = json.loads(call["function"]["arguments"])
        blocks.append({"type": "tool_use", "id": call["id"], "name": call["function"]["name"], "input": arguments})
    stop = {"stop_reason": {"tool_calls": "tool_use", "length": "max_tokens"}.get(finish, "end_turn")}
    whole = {"id": reply["id"], "type": "message", "role": "assistant", "model": reply["model"], "usage": _usage(reply)}
    return _message_events(whole, blocks, stop) if streamed else {**whole, "content": blocks, **stop}


def _message_events(whole, blocks, stop):
    yield {"type": "message_start", "message": {**whole, "content": []}}
    for index, block in enumerate(blocks):
        if block["type"] == "text":
            empty, delta = {"text": ""}, {"type": "text_delta", "text": block["text"]}
        else:
            empty, delta = {"input": {}}, {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    yield {"type": "message_delta", "delta": stop, "usage": whole["usage"]}
    yield {"type": "message_stop"}


def chat_from_responses(request):
    items = [{"role": "user", "content": request["input"]}] if isinstance(request["input"], str) else request["input"]
    messages = [{"role": "system", "content": request["instructions"]}] if request.get("instructions") else []
    for item in items:
        if item.get("type") == "function_call":
            call = _call(item["call_id"], _joined(item.get("namespace"), item["name"]), item["arguments"])
            messages.append({"role": "assistant", "content": "", "tool_calls": [call]})
        elif item.get("type") == "function_call_output":
            messages.append(_result(item["call_id"], item["output"]))
        elif "role" in item:
            messages.append({"role": item["role"], "content": _text(item["content"])})
    tools = [
        _tool(_joined(group["name"] if "tools" in group else None, tool["name"]), tool, "parameters")
        for group in request.get("tools", ())
        for tool in group.get("tools", [group])
        if tool["type"] == "function"
    ]
    limit = request.get("max_output_tokens")
    return {"model": request["model"], "messages": messages, "tools": tools, "max_tokens": limit}


def responses_reply(reply, streamed):
    message = reply["choices"][0]["message"]
    text = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": message["content"]}]}
    items = [{"id": f"msg_{reply['id']}", **text}] if message["content"] else []
    for call in message.get("tool_calls", ()):
        namespace, _, name = call["function"]["name"].rpartition(".")
        item = {"id": f"fc_{call['id']}", "type": "function_call", "call_id": call["id"], **call["function"]}
        items.append(item | ({"namespace": namespace, "name": name} if namespace else {}))
    usage = {**_usage(reply), "total_tokens": reply["usage"]["total_tokens"]}
    whole = {"id": reply["id"], "object": "response", "status": "completed", "output": items, "usage": usage}
    return _response_events(whole) if streamed else whole


def _response_events(whole):
    yield {"type": "response.created", "response": {**whole, "status": "in_progress", "output": []}}
    for index, item in enumerate(whole["output"]):
        place = {"output_index": index, "item_id": item["id"]}
        if item["type"] == "message":
            empty, kind, delta = {"content": []}, "output_text", item["content"][0]["text"]
        else:
            empty, kind, delta = {"arguments": ""}, "function_call_arguments", item["arguments"]
        yield {"type": "response.output_item.added", "output_index": index, "item": item | empty}
        yield {"type": f"response.{kind}.delta", **place, "content_index": 0, "delta": delta}
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    yield {"type": "response.completed", "response": whole}


def _joined(namespace, name):
    return f"{namespace}.{name}" if namespace else name


def _text(content):
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content or ())


def _call(call_id, name, arguments):
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


def _result(call_id, content):
    return {"role": "tool", "tool_call_id": call_id, "content": _text(content)}


def _tool(name, tool, schema_field):
    function = {"name": name, "description": tool.get("description", ""), "parameters": tool.get(schema_field, {})}
    return {"type": "function", "function": function}


def _usage(reply):
    return {"input_tokens": reply["usage"]["prompt_tokens"], "output_tokens": reply["usage"]["completion_tokens"]}
