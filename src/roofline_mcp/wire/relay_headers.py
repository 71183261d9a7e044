"""Which requests the relay lets through, and which of their headers belong to one connection only."""

import re
from collections.abc import Iterator

import h11

from roofline_mcp.wire.read import api_of_route

Message = h11.Request | h11.Response | h11.InformationalResponse
RawHeaders = list[tuple[bytes, bytes]]

_OF_ONE_HOP = (b"connection", b"keep-alive", b"proxy-connection", b"proxy-authorization", b"te", b"upgrade")
_FRAMING = {b"content-length", b"transfer-encoding"}
_TO_WEBSOCKET = [(b"Connection", b"Upgrade"), (b"Upgrade", b"websocket")]
# With any port, for one that is forwarded.
_LOOPBACK_HOST = re.compile(r"(?:localhost|127\.0\.0\.1|\[::1\])(?::\d+)?", re.IGNORECASE)


def headers_of(message: Message) -> dict[str, str]:
    return {name.decode(): value.decode("latin-1") for name, value in message.headers}


def refusal(request: h11.Request) -> tuple[int, str] | None:
    """The status and the reason, if this request is not passed on."""
    headers = headers_of(request)
    host = headers.get("host", "localhost")
    # A page whose own name was made to resolve to loopback sends that name.
    if not _LOOPBACK_HOST.fullmatch(host):
        return 403, "Only requests for 127.0.0.1 or localhost are passed on."
    is_foreign = headers.get("origin", f"http://{host}") != f"http://{host}"
    if is_foreign or headers.get("sec-fetch-site", "none") not in ("none", "same-origin"):
        return 403, "A browser's cross-origin request is not passed on."
    if not request.target.startswith(b"/") or request.method == b"CONNECT":
        return 400, "This is the server's own address, not a proxy. Give it to the client as its base URL."
    if _names_websocket(request) and api_of_route(request.target.decode()):
        # A client that gets this status goes on over HTTP.
        return 426, "Turns over a WebSocket cannot be recorded. Send them as POST requests."
    return None


def request_headers(request: h11.Request, host: bytes) -> RawHeaders:
    """`Expect` is left out, since the relay answers it."""
    passed = (header for header in _end_to_end(request) if header[0].lower() not in (b"host", b"expect"))
    return [(b"Host", host), *passed, *(_TO_WEBSOCKET if _names_websocket(request) else ())]


def reply_headers(reply: h11.Response | h11.InformationalResponse) -> RawHeaders:
    return [*_end_to_end(reply), *(_TO_WEBSOCKET if reply.status_code == 101 else ())]


def _names_websocket(request: h11.Request) -> bool:
    """An offer of any other protocol, such as HTTP/2, is passed over, as a server may."""
    return headers_of(request).get("upgrade", "").lower() == "websocket"


def _end_to_end(message: Message) -> Iterator[tuple[bytes, bytes]]:
    listed = b",".join(value for name, value in message.headers if name == b"connection")
    dropped = {*_OF_ONE_HOP, *(name.strip() for name in listed.lower().split(b","))} - _FRAMING
    if any(name == b"transfer-encoding" for name, _ in message.headers):
        dropped.add(b"content-length")
    return (header for header in message.headers.raw_items() if header[0].lower() not in dropped)
