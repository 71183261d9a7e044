"""A reply while it is being read."""

import json
from dataclasses import dataclass, field
from typing import Any

from roofline_mcp.json_values import as_count, as_dict, as_dicts, as_text
from roofline_mcp.wire.reply import Call, Defect

_LONGEST_ERROR = 4000


def text_of_parts(value: Any) -> str:
    """A string, or the joined `text` of a list of parts."""
    return as_text(value) or "".join(as_text(part.get("text")) for part in as_dicts(value))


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

    def count(self, prompt_tokens: Any, output_tokens: Any) -> None:
        # A zero is a placeholder, from a stream's first event or from a gateway that does not count.
        self.prompt_tokens = as_count(prompt_tokens) or self.prompt_tokens
        self.output_tokens = as_count(output_tokens) or self.output_tokens
