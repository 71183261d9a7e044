"""Claude Code: the backend in variables, so that other sessions keep their own, and this server in project files."""

import json

from roofline_mcp.catalog.clients import known_client
from roofline_mcp.clients.setup import SERVER_NAME, START_WAIT_S, Settings, Setup, json_file


def settings(setup: Setup) -> Settings:
    server, client = setup.server, known_client("claude-code")
    env = {
        "ANTHROPIC_BASE_URL": setup.url,
        "ANTHROPIC_AUTH_TOKEN": setup.key,
        **dict.fromkeys(client.model_variables, setup.model),
        "CLAUDE_CODE_MAX_CONTEXT_TOKENS": str(setup.context_tokens),
        "CLAUDE_CODE_MAX_OUTPUT_TOKENS": str(setup.output_tokens),
        "CLAUDE_CODE_ATTRIBUTION_HEADER": "0",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "CLAUDE_CODE_MCP_AUTO_BACKGROUND_MS": "0",
        "CLAUDE_CODE_MCP_STARTUP_WAIT_MS": str(START_WAIT_S * 1000),
        "MCP_TIMEOUT": str(START_WAIT_S * 1000),
        "MCP_TOOL_TIMEOUT": str(server.call_timeout_s * 1000),
    }
    if setup.request_fields:
        env["CLAUDE_CODE_EXTRA_BODY"] = json.dumps(setup.request_fields)
    permissions = {
        "defaultMode": "default",
        "allow": [f"mcp__{SERVER_NAME}__{tool}" for tool in server.allowed_tools],
        "ask": [f"mcp__{SERVER_NAME}__{tool}" for tool in server.gated_tools],
    }
    files = (
        json_file(".mcp.json", {"mcpServers": {SERVER_NAME: {**server.entry(), "alwaysLoad": True}}}),
        json_file(".claude/settings.local.json", {"enabledMcpjsonServers": [SERVER_NAME], "permissions": permissions}),
    )
    return Settings(env, files)
