"""From spawn to the reply to `tools/list`, beside a one-tool server on the same SDK."""

import functools
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from benchmarks.measure import PROGRAM, Cost, Targets, side_by_side
from benchmarks.session import Session
from roofline_mcp.operations.tools import TOOLS

_ROUNDS = 15
_BASELINE = Path(__file__).with_name("one_tool_server.py")
# With a manager, so that the config is read and every tool is listed.
_CONFIG = '[backends.coder]\nurl = "http://127.0.0.1:8000"\nmanager = "command"\nrestart_command = ["true"]\n'


def start_cost(argv: Sequence[str | Path], home: Path, tool_count: int) -> Cost:
    started = time.perf_counter()
    with Session(argv, home) as session:
        [reply] = session.ask([("tools/list", {})])
        wall_s = time.perf_counter() - started
        if len(reply["result"]["tools"]) != tool_count:
            raise RuntimeError(f"{argv[0]} did not list {tool_count} tools.")
        processes = [session.process, *session.process.children(recursive=True)]
        cpu_s = sum(sum(process.cpu_times()[:4]) for process in processes)
        return Cost(wall_s, cpu_s, sum(process.memory_info().rss for process in processes) / 1e6)


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)
        (home / "config.toml").write_text(_CONFIG)
        contenders = {
            "roofline-mcp": functools.partial(start_cost, [PROGRAM, "--config", "config.toml"], home, len(TOOLS)),
            "one-tool server": functools.partial(start_cost, [sys.executable, _BASELINE], home, 1),
        }
        ours, baseline = side_by_side(contenders, _ROUNDS).values()
    targets = Targets()
    targets.at_most("time, as a multiple of the one-tool server's", ours.wall_s / baseline.wall_s, 1.2)
    targets.at_most("memory, as a multiple of the one-tool server's", ours.memory_mb / baseline.memory_mb, 1.25)
    return targets.exit_code()


if __name__ == "__main__":
    sys.exit(main())
