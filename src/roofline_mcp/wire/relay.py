"""A pass-through in front of one server. It repairs nothing, waits without limit, and holds one piece at a time."""

import contextlib
import socket
import ssl
from typing import Protocol
from urllib.parse import quote, urlsplit

import anyio
import h11
from anyio.abc import ByteStream, SocketListener

from roofline_mcp import urls
from roofline_mcp.errors import BadInput
from roofline_mcp.wire.relay_crossing import Crossing
from roofline_mcp.wire.relay_headers import headers_of, refusal, request_headers
from roofline_mcp.wire.relay_passage import Passage
from roofline_mcp.wire.relay_peer import Peer, closing

# After running out of file descriptors.
_ACCEPT_AGAIN_S = 0.1


class Watcher(Protocol):
    """Told of each request that is passed on. Neither method may wait or raise."""

    def opened(self, passage: Passage) -> None: ...

    def closed(self, passage: Passage) -> None: ...


def listen(port: int) -> socket.socket:
    """A socket on loopback. With port 0, on any that is free.

    Raises:
        BadInput: the port cannot be had.
    """
    try:
        return socket.create_server(("127.0.0.1", port), backlog=socket.SOMAXCONN)
    except OSError as error:
        reason = (error.strerror or "").partition(" (")[0]
        raise BadInput(f"Port {port} cannot be used ({reason}).", "Name another, or leave out --port.") from None


class Relay:
    def __init__(self, url: str, watcher: Watcher) -> None:
        """`url` is a `urls.base_url`."""
        parts = urlsplit(url)
        self._url, self._watcher = url, watcher
        self._host, self._port = parts.hostname or "", urls.port(url)
        self._authority, self._prefix = parts.netloc.encode(), quote(parts.path, safe="/%:@!$&'()*+,;=").encode()
        self._tls = ssl.create_default_context() if parts.scheme == "https" else None

    async def serve(self, listening: socket.socket) -> None:
        """Relay until cancelled, which drops every connection."""
        async with await SocketListener.from_socket(listening) as listener, anyio.create_task_group() as tasks:
            while True:
                try:
                    tasks.start_soon(self._serve_client, await listener.accept())
                except OSError:
                    await anyio.sleep(_ACCEPT_AGAIN_S)

    async def _serve_client(self, stream: ByteStream) -> None:
        client = Peer(stream, h11.SERVER)
        # Whatever goes wrong on one connection ends that one alone.
        with contextlib.suppress(Exception):
            async with closing(stream):
                await self._serve_requests(client)

    async def _serve_requests(self, client: Peer) -> None:
        try:
            while isinstance(request := await client.next_event(), h11.Request):
                if refused := refusal(request):
                    await client.answer(*refused, has_body=request.method != b"HEAD")
                    await client.discard_upload()
                    return
                await self._pass_on(client, request)
                if set(client.http.states.values()) != {h11.DONE}:
                    return
                client.http.start_next_cycle()
        except h11.RemoteProtocolError as error:
            await client.answer(error.error_status_hint, "The request is not valid HTTP/1.1.")

    async def _pass_on(self, client: Peer, request: h11.Request) -> None:
        passage = Passage(request.method.decode(), request.target.decode(), headers_of(request))
        headers = request_headers(request, self._authority)
        head = h11.Request(method=request.method, target=self._prefix + request.target, headers=headers)
        self._watcher.opened(passage)
        try:
            await Crossing(client, passage, self._url).run(head, self._connect)
        finally:
            passage.close()
            self._watcher.closed(passage)

    async def _connect(self) -> ByteStream:
        """A new connection for each request: llama-server sometimes drops one that is reused after a stream."""
        if self._tls:
            return await anyio.connect_tcp(self._host, self._port, ssl_context=self._tls, tls_standard_compatible=False)
        return await anyio.connect_tcp(self._host, self._port)
