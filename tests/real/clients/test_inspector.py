import json

import pytest

from roofline_mcp.operations.tools import TOOLS
from tests.real.clients.desk import URL

CONFIG = f'[backends.coder]\nurl = "{URL}"\nmanager = "command"\nrestart_command = ["true"]\n'


@pytest.mark.parametrize("era", ["legacy", "modern"])
def test_the_strict_tool_listing_passes(desk, era):
    desk.write("~/.config/roofline-mcp/config.toml", CONFIG)

    listed = desk.run(
        ["mcp-inspector", "--cli", "roofline-mcp", "--method", "tools/list", "--strict", "--protocol-era", era]
    )

    assert (listed.status, listed.stderr) == (0, "")
    assert [tool["name"] for tool in json.loads(listed.stdout)["tools"]] == list(TOOLS)
