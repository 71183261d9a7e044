"""What the benchmarks share: timing whole processes side by side, and judging figures against targets."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

PROGRAM = Path(sys.executable).with_name("roofline-mcp")
_MAXRSS_PER_MB = 1e6 if sys.platform == "darwin" else 1e6 / 1024


@dataclass(frozen=True)
class Cost:
    wall_s: float
    cpu_s: float
    memory_mb: float

    def __str__(self) -> str:
        return f"{self.wall_s:.3f} s, {self.cpu_s:.3f} s of CPU, {self.memory_mb:.1f} MB"


def clean_environ(home: Path) -> dict[str, str]:
    """Variables under which the program sees none of the developer's config, state or keys."""
    return {"PATH": os.environ.get("PATH", os.defpath), "HOME": str(home), "LANG": "C.UTF-8"}


def process_cost(argv: Sequence[str | Path], environ: Mapping[str, str] | None = None) -> Cost:
    """Run a command to its end. CPU time and peak memory cover the children that it waited for.

    Linux counts the caller's own size in a child's peak, so call this from a small process.

    Raises:
        RuntimeError: it failed.
    """
    with tempfile.TemporaryFile() as output:
        started = time.perf_counter()
        process = subprocess.Popen(argv, env=environ, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
        process.returncode, cost = cost_at_exit(process.pid, started)
        if process.returncode:
            output.seek(0)
            raise RuntimeError(f"{argv[0]} failed: {output.read().decode(errors='replace')[-2000:]}")
    return cost


def cost_at_exit(pid: int, started: float) -> tuple[int, Cost]:
    """Wait for a child that was started at this `time.perf_counter()`, and give its exit code and its cost."""
    _, status, usage = os.wait4(pid, 0)
    cost = Cost(time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / _MAXRSS_PER_MB)
    return os.waitstatus_to_exitcode(status), cost


def side_by_side(contenders: Mapping[str, Callable[[], Cost]], rounds: int) -> dict[str, Cost]:
    """Print and return each one's medians. They take turns, after a warm-up, so that load hits all alike."""
    for contender in contenders.values():
        contender()
    turns = [{name: contender() for name, contender in contenders.items()} for _ in range(rounds)]
    medians = {name: _median([turn[name] for turn in turns]) for name in contenders}
    for name, cost in medians.items():
        print(f"{name}: {cost} (median of {rounds})")
    return medians


def _median(costs: Sequence[Cost]) -> Cost:
    return Cost(*(statistics.median(getattr(cost, name) for cost in costs) for name in vars(costs[0])))


class Targets:
    """Prints each figure beside its target. End a benchmark with `sys.exit(targets.exit_code())`."""

    def __init__(self) -> None:
        self._missed = 0

    def at_most(self, name: str, figure: float, limit: float) -> None:
        self._judge(f"{name}: {figure:.4g} (at most {limit:g})", figure <= limit)

    def at_least(self, name: str, figure: float, limit: float) -> None:
        self._judge(f"{name}: {figure:.4g} (at least {limit:g})", figure >= limit)

    def exit_code(self) -> int:
        return 1 if self._missed else 0

    def _judge(self, line: str, holds: bool) -> None:
        self._missed += not holds
        print(f"{'ok    ' if holds else 'MISSED'} {line}", flush=True)


def fetch_package(requirement: str, folder: Path) -> Path:
    """Put a package's files into the folder, without what it depends on."""
    install = [sys.executable, "-m", "uv", "pip", "install", "--quiet", "--no-deps", "--python", sys.executable]
    subprocess.run([*install, "--target", str(folder), requirement], check=True)
    return folder
