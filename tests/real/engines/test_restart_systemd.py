"""The real systemctl, systemd-analyze and journalctl, against a stand-in for the user's manager."""

import os
import shutil
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path

import pytest

from roofline_mcp.errors import Refused
from tests.real.engines.install import python_env
from tests.restart.rig import CRASHES, RIGHT, WRONG, Rig, eventually

pytestmark = pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd's programs are not installed")
UNIT = ".config/systemd/user/llm.service"


@pytest.fixture
def rig(tmp_path, monkeypatch):
    # A socket's path must be short.
    with tempfile.TemporaryDirectory() as runtime, Rig(tmp_path) as rig:
        monkeypatch.setenv("XDG_RUNTIME_DIR", runtime)
        monkeypatch.setenv("DBUS_SESSION_BUS_ADDRESS", f"unix:path={runtime}/bus")
        # The real one checks the options, on an empty journal.
        real = f'{shutil.which("journalctl")} --directory={runtime} "$@"'
        rig.write("bin/journalctl", f"#!/bin/sh\n{real} && cat {tmp_path}/unit.log\n", 0o755)
        monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}")
        yield rig


def start_unit(rig, parser, *, in_drop_in=False):
    line = "ExecStart=" + rig.command(parser).replace(" --", " \\\n  --")
    # The misspelt key is a complaint of the checker's that the change does not bring.
    unit = rig.write(UNIT, f"[Service]\n{'ExecStart=/bin/true' if in_drop_in else line}\nRestrat=always\n")
    if in_drop_in:
        rig.write(f"{UNIT}.d/override.conf", f"[Service]\nExecStart=\n{line}\n")
    rig.configure(unit, manager="systemd")
    socket = Path(os.environ["XDG_RUNTIME_DIR"], "systemd/private")
    socket.parent.mkdir()
    bus = Path(__file__).with_name("managers") / "systemd_bus.py"
    rig.spawn([python_env("jeepney", "jeepney==0.9.0") / "python", bus, socket, unit, rig.folder / "unit.log"])
    eventually(socket.exists)
    subprocess.run(["systemctl", "--user", "restart", "llm"], check=True, timeout=60)
    rig.wait_until_up()
    return rig


@pytest.mark.parametrize("in_drop_in", [False, True])
def test_a_fix_is_reloaded_and_restarted_once(rig, in_drop_in):
    journal = start_unit(rig, WRONG, in_drop_in=in_drop_in).restart(RIGHT)
    assert (journal.outcome, rig.starts()) == ("verified", [WRONG, RIGHT])
    assert "Restrat" in journal.complaints_before[0]


def test_a_crash_is_rolled_back_with_the_journals_tail(rig):
    journal = start_unit(rig, RIGHT).restart(CRASHES)
    assert (journal.outcome, rig.starts()) == ("rolled_back", [RIGHT, CRASHES, RIGHT])
    assert "systemd says `exit-code`, exit status 1" in journal.detail
    assert "invalid tool call parser" in journal.log_tail
    assert rig.launch_file.read_bytes() == rig.original


def test_a_line_that_systemd_would_ignore_is_put_back_before_any_restart(rig):
    plan = start_unit(rig, WRONG, in_drop_in=True).plan(RIGHT)
    change = plan.changes[0]
    plan.changes = (replace(change, new=change.new.replace(RIGHT.encode(), b'"hermes')),)
    plan.save(rig.store)
    journal = rig.run_job(plan)
    assert (journal.outcome, rig.starts(), change.path.read_bytes()) == ("rolled_back", [WRONG], change.old)
    assert "Unbalanced quoting" in journal.detail


def test_a_copy_of_the_unit_or_another_name_is_refused(rig):
    start_unit(rig, WRONG).reconfigure(service="lmm")
    with pytest.raises(Refused, match="not-found"):
        rig.restart(RIGHT)
    copy = rig.write("repo/llm.service", rig.original.decode())
    rig.configure(copy, manager="systemd", manager_command=["systemctl", "--user"])
    with pytest.raises(Refused, match="does not read"):
        rig.restart(RIGHT)
    assert (rig.starts(), copy.read_bytes()) == ([WRONG], rig.original)
