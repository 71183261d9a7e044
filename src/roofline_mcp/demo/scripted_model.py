"""The stand-in's model, which knows the answer to each smoke probe and to nothing else, and its tokenizer."""

import json
import re
import threading
from typing import Any

from jinja2.sandbox import ImmutableSandboxedEnvironment

from roofline_mcp.catalog.location import RESOURCES
from roofline_mcp.json_values import as_dict, parse_json
from roofline_mcp.sources.smoke.probes import probes
from roofline_mcp.sources.smoke.requests import CLOSING_NOTE

_SMALL_TALK = "Hello. I am a stand-in, and I have nothing more to say."
MODEL_FOLDER = RESOURCES / "demo" / "stand-in-model"
END_OF_TURN = "<|end|>"
_DICTATED = re.compile(r"Call (\w+) with exactly these arguments: (.*)")
_PIECE = re.compile(r"</?tool_call>|<\|\w+\|>| ?\w{1,8}|.", re.DOTALL)


def write(request: dict[str, Any]) -> str:
    """The raw text that answers a chat request."""
    messages = [message for message in request["messages"] if _text(message) != CLOSING_NOTE]
    asked_at = max(position for position, message in enumerate(messages) if message["role"] == "user")
    question = _text(messages[asked_at])
    if results := [_text(message) for message in messages[asked_at:] if message["role"] == "tool"]:
        return f"The tool says {results[-1]}."
    offered = {tool["function"]["name"] for tool in request.get("tools") or () if request.get("tool_choice") != "none"}
    for probe in probes().values():
        tool = probe.tools[0]["name"] if probe.tools else None
        for sample in probe.samples:
            if tool in offered and sample.prompt in question:
                calls = sample.calls if sample.past_call is None else (sample.past_call,)
                parts = (sample.before, *(call_text(str(tool), call) for call in calls), sample.after)
                return "\n".join(filter(None, parts)) or _prose(question, sample.answer)
    if (dictated := _DICTATED.search(question)) and dictated[1] in offered and (values := parse_json(dictated[2])):
        return call_text(dictated[1], as_dict(values))
    return _SMALL_TALK


def call_text(name: str, arguments: dict[str, Any]) -> str:
    return f"<tool_call>\n{json.dumps({'name': name, 'arguments': arguments}, ensure_ascii=False)}\n</tool_call>"


def _prose(question: str, expected: str | None) -> str:
    """A probe that expects certain words asks for its own last sentence."""
    return question.rpartition(": ")[2] if expected else _SMALL_TALK


def _text(message: dict[str, Any]) -> str:
    content = message.get("content") or ""
    return content if isinstance(content, str) else "\n".join(part.get("text", "") for part in content)


class Tokenizer:
    """Pieces get their ids as they are first met."""

    def __init__(self) -> None:
        environment = ImmutableSandboxedEnvironment()
        environment.filters["tojson"] = lambda value: json.dumps(value, ensure_ascii=False)
        self._template = environment.from_string((MODEL_FOLDER / "chat_template.jinja").read_text("utf-8"))
        self._ids: dict[str, int] = {}
        self._lock = threading.Lock()

    def encode(self, text: str) -> list[int]:
        with self._lock:
            return [self._ids.setdefault(piece, len(self._ids)) for piece in split(text)]

    def decode(self, ids: list[int]) -> str:
        with self._lock:
            pieces = list(self._ids)
        return "".join(pieces[token] for token in ids)

    def prompt(self, request: dict[str, Any]) -> str:
        return self._template.render(
            messages=[_with_decoded_arguments(message) for message in request["messages"]],
            tools=request.get("tools"),
            add_generation_prompt=request.get("add_generation_prompt", True),
        )


def split(text: str) -> list[str]:
    return _PIECE.findall(text)


def _with_decoded_arguments(message: dict[str, Any]) -> dict[str, Any]:
    functions = [call["function"] for call in message.get("tool_calls") or ()]
    calls = [{"function": one | {"arguments": json.loads(one["arguments"] or "{}")}} for one in functions]
    return message | {"tool_calls": calls}
