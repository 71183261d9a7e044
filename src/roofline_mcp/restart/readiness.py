"""Waiting for the new instance: not the old one still answering, and not a moment longer once it has crashed."""

import contextlib
import time
from typing import Literal

import anyio

from roofline_mcp.catalog.engines import known_engines
from roofline_mcp.engines.status import NO_ENGINE_STATUSES
from roofline_mcp.errors import ManagerFailed, Unreachable
from roofline_mcp.json_values import list_at, text_at
from roofline_mcp.policy import Endpoint
from roofline_mcp.restart import processes
from roofline_mcp.restart.managers.base import Manager, Status
from roofline_mcp.restart.records import Mark, ProcessId
from roofline_mcp.text import duration
from roofline_mcp.wire.client import Http
from roofline_mcp.wire.pace import Limits
from roofline_mcp.wire.reply import ROUTES

Answer = Literal["ready", "not_ready", "wants_key"]
_PROBE = Limits(total_s=10, stall_s=10)
_NOT_READY = (0, *NO_ENGINE_STATUSES)


async def probe(http: Http) -> Answer:
    """Whether the server takes requests. It closes the connection."""
    try:
        async with http:
            reply = await http.exchange("GET", "/v1/models", limits=_PROBE, patience_s=0)
            if reply.status in (401, 403):
                return "wants_key"
            owner = text_at(reply.json(), "data", 0, "owned_by")
            # Nobody else is asked for /health, which on a gateway runs every model.
            if any(each.identity.lists_before_ready and each.identity.owned_by == owner for each in known_engines()):
                reply = await http.exchange("GET", "/health", limits=_PROBE, patience_s=0)
    except Unreachable:
        return "not_ready"
    return "not_ready" if reply.status in _NOT_READY else "ready"


def answers(endpoint: Endpoint) -> bool:
    return anyio.run(probe, Http(endpoint)) != "not_ready"


async def _has_worker(http: Http, model: str | None) -> bool:
    """A front end stays up while its worker loads, and for a while lists the model of one that has gone."""
    with contextlib.suppress(Unreachable):
        async with http:
            listed = list_at(await http.ask("/v1/models"), "data")
            names = [name for entry in listed if (name := text_at(entry, "id"))]
            # A launch may leave the name to its environment.
            name = model if model and "$" not in model else next(iter(names), None)
            return name in names and await status_of_a_greeting(http, name) not in (404, *_NOT_READY)
    return False


async def status_of_a_greeting(http: Http, model: str | None) -> int:
    request = {"model": model, "messages": [{"role": "user", "content": "Hi"}], "max_tokens": 1}
    return (await http.exchange("POST", ROUTES["chat"], request, patience_s=0)).status


def pause(waited_s: float) -> float:
    """Short at first, for a server that is up in a moment, and longer for a model that loads for minutes."""
    return min(0.03 + waited_s / 30, 2)


def wait_for_new_instance(manager: Manager, endpoint: Endpoint, mark: Mark, old_engine: ProcessId | None) -> str | None:
    """Wait for the restarted engine. None once it serves, else why it does not."""
    began, first_seen, command = time.monotonic(), None, manager.launch.command
    while True:
        status = _status(manager, mark)
        is_new = status.instance not in (None, mark.instance)
        first_seen = first_seen or (status.instance if is_new else None)
        if status.crash or (is_new and status.instance != first_seen):
            return f"The engine stopped while starting ({status.crash or 'its manager started it again'})."
        if status.pending or not is_new:
            obstacle = status.pending or "the manager shows no new instance"
        elif processes.living(old_engine):
            obstacle = "the old engine still runs"
        elif not answers(endpoint):
            obstacle = f"{endpoint.url} does not answer"
        elif command.is_worker and not anyio.run(_has_worker, Http(endpoint), command.listed_as):
            obstacle = f"{endpoint.url} has no worker for the model"
        else:
            return None
        if time.monotonic() - began > manager.backend.ready_timeout_s:
            return f"The engine was not ready within {duration(manager.backend.ready_timeout_s)}: {obstacle}."
        time.sleep(pause(time.monotonic() - began))


def _status(manager: Manager, mark: Mark) -> Status:
    try:
        return manager.status(mark)
    except ManagerFailed as error:
        # A manager that is out of reach for a moment is no reason to load the model again.
        return Status(pending=error.problem.rstrip("."))
