"""An engine's `[[intake]]` entries: what it does to a request before its template. docs/knowledge.md explains them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic import TypeAdapter, with_config

from roofline_mcp.vocabulary import Api

# Read from the template's syntax tree.
SourceSign = Literal[
    "item",
    "item_by_namespace",
    "macro_argument",
    "content",
    "content_in_macro",
    "message.content",
    "msg.content",
    "m.content",
    "stores_messages",
    "reads_reasoning_content",
]
# Learned by rendering it.
ProbeSign = Literal[
    "late_system_raises",
    "late_system_lost",
    "system_unread",
    "argument_objects_shown",
    "text_fails",
    "text_lost",
    "text_as_list",
    "parts_after_test",
    "fails_by_null_tool",
    "as_list_by_null_tool",
]
Sign = SourceSign | ProbeSign
ToolForm = Literal["wrapped", "flat", "untyped"]


@with_config(extra="forbid", defer_build=True)
@dataclass(frozen=True)
class Handling:
    """What an engine does for one API, release and template. The defaults are for an engine with no entries."""

    is_served: bool = True
    converts_chat: bool = False

    developer: Literal["kept", "system", "refused"] = "kept"
    developer_label: str = ""
    developer_gathers_system: bool = False
    late_system: Literal["kept", "to_top", "as_note", "as_user", "refused"] = "kept"
    joins_opening_system: bool = False
    system_joiner: str = "\n\n"
    system_note: str = "{}"
    system_into_next: bool = False

    api_content: Literal["as_sent", "one_part_as_text", "parts", "parts_beside_calls"] = "as_sent"
    joined_roles: Mapping[str, str] = field(default_factory=dict)
    content: Literal["text", "as_sent", "parts"] = "text"
    obeys_content_format: bool = False
    part_joiner: str = "\n"
    results_are_text: bool = False
    null_is_no_parts: bool = False
    keeps_null: bool = False

    assistant_items: Literal["kept", "apart", "filled", "merged"] = "kept"
    thinking_fields: Sequence[str] = ("reasoning_content",)
    thinking_in_content: str = ""
    thinking_as_part: bool = False
    thinking_displaces_text: bool = False

    arguments: Literal["object", "text"] = "object"
    compacts_arguments: bool = False
    call_keys: Sequence[str] = ("id", "type", "function")
    call_function_keys: Sequence[str] = ("name", "arguments")
    results_in_call: bool = False

    tool_forms: Sequence[ToolForm] = ("wrapped",)
    function_defaults: Mapping[str, Any] = field(default_factory=dict)
    omits_empty_tools: bool = False
    variables: Mapping[str, Any] = field(default_factory=dict)


_HANDLING = TypeAdapter(Handling)


@dataclass(frozen=True, kw_only=True)
class IntakeEntry:
    """Where all its conditions hold, its `sets` replace those of the entries before it."""

    source: str
    sets: Mapping[str, Any]
    apis: Sequence[Api] = ("chat", "messages", "responses")
    since: str | None = None
    until: str | None = None
    if_passed: bool | None = None
    if_text: Sequence[str] = ()
    unless_text: Sequence[str] = ()
    if_any: Sequence[Sign] = ()
    if_all: Sequence[Sign] = ()

    def __post_init__(self) -> None:
        _HANDLING.validate_python(self.sets)
