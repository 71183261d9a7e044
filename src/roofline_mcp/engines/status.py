"""What a failed request says about the server as a whole."""

import re
from collections.abc import Sequence

from roofline_mcp.catalog.engines import known_engines
from roofline_mcp.errors import Loading, NotAnApi, Unauthorized, Unreachable
from roofline_mcp.text import duration, excerpt
from roofline_mcp.wire.backoff import retry_after_s
from roofline_mcp.wire.client import Exchange, Http

# From an engine that is loading, or a gateway that cannot reach one.
NO_ENGINE_STATUSES = (502, 503, 504)
_WEB_PAGE = re.compile(r"(?i)\s*<(?:!doctype )?html")


def raise_if_not_ready(http: Http, exchange: Exchange) -> None:
    """Stop at an answer that no further request would change.

    Raises:
        Unauthorized: on a 401.
        Loading: on a 503.
    """
    if exchange.status == 401:
        raise _unauthorized(http, exchange)
    if exchange.status == 503:
        raise Loading(
            f"{http.url} is not ready (HTTP 503): it is still loading its model, or a gateway cannot reach it.",
            "Wait until the engine's log says that it is up, then try again.",
        )


def why_no_model_list(http: Http, exchange: Exchange) -> Unreachable:
    """The error for a /v1/models request that did not give a list."""
    address, status = http.url + exchange.path, exchange.status
    if exchange.ending in ("timed_out", "stalled"):
        return Unreachable(f"{address} took the connection but did not answer in time.", "Check the engine's log.")
    if not status:
        return NotAnApi(
            f"{http.url} closed the connection without an HTTP reply.",
            "Check the port, and whether it needs https://; a container's port does this until its engine is up.",
        )
    if status == 403:
        return _unauthorized(http, exchange)
    if status == 429:
        return _rate_limited(http.url, exchange)
    if 300 <= status < 400:
        return NotAnApi(
            f"{address} redirects to `{excerpt(exchange.headers.get('location', ''), 120)}`, which is not followed.",
            "Give the model server's own address.",
        )
    if status in (502, 504):
        return Unreachable(
            f"The gateway at {http.url} cannot reach the engine (HTTP {status}).",
            "Check that the engine is up, or give its own address.",
        )
    if exchange.text.lstrip().startswith("<"):
        return NotAnApi(
            f"{address} answered with HTML (HTTP {status}), not JSON.",
            "Give the address of the model server's API, not that of a web page or a sign-in.",
        )
    return NotAnApi(
        f"{address} gave no model list (HTTP {status}, body `{excerpt(exchange.text, 100)}`).",
        "Check the port and path; if the server is right but lists no models, give `model`.",
    )


def is_unserved_path(exchange: Exchange) -> bool:
    """Some engines answer a path that they do not serve with HTTP 200 and an error."""
    pages = tuple(filter(None, (engine.identity.unserved_page for engine in known_engines())))
    return exchange.ok and exchange.text.startswith(pages)


def no_model_loaded(http: Http, how_to_load: str) -> Unreachable:
    """For a server that would load whichever of its models we asked for."""
    return Unreachable(
        f"{http.url} has no chat model loaded, and none was picked for it to load.",
        f"{how_to_load}, or give `model` to ask for that one.",
    )


def _unauthorized(http: Http, exchange: Exchange) -> Unauthorized:
    problem = "rejected the API key" if http.has_key else "wants an API key"
    return Unauthorized(
        f"{http.url} {problem} (HTTP {exchange.status}).",
        "Set INFER_URL to it and INFER_API_KEY to its key, or name the key's variable in the backend's `api_key_env`. "
        "If several backends share the address, name one.",
    )


def _rate_limited(url: str, exchange: Exchange) -> Unreachable:
    wait_s = retry_after_s(exchange)
    wait = f"Wait {duration(wait_s)}, as it asks" if wait_s else "Wait until it has room"
    return Unreachable(
        f"{url} turns every request away, even one at a time (HTTP 429, body `{excerpt(exchange.text, 120)}`).",
        f"{wait}, or raise the key's limit, then try again.",
    )


def raise_if_no_engine_answers(url: str, exchanges: Sequence[Exchange]) -> None:
    """Refuse to judge chat requests that all got one status from a gateway, which tells nothing of tool calling.

    Raises:
        Unreachable: they met a rate limit, a redirect, a bare gateway error or a web page.
    """
    first, status = exchanges[0], exchanges[0].status
    said = f"HTTP {status}, body `{excerpt(first.text, 120)}`"
    if status == 429:
        raise _rate_limited(url, first)
    if status in (502, 504) and first.json() is None:
        raise Unreachable(
            f"The gateway at {url} gets no reply from the engine ({said}).",
            "Check that the engine is up, or give its own address.",
        )
    is_web_page = status == 200 and all(_WEB_PAGE.match(exchange.text) for exchange in exchanges)
    if is_web_page or 300 <= status < 400:
        raise NotAnApi(
            f"{url}{first.path} answers with a {'web page' if is_web_page else 'redirect'}, not a reply ({said}).",
            "Give the address of the model server's API, not that of a web page or a sign-in.",
        )
