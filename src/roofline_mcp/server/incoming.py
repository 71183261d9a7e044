"""From lines of input to messages. A line that is none gets an error, where the SDK would leave its sender waiting."""

import re
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from dataclasses import dataclass
from typing import Any, BinaryIO

import anyio.to_thread
import pydantic_core
from mcp import types
from mcp.shared.message import SessionMessage

from roofline_mcp.json_values import Json, as_dict, as_dicts
from roofline_mcp.log import logger
from roofline_mcp.server.envelope import first_members, last_members
from roofline_mcp.server.lines import END_BYTES, LONGEST_LINE, TooLong, read_lines

# The limit of pydantic's parser, which cannot be set.
DEEPEST = 200
# An escaped backslash and a whole pair are matched too, so that neither is taken for half a pair.
_HALF_A_PAIR = re.compile(r"(?i)(\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2})|\\ud[89a-f][0-9a-f]{2}")
_LIKE_THIS = 'Send one object on each line, like {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}.'
_TOO_LONG = (
    f"The message is over the limit of {LONGEST_LINE:,} bytes, and was dropped. "
    "Send less: of a log, pass the part around the fault, as with `tail -n 5000`."
)


@dataclass(frozen=True)
class _Unusable:
    code: int
    reason: str
    # As much of the message's outer object as could be read.
    members: Json


async def read_messages(
    stream: BinaryIO, answer: Callable[[SessionMessage], Awaitable[None]]
) -> AsyncIterator[SessionMessage]:
    """The messages for the server. Errors for the client go to `answer`."""
    readings = _readings(stream)
    while reading := await anyio.to_thread.run_sync(next, readings, None):
        if not isinstance(reading, _Unusable):
            yield SessionMessage(reading)
            continue
        error = types.ErrorData(code=reading.code, message=reading.reason)
        reply = types.JSONRPCError(jsonrpc="2.0", id=_usable_id(reading.members), error=error)
        if _is_a_response(reading.members) or _is_a_notification(reading.members):
            # Nobody waits for an answer to these, and one could start a loop.
            logger().warning("message dropped", reason=reading.reason)
            if reply.id is not None:
                # The error stands in for the response, or the call that asked would wait for ever.
                yield SessionMessage(reply)
        else:
            await answer(SessionMessage(reply))


def _readings(stream: BinaryIO) -> Iterator[types.JSONRPCMessage | _Unusable]:
    for line in read_lines(stream):
        yield from _too_long(line) if isinstance(line, TooLong) else _parsed(_text(line))


def _text(content: bytes) -> str:
    """A log that is passed on as it is may hold bytes that are not UTF-8, and is still worth reading."""
    return content.decode("utf-8-sig", "replace")


def _too_long(line: TooLong) -> Iterator[_Unusable]:
    """The error is due at once, unless the end of the line may tell whom it is for."""
    first = first_members(_text(line.head))
    is_known_from_head = first is None or ("id" in first and ("method" in first or _is_a_response(first)))
    if line.tail is None and is_known_from_head:
        yield _Unusable(types.INVALID_REQUEST, _TOO_LONG, first or {})
    elif line.tail is not None and not is_known_from_head:
        yield _Unusable(types.INVALID_REQUEST, _TOO_LONG, _partly_read(as_dict(first), last_members(_text(line.tail))))


def _parsed(text: str) -> Iterator[types.JSONRPCMessage | _Unusable]:
    if not text or text.isspace():
        return
    try:
        value = _json(text)
    except ValueError as error:
        yield _unparsed(text, str(error))
        return
    if isinstance(value, list):
        # A client that sent a batch waits for each of its ids.
        requests = [item for item in as_dicts(value) if _usable_id(item) is not None]
        for members in requests or [{}]:
            yield _Unusable(types.INVALID_REQUEST, f"MCP has no batches. {_LIKE_THIS}", members)
    else:
        yield _message(as_dict(value))


def _json(text: str) -> Any:
    try:
        return pydantic_core.from_json(text)
    except ValueError:
        # A client in JavaScript that shortens a text can cut an emoji in two, which this parser refuses.
        return pydantic_core.from_json(_HALF_A_PAIR.sub(lambda found: found[1] or r"\ufffd", text))


def _unparsed(text: str, mistake: str) -> _Unusable:
    first = first_members(text[:END_BYTES])
    # A line that was cut off can end with an inner object, whose `id` is not the message's.
    last = last_members(text[-END_BYTES:]) if first is not None and not mistake.startswith("EOF") else {}
    if mistake.startswith("recursion limit"):
        reason = f"The message is nested over {DEEPEST} levels deep. Pass such a value as a string."
    else:
        reason = f"The line is not JSON: {mistake}. {_LIKE_THIS}"
    return _Unusable(types.PARSE_ERROR, reason, _partly_read(first or {}, last))


def _partly_read(first: Json, last: Json) -> Json:
    """An id may lie in the part that was not read, so only its method shows that a message is a notification."""
    return {"id": None} | last | first


def _message(members: Json) -> types.JSONRPCMessage | _Unusable:
    kind: type[types.JSONRPCMessage] = types.JSONRPCRequest
    if _is_a_notification(members):
        kind = types.JSONRPCNotification
    elif _is_a_response(members):
        kind = types.JSONRPCResponse if members.get("error") is None else types.JSONRPCError
    try:
        return kind.model_validate(members, by_name=False)
    except pydantic_core.ValidationError as invalid:
        mistake = invalid.errors(include_input=False)[0]
    problem = f"`{mistake['loc'][0]}` is {'missing' if mistake['type'] == 'missing' else 'not valid'}"
    return _Unusable(types.INVALID_REQUEST, f"This is no JSON-RPC 2.0 message: {problem}. {_LIKE_THIS}", members)


def _usable_id(members: Json) -> types.RequestId | None:
    request_id = members.get("id")
    return request_id if type(request_id) in (int, str) else None


def _is_a_response(members: Json) -> bool:
    return "method" not in members and ("result" in members or "error" in members)


def _is_a_notification(members: Json) -> bool:
    if not isinstance(method := members.get("method"), str):
        return False
    # Some clients write a notification's missing id as null.
    return "id" not in members or (method.startswith("notifications/") and _usable_id(members) is None)
