"""The stack that a report speaks of: from the hints given with it, and failing those from its own text."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

from roofline_mcp.catalog import programs
from roofline_mcp.catalog.clients import known_clients
from roofline_mcp.catalog.engines import (
    engines_by_rank,
    known_engine,
    known_engines,
    known_front_ends,
    python_engines,
    title_of,
)
from roofline_mcp.catalog.families import family_for_name
from roofline_mcp.catalog.location import read_resource
from roofline_mcp.catalog.programs import ANY_AGENT
from roofline_mcp.catalog.registry import every_name
from roofline_mcp.diagnosis.described.releases import find_releases, newest
from roofline_mcp.diagnosis.described.signs import marked_facts
from roofline_mcp.engines.arguments import EngineCommand
from roofline_mcp.engines.server import ServerFacts
from roofline_mcp.engines.workers import foreign_parsers_in
from roofline_mcp.launch.definition import read_command_line
from roofline_mcp.models.detect import detect_name
from roofline_mcp.observations import Facts
from roofline_mcp.recording.recording import Stack
from roofline_mcp.sources.paste.lines import WIDE
from roofline_mcp.vocabulary import Engine, FrontEndName, Kind

_LONGEST_HINT = 300
_LONGEST_COMMAND = 8000
_MOST_NAMES_TRIED = 40
# Wide text that stands between spaces is the sentence going on, and no part of a path.
_ARGUMENTS = rf"(?=(?:[^\s`]{{1,200}} {{1,8}})?[-\\])(?:\\\n|(?![,;.]? {WIDE}|[,;.] [^-])[^\n`]){{1,8000}}"
_VERSION = re.compile(r"[ /@:=-]v?(\d{1,4}(?:\.\d{1,4}){1,3})")
_NAME = re.compile(r"(?<![\w/.:-])[A-Za-z/][\w./:-]{2,120}")
_NAMED_MODEL = re.compile(r"""\bmodel(?:_path|_tag)?["']?[:=] ?["']([^"'\s]{3,200})["']""")
_FLAG_NAMES: dict[Kind, str] = {"tool": "(?:tool[-_ ]call|enforce|--tool)", "reasoning": "reasoning"}
_WORKS_ELSEWHERE = re.compile(
    r"\b(?:it|this|same \w{1,12}) (?:works|worked|is fine)(?: fine| well)? (?:with|on|in|under) [a-z.-]{2,20}+"
    r"(?! (?:direct|itself|alone|v?\d|b\d))"
)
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
    typed_engine, version, model, typed_client = (
        (hint or "")[:_LONGEST_HINT] for hint in (hints.engine, hints.engine_version, hints.model, hints.client)
    )
    typed_command = (hints.command or "")[:_LONGEST_COMMAND]
    command = read_command_line(typed_command) or _command_in(text)
    engine, other_engine = _engine_meant(typed_engine, command, f"{version} {typed_command}", text)
    if command and command.engine != engine:
        command = None
    model = model or (command and command.model) or _model_in(text) or ""
    if engine and (setting := foreign_parsers_in(engine, f"{typed_command}\n{text}")):
        # Neither its own flags nor the other engine's whole command would be right there.
        other_engine = f"{title_of(engine)}'s front end with `{setting}`"
        engine = command = None
    client, other_client = _client_meant(typed_client, text)
    facts = None if command and command.tool_parser else _parsers_in(f"{typed_command}\n{text}", engine)
    if front_end := _front_end_in(f"{typed_engine}\n{typed_command}\n{text}", engine):
        facts = _behind(front_end, facts or ServerFacts())
    stack = Stack(
        engine=engine,
        other_engine=other_engine,
        model=model or None,
        command=command,
        facts=facts,
        detection=detect_name(model) if model else None,
        client=client,
        other_client=other_client,
        proxy=proxy_in(f"{typed_client} {typed_engine}") or proxy_in(text),
    )
    # Of two releases in a report, the earlier is there for comparison.
    mentions = find_releases(text, stack)
    typed_client_version = _VERSION.search(typed_client) if client or other_client else None
    return replace(
        stack,
        engine_version=version or (command and command.version) or newest(mentions, "engine"),
        client_version=typed_client_version[1] if typed_client_version else newest(mentions, "client"),
        proxy_version=newest(mentions, "proxy"),
    )


def hinted_facts(hints: Hints, text: str) -> Facts:
    """What the hints show that a stack has no place for."""
    facts = marked_facts(f"{(hints.command or '')[:_LONGEST_COMMAND]}\n{text}")
    typed_client = (hints.client or "")[:_LONGEST_HINT]
    if programs.is_a_name(typed_client) and not programs.is_a_client(typed_client):
        facts["no_client"] = "The request was sent by hand."
    return facts


def _engine_meant(
    typed: str, command: EngineCommand | None, other_hints: str, text: str
) -> tuple[Engine | None, str | None]:
    """One of our engines, or else the title of another. An engine that was typed wins over all that is mentioned."""
    if other := programs.typed_as("engines", typed):
        return None, other.title
    if engine := _first_engine_in(typed)[0] or (command.engine if command else None):
        return engine, None
    if any(hinted := _first_engine_in(other_hints)):
        return hinted
    if programs.is_a_name(typed) and not proxy_in(typed):
        return None, programs.harmless_title(typed)
    return _first_engine_in(text)


