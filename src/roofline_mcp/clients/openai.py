"""Any program built on an OpenAI SDK."""

from roofline_mcp.clients.setup import SERVER_NAME, Settings, Setup, json_file


def settings(setup: Setup) -> Settings:
    servers = json_file("mcp.json", {"mcpServers": {SERVER_NAME: setup.server.entry()}})
    return Settings(setup.openai_variables, (servers,))
