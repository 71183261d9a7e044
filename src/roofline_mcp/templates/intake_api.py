"""An engine's first step: from the request of one API to chat messages."""

import itertools
import json
from collections.abc import Iterator
from typing import Any

from roofline_mcp.catalog.intake import Handling
from roofline_mcp.json_values import Json
from roofline_mcp.models.sandbox import RenderError
from roofline_mcp.templates.content import as_parts, as_text, systems_on_top
from roofline_mcp.vocabulary import Api


class EngineRefuses(RenderError):
    """The engine rejects the request before the template sees it."""


def from_api(messages: list[Json], api: Api, handling: Handling) -> list[Json]:
    """The messages that the engine makes of this conversation, when a client sends it on `api`."""
    if not handling.is_served:
        raise EngineRefuses("this release does not take an agent's conversation on this API")
    if api == "chat" and handling.converts_chat:
        return _system_placed([_with_thinking_in_content(_nameless(each), handling) for each in messages], handling)
    if api == "chat":
        return [dict(message) for message in messages]
    converted = [_converted(message, api, handling, is_first=not place) for place, message in enumerate(messages)]
    return _system_placed(_assistant_turns(converted, handling), handling)


def _converted(sent: Json, api: Api, handling: Handling, *, is_first: bool) -> Json:
    # Neither API names the tool in a result, or has empty text beside a call.
    message = _nameless(sent)
    role, content = sent["role"], sent.get("content") or None
    if role == "system" and is_first and api == "messages":
        # It goes in the request's own `system`.
        return message | {"content": as_text(content, "")}
    if role == "developer" and api == "messages":
        role = "system"
    elif role == "developer" and handling.developer_label:
        content = _labelled(content, handling.developer_label)
    if role == "developer" and handling.developer == "system" and not handling.developer_gathers_system:
        role = "system"
    message = _with_thinking_in_content(message | {"role": role, "content": content}, handling)
    if handling.compacts_arguments and "tool_calls" in message:
        message["tool_calls"] = list(map(_compacted, message["tool_calls"]))
    return message | {"content": _content(message, handling)}


def _nameless(message: Json) -> Json:
    return {key: value for key, value in message.items() if key != "name"}


def _with_thinking_in_content(sent: Json, handling: Handling) -> Json:
    message, content = dict(sent), sent.get("content")
    if handling.thinking_in_content and (thinking := message.pop("reasoning_content", None)):
        thought = as_parts(handling.thinking_in_content.format(thinking))
        message["content"] = thought + (as_parts(content) if content else [])
    return message


def _content(message: Json, handling: Handling) -> Any:
    role, content = message["role"], message["content"]
    if content is None:
        return None if role == "assistant" else ""
    if role in handling.joined_roles:
        return as_text(content, handling.joined_roles[role])
    match handling.api_content:
        case "one_part_as_text" if isinstance(content, list) and len(content) == 1 and role != "system":
            return content[0]["text"]
        case "parts" if role != "tool":
            return as_parts(content)
        case "parts_beside_calls" if "tool_calls" in message or "reasoning_content" in message:
            return as_parts(content)
    return content


def _labelled(content: Any, label: str) -> Any:
    if isinstance(content, list):
        return [*as_parts(label + content[0]["text"]), *content[1:]]
    return label + (content or "")


def _compacted(call: Json) -> Json:
    arguments = json.dumps(json.loads(call["function"]["arguments"]), separators=(",", ":"), ensure_ascii=False)
    return call | {"function": call["function"] | {"arguments": arguments}}


def _assistant_turns(messages: list[Json], handling: Handling) -> list[Json]:
    """Responses has an item for the thinking, the text and each call, and engines put them together differently."""
    if handling.assistant_items == "kept":
        return messages
    turns: list[Json] = []
    for item in itertools.chain.from_iterable(map(_items, messages)):
        if turns and _joins(turns[-1], item, handling):
            turns[-1] |= {key: _added(key, turns[-1].get(key), item[key]) for key in item.keys() - {"role"}}
        else:
            turns.append(item)
    return turns


def _items(message: Json) -> Iterator[Json]:
    if message["role"] != "assistant":
        yield message
        return
    yield from (
        {"role": "assistant", key: message[key]} for key in ("reasoning_content", "content") if message.get(key)
    )
    yield from ({"role": "assistant", "tool_calls": [call]} for call in message.get("tool_calls", ()))


def _joins(turn: Json, item: Json, handling: Handling) -> bool:
    if handling.assistant_items == "apart" or not turn["role"] == item["role"] == "assistant":
        return False
    return handling.assistant_items == "merged" or turn.keys().isdisjoint(item.keys() - {"role", "tool_calls"})


def _added(key: str, earlier: Any, later: Any) -> Any:
    if not earlier:
        return later
    if isinstance(earlier, str) and isinstance(later, str):
        return earlier + ("\n\n" if key == "content" else "\n") + later
    return as_parts(earlier) + as_parts(later)


def _system_placed(messages: list[Json], handling: Handling) -> list[Json]:
    joiner = handling.system_joiner
    opening = list(itertools.takewhile(lambda message: message["role"] == "system", messages))
    joined, later = systems_on_top(opening, joiner, joiner), messages[len(opening) :]
    match handling.late_system:
        case "refused" if any(message["role"] == "system" for message in messages[1:]):
            raise EngineRefuses("this release takes no system message among the others")
        case "to_top":
            return systems_on_top(messages, joiner, joiner)
        case "as_note":
            return joined + _with_notes(later, handling)
        case "as_user":
            return joined + [each | {"role": "user"} if each["role"] == "system" else each for each in later]
    return joined + later if handling.joins_opening_system else messages


def _with_notes(messages: list[Json], handling: Handling) -> list[Json]:
    """Each system message, added to the user's message or the result before it, or else said by the user."""
    noted: list[Json] = []
    for message in messages:
        if message["role"] != "system":
            noted.append(message)
            continue
        note = handling.system_note.format(as_text(message["content"], handling.system_joiner))
        if noted and noted[-1]["role"] in ("user", "tool"):
            noted[-1] |= {"content": _added("content", noted[-1]["content"], note)}
        else:
            noted.append({"role": "user", "content": note})
    return noted
