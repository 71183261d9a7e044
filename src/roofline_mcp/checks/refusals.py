"""What a refusal means, once its request has been cut down to what it is refused for."""

from collections.abc import Iterator, Sequence
from typing import Any

from roofline_mcp.checks.issues import Blame, Issue
from roofline_mcp.json_values import Json, JsonPath, as_dicts, as_text, children
from roofline_mcp.observations import Symptom
from roofline_mcp.recording.turn import RefusedFor
from roofline_mcp.text import excerpt
from roofline_mcp.wire.request import LIMIT_FIELDS, Request

CONVERSATION_FIELDS = ("messages", "input")
ESSENTIAL_FIELDS = ("model", *LIMIT_FIELDS, *CONVERSATION_FIELDS)
# Every tool has these, so none of them can be what sets this one apart.
TOOL_FRAME = ("type", "function", "name", "parameters", "input_schema")
PLAIN_CONVERSATION = [{"role": "user", "content": "Hello."}]
_MOST_NAMED = 6


def refusal_issue(request: Request, refused_for: RefusedFor, error: str) -> Issue:
    symptom, detail = Symptom.CONTEXT_EXCEEDED, "The request is refused for its length, and served with shorter texts."
    if refused_for == "output_limit":
        detail = "The request is refused for its limit on output tokens, and served with a lower one."
    elif refused_for == "what_is_left":
        symptom, detail = _describe(request.body, error)
    return Issue(symptom, Blame.STACK, f"{detail} The error is `{excerpt(error, 120)}`.", error)


def conversation_field(request: Json) -> str:
    return next((name for name in CONVERSATION_FIELDS if name in request), "messages")


def _describe(request: Json, error: str) -> tuple[Symptom, str]:
    conversation = request.get(conversation_field(request))
    # A request keeps its limit throughout, so only the error can show that this field is what is refused.
    unblamed = {*ESSENTIAL_FIELDS, "tools"} - {name for name in LIMIT_FIELDS if name in error}
    fields = [f"the field {_quoted(name)}" for name in request if name not in unblamed]
    features = [*fields, *(part for tool in as_dicts(request.get("tools")) for part in _describe_tool(tool))]
    features += ["an empty `tools` list"] if request.get("tools") == [] else []
    if conversation != PLAIN_CONVERSATION and (roles := [_role(message) for message in as_dicts(conversation)]):
        order = f"the messages {_quoted(', '.join(roles))}" if len(roles) > 1 else f"one {_quoted(roles[0])} message"
        return Symptom.HISTORY_REFUSED, f"The request is still refused with only {_listed([order, *features])}."
    if features:
        return Symptom.FEATURE_REFUSED, f"A plain request is refused for {_listed(features)}."
    return (
        Symptom.SERVER_ERROR,
        f"Even a plain request {'with one bare tool ' if 'tools' in request else ''}is refused.",
    )


def _describe_tool(tool: Json) -> list[str]:
    if tool.get("type") not in (None, "function"):
        return [f"a tool of type {_quoted(tool['type'])}"]
    function = tool["function"] if isinstance(tool.get("function"), dict) else tool
    paths = (".".join(map(str, path)) for path in _unusual_leaves(function, ()))
    return [f"{_quoted(path)} in the tool {_quoted(function.get('name'))}" for path in paths]


def _unusual_leaves(node: Any, path: JsonPath) -> Iterator[JsonPath]:
    inner = [(key, child) for key, child in children(node) if key not in TOOL_FRAME or isinstance(child, dict | list)]
    if not inner and path and path[-1] not in ("parameters", "input_schema"):
        yield path
    for key, child in inner:
        yield from _unusual_leaves(child, (*path, key))


def _role(message: Json) -> str:
    role = as_text(message.get("role")) or as_text(message.get("type"))
    return f"{role} with a call" if message.get("tool_calls") else role


def _quoted(untrusted: object) -> str:
    return f"`{excerpt(str(untrusted), 100)}`"


def _listed(parts: Sequence[str]) -> str:
    rest = len(parts) - _MOST_NAMED
    return " and ".join(parts[:_MOST_NAMED]) + (f" and {rest} more" if rest > 0 else "")
