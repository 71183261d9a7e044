"""llama.cpp 1.0, started as `llama serve`."""

import shutil

import pytest

from roofline_mcp.catalog.traits import client_traits
from tests.real.engines.agent import HEALTHY, agent_beside, diagnose, outcome, shown, smoke
from tests.real.engines.lab import ONE_SLOT
from tests.real.engines.model import DROP_TOOL_RESULTS, edited_template
from tests.real.engines.process import client_of

pytestmark = pytest.mark.slow
SWITCHED = (
    "{% for message in messages %}{{ message.role }}: {{ message.content }}\n{% endfor %}"
    "{% if add_generation_prompt %}assistant: <think>{{ '' if enable_thinking else '\\n\\n</think>' }}{% endif %}"
)


def test_a_healthy_one_is_found_by_its_process_and_passes(lab):
    with lab.current_llama(*ONE_SLOT, "--alias", "coder,chat") as server, agent_beside(server) as agent:
        result = shown(agent.call("diagnose_backend"))
    assert outcome(result) == HEALTHY


def test_a_fault_in_its_standing_config_is_mended_by_a_flag(lab):
    config = lab.folder / ".config" / "llama.cpp" / "config.ini"
    config.parent.mkdir(parents=True)
    config.write_text("[*]\nskip-chat-parsing = true\n")
    try:
        with lab.current_llama(*ONE_SLOT) as server:
            result = diagnose(server)
        assert outcome(result) == ("fail", "tool_parser_missing")
        assert "--no-skip-chat-parsing" in result["command"]
        with lab.current_llama(*ONE_SLOT, *result["flags"]) as server:
            assert outcome(smoke(server, only="one_call")) == HEALTHY
    finally:
        shutil.rmtree(config.parent)


def test_a_template_that_drops_tool_results(lab, tmp_path):
    with lab.current_llama(*ONE_SLOT, "--chat-template-file", edited_template(tmp_path, *DROP_TOOL_RESULTS)) as server:
        assert outcome(diagnose(server)) == ("fail", "history_misrendered")


def test_a_responses_request_can_switch_thinking_off(lab, tmp_path):
    (tmp_path / "switched.jinja").write_text(SWITCHED)
    request, off = {"input": "Hi", "max_output_tokens": 1}, client_traits("llamacpp", "1.0").thinking_off["responses"]
    flags = ("--chat-template-file", str(tmp_path / "switched.jinja"))
    with lab.current_llama(*ONE_SLOT, *flags) as server, client_of(server.url) as client:
        thinking, not_thinking = (client.post("/v1/responses", json=each).json() for each in (request, request | off))
    # The template closes the thinking at once where that is off.
    assert not_thinking["usage"]["input_tokens"] > thinking["usage"]["input_tokens"]
