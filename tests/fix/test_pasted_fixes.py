"""The first fix for a paste, from its text to its sentence."""

import pytest

from roofline_mcp.catalog.limits import Limit
from roofline_mcp.catalog.registry import releases_with
from roofline_mcp.sources.paste.hints import Hints, read_stack
from tests.support.explaining import evidence_in, explain
from tests.support.measurements import empty_store, store

CODER = "vllm serve Qwen3-Coder-30B-A3B-Instruct --enable-auto-tool-choice --tool-call-parser qwen3_coder"
STRIPS, RETYPES = Limit("edge_space", "stripped"), Limit("any_of", "retyped")
OF_SPACE = [
    "Leading spaces are stripped from string arguments.",
    "Python files come out with the wrong indentation after edits.",
    "Error: String to replace not found in file.",
]
OF_TYPES = [
    "My tool takes an optional list of strings. What it receives for that argument is one string.",
    "params/questions must be array",
]


def first(evidence, **hints):
    return explain(evidence, **hints)[0]


class TestMeasuredFaults:
    @pytest.fixture(autouse=True)
    def made_up(self, tmp_path):
        with empty_store(tmp_path):
            store({"0.22.0": [RETYPES], "0.24.0": [RETYPES, STRIPS], "0.25.1": [STRIPS], "0.26.0": []})
            yield

    @pytest.mark.parametrize("evidence", OF_SPACE)
    def test_lost_white_space_gets_the_release_that_keeps_it(self, evidence):
        fix = first(evidence, command=CODER, engine_version="0.24.0").fix
        assert fix.startswith("Upgrade to vLLM 0.26.0")
        assert "indentation" in fix
        assert "anyOf" not in fix

    @pytest.mark.parametrize("evidence", OF_TYPES)
    def test_a_list_as_a_string_gets_the_release_and_the_plainer_schema(self, evidence):
        fix = first(evidence, command=CODER, engine_version="0.24.0").fix
        assert fix.startswith("Upgrade to vLLM 0.26.0")
        assert "one plain `type`" in fix
        assert "indentation" not in fix

    def test_another_kind_of_fault_is_not_given_as_the_reason(self):
        assert "anyOf" not in first(OF_SPACE[0], command=CODER, engine_version="0.22.0").fix
        assert "indentation" not in first(OF_TYPES[0], command=CODER, engine_version="0.25.1").fix

    def test_an_edit_that_misses_is_the_models_where_the_parser_keeps_white_space(self):
        assert first(OF_SPACE[-1], command=CODER, engine_version="0.26.0").cause == "model_degraded"


@pytest.mark.parametrize(
    ("evidence", "hints", "cause", "words"),
    [
        ("image input is not supported", {"engine": "llama.cpp"}, "unrelated", "--mmproj"),
        (
            "error: the supplied chat template is not supported: qwen",
            {"engine": "llama.cpp"},
            "parser_name_unknown",
            "Take `--chat-template`",
        ),
        (
            "400 {'type': 'extra_forbidden', 'loc': ('body', 'messages', 2, 'reasoning_content')}",
            {"engine": "vllm", "client": "cline"},
            "reasoning_field_mismatch",
            "Have Cline",
        ),
        ("unknown model architecture: 'gemma4'", {"engine": "llama.cpp"}, "unrelated", "Upgrade llama.cpp"),
        ("model requires more system memory (34 GiB)", {"engine": "ollama"}, "unrelated", "OLLAMA_CONTEXT_LENGTH"),
        ("The model fails: 404 page not found", {"engine": "ollama"}, "endpoint_wrong", "base URL"),
        (
            "Model context window too small (8192 tokens).",
            {"engine": "ollama", "client": "openclaw"},
            "context_too_small",
            "settings of OpenClaw",
        ),
        (
            'It forgets its instructions. The request has "num_ctx": 4096.',
            {"engine": "ollama", "client": "zed"},
            "context_too_small",
            "Raise `num_ctx`",
        ),
        (
            "Since vLLM 0.17.1 none of the thinking is shown.",
            {"engine": "vllm", "client": "dify"},
            "reasoning_field_mismatch",
            "Upgrade Dify",
        ),
        (
            "invalid choice: 'llama3_json' for --tool-call-parser: invalid choice: 'llama3_json'",
            {"engine": "vllm", "engine_version": "0.6.2", "model": "Llama-3.1-8B-Instruct"},
            "parser_name_unknown",
            "Upgrade vLLM",
        ),
    ],
)
def test_a_message_gets_the_action_that_it_calls_for(evidence, hints, cause, words):
    finding = first(evidence, **hints)
    assert finding.cause == cause
    assert words in finding.fix


