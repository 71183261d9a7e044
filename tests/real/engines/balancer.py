"""A round-robin balancer that passes each request and reply on unchanged, and adds nothing that names the server."""

import contextlib
import itertools
import threading
from collections.abc import Iterator
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.real.engines.process import Running


@contextlib.contextmanager
def round_robin(*replicas: Running) -> Iterator[str]:
    """The balancer's address."""
    with _Balancer(replicas) as balancer:
        threading.Thread(target=balancer.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{balancer.server_port}"
        finally:
            balancer.shutdown()


class _Balancer(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, replicas: tuple[Running, ...]) -> None:
        super().__init__(("127.0.0.1", 0), _Passage)
        self.ports = itertools.cycle([replica.command.port for replica in replicas])


class _Passage(BaseHTTPRequestHandler):
    """It speaks HTTP/1.0, so closing the connection ends a reply."""

    def do_GET(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length") or 0))
        replica = HTTPConnection("127.0.0.1", next(self.server.ports))
        with contextlib.closing(replica), contextlib.suppress(ConnectionError):
            replica.request(self.command, self.path, body, dict(self.headers))
            with replica.getresponse() as reply:
                self.send_response_only(reply.status)
                for name, value in reply.getheaders():
                    if name.lower() not in ("transfer-encoding", "connection"):
                        self.send_header(name, value)
                self.end_headers()
                while piece := reply.read1():
                    self.wfile.write(piece)

    do_POST = do_GET
