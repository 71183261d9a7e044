"""The tokens that a model generated, read from the extra fields of a chat reply."""

from typing import Any

from roofline_mcp.json_values import at, list_at, text_at
from roofline_mcp.wire.client import Exchange
from roofline_mcp.wire.sse import looks_like_stream, read_stream


def first_choices(exchange: Exchange) -> list[Any]:
    """The first choice of a whole chat reply, or that of each chunk of a streamed one."""
    text = exchange.text
    documents = read_stream(text).events if looks_like_stream(text) else [exchange.json()]
    return [choice for document in documents if (choice := at(document, "choices", 0))]


def generated_ids(exchange: Exchange, field: str) -> list[int]:
    """The token ids under `field` of a chat reply, less the token that ended the turn."""
    choices = first_choices(exchange)
    ids = [token for choice in choices for token in list_at(choice, field) if type(token) is int]
    ended_by_itself = any(text_at(choice, "finish_reason") in ("stop", "tool_calls") for choice in choices)
    return ids[:-1] if ended_by_itself else ids


def text_from_logprobs(exchange: Exchange) -> str | None:
    tokens = [token for choice in first_choices(exchange) for token in list_at(choice, "logprobs", "content")]
    if not tokens:
        return None
    # One character can span several tokens, so join their bytes before decoding.
    return b"".join(_token_bytes(token) for token in tokens).decode("utf-8", "replace")


def _token_bytes(token: Any) -> bytes:
    numbers = list_at(token, "bytes")
    if numbers and all(type(number) is int and 0 <= number < 256 for number in numbers):
        return bytes(numbers)
    return (text_at(token, "token") or "").encode("utf-8", "replace")
