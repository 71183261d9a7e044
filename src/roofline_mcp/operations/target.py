"""Which backend a call means, and all that is known of it."""

import contextlib
from dataclasses import dataclass, replace
from pathlib import Path

from roofline_mcp import urls
from roofline_mcp.catalog.engines import known_engine
from roofline_mcp.config import Backend
from roofline_mcp.diagnosis.situation import Situation
from roofline_mcp.engines.arguments import EngineCommand
from roofline_mcp.engines.identify import identify
from roofline_mcp.engines.processes import EngineProcess, engine_at, find_engines
from roofline_mcp.engines.server import Server
from roofline_mcp.errors import BadInput, RooflineError
from roofline_mcp.models.detection import Detection
from roofline_mcp.operations.base import Caller
from roofline_mcp.policy import Endpoint
from roofline_mcp.text import excerpt
from roofline_mcp.wire.client import Http

_MOST_LISTED = 8


@dataclass(frozen=True)
class Target:
    endpoint: Endpoint
    backend: Backend | None = None
    process: EngineProcess | None = None


@dataclass(frozen=True)
class Inspected:
    server: Server
    # How the engine was launched, where that can be known.
    command: EngineCommand | None
    detection: Detection | None
    situation: Situation


def resolve_target(caller: Caller, url: str | None = None, backend: str | None = None) -> Target:
    """With neither argument: the one configured backend, INFER_URL, INFER_PROFILE, or the one running engine.

    Raises:
        BadInput: there is no such backend, or none or several to choose from.
        Refused: the address is not allowed.
    """
    configured = caller.config.backend(backend) if backend else None
    if configured and url and not urls.same_server(configured.url, urls.base_url(url)):
        raise BadInput(f"`url` is not the address of the backend `{configured.name}`.", "Give only one of the two.")
    endpoint = caller.policy.endpoint(configured.url if configured else url or _default_url(caller))
    return Target(endpoint, configured or _configured_at(caller, endpoint.url), engine_at(endpoint.url))


async def inspect(target: Target, http: Http, caller: Caller, model: str | None = None) -> Inspected:
    """Raises:
    Unreachable: the server is down, loading, wants a key, or is not a model server.
    """
    from roofline_mcp.models.live import detect_server

    server = await identify(http, model)
    if target.process and target.process.cwd:
        server = _with_absolute_model_source(server, target.process.cwd)
    facts = server.facts
    running = _running_command(target, server)
    # Flags in a --config file are not on the command line, but the launch file leads to them.
    saved = planned_command(target, caller) if running is None or running.config_file else None
    command = next((each for each in (saved, running) if each and facts.engine in (None, each.engine)), None)
    detection = None
    # A smoke test is worth running even when the model's files cannot be had.
    with contextlib.suppress(RooflineError):
        detection = await detect_server(server)
    situation = Situation(
        engine=facts.engine or (command.engine if command else None),
        engine_version=facts.version,
        model=facts.model_source or facts.model,
        command=command,
        command_may_be_stale=command is not None and command is saved,
        facts=facts,
        detection=detection,
        proxy=facts.proxy,
    )
    return Inspected(server, command, detection, situation)


def planned_command(target: Target, caller: Caller) -> EngineCommand | None:
    """What the backend's launch file would start, if it has one that can be read."""
    if target.backend and target.backend.launch_file:
        from roofline_mcp.launch.definition import read_launch

        with contextlib.suppress(RooflineError):
            return read_launch(target.backend.launch_file, target.backend.service, caller.policy).command
    return None


def _configured_at(caller: Caller, url: str) -> Backend | None:
    """The backend at this address, unless several share it: a guess could restart the wrong one."""
    matches = [backend for backend in caller.config.backends.values() if urls.same_server(backend.url, url)]
    matches = [backend for backend in matches if backend.url == url] or matches
    return matches[0] if len(matches) == 1 else None


def _default_url(caller: Caller) -> str:
    backends = list(caller.config.backends.values())
    if len(backends) == 1:
        return backends[0].url
    if caller.default_url:
        return caller.default_url
    if backends:
        listed = ", ".join(f"`{backend.name}` ({backend.url})" for backend in backends[:_MOST_LISTED])
        raise BadInput(f"The config has {len(backends)} backends: {listed}.", "Name one with `backend`.")
    return _profile_url(caller) or _sole_running_url()


def _profile_url(caller: Caller) -> str | None:
    if not caller.default_profile:
        return None
    from roofline_mcp.launch.definition import read_launch

    command = read_launch(Path("profiles", f"{caller.default_profile}.env"), None, caller.policy).command
    return f"{command.host or '127.0.0.1'}:{command.port or known_engine(command.engine).default_port}"


def _sole_running_url() -> str:
    engines = [engine for engine in find_engines() if engine.command.generates]
    if len(engines) == 1 and engines[0].url:
        return engines[0].url
    if not engines:
        raise BadInput(
            "No backend is configured, INFER_URL is not set, and no engine runs on this machine.",
            "Give the server's address as `url`.",
        )
    listed = "; ".join(
        f"{engine.command.engine} at {engine.url or 'an unpublished port'} "
        f"(pid {engine.pid}, model `{excerpt(engine.command.model or 'not named', 80)}`)"
        for engine in engines[:_MOST_LISTED]
    )
    raise BadInput(f"These engines run here: {listed}.", "Give the address of one as `url`.")


def _with_absolute_model_source(server: Server, engine_folder: Path) -> Server:
    source = server.facts.model_source
    with contextlib.suppress(OSError, ValueError):
        if source and (engine_folder / source).exists():
            return replace(server, facts=replace(server.facts, model_source=str(engine_folder / source)))
    return server


def _running_command(target: Target, server: Server) -> EngineCommand | None:
    if target.process:
        return target.process.command
    from roofline_mcp.launch.command_line import read_command_line

    return read_command_line(server.facts.launch_command) if server.facts.launch_command else None
