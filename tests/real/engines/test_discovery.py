"""What is learnt of a running engine before any probe: that it runs, how it was launched, and its model."""

import pytest

from tests.real.engines.agent import agent_beside, outcome
from tests.support.stdio import ToolRefused


def test_the_format_of_the_model_is_detected_from_each_live_server(healthy):
    with agent_beside() as agent:
        detected = agent.call("detect_family", model=healthy.url)
    assert (detected["call_format"], detected["template_shows_tools"]) == ("hermes", True)


def test_the_one_running_engine_is_found_with_its_launch_flags(vllm_with_wrong_parser):
    with agent_beside(vllm_with_wrong_parser) as agent:
        result = agent.call("diagnose_backend")
    assert outcome(result) == ("fail", "tool_parser_wrong")
    assert result["backend"]["url"] == vllm_with_wrong_parser.url
    assert result["backend"]["tool_parser_in_use"] == "qwen3_coder"


def test_several_engines_are_each_listed_once_without_their_workers(llama_server, ollama, vllm, sglang):
    engines = {"llamacpp": llama_server, "ollama": ollama, "vllm": vllm, "sglang": sglang}
    with agent_beside(*engines.values()) as agent, pytest.raises(ToolRefused) as refused:
        agent.call("diagnose_backend")
    listing = str(refused.value)
    assert listing.count("(pid ") == len(engines)
    for name, engine in engines.items():
        assert f"{name} at {engine.url} (pid {engine.pid}," in listing
