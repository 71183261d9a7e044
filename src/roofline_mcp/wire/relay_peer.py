"""One of the relay's two connections, read and written as HTTP/1.1."""

import contextlib
import json
from collections.abc import AsyncIterator
from http import HTTPStatus

import anyio
import h11
from anyio.abc import ByteStream

BROKEN = (anyio.BrokenResourceError, anyio.ClosedResourceError, OSError)
_PIECE_BYTES = _LONGEST_HEAD = 256 * 1024


@contextlib.asynccontextmanager
async def closing(stream: ByteStream) -> AsyncIterator[None]:
    """Close at once, with no wait for the other side."""
    try:
        yield
    finally:
        await anyio.aclose_forcefully(stream)


class Peer:
    def __init__(self, stream: ByteStream, role: type[h11.CLIENT] | type[h11.SERVER]) -> None:
        self.stream = stream
        self.http = h11.Connection(role, max_incomplete_event_size=_LONGEST_HEAD)

    async def receive(self) -> bytes:
        try:
            return await self.stream.receive(_PIECE_BYTES)
        except anyio.EndOfStream:
            return b""

    async def next_event(self) -> object:
        while (event := self.http.next_event()) is h11.NEED_DATA:
            self.http.receive_data(await self.receive())
        return event

    async def send(self, *events: h11.Event) -> None:
        if content := b"".join(self.http.send(event) or b"" for event in events):
            await self.stream.send(content)

    async def answer(self, status: int, reason: str, *, has_body: bool = True) -> None:
        """An error of our own, in a form that the clients of all three APIs show."""
        error = {"type": "api_error", "message": f"roofline-mcp tap: {reason}"}
        body = json.dumps({"type": "error", "error": error}).encode()
        headers = [("Content-Type", "application/json"), ("Content-Length", str(len(body))), ("Connection", "close")]
        head = h11.Response(status_code=status, headers=headers, reason=HTTPStatus(status).phrase)
        await self.send(head, h11.Data(body if has_body else b""), *([h11.EndOfMessage()] if has_body else []))

    async def discard_upload(self) -> None:
        """To close a connection with unread bytes resets it, and the client may lose the answer."""
        while self.http.their_state is h11.SEND_BODY:
            await self.next_event()
