"""Writing a recording: private, free of keys, and whole up to its last line whenever the writer is killed."""

import contextlib
import fcntl
import json
import os
import stat
import time
from collections.abc import Mapping
from dataclasses import asdict, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

from roofline_mcp.errors import BadInput, StoreError
from roofline_mcp.json_values import Json
from roofline_mcp.recording.prompt_change import PromptChange
from roofline_mcp.recording.recording import Stack
from roofline_mcp.recording.session_bases import Bases
from roofline_mcp.recording.session_delta import delta
from roofline_mcp.recording.session_file import place_in
from roofline_mcp.recording.session_header import LARGEST_FILE, MOST_TURNS, Header, Loss, header_of
from roofline_mcp.recording.session_keys import (
    path_without_keys,
    reply_without_keys,
    text_without_keys,
    value_without_keys,
)
from roofline_mcp.recording.turn import Timing
from roofline_mcp.state import Store, new_id
from roofline_mcp.text import redact_json
from roofline_mcp.wire.client import Exchange

_KEPT_FOR_S = 30 * 24 * 3600
_KEPT_BYTES = 1_000_000_000
_ROOM_IN_HEADER = 160
# Any other header of a reply may hold a cookie or a key.
_KEPT_HEADERS = ("content-type", "server", "via", "retry-after", "x-litellm-version")


class SessionWriter:
    """One recording. What cannot be written is counted in `header.lost`, and raises nothing."""

    def __init__(
        self, store: Store, path: Path | None = None, *, client: str | None = None, folder: Path | None = None
    ) -> None:
        """Start a recording in the store, or else at `path`. `folder` is the working directory that it belongs to.

        Raises:
            BadInput: `path` cannot be written, or holds something already.
            StoreError: there is no `path`, and the state folder cannot be written.
        """
        created, folder = datetime.now(UTC).isoformat(timespec="seconds"), (folder or Path()).resolve()
        self.header = Header(id=new_id("recording"), created=created, folder=str(folder), client=client)
        self._place = place_in(store, self.header.id)
        self.path = path or self._place
        self._descriptor = _open_given(path) if path else _open_in(store, self._place)
        self._header_size = len(self.header.encoded()) + _ROOM_IN_HEADER
        self._size = self._turns = self._last_number = 0
        self._bases = Bases()
        with contextlib.suppress(OSError):
            # The lock tells `prune_recordings` that it is in use.
            fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        self._append(b"")
        if path:
            with contextlib.suppress(OSError, StoreError):
                store.folder("recordings")
                self._place.symlink_to(path.resolve())
        prune_recordings(store)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def name(self) -> str:
        """What to give as `session`."""
        return self.header.id if self.path == self._place else str(self.path)

    def add_turn(self, exchange: Exchange, timing: Timing, number: int | None = None) -> Exchange:
        """Store a turn, and return it as stored. `number` is its place in the order sent, by default the next."""
        number = number or self._last_number + 1
        self._last_number = max(number, self._last_number)
        new, base = self._bases.matched(number, exchange.request) if isinstance(exchange.request, dict) else (None,) * 2
        body = reply_without_keys(exchange.body.decode(errors="surrogateescape"))
        clean = replace(
            exchange,
            path=path_without_keys(exchange.path),
            request=new.body if new else value_without_keys(exchange.request),
            headers={name: text_without_keys(text) for name, text in exchange.headers.items() if name in _KEPT_HEADERS},
            body=body.encode(errors="surrogateescape"),
        )
        turn = {
            "number": number,
            **vars(clean),
            "base": base and base.number,
            "request": delta(base and base.body, clean.request, id),
            "body": body,
            "elapsed_s": round(clean.elapsed_s, 4),
            "timing": {name: round(value, 4) for name, value in asdict(timing).items() if value is not None},
        }
        line = _line({"turn": turn})
        if self._turns >= MOST_TURNS or self._size + len(line) > LARGEST_FILE or "full" in self.header.lost:
            self.note_loss("full")
        elif not self._append(line):
            self.note_loss("unwritable")
        else:
            self._turns += 1
            self._change_header(has_turns=True)
            if new:
                self._bases.keep(new, base)
        return clean

    def set_stack(self, stack: Stack) -> None:
        self.set_client(stack.client)
        self._append(_line({"stack": redact_json(asdict(stack.fit_to_store()))}))

    def set_client(self, client: str | None) -> None:
        """The first that is named stays."""
        self._change_header(client=self.header.client or client)

    def set_prompt_changes(self, changes: Mapping[int, PromptChange]) -> None:
        stored = {number: asdict(change) for number, change in changes.items()}
        self._append(_line({"prompt_changes": value_without_keys(stored)}))

    def note_loss(self, loss: Loss, turns: int = 1) -> None:
        self._change_header(lost={**self.header.lost, loss: self.header.lost.get(loss, 0) + turns})

    def note_the_rest_as_lost(self, turns: int) -> None:
        """Count what is neither in the file nor explained, of this many turns in all."""
        with contextlib.suppress(OSError):
            if self.path.is_file():
                with self.path.open("rb") as lines:
                    written = sum(line.startswith(b'{"turn"') for line in lines)
                self.note_loss("failed", turns - written - sum(self.header.lost.values()))

    def catch_up(self) -> None:
        """Take over the header that a forked copy of this writer has left."""
        self.header = header_of(self.path) or self.header

    def close(self) -> None:
        """A recording in the store that has no turn is deleted."""
        with contextlib.suppress(OSError):
            os.fsync(self._descriptor)
        with contextlib.suppress(OSError):
            os.close(self._descriptor)
            if not self.header.has_turns:
                self._place.unlink()

    def _header_line(self) -> bytes:
        return self.header.encoded().ljust(self._header_size) + b"\n"

    def _change_header(self, **changes: Any) -> None:
        before, self.header = self.header, self.header.model_copy(update=changes)
        if self._size and self.header != before:
            with contextlib.suppress(OSError):
                os.pwrite(self._descriptor, self._header_line(), 0)

    def _append(self, line: bytes) -> bool:
        """Write all of the line or none of it, after the header if that is not there yet."""
        content = line if self._size else self._header_line() + line
        if self._size + len(content) > LARGEST_FILE:
            return False
        try:
            rest = memoryview(content)
            while rest:
                rest = rest[os.write(self._descriptor, rest) :]
        except OSError:
            with contextlib.suppress(OSError):
                os.lseek(self._descriptor, self._size, os.SEEK_SET)
                os.ftruncate(self._descriptor, self._size)
            return False
        self._size += len(content)
        return True


