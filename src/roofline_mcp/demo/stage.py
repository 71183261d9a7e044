"""The demo's own folder, config and engine process, none of which outlives it."""

import contextlib
import os
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from roofline_mcp.clients.setup import toml_table
from roofline_mcp.demo.scripted_model import MODEL_FOLDER
from roofline_mcp.errors import Unreachable
from roofline_mcp.policy import Endpoint
from roofline_mcp.restart import readiness
from roofline_mcp.text import excerpt

BACKEND = "demo"
PROFILE = Path("profiles", "demo.env")
_LONGEST_START_S = 600
# Whatever the demo starts inherits this, detached jobs too, and so can be found and stopped.
_MARK = "ROOFLINE_DEMO"


@dataclass(frozen=True)
class Engine:
    """A vLLM command without parser flags, and where it listens."""

    label: str
    argv: Sequence[str]
    url: str
    environ: Mapping[str, str] = field(default_factory=dict)
    # Only a scripted model is sure to play its part in the session.
    is_scripted: bool = False


@dataclass(frozen=True)
class Stage:
    folder: Path
    # What the MCP server needs to see this folder's config and state, and not the user's.
    environ: Mapping[str, str]


def stand_in() -> Engine:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    label = "a STAND-IN for vLLM 0.35.0: a scripted model behind replies shaped like those recorded from the real one"
    argv = ["./vllm", "serve", MODEL_FOLDER.name, "--port", str(port)]
    return Engine(label, argv, f"http://127.0.0.1:{port}", {"HF_HUB_OFFLINE": "1"}, is_scripted=True)


@contextlib.contextmanager
def staged(engine: Engine, parser_flags: Sequence[str]) -> Iterator[Stage]:
    """The engine, up with these flags, and a config that manages it.

    Raises:
        Unreachable: it does not start.
    """
    with tempfile.TemporaryDirectory(prefix="roofline-demo-") as name:
        folder = Path(name).resolve()
        argv = [*engine.argv, *parser_flags]
        _write_files(folder, engine.url, argv)
        environ = {
            **engine.environ,
            **dict.fromkeys(("INFER_URL", "INFER_API_KEY", "INFER_PROFILE"), ""),
            "ROOFLINE_CONFIG": str(folder / "config.toml"),
            "XDG_STATE_HOME": str(folder / "state"),
            _MARK: str(folder),
        }
        with (folder / "engine.log").open("wb") as log:
            process = subprocess.Popen(argv, cwd=folder, env=os.environ | environ, stdout=log, stderr=log)
        try:
            _wait_until_ready(process, engine.url, folder / "engine.log")
            yield Stage(folder, environ)
        finally:
            _stop_all(folder)
            process.wait()


def _write_files(folder: Path, url: str, argv: Sequence[str]) -> None:
    shutil.copytree(MODEL_FOLDER, folder / MODEL_FOLDER.name, copy_function=shutil.copyfile)
    stand_in_command = shlex.join([sys.executable, "-m", "roofline_mcp.demo.backend", "vllm"])
    (folder / "vllm").write_text(f'#!/bin/sh\nexec {stand_in_command} "$@"\n', "utf-8")
    (folder / "vllm").chmod(0o700)
    (folder / PROFILE).parent.mkdir()
    (folder / PROFILE).write_text(f'CMD="{shlex.join(argv)}"\n', "utf-8")
    settings = {"url": url, "launch_file": str(PROFILE), "manager": "process"}
    (folder / "config.toml").write_text(toml_table(f"backends.{BACKEND}", settings), "utf-8")


def _wait_until_ready(process: subprocess.Popen[bytes], url: str, log: Path) -> None:
    deadline = time.monotonic() + _LONGEST_START_S
    while not readiness.answers(Endpoint(url)):
        if process.poll() is not None or time.monotonic() > deadline:
            last_words = excerpt(log.read_text("utf-8", "replace")[-400:], 400)
            raise Unreachable(f"The demo's engine did not start: `{last_words}`.", "Run the demo again.")
        time.sleep(0.05)


def _stop_all(folder: Path) -> None:
    our_start = psutil.Process().create_time()
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if process.create_time() >= our_start and process.environ().get(_MARK) == str(folder):
                process.kill()
