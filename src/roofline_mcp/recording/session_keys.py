"""Taking the keys out of an exchange, and leaving all else as it was.

Only known keys and key-shaped tokens go. `redact` also goes by names, which would rewrite people's code.
"""

import bisect
import itertools
import json
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from roofline_mcp.escapes import Span, occurrences
from roofline_mcp.json_values import Json, parse_json
from roofline_mcp.keys import known_keys
from roofline_mcp.redaction import KEY_SHAPES, REDACTED

_KEY_SHAPED = re.compile(KEY_SHAPES, re.ASCII)
# In JSON, the last letter of an escape may stand right before a key.
_INSIDE_A_WORD = re.compile(r"(?<=\w)(?<!\\[nrt])(?<!\\u[0-9a-fA-F]{4})", re.ASCII)
_OPEN_ESCAPE, _LONGEST_ESCAPE = re.compile(r"\\+(?:u[0-9a-fA-F]{0,3})?\Z"), 64
_DATA_LINE = re.compile(r"(?<![^\r\n])(data: ?)([^\r\n]+)")
# The fields that a stream sends in pieces.
_PIECES = ("content", "reasoning", "reasoning_content", "arguments", "text", "thinking", "partial_json", "delta")
_PLAIN_PARAMETERS = ("beta", "api-version")


def text_without_keys(text: str) -> str:
    """If the text is JSON, or JSON inside JSON, it stays valid."""
    pieces = [text]
    _hide(pieces)
    return pieces[0]


def value_without_keys(value: Any) -> Any:
    text = json.dumps(value, ensure_ascii=False)
    clean = text_without_keys(text)
    return value if clean == text else parse_json(clean)


def path_without_keys(path: str) -> str:
    route, mark, query = path.partition("?")
    pairs = (parameter.partition("=") for parameter in query.split("&"))
    kept = (name + sign + (value if name in _PLAIN_PARAMETERS else "") for name, sign, value in pairs)
    return text_without_keys(route + mark + "&".join(kept))


def reply_without_keys(body: str) -> str:
    """A reply's body, where a stream may have split a key. Only the events that held one are written anew."""
    parts = _DATA_LINE.split(body)
    events = {place: parse_json(parts[place]) for place in range(2, len(parts), 3)}
    channels: dict[tuple[Any, ...], list[tuple[int, Json]]] = defaultdict(list)
    for place, event in events.items():
        for channel, holder in _pieces_in(event, ()):
            channels[channel].append((place, holder))
    for (*_, name), holders in channels.items():
        pieces = [holder[name] for _, holder in holders]
        _hide(pieces)
        for (place, holder), piece in zip(holders, pieces, strict=True):
            if holder[name] != piece:
                holder[name] = piece
                parts[place] = json.dumps(events[place])
    return text_without_keys("".join(parts))


def _pieces_in(node: Any, channel: tuple[Any, ...]) -> Iterator[tuple[tuple[Any, ...], Json]]:
    """Each object that holds a piece, after what the pieces of one text share. That ends in the field's name."""
    if isinstance(node, list):
        for item in node:
            yield from _pieces_in(item, channel)
    elif isinstance(node, dict):
        index = node.get("index", node.get("output_index"))
        channel = (*channel, index) if isinstance(index, int) else channel
        for name, value in node.items():
            if isinstance(value, dict | list):
                yield from _pieces_in(value, (*channel, name))
            elif name in _PIECES and isinstance(value, str):
                yield (*channel, name), node


def _hide(pieces: list[str]) -> None:
    """Put a mark where a key starts, and take the rest of it out of the pieces that follow."""
    text = "".join(pieces)
    spans = _spans_of_keys(text)
    if not spans:
        return
    starts = [0, *itertools.accumulate(map(len, pieces))]
    kept: list[list[str]] = [[] for _ in pieces]
    position = 0
    for start, end in [*spans, (len(text), len(text))]:
        first, last = (min(bisect.bisect(starts, edge), len(pieces)) - 1 for edge in (position, start))
        for place in range(first, last + 1):
            kept[place].append(text[max(position, starts[place]) : min(start, starts[place + 1])])
        # A key of digits alone may stand in a number, which must stay one.
        kept[last].append("1" * (end - start) if start == end or text[start:end].isdigit() else REDACTED)
        position = end
    pieces[:] = map("".join, kept)


def _spans_of_keys(text: str) -> list[Span]:
    """In order and apart. None starts inside an escape."""
    merged: list[Span] = []
    for start, end in sorted([*occurrences(known_keys(), text), *_key_shaped(text)]):
        if escape := _OPEN_ESCAPE.search(text, max(start - _LONGEST_ESCAPE, 0), start):
            start = escape.start()
        if merged and start < merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        else:
            merged.append((start, end))
    return merged


def _key_shaped(text: str) -> Iterator[Span]:
    position = 0
    while found := _KEY_SHAPED.search(text, position):
        if _INSIDE_A_WORD.match(text, found.start()):
            position = found.start() + 1
        else:
            yield found.span()
            position = found.end()
