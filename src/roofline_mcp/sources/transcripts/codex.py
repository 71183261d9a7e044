"""Codex: a rollout of JSON lines for each session and each subagent.

No record marks a request. A reply is the items between two inputs, and its usage follows it.
"""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from roofline_mcp.json_values import Json, as_dict, as_text, at, count_at, text_at
from roofline_mcp.sources.transcripts.failures import end_early, fail
from roofline_mcp.sources.transcripts.records import first_with, time_of
from roofline_mcp.sources.transcripts.threads import Threads, TurnDraft
from roofline_mcp.sources.transcripts.transcript import client_home, files_within, spellings
from roofline_mcp.wire.reply import free_form_call, text_of_parts, thinking_of_item

_ROLLOUTS = "*/*/*/rollout-*.jsonl"
_KINDS = ("session_meta", "response_item", "event_msg", "turn_context", "token_usage_record", "compacted")
_IRRELEVANT = ("world_state", "inter_agent_communication", "inter_agent_communication_metadata")
_IRRELEVANT_ITEMS = ("ghost_snapshot", "compaction", "compaction_summary", "context_compaction", "other")
# These start a result only when no tool ran: Codex puts a heading of its own above what a command prints.
_COMPLAINT = re.compile(r"failed to parse function arguments: [^\n]*|unsupported (?:custom tool )?call: [^\n]*")
_INCOMPLETE = re.compile(r"Incomplete response returned, reason: (\w+)")
_DISCONNECTED = "stream disconnected before completion: "
# For these, Codex has words of its own in place of the server's.
_STATUSES = {"internal_server_error": 500, "server_overloaded": 503, "unauthorized": 401, "bad_request": 400}
_ONLY_PRINTED = (
    "What `codex exec --json` prints shows no reply of the model, only errors. Its rollout in ~/.codex/sessions does."
)


def recognises(record: Json) -> bool:
    kind = record.get("type")
    return (kind in _KINDS and {"timestamp", "payload"} <= record.keys()) or (
        kind == "thread.started" and "thread_id" in record
    )


def files_of(folder: Path) -> Iterator[Path]:
    names = spellings(folder)
    for path in files_within(client_home("CODEX_HOME", "~/.codex") / "sessions", [_ROLLOUTS]):
        session = _session_in(path)
        if text_at(session, "cwd") in names and not _parent_of(session):
            yield path


def subagent_files(path: Path) -> list[Path]:
    """A rollout's name starts with its time, so a subagent's sorts after its parent's."""
    is_at_home = [folder.name for folder in path.parents][3:4] == ["sessions"]
    nearby = (
        files_within(path.parents[3], [_ROLLOUTS]) if is_at_home else files_within(path.parent, ["rollout-*.jsonl"])
    )
    family, found = {text_at(_session_in(path), "id")} - {None}, []
    for other in nearby:
        if other.name > path.name and _parent_of(session := _session_in(other)) in family:
            family.add(as_text(session.get("id")))
            found.append(other)
    return found


def _session_in(path: Path) -> Json:
    return as_dict(first_with(path, "payload").get("payload"))


def _parent_of(session: Json) -> str | None:
    spawned_by = text_at(session, "source", "subagent", "thread_spawn", "parent_thread_id")
    return text_at(session, "parent_thread_id") or spawned_by


def read(records: Iterable[Json], threads: Threads) -> None:
    rollout = None
    for record in records:
        kind, payload = as_text(record.get("type")), as_dict(record.get("payload"))
        rollout = rollout or _Rollout(threads, payload if kind == "session_meta" else {})
        rollout.thread.now = time_of(record.get("timestamp")) or rollout.thread.now
        if (count_at(record, "ordinal") or 0) < rollout.first_own_record:
            continue
        if kind in _HANDLERS:
            _HANDLERS[kind](rollout, payload)
        elif kind.startswith(("thread.", "turn.", "item.")) or kind == "error":
            threads.note_gap(_ONLY_PRINTED)
            rollout.error(as_dict(record.get("error")))
        else:
            threads.skipped += kind not in (*_KINDS, *_IRRELEVANT)
    if rollout:
        rollout.end()


