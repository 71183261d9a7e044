"""The commands in the guides, run as they are printed."""

import json
import sys
from pathlib import Path

import pytest

from roofline_mcp.catalog.clients import known_clients
from tests.real.clients import programs
from tests.real.clients.desk import HEADLESS, LAST_WORDS, PORT, URL, guide_commands
from tests.real.clients.sandbox import USER

REAL_TASK = "Read notes.md and change draft to final."
SSH_PORT = 2222


def edit_steps(client, notes):
    """How a model does the task with each client's own tools."""
    change = {"file_path": notes, "old_string": "draft", "new_string": "final"}
    edits = [{"oldText": "draft", "newText": "final"}]
    with_edits = [("read", {"path": notes}), ("edit", {"path": notes, "edits": edits})]
    return {
        "claude-code": [("Read", {"file_path": notes}), ("Edit", change)],
        "qwen-code": [("read_file", {"file_path": notes}), ("edit", change)],
        "codex": [
            ("exec_command", {"cmd": "cat notes.md"}),
            ("exec_command", {"cmd": "sed -i s/draft/final/ notes.md"}),
        ],
        "opencode": [
            ("read", {"filePath": notes}),
            ("edit", {"filePath": notes, "oldString": "draft", "newString": "final"}),
        ],
        "openclaw": with_edits,
        "pi": with_edits,
        "openai": [("read_notes", {}), ("write_notes", {"text": "Status: final\n"})],
    }[client]


def run_section(desk, client, heading):
    finished = desk.shell("set -e\n" + "".join(guide_commands(client, heading)))
    assert finished.status == 0, finished
    return finished.stdout + finished.stderr


@pytest.mark.parametrize("client", known_clients())
def test_the_guide_leads_from_the_check_to_an_edited_file(desk, client, request):
    if client == "openai":
        request.getfixturevalue("with_litellm")
    desk.start_backend(task=REAL_TASK, steps=edit_steps(client, str(desk.project / "notes.md")))
    assert URL in run_section(desk, client, "First check the backend")
    assert URL in run_section(desk, client, "Thinking")
    desk.set_up(client)

    printed = run_section(desk, client, "Try a real task")

    assert LAST_WORDS in printed
    assert "Status: draft" in desk.log("turns")[-1]["results"][0]
    assert (desk.project / "notes.md").read_text() == "Status: final\n"


@pytest.mark.parametrize("client", HEADLESS)
def test_the_server_can_be_added_by_itself(desk, client):
    if client == "opencode":
        desk.start_backend()
        rendered = json.loads(desk.set_up(client)["files"][0]["content"])
        desk.write("opencode.json", json.dumps({name: rendered[name] for name in ("mcp", "permission")}))
    if client == "openclaw":
        desk.start_backend()
        [file] = desk.set_up(client)["files"]
        desk.write(file["path"], json.dumps({"mcp": json.loads(file["content"])["mcp"]}))
    if client == "pi":
        desk.start_backend()
        desk.set_up(client)
        for name in ("models", "settings"):
            (desk.home / f".pi/agent/{name}.json").unlink()

    printed = run_section(desk, client, "Only this server").lower()

    assert {"codex": " enabled", "openclaw": " tools"}.get(client, "connected") in printed.replace("disconnected", "")


@pytest.mark.usefixtures("with_litellm")
def test_the_proxy_of_the_guide_starts_and_passes_the_smoke_test(desk):
    desk.start_backend()
    render, start, compare = guide_commands("openai", "Through LiteLLM")
    assert "litellm.yaml" in desk.shell(render).stdout
    desk.set_up("openai", "--proxy")

    desk.start(["sh", "-c", f"{start}export -p | grep LITELLM > ~/env.sh; wait"], 4000)
    compared = desk.shell(compare)

    assert compared.status == 0, compared


def test_a_client_starts_the_server_over_ssh(desk):
    desk.start_backend()
    start_sshd(desk)
    [render] = guide_commands("claude-code", "An engine on another host")
    printed = desk.shell(f"{render.strip()} --json")
    assert printed.status == 0, printed
    rendered = json.loads(printed.stdout)
    desk.apply(rendered)

    [result] = desk.play("claude-code", ("diagnose_backend", {}))

    assert '"verdict":"pass"' in result
    assert (desk.home / "sshd.log").read_text().count("Accepted publickey") >= 2
    assert f"ssh -N -L 127.0.0.1:{PORT}:127.0.0.1:{PORT} gpu1" in rendered["next_step"]


def start_sshd(desk):
    """The sandbox itself becomes the host gpu1."""
    folder, key = programs.ssh_folder(), desk.home / "key"
    desk.env["PATH"] = f"{folder}:{desk.env['PATH']}"
    assert desk.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key]).status == 0
    host = f"Hostname 127.0.0.1\nPort {SSH_PORT}\nUser {USER}\nIdentityFile {key}\n"
    desk.write("~/.ssh/config", f"Host gpu1\n{host}")
    desk.write("~/.ssh/known_hosts", f"[127.0.0.1]:{SSH_PORT} {key.with_suffix('.pub').read_text()}")
    config = desk.write(
        "~/sshd.conf",
        f"ListenAddress 127.0.0.1:{SSH_PORT}\nHostKey {key}\nAuthorizedKeysFile {key}.pub\nPidFile none\n"
        # The test's folders belong to a user that the sandbox has no name for.
        f"StrictModes no\nSetEnv PATH={Path(sys.executable).parent}:/usr/bin:/bin\n",
    )
    desk.start([folder / "sshd", "-D", "-f", config, "-E", desk.home / "sshd.log"], SSH_PORT)
