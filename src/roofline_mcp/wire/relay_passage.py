"""What the relay saw of one request and its reply, and the exchange that this makes."""

import re
import time
import zlib
from array import array
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from roofline_mcp import files
from roofline_mcp.json_values import parse_json
from roofline_mcp.wire.client import Ending, Exchange
from roofline_mcp.wire.read import read_objects
from roofline_mcp.wire.sse import looks_like_stream, read_stream

# Of one request or one reply that is kept, unpacked. Larger ones pass all the same.
LARGEST_BODY = 32_000_000
_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32
_DATA_LINE = re.compile(rb"data:[^\r\n]*")


class Unreadable(Exception):
    """A body is too large to keep, or packed in a way that we cannot undo."""


@dataclass(eq=False)
class Passage:
    """Filled in as the bytes pass, with no work that could hold them up. It holds the client's key: never store it."""

    method: str
    path: str
    # Names in lower case.
    request_headers: dict[str, str]
    request: bytearray = field(default_factory=bytearray, repr=False)
    status: int = 0
    headers: dict[str, str] = field(default_factory=dict)
    body: bytearray = field(default_factory=bytearray, repr=False)
    # When each piece of the body came, in seconds after the request, and where it ends.
    arrivals: "array[float]" = field(default_factory=lambda: array("d"))
    ends: "array[int]" = field(default_factory=lambda: array("q"))
    # Until the server ends it one way or another, only the client can.
    ending: Ending = "abandoned"
    sent_at: float = field(default_factory=time.time)
    started: float = field(default_factory=time.monotonic)
    total_s: float = 0.0

    @property
    def size(self) -> int:
        return len(self.request) + len(self.body)

    def sent(self, piece: bytes) -> None:
        if len(self.request) <= LARGEST_BODY:
            self.request += piece

    def received(self, piece: bytes) -> None:
        if len(self.body) <= LARGEST_BODY:
            self.body += piece
            self.arrivals.append(time.monotonic() - self.started)
            self.ends.append(len(self.body))

    def close(self) -> None:
        self.total_s = time.monotonic() - self.started


def read_passage(passage: Passage) -> tuple[Exchange, float | None]:
    """The exchange with its bodies unpacked, and how long the model's first output took.

    Raises:
        Unreadable: a body cannot be had.
    """
    sent = b"".join(_unpacked([bytes(passage.request)], passage.request_headers))
    if len(sent) > LARGEST_BODY:
        raise Unreadable
    packed = (bytes(passage.body[start:end]) for start, end in zip([0, *passage.ends], passage.ends, strict=False))
    pieces = list(_unpacked(packed, passage.headers))
    body = b"".join(pieces)
    ending = "too_large" if max(len(body), len(passage.body)) > LARGEST_BODY else passage.ending
    request, kept = parse_json(files.decode(sent)), body[:LARGEST_BODY]
    exchange = Exchange(
        passage.method, passage.path, request, passage.status, passage.headers, kept, ending, passage.total_s
    )
    wanted = _end_of_first_output(kept) if passage.status == 200 else None
    for piece, arrival in zip(pieces, passage.arrivals, strict=False):
        if wanted is not None and (wanted := wanted - len(piece)) <= 0:
            return exchange, arrival
    return exchange, None


def _unpacked(pieces: Iterable[bytes], headers: dict[str, str]) -> Iterator[bytes]:
    """Each piece unpacked, until just past the limit."""
    coding = headers.get("content-encoding", "").strip().lower()
    if coding in ("", "identity"):
        yield from pieces
        return
    if coding not in ("gzip", "x-gzip", "deflate"):
        raise Unreadable
    unpacker, room = zlib.decompressobj(wbits=_GZIP_OR_ZLIB), LARGEST_BODY + 1
    for piece in pieces:
        try:
            plain = unpacker.decompress(piece, room)
        except zlib.error:
            raise Unreadable from None
        yield plain
        if not (room := room - len(plain)):
            return


def _end_of_first_output(body: bytes) -> int | None:
    """Opening events and pings come before the model has read the prompt. A whole reply is its own first output."""
    if not looks_like_stream(files.decode(body[:200])):
        return len(body) or None
    for line in _DATA_LINE.finditer(body):
        if events := read_stream(files.decode(line[0])).events:
            reply = read_objects(events, None, streamed=True)
            if reply.content or reply.reasoning or reply.calls:
                return line.end()
    return None
