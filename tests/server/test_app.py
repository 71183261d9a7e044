import json
import socket

import anyio
import pytest
from mcp import Client, MCPError

from roofline_mcp.demo.scripted_model import MODEL_FOLDER
from roofline_mcp.server.app import make_server
from tests.support.stand_in import stand_in

pytestmark = pytest.mark.anyio
in_both_eras = pytest.mark.parametrize("mode", ["auto", "legacy"])


@pytest.mark.parametrize(("mode", "revision"), [("auto", "2026-07-28"), ("legacy", "2025-11-25")])
async def test_both_protocol_eras_are_spoken(caller, mode, revision):
    async with Client(make_server(caller), mode=mode) as client:
        result = await client.call_tool("detect_family", {"model": str(MODEL_FOLDER)})
        assert client.protocol_version == revision
    assert result.structured_content["call_format"] == "hermes"


async def test_without_a_manager_every_listed_tool_only_reads(caller):
    async with Client(make_server(caller)) as client:
        tools = (await client.list_tools()).tools
        refusal = await client.call_tool("restart_backend", {"plan_id": "plan-0123456789ab"})
    assert {tool.name: tool.annotations.read_only_hint for tool in tools} == {
        "diagnose_backend": True,
        "detect_family": True,
        "check_template": True,
        "recommend_parsers": True,
        "render_launch_flags": True,
        "run_smoke": True,
        "explain_failure": True,
        "diagnose_session": True,
        "render_client_config": True,
    }
    assert refusal.is_error
    assert "nothing was changed" in refusal.content[0].text


async def test_the_text_form_stands_alone(caller):
    async with Client(make_server(caller)) as client:
        with stand_in("qwen3_coder") as backend:
            result = await client.call_tool("diagnose_backend", {"url": backend.url})
    text, fields = result.content[0].text, result.structured_content
    finding = fields["findings"][0]
    for needed in (fields["summary"], fields["next_step"], fields["report_id"], finding["cause"], finding["fix"]):
        assert needed in text
    assert max(len(text.encode()), len(json.dumps(fields))) < 8000


@pytest.mark.parametrize(
    ("tool", "arguments", "advice"),
    [
        ("run_smoke", {"dept": "full"}, "run_smoke has no argument `dept`. Did you mean `depth`?"),
        ("run_smoke", {"depth": "ful"}, "`depth` cannot be `ful`. Did you mean `full`?"),
        ("detect_family", {}, "detect_family needs `model`. Call it again with that argument."),
    ],
)
async def test_a_wrong_call_is_told_how_to_call_again(caller, tool, arguments, advice):
    async with Client(make_server(caller)) as client:
        result = await client.call_tool(tool, arguments)
    assert (result.is_error, result.content[0].text) == (True, advice)


@in_both_eras
async def test_an_unknown_tool_is_a_protocol_error_with_the_nearest_name(caller, mode):
    async with Client(make_server(caller), mode=mode) as client:
        with pytest.raises(MCPError, match="Did you mean `diagnose_backend`") as refusal:
            await client.call_tool("diagnose_backends", {})
    assert refusal.value.code == -32602


@in_both_eras
async def test_progress_rises_throughout_a_call(caller, mode):
    steps = []

    async def note(done, total, message):
        steps.append(done)

    async with Client(make_server(caller), mode=mode) as client:
        with stand_in("qwen3_coder") as backend:
            await client.call_tool("diagnose_backend", {"url": backend.url}, progress_callback=note)
    assert len(steps) > 1
    assert steps == sorted(set(steps))


@in_both_eras
async def test_cancelling_a_call_closes_its_connection(caller, mode):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        silent.settimeout(30)
        async with Client(make_server(caller), mode=mode) as client:
            async with anyio.create_task_group() as call:
                call.start_soon(client.call_tool, "run_smoke", {"url": f"127.0.0.1:{silent.getsockname()[1]}"})
                connection, _ = await anyio.to_thread.run_sync(silent.accept)
                connection.settimeout(5)
                with connection.makefile("rb") as incoming:
                    assert await anyio.to_thread.run_sync(incoming.readline)
                call.cancel_scope.cancel()
            # This times out unless the other end is closed.
            with connection, connection.makefile("rb") as incoming:
                await anyio.to_thread.run_sync(incoming.read)


async def test_every_listed_resource_can_be_read(caller):
    async with Client(make_server(caller)) as client:
        uris = [str(resource.uri) for resource in (await client.list_resources()).resources]
        pages = {uri: (await client.read_resource(uri)).contents[0].text for uri in uris}
    assert "qwen3_coder" in pages["roofline://parsers"]
    assert "--jinja" in pages["roofline://parsers/llamacpp"]
    assert "ANTHROPIC_BASE_URL" in pages["roofline://clients/claude-code"]
    assert "tool_parser_wrong" in pages["roofline://causes"]
    assert all(page.startswith("# ") for page in pages.values())


async def test_a_report_is_a_resource(caller):
    async with Client(make_server(caller)) as client:
        with stand_in("qwen3_coder") as backend:
            report_id = (await client.call_tool("run_smoke", {"url": backend.url})).structured_content["report_id"]
        report = await client.read_resource(f"roofline://reports/{report_id}")
    assert json.loads(report.contents[0].text)["verdict"] == "fail"


@pytest.mark.parametrize(
    ("uri", "advice"), [("roofline://parsers/vlm", "Did you mean `vllm`"), ("roofline://reports/latest", "latest")]
)
async def test_a_missing_page_is_named(caller, uri, advice):
    async with Client(make_server(caller)) as client:
        with pytest.raises(MCPError, match=advice):
            await client.read_resource(uri)


async def test_the_prompts_carry_their_arguments(caller):
    async with Client(make_server(caller)) as client:
        set_up = await client.get_prompt("set_up_backend", {"model": "Qwen/Qwen3-8B"})
        fix = await client.get_prompt("fix_tool_calls", {"url": "gpu1:8000"})
    assert "Qwen/Qwen3-8B" in set_up.messages[0].content.text
    assert "gpu1:8000" in fix.messages[0].content.text


async def test_a_prompts_unknown_argument_is_refused_with_the_nearest_name(caller):
    async with Client(make_server(caller)) as client:
        with pytest.raises(MCPError, match="Did you mean `url`"):
            await client.get_prompt("fix_tool_calls", {"urll": "gpu1:8000"})
