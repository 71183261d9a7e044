"""Claude Code: a file of JSON lines for each session and each subagent, and what `--output-format stream-json` prints.

A reply has a record for each of its blocks. Newer releases also write a record for each request, retries included.
"""

from collections.abc import Iterable, Iterator
from pathlib import Path

from roofline_mcp.json_values import Json, as_dict, as_dicts, as_text, at, count_at, text_at
from roofline_mcp.sources.transcripts.failures import end_early, fail
from roofline_mcp.sources.transcripts.records import first_with, time_of
from roofline_mcp.sources.transcripts.threads import Thread, Threads, TurnDraft
from roofline_mcp.sources.transcripts.transcript import client_home, dashed, files_within, spellings
from roofline_mcp.wire import messages
from roofline_mcp.wire.reply import Draft, text_of_parts

# A longer name is cut here, and gets a hash.
_LONGEST_FOLDER_NAME = 200
_OPENING_KINDS = ("queue-operation", "api-request-route", "api-request", "permission-mode", "mode", "last-prompt")
_IRRELEVANT = frozenset({
    *_OPENING_KINDS, "api-request-blob", "attachment", "atis-latch", "tools-used", "summary", "progress", "tag",
    "file-history-snapshot", "attribution-snapshot", "custom-title", "ai-title", "agent-name", "agent-color",
    "agent-setting", "pr-link", "worktree-state", "content-replacement", "stream_event", "rate_limit_event",
})  # fmt: skip
# A tool's own output can start alike, but is never both an error and inside this tag.
_COMPLAINTS = ("<tool_use_error>InputValidationError", "<tool_use_error>Error: No such tool available")
_ON_AN_EMPTY_REPLY = "[Your previous response had no visible output"
_ON_AN_INTERRUPT = "[Request interrupted by user"
_NO_CONTENT = "(no content)"


def recognises(record: Json) -> bool:
    kind = record.get("type")
    return (
        {"parentUuid", "isSidechain"} <= record.keys()
        or (kind in _OPENING_KINDS and "sessionId" in record)
        or (kind == "summary" and "leafUuid" in record)
        or (kind == "file-history-snapshot" and "messageId" in record)
        or (kind == "system" and "claude_code_version" in record)
    )


def files_of(folder: Path) -> Iterator[Path]:
    names = spellings(folder)
    patterns = [
        f"{dashed(name)[:_LONGEST_FOLDER_NAME]}{'*' * (len(dashed(name)) > _LONGEST_FOLDER_NAME)}/*.jsonl"
        for name in names
    ]
    for path in files_within(client_home("CLAUDE_CONFIG_DIR", "~/.claude") / "projects", patterns):
        opening = first_with(path, "cwd")
        if text_at(opening, "cwd") in names and not opening.get("isSidechain"):
            yield path


def subagent_files(path: Path) -> list[Path]:
    folder = path.with_suffix("")
    return [] if folder.is_symlink() else list(files_within(folder, ["subagents/**/agent-*.jsonl"]))


def read(records: Iterable[Json], threads: Threads) -> None:
    agents: dict[str, _Agent] = {}
    tools: dict[str, list[Json]] = {}
    seen: set[str] = set()
    kind, agent = "", None
    for record in records:
        kind, uuid = as_text(record.get("type")), as_text(record.get("uuid"))
        if kind == "api-request-shape":
            tools.setdefault(as_text(record.get("shapeHash")), as_dicts(at(record, "shape", "tools")))
        elif kind not in _HANDLERS:
            threads.skipped += kind not in _IRRELEVANT
        elif not uuid or uuid not in seen:
            # A session that is resumed may write its earlier records again.
            seen.add(uuid)
            name = text_at(record, "agentId") or text_at(record, "parent_tool_use_id")
            name = name or ("subagent" if record.get("isSidechain") else "main")
            agent = agents.get(name) or agents.setdefault(name, _Agent(threads, threads.named(name), tools))
            agent.thread.now = time_of(record.get("timestamp")) or agent.thread.now
            _HANDLERS[kind](agent, record)
            agent.earlier = agent.thread.now
    if kind == "assistant" and agent and (last := agent.thread.last) and last.finish != "stop":
        # The file ends before the record of the call.
        last.is_partial = True
    turns = (turn for agent in agents.values() for turn in agent.thread.turns)
    if any(turn.ending == "abandoned" and turn.is_empty and not turn.ended_at for turn in turns):
        threads.note_gap("The transcript does not say what became of some requests, which count as abandoned.")


