"""Claude Code: the backend in variables, so that other sessions keep their own, and this server in project files."""

import json
from pathlib import Path

from roofline_mcp.catalog.clients import known_client
from roofline_mcp.clients.own_settings import json_settings, merged, option_in, options_in, text_in
from roofline_mcp.clients.setup import SERVER_NAME, START_WAIT_S, Settings, Setup, json_file
from roofline_mcp.clients.tapped import Start, Tapped, unless_set, without_proxy
from roofline_mcp.json_values import Json, as_dict, text_at

_KEY_VARIABLES = ("ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_API_KEY")
# With one of these it does not use its base URL.
_CLOUD_SWITCHES = ("CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY")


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


def through_tap(tap: Tapped) -> Start:
    """`env` in a settings file wins over a variable, and `--settings` over every such file."""
    words, given = list(tap.words), Json()
    # It reads only the last, so the user's own goes into ours.
    for place, value in list(options_in(words, "--settings"))[-1:]:
        given = json_settings(value if value.lstrip().startswith("{") else text_in(Path(value)))
        if given:
            del words[place]
    own = merged(*(json_settings(text_in(path)) for path in _settings_files(tap)), given)
    own_env = {**tap.environ, **{name: str(value) for name, value in as_dict(own.get("env")).items()}}
    forced = {"ANTHROPIC_BASE_URL": tap.url, **without_proxy(own_env)}
    forced |= {name: "0" for name in _CLOUD_SWITCHES if name in own_env}
    overlay = tap.scratch_file(merged(given, {"env": forced})) if given else json.dumps({"env": forced})
    return Start(unless_set(_lacking(tap, own, own_env), own_env) | forced, ["--settings", overlay, *words])


def _settings_files(tap: Tapped) -> list[Path]:
    files = {
        "user": tap.folder("CLAUDE_CONFIG_DIR", ".claude") / "settings.json",
        "project": Path(".claude/settings.json"),
        "local": Path(".claude/settings.local.json"),
    }
    sources = option_in(tap.words, "--setting-sources")
    return [path for source, path in files.items() if sources is None or source in sources]


def _lacking(tap: Tapped, own: Json, own_env: dict[str, str]) -> Json:
    # Without a key it would send the token of the user's subscription.
    has_key = own.get("apiKeyHelper") or any(map(own_env.get, _KEY_VARIABLES))
    key: Json = {} if has_key else {"ANTHROPIC_AUTH_TOKEN": tap.key}
    variables = known_client("claude-code").model_variables
    named = option_in(tap.words, "--model") or own_env.get("ANTHROPIC_MODEL") or text_at(own, "model")
    if own_env.get("ANTHROPIC_BASE_URL") and (named or any(map(own_env.get, variables))):
        return key
    # Any other name is an alias such as `opus`, which the rest of the variables turn into the served model.
    model = tap.facts.listed_name(named or "") or tap.model
    is_anthropics = not named or named.startswith("claude-")
    lacking = key | {name: model for name in variables if name != "ANTHROPIC_MODEL" or is_anthropics}
    if limits := tap.limits(model):
        lacking["CLAUDE_CODE_MAX_CONTEXT_TOKENS"] = str(limits.context_tokens)
        lacking["CLAUDE_CODE_MAX_OUTPUT_TOKENS"] = str(limits.output_tokens)
    return lacking
