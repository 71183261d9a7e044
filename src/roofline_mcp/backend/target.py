"""Which backend a call means, and how it is launched."""

import contextlib
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from roofline_mcp import urls
from roofline_mcp.backend.caller import Caller
from roofline_mcp.config import Backend
from roofline_mcp.engines.arguments import EngineCommand
from roofline_mcp.engines.processes import EngineProcess, default_port, engine_at, find_engines
from roofline_mcp.errors import BadInput, RooflineError
from roofline_mcp.policy import Endpoint
from roofline_mcp.text import excerpt

# The readers of launch definitions take long to import, and a running engine's own command needs none of them.
if TYPE_CHECKING:
    from roofline_mcp.launch.definition import Launch

_MOST_LISTED = 8


@dataclass(frozen=True)
class Target:
    endpoint: Endpoint
    backend: Backend | None = None
    process: EngineProcess | None = None


def resolve_target(caller: Caller, url: str | None = None, backend: str | None = None) -> Target:
    """The named backend; else the one that is configured, INFER_URL, INFER_PROFILE, or the one running engine.

    Raises:
        BadInput: there is no such backend, or none or several to choose from.
        Refused: the address is not allowed.
    """
    configured = caller.config.backend(backend) if backend else None
    if configured and url and not urls.same_server(configured.url, urls.base_url(url)):
        raise BadInput(f"`url` is not the address of the backend `{configured.name}`.", "Give only one of the two.")
    policy = caller.policy
    endpoint = policy.endpoint_of(configured) if configured else policy.endpoint(url or _default_url(caller))
    target = Target(endpoint, configured or _configured_at(caller, endpoint.url), engine_at(endpoint.url))
    # The server may echo a key that only its launch files show, and reading them makes it known to this call.
    planned_command(target, caller)
    return target


def planned_command(target: Target, caller: Caller) -> EngineCommand | None:
    """What the backend's launch file would start, if it has one that can be read."""
    with contextlib.suppress(RooflineError):
        if target.backend and target.backend.launch_file and (launch := launch_of(target, caller)):
            return launch.command
    return None


def launch_of(target: Target, caller: Caller) -> "Launch | None":
    """The backend's launch file, or else the command of its process.

    Raises:
        RooflineError: the file cannot be read, or is not allowed.
    """
    from roofline_mcp.launch.definition import read_backend_launch, read_pasted

    standing = target.process.standing if target.process else None
    if target.backend and target.backend.launch_file:
        return read_backend_launch(target.backend, caller.policy, standing=standing)
    return read_pasted(shlex.join(target.process.argv), None, None, standing=standing) if target.process else None


def _configured_at(caller: Caller, url: str) -> Backend | None:
    """The backend at this address, unless several share it: a guess could restart the wrong one."""
    matches = [backend for backend in caller.config.backends.values() if urls.same_server(backend.url, url)]
    matches = [backend for backend in matches if urls.path(backend.url) == urls.path(url)] or matches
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
    return f"{command.host or '127.0.0.1'}:{command.port or default_port(command.engine)}"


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