def _first_engine_in(text: str) -> tuple[Engine | None, str | None]:
    """An engine that a report is about comes before any that it is compared with."""
    lowered = _WORKS_ELSEWHERE.sub(" ", text.lower())
    other, found = programs.first_mentioned("engines", lowered)
    # These are built on others, or have their flags, so the signs of those that follow say nothing.
    mentions: list[tuple[int, Engine | None, str | None]] = [(found, None, other.title)] if other else []
    for engine in known_engines():
        if engine.wins_if_first and (mention := re.search(engine.mentioned_as, lowered)):
            mentions.append((mention.start(), engine.name, None))
    if mentions:
        start, name, title = min(mentions, key=lambda mention: mention[0])
        if not engine_in(lowered[:start]):
            return name, title
    return engine_in(lowered), None


def _client_meant(typed: str, text: str) -> tuple[str | None, str | None]:
    """A client's name in our files, and the title of one that has no file."""
    if own := _own_client_in(typed):
        return own, None
    other = programs.typed_as("clients", typed)
    if not other and programs.is_a_client(typed) and not (proxy_in(typed) or engine_in(typed)):
        return None if programs.is_like("library_name", typed) else ANY_AGENT, programs.harmless_title(typed)
    if not other and (own := _own_client_in(text)):
        return own, None
    if other := other or programs.first_mentioned("clients", text.lower())[0]:
        return ANY_AGENT if other.is_agent else None, other.title
    return ANY_AGENT if programs.is_like("agent_in_a_report", text) else None, None


def _command_in(text: str) -> EngineCommand | None:
    starts = ["docker run"]
    for syntax in (server.command for server in (*known_engines(), *known_front_ends())):
        starts += [f"{re.escape(program)} serve" for program in syntax.serving_programs]
        starts += map(re.escape, syntax.subcommands)
        starts += [re.escape(module) for module in syntax.modules if module in syntax.start[:1]]
        starts += [f"python3? -m {re.escape(module)}" for module in syntax.modules]
        starts += [f"(?:{syntax.program})"] if syntax.program else []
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
    option = known_engine(engine).options.get(f"{kind}_parser") if engine else None
    keys = option.key[-1:] if option else ()
    for flag in _look_alikes(kind, engine) if engine else ():
        text = text.replace(flag, " ")
    flag = f"(?:{'|'.join((f'{_FLAG_NAMES[kind]}[-_ ]parser', *keys))})"
    refusals = (
        rf"{flag}(?:: (?:invalid choice: )?'?| ')({_TYPED_NAME})(?:'| \(| was removed)",
        rf"unsupported {flag}: ({_TYPED_NAME})",
        rf"{kind} parser [`']({_TYPED_NAME})[`'] (?:is not registered|not found)",
        rf"{flag}'?: '({_TYPED_NAME})' is not one of",
        rf"{kind} parser ({_TYPED_NAME}) is not in",
        rf"(?:unrecognized|unknown) {kind}.format[a-z ]{{1,12}}: ({_TYPED_NAME})",
    )
    for refusal in refusals:
        if refused := re.search(refusal, text, re.I):
            return refused[1]
    in_a_sentence = "(?:tool[- ](?:call(?:ing)? )?)?" if kind == "tool" else "reasoning "
    mentions = re.finditer(
        rf"""{flag}["'`]?(?: is| set to)?[ =:]{{1,3}}["'`]?({_TYPED_NAME})"""
        rf"""|\b({_TYPED_NAME})`? {in_a_sentence}parser\b""",
        text,
    )
    known = _parser_names(kind, engine) - {"auto", "json"}
    return next((name for found in mentions if (name := found[1] or found[2]) in known), None)


def _look_alikes(kind: Kind, engine: Engine) -> list[str]:
    """Flags that name such a parser elsewhere, and that have another job or none in this engine."""
    others = (option for option in known_engine(engine).options.values() if option.name != f"{kind}_parser")
    return [flag for each in others for flag in each.spellings if re.fullmatch(f"--{_FLAG_NAMES[kind]}-parser", flag)]


def _parser_names(kind: Kind, engine: Engine | None) -> frozenset[str]:
    return frozenset[str]().union(*(every_name(each, kind) for each in ([engine] if engine else python_engines())))


def engine_in(text: str) -> Engine | None:
    lowered = text.lower()
    # Only a front end that is a server in its own right has messages that give its engine away.
    by_rank = (*engines_by_rank(), *(known for known in known_front_ends() if known.identity.owned_by))
    return next((engine.name for engine in by_rank if re.search(engine.mentioned_as, lowered)), None)


def _front_end_in(text: str, engine: Engine | None) -> FrontEndName | None:
    """Of two that are mentioned, the one that is a special case of the other."""
    lowered = text.lower()
    mentioned = (known.front_end for known in known_front_ends() if re.search(known.mentioned_as, lowered))
    fitting = [front_end for front_end in mentioned if front_end and front_end.engine == engine]
    return max(fitting, key=lambda front_end: bool(front_end.like)).name if fitting else None


def _behind(front_end: FrontEndName, facts: ServerFacts) -> ServerFacts:
    """A list of arguments that names no parser does not show that a front end has chosen none."""
    if known_engine(front_end).parsers.is_auto_by_default:
        has_tool, has_reasoning = facts.has_tool_parser or None, facts.has_reasoning_parser or None
        facts = replace(facts, has_tool_parser=has_tool, has_reasoning_parser=has_reasoning)
    return replace(facts, front_end=front_end)


def _own_client_in(text: str) -> str | None:
    return _first_match({client.name: client.mentioned_as for client in known_clients().values()}, text)


def proxy_in(text: str) -> str | None:
    return _first_match(read_resource("diagnosis/programs")["proxies"], text)


def _first_match(patterns: Mapping[str, str | None], text: str) -> str | None:
    lowered = text.lower()
    return next((name for name, pattern in patterns.items() if pattern and re.search(pattern, lowered)), None)
