"""Sending a pasted request to the server again, to see its fault first hand."""

import re
from functools import partial
from typing import Any

from roofline_mcp.backend.connection import Connection
from roofline_mcp.catalog.signatures import find_signatures
from roofline_mcp.engines.server import Server
from roofline_mcp.json_values import Json, as_dict, as_dicts, as_text
from roofline_mcp.recording.recording import Recording
from roofline_mcp.recording.turn import Turn
from roofline_mcp.sources.shrink import REQUEST_BUDGET, shrink, with_limit
from roofline_mcp.vocabulary import Api
from roofline_mcp.wire.pace import Limits
from roofline_mcp.wire.reply import ROUTES, SHUT_OUT_STATUSES
from roofline_mcp.wire.request import LIMIT_FIELDS, Request

_LIMITS = Limits(total_s=120)
_TOKENS_IF_UNSET = 2048
# No smaller request changes these.
_LASTING_STATUSES = (*SHUT_OUT_STATUSES, 429, 503)
_LASTING_CAUSES = {"context_too_small", "endpoint_wrong"}
# Other fields are sent only as numbers or booleans: a text could name an address, a key, a template or code to run.
_INERT_FIELDS = re.compile(
    "model|messages|input|system|instructions|tools|functions|tool_choice|function_call|response_format|text|stop"
    "|stop_sequences|stream_options|reasoning|reasoning_effort|thinking|output_config|context_management|include"
    "|chat_template_kwargs|prompt_cache_key|service_tier|truncation|user"
)
# They mean something in one mode only, or some servers refuse them in the other.
_OF_ONE_MODE = ("stream_options", "logprobs", "top_logprobs")
_MEDIA_PART = re.compile("image|audio|video|file|document")
# Tools that a server runs by itself.
_HOSTED_TOOL = re.compile("mcp|code_|web_|browser|container|computer|shell|bash")


async def replay(pasted: Request, connection: Connection) -> tuple[Recording, str]:
    """A recording of the request, and what was done in words. A refused one is shrunk; else it is sent both ways.

    Raises:
        Unreachable: no connection could be made.
    """
    server = connection.server
    request, note = prepare(pasted, server)
    first = await send_to_judge(server, pasted.api, request)
    if first.reply.status < 400:
        second = await send_to_judge(server, pasted.api, in_mode(request, streamed=not pasted.streamed))
        return Recording(connection.stack, [first, second]), f"Replayed the request whole and streamed.{note}"
    smallest, narrowed = await narrow_refusal(first, server)
    return Recording(
        connection.stack, [smallest or first]
    ), f"Replayed the request, and it was refused.{note}{narrowed}"


def prepare(request: Request, server: Server) -> tuple[Json, str]:
    """The body to send to this server, and a sentence on what it lacks, if anything.

    Raises:
        BadInput: its own model's name could make the server load that model.
    """
    if refusal := server.facts.why_no_model:
        raise refusal
    body = make_inert(request.body)
    note = " Media, hosted tools and unknown fields were left out." if body != request.body else ""
    return body | ({"model": server.facts.model} if server.facts.model else {}), note


def in_mode(request: Json, *, streamed: bool) -> Json:
    if bool(request.get("stream")) == streamed:
        return request
    return {name: value for name, value in request.items() if name not in _OF_ONE_MODE} | {"stream": streamed}


async def narrow_refusal(refused: Turn, server: Server) -> tuple[Turn | None, str]:
    """The smallest turn that is refused alike, and a sentence on that. None where no smaller one could differ."""
    known = {sighting.signature.rule.leading_cause for sighting in find_signatures(refused.reply.error or "")}
    if known & _LASTING_CAUSES or refused.reply.meant_status in _LASTING_STATUSES:
        return None, ""
    smallest, sent = await shrink(refused, partial(send_as_it_is, server, refused.request.api))
    ran_out = ", which is all that it may take" if sent == REQUEST_BUDGET else ""
    return smallest, f" Narrowed it down in {sent} requests{ran_out}."


def make_inert(request: Json) -> Json:
    """The request without anything that would make the server contact an address or run something."""
    inert = {
        name: _without_media(value) if name in ("messages", "input", "system") else value
        for name, value in request.items()
        if _INERT_FIELDS.fullmatch(name)
        or (isinstance(value, int | float) and name not in ("n", "best_of", "background"))
    }
    if isinstance(inert.get("tools"), list):
        inert["tools"] = [
            tool for tool in as_dicts(inert["tools"]) if not _HOSTED_TOOL.search(as_text(tool.get("type")))
        ]
    if "chat_template" in as_dict(inert.get("chat_template_kwargs")):
        del inert["chat_template_kwargs"]
    return inert


def _without_media(value: Any) -> Any:
    if isinstance(value, list):
        return [_without_media(item) for item in value]
    if not isinstance(value, dict):
        return value
    kind = as_text(value.get("type"))
    if _MEDIA_PART.search(kind) or _HOSTED_TOOL.search(kind) or any(name.endswith("_url") for name in value):
        return {"type": "input_text" if kind.startswith("input_") else "text", "text": "(left out)"}
    return {
        name: _without_media(item) if name in ("content", "output", "tools") else item for name, item in value.items()
    }


async def send_to_judge(
    server: Server, api: Api, request: Json, limits: Limits = _LIMITS, tokens_if_unset: int = _TOKENS_IF_UNSET
) -> Turn:
    """Send it with a limit and the fields that give the raw output. If it is refused so, send it as it is."""
    traced = server.raw_output_fields(streamed=bool(request.get("stream"))) if api == "chat" else {}
    limited = request if any(request.get(name) for name in LIMIT_FIELDS) else with_limit(request, tokens_if_unset)
    added = {name: value for name, value in (limited | traced).items() if request.get(name) != value}
    turn = await send_as_it_is(server, api, request | added, limits)
    # A stream may have begun with HTTP 200 before the refusal.
    if (added and turn.reply.status >= 400) or any(name in (turn.reply.error or "") for name in added):
        return await send_as_it_is(server, api, request, limits)
    if traced and turn.exchange and turn.exchange.ok:
        turn.raw_output = await server.raw_output(turn.exchange)
    return turn


async def send_as_it_is(server: Server, api: Api, request: Json, limits: Limits = _LIMITS) -> Turn:
    return Turn.of("replay", await server.http.exchange("POST", ROUTES[api], request, limits=limits))
