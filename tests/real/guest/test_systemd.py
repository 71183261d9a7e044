"""Restarts of units under a real systemd."""

import os
import shlex
import signal
from dataclasses import replace

import psutil
import pytest

from roofline_mcp.errors import Refused
from tests.real.guest.machine import UNITS, install, run, start_unit
from tests.restart.rig import CRASHES, RIGHT, WRONG, eventually, kill_job_when


def slow(value):
    return pytest.param(value, marks=pytest.mark.slow)


def exec_start(rig, parser):
    return "ExecStart=" + rig.command(parser).replace(" --", " \\\n  --")


def in_background(rig, parser):
    script = rig.write("start.sh", f"#!/bin/sh\n{rig.command(parser)} &\n", 0o755)
    return f"ExecStart={script}"


def test_a_fix_is_reloaded_and_restarted_once(rig):
    # The misspelt key is a complaint of the checker's that the change does not bring.
    start_unit(rig, f"{exec_start(rig, WRONG)}\nRestrat=always")
    journal = rig.restart(RIGHT)
    assert (journal.outcome, rig.starts()) == ("verified", [WRONG, RIGHT])
    assert "Restrat" in journal.complaints_before[0]


def test_a_crash_is_rolled_back_with_the_journals_tail(rig):
    start_unit(rig, exec_start(rig, RIGHT))
    journal = rig.restart(CRASHES)
    assert (journal.outcome, rig.starts()) == ("rolled_back", [RIGHT, CRASHES, RIGHT])
    assert "systemd says `exit-code`, exit status 1" in journal.detail
    assert "invalid tool call parser" in journal.log_tail
    assert rig.launch_file.read_bytes() == rig.original


def test_a_user_unit_is_restarted_by_the_users_own_manager(rig, monkeypatch):
    os.makedirs("/run/user/0", mode=0o700, exist_ok=True)  # noqa: PTH103
    monkeypatch.setenv("XDG_RUNTIME_DIR", "/run/user/0")
    unit = install(rig, "/root/.config/systemd/user/llm.service", f"[Service]\n{exec_start(rig, WRONG)}\n")
    install(rig, UNITS / "user@0.service.d/runtime.conf", "[Service]\nEnvironment=XDG_RUNTIME_DIR=/run/user/0\n")
    run("systemctl", "daemon-reload")
    run("systemctl", "start", "--job-mode=ignore-dependencies", "user@0")
    rig.callback(run, "systemctl", "stop", "user@0")
    run("systemctl", "--user", "start", "llm")
    rig.configure(unit, manager="systemd")
    rig.wait_until_up()
    assert (rig.restart(RIGHT).outcome, rig.starts()) == ("verified", [WRONG, RIGHT])


def test_a_line_that_systemd_would_ignore_is_put_back_unrestarted_and_blocks_no_later_plan(rig):
    start_unit(rig, "ExecStart=/bin/true", drop_in=f"ExecStart=\n{exec_start(rig, WRONG)}")
    plan = rig.offer(RIGHT)
    change = plan.changes[0]
    plan.changes = (replace(change, new=change.new.replace(RIGHT.encode(), b'"hermes')),)
    plan.save(rig.store)
    journal = rig.run_job(plan)
    assert (journal.outcome, rig.starts(), change.path.read_bytes()) == ("rolled_back", [WRONG], change.old)
    assert "Unbalanced quoting" in journal.detail
    assert rig.restart(RIGHT).outcome == "verified"


def test_a_copy_of_the_unit_or_another_name_gets_no_plan(rig):
    name = start_unit(rig, exec_start(rig, WRONG), service="lmm")
    with pytest.raises(Refused, match="not-found"):
        rig.offer(RIGHT)
    rig.configure(rig.write(f"repo/{name}", rig.original.decode()), manager="systemd")
    with pytest.raises(Refused, match="does not read"):
        rig.offer(RIGHT)


def test_the_drop_in_of_a_linked_unit_is_what_gets_edited(rig):
    name = start_unit(rig, exec_start(rig, "openai"), linked=True, drop_in=f"ExecStart=\n{exec_start(rig, WRONG)}")
    assert (rig.restart(RIGHT).outcome, rig.starts()) == ("verified", [WRONG, RIGHT])
    assert RIGHT in (UNITS / f"{name}.d/override.conf").read_text()
    assert rig.launch_file.read_bytes() == rig.original


def test_a_drop_in_for_all_services_is_named_only_if_it_sets_what_the_launch_uses(rig):
    install(rig, UNITS / "service.d/all.conf", "[Service]\nEnvironment=HTTPS_PROXY=http://127.0.0.1:9 SEED=1\n")
    variables = install(rig, UNITS / f"{rig.folder.name}.service.d/llm.env", "HF_HOME=/models\n")
    start_unit(rig, f"EnvironmentFile={variables}\n{exec_start(rig, WRONG)}")
    rig.offer(RIGHT)
    rig.launch_file.write_bytes(rig.original.replace(b"--port", b"--seed ${SEED} --port"))
    with pytest.raises(Refused, match=r"also reads /etc/systemd/system/service\.d/all\.conf"):
        rig.offer(RIGHT)


