"""What a client has to be told about a backend, and its settings, spelt so that any value stays one piece of text."""

import importlib
import json
import os
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel

from roofline_mcp.catalog.clients import KnownClient
from roofline_mcp.clients.mcp_server import McpServer

# Clients insist on a key even where the engine checks none.
PLACEHOLDER_KEY = "unused"
# No client asks for more by default.
_LARGEST_REPLY_TOKENS = 32_000
_KEY_VARIABLE_ENDINGS = ("_KEY", "_TOKEN")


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
    """A client's settings, from the module that is named after it."""
    module = importlib.import_module(f"roofline_mcp.clients.{client.name.replace('-', '_')}")
    settings: Settings = module.settings(setup)
    return settings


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
    lines = [f"{key} = {_toml_value(value)}\n" for key, value in values.items() if value is not None]
    return "".join([f"\n[{name}]\n", *lines] if name else lines)


def _toml_value(value: Any) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {_toml_value(item)}" for key, item in value.items()) + " }"
    return literal(value)
