"""The stand-in's model, which knows the answer to each smoke probe and to nothing else."""

import json
from typing import Any

from roofline_mcp.sources.smoke.probes import probes

_SMALL_TALK = "Hello. I am a stand-in, and I have nothing more to say."


def write(request: dict[str, Any]) -> str:
    """The raw text that answers a chat request."""
    messages = request["messages"]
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
                return "\n".join(call_text(str(tool), call) for call in calls) or _prose(question, sample.answer)
    return _SMALL_TALK


def call_text(name: str, arguments: dict[str, Any]) -> str:
    return f"<tool_call>\n{json.dumps({'name': name, 'arguments': arguments}, ensure_ascii=False)}\n</tool_call>"


def _prose(question: str, expected: str | None) -> str:
    """A probe that expects certain words asks for its own last sentence."""
    return question.rpartition(": ")[2] if expected else _SMALL_TALK


def _text(message: dict[str, Any]) -> str:
    content = message.get("content") or ""
    return content if isinstance(content, str) else "\n".join(part.get("text", "") for part in content)
