"""Programs that tests need, installed once into a cache outside the checkout."""

import contextlib
import fcntl
import hashlib
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import uv

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "roofline-mcp-tests"
# Scripts that run in an installed interpreter, not in ours.
INSIDE = Path(__file__).parent / "inside"
_CONDA_CLIENTS = ("micromamba", "mamba", "conda")


class CannotInstall(Exception):
    """Says what is missing, and what to do about it."""


def cached(name: str, recipe: object, build: Callable[[Path], object]) -> Path:
    """The folder that `build` fills, built once for each `recipe`.

    A second caller waits for the first, and a build that was interrupted starts again. Environments cannot be
    moved, so the folder is built in place and marked when it is complete.
    """
    folder = CACHE / f"{name}-{hashlib.sha256(repr(recipe).encode()).hexdigest()[:8]}"
    complete = folder / ".complete"
    if complete.exists():
        return folder
    with _in_turn(folder.name):
        if not complete.exists():
            shutil.rmtree(folder, ignore_errors=True)
            build(folder)
            complete.touch()
    return folder


@contextlib.contextmanager
def _in_turn(name: str) -> Iterator[None]:
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


@contextlib.contextmanager
def in_background(*installs: Callable[[], object]) -> Iterator[list[Future[object]]]:
    """Start these installs at once. Whoever needs one waits for it in `cached`, and meets its error there."""
    with ThreadPoolExecutor(len(installs) or 1) as installers:
        yield [installers.submit(install) for install in installs]


def run(argv: Sequence[str | Path], needs: str, environ: Mapping[str, str] | None = None) -> None:
    """Run one step of an installation.

    Raises:
        CannotInstall: it failed. `needs` says what it depends on.
    """
    words = [str(word) for word in argv]
    step = subprocess.run(
        words,
        env={**os.environ, **(environ or {})},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    )
    if step.returncode:
        raise CannotInstall(f"`{' '.join(words)[:300]}` failed. It needs {needs}.\n{step.stdout[-2000:]}")


def conda_program(program: str, *specs: str) -> Path:
    """The path of `program`, from the conda-forge packages `specs` (by default the one of the same name).

    Raises:
        CannotInstall: the packages cannot be had.
    """
    specs = specs or (program,)

    def build(folder: Path) -> None:
        client = next(filter(None, map(shutil.which, _CONDA_CLIENTS)), None)
        if client:
            create = [client, "create", "-qy", "--override-channels", "-c", "conda-forge", "-p"]
        else:
            create = [python_env("rattler", "py-rattler==0.28.0") / "python", INSIDE / "conda_create.py"]
        # micromamba fails with "mapping pread" when another one rewrites the package index that they share.
        with _in_turn("conda"):
            run([*create, folder, *specs], "the conda-forge channel, and a build of these packages for this platform")

    path = cached(re.split(r"[ =<>]", specs[0])[0], specs, build) / "bin" / program
    if not path.exists():
        raise CannotInstall(f"{' '.join(specs)} has no program named {program}.")
    return path


def python_env(name: str, *packages: str, no_deps: Sequence[str] = (), with_torch: bool = False) -> Path:
    """The `bin` folder of a virtual environment with `packages`, and with `no_deps` less their requirements.

    Raises:
        CannotInstall: the packages cannot be had.
    """

    def build(folder: Path) -> None:
        run([sys.executable, "-m", "venv", "--without-pip", folder], "Python's venv module")
        install = [uv.find_uv_bin(), "pip", "install", "-q", "-p", folder / "bin" / "python"]
        if packages:
            run([*install, *packages], "a Python package index")
        if no_deps:
            run([*install, "--no-deps", *no_deps], "a Python package index")
        if with_torch:
            (site_packages(folder) / "torch.pth").write_text(f"{site_packages(_torch_env())}\n")

    return cached(name, (packages, tuple(no_deps), with_torch, sys.version_info[:2]), build) / "bin"


def site_packages(env: Path) -> Path:
    return next(env.glob("lib/python*/site-packages"))


def _torch_env() -> Path:
    """One torch for every engine. pip installs it, since pip's own settings are where a CPU build is chosen."""
    release = "torch==2.13.0"

    def build(folder: Path) -> None:
        run([sys.executable, "-m", "venv", folder], "Python's venv and ensurepip modules")
        run(
            [folder / "bin" / "python", "-m", "pip", "install", "-q", "--no-compile", release], "a Python package index"
        )

    return cached("torch", (release, sys.version_info[:2]), build)
