"""From a broken server to a verified one as an ordinary user, with the real command line, sudo and smoke test."""

import re
import stat

import pytest

from tests.real.guest.machine import Op, bring_up, install, make_image, run, start_unit
from tests.restart.rig import RIGHT, WRONG

DOCKER_GROUP = 104


def test_a_root_owned_unit_takes_the_rules_that_init_prints_then_doctor_restart_and_a_yes(rig):
    # As on most servers: every command with a password, and an unrelated one without.
    install(rig, "/etc/sudoers.d/admins", "op ALL=(ALL) ALL\nop ALL=(root) NOPASSWD: /usr/bin/true\n", 0o440)
    name = start_unit(rig.use_stand_in(), f"ExecStart={rig.command(WRONG)}")
    op, unit = Op(rig), rig.launch_file
    status, shown = op.types("init")
    assert (status, "not restarted yet" in shown) == (0, True)
    status, diagnosis = op.types("doctor")
    assert (status, "No restart plan was made" in diagnosis, "plan-" in diagnosis) == (1, True, False)
    draft = unit.with_name(f".{name}.new")
    assert [rule.removeprefix("op ALL=(root) NOPASSWD: /usr/bin/") for rule in op.gets_rules(shown)] == [
        f"cp -p {unit} {draft}",
        f"tee {draft}",
        f"mv {draft} {unit}",
        "systemctl daemon-reload",
        *(f"systemctl {verb} {name}" for verb in ("restart", "reset-failed", "stop")),
        f"journalctl -u {name} --no-pager --all -o json -n 200",
    ]

    assert op.types("doctor")[0] == 1
    status, shown = op.types("restart", answer=b"y\n")
    assert (status, rig.starts(), unit.read_bytes()) == (0, [WRONG, RIGHT], rig.content_with(WRONG, RIGHT)), shown
    assert (unit.stat().st_uid, stat.S_IMODE(unit.stat().st_mode), draft.exists()) == (0, 0o644, False)
    assert f"sudo -n tee {draft}" in shown
    undo = re.search(r"roofline-mcp (restart plan-\w+ --undo)", shown)[1]
    assert undo in op.types("plans")[1]

    assert op.types("flags", "--backend=vllm", "--tool-parser=mistral")[0] == 0
    install(
        rig,
        rig.folder / "vllm",
        "import sys\nif 'mistral' in sys.argv: sys.exit('\\x1b[31mNo such parser')\n"
        + (rig.folder / "vllm").read_text(),
    )
    status, shown = op.types("restart", answer=b"y\n")
    assert (status, "rolled back" in shown, "No such parser" in shown) == (1, True, True), shown

    assert op.types(*undo.split(), answer=b"y\n")[0] == 0
    assert (rig.starts()[-1], unit.read_bytes()) == (WRONG, rig.original)


@pytest.mark.slow
def test_a_container_takes_init_doctor_restart_and_a_yes(rig):
    run("systemctl", "start", "dockerd")
    make_image("first")
    bring_up(rig.use_stand_in(), rig.argv(WRONG), more="environment: [HF_TOKEN]", HF_TOKEN="hunter2")
    op = Op(rig, DOCKER_GROUP)
    op.owns(rig.folder, rig.launch_file)
    status, shown = op.types("init")
    assert (status, "not restarted yet" in shown) == (0, False), shown
    assert op.types("doctor")[0] == 1
    status, shown = op.types("restart", answer=b"y\n")
    assert (status, rig.starts(), "HF_TOKEN" in shown, "hunter2" in shown) == (0, [WRONG, RIGHT], True, False), shown
