"""A LiteLLM proxy, which turns the Messages and Responses APIs into Chat Completions."""

import re
from dataclasses import replace

from roofline_mcp import urls
from roofline_mcp.catalog.clients import KnownClient
from roofline_mcp.catalog.location import read_resource
from roofline_mcp.clients.setup import PLACEHOLDER_KEY, Settings, SettingsFile, Setup, literal, settings_for

# LiteLLM does not start without a key of its own, which its clients must send.
_KEY_VARIABLE = "LITELLM_MASTER_KEY"
_USUAL_PORT = 4000
_FILE = "litellm.yaml"
_FROM_VARIABLE = "os.environ/"


def behind_proxy(client: KnownClient, setup: Setup) -> Settings:
    """A client's settings for the proxy, and the proxy's own file. The proxy holds the key and the request fields."""
    url, model = f"http://127.0.0.1:{_proxy_port(setup)}", _public_name(setup.model)
    settings = settings_for(client, replace(setup, url=url, model=model, key_variable=_KEY_VARIABLE, request_fields={}))
    return Settings(settings.env, (*settings.files, _proxy_file(setup)))


def how_to_start(setup: Setup) -> str:
    return (
        f"Install `litellm[proxy]`, make its key with `export {_KEY_VARIABLE}=sk-$(openssl rand -hex 32)`, "
        f"and keep `litellm --config {_FILE} --host 127.0.0.1 --port {_proxy_port(setup)}` running."
    )


def _proxy_file(setup: Setup) -> SettingsFile:
    parameters = {
        "model": f"{read_resource('litellm')['provider']}/{setup.model}",
        "api_base": f"{setup.url}/v1",
        "api_key": _FROM_VARIABLE + setup.key_variable if setup.key_variable else PLACEHOLDER_KEY,
        # Otherwise LiteLLM passes a Responses request on as it is.
        "use_chat_completions_api": True,
        **({"extra_body": setup.request_fields} if setup.request_fields else {}),
    }
    lines = [
        "model_list:",
        f"  - model_name: {literal(_public_name(setup.model))}",
        "    litellm_params:",
        *(f"      {name}: {literal(value)}" for name, value in parameters.items()),
        "litellm_settings:",
        "  drop_params: true",
    ]
    return SettingsFile(path=_FILE, content="\n".join(lines) + "\n")


def _proxy_port(setup: Setup) -> int:
    return _USUAL_PORT + 1 if urls.port(setup.url) == _USUAL_PORT else _USUAL_PORT


def _public_name(model: str) -> str:
    """The served name, unless LiteLLM would take it for a variable, a pattern or a list."""
    return "local-model" if model.startswith(_FROM_VARIABLE) or re.search(r"[*,]", model) else model
