"""Starting a client so that it talks to the tap, by variables and arguments alone.

A client that is set up for a server already gets only the tap's address, since its settings are what the tap is there
to observe. Any other also gets what it lacks: the served model, the window and a key.
"""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from roofline_mcp import files, urls
from roofline_mcp.catalog.clients import KnownClient, known_clients
from roofline_mcp.clients.setup import PLACEHOLDER_KEY, Setup, module_of
from roofline_mcp.engines.server import ServerFacts
from roofline_mcp.errors import BadInput
from roofline_mcp.json_values import Json, as_dicts, at, text_at
from roofline_mcp.text import printable

# For a client whose provider we define, which takes its key from a variable that we name.
KEY_VARIABLE = "ROOFLINE_TAP_KEY"
PROVIDER = "roofline-tap"
# Some clients do not start without a model's name.
UNKNOWN_MODEL = "default"
_NO_PROXY = ("NO_PROXY", "no_proxy")


@dataclass(frozen=True)
class Tapped:
    """The tap, the server behind it, and how the user starts the client."""

    url: str
    server_url: str
    # Private, and deleted when the client has ended.
    scratch: Path
    facts: ServerFacts = field(default_factory=ServerFacts)
    key: str = field(default=PLACEHOLDER_KEY, repr=False)
    environ: Mapping[str, str] = field(default_factory=dict, repr=False)
    # Those after the client's own name.
    words: Sequence[str] = field(default=(), repr=False)
    # False for a wrapper script, which can be given only variables.
    takes_words: bool = True

    @property
    def model(self) -> str | None:
        name = self.facts.model
        return name if name and printable(name) == name else None

    @property
    def model_or_any(self) -> str:
        """For a client that has no model of its own, and does not start without one.

        Raises:
            BadInput: a name that we made up would cost the server the model that it has loaded.
        """
        if self.facts.served_models and (refusal := self.facts.why_no_model):
            raise BadInput(refusal.problem, "Set the client up for this server and its model, then run the tap again.")
        return self.model or UNKNOWN_MODEL

    def limits(self, model: str | None) -> Setup | None:
        """The window and the reply budget, if the server has told them for this model."""
        facts = self.facts
        is_told = len(facts.served_models) <= 1 or facts.listed_name(model or "") == facts.model
        return Setup(self.url, model or "", facts.context_tokens) if facts.context_tokens and is_told else None

    def folder(self, variable: str, in_home: str) -> Path:
        return files.expand_home(self.environ.get(variable) or f"~/{in_home}")

    def is_server(self, address: str | None) -> bool:
        """Whether an address in the user's settings is that of the server behind the tap."""
        try:
            return urls.same_server(urls.base_url(address or ""), self.server_url)
        except BadInput:
            return False

    def redirected(self, addresses: Mapping[str, str | None], chosen: str | None) -> Json:
        """The tap's address as the `baseUrl` of the chosen provider, and of each that is this server.

        The others are left out, so that their keys do not go to this server.
        """
        return {
            name: {"baseUrl": self._in_place_of(address)}
            for name, address in addresses.items()
            if address and (self.is_server(address) or name == chosen)
        }

    def _in_place_of(self, address: str) -> str:
        """The tap's address, with `/v1` where this one has it. A client adds that itself for some APIs."""
        return f"{self.url}/v1" if address.rstrip("/").endswith("/v1") else self.url

    def best_of(self, models: Sequence[tuple[str, str]]) -> tuple[str, str] | None:
        """Of the user's providers and their models, the first that is served, or else the first."""
        return next((pair for pair in models if self.facts.listed_name(pair[1])), models[0] if models else None)

    def scratch_file(self, document: Json) -> str:
        """For settings that may hold the user's keys, which other users could read in an argument."""
        return self.scratch_text("settings.json", json.dumps(document))

    def scratch_text(self, name: str, text: str) -> str:
        files.write_atomically(path := self.scratch / name, text.encode())
        return str(path)


@dataclass(frozen=True)
class Start:
    """The variables to set, and the words to run."""

    env: Mapping[str, str] = field(repr=False)
    words: Sequence[str] = field(repr=False)
    # The client's name is not among the words, so it could be given none of the arguments that it needs.
    lacks_arguments: bool = False


def client_in(command: Sequence[str]) -> KnownClient | None:
    """The client that a command runs, also through the likes of `npx` or `env`."""
    runs_another = Path(command[0]).name in ("env", "npx", "bunx", "pnpx", "node", "nice", "time", "timeout")
    named = [(_place_of(client, command), client) for client in known_clients().values()]
    found = {place: client for place, client in named if place is not None and (place == 0 or runs_another)}
    return found[min(found)] if found else None


def start_through_tap(command: Sequence[str], client: KnownClient | None, tap: Tapped) -> Start:
    """The whole command, and the variables to add to `tap.environ`.

    Raises:
        BadInput: the client needs a model's name, and none is safe to give it.
        OSError: a scratch file cannot be written.
    """
    env = without_proxy(tap.environ)
    for_any = {"OPENAI_BASE_URL": f"{tap.url}/v1", "ANTHROPIC_BASE_URL": tap.url}
    if "OPENAI_API_BASE" in tap.environ:
        for_any["OPENAI_API_BASE"] = for_any["OPENAI_BASE_URL"]
    if client is None:
        return Start(env | for_any, command)
    place = _place_of(client, command)
    words = command[place + 1 :] if place is not None else ()
    start: Start = module_of(client).through_tap(replace(tap, words=words, takes_words=place is not None))
    if place is None:
        return Start({**env, **for_any, **start.env}, command, lacks_arguments=bool(start.words))
    return Start({**env, **start.env}, [*command[: place + 1], *start.words])


def without_proxy(environ: Mapping[str, str]) -> dict[str, str]:
    """The variables that keep requests for the tap away from a proxy. Programs differ in the spelling they read."""
    hosts = [host.strip() for name in _NO_PROXY for host in environ.get(name, "").split(",") if host.strip()]
    return dict.fromkeys(_NO_PROXY, "*" if "*" in hosts else ",".join(dict.fromkeys([*hosts, "127.0.0.1"])))


def unless_set(defaults: Mapping[str, object], own: Mapping[str, object]) -> dict[str, str]:
    return {name: str(value) for name, value in defaults.items() if value and not own.get(name)}


def model_ids(provider: object) -> list[str]:
    """Of a provider in the user's settings that lists its `models`, each with an `id`."""
    return [name for model in as_dicts(at(provider, "models")) if (name := text_at(model, "id"))]


def _place_of(client: KnownClient, command: Sequence[str]) -> int | None:
    for place, word in enumerate(command):
        unversioned = word[:1] + word[1:].partition("@")[0]
        if client.command and (word.rpartition(os.sep)[2] == client.command or unversioned == client.package):
            return place
    return None
