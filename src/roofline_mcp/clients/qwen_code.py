"""Qwen Code: the backend in variables, and the rest in the user's settings."""

import re
import sys
from pathlib import Path
from typing import Any

from roofline_mcp.clients.own_settings import json_settings, merged, option_in, options_in, text_in
from roofline_mcp.clients.setup import SERVER_NAME, START_WAIT_S, Settings, Setup, json_file
from roofline_mcp.clients.tapped import Start, Tapped
from roofline_mcp.json_values import Json, as_dict, as_dicts, at, text_at

_SYSTEM_FOLDER = "/Library/Application Support/QwenCode" if sys.platform == "darwin" else "/etc/qwen-code"
_SYSTEM_PATH, _DEFAULTS_PATH = "QWEN_CODE_SYSTEM_SETTINGS_PATH", "QWEN_CODE_SYSTEM_DEFAULTS_PATH"
# The start of its variables' names, by its kind of authentication. The other kinds cannot talk to such a server.
_PREFIXES = {"openai": "OPENAI", "openai-responses": "OPENAI", "anthropic": "ANTHROPIC"}
_ASSIGNMENT = re.compile(r"""^[ \t]*(?:export )?(\w+)[ \t]*=[ \t]*["']?([^\s"']*)""", re.MULTILINE)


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


def through_tap(tap: Tapped) -> Start:
    """An entry in `modelProviders` wins over flags and variables, and only the system's settings win over that."""
    system_path = Path(tap.environ.get(_SYSTEM_PATH) or f"{_SYSTEM_FOLDER}/settings.json")
    defaults_path = Path(tap.environ.get(_DEFAULTS_PATH) or system_path.with_name("system-defaults.json"))
    home = tap.folder("QWEN_HOME", ".qwen")
    paths = (defaults_path, home / "settings.json", Path(".qwen/settings.json"), system_path)
    layers = [json_settings(text_in(path)) for path in paths]
    own = merged(*layers)
    own_env = {**as_dict(own.get("env")), **_saved_variables(home), **tap.environ}
    kind = option_in(tap.words, "--auth-type") or text_at(own, "security", "auth", "selectedType") or ""
    prefix, overlay = _PREFIXES.get(kind, "OPENAI"), Json()
    model = option_in(tap.words, "-m", "--model") or (text_at(own, "model", "name") if kind in _PREFIXES else None)
    model = model or own_env.get(f"{prefix}_MODEL") or own_env.get("QWEN_MODEL")
    entries = [entry for listed in as_dict(own.get("modelProviders")).values() for entry in as_dicts(listed)]
    tapped = [entry for entry in entries if entry.get("id") == model or tap.is_server(text_at(entry, "baseUrl"))]
    env = {f"{prefix}_BASE_URL": tap.url if prefix == "ANTHROPIC" else f"{tap.url}/v1"}
    address, words = env[f"{prefix}_BASE_URL"], list(tap.words)
    has_address = tapped or own_env.get(f"{prefix}_BASE_URL") or at(own, "security", "auth", "baseUrl")
    for place, _ in reversed(list(options_in(words, "--openai-base-url"))):
        words[place], has_address = ["--openai-base-url", address], True
    if not (model and has_address):
        model = model or tap.model_or_any
        env[f"{prefix}_MODEL"], overlay = model, _served(tap, own, model)
    if kind not in _PREFIXES:
        overlay = merged(overlay, {"security": {"auth": {"selectedType": "openai"}}, "model": {"name": model}})
    if tapped:
        for entry in tapped:
            entry["baseUrl"] = address
        overlay = merged(overlay, {"modelProviders": own["modelProviders"], "model": {"baseUrl": address}})
    has_key = option_in(words, "--openai-api-key") or at(own, "security", "auth", "apiKey")
    variable = next((text_at(entry, "envKey") for entry in tapped if entry.get("id") == model), None)
    if not (has_key or own_env.get(variable or "") or own_env.get(f"{prefix}_API_KEY")):
        env[variable or f"{prefix}_API_KEY"] = tap.key
    if overlay:
        env |= {_SYSTEM_PATH: tap.scratch_file(merged(layers[-1], overlay)), _DEFAULTS_PATH: str(defaults_path)}
    return Start(env, words)


def _saved_variables(home: Path) -> dict[str, str]:
    """Those in the `.env` files that it loads. The nearest file wins."""
    project = [folder / name for folder in (Path.cwd(), *Path.cwd().parents) for name in (".qwen/.env", ".env")]
    nearest = next(filter(None, map(text_in, project)), "")
    return dict(_ASSIGNMENT.findall("\n".join([text_in(Path.home() / ".env"), text_in(home / ".env"), nearest])))


def _served(tap: Tapped, own: Json, model: str) -> Json:
    limits = tap.limits(model)
    if limits is None:
        return {}
    generation = {"contextWindowSize": limits.context_tokens, "samplingParams": {"max_tokens": limits.output_tokens}}
    return {"model": {"generationConfig": merged(generation, as_dict(at(own, "model", "generationConfig")))}}
