"""Which earlier turn each turn of a session follows. Subagents and side requests interleave with the main line."""

import itertools
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from roofline_mcp.catalog.clients import writer_of
from roofline_mcp.recording.turn import Turn
from roofline_mcp.wire.reply import Reply
from roofline_mcp.wire.request import Message, Request

# A conversation starts, or starts anew after compaction; it goes on; or its last request is sent again.
Relation = Literal["start", "next", "retry"]
# These bound the memory of a tap that runs for days.
MOST_CONVERSATIONS, _TURNS_OF_EACH = 32, 4
# A history that keeps less than this share of its messages was compacted.
_LEAST_KEPT = 0.7
_START_OF_A_TEXT = 200


@dataclass(frozen=True)
class Link:
    """A turn in its place. It holds no other link, so that old turns can be freed."""

    number: int
    turn: Turn
    # The number of the conversation's first turn.
    conversation: int
    relation: Relation = "start"
    # The turn that it follows or repeats.
    earlier: Turn | None = None
    earlier_number: int | None = None
    # That turn's reply as the client sent it back, which only a tap sees, and what the client added after it.
    echo: tuple[Message, ...] = ()
    news: tuple[Message, ...] = ()
    # The client asked for its own ends, as for a title or a summary.
    is_side: bool = False

    def adds(self, role: str) -> bool:
        """Whether the client added a message of this role since the earlier turn."""
        return any(message.role == role for message in self.news)


@dataclass(frozen=True)
class _Known:
    link: Link
    # Its messages less the instructions, which some clients change on every turn.
    dialogue: list[Message]


class Linker:
    """Takes a session's turns one at a time."""

    def __init__(self) -> None:
        # The last turns of each conversation. The one that was last added to is last.
        self._recent: dict[int | str, deque[_Known]] = {}
        self._has_seen_tools = False

    def link(self, number: int, turn: Turn) -> Link:
        if turn.noted:
            known, key = _Known(self._as_noted(number, turn), []), turn.noted.conversation
            if not known.link.is_side:
                self._remember(key, known)
            return known.link
        dialogue = [message for message in lasting_messages(turn.request) if not message.is_instruction]
        link = self._by_messages(number, turn, dialogue)
        self._has_seen_tools |= bool(turn.request.tools)
        link = replace(link, is_side=self._is_side(link))
        self._remember(link.conversation, _Known(link, dialogue))
        return link

    def _remember(self, key: int | str, known: _Known) -> None:
        self._recent[key] = self._recent.pop(key, deque(maxlen=_TURNS_OF_EACH))
        self._recent[key].append(known)
        if len(self._recent) > MOST_CONVERSATIONS:
            # A burst of side requests must not push out the main line.
            lone = (name for name, turns in self._recent.items() if len(turns) == 1 and name != key)
            del self._recent[next(lone, next(iter(self._recent)))]

    def _as_noted(self, number: int, turn: Turn) -> Link:
        assert turn.noted
        noted, recent = turn.noted, self._recent.get(turn.noted.conversation)
        if not recent or noted.is_side:
            return Link(number, turn, number, is_side=noted.is_side)
        last = recent[-1].link
        relation: Relation = "next" if noted.news or last.turn.reply.usable else "retry"
        return Link(number, turn, last.conversation, relation, last.turn, last.number, news=noted.news)

    def _by_messages(self, number: int, turn: Turn, dialogue: list[Message]) -> Link:
        candidates = [known for turns in self._recent.values() for known in turns]
        fits = ((_fit(known, turn, dialogue), known) for known in candidates)
        fit, best = max(fits, key=lambda pair: (pair[0], pair[1].link.number), default=(None, None))
        if best is None or not fit:
            return Link(number, turn, number)
        last = best.link
        if dialogue == best.dialogue:
            return Link(number, turn, last.conversation, "retry", last.turn, last.number)
        start = len(best.dialogue) if _extends(dialogue, best.dialogue) else _place_of(last.turn.reply, dialogue)
        added = dialogue[start:]
        echo = tuple(itertools.takewhile(lambda message: message.role == "assistant", added))
        return Link(number, turn, last.conversation, "next", last.turn, last.number, echo, tuple(added[len(echo) :]))

    def _is_side(self, link: Link) -> bool:
        request = link.turn.request
        if not request.tools:
            # A title may be asked for before the agent's first turn.
            return self._has_seen_tools or link.relation == "start"
        # A verdict or a summary in a fixed form.
        return link.relation == "start" and len(request.tools) == 1 and request.tool_choice not in ("auto", "none")


