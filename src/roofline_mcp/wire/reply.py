"""One reply, whichever API it came from and whether or not it was streamed, and its draft while it is being read."""

import json
from dataclasses import dataclass, field
from enum import Enum
from typing import Any

from roofline_mcp.json_values import as_count, as_dict, as_dicts, as_text, parse_json
from roofline_mcp.vocabulary import Api
from roofline_mcp.wire.client import Ending

ROUTES: dict[Api, str] = {"chat": "/v1/chat/completions", "messages": "/v1/messages", "responses": "/v1/responses"}
# The key, the address or the model's name is wrong, whatever else was asked.
SHUT_OUT_STATUSES = (401, 403, 404)
_LONGEST_ERROR = 4000


class Defect(Enum):
    """A breach of the protocol. The readers note it, then recover what the server meant. Each value is a clause."""

    NOT_A_REPLY = "the body is not a reply of this API"
    NOT_UTF8 = "the body is not valid UTF-8"
    NOT_STREAMED = "a stream was asked for, but one JSON body came"
    STREAMED_UNASKED = "a stream came, but none was asked for"
    EVENT_UNREADABLE = "an event of the stream is not a JSON object"
    EVENTS_RUN_TOGETHER = "no blank line separates the events of the stream"
    EVENT_OUT_OF_ORDER = "a piece of the reply came before its start or after its end"
    PIECES_DIFFER = "the pieces of a call's arguments do not add up to the arguments in the closing event"
    ITEM_NOT_CLOSED = "a call is never closed by its own event"
    END_MARK_MISSING = "the stream closes without `data: [DONE]`"
    FINISH_MISSING = "the reply gives no reason for finishing"
    ARGUMENTS_NOT_TEXT = "a call's `arguments` is a JSON value, where the API wants a string of JSON"
    ARGUMENTS_NOT_OBJECT = "a call's `input` is not an object"
    ID_MISSING = "a call has no id"
    ID_REPEATED = "two calls share one id"
    ID_CHANGED = "a call's id changes between its deltas"
    INDEX_MISSING = "a call's delta has no whole-number `index`"
    INDEX_REPEATED = "two calls share one `index`, so clients join them into one"
    INDEX_CHANGED = "one call is spread over several `index` values"
    NAME_MISSING = "a call has no name"
    NAME_REPEATED = "a call's name comes again in later deltas, so clients that join deltas double it"
    TYPE_MISSING = 'a call lacks `"type": "function"`'
    LEGACY_CALL = "the call is in the retired `function_call` field, not in `tool_calls`"


@dataclass(frozen=True)
class Call:
    name: str
    # JSON text, exactly as it came.
    arguments: str
    id: str | None = None
    namespace: str | None = None

    @property
    def values(self) -> dict[str, Any] | None:
        """The arguments, or None if they are not a JSON object. Clients read no text at all as no arguments."""
        parsed = parse_json(self.arguments) if self.arguments.strip() else {}
        return parsed if isinstance(parsed, dict) else None


@dataclass(frozen=True)
class Reply:
    """What came back for one request. All text in it is untrusted."""

    api: Api
    streamed: bool = False
    status: int = 200
    ending: Ending = "complete"
    # Of the body, in bytes. None for a reply that did not come to us over HTTP.
    size: int | None = None
    content: str = ""
    reasoning: str = ""
    # The chat field that carried the reasoning: `reasoning` or `reasoning_content`.
    reasoning_field: str | None = None
    calls: tuple[Call, ...] = ()
    # In the chat API's words where it has them: `stop`, `tool_calls`, `length`.
    finish: str | None = None
    # False for a stream that never reached its closing event, and for a body that was cut.
    finished: bool = True
    prompt_tokens: int | None = None
    output_tokens: int | None = None
    # Those of `output_tokens` that the server counts as thinking, whether or not it shows that.
    thinking_tokens: int | None = None
    # Those of `prompt_tokens` that came from the server's cache, and how long it took to read the rest.
    cached_tokens: int | None = None
    reading_s: float | None = None
    # The server's message, from an error status or an error event.
    error: str | None = None
    defects: tuple[Defect, ...] = ()
    # It has the status 404 for a request that arrived and was refused, as some servers give to every error.
    is_refusal_as_404: bool = False

    @property
    def meant_status(self) -> int:
        return 400 if self.is_refusal_as_404 else self.status

    @property
    def usable(self) -> bool:
        """Whether the model's whole turn arrived, so that what it holds can be judged."""
        return self.error is None and self.finished and Defect.NOT_A_REPLY not in self.defects


