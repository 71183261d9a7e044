"""A session's turns while its files are being read. Each agent has a thread of its own."""

import heapq
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from roofline_mcp.json_values import Json, as_count, as_text
from roofline_mcp.models.detect import detect_name
from roofline_mcp.recording.recording import Origin, Recording, Stack
from roofline_mcp.recording.turn import Noted, Timing, Turn, both_ends
from roofline_mcp.vocabulary import Api
from roofline_mcp.wire.client import Ending
from roofline_mcp.wire.reply import Call, Reply, past_call
from roofline_mcp.wire.request import Message, Request

_LONGEST_NAME = 300


@dataclass(slots=True, eq=False)
class TurnDraft:
    sent_at: float
    conversation: str
    news: tuple[Message, ...] = ()
    is_side: bool = True
    # The client's id for the request, where it keeps enough to build that again.
    request_id: str | None = None
    model: str | None = None
    max_tokens: int | None = None
    tools: list[Json] | None = None
    ended_at: float | None = None
    first_output_s: float | None = None
    content: list[str] = field(default_factory=list)
    reasoning: list[str] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    finish: str | None = None
    prompt_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int | None = None
    thinking_tokens: int | None = None
    status: int = 200
    error: str | None = None
    ending: Ending = "complete"
    client_error: str | None = None
    # One of its records may be damaged, or lie beyond an end of the file.
    is_partial: bool = False

    @property
    def is_empty(self) -> bool:
        return not (self.calls or any(self.content) or any(self.reasoning))

    def add_call(self, name: Any, arguments: Any, call_id: Any, namespace: Any = None) -> None:
        self.calls.append(past_call(name, arguments, call_id, namespace))

    def count(self, prompt_tokens: Any, output_tokens: Any, cached_tokens: Any, thinking_tokens: Any) -> None:
        """Clients write a zero where the server gave no count."""
        self.prompt_tokens = as_count(prompt_tokens) or self.prompt_tokens
        self.output_tokens = as_count(output_tokens) or self.output_tokens
        self.cached_tokens = as_count(cached_tokens) or self.cached_tokens
        self.thinking_tokens = as_count(thinking_tokens) or self.thinking_tokens


class Thread:
    def __init__(self, name: str) -> None:
        self.turns: list[TurnDraft] = []
        # What the client has added since the last request.
        self.news: list[Message] = []
        # The latest time that a record gave.
        self.now = 0.0
        self._follows_damage = False
        self._name, self._compactions = name, 0
        self._latest: deque[TurnDraft] = deque(maxlen=4)

    @property
    def last(self) -> TurnDraft | None:
        return self.turns[-1] if self.turns else None

    def send(self, sent_at: float | None = None, *, is_side: bool = False) -> TurnDraft:
        turn = TurnDraft(sent_at or self.now, f"{self._name}/{self._compactions}", is_partial=self._follows_damage)
        self.turns.append(turn)
        self._follows_damage = False
        if not is_side:
            self.adopt(turn)
        return turn

    def adopt(self, turn: TurnDraft) -> None:
        """Take a request for one of the conversation's own, which carried its news."""
        turn.is_side, turn.news = False, (*turn.news, *self.news)
        self.news.clear()
        self._latest.append(turn)

    def note_damage(self) -> None:
        """A record that could not be read may be part of the reply that is under way, or of the next."""
        if self.last and not self.news:
            self.last.is_partial = True
        self._follows_damage = True

    def add_prompt(self) -> None:
        self._add_news(Message("user"))

    def _add_news(self, message: Message) -> None:
        self.news.append(message)
        self._follows_damage = False

    def add_result(self, call_id: Any, text: str, *, is_complaint: bool = False) -> None:
        """A complaint is a result that the client wrote itself, since it could not run the call."""
        result = Message("tool", both_ends(text), call_id=as_text(call_id) or None)
        self._add_news(result)
        if is_complaint:
            callers = (turn for turn in reversed(self._latest) if any(call.id == result.call_id for call in turn.calls))
            if caller := next(callers, None):
                caller.client_error = caller.client_error or result.text

    def compact(self) -> None:
        self._compactions += 1
        self.news.clear()


class Threads:
    """All that has been read of one session."""

    def __init__(self, client: str, api: Api) -> None:
        self.skipped = 0
        self._client, self._api = client, api
        self._threads: dict[str, Thread] = {}
        self._gaps: dict[str, None] = {}
        self._requests: dict[tuple[str | None, int | None, int], Request] = {}

    def named(self, name: str) -> Thread:
        if name not in self._threads:
            self._threads[name] = Thread(name)
        return self._threads[name]

    def sound(self, records: Iterable[Json]) -> Iterator[Json]:
        """The records less the damaged ones, which are counted."""
        for record in records:
            if record:
                yield record
                continue
            self.skipped += 1
            self.note_gap("Some records are damaged, so nothing is made of what the turns beside them lack.")
            for thread in self._threads.values():
                thread.note_damage()

    def note_gap(self, sentence: str) -> None:
        self._gaps[sentence] = None

    def in_order(self) -> list[TurnDraft]:
        """A clock that is set back changes the order within no thread."""
        return list(heapq.merge(*(thread.turns for thread in self._threads.values()), key=lambda turn: turn.sent_at))

    def recording(self, name: str) -> Recording:
        drafts = self.in_order()
        counting = {draft.model for draft in drafts if draft.cached_tokens}
        turns = [self._turn(draft, counts_cache=draft.model in counting) for draft in drafts]
        own = (draft for thread in self._threads.values() for draft in reversed(thread.turns) if not draft.is_side)
        model = next((draft.model[:_LONGEST_NAME] for draft in own if draft.model), None)
        stack = Stack(client=self._client, model=model, detection=detect_name(model) if model else None)
        return Recording(stack, turns, origin=Origin("transcript", name, self.skipped, tuple(self._gaps)))

    def _turn(self, draft: TurnDraft, *, counts_cache: bool) -> Turn:
        reply = Reply(
            self._api,
            streamed=True,
            status=draft.status,
            ending=draft.ending,
            content="".join(draft.content),
            reasoning="".join(draft.reasoning),
            calls=tuple(draft.calls),
            finish=draft.finish,
            finished=draft.ending == "complete" and draft.error is None,
            prompt_tokens=draft.prompt_tokens,
            output_tokens=draft.output_tokens,
            cached_tokens=draft.cached_tokens or (0 if counts_cache and draft.prompt_tokens else None),
            thinking_tokens=draft.thinking_tokens,
            error=draft.error,
        )
        total_s = max(draft.ended_at - draft.sent_at, 0) if draft.ended_at else None
        timing = Timing(draft.sent_at, draft.first_output_s, total_s) if draft.sent_at else None
        noted = Noted(draft.conversation, draft.is_side, draft.news, draft.client_error)
        return Turn("transcript", self._request(draft), reply, is_excerpt=draft.is_partial, timing=timing, noted=noted)

    def _request(self, draft: TurnDraft) -> Request:
        """Turns that ask alike share one request, so that its tools are read once."""
        key = draft.model, draft.max_tokens, id(draft.tools)
        if key not in self._requests:
            body = {"model": draft.model, "stream": True, "max_tokens": draft.max_tokens, "tools": draft.tools}
            self._requests[key] = Request(self._api, {name: value for name, value in body.items() if value})
        return self._requests[key]
