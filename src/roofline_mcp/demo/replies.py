"""What vLLM 0.35.0 was recorded to make of a model's JSON calls under each parser, whole and streamed."""

import json
import os
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from roofline_mcp.demo.scripted_model import split

_READ_JSON_CALLS = ("ernie45", "granite4", "hermes", "qwen3_json", "ripple")
# These know the same tags but expect another body, so they take the text and give no call.
_SWALLOW_JSON_CALLS = ("glm45", "glm47", "qwen3_coder", "qwen3_xml")
_CALL = re.compile(r"<tool_call>\n(.*?)\n</tool_call>", re.DOTALL)


@dataclass(frozen=True)
class ModelOutput:
    """One reply of the model, before any parser."""

    model: str
    text: str
    was_cut: bool
    prompt_tokens: int
    token_ids: list[int]

    @property
    def usage(self) -> dict[str, int]:
        written = len(self.token_ids)
        total = self.prompt_tokens + written
        return {"prompt_tokens": self.prompt_tokens, "total_tokens": total, "completion_tokens": written}


def whole_reply(turn: ModelOutput, parser: str | None, request: dict[str, Any]) -> dict[str, Any]:
    content, calls = _parse(turn.text, parser)
    message = {"role": "assistant", "content": content, "reasoning": None} | ({"tool_calls": calls} if calls else {})
    choice = {"index": 0, "message": message} | _ending(turn, calls, request)
    return _envelope(turn, "chat.completion") | {"choices": [choice], "usage": turn.usage}


def streamed_reply(turn: ModelOutput, parser: str | None, request: dict[str, Any]) -> Iterator[dict[str, Any]]:
    content, calls = _parse(turn.text, parser)
    envelope = _envelope(turn, "chat.completion.chunk")
    for delta in _deltas(content or "", calls):
        yield envelope | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
    yield envelope | {"choices": [{"index": 0, "delta": {}} | _ending(turn, calls, request)]}
    if (request.get("stream_options") or {}).get("include_usage"):
        yield envelope | {"choices": [], "usage": turn.usage}


def _parse(text: str, parser: str | None) -> tuple[str | None, list[dict[str, Any]]]:
    bodies = _CALL.findall(text)
    if not bodies or parser not in (*_READ_JSON_CALLS, *_SWALLOW_JSON_CALLS):
        return text, []
    calls = [_call(json.loads(body)) for body in bodies] if parser in _READ_JSON_CALLS else []
    return text.partition("<tool_call>")[0] or None, calls


def _call(written: dict[str, Any]) -> dict[str, Any]:
    function = {"name": written["name"], "arguments": json.dumps(written["arguments"], ensure_ascii=False)}
    return {"id": f"chatcmpl-tool-{os.urandom(8).hex()}", "type": "function", "function": function}


def _deltas(content: str, calls: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    yield {"role": "assistant", "content": ""}
    yield from ({"content": piece} for piece in split(content))
    for index, call in enumerate(calls):
        yield {"tool_calls": [call | {"index": index, "function": {"name": call["function"]["name"]}}]}
        for piece in split(call["function"]["arguments"]):
            yield {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}


def _ending(turn: ModelOutput, calls: list[dict[str, Any]], request: dict[str, Any]) -> dict[str, Any]:
    reason = "length" if turn.was_cut else "tool_calls" if calls else "stop"
    return {"finish_reason": reason, "token_ids": turn.token_ids if request.get("return_token_ids") else None}


def _envelope(turn: ModelOutput, kind: str) -> dict[str, Any]:
    return {"id": f"chatcmpl-{os.urandom(8).hex()}", "object": kind, "created": int(time.time()), "model": turn.model}
