"""The request that one sample of a probe becomes, with the tools and the text that bring it to a client's size."""

import itertools
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from roofline_mcp.catalog.clients import Shape
from roofline_mcp.json_values import Json, map_strings
from roofline_mcp.recording.turn import Probe, Sample
from roofline_mcp.wire.reply import ROUTES, Call
from roofline_mcp.wire.write import write_request

# Mistral's templates take only ids of nine letters and digits.
_PAST_CALL_ID = "call00001"
OPENING_NOTES = (
    "You are a helpful assistant for the Larkspur office.",
    "The office is on Quince Street.",
    "It is May.",
)
LATE_NOTE = "The Marigold printer is now connected."
CLOSING_NOTE = "No background jobs are running. Go on with my request."
# The schemas and the template's own text fill the rest of a client's first request.
_TOKENS_BESIDE_THE_RULES = 800
_ACTIONS = ("archive", "rename", "export", "share", "restore")
_THINGS = ("invoice", "ticket", "photo", "contact", "playlist", "recipe", "survey", "parcel")
_RULE = "Before you {action} the {thing}, check who owns it, and keep a short note of what you changed and why."
# Each word of the rules is a common one, which every tokenizer keeps whole.
_TOKENS_PER_RULE = 23


@dataclass(frozen=True)
class Question:
    """A request that is yet to be given its model and its budget."""

    probe: Probe
    sample: Sample
    streamed: bool
    # The conversation, where it is not the sample's own.
    conversation: tuple[Json, ...] = ()
    # More fields for the request.
    fields: Mapping[str, Any] = field(default_factory=dict)
    # A text of the request, and what to send in its place.
    rewording: tuple[str, str] = ("", "")

    @property
    def path(self) -> str:
        return ROUTES[self.probe.shape.api] + self.probe.shape.query

    @property
    def tools(self) -> list[Json]:
        others = other_tools(self.probe.other_tools, self.probe.shape)
        middle = len(others) // 2
        return [*others[:middle], *self.probe.tools, *others[middle:]]

    def request(self, model: str | None, max_tokens: int | None) -> Json:
        shape = self.probe.shape
        chat: Json = {"model": model or "default", "messages": self._messages(), "stream": self.streamed}
        if max_tokens:
            # Our own budgets must hold, and not every engine reads the client's name for one.
            chat[shape.budget_field if self.probe.full_size else "max_tokens"] = max_tokens
        if self.tools:
            chat["tools"] = [{"type": "function", "function": tool} for tool in self.tools]
        if self.tools and (shape.sends_tool_choice or self.sample.forbids_calls):
            chat["tool_choice"] = self._tool_choice()
        request = write_request(chat, shape.api) | dict(shape.fields) | dict(self.fields)
        request = map_strings(request, lambda text: text.replace(*self.rewording))
        return _with_namespace(request, shape) if self.probe.is_namespaced else request

    def _messages(self) -> list[Json]:
        shape = self.probe.shape
        notes = list(OPENING_NOTES)
        if self.probe.full_size:
            notes[0] += "\n" + house_rules(shape.prompt_tokens - _TOKENS_BESIDE_THE_RULES)
        opening = [text_message(role, note, shape) for role, note in zip(shape.opening_roles, notes, strict=False)]
        first, *rest = self.conversation or sample_messages(self.probe, self.sample)
        late = [text_message("system", LATE_NOTE, shape)] if shape.late_system else []
        closing = [{"role": "user", "content": _content(CLOSING_NOTE, in_parts=True)}] if shape.closing_note else []
        return [*opening, first, *late, *rest, *closing]

    def _tool_choice(self) -> Any:
        if self.probe.tool_choice == "named":
            return {"type": "function", "function": {"name": self.probe.tools[0]["name"]}}
        return "none" if self.sample.forbids_calls else self.probe.tool_choice


def sample_messages(probe: Probe, sample: Sample) -> list[Json]:
    messages = [text_message("user", sample.prompt, probe.shape)]
    if sample.result is not None:
        call = Call(probe.tools[0]["name"], json.dumps(sample.past_call), _PAST_CALL_ID)
        messages += call_messages(call, sample.result, probe.shape)
    return messages


def text_message(role: str, text: str, shape: Shape) -> Json:
    return {"role": role, "content": _content(text, in_parts=shape.text_in_parts and role != "system")}


def call_messages(call: Call, result: str, shape: Shape) -> list[Json]:
    made = {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
    return [
        {"role": "assistant", "content": None if shape.null_content else "", "tool_calls": [made]},
        {"role": "tool", "tool_call_id": call.id, "content": _content(result, in_parts=shape.result_in_parts)},
    ]


def _content(text: str, *, in_parts: bool) -> str | list[Json]:
    return [{"type": "text", "text": text}] if in_parts else text


def _with_namespace(request: Json, shape: Shape) -> Json:
    group = {"type": "namespace", "name": shape.namespace, "description": "Office tools.", "tools": request["tools"]}
    return request | {"tools": [group, *shape.built_in_tools]}


def other_tools(count: int, shape: Shape) -> list[Json]:
    """Tools that no probe needs. The first has the client's schema keywords."""
    tools: list[Json] = []
    for thing, action in itertools.islice(itertools.product(_THINGS, _ACTIONS), count):
        schema: Json = {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]}
        if shape.keywords and not tools:
            schema |= {"properties": schema["properties"] | dict(shape.keywords), "additionalProperties": False}
        if shape.schema_dialect:
            schema["$schema"] = shape.schema_dialect
        tools.append(
            {"name": f"{action}_{thing}", "description": f"{action.title()} one {thing}.", "parameters": schema}
        )
    return tools


def house_rules(tokens: int) -> str:
    """About this many tokens of instructions that bear on no probe."""
    pairs = itertools.islice(itertools.cycle(itertools.product(_THINGS, _ACTIONS)), tokens // _TOKENS_PER_RULE)
    return "\n".join(_RULE.format(action=action, thing=thing) for thing, action in pairs)
