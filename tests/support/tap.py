"""The tap as users run it, a server whose every byte a test decides, and a client on a bare socket."""

import contextlib
import http.client
import json
import os
import queue
import re
import signal
import socket
import socketserver
import subprocess
import sys
import threading
import time
from dataclasses import dataclass

import h11

from roofline_mcp.recording.session_file import read_recording

# Only a test that fails waits this long.
PATIENCE_S = 30
CHAT = "/v1/chat/completions"
TOOLS = [{"type": "function", "function": {"name": "read", "parameters": {"type": "object", "properties": {}}}}]
ASKED = {"model": "m", "stream": True, "tools": TOOLS, "messages": [{"role": "user", "content": "Hello."}]}
STREAM_HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
PROGRAM = [sys.executable, "-m", "roofline_mcp"]


def event(delta, finish=None):
    return f"data: {json.dumps({'choices': [{'index': 0, 'delta': delta, 'finish_reason': finish}]})}\n\n".encode()


def stream_of(text):
    return event({"role": "assistant"}) + event({"content": text}) + event({}, "stop") + b"data: [DONE]\n\n"


def chunk(content):
    return b"%x\r\n%s\r\n" % (len(content), content)


def whole(body, status="200 OK", *headers):
    return "\r\n".join([f"HTTP/1.1 {status}", f"Content-Length: {len(body)}", *headers, "", ""]).encode() + body


def eventually(condition):
    deadline = time.monotonic() + PATIENCE_S
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return value


@dataclass
class Visit:
    """A request whose head has reached the server."""

    socket: socket.socket
    http: h11.Connection
    head: h11.Request | None = None

    def next_event(self):
        while (found := self.http.next_event()) is h11.NEED_DATA:
            self.http.receive_data(self.socket.recv(65536))
        return found

    def body(self):
        pieces = []
        while isinstance(found := self.next_event(), h11.Data):
            pieces.append(found.data)
        return b"".join(pieces)

    def answer(self, content):
        body = self.body()
        self.socket.sendall(content)
        return body

    def is_hung_up(self):
        with contextlib.suppress(ConnectionError):
            return self.socket.recv(1) == b""
        return True


class Upstream(socketserver.ThreadingTCPServer):
    """It answers the tap's own questions, and leaves every other request to the test, or to `reply` if that is set."""

    daemon_threads, request_queue_size = True, 64

    def __init__(self, tls=None, port=0):
        super().__init__(("127.0.0.1", port), None)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_address[1]}"
        self.reply, self.own_requests = None, []
        self.routes = {"/v1/models": {"data": [{"id": "m", "owned_by": "vllm", "max_model_len": 65536}]}}
        self._tls, self._visits, self._sockets = tls, queue.Queue(), []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def get_request(self):
        """Noted here and not in its thread, so that `close` cannot miss it."""
        connection, address = super().get_request()
        if self._tls:
            connection = self._tls.wrap_socket(connection, server_side=True, do_handshake_on_connect=False)
        self._sockets.append(connection)
        return connection, address

    def process_request_thread(self, connection, address):
        with contextlib.suppress(OSError, h11.ProtocolError):
            connection.settimeout(PATIENCE_S)
            visit = Visit(connection, h11.Connection(h11.SERVER))
            visit.head = visit.next_event()
            if not isinstance(visit.head, h11.Request):
                return
            if dict(visit.head.headers).get(b"user-agent", b"").startswith(b"roofline-mcp/"):
                self.own_requests.append(visit.head)
                known = self.routes.get(visit.head.target.decode())
                visit.answer(whole(json.dumps(known).encode()) if known else whole(b"{}", "404 Not Found"))
            elif self.reply:
                visit.answer(self.reply)
            else:
                self._visits.put(visit)

    def visit(self):
        return self._visits.get(timeout=PATIENCE_S)

    def is_unvisited(self):
        return self._visits.empty()

    def close(self):
        self.shutdown()
        self.server_close()
        for connection in self._sockets:
            connection.close()


class Tap:
    def __init__(self, folder, url, *options, command=(), env=None, **popen):
        self.file, self._clients = folder / "session.jsonl", []
        argv = [*PROGRAM, "tap", url, *map(str, options), *(["--", *command] if command else [])]
        (folder / "home").mkdir(exist_ok=True)
        environ = {name: value for name, value in os.environ.items() if name == "PATH" or name.startswith("XDG_")}
        self.process = subprocess.Popen(
            argv,
            cwd=folder,
            env={**environ, "HOME": str(folder / "home"), **(env or {})},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
            **popen,
        )
        greeting = (self.process.stderr if command else self.process.stdout).readline()
        found = re.search(r"http://127\.0\.0\.1:(\d+)", greeting)
        assert found, (greeting, self.process.communicate())
        self.url, self.port = found[0], int(found[1])

    def connection(self):
        self._clients.append(http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE_S))
        return self._clients[-1]

    def socket(self):
        self._clients.append(socket.create_connection(("127.0.0.1", self.port), PATIENCE_S))
        return self._clients[-1]

    def send(self, request=ASKED, path=CHAT, headers=None):
        connection = self.connection()
        connection.request("POST", path, request if isinstance(request, bytes) else json.dumps(request), headers or {})
        return connection

    def ask(self, *arguments, **options):
        with contextlib.closing(self.send(*arguments, **options)) as connection:
            return connection.getresponse().read()

    def recording(self, turns=0):
        """Once it has that many turns. The tap must have been given `--record session.jsonl`."""

        def read():
            recording = read_recording(self.file.read_bytes().splitlines(), "test")
            return len(recording.turns) >= turns and recording

        return eventually(read)

    def line_with(self, words):
        return next(line for line in self.process.stdout if words in line)

    def end(self, number=signal.SIGINT):
        """The exit code, stdout and stderr."""
        if number:
            self.process.send_signal(number)
        self.process.wait(PATIENCE_S * 3)
        output = [pipe.read() if not pipe.closed else "" for pipe in (self.process.stdout, self.process.stderr)]
        return self.process.returncode, *output

    def close(self):
        for client in self._clients:
            client.close()
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.__exit__(None, None, None)
