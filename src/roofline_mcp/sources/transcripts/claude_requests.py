"""A request of Claude Code's, built again from the parts that its transcript stores once each."""

from collections.abc import Callable, Iterable
from typing import Any

from roofline_mcp.json_values import Json, as_count, as_dict, as_dicts, as_text, at, list_at, text_at
from roofline_mcp.wire.request import Request


def rebuild(records: Callable[[], Iterable[Json]], request_id: str) -> Request | None:
    """None if a part is missing. `records` is gone through twice, so that only the parts in question are kept."""
    requests = {text_at(record, "id"): record for record in records() if record.get("type") == "api-request"}
    request = requests.get(request_id, {})
    hashes = _hashes(request, requests)
    if not hashes:
        return None
    wanted, shape, messages = set(hashes), None, {}
    for record in records():
        if record.get("type") == "api-request-blob" and (key := as_text(record.get("hash"))) in wanted:
            messages[key] = record.get("message")
        elif record.get("type") == "api-request-shape" and record.get("shapeHash") == request.get("shapeHash"):
            shape = as_dict(record.get("shape"))
    if shape is None or wanted - messages.keys():
        return None
    body = {**as_dict(request.get("params")), **shape, "messages": [messages[key] for key in hashes], "stream": True}
    # These go in a header.
    body.pop("betas", None)
    for mark in as_dicts(request.get("cacheControl")):
        _mark(body, list_at(mark, "path"), mark.get("value"))
    return Request("messages", body)


def _hashes(request: Json, requests: dict[str | None, Json]) -> list[str]:
    """A request keeps the first messages of an earlier one, and adds a tail."""
    chain = [request]
    while as_count(chain[-1].get("keep")) and len(chain) <= len(requests):
        chain.append(requests.get(text_at(chain[-1], "base"), {}))
    hashes: list[str] = []
    for each in reversed(chain):
        kept = as_count(each.get("keep")) or 0
        if kept > len(hashes):
            return []
        hashes[kept:] = map(as_text, list_at(each, "tail"))
    return hashes


def _mark(body: Json, path: list[Any], value: Any) -> None:
    if path and isinstance(block := at(body, *path), dict):
        block["cache_control"] = value
