"""OpenCode: everything in the project's opencode.json."""

import re
from typing import Any

from roofline_mcp.clients.setup import PLACEHOLDER_KEY, SERVER_NAME, Settings, SettingsFile, Setup, json_file


def settings(setup: Setup) -> Settings:
    server = setup.server
    model: dict[str, Any] = {"limit": {"context": setup.context_tokens, "output": setup.output_tokens}}
    # In OpenCode's own name for a model, `#` starts a variant.
    handle = setup.model.replace("#", "-")
    if handle != setup.model:
        model["id"] = setup.model
    if setup.request_fields:
        model["options"] = setup.request_fields
    key = f"{{env:{setup.key_variable}}}" if setup.key_variable else PLACEHOLDER_KEY
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": f"{setup.url}/v1", "apiKey": key},
        "models": {handle: model},
    }
    entry = {
        "type": "local",
        "command": server.argv,
        **({"environment": server.env} if server.env else {}),
        "timeout": server.call_timeout_s * 1000,
    }
    document = {
        "model": f"local/{handle}",
        "small_model": f"local/{handle}",
        "provider": {"local": provider},
        "mcp": {SERVER_NAME: entry},
        "permission": {
            **{f"{SERVER_NAME}_{tool}": "allow" for tool in server.allowed_tools},
            **{f"{SERVER_NAME}_{tool}": "ask" for tool in server.gated_tools},
        },
    }
    return Settings({}, (_without_substitutions(json_file("opencode.json", document)),))


def _without_substitutions(file: SettingsFile) -> SettingsFile:
    """OpenCode fills in `{env:NAME}` and `{file:PATH}` before it parses, so an escaped brace stays a brace."""
    pattern = r'(?<!"apiKey": ")\{(?=env:|file:)'
    return SettingsFile(path=file.path, content=re.sub(pattern, r"\\u007b", file.content))
