"""Servers that die, stand behind a balancer or are launched anew. All is real but the balancer, which is our own."""

import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from tests.real.engines.agent import HEALTHY, agent_beside, outcome, shown, smoke
from tests.real.engines.balancer import round_robin
from tests.real.engines.lab import ONE_SLOT, VLLM_HEALTHY

pytestmark = pytest.mark.slow

# Each run meets the balancer at another point of its round.
RUNS = 3


@pytest.fixture(scope="module")
def healthy_replicas(lab, vllm):
    with lab.vllm(*VLLM_HEALTHY) as second, lab.vllm(*VLLM_HEALTHY) as third:
        yield vllm, second, third


def smoke_runs_behind_a_balancer(*replicas):
    with round_robin(*replicas) as url, agent_beside() as agent:
        return [shown(agent.call("run_smoke", url=url)) for _ in range(RUNS)]


def test_one_bad_replica_of_three_is_named(healthy_replicas, vllm_with_wrong_parser):
    results = smoke_runs_behind_a_balancer(*healthy_replicas[:2], vllm_with_wrong_parser)
    assert [outcome(result) for result in results] == [("fail", "replicas_differ")] * RUNS


def test_three_healthy_replicas_pass(healthy_replicas):
    assert [outcome(result) for result in smoke_runs_behind_a_balancer(*healthy_replicas)] == [HEALTHY] * RUNS


def test_a_server_that_is_killed_leaves_its_checks_and_the_name_of_its_last_request(lab):
    with lab.llama_server(*ONE_SLOT) as server, ThreadPoolExecutor() as pool:
        run = pool.submit(smoke, server)
        while not run.done() and server.log.read_text(errors="replace").count("processing task") < 8:
            time.sleep(0.01)
        os.kill(server.pid, signal.SIGKILL)
        result = run.result()
    statuses = {check["name"]: check["status"] for check in result["checks"]}
    assert (result["verdict"], result["unfinished"]) == ("unreachable", "server_lost")
    assert (statuses["one_call"], "skip" in statuses.values(), "fail" in statuses.values()) == ("pass", True, False)
    [named] = [name for name in statuses if f"during the request `{name}`" in result["summary"]]
    assert statuses[named] == "skip"
    assert result["report_id"]


def test_a_baseline_shows_what_a_new_launch_broke_and_what_changed_in_it(lab):
    command, checks = lab.llama_server_command(*ONE_SLOT), "one_call,no_call"

    def launched_with(*flags, **arguments):
        with lab.start(replace(command, argv=(*command.argv, *flags))) as server:
            return smoke(server, only=checks, **arguments)

    baseline = launched_with()["report_id"]
    assert launched_with(baseline=baseline)["changes"] == []
    after = launched_with("--skip-chat-parsing", "-c", "8192", baseline=baseline)
    changes = {change["name"]: change for change in after["changes"]}
    assert [name for name, change in changes.items() if change["is_regression"]] == ["one_call"]
    assert changes["--skip-chat-parsing"]["kind"] == "flag"
    [window] = [change for change in changes.values() if change["kind"] == "stack"]
    assert (window["before"].replace(",", ""), window["after"].replace(",", "")) == ("32768", "8192")
