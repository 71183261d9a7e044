"""A server that is 300 ms away on every route: `python -m benchmarks.distance [KIND...]`.

Each figure is the time of a warm `diagnose_backend`, its processor time included, over that of one request. The servers
are the tests' stand-ins, each in a process of its own. As for a user on another machine, there is no engine's process
to inspect, no model's files to read, and no engine's parsers to run.
"""

import contextlib
import multiprocessing
import os
import sys
import tempfile
import time
import urllib.request
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import anyio

from benchmarks.measure import PROGRAM, Cost, Targets, clean_environ, process_cost, side_by_side
from roofline_mcp.backend.caller import Caller
from roofline_mcp.config import Config
from roofline_mcp.operations.dispatch import call_tool
from roofline_mcp.policy import Policy
from roofline_mcp.state import Store
from tests.support.far_engines import CAUSES, KINDS, far_engine
from tests.support.gateway import Gateway
from tests.support.transports import Listener

DELAY_S = 0.3
HEALTHY, BROKEN = 5, 8


@dataclass
class Delayed:
    near: Gateway

    def answer(self, path, request):
        time.sleep(DELAY_S)
        return self.near.answer(path, request)


def serve(kind, state, addresses):
    with Listener(Delayed(far_engine(kind, state))) as listener:
        addresses.put(listener.url)
        listener.serve_forever()


@contextlib.contextmanager
def far_server(kind, state):
    context = multiprocessing.get_context("spawn")
    addresses = context.Queue()
    process = context.Process(target=serve, args=(kind, state, addresses), daemon=True)
    process.start()
    try:
        yield addresses.get(timeout=60)
    finally:
        process.terminate()
        process.join()


def one_request(url):
    body = b'{"messages": [{"role": "user", "content": "Hello"}]}'
    urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{url}/v1/chat/completions", body).read()


def diagnose(url, caller, causes):
    """A quick answer counts only if it is right."""
    result = anyio.run(call_tool, "diagnose_backend", {"url": url}, caller).fields
    is_right = (
        result["verdict"] == "fail" and result["findings"][0]["cause"] in causes
        if causes
        else result["verdict"] == "pass"
    )
    if not is_right:
        raise RuntimeError(f"The diagnosis is wrong: {result['summary']}")


def cost_of(job, *arguments):
    started, cpu = time.perf_counter(), time.process_time()
    job(*arguments)
    return Cost(time.perf_counter() - started, time.process_time() - cpu, 0)


def time_diagnosis(kind, state, home, targets):
    caller, name, causes = Caller(Config(), Policy(), Store(home / "state")), f"{kind}, {state}", CAUSES[state]
    with far_server(kind, state) as url:
        contenders = {
            "one request": lambda: cost_of(one_request, url),
            name: lambda: cost_of(diagnose, url, caller, causes),
        }
        if (kind, state) == (KINDS[0], "healthy"):
            contenders["`doctor` as a new process"] = lambda: process_cost([PROGRAM, "doctor", url])
        costs = side_by_side(contenders, rounds=3)
    ratio = costs[name].wall_s / costs["one request"].wall_s
    targets.at_most(f"{name}, over one request", ratio, BROKEN if causes else HEALTHY)


def main(kinds):
    if unknown := set(kinds) - set(KINDS):
        sys.exit(f"There is no kind {min(unknown)}. Choose from {', '.join(KINDS)}.")
    targets = Targets()
    with tempfile.TemporaryDirectory() as home, mock.patch.dict(os.environ, clean_environ(Path(home)), clear=True):
        for kind in kinds or KINDS:
            for state in CAUSES:
                time_diagnosis(kind, state, Path(home), targets)
    return targets.exit_code()


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
