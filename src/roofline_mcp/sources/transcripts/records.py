"""JSON records out of a file, one at a time, so that a long session is never in memory as a whole."""

import contextlib
import io
import itertools
import json
import re
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any, TextIO

from roofline_mcp.json_values import Json, as_dict, as_text, parse_json

# In characters. Only a record with several pictures in it is longer.
LONGEST_RECORD = 16_000_000
_PIECE = 1_000_000
_OPENING_RECORDS = 100
_MEMBER = re.compile(r'\s*[{,]\s*"([^"\\]*)"\s*:\s*')
_NEXT_ITEM = re.compile(r"\s*,?\s*")
_DECODER = json.JSONDecoder()


@contextlib.contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    """A file's text as `files.decode` reads it."""
    with path.open("rb") as file:
        encoding = json.detect_encoding(file.peek(4)[:4])
        yield io.TextIOWrapper(file, encoding, errors="replace", newline="\n")


def lines_of(text: TextIO) -> Iterator[Json]:
    """The record on each line. One that is damaged or too long is empty."""
    while line := text.readline(LONGEST_RECORD):
        if len(line) == LONGEST_RECORD and not line.endswith("\n"):
            while line and not line.endswith("\n"):
                line = text.readline(_PIECE)
            yield {}
        elif not line.isspace():
            # A crash can leave a run of zeros before the next record.
            yield as_dict(parse_json(line.lstrip("\0\ufeff")))


def items_of(text: TextIO, member: str) -> Iterator[Json]:
    """The items of a list that stands near the start of one large object. A damaged one is empty, and is the last."""
    held = text.read(_PIECE)
    opening = re.search(rf'"{member}"\s*:\s*\[', held)
    place = opening.end() if opening else len(held)
    while (gap := _NEXT_ITEM.match(held, place)) and not held.startswith("]", place := gap.end()):
        try:
            item, place = _DECODER.raw_decode(held, place)
        except (ValueError, RecursionError):
            rest = held[place:]
            if len(rest) > LONGEST_RECORD or not (more := text.read(max(len(rest), _PIECE))):
                yield {}
                return
            held, place = rest + more, 0
        else:
            yield as_dict(item)


def leading_members(text: str) -> Json:
    """As much of an object as a text holds whole. The member in which the text ends has no value."""
    members: Json = {}
    place = 0
    with contextlib.suppress(ValueError, RecursionError):
        while text.startswith("{") and (name := _MEMBER.match(text, place)):
            members[name[1]] = None
            members[name[1]], place = _DECODER.raw_decode(text, name.end())
    return members


def first_with(path: Path, member: str) -> Json:
    """The first record with this member, if one of a file's opening records has it and the file can be read."""
    with contextlib.suppress(OSError), open_text(path) as text:
        return next((record for record in itertools.islice(lines_of(text), _OPENING_RECORDS) if member in record), {})
    return {}


def time_of(stamp: Any) -> float | None:
    """An ISO time in seconds since 1970."""
    try:
        return datetime.fromisoformat(as_text(stamp)).timestamp()
    except (ValueError, OverflowError):
        return None


def seconds_of(milliseconds: Any) -> float | None:
    return milliseconds / 1000 if type(milliseconds) in (int, float) and 0 <= milliseconds < 1e14 else None
