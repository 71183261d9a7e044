"""OpenCode: everything in the project's opencode.json."""

import json
import re
from pathlib import Path
from typing import Any

from roofline_mcp.clients.own_settings import json_settings, merged, option_in, text_in
from roofline_mcp.clients.setup import PLACEHOLDER_KEY, SERVER_NAME, Settings, SettingsFile, Setup, json_file
from roofline_mcp.clients.tapped import KEY_VARIABLE, PROVIDER, UNKNOWN_MODEL, Start, Tapped
from roofline_mcp.json_values import Json, as_dict, at, list_at, text_at

_INLINE = "OPENCODE_CONFIG_CONTENT"
_FILE_NAMES = ("opencode.json", "opencode.jsonc")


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


def through_tap(tap: Tapped) -> Start:
    """The config in this variable wins over every file."""
    inline = json_settings(tap.environ.get(_INLINE, ""))
    own = merged(*(json_settings(text_in(path)) for path in _config_files(tap)), inline)
    providers = as_dict(own.get("provider"))
    addresses = {name: text_at(each, "options", "baseURL") or text_at(each, "api") for name, each in providers.items()}
    chosen = (option_in(tap.words, "-m", "--model") or text_at(own, "model") or "").partition("/")[0]
    # The others stay as they are, so that their keys do not go to this server.
    tapped = [name for name, address in addresses.items() if tap.is_server(address) or (address and name == chosen)]
    if not (tapped or chosen):
        tapped = [name for name, address in addresses.items() if address][:1]
    overlay: Json = {"provider": {name: {"options": {"baseURL": f"{tap.url}/v1"}} for name in tapped}}
    if chosen not in tapped:
        models = [(name, model) for name in tapped for model in as_dict(at(providers, name, "models"))]
        best = tap.best_of(models)
        overlay = merged(overlay, {"model": "/".join(best)} if best else _own_provider(tap, own))
    env = {KEY_VARIABLE: tap.key} if PROVIDER in overlay["provider"] else {}
    return Start(env | {_INLINE: json.dumps(merged(inline, overlay))}, tap.words)


def _config_files(tap: Tapped) -> list[Path]:
    home = tap.folder("XDG_CONFIG_HOME", ".config") / "opencode"
    project: list[Path] = []
    for folder in (Path.cwd(), *Path.cwd().parents):
        project.insert(0, folder)
        if (folder / ".git").exists():
            break
    folders = [*project, *(folder / ".opencode" for folder in project), tap.folder("OPENCODE_CONFIG_DIR", ".opencode")]
    return [
        *(home / name for name in ("config.json", *_FILE_NAMES)),
        *map(Path, filter(None, [tap.environ.get("OPENCODE_CONFIG")])),
        *(folder / name for folder in folders for name in _FILE_NAMES),
    ]


def _own_provider(tap: Tapped, own: Json) -> Json:
    # A server could name its model `{file:PATH}`, and OpenCode would fill that in.
    name = UNKNOWN_MODEL if re.search(r"\{(?:env|file):", tap.model_or_any) else tap.model_or_any
    handle, model = name.replace("#", "-"), Json(id=name)
    if limits := tap.limits(name):
        model["limit"] = {"context": limits.context_tokens, "output": limits.output_tokens}
    options = {"baseURL": f"{tap.url}/v1", "apiKey": f"{{env:{KEY_VARIABLE}}}"}
    provider = {"npm": "@ai-sdk/openai-compatible", "options": options, "models": {handle: model}}
    overlay = {"model": f"{PROVIDER}/{handle}", "small_model": f"{PROVIDER}/{handle}", "provider": {PROVIDER: provider}}
    enabled = list_at(own, "enabled_providers")
    return overlay | ({"enabled_providers": [*enabled, PROVIDER]} if enabled else {})