class _Agent:
    def __init__(self, threads: Threads, thread: Thread, tools: dict[str, list[Json]]) -> None:
        self.thread, self._threads, self._tools = thread, threads, tools
        # The time of the record before this one.
        self.earlier = 0.0
        # The requests since the last outcome. The client tries some again without writing down why.
        self._waiting: list[TurnDraft] = []
        self._replies: dict[object, TurnDraft] = {}
        self._cut_off: TurnDraft | None = None
        self._was_empty = False

    def request(self, record: Json) -> None:
        source = as_text(record.get("querySource"))
        turn = self.thread.send(is_side=bool(source) and not source.startswith(("sdk", "repl", "agent")))
        turn.request_id, turn.model = text_at(record, "id"), text_at(record, "params", "model")
        turn.max_tokens = count_at(record, "params", "max_tokens")
        turn.tools = self._tools.get(as_text(record.get("shapeHash")))
        end_early(turn, "abandoned")
        self._replies[turn.request_id] = turn
        self._cut_off = None
        if not turn.is_side:
            self._waiting.append(turn)

    def assistant(self, record: Json) -> None:
        message = as_dict(record.get("message"))
        if record.get("isApiErrorMessage") or record.get("is_api_error_message"):
            self._last_error(record, text_of_parts(message.get("content")))
        elif not message:
            self._threads.skipped += 1
        elif message.get("model") != "<synthetic>":
            turn = self._turn_of(record, message)
            _read_message(message, turn)
            if record.get("isAbortedMidStream"):
                end_early(turn, "abandoned")
                self._cut_off = turn
            else:
                turn.status, turn.ending, turn.ended_at = 200, "complete", self.thread.now
                if not turn.is_side:
                    self._stop_waiting()

    def _turn_of(self, record: Json, message: Json) -> TurnDraft:
        # Some servers give every reply the same id.
        key = text_at(record, "requestRef") or (text_at(message, "id"), count_at(message, "usage", "input_tokens"))
        turn = self._replies.get(key)
        is_over = turn is not self.thread.last or (self.thread.news and not any(key))
        if turn is None or (is_over and not turn.request_id):
            turn = self._replies[key] = self._waiting[-1] if self._waiting else self.thread.send(self.earlier)
        turn.model = turn.model or text_at(message, "model")
        return turn

    def user(self, record: Json) -> None:
        content = at(record, "message", "content")
        results = [block for block in as_dicts(content) if block.get("type") == "tool_result"]
        for result in results:
            text = text_of_parts(result.get("content"))
            is_complaint = result.get("is_error") is True and text.startswith(_COMPLAINTS)
            text = text.removeprefix("<tool_use_error>").removesuffix("</tool_use_error>") if is_complaint else text
            self.thread.add_result(result.get("tool_use_id"), text, is_complaint=is_complaint)
        if results or record.get("isCompactSummary"):
            return
        text, last = text_of_parts(content), self.thread.last
        is_own = record.get("isMeta") or record.get("isSynthetic")
        if is_own and text.startswith(_ON_AN_EMPTY_REPLY):
            # A reply that was only thinking has its record already.
            if self._waiting or not last or last.calls or self.thread.news:
                self._end_empty()
            self._was_empty = True
        elif not is_own:
            if text.startswith(_ON_AN_INTERRUPT) and self._waiting:
                self._waiting[-1].ended_at = self.thread.now
                self._was_empty = False
            self.exit(record)
        self._replies.pop((None, None), None)
        self.thread.add_prompt()

    def system(self, record: Json) -> None:
        kind, error = record.get("subtype"), record.get("error")
        if kind == "compact_boundary":
            is_unanswered = self._waiting and not self._waiting[-1].is_partial
            if is_unanswered and at(record, "compactMetadata", "trigger") == "auto":
                # It compacts in the middle of a request only when the server refuses that as too long.
                self._fail("Prompt is too long", 400)
            self._stop_waiting()
            self.thread.compact()
            self._threads.note_gap("Claude Code's requests for a summary are not among the turns.")
        elif kind == "api_error":
            words = text_at(error, "message") if at(error, "status") else text_at(error, "formatted")
            body = text_at(error, "error", "error", "message") or text_at(error, "error", "message")
            self._fail(words or body or text_at(record, "cause", "code") or "Connection error.", at(error, "status"))

    def exit(self, record: Json) -> None:
        """The client asks again after one empty reply, and says nothing of a second."""
        if self._waiting and self._was_empty:
            self._end_empty()
        self._stop_waiting()

    def _stop_waiting(self) -> None:
        self._waiting, self._was_empty = [], False

    def _end_empty(self) -> None:
        turn = self._waiting[-1] if self._waiting else self.thread.send(self.earlier)
        turn.status, turn.ending, turn.finish = 200, "complete", "stop"
        self._stop_waiting()

    def _last_error(self, record: Json, text: str) -> None:
        last = self.thread.last
        if "max_output_tokens" in (record.get("apiError"), record.get("error")) or (
            last and last.finish == "length" and not self._waiting
        ):
            turn = self._waiting[-1] if self._waiting else last
            if turn:
                turn.status, turn.ending, turn.finish = 200, "complete", "length"
                self._stop_waiting()
            return
        given = record.get("apiErrorParams") or record.get("api_error_params")
        words = text_at(given, "server_message") or text_at(record, "errorDetails") or text
        self._fail(words, record.get("apiErrorStatus") or record.get("api_error_status"))

    def _fail(self, words: str, status: object) -> None:
        """The tries that led up to an error met the same one."""
        failed = self._waiting or [self._cut_off or self.thread.send(self.earlier)]
        for turn in failed:
            fail(turn, words, status)
        failed[-1].ended_at = self.thread.now
        self._waiting, self._cut_off, self._was_empty = [], None, False


_HANDLERS = {
    "api-request": _Agent.request,
    "assistant": _Agent.assistant,
    "user": _Agent.user,
    "system": _Agent.system,
    "cost-state": _Agent.exit,
    "result": _Agent.exit,
}


def _read_message(message: Json, turn: TurnDraft) -> None:
    for block in as_dicts(message.get("content")):
        if block.get("type") == "tool_use":
            unparsed = at(block, "input", "__unparsedToolInput", "raw")
            turn.add_call(block.get("name"), as_text(unparsed) or block.get("input"), block.get("id"))
        elif thinking := as_text(block.get("thinking")):
            turn.reasoning.append(thinking)
        elif (text := as_text(block.get("text"))) != _NO_CONTENT:
            turn.content.append(text)
    ending = Draft()
    messages.read_whole({**message, "content": []}, ending)
    turn.finish = ending.finish or turn.finish
    # Until the reply has ended, its count of output is that of the stream's first event.
    turn.count(
        ending.prompt_tokens, ending.finish and ending.output_tokens, ending.cached_tokens, ending.thinking_tokens
    )
