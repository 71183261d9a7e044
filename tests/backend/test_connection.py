from dataclasses import replace

import pytest

from roofline_mcp.backend.connection import detect_model
from roofline_mcp.errors import Refused
from roofline_mcp.operations.dispatch import call_tool
from roofline_mcp.operations.tools import TOOLS
from roofline_mcp.wire.client import Http
from tests.support.harness import gateway
from tests.support.transports import InMemory

pytestmark = pytest.mark.anyio


async def test_an_address_outside_the_allowlist_is_refused(caller):
    with pytest.raises(Refused):
        await detect_model(caller, "http://models.invalid:8000")


@pytest.mark.parametrize(
    "tool",
    ["diagnose_backend", "run_smoke", "explain_failure", "detect_family", "recommend_parsers", "render_client_config"],
)
async def test_every_tool_reaches_a_server_through_the_caller(caller, tool):
    url, opened = "http://127.0.0.1:1", []

    def connect(endpoint):
        opened.append(endpoint.url)
        return Http(endpoint, InMemory(gateway()))

    properties = TOOLS[tool].schema["inputSchema"]["properties"]
    arguments = {"url": url} if "url" in properties else {"model": url}
    arguments |= {"client": "codex"} if tool == "render_client_config" else {}
    reply = await call_tool(tool, arguments, replace(caller, connect=connect))
    assert (reply.exit_code, opened) == (0, [url])