def test_a_unit_that_depends_on_the_engine_is_named_and_runs_after_a_rollback(rig):
    name = start_unit(rig, f"{exec_start(rig, RIGHT)}\nRestart=on-failure\nRestartSec=60")
    install(rig, UNITS / "chat.service", f"[Unit]\nRequires={name}\n[Service]\nExecStart=/bin/sleep infinity\n")
    run("systemctl", "start", "chat")
    plan = rig.offer(CRASHES)
    assert ("chat.service" in plan.notes[0], rig.run_job(plan).outcome) == (True, "rolled_back")
    assert run("systemctl", "is-active", "chat") == "active"


@pytest.mark.parametrize(
    "kind", ["Type=oneshot\nRemainAfterExit=yes", slow("Type=forking")], ids=["oneshot", "forking"]
)
def test_the_crash_of_an_engine_in_the_background_shows_before_the_timeout(rig, kind):
    start_unit(rig, f"{kind}\n{in_background(rig, RIGHT)}")
    journal = rig.restart(CRASHES)
    assert (journal.outcome, rig.starts()) == ("rolled_back", [RIGHT, CRASHES, RIGHT])
    assert "stopped while starting" in journal.detail


@pytest.mark.parametrize(
    "setting", ["StandardOutput=append", slow("StandardOutput=truncate"), slow("StandardError=file")]
)
def test_the_log_tail_comes_from_the_units_own_file(rig, setting):
    start_unit(rig, f"{exec_start(rig, RIGHT)}\n{setting}:{rig.folder}/%N.log")
    journal = rig.restart(CRASHES)
    assert (journal.outcome, "invalid tool call parser" in journal.log_tail) == ("rolled_back", True)
    assert f"starting with {RIGHT}" not in journal.log_tail


@pytest.mark.parametrize("limit", ["StartLimitInterval=0", slow("StartLimitBurst=2")])
def test_under_a_restart_policy_a_rollback_starts_the_old_engine_once(rig, limit):
    variables = rig.write("llm.env", f"PARSER={RIGHT}\n")
    command = rig.command("PARSER").replace("PARSER", "${PARSER}")
    start_unit(rig, f"EnvironmentFile={variables}\nExecStart={command}\nRestart=always\nRestartSec=0\n{limit}")
    assert rig.restart(CRASHES).outcome == "rolled_back"
    assert [parser for parser in rig.starts() if parser != CRASHES] == [RIGHT, RIGHT]


def test_edits_that_are_not_live_yet_are_named_and_get_no_plan(rig):
    variables = rig.write("llm.env", "HF_TOKEN=first-secret\nCUDA_VISIBLE_DEVICES=1\n")
    name = start_unit(rig, f"EnvironmentFile={variables}\n{exec_start(rig, WRONG)}")
    for edited, named in [
        ("HF_TOKEN=other-secret\nCUDA_VISIBLE_DEVICES=1\n", "HF_TOKEN"),
        ("HF_TOKEN=first-secret", "CUDA_"),
    ]:
        variables.write_text(edited)
        with pytest.raises(Refused, match=named) as refusal:
            rig.offer(RIGHT)
        assert "secret" not in str(refusal.value)
    variables.write_text("# The same.\nCUDA_VISIBLE_DEVICES=1\nHF_TOKEN=first-secret\n")
    rig.offer(RIGHT)

    rig.launch_file.write_bytes(rig.original.replace(b"--port", b"--enforce-eager --port"))
    with pytest.raises(Refused, match="`--enforce-eager`, which the running engine lacks"):
        rig.offer(RIGHT)
    rig.launch_file.write_bytes(rig.original)
    with pytest.raises(Refused, match="was saved after") as refusal:
        rig.offer(RIGHT)
    run(*shlex.split(refusal.value.next_step.split("`")[1]))
    rig.offer(RIGHT)

    install(rig, UNITS / f"{name}.d/limits.conf", "[Service]\nLimitNOFILE=8\n")
    for reason in ("has not read", "was saved after"):
        with pytest.raises(Refused, match=reason) as refusal:
            rig.offer(RIGHT)
        assert "limits.conf" in refusal.value.problem
        run("systemctl", "daemon-reload")
    assert rig.starts() == [WRONG]


def test_a_job_whose_processes_are_killed_while_the_unit_stops_restarts_it_once(rig):
    gate = rig.folder / "may-stop"
    name = start_unit(rig, f"{exec_start(rig, WRONG)}\nExecStop=/bin/sh -c 'until [ -e {gate} ]; do sleep 0.1; done'")
    plan = rig.offer(RIGHT)
    kill_job_when(rig, plan, lambda: run("systemctl", "show", "--value", "-p", "ActiveState", name) == "deactivating")
    for process in psutil.process_iter(["cmdline"]):
        if process.info["cmdline"][-2:] == ["restart", name]:
            process.send_signal(signal.SIGKILL)
    gate.touch()
    assert (rig.run_job(plan).outcome, rig.starts()) == ("verified", [WRONG, RIGHT])
    assert eventually(rig.served)["parser"] == RIGHT
