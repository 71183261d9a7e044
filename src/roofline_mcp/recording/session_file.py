"""Finding and reading the tap's recordings: JSON lines, a header and then a line for each turn."""

import json
import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from roofline_mcp.catalog.clients import known_clients
from roofline_mcp.errors import BadInput
from roofline_mcp.json_values import Json, as_dict
from roofline_mcp.recording.prompt_change import PromptChange
from roofline_mcp.recording.recording import Origin, Recording, Stack
from roofline_mcp.recording.session_delta import applied, fingerprint, spelling
from roofline_mcp.recording.session_header import (
    KIND,
    LARGEST_FILE,
    MOST_TURNS,
    Header,
    header_of,
    parse_header,
)
from roofline_mcp.recording.turn import Timing, Turn
from roofline_mcp.state import Store
from roofline_mcp.wire.client import Ending, Exchange
from roofline_mcp.wire.read import read_reply
from roofline_mcp.wire.request import Readings, Request

_OPENING = re.compile(rb'(?:\xef\xbb\xbf)?\{[^\n]*?"kind": ?"%s"' % KIND.encode())
# Each request is rebuilt from an earlier one, so a small file can stand for a great deal.
_LARGEST_REBUILT = 1_000_000_000
_BYTES_OF_A_REFERENCE = 8


class StoredExchange(BaseModel, defer_build=True):
    # In the order sent. The lines are in the order in which the turns ended.
    number: int
    method: str = "POST"
    path: str
    # The request, as a change to that of the turn whose number is `base`.
    base: int | None = None
    request: dict[str, Any]
    status: int = 200
    headers: dict[str, str] = {}
    # Bytes that are not UTF-8 are held as lone surrogates, which pydantic's `str` refuses.
    body: Any = ""
    ending: Ending = "complete"
    elapsed_s: float = 0.0
    timing: Timing


class Line(BaseModel, defer_build=True):
    """A line after the header has one of these. Later releases must open it: add fields with defaults."""

    turn: StoredExchange | None = None
    # The last one holds.
    stack: Stack | None = None
    prompt_changes: dict[int, PromptChange] | None = None


def is_recording(head: bytes) -> bool:
    """Whether a file that starts so is a recording, of any format version."""
    return bool(_OPENING.match(head))


def read_recording(lines: Iterable[bytes], name: str) -> Recording:
    """The recording in these lines. Those that are damaged, as by a kill, are skipped and counted.

    Raises:
        BadInput: it is past a limit.
        StoreError: its header is damaged, or a later release wrote it.
    """
    lines = iter(lines)
    header = parse_header(next(lines, b""), name)
    turns, stack, changes = _Turns(), Stack(), dict[int, PromptChange]()
    skipped = damaged = size = 0
    for text in lines:
        size += len(text)
        try:
            line = Line.model_validate(json.loads(text))
            if line.turn:
                turns.add(line.turn)
            stack, changes = line.stack or stack, line.prompt_changes or changes
            skipped += not line.model_fields_set
        except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
            skipped, damaged = skipped + bool(text.strip()), damaged + bool(text.strip())
        if size > LARGEST_FILE or len(turns.by_number) > MOST_TURNS or turns.rebuilt_bytes > _LARGEST_REBUILT:
            raise BadInput(
                f"The recording {name} is over the limit of {LARGEST_FILE // 10**6} MB, {MOST_TURNS:,} turns, "
                f"or {_LARGEST_REBUILT // 10**6:,} MB once its requests are rebuilt.",
                "Give its first part, as from `head -n 2000`.",
            )
    numbers = sorted(turns.by_number)
    return Recording(
        replace(stack, client=_client_of(header)),
        [turns.by_number[number] for number in numbers],
        origin=Origin("recording", name, skipped, _gaps(header, max(numbers, default=0) - len(numbers), damaged)),
        # They go by a turn's place, which a skipped line may have shifted.
        prompt_changes={} if skipped else changes,
    )


def recorded_turn(exchange: Exchange, timing: Timing, readings: Readings) -> Turn:
    reply = read_reply(exchange)
    return Turn("tap", Request(reply.api, as_dict(exchange.request), readings), reply, exchange, timing=timing)


def place_in(store: Store, recording_id: str) -> Path:
    """Where a recording is kept, or the link to one that was written elsewhere. A wrong id is `BadInput`."""
    return store.path("recording", recording_id.strip()).with_suffix(".jsonl")


def recording_path(store: Store, recording_id: str) -> Path:
    """The file of a recording.

    Raises:
        BadInput: it is no such id, or the recording was pruned or moved.
    """
    path = place_in(store, recording_id)
    if not (_own_header(path) if path.is_symlink() else path.is_file()):
        problem = f"There is no recording `{path.stem}`; old ones are pruned."
        raise BadInput(problem, "Give its file if it was moved, or record the session again with the tap.")
    return path


def recordings_of(store: Store, folder: Path) -> list[tuple[Path, str | None]]:
    """Those with a turn that were made in this working directory, each with its client. A file's stem is its id."""
    headers = {path: _own_header(path) for path in sorted((store.root / "recordings").glob("*.jsonl"))}
    return [
        (path, _client_of(header))
        for path, header in headers.items()
        if header and header.has_turns and header.folder == str(folder.resolve())
    ]


def _own_header(path: Path) -> Header | None:
    """Another file may have taken the place that a link leads to."""
    header = header_of(path)
    return header if header and header.id == path.stem else None


def _client_of(header: Header) -> str | None:
    return header.client if header.client in known_clients() else None


def _gaps(header: Header, missing: int, damaged: int) -> tuple[str, ...]:
    gaps = header.gaps
    if damaged:
        gaps.append(f"Turns that are missing because their line, or one that it builds on, is damaged: {damaged}.")
    if (unexplained := missing - damaged - sum(header.lost.values())) > 0:
        gaps.append(
            f"Turns that are missing because they are still open, or were when the tap was killed: {unexplained}."
        )
    return tuple(gaps)


class _Turns:
    """The turns that were read so far. An item that several requests hold is one object."""

    def __init__(self) -> None:
        self.by_number: dict[int, Turn] = {}
        self.rebuilt_bytes = 0
        self._readings: Readings = {}
        self._items: dict[bytes, Any] = {}
        self._ids: set[int] = set()

    def add(self, stored: StoredExchange) -> None:
        base = None if stored.base is None else self.by_number[stored.base].request.body
        request = applied(base, stored.request)
        if isinstance(request, dict):
            request = self._shared_body(request)
        body = stored.body.encode(errors="surrogateescape")
        exchange = Exchange(
            stored.method, stored.path, request, stored.status, stored.headers, body, stored.ending, stored.elapsed_s
        )
        self.by_number[stored.number] = recorded_turn(exchange, stored.timing, self._readings)

    def _shared_body(self, request: Json) -> Json:
        body = {}
        for name, value in request.items():
            if isinstance(value, list):
                self.rebuilt_bytes += _BYTES_OF_A_REFERENCE * len(value)
                body[name] = [item if id(item) in self._ids else self._shared(item) for item in value]
            else:
                body[name] = value if id(value) in self._ids else self._shared(value)
        return body

    def _shared(self, item: Any) -> Any:
        spelt = spelling(item)
        self.rebuilt_bytes += len(spelt)
        item = self._items.setdefault(fingerprint(spelt), item)
        self._ids.add(id(item))
        return item
