"""Cutting a request down to the limit, message, role, field or keyword that it is refused or answered wrongly for."""

import copy
import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import anyio

from roofline_mcp.checks.refusals import ESSENTIAL_FIELDS, PLAIN_CONVERSATION, TOOL_FRAME, conversation_field
from roofline_mcp.json_values import Json, JsonPath, at, children, list_at
from roofline_mcp.recording.turn import RefusedFor, Turn
from roofline_mcp.text import shorten
from roofline_mcp.wire.reply import Reply
from roofline_mcp.wire.request import LIMIT_FIELDS

REQUEST_BUDGET = 40
_TIME_LIMIT_S = 180
# A request that is not refused needs to write nothing. 16 is the least that the Responses API takes.
_LOW_LIMIT = 16
# Texts that are shorter in all fill no context window.
_SHORT_CONVERSATION, _SHORT_TEXT = 2000, 40
# It has as many tokens for its length as any text.
_FILLER = "a1 "

Send = Callable[[Json], Awaitable[Turn]]
IsAlike = Callable[[Turn], bool]


async def shrink(refused: Turn, send: Send, budget: int = REQUEST_BUDGET) -> tuple[Turn, int]:
    """The smallest turn that was refused in the same way, and the number of requests that it took.

    Its `refused_for` is None where the refusal does not come again, or time ran out before anything was shown.
    """
    gist, deadline = _gist(refused.reply), anyio.current_time() + _TIME_LIMIT_S
    search = _Search(refused, send, lambda turn: _gist(turn.reply) == gist, budget, deadline)
    refused_for = await search.follow_refusal()
    return replace(search.smallest, refused_for=refused_for), budget - search.left


async def shrink_wrong_reply(wrong: Turn, send: Send, is_alike: IsAlike, deadline: float) -> tuple[Turn, int]:
    """The smallest turn whose reply is wrong in the same way, and the number of requests that it took."""
    search = _Search(wrong, send, is_alike, REQUEST_BUDGET, min(deadline, anyio.current_time() + _TIME_LIMIT_S))
    await search.follow_wrong_reply()
    return search.smallest, REQUEST_BUDGET - search.left


def with_limit(request: Json, tokens: int) -> Json:
    usual = "max_tokens" if "messages" in request else "max_output_tokens"
    return {**request, **dict.fromkeys([name for name in LIMIT_FIELDS if name in request] or [usual], tokens)}


