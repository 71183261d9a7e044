"""OpenClaw: everything in openclaw.json."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from roofline_mcp import files
from roofline_mcp.clients.own_settings import json_settings, merged, option_in, options_in, text_in
from roofline_mcp.clients.setup import PLACEHOLDER_KEY, SERVER_NAME, START_WAIT_S, Settings, Setup, json_file
from roofline_mcp.clients.tapped import KEY_VARIABLE, PROVIDER, Start, Tapped, model_ids
from roofline_mcp.json_values import Json, as_dict, as_text, at, list_at, map_strings, text_at

_CONFIG, _STATE, _ROOTS = "OPENCLAW_CONFIG_PATH", "OPENCLAW_STATE_DIR", "OPENCLAW_INCLUDE_ROOTS"
_INCLUDE, _DEEPEST_INCLUDE = "$include", 10
_VARIABLE = re.compile(r"\$\{([A-Z_][A-Z0-9_]*)\}")
_REPLY_LIMIT_S = 1800


def settings(setup: Setup) -> Settings:
    server = setup.server
    document = _choosing("local", setup.model)
    if setup.request_fields:
        extras = {f"local/{setup.model}": {"params": {"extra_body": setup.request_fields}}}
        document = merged(document, {"agents": {"defaults": {"models": extras}}})
    provider = _provider(setup.url, setup.model, setup, setup.key_variable) | {"timeoutSeconds": _REPLY_LIMIT_S}
    entry: Json = map_strings(server.entry(), _as_text)
    # It passes on only a few of its own variables.
    if setup.key_variable in server.passed_variables:
        entry = merged(entry, {"env": {setup.key_variable: provider["apiKey"]}})
    waits = {"connectionTimeoutMs": START_WAIT_S * 1000, "requestTimeoutMs": server.call_timeout_s * 1000}
    document |= {"models": {"providers": {"local": provider}}, "mcp": {"servers": {SERVER_NAME: entry | waits}}}
    return Settings({}, (json_file("~/.openclaw/openclaw.json", document),))


def _choosing(provider: str, model: str) -> Json:
    return {"agents": {"defaults": {"model": {"primary": f"{provider}/{_as_text(model)}"}}}}


def _provider(url: str, name: str, limits: Setup | None, key_variable: str | None) -> Json:
    model: Json = {"id": _as_text(name), "name": _as_text(name), "compat": {"maxTokensField": "max_tokens"}}
    if limits:
        model |= {"contextWindow": limits.context_tokens, "maxTokens": limits.output_tokens}
    key = f"${{{key_variable}}}" if key_variable else PLACEHOLDER_KEY
    return {"baseUrl": f"{url}/v1", "api": "openai-completions", "apiKey": key, "models": [model]}


def _as_text(value: str) -> str:
    """OpenClaw fills in `${NAME}` in any value, unless the dollar is doubled."""
    return _VARIABLE.sub(r"$\g<0>", value)


def state_folder(environ: Mapping[str, str], typed_profile: str | None = None) -> Path:
    """Where it keeps its config and its sessions."""
    if named := environ.get(_STATE):
        return files.expand_home(named).absolute()
    profile = typed_profile or environ.get("OPENCLAW_PROFILE") or "default"
    name = ".openclaw" if profile.lower() == "default" else f".openclaw-{profile}"
    return files.expand_home(environ.get("OPENCLAW_HOME") or "~").absolute() / name


def through_tap(tap: Tapped) -> Start:
    """It is given a config that includes the user's, and whose own values win."""
    is_dev = list(tap.words[:1]) == ["--dev"]
    state = state_folder(tap.environ, "dev" if is_dev else option_in(tap.words, "--profile"))
    named = option_in(tap.words, "--config") or tap.environ.get(_CONFIG)
    path = files.expand_home(named).absolute() if named else state / "openclaw.json"
    own = as_dict(_with_includes(json_settings(text_in(path)), path.parent))
    providers = as_dict(at(own, "models", "providers"))
    default = at(own, "agents", "defaults", "model")
    named_model = option_in(tap.words, "--model") or as_text(default) or text_at(default, "primary") or ""
    chosen = named_model.partition("/")[0]
    addresses = {name: _filled(text_at(provider, "baseUrl"), tap) for name, provider in providers.items()}
    changes = tap.redirected(addresses, chosen)
    overlay: Json = {}
    if chosen not in changes:
        best = tap.best_of([(name, model) for name in changes for model in model_ids(providers[name])])
        provider, model = best or (PROVIDER, tap.model_or_any)
        overlay = _choosing(provider, model)
        if best is None:
            changes[PROVIDER] = _provider(tap.url, model, tap.limits(model), KEY_VARIABLE)
    included = {_INCLUDE: str(path)} if path.is_file() else {}
    config = tap.scratch_file(included | overlay | {"models": {"providers": changes}})
    roots = [str(path.parent), str(path.resolve().parent), *filter(None, [tap.environ.get(_ROOTS)])]
    # With no state folder named, it would look for some of its files beside the config.
    env = {_CONFIG: config, _STATE: str(state), _ROOTS: os.pathsep.join(dict.fromkeys(roots))}
    words = list(tap.words)
    for place, _ in reversed(list(options_in(words, "--config"))):
        words[place] = ["--config", config]
    return Start(env | ({KEY_VARIABLE: tap.key} if PROVIDER in changes else {}), words)


def _filled(value: str | None, tap: Tapped) -> str:
    return _VARIABLE.sub(lambda found: tap.environ.get(found[1], found[0]), value or "")


def _with_includes(value: Any, folder: Path, reading: tuple[Path, ...] = ()) -> Any:
    """A table's own values win over those of the files that it includes."""
    if not isinstance(value, dict):
        return value
    names = filter(None, map(as_text, [value.get(_INCLUDE), *list_at(value, _INCLUDE)]))
    paths = [path for name in names if (path := folder / name) not in reading and len(reading) < _DEEPEST_INCLUDE]
    layers = [_with_includes(json_settings(text_in(path)), path.parent, (*reading, path)) for path in paths]
    return merged(*layers, {name: _with_includes(each, folder, reading) for name, each in value.items()})
