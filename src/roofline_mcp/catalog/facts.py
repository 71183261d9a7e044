"""The names of the facts that a diagnosis goes by, as resources/diagnosis/facts.toml declares them."""

import functools
import re
from collections.abc import Iterable
from typing import get_args

from roofline_mcp.catalog.clients import known_clients
from roofline_mcp.catalog.engines import known_engines
from roofline_mcp.catalog.location import read_resource
from roofline_mcp.observations import Symptom
from roofline_mcp.vocabulary import Api, Client, Engine


@functools.cache
def group(name: str) -> tuple[str, ...]:
    """The facts that a name stands for: itself, unless it names a group."""
    members = _groups().get(name)
    return tuple(fact for member in members for fact in group(member)) if members else (name,)


def is_observed(name: str) -> bool:
    """Whether something other than a person's report can establish the fact."""
    return name in _observed() or bool(re.fullmatch(r"status:\d{3}", name))


def check_declared(names: Iterable[str], user: str) -> None:
    """Stop at a misspelt fact, which would otherwise never hold.

    Raises:
        ValueError: a name is not declared.
    """
    for name in names:
        if not (is_observed(name) or name in _described()):
            raise ValueError(f"{user} names the fact `{name}`, which resources/diagnosis/facts.toml does not declare.")


@functools.cache
def _observed() -> frozenset[str]:
    programs = read_resource("diagnosis/programs")
    named = {
        "engine": get_args(Engine),
        "client": (*get_args(Client), *programs["clients"]),
        "proxy": (*programs["proxies"], *programs["proxies_by_owner"]),
        "api": get_args(Api),
    }
    of_programs = (f"{kind}:{name}" for kind, names in named.items() for name in names)
    return frozenset((*Symptom, *read_resource("diagnosis/facts")["observed"], *of_programs)) - _described()


@functools.cache
def _described() -> frozenset[str]:
    topics = (f"about:{concept}" for concept in (*read_resource("diagnosis/concepts")["concepts"], "NUMBER"))
    return frozenset((*read_resource("diagnosis/facts")["described"], *topics))


@functools.cache
def _groups() -> dict[str, list[str]]:
    naming = [engine.name for engine in known_engines() if engine.parsers.chosen == "named"]
    agents = [client.name for client in known_clients().values() if client.requests]
    return {name: members.split() for name, members in read_resource("diagnosis/facts")["groups"].items()} | {
        "names_parsers": [f"engine:{name}" for name in naming],
        "builds_parsers": [f"engine:{name}" for name in get_args(Engine) if name not in naming],
        "coding_agent": [f"client:{name}" for name in (*agents, "agent")],
    }
