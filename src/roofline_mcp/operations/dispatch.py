"""Calling a tool by name: the path that both doors take."""

import importlib
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from types import ModuleType
from typing import Any, get_args

from pydantic import ValidationError

from roofline_mcp.backend.caller import Caller, QuestionPending
from roofline_mcp.catalog.engines import known_engine
from roofline_mcp.engines.secrets import is_own_word
from roofline_mcp.errors import BadInput, Refused, RooflineError, sole_error
from roofline_mcp.json_values import Json, as_dict, children, map_strings
from roofline_mcp.keys import one_call
from roofline_mcp.log import logger
from roofline_mcp.operations.base import ToolArguments, ToolResult
from roofline_mcp.operations.tools import TOOLS, offered_tools
from roofline_mcp.redaction import OWN_FIELDS, map_free_text
from roofline_mcp.text import bare_name, did_you_mean, encodable, excerpt, redact_known
from roofline_mcp.vocabulary import Engine

# These were redacted when they were made, around their change. A second pass could hide that.
_CHANGE_FIELDS = ("diff", "command")


@dataclass(frozen=True)
class ToolReply:
    # The structured result, free of the operator's keys and of those that the call met.
    fields: dict[str, Any]
    exit_code: int


def operation(name: str) -> ModuleType:
    return importlib.import_module(f"roofline_mcp.operations.{name}")


async def call_tool(name: str, given: Mapping[str, Any], caller: Caller) -> ToolReply:
    """Check the arguments and run the tool.

    Raises:
        RooflineError: the call was refused or could not be done.
        QuestionPending: the door must put a question to a person and call again.
    """
    # The call's keys are forgotten when it returns, so whatever leaves it is redacted here.
    with one_call(is_own_word):
        try:
            result = await _run(name, given, caller)
        except RooflineError as error:
            error.args = error.problem, error.next_step = redact_known(error.problem), redact_known(error.next_step)
            raise
        return ToolReply(map_strings(_without_keys(result.model_dump()), encodable), result.exit_code())


async def _run(name: str, given: Mapping[str, Any], caller: Caller) -> ToolResult:
    _check_offered(name, caller)
    module = operation(name)
    arguments = _read_arguments(name, module.Arguments, given, caller.door.name(name))
    try:
        result: ToolResult = await module.run(arguments, caller)
    except Exception as raised:
        error = sole_error(raised)
        if isinstance(error, RooflineError | QuestionPending):
            raise error from None
        logger().error("tool crashed", tool=name, exc_info=error)
        raise RooflineError(
            f"{caller.door.name(name)} met a bug in roofline-mcp ({type(error).__name__}: {excerpt(str(error), 120)}).",
            "Please report it, with the log from stderr.",
        ) from None
    return result


def _without_keys(fields: Json) -> Json:
    """Our own words stay whole, in their fields and in the sentences that repeat them."""
    own_words = set(_own_words(fields))
    redacted = as_dict(map_free_text(fields, lambda _, text: redact_known(text, keep=own_words)))
    return redacted | {name: fields[name] for name in _CHANGE_FIELDS if name in fields}


def _own_words(value: Any) -> Iterator[str]:
    for name, item in children(value):
        if name == "flags":
            yield shlex.join(item)
        elif name in OWN_FIELDS and isinstance(item, str):
            yield item
        else:
            yield from _own_words(item)


def _check_offered(name: str, caller: Caller) -> None:
    offered = offered_tools(caller.config)
    if name in offered:
        return
    if name in TOOLS:
        raise Refused(
            "The config names no backend with a `manager`, so nothing can be restarted and nothing was changed.",
            "Ask the operator to run `roofline-mcp init`, or restart the engine by hand.",
        )
    raise BadInput(f"There is no tool `{excerpt(name, 60)}`.", did_you_mean(name, offered))


def _read_arguments(tool: str, model: type[ToolArguments], given: Mapping[str, Any], shown_as: str) -> ToolArguments:
    for name in given:
        if name not in model.model_fields:
            raise BadInput(f"{shown_as} has no argument `{excerpt(name, 60)}`.", did_you_mean(name, model.model_fields))
    try:
        # Small models fill the arguments that they do not need with null or an empty string.
        return model.model_validate(
            {name: _as_listed(value, _choices(tool, name)) for name, value in given.items() if value not in (None, "")}
        )
    except ValidationError as invalid:
        mistake = invalid.errors()[0]
    name = ".".join(str(part) for part in mistake["loc"][:1]) or "the arguments"
    if mistake["type"] == "missing":
        raise BadInput(f"{shown_as} needs `{name}`.", "Call it again with that argument.")
    shown = excerpt(str(mistake["input"]), 60)
    if choices := _choices(tool, name):
        otherwise = " For any other engine, detect the model's call format." if name == "engine" else ""
        raise BadInput(f"`{name}` cannot be `{shown}`.", did_you_mean(shown, choices) + otherwise)
    raise BadInput(f"`{name}` cannot be `{shown}`.", f"{excerpt(mistake['msg'])}.")


def _choices(tool: str, argument: str) -> list[str]:
    return list(TOOLS[tool].schema["inputSchema"]["properties"].get(argument, {}).get("enum", ()))


def _as_listed(value: Any, choices: list[str]) -> Any:
    """The choice that `vLLM`, `llama.cpp` or `Claude Code` means, as our own results spell them so."""
    typed = bare_name(str(value))
    if listed := next((choice for choice in choices if typed == bare_name(choice)), None):
        return listed
    engines = (known_engine(name) for name in get_args(Engine) if name in choices)
    return next((engine.name for engine in engines if typed in map(bare_name, engine.also_called)), value)
