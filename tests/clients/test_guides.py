import re
from pathlib import Path

import pytest

from roofline_mcp.catalog.clients import known_client, known_clients
from roofline_mcp.clients.guides import guide
from roofline_mcp.clients.setup import READ_ONLY_TOOLS, RESTART_TOOL, McpServer
from roofline_mcp.errors import BadInput
from roofline_mcp.operations.tools import TOOLS
from roofline_mcp.wire.reply import ROUTES

SECTIONS = ["Settings", "An engine on another host", "Thinking", "Try a real task", "What to trust"]


@pytest.mark.parametrize("client", known_clients())
def test_a_guide_is_filled_in_and_ends_with_a_task_and_a_note_on_trust(client):
    page = guide(client)

    headings = re.findall(r"^## (.*)", page, re.MULTILINE)

    assert [heading for heading in headings if heading in SECTIONS] == SECTIONS
    assert headings[-2:] == SECTIONS[-2:]
    assert "{{" not in page


@pytest.mark.parametrize("client", [name for name in known_clients() if known_client(name).package])
def test_every_setting_that_a_guide_explains_is_one_that_is_rendered(client):
    rendered, _, table = guide(client).partition("| Setting | Why |")

    explained = re.findall(r"`(\w+)`", " ".join(re.findall(r"^\|(.*?)\|", table, re.MULTILINE)))

    assert explained
    assert [name for name in explained if name not in rendered] == []


def test_the_limit_that_the_guides_spell_out_is_the_rendered_one():
    assert f"--timeout {McpServer().call_timeout_s * 1000} " in guide("qwen-code")
    assert f"{McpServer().call_timeout_s:,} s" in guide("openai")


def test_the_tools_that_run_unasked_are_the_read_only_ones():
    assert {name: tool.read_only for name, tool in TOOLS.items()} == {
        **dict.fromkeys(READ_ONLY_TOOLS, True),
        RESTART_TOOL: False,
    }


def test_a_misspelt_client_is_met_with_the_nearest_name():
    with pytest.raises(BadInput, match="Did you mean `claude-code`"):
        guide("claude")


@pytest.mark.parametrize(
    "client", [client for client in known_clients().values() if client.package], ids=lambda client: client.name
)
def test_the_manual_gives_each_clients_release_route_and_window(client):
    row = f"| `{client.name}` | {client.version} | `{ROUTES[client.api]}` | {client.least_context_tokens:,} |"

    assert row in (Path(__file__).parents[2] / "docs" / "clients.md").read_text()