def link_turns(turns: Iterable[Turn]) -> Iterator[Link]:
    linker = Linker()
    return (linker.link(number, turn) for number, turn in enumerate(turns, 1))


def lasting_messages(request: Request) -> tuple[Message, ...]:
    """Less the client's own notes, which come and go. They have the user's role, but nobody has spoken."""
    return tuple(message for message in request.messages if message.role != "user" or not writer_of(message.text))


def _fit(known: _Known, turn: Turn, dialogue: list[Message]) -> tuple[int, ...]:
    """How well a request follows from an earlier turn. The greater fits better, and the empty one not at all."""
    before, earlier = known.dialogue, known.link.turn
    if not before or len(dialogue) < len(before) * _LEAST_KEPT:
        return ()
    # After compaction the history starts with the summary, and is no sequel to the request for it.
    if known.link.is_side and turn.request.tools and not earlier.request.tools:
        return ()
    has_same_tools = turn.request.tools.keys() == earlier.request.tools.keys()
    if dialogue == before:
        # A title is asked for with the user's own message, and other tools or none.
        is_alike = bool(turn.request.tools) == bool(earlier.request.tools)
        return (len(dialogue), 0, has_same_tools) if is_alike else ()
    if _extends(dialogue, before):
        is_echoed = _is_echo(earlier.reply, dialogue[len(before) : len(before) + 3])
        is_alike = is_echoed or bool(turn.request.tools) == bool(earlier.request.tools)
        return (len(before), is_echoed, has_same_tools) if is_alike else ()
    # Earlier messages were changed or dropped, so only the reply can show that this is the same conversation.
    place = _place_of(earlier.reply, dialogue)
    if place is None:
        return ()
    returned = {_bare(call.id) for each in dialogue[place:] for call in each.calls}
    ids = returned & {_bare(call.id) for call in earlier.reply.calls}
    is_same = ids - {""} or not set(before[-8:]).isdisjoint(dialogue[:place][-8:]) or len(before) == place
    return (place, 1, has_same_tools) if is_same else ()


def _extends(dialogue: list[Message], before: list[Message]) -> bool:
    return len(dialogue) > len(before) and dialogue[len(before) - 1] == before[-1] and dialogue[: len(before)] == before


def _place_of(reply: Reply, dialogue: list[Message]) -> int | None:
    """Where the last of the model's turns starts in a history, if it is this reply."""
    end = next((at + 1 for at in reversed(range(len(dialogue))) if dialogue[at].role == "assistant"), 0)
    start = end
    while start and dialogue[start - 1].role == "assistant":
        start -= 1
    return start if _is_echo(reply, dialogue[start:end]) else None


def _is_echo(reply: Reply, messages: Sequence[Message]) -> bool:
    said = [message for message in messages if message.role == "assistant"]
    if reply.calls:
        first = reply.calls[0]
        sent = (call for message in said for call in message.calls)
        return any(_bare(call.id) == _bare(first.id) if first.id else call.name == first.name for call in sent)
    start = reply.content.strip()[:_START_OF_A_TEXT]
    return bool(start) and any(message.text.strip().startswith(start) for message in said)


def _bare(call_id: str | None) -> str:
    """Some clients send an id back with only its letters and digits."""
    return "".join(filter(str.isalnum, call_id or ""))
