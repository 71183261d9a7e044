"""pi: a file of JSON lines for each session, or the events that `pi --mode json` prints.

Each message of the assistant is one request, the failed ones too. The entries form a tree: a user can go back.
"""

import glob
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from roofline_mcp import files
from roofline_mcp.clients.own_settings import json_settings, text_in
from roofline_mcp.json_values import Json, as_dict, as_dicts, as_text, count_at, text_at
from roofline_mcp.sources.transcripts.failures import end_early, fail
from roofline_mcp.sources.transcripts.records import first_with, seconds_of, time_of
from roofline_mcp.sources.transcripts.threads import Thread, Threads, TurnDraft
from roofline_mcp.sources.transcripts.transcript import client_home, files_within, spellings
from roofline_mcp.wire.reply import text_of_parts

_OF_A_HEADER = {"type", "version", "id", "timestamp", "cwd"}
_OF_AN_ENTRY = {"type", "id", "parentId", "timestamp"}
_SEPARATOR = re.compile(r"[/\\:]")
_NEW_STARTS = ("compaction", "branch_summary", "reset")
# Entries and events that tell nothing of a request.
_OF_NO_REQUEST = re.compile(
    r"session|session_info|usage|context_edit|custom|label|entry_appended|\w+_(?:change|changed|start|end|update)"
    r"|agent_settled|summarization_retry_\w+|extension_error"
)
_FINISH = {"stop": "stop", "length": "length", "toolUse": "tool_calls"}
_COMPLAINT = re.compile(
    r'Tool \S+ not found|(?:Validation failed|Invalid arguments) for tool "|Tool call "[^\n]*" was not executed'
)
# OpenClaw's words, and not the server's. It keeps nothing of such a call.
_CALL_THROWN_AWAY = re.compile(r"Provider (?:returned|completed) [\w ]*tool call")
_TIME_LIMIT = re.compile(r"(?i)timed? ?out")
_BEFORE_THE_ARGUMENTS = "\n\nReceived arguments:\n"


def recognises(record: Json) -> bool:
    is_header = record.get("type") == "session" and record.keys() >= _OF_A_HEADER
    return is_header or record.keys() >= _OF_AN_ENTRY


def files_of(folder: Path) -> Iterator[Path]:
    names, home = spellings(folder), client_home("PI_CODING_AGENT_DIR", "~/.pi/agent")
    by_folder = [f"--{glob.escape(_SEPARATOR.sub('-', name[1:]))}--/*.jsonl" for name in names]
    found = set(files_within(home / "sessions", by_folder))
    # The user may name one folder for the sessions of every project.
    if named := text_at(json_settings(text_in(home / "settings.json")), "sessionDir"):
        found.update(files_within(folder / files.expand_home(named), ["*.jsonl"]))
    found.update(files_within(client_home("PI_CODING_AGENT_SESSION_DIR", str(home / "sessions")), ["*.jsonl"]))
    return (path for path in found if text_at(first_with(path, "cwd"), "cwd") in names)


def read(records: Iterable[Json], threads: Threads) -> None:
    """A header after the first record starts a subagent's session."""
    conversation = _Conversation(threads.named("main"))
    for number, record in enumerate(records):
        if number and record.get("type") == "session":
            conversation = _Conversation(threads.named(str(number)))
        if not conversation.add(record):
            threads.skipped += 1


