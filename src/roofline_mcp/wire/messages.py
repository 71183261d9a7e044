"""Replies of Anthropic Messages."""

import json
from typing import Any

from roofline_mcp.json_values import as_count, as_dict, as_dicts, as_text, at
from roofline_mcp.wire.reply import CallDraft, Defect, Draft
from roofline_mcp.wire.sse import Stream

_FINISH = {
    "end_turn": "stop",
    "stop_sequence": "stop",
    "tool_use": "tool_calls",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
}
_PROMPT_COUNTS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")


def read_whole(body: dict[str, Any], draft: Draft) -> None:
    # Ollama sends `content: null` when a call is cut.
    if not isinstance(body.get("content"), list) and body.get("type") != "message":
        draft.defects.add(Defect.NOT_A_REPLY)
        return
    for block in as_dicts(body.get("content")):
        _read_block(block, draft)
    _read_ending(body, as_dict(body.get("usage")), draft)
    if draft.finish is None:
        draft.defects.add(Defect.FINISH_MISSING)


def read_events(stream: Stream, draft: Draft) -> None:
    open_calls: dict[int | None, CallDraft] = {}
    # The `input` of a block's start is a placeholder, unless no delta follows.
    placeholders: set[int] = set()
    usage: dict[str, Any] = {}
    for event in stream.events:
        kind, index, delta = event.get("type"), as_count(event.get("index")), as_dict(event.get("delta"))
        if kind == "content_block_start" and (call := _read_block(as_dict(event.get("content_block")), draft)):
            if index is None or index in open_calls:
                draft.defects.add(Defect.INDEX_MISSING if index is None else Defect.INDEX_REPEATED)
            open_calls[index] = call
            placeholders.add(id(call))
        elif kind == "content_block_delta":
            _read_delta(delta, open_calls.get(index), placeholders, draft)
        elif kind == "content_block_stop":
            open_calls.pop(index, None)
        elif kind in ("message_start", "message_delta"):
            counts = as_dict(event.get("usage") or as_dict(event.get("message")).get("usage"))
            usage = counts | usage | {name: count for name, count in counts.items() if count}
            _read_ending(delta, usage, draft)
        elif kind == "message_stop":
            draft.finished = True
    if draft.finished and draft.finish is None:
        draft.defects.add(Defect.FINISH_MISSING)
    if draft.finished and open_calls:
        draft.defects.add(Defect.ITEM_NOT_CLOSED)


def _read_block(block: dict[str, Any], draft: Draft) -> CallDraft | None:
    draft.content.append(as_text(block.get("text")))
    draft.reasoning.append(as_text(block.get("thinking")))
    if block.get("type") != "tool_use":
        return None
    call = draft.new_call(block.get("id"), block.get("name"))
    given = block.get("input", {})
    if not isinstance(given, dict):
        draft.defects.add(Defect.ARGUMENTS_NOT_OBJECT)
    call.pieces.append(given if isinstance(given, str) else json.dumps(given, ensure_ascii=False))
    return call


def _read_delta(delta: dict[str, Any], call: CallDraft | None, placeholders: set[int], draft: Draft) -> None:
    draft.content.append(as_text(delta.get("text")))
    draft.reasoning.append(as_text(delta.get("thinking")))
    piece = draft.arguments_text(delta.get("partial_json"))
    if piece and call is None:
        draft.defects.add(Defect.EVENT_OUT_OF_ORDER)
    elif piece and call is not None:
        if id(call) in placeholders:
            placeholders.remove(id(call))
            call.pieces.clear()
        call.pieces.append(piece)


def _read_ending(holder: dict[str, Any], usage: dict[str, Any], draft: Draft) -> None:
    reason = as_text(holder.get("stop_reason"))
    draft.finish = _FINISH.get(reason, reason) or draft.finish
    prompt_tokens = sum(as_count(usage.get(name)) or 0 for name in _PROMPT_COUNTS)
    draft.count(prompt_tokens, usage.get("output_tokens"), at(usage, "output_tokens_details", "thinking_tokens"))
    draft.count_cached(usage.get("cache_read_input_tokens"))
