"""What a client has to be told about a backend and about this server, spelt so that any value stays text."""

import importlib
import json
import os
import re
import shlex
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import ModuleType
from typing import Any
from urllib.parse import urlsplit

from pydantic import BaseModel

from roofline_mcp import urls
from roofline_mcp.catalog.clients import KnownClient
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
# Clients insist on a key even where the engine checks none.
PLACEHOLDER_KEY = "unused"
# No client asks for more by default.
_LARGEST_REPLY_TOKENS = 32_000
_KEY_VARIABLE_ENDINGS = ("_KEY", "_TOKEN")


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


@dataclass(frozen=True)
class Setup:
    # The server's root, without /v1.
    url: str
    model: str
    context_tokens: int
    # The variable that holds the backend's key. The key itself never comes here.
    key_variable: str | None = None
    server: McpServer = field(default_factory=McpServer)
    # Fields for every request, in the client's own API.
    request_fields: Mapping[str, Any] = field(default_factory=dict)

    @property
    def output_tokens(self) -> int:
        """Engines refuse a request whose prompt and reply budget together pass the window, so most is left free."""
        return max(min(self.context_tokens // 4, _LARGEST_REPLY_TOKENS), 1)

    @property
    def key(self) -> str:
        """The key as a shell would find it."""
        return f"${self.key_variable}" if self.key_variable else PLACEHOLDER_KEY

    @property
    def openai_variables(self) -> dict[str, str]:
        return {"OPENAI_BASE_URL": f"{self.url}/v1", "OPENAI_API_KEY": self.key, "OPENAI_MODEL": self.model}


class SettingsFile(BaseModel, defer_build=True):
    # Under `~`, or relative to the project.
    path: str
    content: str


@dataclass(frozen=True)
class Settings:
    env: Mapping[str, str]
    files: tuple[SettingsFile, ...]


def settings_for(client: KnownClient, setup: Setup) -> Settings:
    settings: Settings = module_of(client).settings(setup)
    return settings


def module_of(client: KnownClient) -> ModuleType:
    """The module that is named after a client. It has `settings` and `through_tap`."""
    return importlib.import_module(f"roofline_mcp.clients.{client.name.replace('-', '_')}")


def exports(env: Mapping[str, str]) -> str:
    """Lines for a POSIX shell. Only a key's value, written `$NAME`, is left for the shell to fill in."""
    return "".join(f"export {name}={_shell_word(name, value)}\n" for name, value in env.items())


def _shell_word(name: str, value: str) -> str:
    is_reference = name.endswith(_KEY_VARIABLE_ENDINGS) and re.fullmatch(r"\$\w+", value)
    return f'"{value}"' if is_reference else shlex.quote(value)


def json_file(path: str, document: Mapping[str, Any]) -> SettingsFile:
    return SettingsFile(path=path, content=json.dumps(document, indent=2, ensure_ascii=False) + "\n")


def literal(value: Any) -> str:
    """A value on one line, as JSON. YAML reads that too, and so does TOML unless it holds a table."""
    text = json.dumps(value, ensure_ascii=False, default=os.fspath)
    # TOML forbids a bare DEL, and to YAML the other two are line breaks, even inside quotes.
    return re.sub("[\x7f\u2028\u2029]", lambda found: f"\\u{ord(found[0]):04x}", text)


def toml_table(name: str | None, values: Mapping[str, Any]) -> str:
    """One table, or with no name the top level. Values that are None are left out."""
    lines = [f"{key} = {toml_value(value)}\n" for key, value in values.items() if value is not None]
    return "".join([f"\n[{name}]\n", *lines] if name else lines)


def toml_value(value: Any) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {toml_value(item)}" for key, item in value.items()) + " }"
    return literal(value)
