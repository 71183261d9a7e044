"""Cutting a refused request down to the message, role, field or schema keyword that it is refused for."""

import copy
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from roofline_mcp.json_values import Json, as_dicts, as_text, at
from roofline_mcp.observations import Symptom
from roofline_mcp.text import excerpt

Path = tuple[str | int, ...]

_TURN_FIELDS = ("messages", "input")
_ESSENTIAL_FIELDS = ("model", "max_tokens", "max_completion_tokens", "max_output_tokens", *_TURN_FIELDS)
# Every tool has these, so none of them can be what sets this one apart.
_TOOL_FRAME = ("type", "function", "name", "parameters", "input_schema")
_PLAIN_TURNS = [{"role": "user", "content": "Hello."}]
_MOST_NAMED = 6


@dataclass(frozen=True)
class Shrunk:
    symptom: Symptom
    sentence: str
    requests_sent: int


async def shrink(request: Json, is_refused_alike: Callable[[Json], Awaitable[bool]], budget: int) -> Shrunk:
    """Whatever is left when the budget runs out is still refused, though it may not be the least that is."""
    search = _Search(copy.deepcopy(request), is_refused_alike, budget)
    turns = next((field for field in _TURN_FIELDS if field in request), "messages")
    await search.remove((), [field for field in request if field not in _ESSENTIAL_FIELDS])
    if not await search.attempt({**search.request, turns: _PLAIN_TURNS}) and isinstance(request[turns], list):
        await search.remove((turns,), range(len(request[turns])), may_empty=False)
    if "tools" in search.request:
        await search.prune(("tools",))
    symptom, sentence = _describe(search.request, turns)
    return Shrunk(
        symptom, sentence + ("" if search.left else " The request budget ran out first."), budget - search.left
    )


@dataclass
class _Search:
    # The smallest request that has been seen to fail.
    request: Json
    is_refused_alike: Callable[[Json], Awaitable[bool]]
    left: int

    async def attempt(self, candidate: Json) -> bool:
        if not self.left:
            return False
        self.left -= 1
        if fails := await self.is_refused_alike(candidate):
            self.request = candidate
        return fails

    async def remove(self, path: Path, keys: Sequence[Any], *, may_empty: bool = True) -> None:
        """Drop as many of these children as can go, by halves. Later ones go first, so that indexes stay valid."""
        if not keys or not self.left:
            return
        is_all = len(keys) == len(at(self.request, *path))
        if (may_empty or not is_all) and await self.attempt(_without(self.request, path, keys)):
            return
        if len(keys) > 1:
            await self.remove(path, keys[len(keys) // 2 :], may_empty=may_empty)
            await self.remove(path, keys[: len(keys) // 2], may_empty=may_empty)

    async def prune(self, path: Path) -> None:
        node = at(self.request, *path)
        if isinstance(node, list):
            await self.remove(path, range(len(node)), may_empty=False)
        elif isinstance(node, dict):
            await self.remove(path, [key for key in node if key not in _TOOL_FRAME or path[-1] == "properties"])
        for key, _ in _children(at(self.request, *path)):
            await self.prune((*path, key))


def _children(node: Any) -> list[tuple[Any, Any]]:
    return list(node.items() if isinstance(node, dict) else enumerate(node) if isinstance(node, list) else ())


def _without(node: Any, path: Path, keys: Sequence[Any]) -> Any:
    if path:
        changed = copy.copy(node)
        changed[path[0]] = _without(node[path[0]], path[1:], keys)
        return changed
    kept = [(key, child) for key, child in _children(node) if key not in keys]
    return dict(kept) if isinstance(node, dict) else [child for _, child in kept]


def _describe(request: Json, turns: str) -> tuple[Symptom, str]:
    fields = [f"the field {_quoted(field)}" for field in request if field not in (*_ESSENTIAL_FIELDS, "tools")]
    features = [*fields, *(part for tool in as_dicts(request.get("tools")) for part in _describe_tool(tool))]
    features += ["an empty `tools` list"] if request.get("tools") == [] else []
    if request[turns] != _PLAIN_TURNS and (roles := [_role(turn) for turn in as_dicts(request[turns])]):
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


def _unusual_leaves(node: Any, path: Path) -> Iterator[Path]:
    children = [
        (key, child) for key, child in _children(node) if key not in _TOOL_FRAME or isinstance(child, dict | list)
    ]
    if not children and path and path[-1] not in ("parameters", "input_schema"):
        yield path
    for key, child in children:
        yield from _unusual_leaves(child, (*path, key))


def _role(turn: Json) -> str:
    role = as_text(turn.get("role")) or as_text(turn.get("type"))
    return f"{role} with a call" if turn.get("tool_calls") else role


def _quoted(untrusted: object) -> str:
    return f"`{excerpt(str(untrusted), 100)}`"


def _listed(parts: Sequence[str]) -> str:
    rest = len(parts) - _MOST_NAMED
    return " and ".join(parts[:_MOST_NAMED]) + (f" and {rest} more" if rest > 0 else "")
