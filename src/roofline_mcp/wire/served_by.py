"""What a reply says of the server that made it."""

import re

from roofline_mcp.wire.client import Exchange

# Headers with which engines, proxies and balancers name a server.
_NAMES_A_SERVER = re.compile(
    r"server|via|.*(?:served-by|upstream|backend|replica|instance|pod|node|worker|host|deployment|model-id|api-base).*"
)
_NAMES_SOMETHING_ELSE = re.compile("time|duration|latency|status|cookie|auth|key|token|secret")
# Of the body, or of the events of a stream. Inside a text, the quotes would be escaped.
_FIELDS = re.compile(rb'(?<!\\)"(system_fingerprint|model)": ?"([^"\\]{1,200})"')
_MOST, _LONGEST, _SEARCHED_BYTES = 12, 200, 100_000


def served_by(exchange: Exchange) -> dict[str, str]:
    """Names and values, all untrusted."""
    fields = _FIELDS.findall(exchange.body[:_SEARCHED_BYTES])
    marks = {name.decode(): value.decode(errors="replace") for name, value in fields}
    for name, value in exchange.headers.items():
        if len(marks) < _MOST and _NAMES_A_SERVER.fullmatch(name) and not _NAMES_SOMETHING_ELSE.search(name):
            marks[name[:_LONGEST]] = value[:_LONGEST]
    return marks
