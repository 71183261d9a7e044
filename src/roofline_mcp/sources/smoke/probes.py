"""The probes in resources/smoke, and which of them a run sends."""

import functools
import json
import re
from collections.abc import Sequence
from dataclasses import replace

from roofline_mcp.catalog.clients import Shape, known_client, known_clients
from roofline_mcp.catalog.formats import call_format
from roofline_mcp.catalog.location import read_resource
from roofline_mcp.errors import BadInput
from roofline_mcp.json_values import Json, map_strings
from roofline_mcp.recording.turn import Depth, Probe, Sample
from roofline_mcp.text import did_you_mean, excerpt
from roofline_mcp.vocabulary import Api

_COMMON_MARKERS = {"{marker}": "<tool_call>", "{end_marker}": "</tool_call>"}
# Wider than the proof's `closing_marker`, which passes over tags such as `</｜DSML｜tool_calls>`.
_LAST_TAG = re.compile(r"<[^<>\n{}]+>(?=\s*$)")
_OTHER_APIS: tuple[Api, ...] = ("messages", "responses")
_ON_OTHER_APIS = ("one_call", "round_trip", "long_string")


@functools.cache
def probes(format_id: str | None = None) -> dict[str, Probe]:
    """Every plain chat probe, with the markers of the model's call format where one quotes them."""
    markers = _markers(format_id)
    tools = {name: _tool(name, **table) for name, table in read_resource("smoke/tools").items()}
    found: dict[str, Probe] = {}
    for name, entry in read_resource("smoke/probes").items():
        table = dict(entry)
        if "like" in table:
            found[name] = replace(found[table.pop("like")], name=name, **table)
            continue
        table["marker"] = markers["{marker}"] if "{marker}" in str(table["samples"]) else None
        table["samples"] = tuple(_sample(sample, markers) for sample in table["samples"])
        table["tools"] = tuple(tools[tool] for tool in table.get("tools", ()))
        found[name] = Probe(name, **table)
    return found


def probes_for(depth: Depth, client: str | None, format_id: str | None = None) -> list[Probe]:
    plain = probes(format_id)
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


def named_probes(names: Sequence[str], client: str | None, format_id: str | None = None) -> list[Probe]:
    """The probes of these checks, whatever their depth. With a client, a plain name means its own form too.

    Raises:
        BadInput: there is no such check.
    """
    known = {probe.name: probe for probe in probes_for("full", client, format_id)}
    wanted = set()
    for name in names:
        meant = {name, f"{client}/{name}"} & known.keys()
        owner = name.partition("/")[0]
        if not meant and owner in known_clients() and owner != client:
            raise BadInput(f"`{excerpt(name, 60)}` is a check for one client.", f"Give `{owner}` as `client` too.")
        if not meant:
            raise BadInput(f"There is no check `{excerpt(name, 60)}` to run.", did_you_mean(name, known))
        wanted |= meant
    return [probe for name, probe in known.items() if name in wanted]


def _client_probes(plain: dict[str, Probe], shape: Shape) -> list[Probe]:
    schemas = replace(plain["one_call"], name="schemas", other_tools=shape.tool_count - 1)
    budget = f" with `{shape.budget_field}` {shape.max_tokens:,}" if shape.max_tokens else ""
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


def _markers(format_id: str | None) -> dict[str, str]:
    """What opens a call and what ends one. A format that has no such marker gets the commonest."""
    known = call_format(format_id) if format_id else None
    if known is None or known.bare:
        return _COMMON_MARKERS
    last_tag = _LAST_TAG.search(known.write.call + known.write.after) if known.write else None
    return _COMMON_MARKERS | {"{marker}": known.marker} | ({"{end_marker}": last_tag[0]} if last_tag else {})


def _tool(name: str, description: str, parameters: Json | None = None) -> Json:
    schema = {"type": "object", "properties": parameters or {}, "required": list(parameters or ())}
    return {"name": name, "description": description, "parameters": schema}


def _sample(table: Json, markers: dict[str, str]) -> Sample:
    """A prompt can quote one argument of its call as `{name}`, or all of them as `{arguments}`."""

    def with_markers(text: str) -> str:
        return functools.reduce(lambda filled, pair: filled.replace(*pair), markers.items(), text)

    fields = dict(table)
    lines = fields.pop("lines", 0)
    calls = [json.loads(call) if isinstance(call, str) else call for call in fields.get("calls", ())]
    calls = map_strings(calls, lambda text: with_markers(_numbered(text, lines)))
    arguments: Json = next(iter(calls), {})
    quotable = fields | arguments | {"marker": markers["{marker}"], "arguments": json.dumps(arguments)}
    fields.update(prompt=fields["prompt"].format_map(quotable), calls=tuple(calls))
    return Sample(**fields)


def _numbered(text: str, lines: int) -> str:
    """A text with `{n}` in it stands for that many lines, each with its number."""
    return "\n".join(text.replace("{n}", str(n + 1)) for n in range(lines)) if "{n}" in text else text
