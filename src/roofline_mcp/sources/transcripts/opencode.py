"""OpenCode: messages with their parts, from its database or from what `opencode export` prints.

Each message of the assistant is one request. It holds the results of its own calls.
"""

import itertools
import re
from collections.abc import Iterable

from roofline_mcp.json_values import Json, as_dict, as_dicts, as_text, at, count_at, text_at
from roofline_mcp.sources.transcripts.failures import end_early, fail
from roofline_mcp.sources.transcripts.records import seconds_of
from roofline_mcp.sources.transcripts.threads import Thread, Threads, TurnDraft

_EXPORT = re.compile(r'(?:.*\n){0,6}\s*(?:Exporting session: \w+\s*)?\{\s*"info":\s*\{(?s:.{0,2000}?)"id":\s*"ses_')
_FINISH = {"tool-calls": "tool_calls", "content-filter": "content_filter", "unknown": None, "other": None}
_PARTS = (
    "text",
    "reasoning",
    "tool",
    "step-start",
    "step-finish",
    "snapshot",
    "patch",
    "file",
    "agent",
    "subtask",
    "retry",
)
_UNPARSED = re.compile(r"JSON parsing failed: Text: (.*)\.\nError message: [^\n]*\Z", re.DOTALL)
_ON_THE_SCHEMA = re.compile(r"The \S+ tool was called with invalid arguments")
_NO_RETRIES = "OpenCode does not write down its request for a title, or a try that failed before its stream began."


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
            threads.skipped += sum(part.get("type") not in _PARTS for part in parts)
            _read_reply(info, parts, thread)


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


def _read_reply(info: Json, parts: list[Json], thread: Thread) -> None:
    """Each stream that began starts a step, so every step but the last is a try that broke off."""
    starts = [place for place, part in enumerate(parts) if part.get("type") == "step-start"][1:]
    tries = []
    for start, end in itertools.pairwise([0, *starts, len(parts)]):
        step = parts[start:end]
        turn = thread.send(_first_output_at(step) if start else None, is_side=info.get("summary") is True)
        turn.model = text_at(info, "modelID")
        _read_step(step, turn, thread)
        if end < len(parts) and not any(part.get("type") == "step-finish" for part in step):
            end_early(turn, "dropped")
        tries.append(turn)
    # A message is completed only when its tools have run.
    turn.ended_at = turn.ended_at or seconds_of(at(info, "time", "completed"))
    _read_ending(info, turn)
    if turn.ending == "timed_out":
        for earlier in tries:
            end_early(earlier, "timed_out")
    if turn.is_side and info.get("finish"):
        thread.compact()


def _read_step(parts: list[Json], turn: TurnDraft, thread: Thread) -> None:
    for part in parts:
        kind = part.get("type")
        if kind in ("text", "reasoning"):
            (turn.content if kind == "text" else turn.reasoning).append(as_text(part.get("text")))
        elif kind == "tool":
            _read_call(part, turn, thread)
            turn.ended_at = seconds_of(at(part, "state", "time", "start"))
    if (first := _first_output_at(parts)) and first > turn.sent_at:
        turn.first_output_s = first - turn.sent_at


def _first_output_at(parts: list[Json]) -> float | None:
    return next(filter(None, (seconds_of(at(part, "time", "start")) for part in parts)), None)


def _read_call(part: Json, turn: TurnDraft, thread: Thread) -> None:
    state, name = as_dict(part.get("state")), part.get("tool")
    arguments, error = state.get("input"), as_text(state.get("error"))
    is_complaint = name == "invalid" or bool(_ON_THE_SCHEMA.match(error))
    if name == "invalid":
        name, error = at(arguments, "tool"), as_text(at(arguments, "error"))
        unparsed = _UNPARSED.search(error)
        arguments = unparsed[1] if unparsed else ""
    turn.add_call(name, arguments, part.get("callID"))
    if state.get("status") in ("completed", "error"):
        thread.add_result(part.get("callID"), error or as_text(state.get("output")), is_complaint=is_complaint)


def _read_ending(info: Json, turn: TurnDraft) -> None:
    def total(*paths: tuple[str, ...]) -> int:
        return sum(count_at(info, "tokens", *path) or 0 for path in paths)

    cached = ("cache", "read")
    thought = total(("reasoning",))
    turn.count(total(("input",), cached, ("cache", "write")), total(("output",)) + thought, total(cached), thought)
    finish, kind, error = as_text(info.get("finish")), at(info, "error", "name"), as_dict(at(info, "error", "data"))
    turn.finish = _FINISH.get(finish, finish) or None
    if kind == "MessageOutputLengthError":
        turn.finish = "length"
    elif kind and kind != "MessageAbortedError":
        status = error.get("statusCode") or (400 if kind == "ContextOverflowError" else None)
        fail(turn, as_text(error.get("message")) or as_text(kind), None if status == 200 else status)
    elif not finish:
        end_early(turn, "abandoned")
