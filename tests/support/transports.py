"""Two ways to reach a gateway: in memory, which is quick, and over a real socket."""

import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import anyio
import httpx

from tests.support.gateway import DROP, STALL


def pieces_of(answer):
    if isinstance(answer, dict):
        return [json.dumps(answer)]
    is_plain = isinstance(answer, list) and all(isinstance(piece, str) for piece in answer)
    return ["".join(answer)] if is_plain else answer


class InMemory(httpx.AsyncBaseTransport):
    """Each gateway has the port of its place in the list."""

    def __init__(self, *gateways):
        self._gateways = gateways

    async def handle_async_request(self, request):
        gateway = self._gateways[request.url.port - 1]
        status, answer = gateway.answer(request.url.path, json.loads(request.content or "null"))
        return httpx.Response(status, content=self._body(answer))

    async def _body(self, answer):
        for piece in pieces_of(answer):
            if piece is DROP:
                raise httpx.ReadError("dropped")
            await (anyio.sleep_forever() if piece is STALL else anyio.lowlevel.checkpoint())
            yield piece.encode()


class Listener(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, gateway):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url, self.gateway = f"http://127.0.0.1:{self.server_port}", gateway
        self.headers_seen = []
        # Released for each reply that stalls, and again when its client has closed the connection.
        self.stalled, self.abandoned = threading.Semaphore(0), threading.Semaphore(0)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        self.close_connection = True
        self.server.headers_seen.append(self.headers)
        body = self.rfile.read(int(self.headers.get("Content-Length") or 0))
        status, answer = self.server.gateway.answer(self.path.partition("?")[0], json.loads(body or "null"))
        with contextlib.suppress(ConnectionError):
            self.send_response(status)
            self.send_header("Content-Type", "application/json" if isinstance(answer, dict) else "text/event-stream")
            self.send_header("Transfer-Encoding", "chunked")
            self.end_headers()
            self._send(pieces_of(answer))

    do_POST = do_GET

    def _send(self, pieces):
        for piece in pieces:
            if piece is STALL:
                self.server.stalled.release()
                with contextlib.suppress(ConnectionError):
                    self.rfile.read(1)
                self.server.abandoned.release()
            if piece in (STALL, DROP):
                return
            data = piece.encode()
            self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
        self.wfile.write(b"0\r\n\r\n")

    def log_message(self, *arguments):
        pass
