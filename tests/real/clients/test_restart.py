"""A client mends the backend that it is itself talking to.

The model thinks and no reasoning parser is set, so its thoughts leak into every answer while its calls still work.
"""

import re
import shlex

import pytest

from tests.real.clients.desk import HEADLESS, MODEL, PARSER_FLAGS, PORT, URL
from tests.support.thinking_model import thinking_model

DIAGNOSE = ("diagnose_backend", {})
RESTART = ("restart_backend", {"plan_id": None})
REFUSALS = {
    "claude-code": "permission",
    "qwen-code": "permission",
    "codex": "approval",
    "opencode": "rejected",
    # These ask nobody, so the refusal is this server's.
    "openclaw": "needs_approval",
    "pi": "needs_approval",
}


def leaking_backend(desk, approval):
    """Starts it, and returns its launch file."""
    folder = thinking_model(desk.folder / "model")
    settings = {"RUNTIME": "vllm", "MODEL": folder, "SERVED_NAME": MODEL, "HOST": "127.0.0.1", "PORT": PORT}
    settings["EXTRA_ARGS"] = " ".join(PARSER_FLAGS)
    lines = [f"{name}={shlex.quote(str(value))}\n" for name, value in settings.items()]
    profile = desk.write("~/profiles/coder.env", "".join(lines))
    config = (
        f'[backends.coder]\nurl = "{URL}"\nlaunch_file = "{profile}"\nmanager = "process"\napproval = "{approval}"\n'
    )
    desk.write("~/.config/roofline-mcp/config.toml", config)
    desk.start_backend(folder=folder, thinks=True)
    return profile


def field(name, result):
    match = re.search(rf'\b{name}"?: ?"?([\w-]+)', result)
    assert match, result
    return match[1]


def backend_processes(desk):
    return list(dict.fromkeys(entry["pid"] for entry in desk.log("requests")))


@pytest.mark.parametrize(
    "client", [pytest.param(name, marks=[] if name == "claude-code" else [pytest.mark.slow]) for name in HEADLESS]
)
def test_the_client_restarts_its_own_backend_under_standing_approval_and_carries_on(desk, client):
    profile = leaking_backend(desk, "standing")
    desk.set_up(client)

    before, restart, after = desk.play(client, DIAGNOSE, RESTART, DIAGNOSE)

    assert field("cause", before) == "reasoning_parser_missing"
    assert field("status", restart) == "verified"
    assert field("verdict", after) == "pass"
    assert "--reasoning-parser" in profile.read_text()
    old, new = backend_processes(desk)
    assert [turn["pid"] for turn in desk.log("turns")] == [old, old, new, new]


@pytest.mark.parametrize("client", HEADLESS)
def test_with_no_approval_the_client_refuses_the_restart(desk, client):
    profile = leaking_backend(desk, "ask")
    launch = profile.read_text()
    desk.set_up(client)

    finished = desk.attempt(client, DIAGNOSE, RESTART)

    results = desk.log("turns")[-1]["results"]
    assert field("plan_id", results[0])
    assert REFUSALS[client] in " ".join([*results[1:], finished.stdout, finished.stderr])
    assert profile.read_text() == launch
    assert len(backend_processes(desk)) == 1


def test_a_client_that_allows_the_restart_still_needs_a_person(desk):
    profile = leaking_backend(desk, "ask")
    launch = profile.read_text()
    desk.set_up("claude-code")
    desk.write(
        ".claude/settings.local.json",
        '{"enableAllProjectMcpServers": true, "permissions": {"allow": ["mcp__roofline"]}}',
    )

    _, restart = desk.play("claude-code", DIAGNOSE, RESTART)

    assert field("status", restart) == "needs_approval"
    assert profile.read_text() == launch
    assert len(backend_processes(desk)) == 1
