"""The report of a session's bad turn, with as little of the user's text as shows the fault, and a list of that."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from roofline_mcp import urls
from roofline_mcp.engines.flags import ParserSettings, flags_for
from roofline_mcp.engines.server import ServerFacts
from roofline_mcp.json_values import Json, as_dict, as_dicts, map_strings, parse_json, text_at
from roofline_mcp.recording.judgement import Check, Finding, Judgement
from roofline_mcp.recording.recording import Stack
from roofline_mcp.recording.report import Report
from roofline_mcp.recording.stored_turn import store_turn
from roofline_mcp.recording.turn import Turn
from roofline_mcp.state import new_id
from roofline_mcp.text import encodable, redact, redact_json
from roofline_mcp.wire.client import Exchange
from roofline_mcp.wire.reply import ROUTES
from roofline_mcp.wire.request import Request

SMALLEST = "The smallest request that fails"
_LONGEST_TEXT = 32_000
_LAST_ITEMS = 6
_CONVERSATION = ("messages", "input", "system", "instructions")
_SETTINGS = (
    "model",
    "tool_choice",
    "stream_options",
    "reasoning",
    "reasoning_effort",
    "thinking",
    "chat_template_kwargs",
)
# The strings of a conversation that give its shape, and none of its words.
_OF_THE_SHAPE = ("type", "role", "name", "id", "call_id", "tool_call_id", "tool_use_id")
# The fields in which a reply repeats its request, or gives the prompt as token ids.
_ECHOES = re.compile(
    r"instructions|tools|metadata|user|prompt_cache_key|safety_identifier|\w*token_ids|\w*logprobs|prompt_text|__verbose"
)
_EVENT = re.compile(r"(?m)^(data: ?)?(\{.*\})(?=\r?$)")


def make_session_report(
    stack: Stack, judgement: Judgement, findings: list[Finding], summary: str, turns: Mapping[str, Turn]
) -> Report:
    """`turns` are by their headings. Only the one under `SMALLEST` keeps the texts of its request."""
    # Where the server stands is nobody else's business.
    url = f"http://127.0.0.1:{urls.port(stack.url)}" if stack.url else "http://127.0.0.1:8000"
    shown = {name: _fit_to_show(turn, keeps_texts=name == SMALLEST) for name, turn in turns.items()}
    details = {name: " ".join(judgement.remarks.get(turn, ())) for name, turn in turns.items()}
    command = stack.command
    parsers = command and ParserSettings(command.tool_parser, command.reasoning_parser)
    report = Report(
        id=new_id("report"),
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        url=url,
        depth="session",
        client=stack.client,
        verdict=judgement.verdict,
        summary=summary,
        facts=_facts(stack),
        proxy=stack.proxy,
        checks=[Check(name=name, status="fail", detail=detail) for name, detail in details.items()],
        failure_rate=judgement.failure_rate,
        findings=findings,
        observations=[replace(seen, text=seen.text[:2000]) for seen in judgement.observations],
        circumstances=judgement.circumstances,
        exchanges=[],
        parser_flags=flags_for(command.front, parsers) if command and parsers else [],
        your_text=list(_your_text(shown, has_findings=bool(findings))),
    )
    stored = redact_json(report.model_dump())
    for name, turn in shown.items():
        fields = store_turn(turn, name, replace(stack, url=url), [details[name]], _LONGEST_TEXT)
        stored["exchanges"].append(fields | {"failed": True} | ({} if name == SMALLEST else {"curl": None}))
    home = re.compile(rf"{re.escape(str(Path.home()))}(?<!/)\b")
    return Report.model_validate(map_strings(stored, lambda text: encodable(home.sub("~", text))))


def _facts(stack: Stack) -> ServerFacts:
    told = replace(stack.facts or ServerFacts(), chat_template=None, launch_command=None, served_models=())
    return replace(told, engine=stack.engine, version=stack.engine_version, model=told.model or stack.model)


def _fit_to_show(turn: Turn, *, keeps_texts: bool) -> Turn:
    request = turn.request if keeps_texts else _abridged(turn)
    exchange = turn.exchange or Exchange("POST", ROUTES[turn.reply.api], status=turn.reply.status)
    reply = turn.reply
    said = "\n".join((reply.content, reply.reasoning, *(call.arguments for call in reply.calls)))
    # A stream can split a secret between two events, where no pattern finds it.
    body = "" if reply.streamed and redact(said) != said else _EVENT.sub(_without_echoes, exchange.text)
    exchange = replace(exchange, path=exchange.path.partition("?")[0], body=body.encode(errors="replace"))
    return replace(turn, request=request, exchange=exchange)


def _without_echoes(event: re.Match[str]) -> str:
    def cleaned(value: Any) -> Any:
        if isinstance(value, dict):
            return {
                name: item if name == "input" else cleaned(item)
                for name, item in value.items()
                if not _ECHOES.fullmatch(name)
            }
        return [cleaned(item) for item in value] if isinstance(value, list) else value

    value = parse_json(event[2])
    less = cleaned(value)
    return event[0] if less == value else f"{event[1] or ''}{json.dumps(less, ensure_ascii=False)}"


def _abridged(turn: Turn) -> Request:
    """The request's settings, the shape of its last messages, and the tools that the reply names."""
    body = turn.request.body
    kept: Json = {name: value for name, value in body.items() if name in _SETTINGS or isinstance(value, int | float)}
    for name in body.keys() & set(_CONVERSATION):
        kept[name] = _wordless(body[name][-_LAST_ITEMS:] if isinstance(body[name], list) else body[name])
    said = " ".join((turn.reply.content, turn.raw_output or "", *(call.name for call in turn.reply.calls)))
    words = set(re.findall(r"[\w-]+", said))
    if tools := [tool for tool in as_dicts(body.get("tools")) if _name_of(tool) in words]:
        kept["tools"] = [_undescribed(tool) for tool in tools]
    return Request(turn.request.api, kept)


