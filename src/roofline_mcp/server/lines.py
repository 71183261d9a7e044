"""Lines of input, of a bounded length. The SDK's reader holds a line in memory however long it grows."""

import contextlib
import fcntl
import os
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO

# The longest evidence fits with every character written as `\uXXXX`.
LONGEST_LINE = 200_000_000
_PIECE_BYTES = 2**20
# Enough of a line's start or end to hold the members around `params`.
END_BYTES = 1024


@dataclass(frozen=True)
class TooLong:
    """What is kept of a line of over `LONGEST_LINE` bytes."""

    head: bytes
    # None while the rest is still to come.
    tail: bytes | None = None


@contextlib.contextmanager
def private_stdin() -> Iterator[BinaryIO]:
    """Stdin for one reader. Meanwhile other code and child processes find it empty, so none can take a message."""
    shared = sys.stdin.fileno()
    # Above the standard three, any of which may be closed.
    private = fcntl.fcntl(shared, fcntl.F_DUPFD_CLOEXEC, 3)
    with os.fdopen(private, "rb") as stream, open(os.devnull, "rb") as nothing:  # noqa: PTH123
        os.dup2(nothing.fileno(), shared)
        try:
            yield stream
        finally:
            os.dup2(private, shared)


def read_lines(stream: BinaryIO) -> Iterator[bytes | TooLong]:
    """Each line. One that is too long comes twice: as it passes the limit, and with its tail once it has ended."""
    while piece := stream.readline(_PIECE_BYTES):
        if piece.endswith(b"\n"):
            yield piece.removesuffix(b"\n")
        else:
            yield from _long_line(_pieces(piece, stream))


def _pieces(piece: bytes, stream: BinaryIO) -> Iterator[bytes]:
    """The line that begins with this piece, less its newline."""
    yield piece
    while not piece.endswith(b"\n") and (piece := stream.readline(_PIECE_BYTES)):
        yield piece.removesuffix(b"\n")


def _long_line(pieces: Iterator[bytes]) -> Iterator[bytes | TooLong]:
    head, tail, length = b"", b"", 0
    with contextlib.closing(_Spool()) as spool:
        for piece in pieces:
            head, tail, length = head or piece[:END_BYTES], _end_of(tail, piece), length + len(piece)
            if length > LONGEST_LINE:
                break
            spool.add(piece)
        else:
            yield spool.take()
            return
    yield TooLong(head)
    for piece in pieces:
        tail = _end_of(tail, piece)
    yield TooLong(head, tail)


def _end_of(tail: bytes, piece: bytes) -> bytes:
    return (tail + piece[-END_BYTES:])[-END_BYTES:]


class _Spool:
    """A line that may yet prove too long. It waits in a nameless file, and in memory only if the disk has no room."""

    def __init__(self) -> None:
        self._file: BinaryIO | None = None
        self._unwritten: list[bytes] = []

    def add(self, piece: bytes) -> None:
        written = 0
        if not self._unwritten:
            with contextlib.suppress(OSError):
                self._file = self._file or tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
                written = self._file.write(piece)
        if written < len(piece):
            self._unwritten.append(piece[written:])

    def take(self) -> bytes:
        if self._file:
            self._file.seek(0)
        line = b"".join([self._file.read() if self._file else b"", *self._unwritten])
        self.close()
        return line

    def close(self) -> None:
        self._unwritten.clear()
        if self._file:
            self._file.close()
