"""Transports for servers that are slow, rate limited, about to die or replicated. Run them on the jumping clock."""

import json
from dataclasses import replace
from functools import partial

import anyio
import httpx

from roofline_mcp.backend.connection import connected
from roofline_mcp.backend.target import resolve_target
from roofline_mcp.sources.smoke.runner import SmokeOptions, SmokeRun
from roofline_mcp.wire.client import Http
from tests.support.harness import smoke_result
from tests.support.transports import InMemory, pieces_of
from tests.wire.clock import run_in_no_time

CHAT = "/v1/chat/completions"
_LATENCY_S = 0.01


def timed(caller, transport, **options):
    """A smoke test's result, and the seconds that it would have taken."""
    return run_in_no_time(lambda: smoke_result(caller, None, transport=transport, **options))


def recorded(caller, transport, *, cancel_after_s=None, **options):
    caller = replace(caller, connect=partial(Http, transport=transport))

    async def record():
        async with connected(caller, resolve_target(caller, "http://127.0.0.1:1")) as connection:
            run = SmokeRun(connection, SmokeOptions(**options), caller.progress)
            with anyio.move_on_after(cancel_after_s):
                return await run.record()
            return run.so_far()

    return run_in_no_time(record)


def with_progress(caller):
    """The caller, and the list that gets the time and the words of each report."""
    reports = []

    async def progress(done, total, message):
        reports.append((anyio.current_time(), message))

    return replace(caller, progress=progress), reports


class OneProcessor(InMemory):
    """Writes `tokens_per_s` in all, an event to a token, shared among the open requests as a CPU would."""

    def __init__(self, server, tokens_per_s, *, holds_calls=False):
        super().__init__(server)
        self._server, self._token_s, self._holds_calls = server, 1 / tokens_per_s, holds_calls
        self._processor = anyio.Semaphore(1)

    async def handle_async_request(self, request):
        if request.url.path != CHAT:
            return await super().handle_async_request(request)
        body = json.loads(request.content)
        status, answer = self._server.answer(CHAT, body | {"stream": True})
        if body.get("stream"):
            return httpx.Response(status, content=self._written(answer))
        for _ in answer:
            await self._write_a_token()
        return await super().handle_async_request(request)

    async def _written(self, events):
        held = []
        for event in events:
            await self._write_a_token()
            held.append(event)
            if not (self._holds_calls and '"tool_calls": [' in event):
                yield "".join(held).encode()
                held.clear()

    async def _write_a_token(self):
        async with self._processor:
            await anyio.sleep(self._token_s)


class RateLimited(InMemory):
    """Serves `allowed` requests in each window of `window_s`. `early` counts those that ignored its `Retry-After`."""

    def __init__(self, server, allowed, window_s, *, status=429, says_when=True, limits_all_routes=False):
        super().__init__(server)
        self._allowed, self._window_s, self._status = allowed, window_s, status
        self._says_when, self._limits_all_routes = says_when, limits_all_routes
        self._served = {}
        self._told_at = self._told_until = self.early = self.refused = 0

    async def handle_async_request(self, request):
        reply = await self._reply(request, anyio.current_time())
        await anyio.sleep(_LATENCY_S)
        return reply

    async def _reply(self, request, now):
        self.early += self._told_at < now < self._told_until
        if request.url.path != CHAT and not self._limits_all_routes:
            return await super().handle_async_request(request)
        window = now // self._window_s
        self._served[window] = self._served.get(window, 0) + 1
        if self._served[window] <= self._allowed:
            return await super().handle_async_request(request)
        self.refused += 1
        wait_s = int((window + 1) * self._window_s - now) + 1
        if self._says_when and now >= self._told_until:
            self._told_at, self._told_until = now + _LATENCY_S, now + wait_s
        headers = {"retry-after": str(wait_s)} if self._says_when else {}
        return httpx.Response(self._status, headers=headers, json={"error": {"message": "Rate limit reached."}})


def refused():
    raise httpx.ConnectError("All connection attempts failed")


def dropped():
    raise httpx.ReadError("dropped")


class Dying(InMemory):
    """Dies while it works on the first request that holds `fatal`, and takes the open ones with it.

    With no `afterwards`, a proxy stays up in front of it.
    """

    def __init__(self, server, fatal, *, in_flight=dropped, afterwards=refused):
        super().__init__(server)
        self._fatal, self._in_flight, self._afterwards = fatal.encode(), in_flight, afterwards
        self.is_dead = False

    async def handle_async_request(self, request):
        if self.is_dead and self._afterwards:
            return self._afterwards()
        if request.url.path == CHAT:
            # A longer request takes longer.
            await anyio.sleep(len(request.content) / 100)
            self.is_dead |= self._fatal in request.content
            if self.is_dead:
                return self._in_flight()
        return await super().handle_async_request(request)


class Balanced(httpx.AsyncBaseTransport):
    """`pick(request)` gives the place of the replica that answers. `headers(place)` are added to its reply."""

    def __init__(self, replicas, pick, headers=lambda place: {}):
        self._replicas, self._pick, self._headers = replicas, pick, headers

    async def handle_async_request(self, request):
        place = self._pick(request)
        status, answer = self._replicas[place].answer(request.url.path, json.loads(request.content or "null"))
        await anyio.lowlevel.checkpoint()
        return httpx.Response(status, headers=self._headers(place), text="".join(pieces_of(answer)))
