"""A plan that brings a chat template, under a real systemd, sudo and Docker."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

from roofline_mcp.policy import Policy
from roofline_mcp.restart.plan import undo_plan
from roofline_mcp.restart.template_file import name_for
from tests.real.guest import machine
from tests.real.guest.machine import UNITS, Op, bring_up, make_image, run, start_unit, volumes
from tests.restart.rig import CRASHES, RIGHT, TEMPLATE, WRONG

NAME = name_for(TEMPLATE)
KWARGS = {"enable_thinking": False, "note": "it's 5% of $HOME"}
# What `diagnose_backend` does with such a fix, as another user than the tests'.
PROPOSE = """
from roofline_mcp.backend.target import resolve_target
from roofline_mcp.catalog.registry import registry_for
from roofline_mcp.cli.startup import operator_caller
from roofline_mcp.config import load_config
from roofline_mcp.engines.flags import ParserSettings
from roofline_mcp.fix.fix import Fix, NewTemplate
from roofline_mcp.restart.proposal import propose_for_backend
import pathlib, sys
caller = operator_caller(load_config(None))
new = NewTemplate(pathlib.Path(sys.argv[1]).read_text(), "", "")
fix = Fix(registry_for("vllm"), ParserSettings(tool_parser="hermes"), new_template=new)
print(*propose_for_backend(caller, resolve_target(caller), fix).warnings, sep="\\n")
"""


def test_a_hardened_unit_of_another_user_reads_the_template_and_a_rollback_and_an_undo_remove_it(rig):
    closed, hidden, shared = (rig.folder / name for name in ("closed", "hidden", "shared"))
    for folder, mode in ((closed, 0o700), (hidden, 0o755), (shared, 0o755)):
        folder.mkdir(mode)
    start_unit(rig, f"ExecStart={rig.command(WRONG)}\nUser=op\nInaccessiblePaths={hidden}\nReadOnlyPaths={shared}")
    caller = replace(rig.caller, policy=Policy().allowing(paths=[rig.launch_file, closed, hidden, shared]))
    assert rig.run_job(rig.offer_template(CRASHES, caller=caller)).outcome == "rolled_back"
    assert list(shared.iterdir()) == []

    plan = rig.offer_template(RIGHT, kwargs=json.dumps(KWARGS), caller=caller)
    assert (rig.run_job(plan).outcome, plan.template.path) == ("verified", shared / NAME)
    assert (rig.served()["template"], rig.served()["kwargs"]) == (TEMPLATE, KWARGS)
    assert rig.run_job(undo_plan(rig.store, plan)).outcome == "verified"
    assert (list(shared.iterdir()), rig.starts()) == ([], [WRONG, CRASHES, WRONG, RIGHT, WRONG])


@pytest.mark.slow
def test_beside_a_root_owned_unit_it_takes_the_rules_that_the_refusal_names(rig):
    start_unit(rig.use_stand_in(), f"ExecStart={rig.command(WRONG)}")
    op, text = Op(rig), f"{{# Repaired. #}}{Path(rig.model, 'chat_template.jinja').read_text()}"
    source, path = rig.write("repaired.jinja", text), UNITS / name_for(text)
    op.types("init")
    assert len([rule for rule in op.gets_rules(op.runs(PROPOSE, source)) if path.name in rule]) == 5
    assert f"saved as {path}" in op.runs(PROPOSE, source)
    status, shown = op.types("restart", answer=b"y\n")
    assert (status, path.read_text(), path.stat().st_mode & 0o777) == (0, text, 0o644), shown
    assert op.types("restart", "--undo", answer=b"y\n")[0] == 0
    assert list(UNITS.glob("*chat-template*")) == []


def test_a_container_reads_the_template_through_a_read_only_mount(rig, monkeypatch):
    run("systemctl", "start", "dockerd")
    make_image("first")
    (rig.folder / "conf").mkdir()
    monkeypatch.setattr(machine, "volumes", lambda rig: [*volumes(rig), "./conf:/conf:ro"])
    bring_up(rig, rig.argv(WRONG), more="user: '1000'")
    caller = replace(rig.caller, policy=Policy(paths=(rig.launch_file,), backends=rig.caller.policy.backends))
    plan = rig.offer_template(RIGHT, kwargs=json.dumps(KWARGS), caller=caller)
    assert (rig.run_job(plan).outcome, rig.starts()) == ("verified", [WRONG, RIGHT])
    assert (rig.served()["template"], rig.served()["kwargs"]) == (TEMPLATE, KWARGS)
    assert f"/conf/{NAME}" in rig.engine().argv
    assert rig.run_job(undo_plan(rig.store, plan)).outcome == "verified"
    assert (list((rig.folder / "conf").iterdir()), rig.launch_file.read_bytes()) == ([], rig.original)
