"""How long `roofline-mcp session` takes on a large transcript of each client, as a whole process, and its memory."""

import functools
import json
import multiprocessing
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from benchmarks.measure import PROGRAM, Cost, Targets, clean_environ, process_cost, side_by_side

CLIENTS = ("claude-code", "codex", "qwen-code", "opencode")
MEGABYTE = 1_000_000
_WORDS = ("def", "return", "self", "except ImportError:", "<tool_call>", "if", "for", "résumé", '"value"', "None", "\n")
_SAMPLE_TURNS = 200
_ROUNDS = 5


def write(client: str, home: Path, size: int) -> None:
    """A session of about that size. Its results run from a line to 20 KB, and every fifth call writes 2 KB."""
    from tests.support.transcripts import Step, write_transcript

    def steps(count: int) -> list[Step]:
        draw = random.Random(0)

        def text(words: int) -> str:
            return " ".join(draw.choices(_WORDS, k=words))

        calls = ({"path": f"src/{number}.py", "content": text(250 * (number % 5 == 0))} for number in range(count))
        lengths = (draw.choice((5, 20, 50, 100, 200, 200, 500, 2500)) for _ in range(count))
        return [Step(arguments=json.dumps(call), result=text(next(lengths))) for call in calls]

    sample = write_transcript(client, steps(_SAMPLE_TURNS), home, home)
    turns = _SAMPLE_TURNS * size // sample.stat().st_size
    sample.unlink()
    path = write_transcript(client, steps(turns), home, home)
    (home / "transcript").symlink_to(path)
    print(f"{client}: {path.stat().st_size / MEGABYTE:.0f} MB, {turns:,} turns", flush=True)


def diagnosis_of(client: str, size: int, folder: Path) -> Callable[[], Cost]:
    home = Path(tempfile.mkdtemp(dir=folder))
    # In another process, since this one's size would count in the program's peak.
    writer = multiprocessing.get_context("fork").Process(target=write, args=(client, home, size))
    writer.start()
    writer.join()
    argv = [PROGRAM, "session", (home / "transcript").resolve(), "--json"]
    return functools.partial(process_cost, argv, clean_environ(home))


def refusal_cost(folder: Path) -> Cost:
    """Only its time."""
    with (folder / "large.jsonl").open("w") as file:
        print(json.dumps({"parentUuid": None, "isSidechain": False}), file=file)
        file.truncate(501 * MEGABYTE)
    started = time.perf_counter()
    ended = subprocess.run([PROGRAM, "session", file.name], env=clean_environ(folder), capture_output=True)
    if b"over the limit" not in ended.stderr:
        raise RuntimeError("A transcript of 501 MB was not refused.")
    return Cost(time.perf_counter() - started, 0, 0)


def main() -> int:
    targets = Targets()
    for client in CLIENTS:
        with tempfile.TemporaryDirectory() as folder:
            sizes = {f"{client}, {size} MB": diagnosis_of(client, size * MEGABYTE, Path(folder)) for size in (50, 100)}
            usual, double = side_by_side(sizes, _ROUNDS).values()
        targets.at_most(f"{client}: seconds for 50 MB", usual.wall_s, 5)
        targets.at_most(f"{client}: MB of memory for 50 MB", usual.memory_mb, 300)
        targets.at_most(f"{client}: time for 100 MB, as a multiple", double.wall_s / usual.wall_s, 2.2)
        targets.at_most(f"{client}: memory for 100 MB, as a multiple", double.memory_mb / usual.memory_mb, 2)
    with tempfile.TemporaryDirectory() as folder:
        contenders = {
            "a short session": diagnosis_of("claude-code", MEGABYTE // 10, Path(folder)),
            "a refusal": functools.partial(refusal_cost, Path(folder)),
        }
        short, refusal = side_by_side(contenders, _ROUNDS).values()
    targets.at_most("refusing 501 MB, as a multiple of a short session's time", refusal.wall_s / short.wall_s, 1.2)
    return targets.exit_code()


if __name__ == "__main__":
    sys.exit(main())