def test_a_clients_complaint_about_an_id_does_not_prove_the_engine_wrong():
    finding = first("AI_InvalidResponseDataError: Expected 'id' to be a string.", engine="vllm", client="opencode")
    assert (finding.cause, finding.confidence) == ("stream_parser_bug", "medium")


@pytest.mark.parametrize(("budget", "words"), [(32000, "limit.output"), (4000, "--max-model-len")])
def test_a_window_is_not_raised_for_an_output_budget_that_fills_it(budget, words):
    refusal = f"This model's maximum context length is 32768 tokens. However, you requested {budget} output tokens"
    assert words in first(refusal, engine="vllm", client="opencode").fix.split(". ")[0]


def test_no_window_is_asked_for_that_no_model_has():
    refusal = "request (9999999 tokens) exceeds the available context size (4096 tokens)"
    assert "has 65536 tokens" in first(refusal, engine="llama.cpp").fix


def test_another_engine_is_not_told_to_set_the_parser_that_it_has():
    hints = {"engine": "vllm-mlx", "model": "gemma-4-31b-it"}
    evidence = "The thinking shows up in the answer."
    assert "`gemma4`" in first(evidence, **hints).fix
    assert "`gemma4`" not in first(evidence, command="vllm-mlx serve m --reasoning-parser gemma4", **hints).fix


def test_an_upgrade_is_read_inside_chinese():
    assert evidence_in("升级到 0.20.1 后工具调用报错", engine="vllm").regression.of == "engine"


def test_calls_that_arrive_on_another_engine_do_not_blame_the_client():
    report = "Llama3.3 makes its calls fine in Ollama, but the same file here only chats and never calls anything."
    assert first(report, engine="llama.cpp", client="opencode").layer != "client"


def test_a_models_generation_is_no_release_that_worked():
    report = "Qwen3.5 works. This model never calls a tool."
    assert "Go back" not in first(report, engine="vllm", model="my-model").fix


@pytest.mark.parametrize(
    ("report", "is_at_fault"),
    [
        ("The model never calls tools in OpenCode. It works with Ollama.", False),
        ("The model never calls tools in OpenCode. It works with Ollama directly.", True),
    ],
)
def test_an_engine_that_is_only_said_to_work_is_not_the_one_in_use(report, is_at_fault):
    assert (read_stack(Hints(), report).engine == "ollama") == is_at_fault


def test_streaming_is_not_turned_off_where_the_whole_reply_may_be_the_one_that_fails():
    report = "Non-streaming returns the XML in content; with stream=true it is parsed."
    assert "stream: false" not in first(report, engine_version="0.35.0", command=CODER).fix


def test_calls_as_text_on_another_engine_ask_for_its_parser():
    finding = first("Tool calls are shown as XML text in the chat.", engine="koboldcpp", model="Qwen3.5-9B")
    assert (finding.cause, finding.flags) == ("tool_parser_missing", [])


def test_a_refused_name_that_later_releases_take_asks_for_the_first_of_them():
    error = "KeyError: 'invalid tool call parser: minimax_m2 (chose from { hermes,mistral })'"
    release = releases_with("vllm", "tool", "minimax_m2")[0]
    assert first(error, engine="vllm").fix.startswith(f"Upgrade vLLM to {release} or later")


def test_a_name_that_sglang_calls_unsupported_gets_the_models_parser():
    finding = first("ValueError: Unsupported tool_call_parser: glm5", engine="sglang", model="GLM-5")
    assert finding.flags == ["--tool-call-parser", "glm47"]


def test_a_whole_call_in_the_models_own_format_is_not_blamed_on_the_model():
    call = "<tool_call>\n<function=ls>\n<parameter=path>\n.\n</parameter>\n</function>\n</tool_call>"
    finding = first(f"Sometimes this is printed as text:\n{call}", engine="ollama", model="qwen3.5:27b")
    assert finding.cause == "engine_parser_bug"


@pytest.mark.parametrize(
    ("model", "advice"), [("Qwen3.6-27B", "preserve_thinking"), ("Qwen2.5-7B", "roofline-mcp tap")]
)
def test_a_missed_cache_is_not_put_down_to_flags_that_nobody_saw(model, advice):
    finding = first("Each turn is slow, as the whole prompt is processed again.", engine="vllm", model=model)
    assert (finding.cause, advice in finding.fix) == ("prompt_cache_missed", True)


def test_a_way_around_that_needs_no_restart_comes_before_an_upgrade_on_a_guess():
    report = "With stream=true the call's arguments are cut off. Without streaming it works fine."
    fix = first(report, engine="sglang").fix
    assert fix.startswith("Send `stream: false`")
    assert "upgrade SGLang" in fix
