"""What the tap costs an agent: time, memory and disk. The server, the tap and the client are separate processes."""

import contextlib
import http.client
import json
import multiprocessing
import random
import re
import signal
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import psutil

from benchmarks.measure import PROGRAM, Targets, clean_environ, process_cost
from roofline_mcp.wire.reply import ROUTES
from tests.support.sessions import TOOLS, Agent, call, tool

# A fast local model: the faster the stream, the more a delay shows.
_TOKENS_A_SECOND = 200
_PACED_TURNS = range(31, 61)
_AT_ONCE, _TURNS_OF_A_TASK, _ROUNDS = 20, 10, 5
_LONG_SESSION = 300
_WORDS = ("def", "return", "self", "value", "path", "if", "for", "in", "result", "error", "import", "None", "=", "(")


@dataclass(frozen=True)
class Prepared:
    """One turn: what the client sends, and the events that the server answers with."""

    path: str
    request: bytes
    events: list[bytes]


def code(draw: random.Random, lines: int) -> str:
    return "\n".join(f"{' '.join(draw.choices(_WORDS, k=8))}  # {draw.getrandbits(32):x}" for _ in range(lines))


def session(api: str, turns: int, seed: int = 0, *, has_clock: bool = False) -> list[Prepared]:
    """An agent that opens with 50 KB, as real clients do, reads 3 KB a turn, and writes a file on every third."""
    draw = random.Random(seed)
    more_tools = [tool(f"tool_{number}", *(f"argument_{each}" * 8 for each in range(12))) for number in range(12)]
    agent = Agent(api, f"Mend the build of project {seed}.", tools=[*TOOLS, *more_tools])
    instructions = agent.messages[0]["content"]
    for number in range(turns):
        if has_clock:
            agent.messages[0]["content"] = f"It is now 09:{number // 60:02}:{number % 60:02}. {instructions}"
        path = f"src/module_{number}.py"
        if number % 3:
            agent.turn(calls=[call("read", {"path": path})], result=code(draw, 60))
        else:
            agent.turn(calls=[call("write", {"path": path, "content": code(draw, 12)})])
    return [
        Prepared(ROUTES[api], json.dumps(exchange.request).encode(), re.findall(rb"(?s).*?\n\n", exchange.body))
        for exchange, _ in agent.exchanges
    ]


