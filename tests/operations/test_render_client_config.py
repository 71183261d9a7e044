import json
import shlex
import socket
import tomllib
from dataclasses import replace
from pathlib import Path

import pytest

from roofline_mcp.catalog.clients import known_clients
from roofline_mcp.clients.setup import this_server
from roofline_mcp.config import Backend, Config
from roofline_mcp.demo.backend import Rejected
from roofline_mcp.errors import BadInput, Refused, Unreachable
from roofline_mcp.operations.dispatch import call_tool
from roofline_mcp.policy import Policy
from roofline_mcp.server.plain_text import plain_text
from tests.support.stand_in import stand_in
from tests.support.stdio import StdioServer, run_cli

pytestmark = pytest.mark.anyio
KEY = "a-key-that-must-not-show"


def answer_with(status):
    def route(request):
        raise Rejected(status, "No.")

    return route


@pytest.fixture
def server():
    with stand_in("hermes", "--max-model-len", "100000") as started:
        started.routes |= dict.fromkeys(["/v1/messages", "/v1/responses"], answer_with(400))
        yield started


@pytest.fixture
def closed_url():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


async def render(caller, client, **arguments):
    return (await call_tool("render_client_config", {"client": client, **arguments}, caller)).fields


def file(result, path):
    [content] = [file["content"] for file in result["files"] if file["path"] == path]
    return tomllib.loads(content) if path.endswith(".toml") else json.loads(content)


def with_backend(caller, url, **fields):
    config = Config(Path("/etc/roofline.toml"), backends={"coder": Backend("coder", url, **fields)})
    return replace(caller, config=config, policy=Policy.from_config(config))


async def test_claude_code_gets_the_root_address_every_model_variable_and_the_budgets(caller, server):
    result = await render(caller, "claude-code", url=f"{server.url}/v1/chat/completions")

    env = result["env"]
    assert env["ANTHROPIC_BASE_URL"] == server.url
    assert {env[f"ANTHROPIC_DEFAULT_{size}_MODEL"] for size in ("OPUS", "SONNET", "HAIKU")} == {"stand-in"}
    assert (env["CLAUDE_CODE_MAX_CONTEXT_TOKENS"], env["CLAUDE_CODE_MAX_OUTPUT_TOKENS"]) == ("100000", "25000")
    assert result["warnings"] == []
    assert "does not think" in result["thinking"]


@pytest.mark.parametrize("client", ["qwen-code", "codex", "opencode", "openclaw", "pi", "openai"])
async def test_the_other_clients_get_the_address_with_v1(caller, server, client):
    assert f'{server.url}/v1"' in json.dumps(await render(caller, client, url=server.url)).replace('\\"', '"')


@pytest.mark.parametrize("client", known_clients())
async def test_a_key_is_named_and_never_shown(caller, server, client, monkeypatch):
    monkeypatch.setenv("CODER_KEY", KEY)

    result = await render(with_backend(caller, server.url, api_key_env="CODER_KEY"), client)

    settings = json.dumps([result["env"], result["files"]])
    assert "CODER_KEY" in settings
    assert KEY not in settings
    assert "<redacted>" not in settings


async def test_a_route_that_wants_a_key_gets_a_variable_for_it(caller, server):
    server.routes["/v1/messages"] = answer_with(401)

    result = await render(caller, "claude-code", url=server.url)

    assert result["env"]["ANTHROPIC_AUTH_TOKEN"] == "$INFER_API_KEY"
    assert "wants a key" in result["warnings"][0]


async def test_a_missing_route_sends_the_client_through_a_proxy(caller, server):
    del server.routes["/v1/messages"]

    result = await render(caller, "claude-code", url=server.url)

    assert result["env"]["ANTHROPIC_BASE_URL"] == "http://127.0.0.1:4000"
    assert f'api_base: "{server.url}/v1"' in result["files"][-1]["content"]
    assert "litellm --config litellm.yaml" in result["next_step"]


