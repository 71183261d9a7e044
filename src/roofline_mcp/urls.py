"""Server addresses, read as people type them."""

import ipaddress
import re
from urllib.parse import urlsplit

from roofline_mcp.errors import BadInput
from roofline_mcp.text import excerpt

_API_ROUTE = re.compile(
    r"(?:(?:/v1)*(?:/chat/completions|/completions|/messages|/responses|/models)?|/api/(?:chat|generate|tags))$"
)
_HOST_NAME = re.compile(r"[a-z0-9_.-]+|[0-9a-f:.]+")
_DEFAULT_PORTS = {"http": 80, "https": 443}
# A server bound to every interface is reached on loopback.
_ANY_ADDRESS = {"0.0.0.0": "127.0.0.1", "::": "::1"}
_LONGEST_URL = 2000


def base_url(typed: str) -> str:
    """The server's root, such as `http://gpu1:8000`, keeping a gateway's path prefix but not `/v1` or a route.

    Raises:
        BadInput: it is not an HTTP address.
    """
    text = typed.strip().strip("\"'<>")
    example = "Give it like http://127.0.0.1:8000."
    unusable = BadInput(f"`{excerpt(text, 80)}` is not a server address.", example)
    if len(text) > _LONGEST_URL:
        raise BadInput(f"The address has over {_LONGEST_URL:,} characters.", example)
    if re.search(r"[\s\\\x00-\x1f\x7f]", text):
        raise unusable
    if re.fullmatch(r":?\d{2,5}(/.*)?", text):
        text = f"127.0.0.1:{text.lstrip(':')}"
    try:
        parts = urlsplit(text if "://" in text else f"http://{text}")
        host, port = parts.hostname or "", parts.port
    except ValueError:
        raise unusable from None
    if parts.username is not None:
        raise BadInput("The address holds a user name or password.", "Remove it, and give the key in INFER_API_KEY.")
    if parts.scheme not in _DEFAULT_PORTS or not _HOST_NAME.fullmatch(host) or port == 0:
        raise unusable
    host = _ANY_ADDRESS.get(host, host)
    authority = f"[{host}]" if ":" in host else host
    if port not in (None, _DEFAULT_PORTS[parts.scheme]):
        authority += f":{port}"
    prefix = _API_ROUTE.sub("", re.sub("/+", "/", parts.path).rstrip("/"), count=1)
    return f"{parts.scheme}://{authority}{prefix}"


def origin(url: str) -> str:
    """Scheme, host and port of a `base_url`."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc}"


def path(url: str) -> str:
    """A gateway's prefix in a `base_url`, with a slash at its end, so that `/a/` is not the start of `/ab/`."""
    return f"{urlsplit(url).path}/"


def port(url: str) -> int:
    parts = urlsplit(url)
    return parts.port or _DEFAULT_PORTS[parts.scheme]


def is_loopback(url: str) -> bool:
    """Judged from the spelling alone: a name that merely resolves to loopback could resolve elsewhere next time."""
    host = urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def same_server(first: str, second: str) -> bool:
    """Whether two `base_url`s share an origin, taking `localhost` and 127.0.0.1 as one host."""
    one, other = (origin(url).replace("://localhost:", "://127.0.0.1:") for url in (first, second))
    return one == other
