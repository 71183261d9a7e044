"""A request of Claude Code's, built again from the parts that its transcript stores once each."""

import copy
import hashlib
import json
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from roofline_mcp.json_values import Json, as_count, as_dict, as_dicts, as_text, at, list_at, text_at
from roofline_mcp.wire.request import Request


def rebuild(records: Callable[[], Iterable[Json]], request_id: str) -> Request | None:
    """One request, put together from the records of its parts.

    None if a part is missing. `records` is gone through twice, so that only the parts in question are kept.
    """
    requests = {text_at(record, "id"): record for record in records() if record.get("type") == "api-request"}
    request = requests.get(request_id, {})
    hashes = _hashes(request, requests)
    if not hashes:
        return None
    wanted = {*hashes, as_text(request.get("shapeHash"))}
    parts = {key: part for key, part in _parts(records()) if key in wanted}
    if wanted - parts.keys():
        return None
    shape = parts[as_text(request.get("shapeHash"))]
    body = {
        **as_dict(request.get("params")),
        **shape,
        "messages": [copy.deepcopy(parts[key]) for key in hashes],
        "stream": True,
    }
    # These go in a header.
    body.pop("betas", None)
    for mark in as_dicts(request.get("cacheControl")):
        _mark(body, list_at(mark, "path"), mark.get("value"))
    for message in body["messages"]:
        # The client sends a late system message as a string, unless it has a mark.
        if message.get("role") == "system" and message.get("content") == [
            {"type": "text", "text": at(message, "content", 0, "text")}
        ]:
            message["content"] = message["content"][0]["text"]
    return Request("messages", body)


def _parts(records: Iterable[Json]) -> Iterator[tuple[str, Json]]:
    """Each part by its hash. A message has no record of its own if it is just those since the last request, joined."""
    blocks: dict[str, list[Any]] = {}
    for record in records:
        kind = as_text(record.get("type"))
        if kind == "api-request-blob":
            yield as_text(record.get("hash")), as_dict(record.get("message"))
        elif kind == "api-request-shape":
            yield as_text(record.get("shapeHash")), as_dict(record.get("shape"))
        elif kind in ("user", "assistant"):
            content = at(record, "message", "content")
            listed = content if isinstance(content, list) else [{"type": "text", "text": content}]
            blocks.setdefault(kind, []).extend(listed)
            yield _hashed({"role": kind, "content": listed})
            if isinstance(content, str):
                yield _hashed({"role": kind, "content": content})
        elif kind == "api-request":
            yield from (_hashed({"role": role, "content": content}) for role, content in blocks.items())
            blocks = {}


def _hashed(message: Json) -> tuple[str, Json]:
    text = json.dumps(message, ensure_ascii=False, separators=(",", ":"), sort_keys=True)
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest(), message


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
