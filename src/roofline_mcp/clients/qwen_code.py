"""Qwen Code: the backend in variables, and the rest in the user's settings."""

from typing import Any

from roofline_mcp.clients.setup import SERVER_NAME, START_WAIT_S, Settings, Setup, json_file


def settings(setup: Setup) -> Settings:
    server = setup.server
    generation: dict[str, Any] = {
        "contextWindowSize": setup.context_tokens,
        "samplingParams": {"max_tokens": setup.output_tokens},
        "toolResultContentFormat": "string",
    }
    if setup.request_fields:
        generation["extra_body"] = setup.request_fields
    waits = {"discoveryTimeoutMs": START_WAIT_S * 1000, "timeout": server.call_timeout_s * 1000}
    document = {
        "security": {"auth": {"selectedType": "openai"}},
        "model": {"generationConfig": generation},
        "mcpServers": {SERVER_NAME: {**server.entry(), **waits, "alwaysLoadTools": True}},
        "tools": {"approvalMode": "default"},
        "permissions": {
            "allow": [f"mcp__{SERVER_NAME}__{tool}" for tool in server.allowed_tools],
            "ask": [f"mcp__{SERVER_NAME}__{tool}" for tool in server.gated_tools],
        },
    }
    return Settings(setup.openai_variables, (json_file("~/.qwen/settings.json", document),))
