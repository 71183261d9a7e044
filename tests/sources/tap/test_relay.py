import contextlib
import http.client
import json
import os
import socket
import ssl
import struct
import subprocess

import psutil
import pytest

from tests.support.tap import ASKED, CHAT, STREAM_HEAD, Upstream, chunk, event, stream_of, whole


def received(client, until=None):
    content = b""
    while not (until and until in content) and (piece := client.recv(65536)):
        content += piece
    return content


def test_bodies_and_headers_pass_as_they_are_under_a_prefix(start, upstream):
    tap = start(f"{upstream.url}/gateway/v1", env={"INFER_API_KEY": "the-operators-key"})
    sent, answer, client = os.urandom(300_000), os.urandom(300_000), tap.socket()
    head = "PUT /any/%2Froute?a=1&a=2 HTTP/1.1\r\nHost: localhost\r\nX-Odd: one\r\nx-odd: two\r\nKeep-Alive: 5\r\n"
    client.sendall(f"{head}Content-Length: {len(sent)}\r\n\r\n".encode() + sent)
    visit, reply = upstream.visit(), whole(answer, "418 Short And Stout", "Set-Cookie: a", "Set-Cookie: b")
    assert visit.answer(reply) == sent
    assert (visit.head.method, visit.head.target) == (b"PUT", b"/gateway/any/%2Froute?a=1&a=2")
    assert visit.head.headers.raw_items() == [
        (b"Host", upstream.url.removeprefix("http://").encode()),
        (b"X-Odd", b"one"),
        (b"x-odd", b"two"),
        (b"Content-Length", b"300000"),
    ]
    assert received(client, answer[-20:]) == reply
    listening = [each for each in psutil.Process(tap.process.pid).net_connections() if each.status == "LISTEN"]
    assert [each.laddr for each in listening] == [("127.0.0.1", tap.port)]


def test_one_connection_serves_requests_of_every_kind(tap, upstream):
    connection = tap.connection()
    cases = [
        ("HEAD", b"HTTP/1.1 200 OK\r\nContent-Length: 50\r\n\r\n", b""),
        ("DELETE", b"HTTP/1.1 204 No Content\r\n\r\n", b""),
        ("GET", b"HTTP/1.0 200 OK\r\n\r\nuntil it closes", b"until it closes"),
        ("GET", whole(b"moved", "307 Moved", "Location: /there", "Connection: close"), b"moved"),
        ("POST", b"HTTP/1.1 100 Continue\r\n\r\n" + whole(b"done"), b"done"),
    ]
    sockets = set()
    for method, reply, body in cases:
        connection.request(method, "/route")
        sockets.add(connection.sock)
        visit = upstream.visit()
        visit.answer(reply)
        visit.socket.close()
        assert connection.getresponse().read() == body
    assert len(sockets) == 1


def test_requests_sent_ahead_are_answered_in_order(tap, upstream):
    client = tap.socket()
    client.sendall(b"GET /one HTTP/1.1\r\nHost: localhost\r\n\r\n")
    first = upstream.visit()
    client.sendall(b"GET /two HTTP/1.0\r\n\r\n")
    first.answer(whole(b"first"))
    upstream.visit().answer(STREAM_HEAD + chunk(b"second") + chunk(b""))
    assert [part.rpartition(b"\r\n")[2] for part in received(client).split(b"HTTP/1.1")] == [b"", b"first", b"second"]


def test_pieces_pass_both_ways_as_they_arrive(tap, upstream):
    client = tap.socket()
    client.sendall(
        b"POST /up HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\nExpect: 100-continue\r\n\r\n"
    )
    assert received(client, b"\r\n\r\n").startswith(b"HTTP/1.1 100")
    visit = upstream.visit()
    for piece in (b"one", b"two"):
        client.sendall(chunk(piece))
        assert visit.next_event().data == piece
    client.sendall(chunk(b""))
    visit.answer(STREAM_HEAD)
    assert received(client, b"\r\n\r\n") == STREAM_HEAD
    for piece in (b"data: half an ev", b"\xc3", b""):
        visit.socket.sendall(chunk(piece))
        assert received(client, chunk(piece)) == chunk(piece)


def test_a_client_that_does_not_read_holds_up_the_server(tap, upstream):
    tap.send(path="/large")
    visit = upstream.visit()
    visit.answer(STREAM_HEAD)
    visit.socket.settimeout(1)
    with pytest.raises(TimeoutError):
        list(map(visit.socket.sendall, [chunk(bytes(1_000_000))] * 200))


@pytest.mark.parametrize("so_far", [b"", STREAM_HEAD + chunk(event({"content": "So"}))])
def test_a_clients_hang_up_reaches_the_server(tap, upstream, so_far):
    client = tap.send().sock
    visit = upstream.visit()
    visit.answer(so_far)
    assert not so_far or received(client, b"So")
    client.close()
    assert visit.is_hung_up()
    reply = tap.recording(1).turns[0].reply
    assert (reply.ending, reply.status, reply.content) == ("abandoned", *((200, "So") if so_far else (0, "")))


