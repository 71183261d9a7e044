"""Replies of OpenAI Chat Completions."""

from typing import Any

from roofline_mcp.json_values import as_count, as_dict, as_dicts, as_text, at, parse_json
from roofline_mcp.wire.reply import CallDraft, Defect, Draft, text_of_parts
from roofline_mcp.wire.sse import Stream

REASONING_FIELDS = ("reasoning_content", "reasoning")
# Bounds the work of asking, at each delta, whether a call's arguments are whole.
_MOST_PIECES_TO_JOIN = 2000
_LONGEST_READING_MS = 1e9


def read_whole(body: dict[str, Any], draft: Draft) -> None:
    choice = _first_choice(body)
    message = choice.get("message")
    if not isinstance(message, dict):
        draft.defects.add(Defect.NOT_A_REPLY)
        return
    _read_text(message, draft)
    for item in _call_items(message, draft):
        function = as_dict(item.get("function"))
        call = draft.new_call(item.get("id"), function.get("name"))
        call.pieces.append(draft.arguments_text(function.get("arguments")))
        if item.get("type") != "function":
            draft.defects.add(Defect.TYPE_MISSING)
    draft.finish = as_text(choice.get("finish_reason")) or None
    if draft.finish is None:
        draft.defects.add(Defect.FINISH_MISSING)
    _read_usage(body, draft)


def read_events(stream: Stream, draft: Draft) -> None:
    by_index: dict[int | None, CallDraft] = {}
    for event in stream.events:
        choice = _first_choice(event)
        delta = as_dict(choice.get("delta"))
        _read_text(delta, draft)
        for item in _call_items(delta, draft):
            if draft.finish:
                draft.defects.add(Defect.EVENT_OUT_OF_ORDER)
            _read_call_delta(item, by_index, draft)
        draft.finish = as_text(choice.get("finish_reason")) or draft.finish
        _read_usage(event, draft)
    draft.finished = draft.finish is not None or stream.has_end_mark
    if draft.finished and draft.finish is None:
        draft.defects.add(Defect.FINISH_MISSING)
    if draft.finished and not stream.has_end_mark:
        draft.defects.add(Defect.END_MARK_MISSING)


def _first_choice(body: dict[str, Any]) -> dict[str, Any]:
    return next((choice for choice in as_dicts(body.get("choices")) if not choice.get("index")), {})


def _read_usage(body: dict[str, Any], draft: Draft) -> None:
    usage = as_dict(body.get("usage"))
    thought = at(usage, "completion_tokens_details", "reasoning_tokens") or usage.get("reasoning_tokens")
    draft.count(usage.get("prompt_tokens"), usage.get("completion_tokens"), thought)
    draft.count_cached(at(usage, "prompt_tokens_details", "cached_tokens"))
    # llama-server adds these to a stream whether or not usage was asked for.
    timings = as_dict(body.get("timings"))
    cached, read = as_count(timings.get("cache_n")), as_count(timings.get("prompt_n"))
    if cached is not None and read is not None:
        draft.count(draft.prompt_tokens or cached + read, draft.output_tokens or timings.get("predicted_n"))
        draft.count_cached(cached)
    if isinstance(milliseconds := timings.get("prompt_ms"), int | float) and 0 <= milliseconds < _LONGEST_READING_MS:
        draft.reading_s = milliseconds / 1000


def _read_text(message: dict[str, Any], draft: Draft) -> None:
    draft.content.append(text_of_parts(message.get("content")))
    draft.reasoning += [text_of_parts(part.get("thinking")) for part in as_dicts(message.get("content"))]
    # Some releases fill both fields with the same text.
    name = next((name for name in REASONING_FIELDS if as_text(message.get(name))), None)
    if name:
        draft.reasoning.append(message[name])
        draft.reasoning_field = name


def _call_items(message: dict[str, Any], draft: Draft) -> list[dict[str, Any]]:
    items = as_dicts(message.get("tool_calls"))
    if not items and any(as_dict(message.get("function_call")).values()):
        draft.defects.add(Defect.LEGACY_CALL)
        return [{"index": 0, "type": "function", "function": message["function_call"]}]
    return items


def _read_call_delta(item: dict[str, Any], by_index: dict[int | None, CallDraft], draft: Draft) -> None:
    function = as_dict(item.get("function"))
    index, call_id, name = as_count(item.get("index")), as_text(item.get("id")), as_text(function.get("name"))
    piece = draft.arguments_text(function.get("arguments"))
    if index is None:
        draft.defects.add(Defect.INDEX_MISSING)
    call = by_index.get(index)
    if call is None and draft.calls and not name and call_id in ("", draft.calls[-1].id) and piece:
        draft.defects.add(Defect.INDEX_MISSING if None in (index, *by_index) else Defect.INDEX_CHANGED)
        call = draft.calls[-1]
    if call is None or _starts_another(call, call_id, name, piece):
        if call is not None and index is not None:
            draft.defects.add(Defect.INDEX_REPEATED)
        if item.get("type") != "function":
            draft.defects.add(Defect.TYPE_MISSING)
        call = by_index[index] = draft.new_call()
    if call_id and call.id and call_id != call.id:
        draft.defects.add(Defect.ID_CHANGED)
    call.id = call.id or call_id
    if name and name == call.name:
        draft.defects.add(Defect.NAME_REPEATED)
    else:
        call.name += name
    call.pieces.append(piece)


def _starts_another(call: CallDraft, call_id: str, name: str, piece: str) -> bool:
    """Whether a delta that has the index of `call` is really the start of the next call."""
    if not (name and call.name) or len(call.pieces) > _MOST_PIECES_TO_JOIN:
        return False
    has_new_id = bool(call_id) and call_id != call.id
    is_whole = isinstance(parse_json("".join(call.pieces)), dict)
    if name != call.name:
        return has_new_id or is_whole
    return is_whole and (has_new_id or (not call_id and piece.startswith("{")))
