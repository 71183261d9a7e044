"""OpenCode: messages with their parts, from its database or from what `opencode export` prints.

Each message of the assistant is one request. It holds the results of its own calls.
"""

import re
from collections.abc import Iterable

from roofline_mcp.json_values import Json, as_dict, as_dicts, as_text, at, count_at, text_at
from roofline_mcp.sources.transcripts.failures import end_early, fail
from roofline_mcp.sources.transcripts.records import seconds_of
from roofline_mcp.sources.transcripts.threads import Thread, Threads, TurnDraft

_EXPORT = re.compile(r'\s*(?:Exporting session: \w+\s*)?\{\s*"info":\s*\{\s*"id":\s*"ses_')
_FINISH = {"tool-calls": "tool_calls", "content-filter": "content_filter", "unknown": None, "other": None}
_IRRELEVANT_PARTS = ("step-start", "step-finish", "snapshot", "patch", "file", "agent", "subtask", "retry")
_UNPARSED = re.compile(r"JSON parsing failed: Text: (.*)\.\nError message: [^\n]*\Z", re.DOTALL)
_ON_THE_SCHEMA = re.compile(r"The \S+ tool was called with invalid arguments")
_NO_RETRIES = "OpenCode does not write down its retries or its request for a title, so they are not among the turns."


def is_export(head: str) -> bool:
    return bool(_EXPORT.match(head))


def read(messages: Iterable[Json], threads: Threads) -> None:
    """Each message has its `info` and its `parts`."""
    threads.note_gap(_NO_RETRIES)
    for message in messages:
        info, parts = as_dict(message.get("info")), as_dicts(message.get("parts"))
        if info.get("role") not in ("user", "assistant"):
            threads.skipped += 1
            continue
        thread = threads.named(text_at(info, "sessionID") or "main")
        thread.now = seconds_of(at(info, "time", "created")) or thread.now
        if info["role"] == "user":
            _read_prompt(parts, thread)
        elif not _is_the_clients_own(parts):
            threads.skipped += _read_reply(info, parts, thread)


def _is_the_clients_own(parts: list[Json]) -> bool:
    """A command or a subagent that the user started is written as a call, but in no step of the model's."""
    return bool(parts) and all(part.get("type") == "tool" for part in parts)


def _read_prompt(parts: list[Json], thread: Thread) -> None:
    last = thread.last
    is_overflow = any(part.get("type") == "compaction" and part.get("overflow") for part in parts)
    if is_overflow and last and last.is_empty and last.ending == "abandoned":
        # The server's own words are not kept.
        fail(last, "Prompt is too long", 400)
    thread.add_prompt()


def _read_reply(info: Json, parts: list[Json], thread: Thread) -> int:
    """Returns how many parts are of an unknown kind."""
    turn, unknown = thread.send(is_side=info.get("summary") is True), 0
    turn.model, turn.ended_at = text_at(info, "modelID"), seconds_of(at(info, "time", "completed"))
    for part in parts:
        kind = part.get("type")
        if kind in ("text", "reasoning"):
            (turn.content if kind == "text" else turn.reasoning).append(as_text(part.get("text")))
        elif kind == "tool":
            _read_call(part, turn, thread)
        else:
            unknown += kind not in _IRRELEVANT_PARTS
    _read_times(parts, turn)
    _read_ending(info, turn)
    if turn.is_side and info.get("finish"):
        thread.compact()
    return unknown


def _read_call(part: Json, turn: TurnDraft, thread: Thread) -> None:
    state, name = as_dict(part.get("state")), part.get("tool")
    arguments, error = state.get("input"), as_text(state.get("error"))
    is_complaint = name == "invalid" or bool(_ON_THE_SCHEMA.match(error))
    if name == "invalid":
        name, error = at(arguments, "tool"), as_text(at(arguments, "error"))
        unparsed = _UNPARSED.search(error)
        arguments = unparsed[1] if unparsed else ""
    turn.add_call(name, arguments, part.get("callID"))
    thread.add_result(part.get("callID"), error or as_text(state.get("output")), is_complaint=is_complaint)


def _read_times(parts: list[Json], turn: TurnDraft) -> None:
    """A message is completed only when its tools have run, so its last call's start is the end of the reply."""
    started = [seconds_of(at(part, "time", "start")) for part in parts]
    called = [seconds_of(at(part, "state", "time", "start")) for part in parts]
    if first := next(filter(None, started), None):
        turn.first_output_s = max(first - turn.sent_at, 0)
    turn.ended_at = max(filter(None, called), default=turn.ended_at)


def _read_ending(info: Json, turn: TurnDraft) -> None:
    def total(*paths: tuple[str, ...]) -> int:
        return sum(count_at(info, "tokens", *path) or 0 for path in paths)

    cached = ("cache", "read")
    turn.count(total(("input",), cached, ("cache", "write")), total(("output",), ("reasoning",)), total(cached))
    finish, kind, error = as_text(info.get("finish")), at(info, "error", "name"), as_dict(at(info, "error", "data"))
    turn.finish = _FINISH.get(finish, finish) or None
    if kind == "MessageOutputLengthError":
        turn.finish = "length"
    elif kind and kind != "MessageAbortedError":
        status = error.get("statusCode") or (400 if kind == "ContextOverflowError" else None)
        fail(turn, as_text(error.get("message")) or as_text(kind), None if status == 200 else status)
    elif not finish:
        end_early(turn, "abandoned")
