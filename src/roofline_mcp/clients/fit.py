"""Where a backend does not suit a client."""

from dataclasses import dataclass, field
from typing import Literal

from roofline_mcp.catalog.clients import KnownClient
from roofline_mcp.catalog.engines import serves_api, title_of
from roofline_mcp.catalog.traits import client_traits
from roofline_mcp.doors import Door
from roofline_mcp.engines.server import ServerFacts
from roofline_mcp.engines.status import is_unserved_path
from roofline_mcp.text import excerpt
from roofline_mcp.vocabulary import Api
from roofline_mcp.wire.client import Http
from roofline_mcp.wire.reply import ROUTES

_USUAL_CONTEXT_TOKENS = 32_768
_MOST_NAMES = 5
RouteState = Literal["served", "missing", "wants_key", "unknown", "not_asked"]


@dataclass(frozen=True)
class Fit:
    client: KnownClient
    facts: ServerFacts
    # Of the client's own route.
    route: RouteState
    # What the user said, if anything.
    asked_model: str | None = None
    asked_context: int | None = None
    asked_proxy: bool = False
    door: Door = field(default_factory=Door)

    @property
    def uses_proxy(self) -> bool:
        return self.asked_proxy or (self.route == "missing" and self.client.api != "chat")

    @property
    def context_tokens(self) -> int:
        """Too small a guess wastes room; too large a one ends a session with errors."""
        return self._known_context or self._advised_context

    def warnings(self) -> list[str]:
        checks = (self._route_warning, self._tools_warning, self._window_warning, self._namespace_warning)
        return [warning for check in (*checks, self._name_warning) if (warning := check())]

    @property
    def _known_context(self) -> int | None:
        return min(filter(None, (self.asked_context, self.facts.context_tokens)), default=None)

    @property
    def _advised_context(self) -> int:
        return max(self.client.least_context_tokens, _USUAL_CONTEXT_TOKENS)

    def _route_warning(self) -> str | None:
        route = f"{ROUTES[self.client.api]}, the route for {self.client.title}"
        if self.route == "missing" and self.client.api == "chat":
            return f"The server does not serve {route}. Check the address and the model."
        if self.route == "missing" and self.facts.engine and not serves_api(self.facts.engine, self.client.api):
            return f"{title_of(self.facts.engine)} has no {route}, so a proxy is needed. These settings use LiteLLM."
        if self.route == "missing" and (switch := client_traits(self.facts.engine).route_switches.get(self.client.api)):
            return f"The server has no {route}, so these settings use LiteLLM. It needs no proxy with {switch}."
        if self.route == "missing":
            return f"The server has no {route}, so a proxy is needed, or a newer engine. These settings use LiteLLM."
        if self.route == "wants_key":
            return f"The server wants a key that roofline-mcp does not have, so {route}, was not checked."
        return f"The server gave no clear answer on {route}." if self.route == "unknown" else None

    def _tools_warning(self) -> str | None:
        if False not in (self.facts.has_tool_parser, self.facts.template_supports_tools):
            return None
        lacks = "no tool parser" if self.facts.has_tool_parser is False else "a chat template with no tools"
        advice = self.door.say("{Call:diagnose_backend} first.")
        return f"The server reports {lacks}, so the client's tool calls will fail. {advice}"

    def _window_warning(self) -> str | None:
        traits = client_traits(self.facts.engine)
        setting = traits.context_setting.format(tokens=self._advised_context)
        known, first = self._known_context, self.client.first_request_tokens
        if known is None:
            return (
                f"The server does not tell its context window, so {self._advised_context:,} tokens are assumed. "
                f"Give the real size as {self.door.option('context')}, or launch the engine with {setting}. "
                f"{traits.unknown_context}"
            ).rstrip()
        if known >= self.client.least_context_tokens:
            return None
        outcome = "leaves little room to work" if known > first else "does not fit"
        return (
            f"The context window of {known:,} tokens is too small for {self.client.title}: its first request, of "
            f"about {first:,} tokens, {outcome}. Make room with {setting}."
        )

    def _namespace_warning(self) -> str | None:
        release = client_traits(self.facts.engine, self.facts.version).drops_namespaces
        if self.uses_proxy or not (release and self.client.requests and self.client.requests.namespace):
            return None
        return (
            f"{self.client.title} sends MCP tools in `namespace` groups, which {release} leaves out of the prompt. "
            f"Its shell tool works, but the model will see no MCP tool. For those, add {self.door.switch('proxy')}."
        )

    def _name_warning(self) -> str | None:
        served, asked = self.facts.served_models, self.asked_model
        others = ", ".join([f"`{excerpt(name, 40)}`" for name in served if name != self.facts.model][:_MOST_NAMES])
        if not others or (asked and self.facts.listed_name(asked) in (asked, f"{asked}:latest")):
            return None
        if asked:
            return f"The server does not list `{excerpt(asked, 60)}`. It lists {others}."
        return f"The server also lists {others}. Choose with {self.door.option('model')}."


async def route_state(http: Http, api: Api, model: str) -> RouteState:
    """Whether the server has this route. One that exists refuses a request with no prompt in its own way.

    Raises:
        Unreachable: no connection could be made.
    """
    # An unknown model also gets a 404, so ours is named. With no `input` at all, Ollama would load it and answer.
    request = {"model": model, "input": 0, "max_tokens": 1}
    exchange = await http.exchange("POST", ROUTES[api], request)
    status = exchange.status
    if status in (404, 405, 501) or is_unserved_path(exchange):
        return "missing"
    if status == 401:
        return "wants_key"
    return "served" if status in (200, 400, 422, 500) else "unknown"
