"""Any program built on an OpenAI SDK."""

from roofline_mcp.clients.setup import SERVER_NAME, Settings, Setup, json_file
from roofline_mcp.clients.tapped import Start, Tapped, unless_set


def settings(setup: Setup) -> Settings:
    servers = json_file("mcp.json", {"mcpServers": {SERVER_NAME: setup.server.entry()}})
    return Settings(setup.openai_variables, (servers,))


def through_tap(tap: Tapped) -> Start:
    return Start(unless_set({"OPENAI_API_KEY": tap.key, "OPENAI_MODEL": tap.model}, tap.environ), tap.words)
