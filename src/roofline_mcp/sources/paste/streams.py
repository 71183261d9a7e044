"""The streams among a paste's objects: whole transcripts, a few events, or bare pieces of a call."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from roofline_mcp.json_values import Json, as_dict, as_dicts, as_text
from roofline_mcp.recording.turn import Turn
from roofline_mcp.sources.paste.messages import EVENT_TYPES, as_call, is_event, pasted_turn

_MOST_STREAMS = 4
_OPENING_EVENTS = ("content_block_start", "response.created")
_LAST_EVENTS = ("message_stop", "response.completed", "response.incomplete", "response.failed")


def is_call_piece(value: Json) -> bool:
    """A piece of a streamed call, without the chunk that it came in."""
    return ("index" in value and "function" in value) or ("name" in value and isinstance(value.get("arguments"), str))


def are_kept_apart(values: Sequence[Json]) -> bool:
    """Whether nameless pieces each have an id and no index: no server streams that, so a client has recorded it."""
    nameless = [value for value in values if is_call_piece(value) and "index" not in value and not value["name"]]
    return len({as_text(piece.get("call_id") or piece.get("id")) for piece in nameless} - {""}) > 1


def streams(values: Sequence[Json], request: Json | None) -> Iterator[Turn]:
    """A turn for each stream, with a start and an end made up where they are left out."""
    events = [value for value in values if is_event(value)] or _chunks_of_pieces(values)
    for stream in _split(events)[-_MOST_STREAMS:]:
        kinds = {as_text(event.get("type")) for event in stream}
        if not as_text(stream[0].get("type")).startswith(EVENT_TYPES):
            chunks = [event if "choices" in event else {"choices": [event]} for event in stream]
            completed = [*_made_up_start(chunks), *chunks, *_made_up_end(chunks)]
            is_excerpt = len(completed) > len(chunks)
        elif kinds.isdisjoint(_OPENING_EVENTS):
            continue
        else:
            is_excerpt = kinds.isdisjoint(_LAST_EVENTS)
            completed = [*stream, *_made_up_stop(stream)] if is_excerpt else stream
        yield replace(pasted_turn(completed, request, streamed=True), is_excerpt=is_excerpt)


def _chunks_of_pieces(values: Sequence[Json]) -> list[Json]:
    pieces = [value for value in values if is_call_piece(value)]
    texts = (as_text(as_dict(piece.get("function", piece)).get("arguments")) for piece in pieces)
    # Whole calls under different indexes, or none, are a list of calls and not the pieces of one.
    indexes = [str(piece.get("index", number)) for number, piece in enumerate(pieces)]
    is_list = len(set(indexes)) == len(pieces) and all(text.startswith("{") and text.endswith("}") for text in texts)
    if len(pieces) < 2 or is_list or are_kept_apart(pieces):
        return []
    return list(map(_chunk_of, pieces))


def _split(events: Sequence[Json]) -> list[list[Json]]:
    """Captures that stand side by side differ in their API, or one has finished before the next starts."""
    found: dict[tuple[str, int], list[Json]] = {}
    finished = 0
    for event in events:
        kind = as_text(event.get("type"))
        api = "responses" if kind.startswith("response.") else "messages" if kind.startswith(EVENT_TYPES) else "chat"
        is_usage = event.get("choices") == []
        found.setdefault((api, finished - is_usage), []).append(event)
        finished += bool(_finish_reason(event)) or kind in _LAST_EVENTS
    return [stream for stream in found.values() if stream[0].get("choices") != []]


def _finish_reason(chunk: Json) -> str:
    return "".join(as_text(choice.get("finish_reason")) for choice in as_dicts(chunk.get("choices")))


def _call_pieces(chunks: list[Json]) -> list[Json]:
    deltas = (as_dict(choice.get("delta")) for chunk in chunks for choice in as_dicts(chunk["choices"]))
    return [piece for delta in deltas for piece in as_dicts(delta.get("tool_calls"))]


def _made_up_start(chunks: list[Json]) -> list[Json]:
    """The delta that opens a call, unless the paste has the stream's first chunk, which names the role."""
    pieces = _call_pieces(chunks)
    has_start = any(as_dict(choice.get("delta")).get("role") for choice in as_dicts(chunks[0]["choices"]))
    if has_start or (pieces and pieces[0].get("id")):
        return []
    if not pieces and "tool_calls" not in map(_finish_reason, chunks):
        return []
    first = pieces[0] if pieces else {}
    name = "" if as_dict(first.get("function")).get("name") else "tool"
    return [_chunk_of({"index": first.get("index", 0), "id": "call_0", "function": {"name": name}})]


def _made_up_end(chunks: list[Json]) -> list[Json]:
    finish = "tool_calls" if _call_pieces(chunks) else "stop"
    return [] if any(map(_finish_reason, chunks)) else [{"choices": [{"delta": {}, "finish_reason": finish}]}]


def _made_up_stop(events: list[Json]) -> list[Json]:
    """The end of a Messages stream that has already given its reason for stopping."""
    if not any(event.get("type") == "message_delta" for event in events):
        return []
    return [
        *({"type": "content_block_stop", "index": event.get("index")} for event in events),
        {"type": "message_stop"},
    ]


def _chunk_of(piece: Json) -> Json:
    return {"choices": [{"delta": {"tool_calls": [as_call(piece)]}}]}
