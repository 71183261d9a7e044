"""The one place that speaks HTTP: no redirects, no proxy variables, and every reply bounded in time and size."""

import functools
import json
import ssl
import zlib
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Self

import anyio
import httpx

from roofline_mcp import __version__, files
from roofline_mcp.errors import BadInput, Unreachable
from roofline_mcp.json_values import Json, as_dict, parse_json
from roofline_mcp.policy import Endpoint
from roofline_mcp.text import excerpt
from roofline_mcp.wire.backoff import BUSY_STATUSES, PATIENCE_S, Backoff, retry_after_s
from roofline_mcp.wire.pace import Limits, Pace

# Only a session has the last two: its client hung up, or no connection to the server could be made.
Ending = Literal["complete", "stalled", "timed_out", "too_large", "dropped", "abandoned", "unreachable"]
_CONNECT_TIMEOUT_S = 10
_PACKED = ("gzip", "deflate")
_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32
# For routes that answer without running the model.
QUICK = Limits(total_s=20, stall_s=10, max_bytes=16_000_000)
# What `ask` learns is never essential, so all its requests together wait only this long for a busy server.
_PATIENCE_TO_ASK_S = 15


@dataclass(frozen=True)
class Exchange:
    """One request and as much of its reply as arrived."""

    method: str
    path: str
    request: Any = None
    # 0 when not even the headers arrived.
    status: int = 0
    # Names in lower case.
    headers: Mapping[str, str] = field(default_factory=dict)
    body: bytes = b""
    ending: Ending = "complete"
    elapsed_s: float = 0.0

    @property
    def ok(self) -> bool:
        return self.status == 200 and self.ending == "complete"

    @property
    def text(self) -> str:
        return files.decode(self.body)

    def json(self) -> Any:
        """The body as JSON, or None if it is not."""
        return parse_json(self.text)


