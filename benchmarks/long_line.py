"""The server's peak memory when it is sent a line of 500 MB, beside a run with only a short one."""

import functools
import json
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.measure import PROGRAM, Cost, Targets, cost_at_exit, side_by_side
from benchmarks.session import Session

_ROUNDS = 3
_MEGABYTES = 500


def line_cost(home: Path, megabytes: int, expected: str) -> Cost:
    """The id comes last, so the whole line has to be read before the reply."""
    started = time.perf_counter()
    with Session([PROGRAM], home) as session:
        to_server = session.process.stdin
        to_server.write('{"method": "ping", "params": {"padding": "')
        to_server.writelines("x" * 10**6 for _ in range(megabytes))
        print('"}, "jsonrpc": "2.0", "id": "line"}', file=to_server, flush=True)
        reply = json.loads(session.process.stdout.readline())
        [listing] = session.ask([("tools/list", {})])
        if reply["id"] != "line" or expected not in reply or "result" not in listing:
            raise RuntimeError(f"A line of {megabytes} MB got {reply}, and the next request {listing}.")
        to_server.close()
        return cost_at_exit(session.process.pid, started)[1]


def main() -> int:
    with tempfile.TemporaryDirectory() as home:
        contenders = {
            f"a line of {_MEGABYTES} MB": functools.partial(line_cost, Path(home), _MEGABYTES, "error"),
            "a short line": functools.partial(line_cost, Path(home), 0, "result"),
        }
        long, short = side_by_side(contenders, _ROUNDS).values()
    targets = Targets()
    targets.at_most("peak memory, as a multiple of that with a short line", long.memory_mb / short.memory_mb, 1.2)
    return targets.exit_code()


if __name__ == "__main__":
    sys.exit(main())
