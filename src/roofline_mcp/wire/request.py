"""One request to a model, in a form that is the same for all three APIs."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from roofline_mcp.json_values import Json, as_dict, as_dicts, as_text, at, count_at, text_at
from roofline_mcp.vocabulary import Api
from roofline_mcp.wire.reply import Call, free_form_call, past_call, text_of_parts, thinking_of_item

LIMIT_FIELDS = ("max_tokens", "max_completion_tokens", "max_output_tokens")


@dataclass(frozen=True)
class Message:
    """One message of a conversation. A tool's result has the role `tool`."""

    role: str
    text: str = ""
    calls: tuple[Call, ...] = ()
    # Past thinking that is sent back, and the id of the call that a result answers.
    reasoning: str = ""
    call_id: str | None = None

    @property
    def is_instruction(self) -> bool:
        return self.role in ("system", "developer")


# What each item of a conversation reads as, by the item's `id()`. It holds the item, so that no other gets that id.
Readings = dict[int, tuple[Json, tuple[Message, ...]]]


@dataclass(frozen=True)
class Request:
    """A request's body, and what it asks for. All text in it is untrusted. The body is empty if it was not seen."""

    api: Api
    body: Json = field(default_factory=dict)
    # The requests of one session share most of their items. Given the same dict, they read each only once.
    readings: Readings | None = field(default=None, compare=False, repr=False)

    @property
    def model(self) -> str | None:
        return text_at(self.body, "model")

    @property
    def streamed(self) -> bool:
        return bool(self.body.get("stream"))

    @property
    def max_tokens(self) -> int | None:
        return next(filter(None, (count_at(self.body, name) for name in LIMIT_FIELDS)), None)

    @property
    def tool_choice(self) -> str:
        """`auto`, `none`, or another word for a forced call."""
        return text_at(self.body, "tool_choice") or text_at(self.body, "tool_choice", "type") or "auto"

    @cached_property
    def tools(self) -> dict[str, Json]:
        """The schema of each offered tool, by its name. A namespace stands for the tools in it."""
        members = [
            member for tool in as_dicts(self.body.get("tools")) for member in as_dicts(tool.get("tools")) or [tool]
        ]
        functions = (as_dict(member.get("function")) or member for member in members)
        return {
            name: as_dict(function.get("parameters") or function.get("input_schema"))
            for function in functions
            if (name := text_at(function, "name"))
        }

    @cached_property
    def messages(self) -> tuple[Message, ...]:
        opening = text_of_parts(self.body.get("system") or self.body.get("instructions"))
        listed = self.body.get("messages") or self.body.get("input")
        items = [{"role": "user", "content": listed}] if isinstance(listed, str) else as_dicts(listed)
        readings = {} if self.readings is None else self.readings
        for item in items:
            if id(item) not in readings:
                readings[id(item)] = item, tuple(_read_item(item))
        conversation = [message for item in items for message in readings[id(item)][1]]
        return (Message("system", opening), *conversation) if opening else tuple(conversation)


def api_of_request(request: Json) -> Api:
    """The API of a request whose route is not known."""
    if "messages" not in request:
        return "responses"
    blocks = {
        block.get("type")
        for turn in as_dicts(request["messages"])
        for block in as_dicts(turn.get("content"))
        if as_text(block.get("type"))
    }
    has_own_tools = any("input_schema" in tool for tool in as_dicts(request.get("tools")))
    return "messages" if has_own_tools or "system" in request or blocks & {"tool_use", "tool_result"} else "chat"


def _read_item(item: Json) -> Iterator[Message]:
    kind, blocks = as_text(item.get("type")), as_dicts(item.get("content"))
    if kind == "function_call":
        yield Message("assistant", calls=(past_call(item.get("name"), item.get("arguments"), item.get("call_id")),))
    elif call := free_form_call(item):
        yield Message("assistant", calls=(call,))
    elif kind.endswith("_output"):
        yield Message("tool", text_of_parts(item.get("output")), call_id=text_at(item, "call_id"))
    elif kind == "reasoning":
        yield Message("assistant", reasoning=thinking_of_item(item))
    elif role := text_at(item, "role"):
        # Anthropic Messages has results as blocks of a user's message.
        results = [block for block in blocks if block.get("type") == "tool_result"]
        for result in results:
            yield Message("tool", text_of_parts(result.get("content")), call_id=text_at(result, "tool_use_id"))
        if len(results) < len(blocks) or not results:
            text, calls = text_of_parts(item.get("content")), tuple(_calls_in(item, blocks))
            yield Message(role, text, calls, _thinking_in(item, blocks), text_at(item, "tool_call_id"))


def _thinking_in(message: Json, blocks: list[Json]) -> str:
    in_a_field = as_text(message.get("reasoning_content")) or as_text(message.get("reasoning"))
    return in_a_field or "".join(as_text(block.get("thinking")) for block in blocks)


def _calls_in(message: Json, blocks: list[Json]) -> Iterator[Call]:
    for call in as_dicts(message.get("tool_calls")):
        yield past_call(at(call, "function", "name"), at(call, "function", "arguments"), call.get("id"))
    yield from (
        past_call(block.get("name"), block.get("input"), block.get("id"))
        for block in blocks
        if block.get("type") == "tool_use"
    )
