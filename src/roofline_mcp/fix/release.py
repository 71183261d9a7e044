"""Which release of an engine an answer is for, and where its parsers can be run."""

import importlib.util
import os
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from roofline_mcp.backend.caller import Caller
from roofline_mcp.backend.target import Target
from roofline_mcp.catalog.engines import known_engine, python_engines, title_of
from roofline_mcp.catalog.registry import Registry, registry_for
from roofline_mcp.catalog.versions import is_same_release
from roofline_mcp.engines.arguments import EngineCommand
from roofline_mcp.engines.processes import EngineProcess, find_engines
from roofline_mcp.errors import BadInput
from roofline_mcp.proof.install import cached_parsers
from roofline_mcp.proof.installed import Installation, installations_in, installed_registry
from roofline_mcp.vocabulary import DEFAULT_ENGINE, Engine, Front


@dataclass(frozen=True)
class Release:
    registry: Registry
    # As it was asked for or found; the registry's may be a neighbour.
    version: str | None = None
    installation: Installation | None = None
    # Why an interpreter that the operator named was of no use.
    problem: str | None = None


@dataclass(frozen=True)
class _Interpreter:
    python: Path
    # The operator named it, so a fault in it is worth a word.
    is_named: bool
    environ: Mapping[str, str]


def find_release(
    caller: Caller,
    front: Front,
    version: str | None,
    target: Target | None = None,
    launched: EngineCommand | None = None,
) -> Release:
    """That release; else the installed or running one, or the newest known. It blocks, to run interpreters."""
    engine, front_end = known_engine(front).name, known_engine(front).front_end
    if front_end and front_end.has_own_releases:
        return Release(registry_for(front))
    if engine not in python_engines():
        return Release(registry_for(front, version))
    # What else runs or is installed on this machine says nothing of the release in an image.
    is_in_image = bool(launched and launched.image)
    process = _process_of(engine, target) if target or not is_in_image else None
    # Neither does an engine that another launch has started.
    if process and launched and not target and launched.model not in (None, process.command.model):
        process = None
    version = version or (process.command.version if process else None)
    if process and not (front_end or launched):
        front = process.command.front
    installation, problem = None, None
    for interpreter in _interpreters(caller, engine, target, process):
        if is_in_image and not (target or version or interpreter.is_named):
            continue
        try:
            installation = _installation(interpreter, engine, version)
            break
        except BadInput as error:
            problem = problem or (str(error) if interpreter.is_named else None)
    installation = installation or _cached_installation(engine, version)
    if installation is None:
        return Release(registry_for(front, version), version, problem=problem)
    version = installation.version or version
    if front != engine:
        # The installation tells the release, but its parsers are not the ones that run.
        return Release(registry_for(front, version), version, problem=problem)
    return Release(installed_registry(installation) or registry_for(engine, version), version, installation, problem)


def default_engine(caller: Caller) -> Engine:
    """The engine in the operator's interpreter, the only kind that runs here, or the stated default. It blocks.

    Raises:
        BadInput: the operator's interpreter cannot be run.
    """
    if caller.engine_python:
        engines = {installation.engine for installation in installations_in(caller.engine_python)}
    else:
        engines = {process.command.engine for process in find_engines() if process.command.generates}
    return engines.pop() if len(engines) == 1 else DEFAULT_ENGINE


def _process_of(engine: Engine, target: Target | None) -> EngineProcess | None:
    """The target's process; with no target, any of this engine's, if they are all one installation."""
    candidates = [target.process] if target else list(find_engines())
    running = [process for process in candidates if process and process.command.engine == engine]
    distinct = {(process.python, process.command.version, process.command.front) for process in running}
    return running[0] if len(distinct) == 1 else None


def _interpreters(
    caller: Caller, engine: Engine, target: Target | None, process: EngineProcess | None
) -> Iterator[_Interpreter]:
    """The interpreters to try, the most explicit first. No tool argument names one: it could be any program."""
    backends = list(caller.config.backends.values())
    backend = target.backend if target else backends[0] if len(backends) == 1 else None
    if caller.engine_python:
        yield _Interpreter(caller.engine_python, True, os.environ)
    if backend and backend.engine_python:
        yield _Interpreter(backend.engine_python, target is not None, os.environ)
    if process and process.python:
        yield _Interpreter(process.python, False, process.environ)
    if importlib.util.find_spec(engine):
        yield _Interpreter(Path(sys.executable), False, os.environ)


def _cached_installation(engine: Engine, version: str | None) -> Installation | None:
    python = cached_parsers(engine, version)
    try:
        return next(iter(installations_in(python, {})), None) if python else None
    except BadInput:
        return None


def _installation(interpreter: _Interpreter, engine: Engine, version: str | None) -> Installation:
    python, title = interpreter.python, title_of(engine)
    found = next((each for each in installations_in(python, interpreter.environ) if each.engine == engine), None)
    if found is None:
        raise BadInput(f"{python} has no {title}.", "Name the `python` of the engine's own environment.")
    if not is_same_release(version, found.version):
        problem = f"{python} has {found.title}, which is not the release that this answer is for."
        raise BadInput(problem, "Leave out `engine_version`, or name that release's interpreter.")
    return found