@contextlib.contextmanager
def server_for(turns: Sequence[Prepared]) -> Iterator[int]:
    """Its port. Two headers of a request say which turn it is, and how long each event takes."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

        def do_GET(self) -> None:
            self.send_error(404)

        def do_POST(self) -> None:
            self.rfile.read(int(self.headers["Content-Length"]))
            if "X-Turn" not in self.headers:
                return self.send_error(404)
            self.send_response(200)
            self.send_header("Content-Type", "text/event-stream")
            self.send_header("Transfer-Encoding", "chunked")
            self.end_headers()
            started, pause_s = time.perf_counter(), float(self.headers["X-Pause"])
            for place, event in enumerate([*turns[int(self.headers["X-Turn"])].events, b""]):
                time.sleep(max(started + place * pause_s - time.perf_counter(), 0))
                self.wfile.write(b"%x\r\n%s\r\n" % (len(event), event))
            return None

        def log_message(self, *_: object) -> None:
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 128

    with Server(("127.0.0.1", 0), Handler) as server:
        process = multiprocessing.get_context("fork").Process(target=server.serve_forever)
        process.start()
        try:
            yield server.server_address[1]
        finally:
            process.kill()


@dataclass(frozen=True)
class Tap:
    process: psutil.Popen
    port: int
    file: Path

    def memory_mb(self) -> float:
        """With its recorder. Pages that the two share count twice."""
        return sum(each.memory_info().rss for each in (self.process, *self.process.children())) / 1e6

    def wait_for(self, turns: int) -> int:
        """How many turns the file has, once it has these or a minute has passed."""
        deadline = time.monotonic() + 60
        while (count := self.file.read_bytes().count(b'\n{"turn"')) < turns and time.monotonic() < deadline:
            time.sleep(0.2)
        return count


@contextlib.contextmanager
def tap_before(port: int) -> Iterator[Tap]:
    """With no command, so that it also judges and prints each turn."""
    with tempfile.TemporaryDirectory() as home:
        file, printed = Path(home, "session.jsonl"), Path(home, "printed")
        with printed.open("w") as output:
            argv = [PROGRAM, "tap", f"127.0.0.1:{port}", "--record", file]
            process = psutil.Popen(argv, env=clean_environ(Path(home)), cwd=home, stdout=output)
        try:
            while not (found := re.search(r"listens at \S+:(\d+)", printed.read_text())):
                time.sleep(0.1)
            yield Tap(process, int(found[1]), file)
        finally:
            process.send_signal(signal.SIGINT)
            if process.wait():
                raise RuntimeError(f"The tap found a fault in a sound session: {printed.read_text()[-2000:]}")


def ask(port: int, turns: Sequence[Prepared], number: int, pause_s: float = 0) -> tuple[float, float]:
    """The seconds to the first byte of the stream and to its end, from before the connection is made."""
    turn, started = turns[number], time.perf_counter()
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("POST", turn.path, turn.request, {"X-Turn": str(number), "X-Pause": str(pause_s)})
        response = connection.getresponse()
        body, first_s = response.read(1), time.perf_counter() - started
        body += response.read()
    total_s = time.perf_counter() - started
    if body != b"".join(turn.events):
        raise RuntimeError(f"The reply of turn {number} was changed on its way.")
    return first_s, total_s


def measure_time(targets: Targets) -> None:
    """Each turn follows the last at once, so the recorder is still at work on that."""
    turns, pause_s = session("chat", _PACED_TURNS.stop), 1 / _TOKENS_A_SECOND
    with server_for(turns) as port, tap_before(port) as tap:
        for number in range(_PACED_TURNS.start):
            ask(tap.port, turns, number)
        tap.wait_for(_PACED_TURNS.start)
        direct, tapped = ([ask(to, turns, number, pause_s) for number in _PACED_TURNS] for to in (port, tap.port))
    added_ms = [1000 * (through[0] - straight[0]) for straight, through in zip(direct, tapped, strict=True)]
    direct_s, tapped_s = (sum(total_s for _, total_s in run) for run in (direct, tapped))
    sizes = [len(turns[number].request) // 1000 for number in _PACED_TURNS]
    print(f"{len(sizes)} turns of {min(sizes)} to {max(sizes)} KB: {direct_s:.2f} s direct, {tapped_s:.2f} s tapped")
    print(f"the slowest first byte came {max(added_ms):.1f} ms later")
    targets.at_most("a paced stream through the tap, as a multiple of direct", tapped_s / direct_s, 1.05)
    targets.at_most("ms added to the first byte (median)", statistics.median(added_ms), 5)


def measure_memory(targets: Targets) -> None:
    """In each round, 20 agents at once each do a task of their own."""
    tasks = range(_AT_ONCE * _ROUNDS)
    turns = [turn for seed in tasks for turn in session([*ROUTES][seed % len(ROUTES)], _TURNS_OF_A_TASK, seed)]
    with server_for(turns) as port, tap_before(port) as tap, ThreadPoolExecutor(_AT_ONCE) as agents:

        def work(task: int) -> None:
            for number in range(task * _TURNS_OF_A_TASK, (task + 1) * _TURNS_OF_A_TASK):
                ask(tap.port, turns, number, 0.02)

        samples, recorded = [], 0
        for start in tasks[::_AT_ONCE]:
            list(agents.map(work, range(start, start + _AT_ONCE)))
            recorded = tap.wait_for((start + _AT_ONCE) * _TURNS_OF_A_TASK)
            samples.append(tap.memory_mb())
    print("MB after each 200 turns:", *(f"{sample:.1f}" for sample in samples))
    targets.at_least("turns recorded", recorded, len(turns))
    targets.at_most("memory after 1,000 turns, as a multiple of that after 200", samples[-1] / samples[0], 1.1)


def measure_size(api: str, targets: Targets, *, has_clock: bool = False) -> None:
    turns = session(api, _LONG_SESSION, has_clock=has_clock)
    name = f"{api}, with a clock in the system prompt" if has_clock else api
    with server_for(turns) as port, tap_before(port) as tap:
        for number in range(len(turns)):
            ask(tap.port, turns, number, 0.002)
        targets.at_least(f"{name}: turns recorded", tap.wait_for(len(turns)), len(turns))
        size = tap.file.stat().st_size
        cost = process_cost([PROGRAM, "session", tap.file], clean_environ(tap.file.parent))
    least = len(turns[-1].request) + sum(len(event) for turn in turns for event in turn.events)
    sent = sum(len(turn.request) for turn in turns)
    print(f"{name}: {sent / 1e6:.0f} MB sent, {size / 1e6:.2f} MB stored, diagnosed in {cost.wall_s:.1f} s")
    targets.at_most(f"{name}: the recording, as a multiple of its last request and all replies", size / least, 3)


def main() -> int:
    targets = Targets()
    measure_time(targets)
    measure_memory(targets)
    for api in ROUTES:
        measure_size(api, targets)
    measure_size("chat", targets, has_clock=True)
    return targets.exit_code()


if __name__ == "__main__":
    sys.exit(main())
