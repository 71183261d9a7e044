"""A program written against a release keeps working: the interface is only ever added to."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.released.interface import snapshot

SNAPSHOTS = sorted((Path(__file__).parent / "data").glob("*/interface.json"))


def losses(released, current, path=""):
    """What a caller could rely on in `released`, and cannot in `current`."""
    if path.endswith("inputSchema/required"):
        return [f"{path} now has {name}" for name in current if name not in released]
    if isinstance(released, list) and path.endswith(("/enum", "/required")):
        return [f"{path} lacks {name}" for name in released if name not in current]
    if path.endswith("/anyOf") and len(released) == len(current):
        return [loss for pair in zip(released, current, strict=True) for loss in losses(*pair, f"{path}/one")]
    if path.endswith("/required") and current is False:
        return []
    if not (isinstance(released, dict) and isinstance(current, dict)):
        return [] if released == current else [f"{path} has changed"]
    if path.endswith("inputSchema"):
        released, current = ({"required": [], **schema} for schema in (released, current))
    found = []
    for name in released.keys() - {"description"}:
        found += losses(released[name], current[name], f"{path}/{name}") if name in current else [f"{path}/{name}"]
    added = [current[name] for name in current.keys() - released.keys()]
    return found + [f"{path} needs more" for each in added if isinstance(each, dict) and each.get("required") is True]


@pytest.mark.parametrize("released", SNAPSHOTS, ids=lambda path: path.parent.name)
def test_tools_resources_prompts_and_options_are_all_still_there(released, tmp_path):
    assert losses(json.loads(released.read_text()), snapshot(tmp_path)) == []


@pytest.mark.parametrize(
    ("released", "current"),
    [
        ({"tools": {"one": {}}}, {"tools": {}}),
        ({"a": {"enum": ["x", "y"]}}, {"a": {"enum": ["x"]}}),
        ({"a": {"anyOf": [{"enum": ["x", "y"]}]}}, {"a": {"anyOf": [{"enum": ["x"]}]}}),
        ({"a": {"type": "string"}}, {"a": {"type": "integer"}}),
        ({"inputSchema": {}}, {"inputSchema": {"required": ["model"]}}),
        ({"smoke": {}}, {"smoke": {"--new": {"required": True}}}),
    ],
)
def test_a_break_is_noticed(released, current):
    assert losses(released, current)


@pytest.mark.parametrize(
    "code",
    [
        "from roofline_mcp.operations.dispatch import call_tool",
        "from roofline_mcp.operations.base import Caller",
        # A server that runs through an upgrade starts these two by name.
        "import roofline_mcp.restart.detach",
        "from roofline_mcp.operations.restart_job import main",
        "from roofline_mcp.maintenance import main",
        "from roofline_mcp.operations.schemas import tool_schema",
        "import runpy; runpy.run_module('roofline_mcp.catalog.causes', run_name='__main__')",
    ],
)
def test_what_is_named_from_outside_has_not_moved(code):
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr == ""
