import contextlib
import gzip
import socket
import threading
import tracemalloc
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import anyio
import pytest

from roofline_mcp.errors import BadInput, Unreachable
from roofline_mcp.policy import Endpoint, Policy
from roofline_mcp.wire.client import Http
from roofline_mcp.wire.pace import Limits
from tests.support.stand_in import serving

pytestmark = pytest.mark.anyio
OK = b"HTTP/1.1 200 OK\r\n\r\n"


@contextlib.contextmanager
def server(answer=lambda handler: handler.wfile.write(OK + b"{}")):
    """A server on a free port whose `answer` writes raw bytes. `seen` has the headers of each request."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.server.seen.append(self.headers)
            with contextlib.suppress(ConnectionError):
                answer(self)

    listener = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    listener.url, listener.seen = f"http://127.0.0.1:{listener.server_port}", []
    with serving(listener):
        yield listener


def sending(data):
    return server(lambda handler: handler.wfile.write(data))


async def get(endpoint, **options):
    async with Http(Endpoint(endpoint) if isinstance(endpoint, str) else endpoint) as http:
        return await http.exchange("GET", "/", **options)


async def test_a_redirect_is_returned_and_not_followed():
    with server() as elsewhere, sending(f"HTTP/1.1 307 Moved\r\nLocation: {elsewhere.url}\r\n\r\n".encode()) as first:
        exchange = await get(Endpoint(first.url, "a-secret-key"))
    assert (exchange.status, exchange.headers["location"]) == (307, elsewhere.url)
    assert elsewhere.seen == []


async def test_proxy_variables_and_netrc_are_ignored(monkeypatch, tmp_path):
    (tmp_path / "netrc").write_text("machine 127.0.0.1 login me password hunter2\n")
    with server() as proxy, server() as wanted:
        for name in ("HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy"):
            monkeypatch.setenv(name, proxy.url)
        for name in ("NO_PROXY", "no_proxy"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
        assert (await get(wanted.url)).ok
    assert proxy.seen == []
    assert wanted.seen[0]["authorization"] is None


async def test_a_key_goes_to_its_own_origin_alone():
    with server() as own, server() as other:
        policy = Policy().with_key(own.url, "a-secret-key")
        for listener in (own, other):
            await get(policy.endpoint(listener.url))
    assert own.seen[0]["authorization"] == "Bearer a-secret-key"
    assert other.seen[0]["authorization"] is None


@pytest.mark.parametrize("key", ["two\nlines", "clé-secrète"])
def test_a_key_that_no_header_can_carry_is_refused_without_showing_it(key):
    with pytest.raises(BadInput) as refusal:
        Http(Endpoint("http://127.0.0.1:1", key))
    assert key not in str(refusal.value)


async def test_a_closed_port_says_that_nothing_listens():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(Unreachable, match="Nothing is listening"):
            await get(f"http://127.0.0.1:{unused.getsockname()[1]}")


async def test_a_body_that_never_ends_is_cut_at_the_size_limit():
    def endless(handler):
        handler.wfile.write(OK)
        while True:
            handler.wfile.write(b"x" * 4096)

    with server(endless) as listener:
        exchange = await get(listener.url, limits=Limits(max_bytes=50_000))
    assert (exchange.ending, len(exchange.body)) == ("too_large", 50_000)


async def test_a_compressed_body_cannot_outgrow_the_size_limit():
    bomb = gzip.compress(gzip.compress(b" " * 30_000_000, 1))
    with sending(b"HTTP/1.1 200 OK\r\nContent-Encoding: gzip, gzip\r\n\r\n" + bomb) as listener:
        tracemalloc.start()
        await get(listener.url, limits=Limits(max_bytes=50_000))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < 15_000_000


async def test_a_body_that_is_compressed_unasked_is_read():
    with sending(b"HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\n\r\n" + gzip.compress(b'{"a": 1}')) as listener:
        assert (await get(listener.url)).json() == {"a": 1}


@pytest.mark.parametrize(
    ("sent", "status", "body"),
    [(b"", 0, b""), (b"not HTTP\r\n\r\n", 0, b""), (b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nhalf", 200, b"half")],
)
async def test_a_dropped_connection_keeps_what_came(sent, status, body):
    with sending(sent) as listener:
        exchange = await get(listener.url)
    assert (exchange.ending, exchange.status, exchange.body) == ("dropped", status, body)


async def test_cancelling_closes_the_connection():
    begun, closed = threading.Event(), threading.Event()

    def hold(handler):
        handler.wfile.write(OK + b"data: {}\n\n")
        begun.set()
        with contextlib.suppress(ConnectionError):
            handler.rfile.read(1)
        closed.set()

    with server(hold) as listener:
        async with Http(Endpoint(listener.url)) as http:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(http.exchange, "GET", "/")
                await anyio.to_thread.run_sync(begun.wait, 30)
                tasks.cancel_scope.cancel()
            assert await anyio.to_thread.run_sync(closed.wait, 30)


@pytest.mark.parametrize("sent", [OK + b"[1]", OK + b"<html>", b"HTTP/1.1 404 No\r\n\r\n{}", OK + b"[" * 100_000])
async def test_asking_gives_an_empty_object_for_anything_but_an_object(sent):
    with sending(sent) as listener:
        async with Http(Endpoint(listener.url)) as http:
            assert await http.ask("/") == {}
