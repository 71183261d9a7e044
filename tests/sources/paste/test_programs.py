import pytest

from roofline_mcp.sources.paste.hints import Hints, read_stack


@pytest.mark.parametrize(
    ("hints", "text", "engine", "other"),
    [
        (Hints(engine="LM-Studio"), "It works on vLLM.", "lmstudio", None),
        (Hints(engine="Kobold.cpp"), "It works on vLLM.", None, "KoboldCpp"),
        (Hints(engine="LM Studio (llama.cpp runtime)"), "", "lmstudio", None),
        (Hints(), "LM Studio fails, unlike Ollama.", "lmstudio", None),
        (Hints(), "LMDeploy takes `--tool-call-parser`, as vLLM does.", "lmdeploy", None),
        (Hints(engine="vllm-mlx"), "", None, "vllm-mlx"),
        (Hints(engine="llama-cpp-python 0.3.2"), "", None, "llama-cpp-python"),
        (Hints(engine="vllm-ascend"), "", "vllm", None),
        (Hints(engine="`Foo` {tool:x} 1.2"), "vLLM", None, "Foo tool x"),
        (Hints(engine="unknown"), "SGLang fails.", "sglang", None),
        (Hints(engine="litellm"), "", None, None),
        (Hints(command="trtllm-serve m --tool_parser auto"), "", "tensorrt-llm", None),
        (Hints(), "KoboldCpp fails, unlike llama.cpp.", None, "KoboldCpp"),
        (Hints(), "Ollama fails, unlike LM Studio.", "ollama", None),
        (Hints(), "torch._dynamo.exc.Unsupported", None, None),
    ],
)
def test_an_engine_that_is_none_of_ours_is_known_as_such(hints, text, engine, other):
    stack = read_stack(hints, text)
    assert (stack.engine, stack.other_engine) == (engine, other)


@pytest.mark.parametrize(
    ("typed", "text", "client", "other", "version"),
    [
        ("continue", "", "agent", "Continue", None),
        ("pi", "pi 0.70.2 hangs, unlike OpenCode.", "pi", None, "0.70.2"),
        (None, "Since pi 1.5.0 it hangs.", "pi", None, "1.5.0"),
        (None, "On a Raspberry Pi 5.1.2, pi is 3.14.", None, None, None),
        ("page-assist 1.5.3", "", None, "Page Assist", "1.5.3"),
        ("newthing", "", "agent", "newthing", None),
        ("openai-python", "", None, "openai-python", None),
        ("curl", "", None, None, None),
        ("litellm", "", None, None, None),
        (None, "Claude Code v2.1.40 stops.", "claude-code", None, "2.1.40"),
        (None, "I cannot continue, and pi is wrong.", None, None, None),
    ],
)
def test_a_client_without_a_file_is_still_a_client(typed, text, client, other, version):
    stack = read_stack(Hints(client=typed), text)
    assert (stack.client, stack.other_client, stack.client_version) == (client, other, version)


@pytest.mark.parametrize(
    ("text", "version"),
    [
        ("vLLM 0.19.0 was fine and vLLM 0.20.1 is not.", "0.20.1"),
        ("vLLM API server version 0.20.1 with flashinfer 0.60.2", "0.20.1"),
        ("vLLM with xgrammar 0.1.25 at 10.0.0.7", None),
    ],
)
def test_the_engines_release_is_the_newest_that_is_its_own(text, version):
    assert read_stack(Hints(), text).engine_version == version


def test_an_agents_own_gateway_is_no_proxy():
    assert read_stack(Hints(), "I restarted the OpenClaw gateway.").proxy is None
    assert read_stack(Hints(), "I restarted the company gateway.").proxy == "a gateway"
