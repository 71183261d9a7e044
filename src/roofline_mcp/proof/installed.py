"""The engine that an interpreter has, and its parser names. Its files are read as syntax trees, and never imported."""

import ast
import json
import os
import subprocess
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from roofline_mcp import files
from roofline_mcp.catalog.engines import known_engine, python_engines, title_of
from roofline_mcp.catalog.registry import Registry
from roofline_mcp.errors import BadInput
from roofline_mcp.text import excerpt
from roofline_mcp.vocabulary import Engine, Kind

_LOCATE = Path(__file__).parent / "child" / "locate.py"
_LOCATE_LIMIT_S = 30
# What decides where an interpreter finds its packages and libraries. No key or token is among them.
_INHERITED = ("HOME", "PATH", "LD_LIBRARY_PATH", "PYTHONHOME", "PYTHONPATH", "PYTHONUSERBASE")
_NEXT_STEP = "Name the `python` of the engine's own environment in `engine_python` or --engine-python."
_LARGEST_MODULE = 4_000_000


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
    """The parser names of an installed engine.

    None when the release keeps its names in some way that is not known here.
    """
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


def read_names(package: Path, engine: Engine, kind: Kind) -> frozenset[str]:
    """The names registered in the package folder; empty if it keeps them in some way that is not known here."""
    described = known_engine(engine).package
    assert described
    place = described.tool if kind == "tool" else described.reasoning
    for module in place.modules:
        if names := frozenset(_table_keys(_parse(package / module), place.table)):
            return names
    modules = (package / place.decorated).glob("*.py") if place.decorated else ()
    return frozenset(name for module in modules for name in _decorator_names(_parse(module)))


def _parse(module: Path) -> ast.Module:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(files.read_bytes(module, _LARGEST_MODULE))
    except (BadInput, SyntaxError, ValueError, RecursionError):
        return ast.Module([], [])


def _statements(tree: ast.Module) -> Iterator[ast.stmt]:
    for statement in tree.body:
        yield statement
        if isinstance(statement, ast.ClassDef):
            yield from statement.body


def _table_keys(tree: ast.Module, table: str) -> Iterator[str]:
    for statement in _statements(tree):
        match statement:
            case (
                ast.Assign(targets=[ast.Name(id=name)], value=ast.Dict(keys=keys))
                | ast.AnnAssign(target=ast.Name(id=name), value=ast.Dict(keys=keys))
            ) if name == table:
                yield from (text for key in keys if key for text in _texts(key))


def _decorator_names(tree: ast.Module) -> Iterator[str]:
    for statement in tree.body:
        for decorator in statement.decorator_list if isinstance(statement, ast.ClassDef) else ():
            match decorator:
                case ast.Call(func=ast.Attribute(attr="register_module")):
                    yield from _texts(decorator)


def _texts(node: ast.AST) -> Iterator[str]:
    return (part.value for part in ast.walk(node) if isinstance(part, ast.Constant) and isinstance(part.value, str))
