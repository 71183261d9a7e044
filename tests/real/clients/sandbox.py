"""Where the real clients run: new network, process and mount namespaces, made by bubblewrap.

Inside there is loopback, an empty home, and read-only copies of /usr, Python, this checkout and the installed
programs. The developer's own settings, keys, variables and processes cannot be seen.
"""

import itertools
import json
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from tests.real.engines.install import CACHE, conda_program

CHECKOUT = Path(__file__).resolve().parents[3]
INSIDE = Path(__file__).with_name("inside")
USER = "tester"
_SYSTEM = (
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib64",
    "/etc/alternatives",
    "/etc/ld.so.cache",
    "/sys/devices/system/cpu",
)


class NoSandbox(Exception):
    pass


@dataclass(frozen=True, repr=False)
class Finished:
    # None when it ran out of time.
    status: int | None
    stdout: str
    stderr: str

    def __repr__(self) -> str:
        return f"status {self.status}\nstdout: {self.stdout[-2000:]}\nstderr: {self.stderr[-2000:]}"


class Sandbox:
    def __init__(self, folder: Path, programs: Sequence[Path] = ()) -> None:
        """`folder` is the only writable place, at the same path inside. `programs` are folders for PATH.

        Raises:
            NoSandbox: the namespaces cannot be made. Nothing was run.
        """
        self.folder, self.home, self.project = folder, folder / "home", folder / "project"
        self._logs = folder / "logs"
        for made in (self.home, self.project, self._logs):
            made.mkdir()
        path = ":".join(map(str, [*programs, "/usr/bin", "/bin"]))
        self.env = {"HOME": str(self.home), "PATH": path, "LANG": "C.UTF-8", "SHELL": "/bin/sh"}
        self._numbers = itertools.count(1)
        errors = self._logs / "sandbox.err"
        with errors.open("w") as stderr:
            self._starter = subprocess.Popen(
                self._command(), env={}, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=stderr, text=True
            )
        if self._starter.stdout.readline() != "ready\n":
            self.close()
            raise NoSandbox(
                f"No namespace with only loopback could be made, so no client was run: {errors.read_text().strip()}\n"
                "These tests need Linux with user namespaces allowed."
            )

    def _command(self) -> list[str]:
        etc = {
            "passwd": f"{USER}:x:1000:1000::{self.home}:/bin/sh\n",
            "group": f"{USER}:x:1000:\n",
            "hosts": "127.0.0.1 localhost sandbox\n",
        }
        code = [CHECKOUT / name for name in ("src", "resources", "tests")]
        words = [conda_program("bwrap", "bubblewrap"), "--unshare-all", "--unshare-user", "--uid", 1000, "--gid", 1000]
        words += ["--hostname", "sandbox", "--die-with-parent", "--new-session", "--clearenv"]
        words += ["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]
        for shared in (*_SYSTEM, sys.base_prefix, sys.prefix, CACHE, *code):
            words += ["--ro-bind-try", shared, shared]
        for name, content in etc.items():
            (self._logs / name).write_text(content)
            words += ["--ro-bind", self._logs / name, f"/etc/{name}"]
        words += ["--bind", self.folder, self.folder, "--chdir", self.project]
        return [str(word) for word in (*words, sys.executable, INSIDE / "starter.py")]

    def run(self, argv: Sequence[str | Path], env: Mapping[str, str] | None = None, wait_s: float = 150) -> Finished:
        """Run a command in the project folder, with `env` on top of the four variables that every command has."""
        log = self._logs / f"{next(self._numbers)}-{Path(argv[0]).name}"
        stdout, stderr = Path(f"{log}.out"), Path(f"{log}.err")
        order = {"argv": argv, "env": {**self.env, **(env or {})}, "cwd": self.project, "wait_s": wait_s}
        print(
            json.dumps({**order, "stdout": stdout, "stderr": stderr}, default=str), file=self._starter.stdin, flush=True
        )
        answer = self._starter.stdout.readline()
        assert answer, (self._logs / "sandbox.err").read_text()
        return Finished(
            json.loads(answer)["status"], stdout.read_text(errors="replace"), stderr.read_text(errors="replace")
        )

    def start(self, argv: Sequence[str | Path], port: int, env: Mapping[str, str] | None = None) -> None:
        """Start a server, and wait until it listens. It ends with the sandbox."""
        started = self.run([sys.executable, INSIDE / "serve.py", str(port), *argv], env)
        assert started.status == 0, started

    def close(self) -> None:
        """End every process inside: the kernel does that when the first one goes."""
        self._starter.communicate()
