"""Both studies of a template, made from its text or through a live server."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import anyio

from roofline_mcp.engines.server import Server
from roofline_mcp.models.call_study import CallStudy, study_calls
from roofline_mcp.models.sandbox import Render, RenderError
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
    """Run `work` in a thread, with a function that has the server render a conversation."""
    prompts: dict[str, str | None] = {}

    def render(variables: Mapping[str, Any]) -> str:
        request = _chat_request(variables, server.facts.model)
        key = json.dumps(request)
        if request and key not in prompts:
            prompts[key] = anyio.from_thread.run(server.rendered_prompt, request)
        if not (prompt := prompts.get(key)):
            raise RenderError("the server gave no prompt for it")
        return prompt

    return await anyio.to_thread.run_sync(work, render)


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
