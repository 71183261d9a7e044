"""A sample reply for a proof, the turns that samples are made of, and the tools that they call."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from roofline_mcp.catalog.location import read_resource
from roofline_mcp.json_values import Json
from roofline_mcp.models.conversation import AssistantTurn, Call, tool
from roofline_mcp.models.detection import TemplateKwargs

_SAMPLES = read_resource("proof/samples")


def _tools(table: str) -> dict[str, Json]:
    return {name: tool(name, each["about"], **each["parameters"]) for name, each in _SAMPLES[table].items()}


def _turn(entry: Mapping[str, Any]) -> AssistantTurn:
    calls = []
    for call in entry["calls"]:
        arguments = json.loads(call["arguments"]) if isinstance(call["arguments"], str) else call["arguments"]
        repeated = {key: "\n".join([arguments[key]] * times) for key, times in entry.get("repeats", {}).items()}
        calls.append(Call(call["name"], arguments | repeated))
    return AssistantTurn(tuple(calls), entry.get("thinking"), entry.get("answer", ""))


_ALL_TOOLS = _tools("tools") | _tools("unlisted_tools")
# Those that the prompt shows.
LISTED_TOOLS = tuple(_tools("tools").values())
TURNS = {name: _turn(entry) for name, entry in _SAMPLES["turns"].items()}


@dataclass(frozen=True)
class Sample:
    # Several samples can be of one kind, and share its name.
    name: str
    prompt: str
    # What the model would write after the prompt, less the token that ends its turn.
    text: str
    # What a parser should make of it.
    calls: tuple[Call, ...]
    thinking: str | None
    answer: str
    template_kwargs: TemplateKwargs = field(default_factory=dict)
    # The prompt ends inside the thinking block.
    thinking_open: bool = False
    tools: Sequence[Mapping[str, Any]] = LISTED_TOOLS


@dataclass(frozen=True)
class Samples:
    samples: tuple[Sample, ...]
    # The special tokens, which a stream never splits.
    markers: tuple[str, ...]
    # "catalog": written by our own writer for the format, and not by the model's template.
    origin: Literal["template", "catalog"]


def tools_for(turn: AssistantTurn) -> tuple[Json, ...]:
    """What a parser is told of. Few tools keep it quick to start."""
    return tuple(_ALL_TOOLS[name] for name in dict.fromkeys(("get_weather", *(call.name for call in turn.calls))))
