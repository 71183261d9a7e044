"""Whether a reading is exactly what the sample says."""

import json
from typing import Any

from roofline_mcp.json_values import parse_json
from roofline_mcp.models.conversation import Call
from roofline_mcp.models.samples import Sample
from roofline_mcp.proof.readers import Reading
from roofline_mcp.text import excerpt

_SHOWN = 70


def call_fault(sample: Sample, reading: Reading) -> str | None:
    """What is wrong with the calls, in words that follow the parser's name."""
    if reading.error:
        return f"raised `{excerpt(reading.error, 120)}`"
    if len(reading.calls) != len(sample.calls):
        given = {0: "no call", 1: "1 call"}.get(len(reading.calls), f"{len(reading.calls)} calls")
        return f"gave {given}, not {len(sample.calls) or 'none'}"
    faults = (_one_call_fault(call, *found) for call, found in zip(sample.calls, reading.calls, strict=True))
    return next(filter(None, faults), None)


def thinking_fault(sample: Sample, reading: Reading) -> str | None:
    """What is wrong with the split into thinking and reply. White space around either is not compared."""
    if reading.error:
        return call_fault(sample, reading)
    wanted, found = (sample.thinking or "").strip(), reading.thinking.strip()
    if found != wanted:
        return f"gave the thinking as {_shown(found)}" if found else "found no thinking"
    if wanted and wanted in reading.content:
        return "repeated the thinking in the answer"
    if sample.answer.strip() not in reading.content:
        return f"gave the answer as {_shown(reading.content)}"
    return None


def leftover(sample: Sample, reading: Reading) -> str:
    """Markup that reached the answer. A server may drop it as a special token, so it fails no check."""
    return reading.content.replace(sample.answer.strip(), "", 1).strip()


def _one_call_fault(call: Call, name: str, arguments: str) -> str | None:
    if name != call.name:
        return f"gave the name {_shown(name)}, not {_shown(call.name)}"
    if (found := parse_json(arguments)) is None:
        return f"gave arguments that are not JSON: {_shown(arguments)}"
    if not isinstance(found, dict):
        return f"gave arguments that are not an object: {_shown(found)}"
    for key, value in call.arguments.items():
        if key not in found:
            return f"lost the argument `{key}`"
        if not _same(value, found[key]):
            return f"gave `{key}` as {_shown(found[key])}, not {_shown(value)}"
    added = found.keys() - call.arguments.keys()
    return f"added the argument {_shown(min(added))}" if added else None


def _same(wanted: Any, found: Any) -> bool:
    """Python's `==` takes True for 1, and 3.0 for 3."""
    return json.dumps(wanted, sort_keys=True) == json.dumps(found, sort_keys=True)


def _shown(value: Any) -> str:
    return f"`{excerpt(json.dumps(value, ensure_ascii=False), _SHOWN)}`"
