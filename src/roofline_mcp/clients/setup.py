"""What a client has to be told about a backend, and the settings that come of it."""

import importlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from roofline_mcp.catalog.clients import KnownClient
from roofline_mcp.clients.documents import SettingsFile
from roofline_mcp.clients.mcp_server import McpServer

# Clients insist on a key even where the engine checks none.
PLACEHOLDER_KEY = "unused"
# No client asks for more by default.
_LARGEST_REPLY_TOKENS = 32_000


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


@dataclass(frozen=True)
class Settings:
    env: Mapping[str, str]
    files: tuple[SettingsFile, ...]


def settings_for(client: KnownClient, setup: Setup) -> Settings:
    """A client's settings, from the module that is named after it."""
    module = importlib.import_module(f"roofline_mcp.clients.{client.name.replace('-', '_')}")
    settings: Settings = module.settings(setup)
    return settings