class _Rollout:
    def __init__(self, threads: Threads, session: Json) -> None:
        self._threads, self.thread = threads, threads.named(text_at(session, "id") or "main")
        # A subagent's rollout may start with a copy of its parent's.
        self.first_own_record = count_at(session, "subagent_history_start_ordinal") or 0
        self._model: str | None = None
        # The reply whose items are coming, and the last one of this task that no `token_count` has followed.
        self._open: TurnDraft | None = None
        self._uncounted: TurnDraft | None = None
        self._last_of_task: TurnDraft | None = None
        # When the next request could first be sent, and when each try at it ended with nothing to show.
        self._ready_at = 0.0
        self._fruitless: list[float] = []
        self._total: object = None
        self._has_usage_records = self._has_failed = False
        self._early_usage: Json = {}

    def end(self) -> None:
        """A file that was cut may start or end inside a reply."""
        turns = self.thread.turns
        if turns and not turns[0].news:
            turns[0].is_partial = True
        if self._open and self._uncounted:
            self._open.is_partial = True

    def context(self, payload: Json) -> None:
        self._model = text_at(payload, "model") or self._model

    def item(self, item: Json) -> None:
        kind = as_text(item.get("type"))
        if kind == "message" and item.get("role") == "assistant":
            self._reply().content.append(text_of_parts(item.get("content")))
        elif kind == "reasoning":
            self._reply().reasoning.append(thinking_of_item(item))
        elif kind == "function_call":
            turn = self._reply()
            turn.add_call(item.get("name"), item.get("arguments"), item.get("call_id"), item.get("namespace"))
            turn.finish = "tool_calls"
        elif call := free_form_call(item):
            turn = self._reply()
            turn.calls.append(call)
            turn.finish = "tool_calls"
        elif kind.endswith("_output"):
            output = item.get("output")
            is_complaint = bool(_COMPLAINT.fullmatch(as_text(output)))
            self.thread.add_result(item.get("call_id"), _without_heading(output), is_complaint=is_complaint)
            self._get_ready()
        elif kind in ("message", "agent_message"):
            if text_of_parts(item.get("content")).startswith("<turn_aborted>"):
                self._interrupt()
            self.thread.add_prompt()
            self._get_ready()
        else:
            self._threads.skipped += kind not in _IRRELEVANT_ITEMS

    def usage(self, payload: Json) -> None:
        self._has_usage_records = True
        _count(self._reply(), as_dict(payload.get("usage")))
        self._get_ready()

    def event(self, event: Json) -> None:
        kind = event.get("type")
        if kind == "token_count":
            self._token_count(as_dict(event.get("info")))
        elif kind == "error":
            self.error(event)
        elif kind in ("task_started", "user_message"):
            self._has_failed = False
        elif kind == "turn_aborted":
            self._interrupt()
            self._end_task()
        elif kind in ("task_complete", "turn_complete"):
            self.error(as_dict(event.get("error")))
            if self._early_usage or self._lacks_a_reply(event):
                self._reply()
            self._end_task()

    def _lacks_a_reply(self, ending: Json) -> bool:
        """An empty reply leaves no record where the server gives no usage, but a task cannot end on an input."""
        news = self.thread.news
        is_due = bool(news) and (news[-1].role == "tool" or bool(self._fruitless))
        return is_due and not (self._has_failed or self._has_usage_records or ending.get("last_agent_message"))

    def compacted(self, payload: Json) -> None:
        last = self.thread.last
        if last and not last.calls and (summary := "".join(last.content).strip()):
            last.is_side = as_text(payload.get("message")).rstrip().endswith(summary)
        self.thread.compact()
        self._get_ready()

    def error(self, error: Json) -> None:
        words, info = as_text(error.get("message")), error.get("codex_error_info")
        if not words or self._has_failed:
            return
        self._has_failed = True
        if cut := _INCOMPLETE.search(words):
            turn = self._last_of_task or self._reply()
            turn.finish = "length" if cut[1] == "max_output_tokens" else cut[1]
            return
        status = _STATUSES.get(as_text(info)) or at(list(as_dict(info).values()), 0, "http_status_code")
        # Only a 400 is passed on as its bare body.
        status = status or (400 if words.startswith("{") else None)
        now, tries = self.thread.now, self._fruitless[:-1] if self._has_usage_records else []
        for ended_at in [*tries, now]:
            self.thread.now = ended_at
            fail(self._reply(), words.removeprefix(_DISCONNECTED), None if status == 200 else status)
            self._get_ready()

    def _token_count(self, info: Json) -> None:
        """One follows each try that got a stream. Older releases have the usage only here, even before its reply."""
        total, usage = at(info, "total_token_usage", "total_tokens"), as_dict(info.get("last_token_usage"))
        is_new, self._total = total != self._total and not self._has_usage_records, total
        if is_new and usage.get("input_tokens"):
            if self._uncounted:
                _count(self._uncounted, usage)
            else:
                self._early_usage = usage
        elif not self._uncounted:
            self._fruitless.append(self.thread.now)
        if is_new or self._has_usage_records:
            self._uncounted = None

    def _reply(self) -> TurnDraft:
        if self._open is None:
            self._open = self._uncounted = self._last_of_task = self.thread.send(self._ready_at)
            self._open.model, self._open.finish = self._model, "stop"
            if self._early_usage:
                _count(self._open, self._early_usage)
                self._early_usage, self._uncounted = {}, None
        self._open.ended_at = self.thread.now
        return self._open

    def _interrupt(self) -> None:
        # With its calls there, a reply was whole and a tool was running.
        if (self._open and not self._open.calls) or self._fruitless:
            end_early(self._reply(), "abandoned")

    def _get_ready(self) -> None:
        self._open, self._ready_at, self._fruitless = None, self.thread.now, []

    def _end_task(self) -> None:
        self._get_ready()
        self._uncounted = self._last_of_task = None


_HANDLERS = {
    "turn_context": _Rollout.context,
    "response_item": _Rollout.item,
    "token_usage_record": _Rollout.usage,
    "event_msg": _Rollout.event,
    "compacted": _Rollout.compacted,
}


def _count(turn: TurnDraft, usage: Json) -> None:
    turn.count(*map(usage.get, ("input_tokens", "output_tokens", "cached_input_tokens", "reasoning_output_tokens")))


def _without_heading(output: object) -> str:
    """A command's result less its id and its time, which would make every round of a loop look new."""
    return re.sub(r"\A(?:(?:Chunk ID|Wall time): [^\n]*\n)+", "", text_of_parts(output))
