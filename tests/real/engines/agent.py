"""The real stdio server, as an agent calls it. Of this machine's processes it sees only those that a test names."""

import json
import subprocess
import sys

from tests.real.engines.process import Running
from tests.support.stdio import StdioServer

HEALTHY = ("pass", None)
# A developer's own engines may be running, and a call without `url` must never reach them.
_NARROWED = """
import psutil
from roofline_mcp.__main__ import main
tops = [psutil.Process(pid) for pid in {pids}]
psutil.pids = lambda: [process.pid for top in tops for process in (top, *top.children(recursive=True))]
main()
"""


def agent_beside(*engines: Running, **options: object) -> StdioServer:
    """`roofline-mcp` on the machine of `engines`. Every other server looks remote: it has no process to read."""
    return StdioServer(program=_program_beside(*engines), **options)


def _program_beside(*engines: Running) -> list[str]:
    return [sys.executable, "-c", _NARROWED.format(pids=[engine.pid for engine in engines])]


def doctor(engine: Running) -> dict:
    """`diagnose_backend` at the other door."""
    command = [*_program_beside(engine), "doctor", engine.url, "--json"]
    return shown(json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=False).stdout))


def call(tool: str, engine: Running, *, remote: bool = False, **arguments: object) -> dict:
    key = engine.command.api_key
    settings = {"INFER_URL": engine.url, "INFER_API_KEY": key} if key else {}
    with agent_beside(*([] if remote else [engine]), env=settings) as agent:
        return shown(agent.call(tool, url=engine.url, **arguments))


def shown(result: dict) -> dict:
    """pytest shows it when the test fails."""
    print(json.dumps(result, indent=1, ensure_ascii=False))
    return result


def diagnose(engine: Running, **arguments: object) -> dict:
    return call("diagnose_backend", engine, **arguments)


def smoke(engine: Running, **arguments: object) -> dict:
    return call("run_smoke", engine, **arguments)


def outcome(result: dict) -> tuple[str, str | None]:
    """The verdict and the first cause."""
    return result["verdict"], result["findings"][0]["cause"] if result["findings"] else None


def failed_checks(result: dict) -> set[str]:
    return {check["name"] for check in result["checks"] if check["status"] == "fail"}