class _Conversation:
    """The entries of one session, in the order in which they were written."""

    def __init__(self, thread: Thread) -> None:
        self._thread = thread
        self._ids: set[str] = set()
        self._leaf: str | None = None
        self._tools: list[Json] | None = None

    def add(self, entry: Json) -> bool:
        """Whether the entry is of a known kind."""
        kind, thread = as_text(entry.get("type")), self._thread
        started_at, ended_at = thread.now, time_of(entry.get("timestamp"))
        thread.now = ended_at or thread.now
        self._follow(entry)
        if kind in ("message", "message_end"):
            self._message(as_dict(entry.get("message")), ended_at)
        elif kind == "custom_message":
            thread.add_prompt()
        elif kind in _NEW_STARTS:
            self._summary(entry, started_at)
        elif kind == "compaction_end" and entry.get("result"):
            self._summary(as_dict(entry["result"]), started_at)
        else:
            return bool(_OF_NO_REQUEST.fullmatch(kind))
        return True

    def _follow(self, entry: Json) -> None:
        """An entry that goes on from an earlier one than the last starts a conversation with a shorter prompt."""
        parent = text_at(entry, "parentId")
        if self._leaf and "parentId" in entry and parent != self._leaf and (parent is None or parent in self._ids):
            self._thread.compact()
        if "parentId" in entry and (own := text_at(entry, "id")):
            self._leaf = own
            self._ids.add(own)

    def _message(self, message: Json, ended_at: float | None) -> None:
        role, thread = message.get("role"), self._thread
        if role == "assistant":
            turn = thread.send(seconds_of(message.get("timestamp")))
            turn.tools, turn.ended_at = self._tools, ended_at
            _read_reply(message, turn)
        elif role == "toolResult":
            self._result(message)
        elif role == "system":
            self._change_tools(as_dicts(message.get("toolsAdded")), as_dicts(message.get("toolsRemoved")))
        elif not message.get("excludeFromContext"):
            thread.add_prompt()

    def _result(self, message: Json) -> None:
        thread, text, call_id = self._thread, text_of_parts(message.get("content")), message.get("toolCallId")
        # A command that fails may print such words too, but only a tool that ran has a duration.
        was_refused = message.get("isError") is True and "durationMs" not in message
        is_complaint = was_refused and bool(_COMPLAINT.match(text))
        last = thread.last
        if is_complaint and not (last and any(call.id == (call_id or None) for call in last.calls)):
            # Of a call to a tool that it lacks, OpenClaw keeps only the result.
            turn = thread.send()
            turn.model, turn.finish, turn.is_partial = last.model if last else None, "tool_calls", True
            turn.add_call(message.get("toolName"), None, call_id)
        thread.add_result(call_id, text, is_complaint=is_complaint)

    def _change_tools(self, added: list[Json], removed: list[Json]) -> None:
        if added or removed:
            gone = [tool.get("name") for tool in (*added, *removed)]
            kept = [tool for tool in self._tools or () if tool["function"].get("name") not in gone]
            self._tools = [*kept, *({"type": "function", "function": tool} for tool in added)]

    def _summary(self, entry: Json, started_at: float) -> None:
        if usage := as_dict(entry.get("usage")):
            turn = self._thread.send(started_at, is_side=True)
            turn.content, turn.finish = [as_text(entry.get("summary"))], "stop"
            _count(usage, turn)
        self._thread.compact()


def _read_reply(message: Json, turn: TurnDraft) -> None:
    turn.model = text_at(message, "model")
    for block in as_dicts(message.get("content")):
        kind = block.get("type")
        if kind == "text":
            turn.content.append(as_text(block.get("text")))
        elif kind == "thinking":
            turn.reasoning.append(as_text(block.get("thinking")))
        elif kind == "toolCall":
            # Arguments that are no JSON object are kept only in the error about them.
            unparsed = as_text(block.get("argumentsError")).partition(_BEFORE_THE_ARGUMENTS)[2]
            turn.add_call(block.get("name"), unparsed or block.get("arguments"), block.get("id"))
    _count(as_dict(message.get("usage")), turn)
    reason, error = as_text(message.get("stopReason")), as_text(message.get("errorMessage"))
    turn.finish = _FINISH.get(reason)
    if reason == "error" and _CALL_THROWN_AWAY.match(error):
        turn.finish, turn.client_error, turn.is_partial = "tool_calls", error, True
    elif reason == "error":
        fail(turn, error)
    elif reason == "aborted" and _TIME_LIMIT.search(error):
        # OpenClaw dates such a message by its end, so the wait is not known.
        turn.ended_at = None
        end_early(turn, "timed_out")
    elif reason == "aborted":
        end_early(turn, "abandoned")


def _count(usage: Json, turn: TurnDraft) -> None:
    """Its `input` leaves out the tokens that were read from a cache or written to one."""
    prompt_tokens = sum(count_at(usage, name) or 0 for name in ("input", "cacheRead", "cacheWrite"))
    turn.count(prompt_tokens, usage.get("output"), usage.get("cacheRead"), usage.get("reasoning"))
