"""Answering every request before exit. The SDK cancels the calls in flight when stdin closes."""

from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import anyio
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream
from mcp import types
from mcp.shared.message import SessionMessage

Inbound = SessionMessage | Exception


@asynccontextmanager
async def answering_before_exit(
    from_client: AsyncIterator[SessionMessage], to_client: Any
) -> AsyncIterator[tuple[MemoryObjectReceiveStream[Inbound], MemoryObjectSendStream[SessionMessage]]]:
    """The same pair of streams, except that input ends only once nothing is left to answer."""
    to_server, requests = anyio.create_memory_object_stream[Inbound]()
    replies, from_server = anyio.create_memory_object_stream[SessionMessage]()
    ledger = _Ledger()

    async def pass_input() -> None:
        async with to_server:
            async for item in from_client:
                ledger.note_from_client(item.message)
                await to_server.send(item)
            while ledger.unanswered:
                if ledger.our_questions:
                    await to_server.send(_nobody_there(ledger.our_questions.pop()))
                else:
                    await ledger.next_change()

    async def pass_output() -> None:
        async with from_server, to_client:
            async for item in from_server:
                await to_client.send(item)
                ledger.note_from_server(item.message)

    async with anyio.create_task_group() as relays:
        relays.start_soon(pass_input)
        relays.start_soon(pass_output)
        with requests, replies:
            yield requests, replies


class _Ledger:
    """Which requests are open in each direction."""

    def __init__(self) -> None:
        self.unanswered: Counter[str] = Counter()
        self.our_questions: set[types.RequestId] = set()
        self._changed = anyio.Event()

    def note_from_client(self, message: types.JSONRPCMessage) -> None:
        if isinstance(message, types.JSONRPCRequest):
            self.unanswered[str(message.id)] += 1
        elif not isinstance(message, types.JSONRPCNotification):
            self.our_questions -= {message.id}
        elif message.method == "notifications/cancelled":
            # A cancelled request is never answered.
            self._close((message.params or {}).get("requestId"))

    def note_from_server(self, message: types.JSONRPCMessage) -> None:
        if isinstance(message, types.JSONRPCRequest):
            self.our_questions.add(message.id)
        elif not isinstance(message, types.JSONRPCNotification):
            self._close(message.id)
        self._changed.set()

    async def next_change(self) -> None:
        self._changed = anyio.Event()
        await self._changed.wait()

    def _close(self, request_id: object) -> None:
        self.unanswered -= Counter([str(request_id)])


def _nobody_there(request_id: types.RequestId) -> SessionMessage:
    error = types.ErrorData(code=types.INTERNAL_ERROR, message="The client has closed its output.")
    return SessionMessage(types.JSONRPCError(jsonrpc="2.0", id=request_id, error=error))
