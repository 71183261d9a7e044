"""A request of any API as a chat request, which is the form that servers render."""

from roofline_mcp.json_values import Json, as_dicts
from roofline_mcp.wire.request import Message, Request

_CARRIED_OVER = ("model", "chat_template_kwargs")


def as_chat(request: Request, *, system_first: bool = False) -> Json:
    """Only the conversation and the tools carry over, as near as can be told to how an engine converts them."""
    if request.api == "chat":
        return request.body
    messages: list[Message] = []
    for message in sorted(request.messages, key=lambda message: system_first and message.role != "system"):
        if messages and _belong_together(messages[-1], message, is_opening=len(messages) == 1):
            message = _joined(messages.pop(), message)
        messages.append(message)
    chat = {name: request.body[name] for name in _CARRIED_OVER if name in request.body}
    chat["messages"] = [_chat_message(message) for message in messages]
    listed = (tool for entry in as_dicts(request.body.get("tools")) for tool in as_dicts(entry.get("tools")) or [entry])
    if tools := [_chat_tool(tool) for tool in listed if "name" in tool]:
        chat["tools"] = tools
    return chat


def _role(message: Message) -> str:
    return "system" if message.role == "developer" else message.role


def _belong_together(first: Message, second: Message, *, is_opening: bool) -> bool:
    """Responses has an item for each part of a reply, and many templates take only one system message."""
    return _role(first) == _role(second) and (first.role == "assistant" or (is_opening and _role(first) == "system"))


def _joined(first: Message, second: Message) -> Message:
    text = "\n\n".join(filter(None, (first.text, second.text)))
    return Message(first.role, text, first.calls + second.calls, first.reasoning + second.reasoning)


def _chat_message(message: Message) -> Json:
    chat: Json = {"role": _role(message), "content": message.text}
    if message.reasoning:
        # Engines differ in which of the two they read.
        chat |= {"reasoning_content": message.reasoning, "reasoning": message.reasoning}
    if message.calls:
        chat["tool_calls"] = [
            {"id": call.id or "", "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
            for call in message.calls
        ]
    if message.role == "tool":
        chat["tool_call_id"] = message.call_id or ""
    return chat


def _chat_tool(tool: Json) -> Json:
    schema = tool.get("input_schema") or tool.get("parameters") or {"type": "object", "properties": {}}
    function = {"name": tool["name"], "description": tool.get("description") or "", "parameters": schema}
    return {"type": "function", "function": function}
