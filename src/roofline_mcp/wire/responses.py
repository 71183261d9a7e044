"""Replies of OpenAI Responses."""

from collections import defaultdict
from typing import Any

from roofline_mcp.json_values import as_dict, as_dicts, as_text, at, parse_json
from roofline_mcp.wire.reply import (
    Defect,
    Draft,
    error_message,
    free_form_call,
    joined,
    text_of_parts,
    thinking_of_item,
)
from roofline_mcp.wire.sse import Stream

_CLOSING_EVENTS = ("response.completed", "response.incomplete", "response.failed")
_REASONING_EVENTS = ("response.reasoning_text.delta", "response.reasoning_summary_text.delta")


def read_whole(body: dict[str, Any], draft: Draft) -> None:
    if not isinstance(body.get("output"), list) and body.get("object") != "response":
        draft.defects.add(Defect.NOT_A_REPLY)
        return
    for item in as_dicts(body.get("output")):
        _read_item(item, draft)
    _read_ending(body, draft)


def read_events(stream: Stream, draft: Draft) -> None:
    """Clients act on the `output_item.done` events, so those count; the deltas fill in for what was never closed."""
    deltas, closing = Draft(), None
    opened: dict[str, dict[str, Any]] = {}
    pieces: defaultdict[str, list[str]] = defaultdict(list)
    for event in stream.events:
        kind, item = event.get("type"), as_dict(event.get("item"))
        if kind == "response.output_item.added" and item.get("type") == "function_call":
            opened[_key(item)] = item
        elif kind == "response.function_call_arguments.delta":
            pieces[as_text(event.get("item_id"))].append(as_text(event.get("delta")))
        elif kind == "response.output_text.delta":
            deltas.content.append(as_text(event.get("delta")))
        elif kind in _REASONING_EVENTS:
            deltas.reasoning.append(as_text(event.get("delta")))
        elif kind == "response.output_item.done":
            _read_item(item, draft)
            if item.get("type") == "function_call":
                opened.pop(_key(item) if _key(item) in opened else next(iter(opened), ""), None)
                _compare_pieces(pieces.pop(_key(item), []), draft)
        elif kind in _CLOSING_EVENTS:
            closing = as_dict(event.get("response"))
    draft.content = draft.content if any(draft.content) else deltas.content
    draft.reasoning = draft.reasoning if any(draft.reasoning) else deltas.reasoning
    unclosed = [{**item, "arguments": joined(pieces[key])} for key, item in opened.items()]
    if closing is not None and not (unclosed or draft.calls):
        unclosed = [item for item in as_dicts(closing.get("output")) if item.get("type") == "function_call"]
    for item in unclosed:
        _read_item(item, draft)
    if closing is not None:
        draft.finished = True
        _read_ending(closing, draft)
        if unclosed and draft.finish != "length":
            draft.defects.add(Defect.ITEM_NOT_CLOSED)


def _key(item: dict[str, Any]) -> str:
    # llama.cpp gives an item no `id`, and puts its `call_id` in the deltas.
    return as_text(item.get("id")) or as_text(item.get("call_id"))


def _compare_pieces(pieces: list[str], draft: Draft) -> None:
    sent, closed = joined(pieces), draft.calls[-1].call().arguments
    if sent and sent != closed and parse_json(sent) != parse_json(closed):
        draft.defects.add(Defect.PIECES_DIFFER)


def _read_item(item: dict[str, Any], draft: Draft) -> None:
    kind = item.get("type")
    if kind == "message":
        draft.content.append(text_of_parts(item.get("content")))
    elif kind == "reasoning":
        draft.reasoning.append(thinking_of_item(item))
    elif kind == "function_call":
        call = draft.new_call(item.get("call_id"), item.get("name"), item.get("namespace"))
        call.pieces.append(draft.arguments_text(item.get("arguments")))
    elif other := free_form_call(item):
        draft.new_call(other.id, other.name).pieces.append(other.arguments)


def _read_ending(response: dict[str, Any], draft: Draft) -> None:
    status = response.get("status")
    if status == "failed":
        draft.error = error_message(response) or "The response has the status `failed`."
    elif status == "incomplete":
        reason = as_text(as_dict(response.get("incomplete_details")).get("reason"))
        draft.finish = "length" if reason in ("", "max_output_tokens") else reason
    else:
        # This API has no reason of its own for a turn that ends in calls.
        draft.finish = "tool_calls" if draft.calls else "stop"
    usage = as_dict(response.get("usage"))
    thought = at(usage, "output_tokens_details", "reasoning_tokens")
    draft.count(usage.get("input_tokens"), usage.get("output_tokens"), thought)
    draft.count_cached(at(usage, "input_tokens_details", "cached_tokens"))
