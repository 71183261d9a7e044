"""Codex: everything in the user's config."""

from pathlib import Path

from roofline_mcp.clients.own_settings import merged, option_in, options_in, text_in, toml_settings
from roofline_mcp.clients.setup import (
    SERVER_NAME,
    START_WAIT_S,
    Settings,
    SettingsFile,
    Setup,
    literal,
    toml_table,
    toml_value,
)
from roofline_mcp.clients.tapped import KEY_VARIABLE, PROVIDER, Start, Tapped, unless_set
from roofline_mcp.json_values import Json, as_dict, text_at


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


def through_tap(tap: Tapped) -> Start:
    """`-c` wins over every config file."""
    given = list(options_in(tap.words, "-c", "--config"))
    own = merged(*(toml_settings(text_in(path)) for path in _config_files(tap)), *(_setting(text) for _, text in given))
    name = text_at(own, "model_provider") or "openai"
    provider, address = as_dict(as_dict(own.get("model_providers")).get(name)), f"{tap.url}/v1"
    model = option_in(tap.words, "-m", "--model") or text_at(own, "model")
    env, overrides = dict[str, str](), Json()
    if provider and "--oss" not in tap.words:
        # A table, since a dotted path cannot hold a name with a dot.
        overrides = {"model_providers": {literal(name): {"base_url": address}}} | ({} if model else _served(tap, own))
        env = unless_set({variable: tap.key} if (variable := text_at(provider, "env_key")) else {}, tap.environ)
    elif name != "openai" or "--oss" in tap.words:
        # Its other built-in providers are local servers, and their address cannot be set in the config.
        env = {"CODEX_OSS_BASE_URL": address}
    elif own.get("openai_base_url"):
        overrides = {"openai_base_url": address}
    else:
        ours = {"name": PROVIDER, "base_url": address, "wire_api": "responses", "env_key": KEY_VARIABLE}
        overrides = {"model_provider": PROVIDER, f"model_providers.{PROVIDER}": ours, **_served(tap, own, model)}
        env = {KEY_VARIABLE: tap.key}
    added = [word for path, value in overrides.items() for word in ("-c", f"{path}={toml_value(value)}")]
    # The last one wins, and those after a subcommand replace all those before it.
    place = given[-1][0].stop if given else 0
    return Start(env, [*tap.words[:place], *added, *tap.words[place:]])


def _config_files(tap: Tapped) -> list[Path]:
    home, profile = tap.folder("CODEX_HOME", ".codex"), option_in(tap.words, "-p", "--profile")
    return [Path("/etc/codex/config.toml"), home / "config.toml", *([home / f"{profile}.config.toml"] * bool(profile))]


def _setting(text: str) -> Json:
    """A value that is not TOML is a string."""
    path, _, value = text.partition("=")
    return toml_settings(text) or toml_settings(f"{path}={literal(value.strip())}")


def _served(tap: Tapped, own: Json, own_model: str | None = None) -> Json:
    """The model in the config of a Codex that talks to OpenAI is OpenAI's, unless the server lists it too."""
    model = tap.facts.listed_name(own_model or "") or tap.model
    defaults: Json = {"web_search": "disabled"}
    if limits := tap.limits(model):
        defaults["model_context_window"] = limits.context_tokens
        defaults["model_auto_compact_token_limit"] = limits.context_tokens - limits.output_tokens
    return ({"model": model} if model else {}) | {name: value for name, value in defaults.items() if name not in own}
