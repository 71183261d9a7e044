"""The engine that an interpreter has, found and read without importing it."""

import json
import os
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from roofline_mcp import files
from roofline_mcp.catalog.engines import python_engines, title_of
from roofline_mcp.catalog.registry import Registry
from roofline_mcp.errors import BadInput
from roofline_mcp.proof.sources import read_names
from roofline_mcp.text import excerpt
from roofline_mcp.vocabulary import Engine

_LOCATE = Path(__file__).parent / "child" / "locate.py"
_LOCATE_LIMIT_S = 30
# What decides where an interpreter finds its packages and libraries. No key or token is among them.
_INHERITED = ("HOME", "PATH", "LD_LIBRARY_PATH", "PYTHONHOME", "PYTHONPATH", "PYTHONUSERBASE")
_NEXT_STEP = "Name the `python` of the engine's own environment in `engine_python` or --engine-python."


@dataclass(frozen=True)
class Installation:
    engine: Engine
    # None for a source tree that was never installed.
    version: str | None
    python: Path
    package: Path
    environ: Mapping[str, str] = field(default_factory=dict, repr=False)

    @property
    def title(self) -> str:
        return f"{title_of(self.engine)} {self.version or ''}".strip()


def installations_in(python: Path, environ: Mapping[str, str] = os.environ) -> list[Installation]:
    """The engines that this interpreter would import. `python` must come from the operator: it is run.

    Raises:
        BadInput: it cannot be run, or is not Python.
    """
    python = files.expand_home(python).absolute()
    if python.is_dir():
        python /= "bin/python"
    inherited = {name: environ[name] for name in _INHERITED if name in environ}
    found = _locate(python, inherited)
    return [
        Installation(engine, found[engine]["version"], python, Path(found[engine]["package"]), inherited)
        for engine in python_engines()
        if engine in found
    ]


def installed_registry(installation: Installation) -> Registry | None:
    """None when the release keeps its names in some way that is not known here."""
    tool, reasoning = (read_names(installation.package, installation.engine, kind) for kind in ("tool", "reasoning"))
    if not (tool and reasoning):
        return None
    return Registry(installation.engine, installation.version, tool, reasoning, source="installed")


def _locate(python: Path, environ: Mapping[str, str]) -> dict[str, dict[str, str]]:
    command = [str(python), str(_LOCATE), *python_engines()]
    try:
        ran = subprocess.run(
            command, env=environ, cwd="/", stdin=subprocess.DEVNULL, capture_output=True, timeout=_LOCATE_LIMIT_S
        )
    except OSError as error:
        raise BadInput(f"{python} cannot be run ({error.strerror}).", _NEXT_STEP) from None
    except subprocess.TimeoutExpired:
        raise BadInput(f"{python} did not answer in {_LOCATE_LIMIT_S} s.", _NEXT_STEP) from None
    try:
        # A `sitecustomize` may print before us.
        return dict(json.loads(ran.stdout.splitlines()[-1])["engines"])
    except (ValueError, LookupError, TypeError):
        lines = files.decode_log(ran.stderr).strip().splitlines()
        said = f"; it said `{excerpt(lines[-1], 120)}`" if lines else ""
        raise BadInput(f"{python} is not a working Python 3.9 or later{said}.", _NEXT_STEP) from None
