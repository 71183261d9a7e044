"""Server-sent events, in every legal spelling."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from roofline_mcp.json_values import parse_json
from roofline_mcp.wire.reply import Defect

# Not `str.splitlines`: U+2028 and its like may stand unescaped inside a JSON string.
_LINE_END = re.compile(r"\r\n|\r|\n")
_FIRST_FIELD = re.compile(r"\s*(?:data|event|id|retry|error)?:")
_END_MARK = "[DONE]"


@dataclass
class Stream:
    events: list[dict[str, Any]] = field(default_factory=list)
    has_end_mark: bool = False
    defects: set[Defect] = field(default_factory=set)


def looks_like_stream(text: str) -> bool:
    return bool(_FIRST_FIELD.match(text))


def read_stream(text: str) -> Stream:
    """The JSON objects of a stream. An event's name stands in for a `type` that its data lacks."""
    stream = Stream()
    for name, lines, is_closed in _blocks(text):
        payloads = ["\n".join(lines)]
        if len(lines) > 1 and not _is_payload(payloads[0]) and _is_payload(lines[0]):
            stream.defects.add(Defect.EVENTS_RUN_TOGETHER)
            payloads = lines
        for payload in filter(str.strip, payloads):
            event = parse_json(payload)
            if payload.strip() == _END_MARK:
                stream.has_end_mark = True
            elif isinstance(event, dict) and stream.has_end_mark:
                stream.defects.add(Defect.EVENT_OUT_OF_ORDER)
            elif isinstance(event, dict):
                stream.events.append({"type": name, **event} if name else event)
            elif name == "error":
                stream.events.append({"error": payload})
            elif is_closed and name != "ping":
                stream.defects.add(Defect.EVENT_UNREADABLE)
    return stream


def _is_payload(data: str) -> bool:
    return data.strip() == _END_MARK or isinstance(parse_json(data), dict)


def _blocks(text: str) -> Iterator[tuple[str, list[str], bool]]:
    """Each event's name and data lines, and whether a blank line closed it. The last one may have been cut."""
    name, lines = "", list[str]()
    for line in _LINE_END.split(text):
        key, _, value = line.partition(":")
        value = value.removeprefix(" ")
        if key == "data":
            lines.append(value)
        elif key == "event":
            name = value.strip()
        elif key == "error":
            # Older llama.cpp builds report a failure in a field of this name.
            name, lines = "error", [value]
        elif not line:
            if lines:
                yield name, lines, True
            name, lines = "", []
    if lines:
        yield name, lines, False