@pytest.mark.parametrize(("approval", "mode"), [("ask", "prompt"), ("standing", "approve")])
async def test_the_restart_is_gated_unless_approval_stands_and_calls_outlast_it(caller, server, approval, mode):
    caller = with_backend(caller, server.url, manager="systemd", approval=approval, ready_timeout_s=2000)

    entry = file(await render(caller, "codex"), "~/.codex/config.toml")["mcp_servers"]["roofline"]

    assert entry["tools"]["restart_backend"]["approval_mode"] == mode
    assert entry["tool_timeout_sec"] > 2 * 2000
    assert entry["args"][-2:] == ["--config", "/etc/roofline.toml"]


async def test_the_rendered_command_starts_a_server_that_finds_the_backend(caller, server):
    entry = file(await render(caller, "openai", url=server.url), "mcp.json")["mcpServers"]["roofline"]

    with StdioServer(*entry["args"], program=[entry["command"]], env=entry["env"]) as started:
        assert started.call("render_client_config", client="openai")["env"]["OPENAI_MODEL"] == "stand-in"


def test_a_remote_address_that_the_config_lacks_is_allowed_by_option():
    assert this_server(Config(), "http://gpu1:8000/llm", None, None).argv[-2:] == ("--allow-url", "http://gpu1:8000")


async def test_over_ssh_the_remote_shell_gets_the_same_command(caller, server):
    caller = replace(caller, config=Config(Path("/etc/my config.toml")))

    result = await render(caller, "openai", url=server.url, ssh="me@gpu1")

    entry = file(result, "mcp.json")["mcpServers"]["roofline"]
    remote = shlex.split(entry["args"][-1])
    assert (entry["command"], entry["args"][-2]) == ("ssh", "me@gpu1")
    assert (remote[:2], remote[-1]) == (["env", f"INFER_URL={server.url}"], "/etc/my config.toml")
    assert "ssh -N -L" in result["next_step"]


@pytest.mark.parametrize("destination", ["-oProxyCommand=x", "gpu1; id", "a b", "gpu1\n"])
async def test_an_ssh_destination_cannot_carry_an_option_or_a_command(caller, server, destination):
    with pytest.raises(BadInput, match="not an ssh destination"):
        await render(caller, "codex", url=server.url, ssh=destination)


@pytest.mark.parametrize("name", ["a\x1b[2Jb", "a\x00b", "\ud800", "é" * 151])
async def test_a_name_that_cannot_be_pasted_is_refused(caller, server, name):
    server.name = name

    with pytest.raises(BadInput, match="plain name"):
        await render(caller, "claude-code", url=server.url)


@pytest.mark.parametrize("client", known_clients())
async def test_the_largest_result_stays_under_8_kb(caller, server, client):
    server.name = "m" * 300

    result = await render(caller, client, url=server.url, proxy=True, ssh="h" * 128, context=100, thinking=False)

    assert max(len(json.dumps(result)), len(plain_text(result))) < 8000


async def test_a_server_that_is_down_gives_settings_only_when_the_model_is_named(caller, closed_url):
    with pytest.raises(Unreachable, match="Or give `model`"):
        await render(caller, "openai", url=closed_url)

    result = await render(caller, "openai", url=closed_url, model="coder", context=50_000)

    assert result["env"]["OPENAI_MODEL"] == "coder"
    assert [warning.endswith("unchecked.") for warning in result["warnings"]] == [True]


async def test_an_address_outside_the_allowlist_is_refused(caller):
    with pytest.raises(Refused):
        await render(caller, "openai", url="http://elsewhere.invalid:8000", model="coder")


def test_the_command_line_prints_settings_and_writes_nothing(server, tmp_path):
    printed = run_cli("client", "claude-code", "--url", server.url, cwd=tmp_path, env={"HOME": str(tmp_path)})

    assert printed.returncode == 0
    assert f"export ANTHROPIC_BASE_URL={server.url}\n" in printed.stdout
    assert list(tmp_path.iterdir()) == []
