"""What a client changed in the part of a request that it had sent before."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from operator import attrgetter
from typing import Literal

from roofline_mcp.catalog.cache import cache_knowledge
from roofline_mcp.json_values import Json, as_dicts, text_at
from roofline_mcp.recording.prompt_change import Parting
from roofline_mcp.text import excerpt
from roofline_mcp.wire.reply import text_of_parts
from roofline_mcp.wire.request import Message, Request

EditKind = Literal[
    "header",
    "clock",
    "system",
    "tools_added",
    "tools_reordered",
    "tools_changed",
    "thinking_dropped",
    "history_dropped",
    "history_edited",
    "settings",
    "not_asked",
]
# About what a template writes around a message, in characters.
_MARKUP = 16
_NEAR_A_CLOCK = 12


@dataclass(frozen=True, slots=True)
class Edit:
    kind: EditKind
    # In our words, such as "message 4 (tool)".
    place: str
    parting: Parting | None = None


@dataclass(frozen=True, slots=True)
class Overlap:
    """Two requests laid out as most templates do: instructions, tools, dialogue. Lengths are in characters."""

    earlier_length: int
    length: int
    # Of the later one's instructions and tools.
    start_length: int
    shared: int
    # The first change. None when the later request only adds to the earlier one.
    edit: Edit | None = None


def overlap_of(earlier: Request, later: Request, *, with_header: bool = True) -> Overlap:
    (old_opening, old_dialogue), (opening, dialogue) = _split(earlier, with_header), _split(later, with_header)
    old_tools, tools = _tools(earlier), _tools(later)
    kept = _messages_kept(old_dialogue, dialogue)
    kept_length = _length(dialogue[:kept])
    earlier_length = len(old_opening) + sum(map(len, old_tools.values())) + kept_length + _length(old_dialogue[kept:])
    start_length = len(opening) + sum(map(len, tools.values()))
    length = start_length + kept_length + _length(dialogue[kept:])
    overlap = partial(Overlap, earlier_length, length, start_length)
    if opening != old_opening:
        change = Parting.of(old_opening + "\n", opening + "\n")
        kind = "header" if with_header and header_of(earlier) != header_of(later) else _system_edit(opening, change)
        return overlap(change.shared, Edit(kind, "the system text", change))
    if list(tools.items()) != list(old_tools.items()):
        shared, edit = _tools_edit(old_tools, tools)
        return overlap(len(opening) + shared, edit)
    if kept < len(old_dialogue):
        shared, edit = _history_edit(old_dialogue, dialogue, kept, len(earlier.messages) - len(old_dialogue))
        return overlap(min(start_length + kept_length + shared, earlier_length, length), edit)
    return overlap(earlier_length)


def changed_setting(earlier: Request, later: Request) -> Edit | None:
    """A field that can explain a miss. Whether it does depends on the template, so alone it is no break."""
    known = cache_knowledge()
    if later.body.get(known.off_field) is False:
        return Edit("not_asked", f"`{known.off_field}`")
    for name in known.settings:
        if earlier.body.get(name) != later.body.get(name):
            was, became = (json.dumps(request.body.get(name)) for request in (earlier, later))
            return Edit("settings", f"`{name}`", Parting.of(was, became))
    return None


def header_of(request: Request) -> str:
    """The line that Claude Code puts ahead of its system text, which some engines leave out."""
    system = request.body.get("system")
    first = text_of_parts(as_dicts(system)[:1] or system)
    return first.partition("\n")[0] if first.startswith(cache_knowledge().header) else ""


def _split(request: Request, with_header: bool) -> tuple[str, Sequence[Message]]:
    """The instructions that open a request, and all that follows them."""
    messages = request.messages
    end = next((at for at, message in enumerate(messages) if not message.is_instruction), len(messages))
    opening = "\n".join(message.text for message in messages[:end])
    return opening if with_header else opening.removeprefix(header_of(request)), messages[end:]


def _system_edit(opening: str, change: Parting) -> EditKind:
    near = opening[max(change.shared - _NEAR_A_CLOCK, 0) : change.shared + _NEAR_A_CLOCK]
    return "clock" if re.search(cache_knowledge().clock, near) else "system"


def _tools(request: Request) -> dict[str, str]:
    """Each tool's text by its name. The order of keys is kept, as it is in a prompt."""
    listed = as_dicts(request.body.get("tools"))
    return {
        _name_of(tool): json.dumps({key: value for key, value in tool.items() if key != "cache_control"})
        for entry in listed
        for tool in as_dicts(entry.get("tools")) or [entry]
    }


def _name_of(tool: Json) -> str:
    return text_at(tool, "function", "name") or text_at(tool, "name") or text_at(tool, "type") or ""


def _tools_edit(old: dict[str, str], new: dict[str, str]) -> tuple[int, Edit]:
    change = Parting.of("".join(old.values()), "".join(new.values()))
    if new.keys() > old.keys():
        added = ", ".join(name for name in new if name not in old)
        return change.shared, Edit("tools_added", "the tools", Parting.of("", added))
    is_reordered = new.keys() == old.keys() and all(json.loads(old[name]) == json.loads(new[name]) for name in old)
    kind: EditKind = "tools_reordered" if is_reordered else "tools_changed"
    return change.shared, Edit(kind, "the tools", change)


def _messages_kept(old: Sequence[Message], new: Sequence[Message]) -> int:
    if new[: len(old)] == old:
        return len(old)
    pairs = enumerate(zip(old, new, strict=False))
    changed = (at for at, (was, now) in pairs if was is not now and was != now and _text(was) != _text(now))
    return next(changed, min(len(old), len(new)))


def _history_edit(old: Sequence[Message], new: Sequence[Message], at: int, instructions: int) -> tuple[int, Edit]:
    was, now = old[at], new[at] if at < len(new) else Message("")
    change = Parting.of(_text(was), _text(now))
    kind: EditKind = "history_edited"
    if was.reasoning and not now.reasoning:
        kind = "thinking_dropped"
    elif at == len(new) or now in old[at + 1 :]:
        kind = "history_dropped"
    place = f"message {instructions + at + 1} ({excerpt(was.role, 20)})"
    return change.shared, Edit(kind, place, change)


def _text(message: Message) -> str:
    """What a template shows of a message. Few show a call's id, and engines read its arguments as JSON."""
    calls = (f"{call.name}({call.arguments if call.values is None else call.values})" for call in message.calls)
    return f"{message.role}: {message.reasoning}{message.text.strip()}{''.join(calls)}\n"


def _length(messages: Sequence[Message]) -> int:
    # With no loop in Python, since a long session has millions of these.
    calls = chain.from_iterable(map(attrgetter("calls"), messages))
    texts = map(attrgetter("text"), messages), map(attrgetter("reasoning"), messages)
    return sum(map(len, chain(*texts, map(attrgetter("arguments"), calls)))) + _MARKUP * len(messages)
