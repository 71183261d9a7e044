"""A structured result as text, for the clients that show a model nothing else."""

import shlex
from collections.abc import Iterator
from typing import Any

from roofline_mcp.text import printable


def plain_text(fields: dict[str, Any]) -> str:
    details = {name: value for name, value in fields.items() if name not in ("summary", "next_step")}
    return printable("\n".join([fields["summary"], *field_lines(details), f"Next step: {fields['next_step']}"]))


def field_lines(fields: dict[str, Any]) -> Iterator[str]:
    """Each value under its name. Lines inside a value are indented, so none can pose as a field."""
    for name, value in fields.items():
        if value in ([], {}, "") or (value is None and not name.endswith("_parser")):
            continue
        if name == "flags":
            yield f"flags: {shlex.join(value)}"
        elif isinstance(value, dict | list) or "\n" in str(value):
            yield f"{name}:"
            yield from (f"  {line}" for line in _value_lines(value))
        else:
            yield f"{name}: {scalar(value)}"


def scalar(value: Any) -> str:
    if value is None:
        return "(unset)"
    return str(value).lower() if isinstance(value, bool) else str(value)


def _value_lines(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        yield from field_lines(value)
    elif isinstance(value, list):
        for item in value:
            for number, line in enumerate(_value_lines(item)):
                yield f"  {line}" if number else f"- {line}"
    else:
        yield from (line.removesuffix("\r") for line in scalar(value).rstrip("\n").split("\n"))
