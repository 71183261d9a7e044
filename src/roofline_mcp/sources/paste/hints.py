"""The stack that a report speaks of: from the hints given with it, and failing those from its own text."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import get_args

from roofline_mcp.catalog.clients import known_clients
from roofline_mcp.catalog.engines import engines_by_rank, known_engines, python_engines
from roofline_mcp.catalog.families import family_for_name
from roofline_mcp.catalog.location import read_resource
from roofline_mcp.catalog.registry import every_name
from roofline_mcp.engines.arguments import EngineCommand
from roofline_mcp.engines.server import ServerFacts
from roofline_mcp.launch.definition import read_command_line
from roofline_mcp.models.detect import detect_name
from roofline_mcp.recording.recording import Stack
from roofline_mcp.vocabulary import Engine, Kind

_LONGEST_HINT = 300
_LONGEST_COMMAND = 8000
_MOST_NAMES_TRIED = 40
_ARGUMENTS = r"(?=(?:[^\s`]{1,200} {1,8})?[-\\])(?:\\\n|[^\n`]){1,8000}"
_ANY_ENGINE = "|".join(map(re.escape, get_args(Engine)))
_VERSION = re.compile(
    rf"(?i)(?:{_ANY_ENGINE})(?:[ -](?:api server|llm engine|openai))?(?: version)?[ :=(-]{{1,3}}(v?\d\.\d[\w.]{{0,16}})"
)
_NAME = re.compile(r"(?<![\w/.:-])[A-Za-z/][\w./:-]{2,120}")
_NAMED_MODEL = re.compile(r"""\bmodel(?:_path|_tag)?["']?[:=] ?["']([^"'\s]{3,200})["']""")
_FLAG_NAMES: dict[Kind, str] = {"tool": "(?:tool[-_ ]call|enforce)", "reasoning": "reasoning"}
_TYPED_NAME = r"[\w.-]{1,39}\w"


@dataclass(frozen=True)
class Hints:
    """What was given beside a paste, as people type it. What cannot be understood is ignored."""

    engine: str | None = None
    engine_version: str | None = None
    model: str | None = None
    command: str | None = None
    client: str | None = None


def read_stack(hints: Hints, text: str) -> Stack:
    typed_engine, version, model, client = (
        (hint or "")[:_LONGEST_HINT] for hint in (hints.engine, hints.engine_version, hints.model, hints.client)
    )
    typed_command = (hints.command or "")[:_LONGEST_COMMAND]
    command = read_command_line(typed_command) or _command_in(text)
    engine = engine_in(typed_engine) or (command.engine if command else None) or engine_in(f"{version} {typed_command}")
    # An engine that was named and is not ours stays unknown, whatever the text mentions.
    if engine is None and not typed_engine:
        engine = engine_in(text)
    if command and command.engine != engine:
        command = None
    model = model or (command and command.model) or _model_in(text) or ""
    named_version = _VERSION.search(text)
    return Stack(
        engine=engine,
        engine_version=version or (command and command.version) or (named_version[1] if named_version else None),
        model=model or None,
        command=command,
        facts=None if command and command.tool_parser else _parsers_in(f"{typed_command}\n{text}", engine),
        detection=detect_name(model) if model else None,
        client=client_in(client) or client_in(text),
        proxy=proxy_in(f"{client} {typed_engine}") or proxy_in(text),
    )


def _command_in(text: str) -> EngineCommand | None:
    starts = ["docker run"]
    for syntax in (engine.command for engine in known_engines()):
        starts += [f"{re.escape(program)} serve" for program in syntax.serving_programs]
        starts += [f"python3? -m {re.escape(module)}" for module in syntax.modules]
        starts += [re.escape(syntax.start[0])] if syntax.program else []
    # A flag follows, at most one word later, so a sentence that only names the program is no command.
    found = re.search(rf"(?:{'|'.join(starts)}) {{1,8}}{_ARGUMENTS}", text)
    return read_command_line(found[0]) if found else None


def _model_in(text: str) -> str | None:
    """The first word that names a known family. Parsers are named after families too, and do not count."""
    parsers = _parser_names("tool", None) | _parser_names("reasoning", None)
    words = (word.rstrip(".:") for word in _NAME.findall(text))
    candidates = [word for word in words if any(map(str.isdigit, word)) and word not in parsers and ".py" not in word]
    names = list(dict.fromkeys((*_NAMED_MODEL.findall(text), *candidates)))
    return next((name for name in names[:_MOST_NAMES_TRIED] if family_for_name(name)), None)


def _parsers_in(text: str, engine: Engine | None) -> ServerFacts | None:
    """Parsers named outside a whole command: as a loose flag, in a log's list of arguments or in a sentence."""
    tool, reasoning = _parser_in("tool", text, engine), _parser_in("reasoning", text, engine)
    has_tool, has_reasoning = _is_set(tool, "tool_call_parser", text), _is_set(reasoning, "reasoning_parser", text)
    if has_tool is None and has_reasoning is None:
        return None
    return ServerFacts(
        has_tool_parser=has_tool, tool_parser=tool, has_reasoning_parser=has_reasoning, reasoning_parser=reasoning
    )


def _is_set(name: str | None, argument: str, text: str) -> bool | None:
    if name:
        return True
    lists_arguments = "non-default args:" in text
    return False if lists_arguments or re.search(rf"{argument}(?:=None|='')", text) else None


def _parser_in(kind: Kind, text: str, engine: Engine | None) -> str | None:
    flag = f"{_FLAG_NAMES[kind]}[-_ ]parser"
    if refused := re.search(
        rf"""{flag}(?:: (?:invalid choice: )?'?| ')({_TYPED_NAME})(?:'| \(| was removed)""", text, re.I
    ):
        return refused[1]
    in_a_sentence = "(?:tool[- ](?:call(?:ing)? )?)?" if kind == "tool" else "reasoning "
    mentions = re.finditer(
        rf"""{flag}["'`]?(?: is| set to)?[ =:]{{1,3}}["'`]?({_TYPED_NAME})"""
        rf"""|\b({_TYPED_NAME})`? {in_a_sentence}parser\b""",
        text,
    )
    known = _parser_names(kind, engine) - {"auto", "json"}
    return next((name for found in mentions if (name := found[1] or found[2]) in known), None)


def _parser_names(kind: Kind, engine: Engine | None) -> frozenset[str]:
    return frozenset[str]().union(*(every_name(each, kind) for each in ([engine] if engine else python_engines())))


def engine_in(text: str) -> Engine | None:
    lowered = text.lower()
    return next((engine.name for engine in engines_by_rank() if re.search(engine.mentioned_as, lowered)), None)


def client_in(text: str) -> str | None:
    own = {client.name: client.mentioned_as for client in known_clients().values() if client.mentioned_as}
    return _first_match(own | read_resource("diagnosis/programs")["clients"], text)


def proxy_in(text: str) -> str | None:
    return _first_match(read_resource("diagnosis/programs")["proxies"], text)


def _first_match(patterns: Mapping[str, str], text: str) -> str | None:
    lowered = text.lower()
    return next((name for name, pattern in patterns.items() if re.search(pattern, lowered)), None)