@pytest.mark.parametrize("is_reset", [False, True])
@pytest.mark.parametrize("head", [STREAM_HEAD + b"ff\r\n", b"HTTP/1.1 200 OK\r\nContent-Length: 999\r\n\r\n"])
def test_a_dropped_reply_reaches_the_client_as_dropped(tap, upstream, head, is_reset):
    connection, visit = tap.send(), upstream.visit()
    visit.answer(head + event({"content": "So"}))
    reply = connection.getresponse()
    assert reply.read(len(event({"content": "So"})))
    visit.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", is_reset, 0))
    visit.socket.close()
    with pytest.raises(http.client.IncompleteRead):
        reply.read()
    assert tap.recording(1).turns[0].reply.ending == "dropped"


def test_a_server_that_hangs_up_unanswered_does_so_to_the_client(tap, upstream):
    connection, visit = tap.send(), upstream.visit()
    visit.body()
    visit.socket.close()
    with pytest.raises(http.client.RemoteDisconnected):
        connection.getresponse()
    assert (tap.recording(1).turns[0].reply.ending, tap.recording().turns[0].reply.status) == ("dropped", 0)


def test_a_refusal_that_comes_before_the_upload_ends_is_passed_on(tap, upstream):
    client = tap.socket()
    client.sendall(b"POST /up HTTP/1.1\r\nHost: localhost\r\nContent-Length: 20000000\r\n\r\n")
    visit = upstream.visit()
    visit.socket.sendall(whole(b"too large", "413 Too Large"))
    visit.socket.close()
    client.sendall(bytes(20_000_000))
    assert received(client, b"too large").startswith(b"HTTP/1.1 413")


def test_what_is_not_http_gets_an_answer_that_says_so(tap, upstream):
    connection = tap.send()
    upstream.visit().answer(b"SSH-2.0-Something\r\n\r\n")
    reply = connection.getresponse()
    assert (reply.status, b"HTTP/1.1" in reply.read()) == (502, True)
    client = tap.socket()
    client.sendall(b"not a request\r\n\r\n")
    assert received(client).startswith(b"HTTP/1.1 400")


def test_a_server_that_is_down_gives_a_502_and_is_learnt_once_it_is_up(start):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        port = reserved.getsockname()[1]
        tap = start(f"127.0.0.1:{port}", "--record", "session.jsonl")
        reply = tap.send().getresponse()
        assert reply.status == 502
        assert "cannot be reached" in json.loads(reply.read())["error"]["message"]
        (turn,) = tap.recording(1).turns
    assert (turn.reply.status, turn.reply.ending, turn.request.body) == (0, "unreachable", ASKED)
    with contextlib.closing(Upstream(port=port)) as upstream:
        upstream.reply = whole(stream_of("Up."))
        assert tap.ask() == stream_of("Up.")
        tap.end()
    assert (tap.recording().stack.engine, tap.recording().stack.context_tokens) == ("vllm", 65536)


def test_a_browsers_cross_origin_request_is_refused(tap, upstream):
    for headers in (
        {"Origin": "https://site.example"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"Host": "site.example", "Origin": "http://site.example"},
        {"Host": "localhost.site.example"},
    ):
        assert tap.send(headers=headers).getresponse().status == 403
    assert tap.send(path=f"{upstream.url}{CHAT}").getresponse().status == 400
    assert upstream.is_unvisited()
    upstream.reply = whole(b"fine")
    assert tap.ask(headers={"Origin": tap.url, "Sec-Fetch-Site": "same-origin"}) == b"fine"
    assert len(tap.recording(1).turns) == 1


def test_an_upgrade_is_passed_on_unless_it_would_hide_turns(tap, upstream):
    def offer(route, protocol):
        client = tap.socket()
        client.sendall(
            b"GET %s HTTP/1.1\r\nHost: localhost\r\nConnection: Upgrade\r\nUpgrade: %s\r\n\r\n" % (route, protocol)
        )
        return client

    assert received(offer(b"/v1/responses", b"websocket")).startswith(b"HTTP/1.1 426")
    client, visit = offer(b"/v1/models", b"h2c"), upstream.visit()
    assert [name for name, _ in visit.head.headers] == [b"host"]
    visit.answer(whole(b"plain"))
    assert received(client, b"plain")
    client, visit = offer(b"/live", b"websocket"), upstream.visit()
    visit.answer(b"HTTP/1.1 101 Switching\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\nhello")
    assert b"Upgrade: websocket" in received(client, b"hello")
    client.sendall(b"ping")
    assert visit.socket.recv(10) == b"ping"
    visit.socket.sendall(b"pong")
    visit.socket.close()
    assert received(client) == b"pong"


@pytest.mark.parametrize("is_trusted", [True, False])
def test_a_server_with_tls(start, tmp_path, is_trusted):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    making = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -addext"
    argv = [*making.split(), "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run(argv, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with contextlib.closing(Upstream(tls)) as upstream:
        upstream.reply = STREAM_HEAD + chunk(stream_of("Safe.")) + chunk(b"")
        body = start(upstream.url, env={"SSL_CERT_FILE": str(certificate)} if is_trusted else {}).ask()
    assert body == stream_of("Safe.") if is_trusted else b"SSL_CERT_FILE" in body
