"""The tools and the text that bring a request to a client's size."""

import itertools

from roofline_mcp.catalog.clients import Shape
from roofline_mcp.json_values import Json

_ACTIONS = ("archive", "rename", "export", "share", "restore")
_THINGS = ("invoice", "ticket", "photo", "contact", "playlist", "recipe", "survey", "parcel")
_RULE = "Before you {action} the {thing}, check who owns it, and keep a short note of what you changed and why."
# Each word of the rules is a common one, which every tokenizer keeps whole.
_TOKENS_PER_RULE = 23


def other_tools(count: int, shape: Shape) -> list[Json]:
    """Tools that no probe needs. The first has the client's schema keywords."""
    tools: list[Json] = []
    for thing, action in itertools.islice(itertools.product(_THINGS, _ACTIONS), count):
        schema: Json = {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]}
        if shape.keywords and not tools:
            schema |= {"properties": schema["properties"] | dict(shape.keywords), "additionalProperties": False}
        if shape.schema_dialect:
            schema["$schema"] = shape.schema_dialect
        tools.append(
            {"name": f"{action}_{thing}", "description": f"{action.title()} one {thing}.", "parameters": schema}
        )
    return tools


def house_rules(tokens: int) -> str:
    """About this many tokens of instructions that bear on no probe."""
    pairs = itertools.islice(itertools.cycle(itertools.product(_THINGS, _ACTIONS)), tokens // _TOKENS_PER_RULE)
    return "\n".join(_RULE.format(action=action, thing=thing) for thing, action in pairs)
