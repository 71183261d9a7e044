"""Both studies of a template, made from its text or through a live server."""

import contextlib
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import anyio

from roofline_mcp.concurrency import gather
from roofline_mcp.engines.server import Server
from roofline_mcp.engines.tokenizing import Tokenizing
from roofline_mcp.json_values import Json
from roofline_mcp.models.call_study import CallStudy, study_calls
from roofline_mcp.models.conversation import QUESTION
from roofline_mcp.models.sandbox import Render, RenderError, TemplateUnusable
from roofline_mcp.models.thinking_study import ThinkingStudy, study_thinking

_Result = TypeVar("_Result")
_NOT_KWARGS = ("messages", "tools", "documents", "add_generation_prompt")


@dataclass(frozen=True)
class Study:
    calls: CallStudy
    thinking: ThinkingStudy


def study_rendering(render: Render, source: str | None = None) -> Study:
    """`source` is the template's text. One that renders no question, or hits a limit, is `TemplateUnusable`."""
    calls = study_calls(render)
    return Study(calls, study_thinking(render, calls, source))


async def with_server(server: Server, work: Callable[[Render], _Result]) -> _Result:
    """Run the pure `work` in a thread, with a function that gives the server's prompt for a conversation.

    To ask for one prompt after another would take a round trip or two for each. So `work` is rehearsed with guesses in
    place of the prompts that we lack, those are fetched at once, and so on until it has needed no guess.

    Raises:
        TemplateUnusable: `work` raised it, or the server was too busy or too slow to show its prompts.
    """
    rehearsal = _Rehearsal(work, server.facts.model)
    while missing := await anyio.to_thread.run_sync(rehearsal.missing_requests):
        fetched = await server.rendered_prompts(list(missing.values()))
        if fetched is None:
            raise TemplateUnusable("the server was too busy to show its prompts")
        rehearsal.prompts.update(zip(missing, fetched, strict=True))
    return await anyio.to_thread.run_sync(work, rehearsal.render)


async def tokenize_ahead(server: Server, work: Callable[[Render], object]) -> None:
    """Spare `with_server` its first round trip, where a prompt takes two."""
    if isinstance(server, Tokenizing):
        requests = _Rehearsal(work, server.facts.model).missing_requests().values()
        await gather(partial(server.tokenize_ahead, request) for request in requests)


class _Rehearsal:
    def __init__(self, work: Callable[[Render], object], model: str | None) -> None:
        self._work, self._model = work, model
        # By the request's JSON. None for one that the server refuses.
        self.prompts: dict[str, str | None] = {}

    def render(self, variables: Mapping[str, Any]) -> str:
        if prompt := self.prompts.get(json.dumps(_chat_request(variables, self._model))):
            return prompt
        raise RenderError("the server gave no prompt for it")

    def missing_requests(self) -> dict[str, Json]:
        """Those that the work asks for next, and those that it will probably ask for after them."""
        missing: dict[str, Json] = {}

        def render(guess: Callable[[Json], str], variables: Mapping[str, Any]) -> str:
            request = _chat_request(variables, self._model)
            if request is None or (key := json.dumps(request)) in self.prompts:
                return self.render(variables)
            missing[key] = request
            return guess(request)

        for guess in (_showing_everything, _showing_the_question):
            with contextlib.suppress(TemplateUnusable):
                self._work(partial(render, guess))
            if not missing:
                break
        return missing


def _showing_everything(request: Json) -> str:
    """As a sound template would. It keeps past thinking and has no switch, which has every switch tried."""
    thinking = [f"<think>{message['reasoning']}</think>" for message in request["messages"] if message.get("reasoning")]
    return json.dumps([request.get("tools"), request["messages"], thinking])


def _showing_the_question(request: Json) -> str:
    """As a template that knows no tools would, which has every other spelling of a conversation tried."""
    return QUESTION


def _chat_request(variables: Mapping[str, Any], model: str | None) -> dict[str, Any] | None:
    """None for a conversation that the API cannot carry, so that the server's log stays free of errors."""
    messages, tools = variables["messages"], variables["tools"] or ()
    calls = [call for message in messages for call in message.get("tool_calls", ())]
    if (
        not variables["add_generation_prompt"]
        or any("function" not in tool for tool in tools)
        or any(not isinstance(call["function"]["arguments"], str) for call in calls)
    ):
        return None
    kwargs = {name: value for name, value in variables.items() if name not in _NOT_KWARGS}
    optional = {"tools": tools, "chat_template_kwargs": kwargs}
    return {"model": model, "messages": messages, **{name: value for name, value in optional.items() if value}}
