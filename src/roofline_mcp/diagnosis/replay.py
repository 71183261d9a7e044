"""Sending a pasted request to the server again, to see its fault first hand."""

import re
from dataclasses import dataclass, replace
from typing import Any

import anyio

from roofline_mcp.catalog.signatures import find_signatures
from roofline_mcp.diagnosis.paste.messages import api_of_request
from roofline_mcp.diagnosis.paste.replies import compare_modes
from roofline_mcp.diagnosis.scores import Facts
from roofline_mcp.diagnosis.shrink import shrink
from roofline_mcp.engines.server import Server
from roofline_mcp.json_values import Json, as_dict, as_dicts, as_text
from roofline_mcp.observations import Observation
from roofline_mcp.smoke.checks import observe_reply
from roofline_mcp.text import excerpt
from roofline_mcp.wire.client import Exchange
from roofline_mcp.wire.pace import Limits
from roofline_mcp.wire.read import read_reply
from roofline_mcp.wire.reply import ROUTES

REQUEST_BUDGET = 40

_SHRINKING_S = 180
_LIMITS = Limits(total_s=120)
# A request that is not refused needs to write nothing. 16 is the least that the Responses API takes.
_TOKENS_WHILE_SHRINKING = 16
_TOKENS_IF_UNSET = 2048
_LIMIT_FIELDS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
# Other fields are sent only as numbers or booleans: a text could name an address, a key, a template or code to run.
_INERT_FIELDS = re.compile(
    "model|messages|input|system|instructions|tools|functions|tool_choice|function_call|response_format|text|stop"
    "|stop_sequences|stream_options|reasoning|reasoning_effort|thinking|output_config|context_management|include"
    "|chat_template_kwargs|prompt_cache_key|service_tier|truncation|user"
)
_MEDIA_PART = re.compile("image|audio|video|file|document")
# Tools that a server runs by itself.
_HOSTED_TOOL = re.compile("mcp|code_|web_|browser|container|computer|shell|bash")


@dataclass(frozen=True)
class Replayed:
    observations: list[Observation]
    circumstances: Facts
    # What was done and seen.
    sentence: str

    @property
    def failed(self) -> bool:
        return any(seen.is_fault for seen in self.observations)


async def replay(pasted: Json, server: Server) -> Replayed:
    """A refused request is shrunk; a served one is sent both whole and streamed.

    Raises:
        Unreachable: no connection could be made.
    """
    request = make_inert(pasted)
    note = " Media, hosted tools and unknown fields were left out." if request != pasted else ""
    if request.get("model") not in server.facts.served_models and server.facts.model:
        request["model"] = server.facts.model
    if not any(field in request for field in _LIMIT_FIELDS):
        request = _with_limit(request, _TOKENS_IF_UNSET)
    route = ROUTES[api_of_request(pasted)]
    first, observations = await _observe(server, route, request)
    if first.status >= 400:
        observations, sentence = await _narrow(server, first, request, observations)
        return Replayed(observations, {}, sentence + note)
    other = {field: value for field, value in request.items() if field != "stream_options"}
    observations += (await _observe(server, route, {**other, "stream": not request.get("stream")}))[1]
    outcome = "the fault came back" if any(seen.is_fault for seen in observations) else "both replies were valid"
    return Replayed(
        observations, compare_modes(observations), f"Replayed the request whole and streamed: {outcome}.{note}"
    )


def make_inert(request: Json) -> Json:
    """The request without anything that would make the server contact an address or run something."""
    inert = {
        field: _without_media(value) if field in ("messages", "input", "system") else value
        for field, value in request.items()
        if _INERT_FIELDS.fullmatch(field)
        or (isinstance(value, int | float) and field not in ("n", "best_of", "background"))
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
    if _MEDIA_PART.search(kind) or _HOSTED_TOOL.search(kind) or any(field.endswith("_url") for field in value):
        return {"type": "input_text" if kind.startswith("input_") else "text", "text": "(left out)"}
    return {
        field: _without_media(item) if field in ("content", "output", "tools") else item
        for field, item in value.items()
    }


def _with_limit(request: Json, tokens: int) -> Json:
    usual = "max_tokens" if "messages" in request else "max_output_tokens"
    return {**request, **dict.fromkeys([field for field in _LIMIT_FIELDS if field in request] or [usual], tokens)}


async def _observe(server: Server, route: str, request: Json) -> tuple[Exchange, list[Observation]]:
    extra = server.raw_output_fields(streamed=bool(request.get("stream"))) if route == ROUTES["chat"] else {}
    exchange = await server.http.exchange("POST", route, {**request, **extra}, limits=_LIMITS)
    raw_output = await server.raw_output(exchange) if extra and exchange.ok else None
    return exchange, [replace(seen, probe="replay") for seen in observe_reply(exchange, raw_output=raw_output)]


async def _narrow(
    server: Server, refused: Exchange, request: Json, observations: list[Observation]
) -> tuple[list[Observation], str]:
    error = read_reply(refused).error or ""
    sentence = f"Replayed the request: HTTP {refused.status}, `{excerpt(error, 160)}`."
    known = {sighting.signature.rule.leading_cause for sighting in find_signatures(error)}
    if known & {"context_too_small", "endpoint_wrong"} or refused.status in (401, 403, 404, 429, 503):
        return observations, sentence
    deadline = anyio.current_time() + _SHRINKING_S

    async def is_refused_alike(candidate: Json) -> bool:
        if anyio.current_time() > deadline:
            return False
        exchange = await server.http.exchange("POST", refused.path, candidate, limits=_LIMITS)
        return exchange.status == refused.status and _gist(read_reply(exchange).error or "") == _gist(error)

    shrunk = await shrink(_with_limit(request, _TOKENS_WHILE_SHRINKING), is_refused_alike, REQUEST_BUDGET)
    found = Observation(shrunk.symptom, shrunk.sentence, error, status=refused.status, probe="replay")
    return [found], f"{sentence} Shrunk it in {shrunk.requests_sent} requests. {shrunk.sentence}"


def _gist(error: str) -> list[str]:
    """The start of a message, less the positions in it, which change as the request shrinks."""
    return re.findall(r"[a-z]+", error[:400].lower())[:8]
