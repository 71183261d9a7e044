"""The real clients, from npm, at the versions that their files in resources/clients name."""

import os
from pathlib import Path

from roofline_mcp.catalog.clients import known_client
from tests.real.clients.sandbox import Sandbox
from tests.real.engines.install import CannotInstall, cached, conda_program, run

_INSPECTOR = "@modelcontextprotocol/inspector@2.12.0"
# Install scripts are off, since they may run the client outside the sandbox. So each command is linked here.
_COMMANDS = {
    "claude-code": ("claude", "@anthropic-ai/claude-code-linux-*/claude"),
    "qwen-code": ("qwen", ".bin/qwen"),
    "codex": ("codex", ".bin/codex"),
    "opencode": ("opencode", "opencode-linux-*/bin/opencode"),
    "openclaw": ("openclaw", ".bin/openclaw"),
    "pi": ("pi", ".bin/pi"),
}


def node_folder() -> Path:
    return conda_program("node", "nodejs=24").parent


def ssh_folder() -> Path:
    return conda_program("sshd", "openssh").parent


def commands_folder() -> Path:
    """A folder with each client's command, and `mcp-inspector`."""
    targets = {"mcp-inspector": _npm_package("inspector", _INSPECTOR) / ".bin" / "mcp-inspector"}
    for client, (command, pattern) in _COMMANDS.items():
        known = known_client(client)
        targets[command] = min(_npm_package(client, f"{known.package}@{known.version}").glob(pattern))

    def link(folder: Path) -> None:
        folder.mkdir()
        for command, target in targets.items():
            (folder / command).symlink_to(target)

    return cached("client-commands", targets, link)


def _npm_package(name: str, spec: str) -> Path:
    def build(folder: Path) -> None:
        install = [node_folder() / "npm", "install", "--prefix", folder, "--ignore-scripts", "--no-audit", "--no-fund"]
        run([*install, spec], "the npm registry", {"PATH": f"{node_folder()}{os.pathsep}{os.environ['PATH']}"})
        if name == "openclaw":
            _run_once(folder, folder / "node_modules/.bin/openclaw")

    return cached(name, spec, build) / "node_modules"


def _run_once(folder: Path, program: Path) -> None:
    """It finishes its install on its first run, which must be in a sandbox where its own folder can be written."""
    sandbox = Sandbox(folder, [node_folder()])
    finished = sandbox.run([program, "--version"])
    sandbox.close()
    if finished.status != 0:
        raise CannotInstall(f"{program.name} could not finish its install: {finished}")
