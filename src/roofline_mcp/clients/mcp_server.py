"""How a client starts this server, here or over ssh, how long it waits for it, and which tools it may call unasked."""

import re
import shlex
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from roofline_mcp import urls
from roofline_mcp.config import Backend, Config
from roofline_mcp.doors import SUBCOMMANDS
from roofline_mcp.errors import BadInput
from roofline_mcp.text import excerpt

SERVER_NAME = "roofline"
RESTART_TOOL = "restart_backend"
READ_ONLY_TOOLS = tuple(tool for tool in SUBCOMMANDS if tool != RESTART_TOOL)
START_WAIT_S = 60
_PROGRAM = "roofline-mcp"
_VERIFYING_S = 600
# Without these the server would not share its config and plans with the command line.
_LOCATION_VARIABLES = ("XDG_CONFIG_HOME", "XDG_STATE_HOME", "XDG_RUNTIME_DIR")
_DESTINATION = re.compile(r"\w[\w.@:-]{0,127}", re.ASCII)
# A password prompt would hang the client. Keep-alives carry the connection through a long restart.
_SSH = ("ssh", "-T", "-o", "BatchMode=yes", "-o", "ServerAliveInterval=30")


@dataclass(frozen=True)
class McpServer:
    argv: tuple[str, ...] = (_PROGRAM,)
    env: Mapping[str, str] = field(default_factory=dict)
    # What it needs of the user's variables, for clients that pass on only what is named.
    passed_variables: tuple[str, ...] = _LOCATION_VARIABLES
    ready_timeout_s: float = Backend.ready_timeout_s
    # With standing approval the server is the gate, so the client need not ask as well.
    restart_approved: bool = False

    @property
    def call_timeout_s(self) -> int:
        """Long enough for a restart that fails and is rolled back: the model loads twice."""
        return round(2 * self.ready_timeout_s) + _VERIFYING_S

    @property
    def allowed_tools(self) -> tuple[str, ...]:
        return (*READ_ONLY_TOOLS, RESTART_TOOL) if self.restart_approved else READ_ONLY_TOOLS

    @property
    def gated_tools(self) -> tuple[str, ...]:
        return () if self.restart_approved else (RESTART_TOOL,)

    def entry(self) -> dict[str, Any]:
        """The command in the shape that most clients share."""
        command, *arguments = self.argv
        return {"command": command, "args": arguments, **({"env": dict(self.env)} if self.env else {})}


def this_server(config: Config, url: str, backend: Backend | None, key_variable: str | None) -> McpServer:
    """This installation with this config, able to reach `url`. Paths are whole: a client has its own PATH."""
    script = Path(sys.executable).with_name(_PROGRAM)
    argv = [str(script)] if script.exists() else [sys.executable, "-m", "roofline_mcp"]
    if config.path:
        argv += ["--config", str(config.path)]
    if not (backend or urls.is_loopback(url)):
        argv += ["--allow-url", urls.origin(url)]
    backends = config.backends.values()
    keys = {key_variable, *(known.api_key_env for known in backends)}
    return McpServer(
        argv=tuple(argv),
        env={} if backend and key_variable == backend.api_key_env else {"INFER_URL": url},
        passed_variables=(*sorted(filter(None, keys)), *_LOCATION_VARIABLES),
        ready_timeout_s=max((known.ready_timeout_s for known in backends), default=Backend.ready_timeout_s),
        restart_approved=bool(backend and backend.manager and backend.approval == "standing"),
    )


def over_ssh(server: McpServer, destination: str) -> McpServer:
    """The same server, as the other machine starts it.

    Raises:
        BadInput: `destination` is not a host, with or without a user.
    """
    if not _DESTINATION.fullmatch(destination):
        raise BadInput(f"`{excerpt(destination, 60)}` is not an ssh destination.", "Give it like gpu1 or me@gpu1.")
    variables = ["env", *(f"{name}={value}" for name, value in server.env.items())] if server.env else []
    argv = (*_SSH, destination, shlex.join([*variables, *server.argv]))
    return replace(server, argv=argv, env={}, passed_variables=("SSH_AUTH_SOCK",))


def tunnel_command(url: str, destination: str) -> str:
    """Gives the other machine the same loopback address."""
    host = urlsplit(url).hostname or ""
    address = f"[{host}]:{urls.port(url)}" if ":" in host else f"{host}:{urls.port(url)}"
    return shlex.join(["ssh", "-N", "-L", f"{address}:{address}", destination])
