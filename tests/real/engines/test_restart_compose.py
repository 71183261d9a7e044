"""The real Compose and Docker clients, against a stand-in for the daemon."""

import json
import os
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path

import pytest

from roofline_mcp.errors import Refused
from roofline_mcp.restart.discovery import in_container
from tests.real.engines.install import conda_program
from tests.real.engines.managers.docker_daemon import Daemon
from tests.restart.rig import CRASHES, RIGHT, WRONG, Rig
from tests.support.stand_in import serving


@pytest.fixture
def daemon():
    # A socket's path must be short.
    with tempfile.TemporaryDirectory() as folder, serving(Daemon(Path(folder))) as daemon:
        yield daemon


@pytest.fixture
def rig(tmp_path, monkeypatch, daemon):
    (tmp_path / "cli-plugins").mkdir()
    (tmp_path / "cli-plugins/docker-compose").symlink_to(conda_program("docker-compose"))
    monkeypatch.setenv("PATH", f"{conda_program('docker', 'docker-cli').parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("DOCKER_HOST", f"unix://{daemon.server_address}")
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    monkeypatch.delenv("DOCKER_CONTEXT", raising=False)
    with Rig(tmp_path) as rig:
        yield rig


def bring_up(rig, parser, *options, more="", **variables):
    argv = rig.argv(parser)
    service = f"    entrypoint: {json.dumps(argv[:4])}\n    command: {json.dumps(argv[4:])}  # flags\n"
    text = f"services:\n  llm:\n    image: vllm/vllm-openai:v0.35.0\n    network_mode: host\n{service}{more}"
    rig.configure(rig.write("compose.yaml", text), manager="compose")
    up = ["docker", "compose", "-f", rig.launch_file, *options, "up", "-d"]
    subprocess.run(up, env=os.environ | variables, check=True)
    rig.wait_until_up()
    return rig


def test_a_fix_recreates_the_container_once(rig, daemon):
    journal = bring_up(rig, WRONG).restart(RIGHT)
    assert (journal.outcome, rig.starts(), len(daemon.containers)) == ("verified", [WRONG, RIGHT], 1)


@pytest.mark.parametrize(("policy", "reason"), [("'no'", "Exited (1)"), ("always", "had to restart")])
def test_a_crash_is_rolled_back_with_the_containers_log(rig, policy, reason):
    journal = bring_up(rig, RIGHT, more=f"    restart: {policy}\n").restart(CRASHES)
    assert (journal.outcome, rig.starts()) == ("rolled_back", [RIGHT, CRASHES, RIGHT])
    assert reason in journal.detail
    assert "invalid tool call parser" in journal.log_tail
    assert rig.launch_file.read_bytes() == rig.original


def test_a_file_that_compose_rejects_is_put_back_before_any_restart(rig):
    plan = bring_up(rig, WRONG).plan(RIGHT)
    plan.changes = (replace(plan.changes[0], new=plan.changes[0].new + b"    comand: x\n"),)
    plan.save(rig.store)
    journal = rig.run_job(plan)
    assert (journal.outcome, rig.starts(), rig.launch_file.read_bytes()) == ("rolled_back", [WRONG], rig.original)
    assert "comand" in journal.detail


def test_another_project_name_is_refused_until_the_config_has_what_init_finds(rig, daemon):
    with pytest.raises(Refused, match="-p NAME"):
        bring_up(rig, WRONG, "-p", "elsewhere").restart(RIGHT)
    found = in_container(f"0::/system.slice/docker-{next(iter(daemon.containers))}.scope\n")
    assert (found.manager, found.launch_file, found.service) == ("compose", rig.launch_file, "llm")
    rig.reconfigure(manager_command=found.manager_command)
    assert (rig.restart(RIGHT).outcome, len(daemon.containers)) == ("verified", 1)


def test_a_variable_that_only_the_operators_shell_had_is_not_lost(rig):
    bring_up(rig, WRONG, more="    environment: ['HUB_LOGIN=${HUB_LOGIN}']\n", HUB_LOGIN="me")
    with pytest.raises(Refused, match="HUB_LOGIN"):
        rig.restart(RIGHT)
    assert rig.starts() == [WRONG]


def test_a_variable_that_was_never_set_is_no_obstacle(rig):
    assert (
        bring_up(rig, WRONG, more="    environment: ['HUB_LOGIN=${HUB_LOGIN}']\n").restart(RIGHT).outcome == "verified"
    )
