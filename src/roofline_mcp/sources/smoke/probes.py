"""The probes in resources/smoke, and which of them a run sends."""

import functools
import json
from dataclasses import replace

from roofline_mcp.catalog.clients import Shape, known_client
from roofline_mcp.catalog.location import read_resource
from roofline_mcp.json_values import Json, map_strings
from roofline_mcp.recording.turn import Depth, Probe, Sample
from roofline_mcp.vocabulary import Api

COMMON_MARKER = "<tool_call>"
_OTHER_APIS: tuple[Api, ...] = ("messages", "responses")
_ON_OTHER_APIS = ("one_call", "round_trip", "long_string")


@functools.cache
def probes(marker: str = COMMON_MARKER) -> dict[str, Probe]:
    """Every plain chat probe. `marker` opens a call in the model's format."""
    tools = {name: _tool(name, **table) for name, table in read_resource("smoke/tools").items()}
    found: dict[str, Probe] = {}
    for name, entry in read_resource("smoke/probes").items():
        table = dict(entry)
        if "like" in table:
            found[name] = replace(found[table.pop("like")], name=name, **table)
            continue
        table["marker"] = marker if "{marker}" in str(table["samples"]) else None
        table["samples"] = tuple(_sample(sample, marker) for sample in table["samples"])
        table["tools"] = tuple(tools[tool] for tool in table.get("tools", ()))
        found[name] = Probe(name, **table)
    return found


def probes_for(depth: Depth, client: str | None, marker: str = COMMON_MARKER) -> list[Probe]:
    plain = probes(marker)
    chosen = [probe for probe in plain.values() if probe.depth in ("quick", depth)]
    if depth == "full":
        chosen += [
            replace(plain[name], name=f"{api}/{name}", depth="full", shape=Shape(api))
            for api in _OTHER_APIS
            for name in _ON_OTHER_APIS
        ]
    if client and (shape := known_client(client).requests):
        chosen += _client_probes(plain, shape)
    return chosen


def _client_probes(plain: dict[str, Probe], shape: Shape) -> list[Probe]:
    schemas = replace(plain["one_call"], name="schemas", other_tools=shape.tool_count - 1)
    budget = f" with `max_tokens` {shape.max_tokens:,}" if shape.max_tokens else ""
    size = f"A first request of about {shape.prompt_tokens:,} tokens{budget} is served whole."
    own = [
        *(probe for probe in plain.values() if probe.depth == "quick" and probe.tools),
        replace(schemas, passed=f"{shape.tool_count} tools with the client's schema keywords are accepted."),
        replace(schemas, name="first_request", passed=size, full_size=True, samples=schemas.samples[:1]),
    ]
    if shape.namespace:
        passed = "A call to a tool in a namespace comes back with that namespace."
        own.append(replace(plain["one_call"], name="namespace", passed=passed, is_namespaced=True))
    return [replace(probe, name=f"{shape.client}/{probe.name}", shape=shape) for probe in own]


def _tool(name: str, description: str, parameters: Json | None = None) -> Json:
    schema = {"type": "object", "properties": parameters or {}, "required": list(parameters or ())}
    return {"name": name, "description": description, "parameters": schema}


def _sample(table: Json, marker: str) -> Sample:
    """A prompt can quote one argument of its call as `{name}`, or all of them as `{arguments}`."""
    arguments: Json = next(iter(table.get("calls", ())), {})
    prompt = table["prompt"].format(marker="{marker}", arguments=json.dumps(arguments), **arguments)
    filled = map_strings(table | {"prompt": prompt}, lambda text: text.replace("{marker}", marker))
    return Sample(**filled | {"calls": tuple(filled.get("calls", ()))})
