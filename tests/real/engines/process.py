"""Start a server on loopback, wait until it answers, and stop it with all its children."""

import contextlib
import os
import shlex
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import httpx

# A first start compiles thousands of modules.
_READY_TIMEOUT_S = 400
_STOP_TIMEOUT_S = 10


class DidNotStart(Exception):
    """Ends with the tail of the server's log."""


@dataclass(frozen=True)
class Command:
    """All that it takes to start a server, for tests that hand it to a service manager."""

    argv: tuple[str, ...]
    # The whole environment: a server inherits none of the developer's keys, proxies or engine settings.
    environ: Mapping[str, str]
    port: int
    ready_path: str = "/health"
    api_key: str | None = None

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"


@dataclass(frozen=True)
class Running:
    command: Command
    pid: int
    log: Path

    @property
    def url(self) -> str:
        return self.command.url


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def client_of(url: str, timeout_s: float = 120) -> httpx.Client:
    """Each request gets a new connection: llama-server at times drops one that is used again right after a stream."""
    limits = httpx.Limits(max_keepalive_connections=0)
    return httpx.Client(base_url=url, trust_env=False, timeout=timeout_s, limits=limits)


@contextlib.contextmanager
def running(command: Command, folder: Path) -> Iterator[Running]:
    """The server, once it is ready. It runs in `folder`, and logs there.

    Raises:
        DidNotStart: it exited, or did not get ready in time.
    """
    log = Path(tempfile.mkdtemp(prefix=f"{command.port}-", dir=folder), "log")
    with log.open("wb") as output:
        process = subprocess.Popen(
            command.argv,
            env=command.environ,
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            process_group=0,
        )
    try:
        _wait_until_ready(process, command, log)
        yield Running(command, process.pid, log)
    finally:
        _stop(process)


def _wait_until_ready(process: subprocess.Popen, command: Command, log: Path) -> None:
    deadline = time.monotonic() + _READY_TIMEOUT_S
    with client_of(command.url, 30) as client:
        while process.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(httpx.TransportError):
                if client.get(command.ready_path).is_success:
                    return
            time.sleep(0.2)
    outcome = "did not get ready" if process.returncode is None else f"exited with status {process.returncode}"
    raise DidNotStart(f"`{shlex.join(command.argv)}` {outcome}.\n{log.read_text(errors='replace')[-4000:]}")


def _stop(process: subprocess.Popen) -> None:
    process.terminate()
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.wait(_STOP_TIMEOUT_S)
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
