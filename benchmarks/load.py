"""50 calls at once and 1,000 in a row over stdio, against the stand-in backend: errors, leaks and memory."""

import itertools
import json
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from benchmarks.measure import PROGRAM, Targets
from benchmarks.session import Session
from roofline_mcp.demo.scripted_model import MODEL_FOLDER
from tests.support.stand_in import stand_in

_AT_ONCE = 50
_IN_A_ROW = 1000
_EXIT_WAIT_S = 10
_NO_FLAGS_ERROR = '"auto" tool choice requires --enable-auto-tool-choice and --tool-call-parser to be set'


@dataclass(frozen=True)
class Call:
    tool: str
    arguments: dict[str, Any]
    # A reply counts as an error unless its result holds this.
    expected: str


@dataclass(frozen=True)
class Holdings:
    memory_mb: float
    children: int
    sockets: int
    descriptors: int


def mixed_calls(healthy_url: str, broken_url: str) -> Iterator[Call]:
    """Every read-only tool in turn, without end."""
    model = {"model": str(MODEL_FOLDER), "engine": "vllm"}
    return itertools.cycle(
        [
            Call("diagnose_backend", {"url": broken_url}, '"cause": "tool_parser_wrong"'),
            Call("detect_family", {"model": str(MODEL_FOLDER)}, '"call_format": "hermes"'),
            Call("recommend_parsers", model, '"tool_parser": "hermes"'),
            Call("render_launch_flags", {**model, "command": "vllm serve m"}, "--tool-call-parser hermes"),
            Call("run_smoke", {"url": healthy_url}, '"verdict": "pass"'),
            Call("explain_failure", {"evidence": _NO_FLAGS_ERROR}, '"cause": "tool_parser_missing"'),
            Call("render_client_config", {"client": "opencode", "url": healthy_url}, f"{healthy_url}/v1"),
        ]
    )


def count_errors(session: Session, calls: list[Call]) -> int:
    """Make the calls at once."""
    replies = session.ask([("tools/call", {"name": call.tool, "arguments": call.arguments}) for call in calls])
    wrong = [
        (call.tool, reply)
        for call, reply in zip(calls, replies, strict=True)
        if call.expected not in json.dumps(reply.get("result", {}).get("structuredContent"))
    ]
    for tool, reply in wrong:
        print(f"{tool}: {json.dumps(reply)[:300]}", file=sys.stderr)
    return len(wrong)


def holdings(process: psutil.Process) -> Holdings:
    children = process.children(recursive=True)
    memory_mb = sum(member.memory_info().rss for member in (process, *children)) / 1e6
    return Holdings(memory_mb, len(children), len(process.net_connections("inet")), process.num_fds())


def measure(session: Session, calls: Iterator[Call], targets: Targets) -> None:
    def in_a_row(count: int) -> int:
        return sum(count_errors(session, [call]) for call in itertools.islice(calls, count))

    # Each tool imports its code and fills its caches on first use.
    errors = in_a_row(_AT_ONCE)
    warm = holdings(session.process)
    started = time.perf_counter()
    errors += count_errors(session, list(itertools.islice(calls, _AT_ONCE)))
    print(f"{_AT_ONCE} calls at once: {time.perf_counter() - started:.1f} s")
    started = time.perf_counter()
    samples = []
    for _ in range(10):
        errors += in_a_row(_IN_A_ROW // 10)
        samples.append(holdings(session.process))
    print(f"{_IN_A_ROW} calls in a row: {time.perf_counter() - started:.1f} s")
    print(f"warm server: {warm.memory_mb:.1f} MB, with its {warm.children} child processes")
    print("MB after each hundred calls:", *(f"{held.memory_mb:.1f}" for held in samples))
    first, last = samples[0], samples[-1]
    targets.at_most("errors and wrong answers", errors, 0)
    targets.at_most("child processes left, beyond those of the warm server", last.children - warm.children, 0)
    targets.at_most("network sockets left open", last.sockets, 0)
    targets.at_most("file descriptors gained", last.descriptors - warm.descriptors, 0)
    targets.at_most("memory after 1,000 calls, as a multiple of that after 100", last.memory_mb / first.memory_mb, 1.05)
    targets.at_most("processes that outlive the server", outliving(session), 0)


def outliving(session: Session) -> int:
    """End the session as a client does, by closing the server's input."""
    family = [session.process, *session.process.children(recursive=True)]
    session.process.stdin.close()
    _, left = psutil.wait_procs(family, timeout=_EXIT_WAIT_S)
    return sum(process.status() != psutil.STATUS_ZOMBIE for process in left)


def main() -> int:
    targets = Targets()
    with (
        tempfile.TemporaryDirectory() as home,
        stand_in("hermes") as healthy,
        stand_in("qwen3_coder") as broken,
        Session([PROGRAM], Path(home)) as session,
    ):
        measure(session, mixed_calls(healthy.url, broken.url), targets)
    return targets.exit_code()


if __name__ == "__main__":
    sys.exit(main())
