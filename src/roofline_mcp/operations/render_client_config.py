"""Settings that point a coding client at a backend and add this server to it. Writes no file."""

from dataclasses import replace

import anyio.to_thread
from pydantic import Field

from roofline_mcp import urls
from roofline_mcp.backend.caller import Caller
from roofline_mcp.backend.connection import connected
from roofline_mcp.backend.target import Target, resolve_target
from roofline_mcp.catalog.clients import KnownClient, known_client
from roofline_mcp.catalog.engines import serves_api
from roofline_mcp.clients import litellm
from roofline_mcp.clients.fit import Fit, RouteState, route_state
from roofline_mcp.clients.setup import (
    Settings,
    SettingsFile,
    Setup,
    over_ssh,
    settings_for,
    this_server,
    tunnel_command,
)
from roofline_mcp.clients.thinking import thinking_for
from roofline_mcp.engines.server import ServerFacts
from roofline_mcp.errors import BadInput, Unauthorized, Unreachable
from roofline_mcp.fix.template.in_use import served_model, template_warnings
from roofline_mcp.models.detection import Detection
from roofline_mcp.operations.base import ToolArguments, ToolResult
from roofline_mcp.text import excerpt, printable
from roofline_mcp.vocabulary import Client

_DEFAULT_KEY_VARIABLE = "INFER_API_KEY"
# Claude Code's settings repeat the name six times, and a result stays under 8 KB.
_LONGEST_NAME_BYTES = 300


class Arguments(ToolArguments):
    client: Client
    url: str | None = Field(None, description="The server's address.")
    backend: str | None = Field(None, description="A backend in the config.")
    model: str | None = Field(None, description="The served name, if several.")
    context: int | None = Field(None, gt=0, description="The window in tokens, if not reported.")
    thinking: bool = Field(True, description="Off (false) is usually quicker.")
    proxy: bool = Field(False, description="Go through LiteLLM.")
    ssh: str | None = Field(None, description="This host's ssh name, for a remote client.")


class Result(ToolResult):
    # To export in the shell that starts the client. A key is never here, only `$NAME` of its variable.
    env: dict[str, str]
    files: list[SettingsFile]
    thinking: str
    warnings: list[str]


async def run(arguments: Arguments, caller: Caller) -> Result:
    client = known_client(arguments.client)
    target = await anyio.to_thread.run_sync(resolve_target, caller, arguments.url, arguments.backend)
    facts, detection, route, warnings = await _look(target, client, arguments.model, caller)
    fit = Fit(client, facts, route, arguments.model, arguments.context, arguments.proxy, caller.door)
    thinking = thinking_for("chat" if fit.uses_proxy else client.api, facts, detection, wanted=arguments.thinking)
    setup = replace(_setup(fit, target, arguments.ssh, caller), request_fields=thinking.request_fields)
    settings = litellm.behind_proxy(client, setup) if fit.uses_proxy else settings_for(client, setup)
    return Result(
        summary=f"Settings for {client.title} with `{excerpt(setup.model, 80)}` at {setup.url}: a window of "
        f"{setup.context_tokens:,} tokens, and replies of up to {setup.output_tokens:,}.",
        env=dict(settings.env),
        files=list(settings.files),
        thinking=thinking.advice,
        warnings=[*warnings, *fit.warnings(), *([thinking.advice] if thinking.stays_on else [])],
        next_step=_next_step(fit, setup, settings, arguments.ssh),
    )


async def _look(
    target: Target, client: KnownClient, model: str | None, caller: Caller
) -> tuple[ServerFacts, Detection | None, RouteState, list[str]]:
    """What the server says, and warnings. Given the model's name, settings can be made while it is down."""
    try:
        async with connected(caller, target, model) as connection:
            http, facts = connection.server.http, connection.stack.facts or connection.server.facts
            if refusal := facts.why_no_model:
                raise refusal
            served = await served_model(caller, connection)
            warnings = await template_warnings(served, connection.stack, client.name, caller.door)
            state = await route_state(http, client.api, facts.model or "")
            # A server that refuses a route before it has read the request may reset the connection.
            state = "missing" if state == "unknown" and not serves_api(facts.engine, client.api) else state
            return facts, connection.stack.detection, state, warnings
    except Unreachable as error:
        if model is None:
            raise type(error)(error.problem, f"{error.next_step} Or give `model`, for unchecked settings.") from None
        route: RouteState = "wants_key" if isinstance(error, Unauthorized) else "not_asked"
        return ServerFacts(model=model), None, route, [f"{error.problem} These settings are unchecked."]


def _setup(fit: Fit, target: Target, destination: str | None, caller: Caller) -> Setup:
    url, backend = target.endpoint.url, target.backend
    key_variable = backend.api_key_env if backend else None
    if not key_variable and (target.endpoint.api_key or fit.route == "wants_key"):
        key_variable = _DEFAULT_KEY_VARIABLE
    server = this_server(caller.config, url, backend, key_variable)
    server = over_ssh(server, destination) if destination else server
    return Setup(url, _usable_name(fit.facts.model), fit.context_tokens, key_variable, server)


def _usable_name(model: str | None) -> str:
    if not model:
        raise BadInput("The server lists no model.", "Load one, or give its name as `model`.")
    if printable(model) != model or len(model.encode()) > _LONGEST_NAME_BYTES:
        raise BadInput(
            f"The model's name `{excerpt(model, 60)}` has a control character or is over {_LONGEST_NAME_BYTES} bytes.",
            "Have the engine serve it under a plain name.",
        )
    return model


def _next_step(fit: Fit, setup: Setup, settings: Settings, destination: str | None) -> str:
    steps = ["Nothing was written: merge each file into any that is already there."]
    if setup.key_variable:
        steps.append(f"Export the backend's key as {setup.key_variable}.")
    if destination and urls.is_loopback(setup.url):
        steps.append(f"On the client's machine, keep `{tunnel_command(setup.url, destination)}` running.")
    if fit.uses_proxy:
        steps.append(litellm.how_to_start(setup))
    if settings.env:
        steps.append("Export the variables in the shell that starts the client.")
    # Behind a proxy, the engine only ever sees plain chat requests.
    check = fit.door.tool("run_smoke") + ("" if fit.uses_proxy else f" for the client `{fit.client.name}`")
    steps.append(f"Check the backend with {check}. The guide is roofline://clients/{fit.client.name} (--guide).")
    return " ".join(steps)
