"""From an HTTP exchange to a Reply."""

import re
from dataclasses import replace
from typing import Any

from roofline_mcp.json_values import Json, as_dict, as_text, at
from roofline_mcp.vocabulary import Api
from roofline_mcp.wire import chat, messages, responses
from roofline_mcp.wire.client import Exchange
from roofline_mcp.wire.reply import ROUTES, Defect, Draft, Reply, error_message, joined
from roofline_mcp.wire.sse import Stream, looks_like_stream, read_stream

_WHOLE_READERS = {"chat": chat.read_whole, "messages": messages.read_whole, "responses": responses.read_whole}
_STREAM_READERS = {"chat": chat.read_events, "messages": messages.read_events, "responses": responses.read_events}
# What a 404 says when the route or the model is missing.
_OF_AN_ADDRESS = re.compile(r"(?i)not.?found|exist|model|repo|snapshot|route|path|endpoint|url|post|404|/v1")
_LONGEST_ERROR_PAGE = 2000


def read_reply(exchange: Exchange) -> Reply:
    """Read any body at all: what is wrong with it goes into the reply's `error`, `finished` and `defects`.

    The route decides its API, and failing that the shape of the body.
    """
    text, request = exchange.text, exchange.request
    stream = read_stream(text) if looks_like_stream(text) else None
    body = {} if stream else as_dict(exchange.json())
    objects = stream.events if stream else [body]
    api = api_of_route(exchange.path) or _api_of_shape(objects)
    asked_for_stream = bool(at(request, "stream"))
    draft = Draft(error=next(filter(None, map(error_message, objects)), None))
    if exchange.status not in (0, 200):
        draft.error = draft.error or as_text(body.get("message")) or text[:_LONGEST_ERROR_PAGE].strip() or "(no body)"
    elif stream:
        _read_stream(exchange, api, stream, draft)
    elif draft.error is None and (body or (exchange.ending == "complete" and (text or not asked_for_stream))):
        draft.finished = True
        _WHOLE_READERS[api](body, draft)
        if asked_for_stream and Defect.NOT_A_REPLY not in draft.defects:
            draft.defects.add(Defect.NOT_STREAMED)
    if draft.finished:
        _note_encoding(exchange.body, draft)
    reply = _reply(draft, api, request, streamed=stream is not None or asked_for_stream)
    is_refusal = exchange.status == 404 and as_text(body.get("error")) and not _OF_AN_ADDRESS.search(reply.error or "")
    reply = replace(reply, is_refusal_as_404=True) if is_refusal else reply
    return replace(reply, status=exchange.status, ending=exchange.ending, size=len(exchange.body))


def read_objects(objects: list[Json], request: Json | None, *, streamed: bool) -> Reply:
    """A reply that is known only as objects: the events of a stream, or else one body."""
    api = _api_of_shape(objects)
    draft = Draft(error=next(filter(None, map(error_message, objects)), None))
    if streamed:
        _STREAM_READERS[api](Stream(objects, has_end_mark=True), draft)
    elif draft.error is None:
        draft.finished = True
        _WHOLE_READERS[api](objects[0], draft)
    return _reply(draft, api, request, streamed=streamed)


def _reply(draft: Draft, api: Api, request: Json | None, *, streamed: bool) -> Reply:
    if draft.finished:
        _note_call_defects(draft)
        # llama.cpp and Ollama call a response `completed` even when they cut it.
        if draft.output_tokens and draft.output_tokens == at(request, "max_output_tokens"):
            draft.finish = "length"
    return Reply(
        api=api,
        streamed=streamed,
        content=joined(draft.content),
        reasoning=joined(draft.reasoning),
        reasoning_field=draft.reasoning_field,
        calls=tuple(call.call() for call in draft.calls),
        finish=draft.finish,
        finished=draft.finished,
        prompt_tokens=draft.prompt_tokens,
        output_tokens=draft.output_tokens,
        thinking_tokens=draft.thinking_tokens,
        cached_tokens=draft.cached_tokens,
        reading_s=draft.reading_s,
        error=draft.error,
        defects=tuple(defect for defect in Defect if defect in draft.defects),
    )


def _read_stream(exchange: Exchange, api: Api, stream: Stream, draft: Draft) -> None:
    draft.defects |= stream.defects
    _STREAM_READERS[api](stream, draft)
    if isinstance(exchange.request, dict) and not exchange.request.get("stream"):
        draft.defects.add(Defect.STREAMED_UNASKED)
    # Clients wait for the end mark or for the connection to close, unless they are content with what they have.
    if Defect.END_MARK_MISSING in draft.defects and exchange.ending != "complete":
        draft.defects.remove(Defect.END_MARK_MISSING)
        draft.finished = exchange.ending == "abandoned"


def _note_call_defects(draft: Draft) -> None:
    ids = [call.id for call in draft.calls if call.id]
    if len(ids) < len(draft.calls) and Defect.LEGACY_CALL not in draft.defects:
        draft.defects.add(Defect.ID_MISSING)
    if len(set(ids)) < len(ids):
        draft.defects.add(Defect.ID_REPEATED)
    if not all(call.name for call in draft.calls):
        draft.defects.add(Defect.NAME_MISSING)


def _note_encoding(body: bytes, draft: Draft) -> None:
    try:
        body.decode()
    except UnicodeDecodeError:
        draft.defects.add(Defect.NOT_UTF8)


def api_of_route(path: str) -> Api | None:
    route = path.partition("?")[0].rstrip("/")
    return next((api for api, known in ROUTES.items() if route.endswith(known.removeprefix("/v1"))), None)


def _api_of_shape(objects: list[dict[str, Any]]) -> Api:
    for body in objects:
        kind = as_text(body.get("type"))
        if kind.startswith(("message", "content_block")) or ("stop_reason" in body and "content" in body):
            return "messages"
        if kind.startswith("response.") or body.get("object") == "response" or isinstance(body.get("output"), list):
            return "responses"
    return "chat"
