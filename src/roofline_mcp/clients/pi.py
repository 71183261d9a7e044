"""pi: the backend, the choice of model and this server, in three files of its own folder."""

import contextlib
import json
from pathlib import Path

from roofline_mcp import files
from roofline_mcp.clients.own_settings import json_settings, merged, option_in, text_in
from roofline_mcp.clients.setup import PLACEHOLDER_KEY, SERVER_NAME, Settings, Setup, json_file
from roofline_mcp.clients.tapped import KEY_VARIABLE, PROVIDER, Start, Tapped, model_ids
from roofline_mcp.json_values import Json, as_dict, as_dicts, at, list_at, map_strings, text_at

_FOLDER_VARIABLE, _USUAL_FOLDER = "PI_CODING_AGENT_DIR", ".pi/agent"
# They are known only as the first word, and ask no model.
_SUBCOMMANDS = ("install", "remove", "uninstall", "update", "list", "config", "auth", "mcp")
# pi lowers the reply budget until this much of the window is left over.
_MARGIN_TOKENS = 4096
_USUAL_KEPT_TOKENS = 20_000
# What it assumes of a model of which it is told nothing.
_USUAL_LIMITS = {"contextWindow": 128_000, "maxTokens": 16_384}
_COMPAT = {"maxTokensField": "max_tokens"}


def settings(setup: Setup) -> Settings:
    model: Json = {"id": setup.model, **_limits(setup)}
    if setup.request_fields:
        model["samplingParams"] = setup.request_fields
    provider = {
        "baseUrl": f"{setup.url}/v1",
        "api": "openai-completions",
        "apiKey": f"${setup.key_variable}" if setup.key_variable else PLACEHOLDER_KEY,
        "compat": _COMPAT,
        "models": [model],
    }
    compaction = {
        "reserveTokens": min(setup.output_tokens + _MARGIN_TOKENS, setup.context_tokens // 2),
        "keepRecentTokens": min(setup.context_tokens // 8, _USUAL_KEPT_TOKENS),
    }
    choice = {
        "defaultProvider": "local",
        "defaultModel": setup.model,
        "compaction": {"modelOverrides": {f"local/{setup.model}": compaction}},
    }
    entry = setup.server.entry() | {"exposure": "direct", "timeout": setup.server.call_timeout_s}
    if "env" in entry:
        # pi would fill in a `$NAME` there.
        entry["env"] = map_strings(entry["env"], lambda text: text.replace("$", "$$"))
    documents: dict[str, Json] = {
        "models": {"providers": {"local": provider}},
        "settings": choice,
        "mcp": {"mcpServers": {SERVER_NAME: entry}},
    }
    return Settings({}, tuple(json_file(f"~/{_USUAL_FOLDER}/{name}.json", each) for name, each in documents.items()))


def _limits(setup: Setup) -> Json:
    return {"contextWindow": setup.context_tokens, "maxTokens": setup.output_tokens}


def through_tap(tap: Tapped) -> Start:
    """No flag or variable gives an address, but an extension can, and it wins over models.json."""
    if tap.words and tap.words[0] in _SUBCOMMANDS:
        return Start({}, tap.words)
    typed_folder = option_in(tap.words, "--agent-dir")
    folder = files.expand_home(typed_folder) if typed_folder else tap.folder(_FOLDER_VARIABLE, _USUAL_FOLDER)
    users = json_settings(text_in(folder / "settings.json"))
    own = merged(users, json_settings(text_in(Path(".pi/settings.json"))))
    providers = as_dict(json_settings(text_in(folder / "models.json")).get("providers"))
    chosen = _chosen_provider(tap, own, providers)
    changes = tap.redirected({name: _address_of(provider) for name, provider in providers.items()}, chosen)
    models = [(name, model) for name in changes for model in model_ids(providers[name])]
    choice = None if chosen in changes else tap.best_of(models)
    if chosen not in changes and choice is None:
        choice = PROVIDER, tap.model_or_any
        changes[PROVIDER] = _own_provider(tap, choice[1])
    env = {KEY_VARIABLE: tap.key} if PROVIDER in changes else {}
    extension = tap.scratch_text("roofline-tap.js", _extension(changes))
    if not tap.takes_words:
        added = {"extensions": [*list_at(users, "extensions"), extension]}
        added_choice = {"defaultProvider": choice[0], "defaultModel": choice[1]} if choice else {}
        return Start(env | {_FOLDER_VARIABLE: _copy_of(folder, users | added | added_choice, tap)}, ())
    choosing = ("--provider", choice[0], "--model", choice[1]) if choice and not option_in(tap.words, "--model") else ()
    return Start(env, ["--extension", extension, *choosing, *tap.words])


def _chosen_provider(tap: Tapped, own: Json, providers: Json) -> str | None:
    """A model on the command line may have its provider before it, and a level of thinking after it."""
    model = option_in(tap.words, "--model")
    if model is None:
        return text_at(own, "defaultProvider")
    if typed := option_in(tap.words, "--provider"):
        return typed
    if (prefix := model.partition("/")[0]) in providers:
        return prefix
    names = {model, model.rpartition(":")[0]}
    return next((name for name, provider in providers.items() if names & set(model_ids(provider))), None)


def _address_of(provider: object) -> str | None:
    return text_at(provider, "baseUrl") or next(
        filter(None, (text_at(model, "baseUrl") for model in as_dicts(at(provider, "models")))), None
    )


def _own_provider(tap: Tapped, name: str) -> Json:
    """An extension must give each field that models.json has a default for."""
    limits = tap.limits(name)
    cost = dict.fromkeys(("input", "output", "cacheRead", "cacheWrite"), 0)
    model = {"id": name, "name": name, "reasoning": False, "input": ["text"], "cost": cost, "compat": _COMPAT}
    return {
        "baseUrl": f"{tap.url}/v1",
        "api": "openai-completions",
        "apiKey": f"${KEY_VARIABLE}",
        "models": [model | (_limits(limits) if limits else _USUAL_LIMITS)],
    }


def _extension(changes: Json) -> str:
    calls = (f"  pi.registerProvider({json.dumps(name)}, {json.dumps(change)});\n" for name, change in changes.items())
    return f"export default function (pi) {{\n{''.join(calls)}}}\n"


def _copy_of(folder: Path, its_settings: Json, tap: Tapped) -> str:
    """For a wrapper script: a folder with these settings, and links to all else that is in pi's own."""
    # A session would otherwise be deleted with the copy.
    with contextlib.suppress(OSError):
        (folder / "sessions").mkdir(parents=True, exist_ok=True)
    copy = Path(tap.scratch_file(its_settings)).parent
    for entry in folder.absolute().glob("*"):
        if not (copy / entry.name).exists():
            (copy / entry.name).symlink_to(entry)
    return str(copy)
