"""Conversations to render, in each of the shapes that templates expect them in."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from roofline_mcp.models.detection import TemplateKwargs

QUESTION = "Please look into QUESTION7."
RESULT = "RESULT7"
# The names under which templates look for past thinking.
THINKING_FIELDS = ("reasoning_content", "reasoning", "thinking")


@dataclass(frozen=True)
class Call:
    name: str
    arguments: Mapping[str, Any]


@dataclass(frozen=True)
class AssistantTurn:
    """What the assistant says."""

    calls: tuple[Call, ...] = ()
    thinking: str | None = None
    answer: str = ""


@dataclass(frozen=True)
class Dialect:
    """One way to spell a conversation. The default is how vLLM and SGLang pass it to a template."""

    arguments: Literal["object", "text"] = "object"
    # What a turn with only calls has for content.
    no_content: Literal[""] | None = ""
    content: Literal["text", "parts"] = "text"
    tools: Literal["wrapped", "flat"] = "wrapped"
    thinking: Literal["field", "part"] = "field"
    # Some templates show tools only in a system turn that the request brings.
    system_turn: bool = False
    # Some raise on a past turn that has no thinking field.
    always_thinking: bool = False
    # Mistral's templates insist on nine letters and digits.
    call_id: str = "call7id0{index}"


@dataclass(frozen=True)
class Conversation:
    """A question, then perhaps the assistant's turn, then perhaps the results of its calls."""

    tools: Sequence[Mapping[str, Any]] = ()
    turn: AssistantTurn | None = None
    with_results: bool = False
    template_kwargs: TemplateKwargs = field(default_factory=dict)

    def variables(self, dialect: Dialect) -> dict[str, Any]:
        tools = [tool["function"] for tool in self.tools] if dialect.tools == "flat" else list(self.tools)
        return {
            "messages": self._messages(dialect),
            "tools": tools or None,
            "documents": None,
            "add_generation_prompt": self.turn is None or self.with_results,
            **self.template_kwargs,
        }

    def _messages(self, dialect: Dialect) -> list[dict[str, Any]]:
        messages: list[dict[str, Any]] = [{"role": "user", "content": _content(QUESTION, dialect)}]
        if dialect.system_turn:
            messages.insert(0, {"role": "system", "content": _content("Be brief.", dialect)})
        if self.turn:
            messages.append(_assistant_message(self.turn, dialect))
        for number, call in enumerate(self.turn.calls if self.turn and self.with_results else ()):
            result = {"tool_call_id": _id(call, number, dialect), "content": _content(RESULT, dialect)}
            messages.append({"role": "tool", "name": call.name, **result})
        return messages


def tool(name: str, description: str, /, **parameters: Mapping[str, Any]) -> dict[str, Any]:
    properties = {key: {**schema, "description": f"The {key}."} for key, schema in parameters.items()}
    schema = {"type": "object", "properties": properties, "required": list(parameters)[:1]}
    return {"type": "function", "function": {"name": name, "description": description, "parameters": schema}}


def _assistant_message(turn: AssistantTurn, dialect: Dialect) -> dict[str, Any]:
    content = _content(turn.answer, dialect) if turn.answer or dialect.content == "parts" else dialect.no_content
    message: dict[str, Any] = {"role": "assistant", "content": content}
    if turn.thinking and dialect.thinking == "part":
        parts = [{"type": "thinking", "thinking": turn.thinking}, {"type": "text", "text": turn.answer}]
        message["content"] = parts if turn.answer else parts[:1]
    elif turn.thinking or dialect.always_thinking:
        message |= dict.fromkeys(THINKING_FIELDS, turn.thinking or "")
    if turn.calls:
        message["tool_calls"] = [_tool_call(call, number, dialect) for number, call in enumerate(turn.calls)]
    return message


def _tool_call(call: Call, number: int, dialect: Dialect) -> dict[str, Any]:
    arguments = json.dumps(call.arguments, ensure_ascii=False) if dialect.arguments == "text" else call.arguments
    return {
        "id": _id(call, number, dialect),
        "type": "function",
        "function": {"name": call.name, "arguments": arguments},
    }


def _id(call: Call, number: int, dialect: Dialect) -> str:
    return dialect.call_id.format(name=call.name, index=number)


def _content(text: str, dialect: Dialect) -> Any:
    return [{"type": "text", "text": text}] if dialect.content == "parts" else text
