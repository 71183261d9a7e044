"""Codex: everything in the user's config."""

from roofline_mcp.clients.setup import SERVER_NAME, START_WAIT_S, Settings, SettingsFile, Setup, toml_table


def settings(setup: Setup) -> Settings:
    server = setup.server
    top = {
        "model": setup.model,
        "model_provider": "local",
        "model_context_window": setup.context_tokens,
        # Codex sends no reply budget, so room for the reply is kept by compacting in time.
        "model_auto_compact_token_limit": setup.context_tokens - setup.output_tokens,
        "model_reasoning_effort": setup.request_fields.get("reasoning", {}).get("effort"),
        "web_search": "disabled",
    }
    provider = {"name": "local", "base_url": f"{setup.url}/v1", "wire_api": "responses", "env_key": setup.key_variable}
    entry = {
        **server.entry(),
        "env_vars": server.passed_variables,
        "required": True,
        "startup_timeout_sec": START_WAIT_S,
        "tool_timeout_sec": server.call_timeout_s,
        **{f"tools.{tool}.approval_mode": "approve" for tool in server.allowed_tools},
        **{f"tools.{tool}.approval_mode": "prompt" for tool in server.gated_tools},
    }
    tables = {None: top, "model_providers.local": provider, f"mcp_servers.{SERVER_NAME}": entry}
    content = "".join(toml_table(name, values) for name, values in tables.items())
    return Settings({}, (SettingsFile(path="~/.codex/config.toml", content=content),))
