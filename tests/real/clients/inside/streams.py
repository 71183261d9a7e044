"""A model's turn as the body or the events of each API. Unlike an engine's parser, this lets broken arguments pass."""

import json
from dataclasses import dataclass, field


@dataclass
class Said:
    id: str
    model: str
    content: str = ""
    reasoning: str = ""
    # The id, name and arguments of each. A name may have a namespace and a dot before it.
    calls: list[tuple[str, str, str]] = field(default_factory=list)
    is_cut: bool = False
    prompt_tokens: int = 0
    cached_tokens: int = 0
    output_tokens: int = 0


def _pieces(text):
    return [text[at : at + 40] for at in range(0, len(text), 40)]


def _chat_ending(said):
    usage = {"prompt_tokens": said.prompt_tokens, "completion_tokens": said.output_tokens}
    usage |= {"total_tokens": sum(usage.values()), "prompt_tokens_details": {"cached_tokens": said.cached_tokens}}
    return "length" if said.is_cut else "tool_calls" if said.calls else "stop", usage


def chat_body(said):
    calls = [
        {"id": key, "type": "function", "function": {"name": name, "arguments": text}} for key, name, text in said.calls
    ]
    message = {"role": "assistant", "content": said.content, "reasoning_content": said.reasoning, "tool_calls": calls}
    finish, usage = _chat_ending(said)
    choice = {"index": 0, "message": message, "finish_reason": finish}
    return {"id": said.id, "object": "chat.completion", "model": said.model, "choices": [choice], "usage": usage}


def chat_events(said):
    head = {"id": said.id, "object": "chat.completion.chunk", "model": said.model}
    deltas = [{"role": "assistant", "content": ""}]
    deltas += [{"reasoning_content": piece} for piece in _pieces(said.reasoning)]
    deltas += [{"content": piece} for piece in _pieces(said.content)]
    for index, (key, name, text) in enumerate(said.calls):
        opening = {"index": index, "id": key, "type": "function", "function": {"name": name, "arguments": ""}}
        deltas.append({"tool_calls": [opening]})
        deltas += [{"tool_calls": [{"index": index, "function": {"arguments": piece}}]} for piece in _pieces(text)]
    finish, usage = _chat_ending(said)
    events = [head | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in deltas]
    last = head | {"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]}
    return [*events, last, head | {"choices": [], "usage": usage}]


def _blocks(said):
    """Each block when it is empty, with the kind and field of its deltas, and its text."""
    if said.reasoning:
        yield {"type": "thinking", "thinking": "", "signature": ""}, "thinking_delta", "thinking", said.reasoning
    if said.content:
        yield {"type": "text", "text": ""}, "text_delta", "text", said.content
    for key, name, text in said.calls:
        yield {"type": "tool_use", "id": key, "name": name, "input": {}}, "input_json_delta", "partial_json", text


def messages_body(said):
    content = [
        empty | ({"input": _object(text)} if "input" in empty else {name: text})
        for empty, _, name, text in _blocks(said)
    ]
    usage = {"input_tokens": said.prompt_tokens - said.cached_tokens, "cache_read_input_tokens": said.cached_tokens}
    return {
        "id": said.id,
        "type": "message",
        "role": "assistant",
        "model": said.model,
        "content": content,
        "stop_reason": "max_tokens" if said.is_cut else "tool_use" if said.calls else "end_turn",
        "usage": usage | {"output_tokens": said.output_tokens},
    }


def _object(text):
    try:
        return json.loads(text)
    except ValueError:
        return {}


def messages_events(said):
    whole = messages_body(said)
    opening = {"content": [], "stop_reason": None, "usage": whole["usage"] | {"output_tokens": 0}}
    events = [{"type": "message_start", "message": whole | opening}]
    for index, (empty, kind, name, text) in enumerate(_blocks(said)):
        events.append({"type": "content_block_start", "index": index, "content_block": empty})
        events += [
            {"type": "content_block_delta", "index": index, "delta": {"type": kind, name: piece}}
            for piece in _pieces(text)
        ]
        events.append({"type": "content_block_stop", "index": index})
    closing = {"type": "message_delta", "delta": {"stop_reason": whole["stop_reason"]}, "usage": whole["usage"]}
    return [*events, closing, {"type": "message_stop"}]


def _items(said):
    """Each item when it is whole and when it is empty, with the kind of its deltas, and its text."""
    if said.reasoning:
        content = [{"type": "reasoning_text", "text": said.reasoning}]
        item = {"id": f"rs_{said.id}", "type": "reasoning", "summary": [], "content": content}
        yield item, {"content": []}, "reasoning_text", said.reasoning
    if said.content:
        content = [{"type": "output_text", "text": said.content}]
        item = {"id": f"msg_{said.id}", "type": "message", "role": "assistant", "content": content}
        yield item, {"content": []}, "output_text", said.content
    for key, joined, text in said.calls:
        namespace, _, name = joined.rpartition(".")
        item = {"id": f"fc_{key}", "type": "function_call", "call_id": key, "name": name, "arguments": text}
        yield item | ({"namespace": namespace} if namespace else {}), {"arguments": ""}, "function_call_arguments", text


def responses_body(said):
    usage = {"input_tokens": said.prompt_tokens, "output_tokens": said.output_tokens}
    usage |= {"total_tokens": sum(usage.values()), "input_tokens_details": {"cached_tokens": said.cached_tokens}}
    output = [item for item, *_ in _items(said)]
    whole = {"id": said.id, "object": "response", "model": said.model, "status": "completed", "output": output}
    cut = {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
    return whole | {"usage": usage} | (cut if said.is_cut else {})


def responses_events(said):
    whole = responses_body(said)
    events = [{"type": "response.created", "response": {"id": said.id, "status": "in_progress", "output": []}}]
    for index, (item, empty, kind, text) in enumerate(_items(said)):
        place = {"output_index": index, "item_id": item["id"], "content_index": 0}
        events.append({"type": "response.output_item.added", "output_index": index, "item": item | empty})
        events += [{"type": f"response.{kind}.delta", **place, "delta": piece} for piece in _pieces(text)]
        events.append({"type": "response.output_item.done", "output_index": index, "item": item})
    return [*events, {"type": f"response.{whole['status']}", "response": whole}]