@dataclass
class _Search:
    smallest: Turn
    send: Send
    is_alike: IsAlike
    left: int
    deadline: float
    # Whether the last candidate got an answer.
    was_served: bool = False

    @property
    def request(self) -> Json:
        return self.smallest.request.body

    @property
    def can_go_on(self) -> bool:
        return self.left > 0 and anyio.current_time() < self.deadline

    async def follow_refusal(self) -> RefusedFor | None:
        if not await self.attempt(with_limit(self.request, _LOW_LIMIT)):
            hangs_on_the_limit = self.was_served
            if not await self.attempt(self.request):
                return None
            if hangs_on_the_limit:
                return "output_limit"
        await self.remove((), [name for name in self.request if name not in ESSENTIAL_FIELDS])
        if not self.can_go_on:
            return None
        name = conversation_field(self.request)
        if not await self.attempt({**self.request, name: PLAIN_CONVERSATION}):
            if await self.hangs_on_the_length(name):
                return "text_length"
            await self.remove((name,), range(len(list_at(self.request, name))), may_empty=False)
        if "tools" in self.request:
            await self.prune(("tools",))
        return "what_is_left"

    async def follow_wrong_reply(self) -> None:
        """A model needs a question and a tool to go wrong on, so one of each always stays."""
        name = conversation_field(self.request)
        await self.remove((), [name for name in ("system", "instructions") if name in self.request])
        if len(items := list_at(self.request, name)) > 1:
            # What sets a turn apart is most often its end, which is also quick for the server to read.
            await self.keep_the_end(name, items)
            await self.remove((name,), range(len(list_at(self.request, name))), may_empty=False)
        await self.remove(("tools",), range(len(list_at(self.request, "tools"))), may_empty=False)
        for length in (_SHORT_TEXT, _SHORT_CONVERSATION):
            short = _reworded(self.request.get(name), partial(shorten, limit=length))
            if short == self.request.get(name) or await self.attempt({**self.request, name: short}):
                break

    async def keep_the_end(self, name: str, items: list[Any]) -> None:
        """Try the user's last message with ever more of the steps that followed it."""
        questions = [at for at, item in enumerate(items) if _is_a_question(item)]
        if not questions:
            return
        question, steps = items[questions[-1]], items[questions[-1] + 1 :]
        starts = [
            at for at, item in enumerate(steps) if _is_the_models(item) and not (at and _is_the_models(steps[at - 1]))
        ]
        for start in dict.fromkeys([len(steps), *starts[-1:], *starts[-4:][:1], 0]):
            if 1 + len(steps) - start < len(items) and await self.attempt(
                {**self.request, name: [question, *steps[start:]]}
            ):
                return

    async def attempt(self, candidate: Json) -> bool:
        """Whether the candidate fails in the same way. If so, the search goes on from it."""
        self.was_served = False
        if not self.can_go_on:
            return False
        self.left -= 1
        turn = await self.send(candidate)
        self.was_served = turn.reply.error is None
        if is_alike := self.is_alike(turn):
            self.smallest = turn
        return is_alike

    async def hangs_on_the_length(self, name: str) -> bool:
        """Whether short texts are served, while other texts of the same length are refused too."""
        if sum(len(message.text) for message in self.smallest.request.messages) < _SHORT_CONVERSATION:
            return False
        short = _reworded(self.request[name], lambda text: text[:_SHORT_TEXT])
        if await self.attempt({**self.request, name: short}) or not self.was_served:
            return False
        filled = _reworded(self.request[name], lambda text: (_FILLER * len(text))[: len(text)])
        return await self.attempt({**self.request, name: filled})

    async def remove(self, path: JsonPath, keys: Sequence[Any], *, may_empty: bool = True) -> None:
        """Drop as many of these children as can go, by halves. Later ones go first, so that indexes stay valid."""
        if not keys or not self.can_go_on:
            return
        is_all = len(keys) == len(at(self.request, *path))
        if (may_empty or not is_all) and await self.attempt(_without(self.request, path, keys)):
            return
        if len(keys) > 1:
            await self.remove(path, keys[len(keys) // 2 :], may_empty=may_empty)
            await self.remove(path, keys[: len(keys) // 2], may_empty=may_empty)

    async def prune(self, path: JsonPath) -> None:
        node = at(self.request, *path)
        if isinstance(node, list):
            await self.remove(path, range(len(node)), may_empty=False)
        elif isinstance(node, dict):
            await self.remove(path, [key for key in node if key not in TOOL_FRAME or path[-1] == "properties"])
        for key, _ in children(at(self.request, *path)):
            await self.prune((*path, key))


def _is_a_question(item: Any) -> bool:
    return at(item, "role") == "user" and not any(
        at(part, "type") == "tool_result" for part in list_at(item, "content")
    )


def _is_the_models(item: Any) -> bool:
    return at(item, "role") == "assistant" or at(item, "type") in ("function_call", "custom_tool_call", "reasoning")


def _without(node: Any, path: JsonPath, keys: Sequence[Any]) -> Any:
    if path:
        changed = copy.copy(node)
        changed[path[0]] = _without(node[path[0]], path[1:], keys)
        return changed
    kept = [(key, child) for key, child in children(node) if key not in keys]
    return dict(kept) if isinstance(node, dict) else [child for _, child in kept]


def _reworded(value: Any, change: Callable[[str], str]) -> Any:
    """A conversation with other texts, and the same roles, calls and ids."""
    if isinstance(value, list):
        return [_reworded(item, change) for item in value]
    if isinstance(value, dict):
        texts = {name: _reworded(value[name], change) for name in ("content", "text", "output") if name in value}
        return value | texts
    return change(value) if isinstance(value, str) else value


def _gist(reply: Reply) -> tuple[int, list[str]]:
    """The status and the start of a refusal, less the positions in it, which change as the request shrinks."""
    return reply.status, re.findall(r"[a-z]+", (reply.error or "")[:400].lower())[:8]
