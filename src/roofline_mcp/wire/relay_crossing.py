"""One request on its way to the server, and the reply on its way back. The two move at the same time."""

import contextlib
import ssl
from collections.abc import Awaitable, Callable

import anyio
import h11
from anyio.abc import ByteStream

from roofline_mcp.wire.relay_headers import headers_of, reply_headers
from roofline_mcp.wire.relay_passage import Passage
from roofline_mcp.wire.relay_peer import BROKEN, Peer, closing

# Of later requests, which a client may send before it has this reply.
_MOST_READ_AHEAD = 1_000_000


class Crossing:
    def __init__(self, client: Peer, passage: Passage, url: str) -> None:
        self._client, self._passage, self._url = client, passage, url
        self._server: Peer | None = None
        self._has_tried, self._is_uploaded = anyio.Event(), anyio.Event()

    async def run(self, head: h11.Request, connect: Callable[[], Awaitable[ByteStream]]) -> None:
        """Return when the reply has ended or either side has gone. A reply that was cut is left without its end."""
        if self._client.http.they_are_waiting_for_100_continue:
            await self._client.send(h11.InformationalResponse(status_code=100, headers=[], reason=b"Continue"))
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._upload, tasks.cancel_scope)
            try:
                stream = await connect()
            except (*BROKEN, anyio.EndOfStream) as error:
                self._passage.ending = "unreachable"
                self._has_tried.set()
                await self._is_uploaded.wait()
                await self._answer_for_server(_why_unreachable(error))
            else:
                async with closing(stream):
                    await self._exchange(Peer(stream, h11.CLIENT), head)
            tasks.cancel_scope.cancel()

    async def _exchange(self, server: Peer, head: h11.Request) -> None:
        self._server = server
        await self._forward(head)
        self._has_tried.set()
        await self._download(server)
        if server.http.their_state is h11.SWITCHED_PROTOCOL:
            await self._client.stream.send(server.http.trailing_data[0])
            while content := await server.receive():
                await self._client.stream.send(content)
        elif self._passage.ending == "complete":
            # A server may refuse a request before it has all of it, and most clients read only once they have sent it.
            self._server = None
            await anyio.aclose_forcefully(server.stream)
            await self._is_uploaded.wait()

    async def _upload(self, crossing: anyio.CancelScope) -> None:
        """Pass on the request's body, then end the crossing if the client hangs up."""
        client = self._client
        with contextlib.suppress(*BROKEN, h11.RemoteProtocolError):
            while client.http.their_state is h11.SEND_BODY:
                event = await client.next_event()
                assert isinstance(event, h11.Data | h11.EndOfMessage)
                if isinstance(event, h11.Data):
                    self._passage.sent(event.data)
                await self._has_tried.wait()
                await self._forward(event)
            self._is_uploaded.set()
            while content := await client.receive():
                if self._server and self._passage.status == 101:
                    await self._server.stream.send(content)
                    continue
                client.http.receive_data(content)
                if len(client.http.trailing_data[0]) > _MOST_READ_AHEAD:
                    await anyio.sleep_forever()
        crossing.cancel()

    async def _forward(self, event: h11.Event) -> None:
        # What a server that stops reading has to say is for `_download` to find.
        with contextlib.suppress(*BROKEN, h11.LocalProtocolError):
            if self._server:
                await self._server.send(event)

    async def _download(self, server: Peer) -> None:
        passage, is_garbled = self._passage, False
        while passage.ending == "abandoned":
            events: list[h11.Event] = []
            try:
                server.http.receive_data(await server.receive())
                while passage.ending == "abandoned" and (event := server.http.next_event()) is not h11.NEED_DATA:
                    events.append(self._for_client(event))
            except BROKEN:
                passage.ending = "dropped"
            except h11.RemoteProtocolError:
                passage.ending, is_garbled = "dropped", not server.http.trailing_data[1]
            await self._client.send(*events)
        if is_garbled and not passage.status:
            await self._answer_for_server("does not answer in HTTP/1.1. Check its port, and whether it wants https")

    def _for_client(self, event: object) -> h11.Event:
        passage = self._passage
        if isinstance(event, h11.Data):
            passage.received(event.data)
            return event
        if isinstance(event, h11.EndOfMessage):
            passage.ending = "complete"
            return event if self._client.http.their_http_version == b"1.1" else h11.EndOfMessage()
        if not isinstance(event, h11.Response | h11.InformationalResponse):
            raise anyio.BrokenResourceError
        if isinstance(event, h11.Response):
            passage.status, passage.headers = event.status_code, headers_of(event)
        elif event.status_code == 101:
            passage.status, passage.ending = event.status_code, "complete"
        return type(event)(status_code=event.status_code, headers=reply_headers(event), reason=event.reason)

    async def _answer_for_server(self, problem: str) -> None:
        await self._client.answer(502, f"{self._url} {problem}.", has_body=self._passage.method != "HEAD")


def _why_unreachable(error: BaseException) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        return "has a certificate that is not trusted. Name its CA in SSL_CERT_FILE"
    if isinstance(error, ssl.SSLError | anyio.BrokenResourceError | anyio.EndOfStream):
        return "cannot be reached over TLS. Try it with http:// in place of https://"
    return "cannot be reached: the server is down, or its address is wrong"
