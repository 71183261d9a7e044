"""Each real client, with exactly the settings that we render."""

import json
import re
import shlex

import pytest

from roofline_mcp.catalog.clients import known_client
from roofline_mcp.clients.setup import READ_ONLY_TOOLS
from tests.real.clients.desk import HEADLESS, MODEL, URL
from tests.support.thinking_model import thinking_model

each_client = pytest.mark.parametrize("client", HEADLESS)
DIAGNOSE = ("diagnose_backend", {})
PASSED = re.compile(r'verdict"?: ?"?pass')
KEY = "dummy-key-for-tests"


@each_client
def test_the_client_loads_the_server_and_hands_a_diagnosis_to_the_model(desk, client):
    desk.env["INFER_URL"], desk.env["INFER_API_KEY"] = URL, KEY
    desk.start_backend("--max-model-len", "100000", key=KEY)
    rendered = desk.set_up(client)
    del desk.env["INFER_URL"]

    [result] = desk.play(client, DIAGNOSE)

    assert PASSED.search(result), result
    assert rendered["warnings"] == []
    assert KEY not in json.dumps(rendered)
    offered = " ".join(desk.log("turns")[0]["offered"])
    # OpenClaw offers only a way to search for them.
    assert [
        tool for tool in (["tool_search"] if client == "openclaw" else READ_ONLY_TOOLS) if tool not in offered
    ] == []
    first = desk.client_requests()[0]
    assert first["model"] == MODEL
    assert first.get("max_tokens") == (None if client == "codex" else 25_000)


@each_client
def test_an_odd_model_name_and_the_thinking_switch_reach_the_backend(desk, client):
    name = """it's "a" $HOME ${HOME} $(id) {env:HOME} \\n #é"""
    desk.start_backend("--served-model-name", name, folder=thinking_model(desk.folder / "model"))
    desk.set_up(client, "--no-thinking")

    desk.play(client)

    request = desk.client_requests()[-1]
    assert request["model"] == name
    if client == "codex":
        assert request["reasoning"]["effort"] == "none"
    else:
        assert request["chat_template_kwargs"] == {"enable_thinking": False}
    if client == "claude-code":
        assert request["thinking"] == {"type": "disabled"}


def test_claude_code_asks_before_acting_and_sends_no_changing_first_line(desk):
    desk.start_backend()
    desk.set_up("claude-code")

    events = desk.shell("claude -p 'Play the script.' --output-format stream-json --verbose").stdout

    assert re.search(r'"permissionMode":"(default|manual)"', events)
    assert "x-anthropic-billing-header" not in json.dumps(desk.client_requests())


@pytest.mark.parametrize("is_set", [False, True])
def test_the_variable_that_we_advise_stops_claude_codes_late_system_messages(desk, is_set):
    desk.start_backend()
    desk.set_up("claude-code")
    if is_set:
        name, value = re.search(r"`(\w+)=(.*?)`", known_client("claude-code").avoids["system_after_user"]).groups()
        desk.env[name] = value

    [result] = desk.play("claude-code", DIAGNOSE)

    assert PASSED.search(result), result
    roles = {message["role"] for request in desk.client_requests() for message in request["messages"]}
    assert ("system" in roles) != is_set


@pytest.mark.usefixtures("with_litellm")
def test_clients_whose_route_is_missing_work_through_the_rendered_proxy(desk):
    desk.start_backend(routes=["/v1/chat/completions"])
    desk.env["LITELLM_MASTER_KEY"] = "sk-" + "0123abcd" * 8
    rendered = desk.set_up("codex")
    assert "a proxy is needed" in rendered["warnings"][0]
    desk.start(shlex.split(re.search(r"`(litellm --.*?)`", rendered["next_step"])[1]), 4000)

    for client in ("codex", "claude-code"):
        desk.set_up(client)
        [result] = desk.play(client, DIAGNOSE)
        assert PASSED.search(result), result


@pytest.mark.slow
@each_client
def test_the_client_waits_for_a_server_that_starts_slowly(desk, client):
    desk.start_backend()
    rendered = desk.set_up(client)
    program = desk.shell("command -v roofline-mcp").stdout.strip()
    # pi waits 10 s, and has no setting for that.
    delay_s = 3 if client == "pi" else 12
    slow = desk.write("~/bin/slow", f'#!/bin/sh\nsleep {delay_s}\nexec {shlex.quote(program)} "$@"\n')
    slow.chmod(0o755)
    desk.apply(_replaced(rendered, program, str(slow)))

    [result] = desk.play(client, DIAGNOSE)

    assert PASSED.search(result), result


@pytest.mark.slow
@each_client
def test_the_rendered_call_limit_is_the_one_that_the_client_obeys(desk, client):
    desk.start_backend()
    rendered = desk.set_up(client)
    desk.apply(_replaced(rendered, *(("3000", "8") if client in ("codex", "pi") else ("3000000", "8000"))))
    desk.script(listing_takes_s=18)

    [result] = desk.play(client, ("render_client_config", {"client": client}))

    assert "timed out" in result


@pytest.mark.slow
@each_client
def test_the_first_request_is_about_as_large_as_the_guide_says(desk, client):
    desk.start_backend()
    desk.set_up(client)

    desk.play(client)

    # The Granite 4 tokenizer made a token of every 4.3 to 4.9 bytes of these requests.
    estimate = max(len(json.dumps(request)) for request in desk.client_requests()) / 4.6
    assert estimate == pytest.approx(known_client(client).first_request_tokens, rel=0.2)


def _replaced(rendered, old, new):
    text = json.dumps(rendered)
    assert old in text
    return json.loads(text.replace(old, new))