def text_of_parts(value: Any) -> str:
    """A string, or the joined `text` of a list of parts."""
    return as_text(value) or "".join(as_text(part.get("text")) for part in as_dicts(value))


def thinking_of_item(item: dict[str, Any]) -> str:
    """The text of a Responses item of the type `reasoning`, or else its summary."""
    return text_of_parts(item.get("content")) or text_of_parts(item.get("summary"))


def past_call(name: Any, arguments: Any, call_id: Any, namespace: Any = None) -> Call:
    """A call as a client keeps it or sends it back, with its arguments as text or as an object."""
    text = arguments if isinstance(arguments, str) else json.dumps(arguments or {}, ensure_ascii=False)
    return Call(as_text(name), text, as_text(call_id) or None, as_text(namespace) or None)


def free_form_call(item: dict[str, Any]) -> Call | None:
    """A Responses item that calls a tool which is no function, such as a patch or a search, as a plain call."""
    kind = as_text(item.get("type"))
    if kind == "function_call" or not kind.endswith("_call"):
        return None
    given = {name: item[name] for name in ("input", "action", "arguments", "operation") if name in item}
    name, call_id = as_text(item.get("name")) or kind.removesuffix("_call"), item.get("call_id") or item.get("id")
    return Call(name, json.dumps(given, ensure_ascii=False), as_text(call_id) or None)


def joined(pieces: list[str]) -> str:
    # JavaScript servers may split a surrogate pair between two deltas, and their clients join it again.
    return "".join(pieces).encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


def error_message(body: dict[str, Any]) -> str | None:
    """The message of an error body or event, in any of the shapes that engines and proxies use."""
    error = body.get("error") or body.get("detail")
    if not error and "error" in (body.get("object"), body.get("type")):
        error = body
    if not error:
        return None
    message = as_text(error) or as_text(as_dict(error).get("message")) or json.dumps(error, ensure_ascii=False)
    return message[:_LONGEST_ERROR]


@dataclass
class CallDraft:
    id: str = ""
    name: str = ""
    namespace: str = ""
    pieces: list[str] = field(default_factory=list)

    def call(self) -> Call:
        return Call(self.name, joined(self.pieces), self.id or None, self.namespace or None)


@dataclass
class Draft:
    content: list[str] = field(default_factory=list)
    reasoning: list[str] = field(default_factory=list)
    reasoning_field: str | None = None
    calls: list[CallDraft] = field(default_factory=list)
    finish: str | None = None
    finished: bool = False
    prompt_tokens: int | None = None
    output_tokens: int | None = None
    thinking_tokens: int | None = None
    cached_tokens: int | None = None
    reading_s: float | None = None
    error: str | None = None
    defects: set[Defect] = field(default_factory=set)

    def new_call(self, call_id: Any = "", name: Any = "", namespace: Any = "") -> CallDraft:
        self.calls.append(CallDraft(as_text(call_id), as_text(name), as_text(namespace)))
        return self.calls[-1]

    def arguments_text(self, value: Any) -> str:
        """The text of an `arguments` field, which the OpenAI APIs define as a string."""
        if value is None or isinstance(value, str):
            return value or ""
        self.defects.add(Defect.ARGUMENTS_NOT_TEXT)
        return json.dumps(value, ensure_ascii=False)

    def count(self, prompt_tokens: Any, output_tokens: Any, thinking_tokens: Any = None) -> None:
        # A zero is a placeholder, from a stream's first event or from a gateway that does not count.
        self.prompt_tokens = as_count(prompt_tokens) or self.prompt_tokens
        self.output_tokens = as_count(output_tokens) or self.output_tokens
        self.thinking_tokens = as_count(thinking_tokens) or self.thinking_tokens

    def count_cached(self, tokens: Any) -> None:
        """Here a zero is a count, unless an earlier event gave a larger one."""
        if (count := as_count(tokens)) is not None:
            self.cached_tokens = max(count, self.cached_tokens or 0)