def _wordless(value: Any, name: str = "") -> Any:
    if isinstance(value, dict):
        # A call's arguments may have any names.
        return {} if name == "input" else {key: _wordless(item, key) for key, item in value.items()}
    if isinstance(value, list):
        return [_wordless(item) for item in value]
    has_words = isinstance(value, str) and value and name not in _OF_THE_SHAPE
    return f"({len(value):,} characters left out)" if has_words else value


def _undescribed(value: Any) -> Any:
    if not isinstance(value, dict):
        return [_undescribed(item) for item in value] if isinstance(value, list) else value
    return {
        name: _undescribed(item)
        for name, item in value.items()
        if not (name == "description" and isinstance(item, str))
    }


def _name_of(tool: Json) -> str | None:
    return text_at(as_dict(tool.get("function")) or tool, "name")


def _your_text(shown: Mapping[str, Turn], *, has_findings: bool) -> Iterator[str]:
    turns: Sequence[Turn] = list(shown.values())
    if any(turn.reply.content or turn.reply.reasoning or turn.reply.calls or turn.raw_output for turn in turns):
        yield "What the model wrote in each reply that is shown, which may quote your code and its paths."
    if any(turn.reply.error for turn in turns):
        yield "The server's error, which may quote the request."
    if smallest := shown.get(SMALLEST):
        lengths = Counter[str]()
        for message in smallest.request.messages:
            lengths[message.role] += len(message.text + message.reasoning) + sum(
                len(call.arguments) for call in message.calls
            )
        parts = ", ".join(f"{length:,} characters of {role} messages" for role, length in lengths.items())
        yield f"In the smallest request: {parts or 'no message'}, and its tools with their descriptions."
    if any(turn.request.tools for turn in turns):
        yield "The names and schemas of the tools that are involved."
    if has_findings:
        yield "The short quotations in the findings."
