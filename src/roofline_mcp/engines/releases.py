"""An engine's published releases, fetched with pip so that the user's own index and proxy settings apply."""

import fcntl
import importlib.util
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

import platformdirs

from roofline_mcp.catalog.versions import release_order
from roofline_mcp.errors import RooflineError, StoreError
from roofline_mcp.text import excerpt
from roofline_mcp.vocabulary import Engine

_COMPLETE = ".complete"
# Only Python files are kept, so the wheel for Linux serves on any machine.
_PLATFORMS = ("manylinux1_x86_64", "manylinux2014_x86_64", *(f"manylinux_2_{glibc}_x86_64" for glibc in range(24, 50)))
_ANY_MACHINE = (
    *("--only-binary=:all:", "--python-version=3.12", "--ignore-requires-python"),
    *(f"--platform={platform}" for platform in _PLATFORMS),
)
_KEPT = (".py", ".dist-info/METADATA")
_LARGEST_SOURCE_PACKAGE = 500_000_000
_LARGEST_UNPACKED = 4_000_000_000
_CHECK_THE_INDEX = "Check the version, and that `pip download` reaches your package index."


def cache_folder(name: str) -> Path:
    return platformdirs.user_cache_path("roofline-mcp") / "engines" / name


def is_complete(folder: Path) -> bool:
    return (folder / _COMPLETE).exists()


def build_once(folder: Path, build: Callable[[Path], object]) -> Path:
    """Fill the folder unless that was done before. A second caller waits, and an interrupted build starts again.

    Raises:
        StoreError: the cache cannot be written.
    """
    if is_complete(folder):
        return folder
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with folder.with_name(f"{folder.name}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not is_complete(folder):
                shutil.rmtree(folder, ignore_errors=True)
                build(folder)
                (folder / _COMPLETE).touch()
    except OSError as error:
        problem = f"{folder} cannot be written ({error.strerror})."
        raise StoreError(problem, "Make room there, or set XDG_CACHE_HOME to another folder.") from None
    return folder


def published_releases(engine: Engine) -> list[str]:
    """Oldest first.

    Raises:
        RooflineError: the package index cannot be asked.
    """
    listing = pip(["index", "versions", *_ANY_MACHINE, engine], f"list the releases of {engine}")
    found = re.search(r"Available versions: (.+)", listing)
    return sorted(found[1].strip().split(", "), key=release_order) if found else []


def release_source(engine: Engine, release: str) -> Path:
    """A folder with the release's package, less its compiled parts, and its metadata. None of it is run.

    Raises:
        RooflineError: the release cannot be downloaded or stored.
    """

    def build(folder: Path) -> None:
        with tempfile.TemporaryDirectory(dir=folder.parent) as downloads:
            wanted = f"{engine}=={release}"
            options = ["--no-deps", "--no-cache-dir", f"--dest={downloads}", *_ANY_MACHINE]
            pip(["download", *options, wanted], f"download {wanted}")
            with zipfile.ZipFile(next(Path(downloads).glob("*.whl"))) as wheel:
                wheel.extractall(folder, [name for name in wheel.namelist() if name.endswith(_KEPT)])

    return build_once(cache_folder(f"{engine}-{release}-source"), build)


def read_source_package(engine: Engine, release: str, paths: Collection[str], largest: int) -> dict[str, bytes]:
    """Those of these files that the release's sdist has, up to `largest` bytes each. Nothing is unpacked or run.

    Raises:
        RooflineError: the package cannot be downloaded or read.
    """
    purpose = f"get the source package of {engine} {release}"
    try:
        with tempfile.TemporaryDirectory() as folder:
            package = Path(folder, "source.tar.gz")
            # Without -P, this folder's modules would hide those that pip imports.
            child = [str(_python_with_pip()), "-P", str(Path(__file__).with_name("sdist_child.py"))]
            run_step([*child, engine, release, str(package), str(_LARGEST_SOURCE_PACKAGE)], purpose, _CHECK_THE_INDEX)
            return _read_members(package, paths, largest)
    except (OSError, EOFError, tarfile.TarError, zlib.error) as error:
        raise RooflineError(f"Could not {purpose}: {excerpt(str(error))}.", "Try again.") from None


def _read_members(package: Path, paths: Collection[str], largest: int) -> dict[str, bytes]:
    found = {}
    with tarfile.open(package, "r:gz") as archive:
        for member in archive:
            if member.offset_data + member.size > _LARGEST_UNPACKED:
                raise tarfile.ReadError(f"it unpacks to more than {_LARGEST_UNPACKED:,} bytes")
            path = member.name.partition("/")[2]
            if path in paths and member.isfile() and member.size <= largest and (file := archive.extractfile(member)):
                found[path] = file.read()
            if len(found) == len(paths):
                break
    return found


def pip(arguments: Sequence[str], purpose: str) -> str:
    """Run pip and give its output. A failure is a `RooflineError`, where `purpose` completes "Could not ..."."""
    command = [str(_python_with_pip()), "-m", "pip", "--disable-pip-version-check", "--no-input", *arguments]
    return run_step(command, purpose, _CHECK_THE_INDEX)


def run_step(command: Sequence[str], purpose: str, next_step: str) -> str:
    step = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
    if step.returncode:
        lines = (step.stderr.strip() or step.stdout.strip() or "no message").splitlines()
        reason = next((line for line in reversed(lines) if line.startswith("ERROR")), lines[-1])
        raise RooflineError(f"Could not {purpose}: {excerpt(reason).rstrip('.')}.", next_step)
    return step.stdout


def _python_with_pip() -> Path:
    """uv and pipx make environments without pip."""
    if importlib.util.find_spec("pip"):
        return Path(sys.executable)

    def build(folder: Path) -> None:
        run_step([sys.executable, "-m", "venv", str(folder)], "set up pip", "Install pip, or Debian's python3-venv.")

    return build_once(cache_folder(f"pip-{sys.implementation.cache_tag}"), build) / "bin" / "python"
