"""Qwen Code: a file of JSON lines for each session and each subagent.

The session's file has an event for each request, its subagents' too. Only a reply that was kept has a message.
"""

import math
import re
from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path

from roofline_mcp.json_values import Json, as_dict, as_dicts, as_text, at, text_at
from roofline_mcp.sources.transcripts.failures import fail
from roofline_mcp.sources.transcripts.records import first_with, seconds_of, time_of
from roofline_mcp.sources.transcripts.threads import Thread, Threads, TurnDraft
from roofline_mcp.sources.transcripts.transcript import client_home, dashed, files_within, spellings

_OPENING_MEMBERS = ["uuid", "parentUuid", "sessionId", "timestamp", "type"]
_REQUEST_EVENTS = ("qwen-code.api_response", "qwen-code.api_error")
# In the id of a prompt that the user gave.
_OF_THE_CHAT = "########"
_COMPLAINT = re.compile(r'params(?:/\S+)? must |Tool "[^\n]*" not found')
_NO_CONTENT = "(empty content)"
_NO_FINISH = "Qwen Code does not write down why a reply ended, and closes broken arguments before it writes them down."
_COUNTS_OF_AN_EVENT = ("input_token_count", "output_token_count", "cached_content_token_count", "thoughts_token_count")
_COUNTS_OF_A_REPLY = ("promptTokenCount", "candidatesTokenCount", "cachedContentTokenCount", "thoughtsTokenCount")


def recognises(record: Json) -> bool:
    has_parts = isinstance(at(record, "message", "parts"), list) or "systemPayload" in record
    # The order tells a record whose message is too long to be seen.
    return set(_OPENING_MEMBERS) <= record.keys() and (has_parts or list(record)[:5] == _OPENING_MEMBERS)


def files_of(folder: Path) -> Iterator[Path]:
    names = spellings(folder)
    root = client_home("QWEN_RUNTIME_DIR", str(client_home("QWEN_HOME", "~/.qwen"))) / "projects"
    for path in files_within(root, [f"{dashed(name)}/chats/*.jsonl" for name in names]):
        if text_at(first_with(path, "cwd"), "cwd") in names:
            yield path


def subagent_files(path: Path) -> list[Path]:
    if path.parent.name != "chats":
        return []
    return list(files_within(path.parent.parent, [f"subagents/{dashed(path.stem)}/agent-*.jsonl"]))


def read(records: Iterable[Json], threads: Threads) -> None:
    threads.note_gap(_NO_FINISH)
    chat: _Chat | None = None
    for record in records:
        kind = record.get("type")
        if kind not in ("user", "assistant", "tool_result", "system"):
            threads.skipped += 1
            continue
        chat = chat or _Chat(threads, threads.named(text_at(record, "agentId") or "main"))
        chat.thread.now = time_of(record.get("timestamp")) or chat.thread.now
        if kind == "system":
            chat.system(as_text(record.get("subtype")), as_dict(record.get("systemPayload")))
        elif kind == "assistant":
            chat.assistant(record)
        else:
            chat.input(record)
    if chat:
        chat.catch_up(math.inf)


class _Chat:
    def __init__(self, threads: Threads, thread: Thread) -> None:
        self._threads, self.thread = threads, thread
        # A subagent's requests, known from its parent's file, that its own file has not come to yet.
        self._announced = deque(thread.turns)
        # The request whose message may come next, and the reply that a subagent's calls belong to.
        self._answered: TurnDraft | None = None
        self._replying: TurnDraft | None = None
        self._has_events = False
        self._ready_at = 0.0

    def system(self, kind: str, payload: Json) -> None:
        event = as_dict(payload.get("uiEvent"))
        if kind == "chat_compression":
            self._answered = None
            self.thread.compact()
        elif event.get("event.name") in _REQUEST_EVENTS:
            self._has_events = True
            self._request(event)

    def _request(self, event: Json) -> None:
        """It counts as a side request, such as for a summary, until its failure or its message shows otherwise."""
        agent = text_at(event, "subagent_id") or text_at(event, "subagent_name")
        thread = self._threads.named(agent) if agent else self.thread
        turn = thread.send(self.thread.now - (seconds_of(event.get("duration_ms")) or 0), is_side=True)
        turn.model, turn.ended_at = text_at(event, "model"), self.thread.now
        turn.first_output_s = seconds_of(event.get("ttft_ms"))
        turn.count(*map(event.get, _COUNTS_OF_AN_EVENT))
        turn.content = [as_text(event.get("response_text"))]
        has_failed = event["event.name"] == "qwen-code.api_error"
        if has_failed:
            fail(turn, as_text(event.get("error_message") or event.get("error")), event.get("status_code"))
        elif turn.is_empty and "ttft_ms" in event:
            # It had calls or thinking, which only its message can show.
            turn.ending = "abandoned"
        if not agent and _OF_THE_CHAT in as_text(event.get("prompt_id")):
            self._answered = None if has_failed else turn
            if has_failed or (turn.is_empty and turn.ending == "complete"):
                thread.adopt(turn)

    def assistant(self, record: Json) -> None:
        usage = as_dict(record.get("usageMetadata"))
        # A subagent's calls have a record each, after that of their reply.
        if not (self._replying and record.get("agentId") and not usage and "agentRound" not in record):
            self._replying = self._next_reply(has_usage=bool(usage))
        turn = self._replying
        turn.model, turn.ended_at = turn.model or text_at(record, "model"), turn.ended_at or self.thread.now
        turn.count(*map(usage.get, _COUNTS_OF_A_REPLY))
        for part in as_dicts(at(record, "message", "parts")):
            if call := as_dict(part.get("functionCall")):
                turn.add_call(call.get("name"), call.get("args"), call.get("id"))
            elif (text := as_text(part.get("text"))) != _NO_CONTENT:
                (turn.reasoning if part.get("thought") else turn.content).append(text)

    def _next_reply(self, *, has_usage: bool) -> TurnDraft:
        turn, self._answered = self._answered or self.catch_up(self.thread.now), None
        if turn and turn.ending in ("complete", "abandoned") and not turn.error:
            turn.content, turn.ending = [], "complete"
            self.thread.adopt(turn)
            return turn
        turn = self.thread.send(self._ready_at)
        if self._has_events and not has_usage:
            # What had come when the user interrupted gets a message, but no event.
            turn.ending = "abandoned"
        return turn

    def catch_up(self, until: float) -> TurnDraft | None:
        """The last of a subagent's requests that had ended by then."""
        turn = None
        while self._announced and (self._announced[0].ended_at or 0) <= until:
            turn = self._announced.popleft()
            self.thread.adopt(turn)
        return turn

    def input(self, record: Json) -> None:
        self._ready_at = self.thread.now
        if record["type"] == "user":
            self.thread.add_prompt()
        for part in as_dicts(at(record, "message", "parts")):
            if result := as_dict(part.get("functionResponse")):
                error = as_text(at(result, "response", "error"))
                text = error or as_text(at(result, "response", "output"))
                self.thread.add_result(result.get("id"), text, is_complaint=_is_complaint(error, record))


def _is_complaint(error: str, record: Json) -> bool:
    """A tool also calls its parameters invalid when it only dislikes a value. A subagent's record names no kind."""
    kind = at(record, "toolCallResult", "errorType")
    is_before_the_tool = kind in ("tool_not_registered", "invalid_tool_params") or (not kind and "agentId" in record)
    return kind == "output_truncated" or (is_before_the_tool and bool(_COMPLAINT.match(error)))
