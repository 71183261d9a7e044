"""Each client's description, from its file in resources/clients/. docs/knowledge.md explains the fields."""

import functools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, get_args

from roofline_mcp.catalog.location import read_resource
from roofline_mcp.errors import BadInput
from roofline_mcp.json_values import Json
from roofline_mcp.text import did_you_mean, excerpt
from roofline_mcp.vocabulary import Api, Client


@dataclass(frozen=True)
class Shape:
    """How a client words its requests: the table `[requests]`. The default is a plain chat request."""

    api: Api = "chat"
    client: str | None = None
    query: str = ""
    headers: Mapping[str, str] = field(default_factory=dict)
    fields: Mapping[str, Any] = field(default_factory=dict)
    opening_roles: Sequence[str] = ()
    late_system: bool = False
    closing_note: bool = False
    text_in_parts: bool = False
    result_in_parts: bool = False
    null_content: bool = False
    sends_tool_choice: bool = True
    namespace: str | None = None
    built_in_tools: Sequence[Json] = ()
    schema_dialect: str | None = None
    keywords: Mapping[str, Json] = field(default_factory=dict)
    tool_count: int = 0
    prompt_tokens: int = 0
    max_tokens: int | None = None
    budget_field: str = "max_tokens"
    tolerates: Sequence[str] = ()

    @property
    def habits(self) -> set[str]:
        """What its conversations may hold that not every client's do, as resources/templates/cases.toml names it."""
        habits = {
            "late_system": self.late_system,
            "developer": "developer" in self.opening_roles,
            "null_content": self.null_content,
            "text_in_parts": self.text_in_parts,
            "result_in_parts": self.result_in_parts,
        }
        return {name for name, holds in habits.items() if holds}

    @property
    def name(self) -> str:
        return self.client or self.api

    @property
    def all_headers(self) -> dict[str, str]:
        return {**({"anthropic-version": "2023-06-01"} if self.api == "messages" else {}), **self.headers}


@dataclass(frozen=True, kw_only=True)
class KnownClient:
    name: Client
    title: str
    api: Api
    # Its program's name, and a pattern for the start of its User-Agent header.
    command: str | None = None
    user_agent: str | None = None
    own_text: str | None = None
    workspace: str | None = None
    package: str | None = None
    version: str | None = None
    first_request_tokens: int = 0
    least_context_tokens: int = 0
    model_variables: Sequence[str] = ()
    mentioned_as: str | None = None
    requests: Shape | None = None
    steps: Mapping[str, str] = field(default_factory=dict)
    fixes: Mapping[str, str] = field(default_factory=dict)
    avoids: Mapping[str, str] = field(default_factory=dict)


@functools.cache
def known_clients() -> dict[str, KnownClient]:
    return {name: _read_client(name) for name in get_args(Client)}


def known_client(name: str) -> KnownClient:
    """The description of one client.

    Raises:
        BadInput: there is no such client.
    """
    if name not in known_clients():
        raise BadInput(f"The client `{excerpt(name, 60)}` is not known.", did_you_mean(name, known_clients()))
    return known_clients()[name]


def writer_of(text: str) -> Client | None:
    """The client that marks a message of its own with this opening."""
    return next((name for name, pattern in _own_texts().items() if pattern.match(text)), None)


@functools.cache
def _own_texts() -> dict[Client, re.Pattern[str]]:
    return {client.name: re.compile(client.own_text) for client in known_clients().values() if client.own_text}


def _read_client(name: Client) -> KnownClient:
    table = dict(read_resource(f"clients/{name}"))
    if "requests" in table:
        table["requests"] = Shape(table["api"], name, prompt_tokens=table["first_request_tokens"], **table["requests"])
    return KnownClient(name=name, **table)