class Http:
    """Requests to one allowed server. Tests swap the transport."""

    def __init__(self, endpoint: Endpoint, transport: httpx.AsyncBaseTransport | None = None) -> None:
        """Open no connection yet. A key that a header cannot carry is `BadInput`."""
        self.url = endpoint.url
        self.has_key = bool(endpoint.api_key)
        self.backoff = Backoff()
        # An `ask` got no answer, since the server was busy or too slow. That says nothing of what it was asked.
        self.gave_up = False
        self._asks_wait_until: float | None = None
        headers = {"user-agent": f"roofline-mcp/{__version__}", "accept-encoding": "identity"}
        if endpoint.api_key:
            if not (endpoint.api_key.isascii() and endpoint.api_key.isprintable()):
                raise BadInput(f"The key for {self.url} has a character that a header cannot carry.", "Set it again.")
            headers["authorization"] = f"Bearer {endpoint.api_key}"
        self._client = httpx.AsyncClient(
            headers=headers,
            trust_env=False,
            follow_redirects=False,
            timeout=httpx.Timeout(None, connect=_CONNECT_TIMEOUT_S),
            # llama-server sometimes drops a connection that is reused right after a stream.
            limits=httpx.Limits(max_connections=None, max_keepalive_connections=0),
            verify=_tls_context(self.url.startswith("https:")),
            transport=transport,
        )

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        with anyio.CancelScope(shield=True):
            await self._client.aclose()

    async def exchange(
        self,
        method: str,
        path: str,
        request: Any = None,
        *,
        limits: Limits = QUICK,
        headers: Mapping[str, str] | None = None,
        pace: Pace | None = None,
        patience_s: float = PATIENCE_S,
    ) -> Exchange:
        """Send `request` as JSON. An error status or a reply that ends badly is returned, not raised.

        Requests that may queue behind each other share a `pace`. One that meets a rate limit is sent again, for up to
        `patience_s`.

        Raises:
            Unreachable: no connection could be made.
        """
        send = functools.partial(self._send, method, path, request, limits, headers, pace or Pace())
        await self.backoff.wait()
        exchange = await send()
        if patience_s and _is_limited(exchange):
            return await self.backoff.retry(exchange, send, patience_s)
        return exchange

    async def ask(self, path: str, request: Any = None, limits: Limits = QUICK) -> Json:
        """GET, or POST `request`, to a route that may not exist. Anything but a JSON object gives an empty one."""
        now = anyio.current_time()
        patience_s = (self._asks_wait_until or now + _PATIENCE_TO_ASK_S) - now
        if self.backoff.left_s > max(patience_s, 0):
            self.gave_up = True
            return {}
        try:
            method = "GET" if request is None else "POST"
            exchange = await self.exchange(method, path, request, limits=limits, patience_s=max(patience_s, 0.1))
        except Unreachable:
            self.gave_up = True
            return {}
        if self.backoff.has_held:
            self._asks_wait_until = self._asks_wait_until or now + _PATIENCE_TO_ASK_S
        self.gave_up |= exchange.status in BUSY_STATUSES or exchange.ending in ("timed_out", "stalled", "dropped")
        return as_dict(exchange.json()) if exchange.ok else {}

    async def _send(
        self, method: str, path: str, request: Any, limits: Limits, headers: Mapping[str, str] | None, pace: Pace
    ) -> Exchange:
        started = anyio.current_time()
        status, reply_headers, body = 0, {}, bytearray()
        ending: Ending = "complete"
        content = None if request is None else json.dumps(request).encode()
        sent_headers = {**({"content-type": "application/json"} if content else {}), **(headers or {})}
        try:
            with pace.watch(limits) as watch:
                async with self._client.stream(method, self.url + path, content=content, headers=sent_headers) as reply:
                    status, reply_headers = reply.status_code, dict(reply.headers)
                    async for chunk in _chunks(reply, limits.max_bytes):
                        body += chunk
                        pace.received(watch, chunk)
                        if len(body) > limits.max_bytes or watch.events > limits.max_events:
                            ending = "too_large"
                            break
            if watch.ran_out and (watch.overdue.cancelled_caught or watch.silent.cancelled_caught):
                ending = "stalled" if watch.silent.cancel_called else "timed_out"
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.InvalidURL) as error:
            raise self._unreachable(error) from None
        except (httpx.HTTPError, ssl.SSLError, zlib.error):
            ending = "dropped"
        kept = bytes(body[: limits.max_bytes])
        return Exchange(method, path, request, status, reply_headers, kept, ending, anyio.current_time() - started)

    def _unreachable(self, error: Exception) -> Unreachable:
        reason = str(error)
        if "CERTIFICATE" in reason:
            return Unreachable(f"The certificate of {self.url} is not trusted.", "Name its CA in SSL_CERT_FILE.")
        if "SSL" in reason:
            return Unreachable(f"{self.url} does not speak TLS.", "Try it with http:// in place of https://.")
        if isinstance(error, httpx.ConnectTimeout):
            return Unreachable(f"{self.url} did not accept a connection in time.", "Check the host and its firewall.")
        if "name" in reason.lower() or isinstance(error, httpx.InvalidURL):
            return Unreachable(f"The host of {self.url} is not found ({excerpt(reason, 80)}).", "Check its spelling.")
        return Unreachable(
            f"Nothing is listening at {self.url}.",
            "Check the address and that the engine runs; while it loads a model it may refuse connections.",
        )


def _is_limited(exchange: Exchange) -> bool:
    """A 503 that names no wait is what an engine says while it loads."""
    return exchange.status == 429 or (exchange.status in BUSY_STATUSES and retry_after_s(exchange) is not None)


async def _chunks(reply: httpx.Response, max_bytes: int) -> AsyncIterator[bytes]:
    """The body. We ask for no compression; httpx would unpack any that came all the same, to any size."""
    unpacker = zlib.decompressobj(wbits=_GZIP_OR_ZLIB) if reply.headers.pop("content-encoding", "") in _PACKED else None
    async for chunk in reply.aiter_bytes():
        yield unpacker.decompress(chunk, max_bytes + 1) if unpacker else chunk


@functools.cache
def _tls_context(needed: bool) -> ssl.SSLContext:
    # Loading the certificate store costs more than a whole loopback request.
    return ssl.create_default_context() if needed else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
