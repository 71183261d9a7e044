"""How fast `explain_failure` reads a usual paste, a long log, and text that is made to be slow."""

import json
import random
import statistics
import sys
import tempfile
import time
from pathlib import Path

import anyio

from benchmarks.measure import Targets
from roofline_mcp.backend.caller import Caller
from roofline_mcp.config import Config
from roofline_mcp.errors import BadInput
from roofline_mcp.operations.explain_failure import Arguments, Result, run
from roofline_mcp.policy import Policy
from roofline_mcp.sources.paste.read import MOST_CHARACTERS
from roofline_mcp.state import Store

MEGABYTE = 1_000_000
COMMAND = "vllm serve Qwen/Qwen3-Coder-30B-A3B-Instruct --enable-auto-tool-choice --tool-call-parser hermes"
MARKUP = "<tool_call>\n<function=read>\n<parameter=path>\nnotes.md\n</parameter>\n</function>\n</tool_call>"
USUAL_PASTE = (
    "Since yesterday my agent prints the call and stops. Plain chat works, and it happens with and without streaming.\n"
    + json.dumps({"choices": [{"message": {"role": "assistant", "content": MARKUP}, "finish_reason": "stop"}]})
    + "\n(APIServer pid=1) ERROR 09:39:54 [hermes_tool_parser.py:157] Error in extracting tool call from response."
    + '\n(APIServer pid=1) INFO:     127.0.0.1:50001 - "POST /v1/chat/completions HTTP/1.1" 200 OK' * 20
)
RELEVANT_LINE = 'ValueError: "auto" tool choice requires --enable-auto-tool-choice and --tool-call-parser to be set\n'
# Each is repeated to fill the input: openings that never close, and the starts of patterns that never end.
SLOW_PIECES = (
    *'a \n1\\"<{[',
    *('{"a":', '{"a":"b"} ', "Call(a=", "<tool_call>", "<think>", "\x1b[", "api_key=", "vllm serve -", "a | "),
    *("tool parser ", "cannot unmarshal ", "the model ", "not the tool call, ", "ab" * 9 + " "),
    'data: {"choices":[{"delta":{"tool_calls":[{"index":0,"function":{"name":"a","arguments":"{"}}]}}]}\n\n',
)


def long_log(size: int) -> str:
    """Routine lines, no two alike, with the relevant one in the middle."""
    draw, length = random.Random(0), 0
    lines: list[str] = []
    while length < size:
        messages = (
            f"[loggers.py:123] Engine 000: Avg prompt throughput: {draw.random() * 900:.1f} tokens/s, Running: 1 reqs",
            f'10.0.0.7:{draw.randrange(65536)} - "POST /v1/chat/completions HTTP/1.1" 200 OK',
            f"[async_llm.py:269] Added request chatcmpl-{draw.getrandbits(128):032x}.",
        )
        prefix = f"Oct 09 09:{len(lines) % 60:02}:54 gpu1 vllm[812]: \x1b[1;36m(APIServer pid=812)\x1b[0;0m INFO 10-09 "
        lines.append(f"{prefix}{draw.choice(messages)}\n")
        length += len(lines[-1])
    lines.insert(len(lines) // 2, RELEVANT_LINE)
    return "".join(lines)


async def timed(caller: Caller, rounds: int, evidence: str, command: str | None = None) -> tuple[float, Result]:
    times = []
    for _ in range(rounds):
        started = time.perf_counter()
        result = await run(Arguments(evidence=evidence, command=command), caller)
        times.append(time.perf_counter() - started)
    return statistics.median(times), result


async def refusal_time(caller: Caller) -> float:
    evidence, started = "x" * (MOST_CHARACTERS + 1), time.perf_counter()
    try:
        await run(Arguments(evidence=evidence), caller)
    except BadInput:
        return time.perf_counter() - started
    return float("inf")


async def measure(caller: Caller) -> int:
    targets = Targets()
    first, _ = await timed(caller, 1, USUAL_PASTE, COMMAND)
    print(f"the first paste, which loads the catalog: {first * 1000:.0f} ms")
    usual, result = await timed(caller, 21, USUAL_PASTE, COMMAND)
    targets.at_most("a usual paste, ms", usual * 1000, 50)
    targets.at_least("its cause is found", result.findings[0].cause == "tool_parser_wrong", 1)

    ten, result = await timed(caller, 3, long_log(10 * MEGABYTE))
    thirty, _ = await timed(caller, 3, long_log(30 * MEGABYTE))
    targets.at_most("a 10 MB log, s", ten, 2)
    targets.at_least("its one relevant line is found", result.findings[0].cause == "tool_parser_missing", 1)
    targets.at_most("time for 30 MB over time for 10 MB", thirty / ten, 3.9)

    for size in (200_000, 2 * MEGABYTE):
        times = {
            piece: (await timed(caller, 1, "Error: tools not found. " + piece * (size // len(piece))))[0]
            for piece in SLOW_PIECES
        }
        slowest = max(times, key=times.__getitem__)
        name = f"the slowest of {len(times)} texts of {size:,} characters ({slowest[:20]!r}) over the 10 MB log"
        targets.at_most(name, times[slowest] / ten, 8)
    targets.at_most("refusing input past the limit, ms", await refusal_time(caller) * 1000, 50)
    return targets.exit_code()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(anyio.run(measure, Caller(Config(), Policy(), Store(Path(folder)))))