def prune_recordings(store: Store) -> None:
    """Delete those that are too old, then the oldest until the rest fit. Of a `--record` file only the link goes."""
    found = []
    for path in (store.root / "recordings").glob("*.jsonl"):
        # Another process may be pruning too.
        with contextlib.suppress(OSError):
            if path.exists():
                found.append((path.stat().st_mtime, path.lstat().st_size, path))
            else:
                path.unlink()
    kept_bytes = 0
    for modified, size, path in sorted(found, reverse=True):
        kept_bytes += size
        if time.time() - modified > _KEPT_FOR_S or (kept_bytes > _KEPT_BYTES and not path.is_symlink()):
            with contextlib.suppress(OSError):
                _delete_unless_in_use(path)


def _delete_unless_in_use(path: Path) -> None:
    with os.fdopen(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        path.unlink()


def _line(record: Json) -> bytes:
    # UTF-8 cannot carry a lone surrogate, and this escape for it is also JSON's.
    return json.dumps(record, ensure_ascii=False, separators=(",", ":")).encode(errors="backslashreplace") + b"\n"


def _open_in(store: Store, path: Path) -> int:
    store.folder("recordings")
    try:
        return os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    except OSError as error:
        raise StoreError(f"{path} cannot be written ({error.strerror}).", "Make room there, or use --record.") from None


def _open_given(path: Path) -> int:
    """An empty file will do, such as one from `mktemp`."""
    try:
        # A pipe that nobody reads would block for ever.
        with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_NONBLOCK, 0o600), "wb") as file:
            os.set_blocking(file.fileno(), True)
            status = os.fstat(file.fileno())
            if status.st_size:
                raise BadInput(f"{path} exists, and is not written over.", "Name another file, or delete that one.")
            if stat.S_ISREG(status.st_mode):
                os.fchmod(file.fileno(), 0o600)
            return os.dup(file.fileno())
    except OSError as error:
        raise BadInput(f"{path} cannot be written ({error.strerror}).", "Check that its folder exists.") from None
