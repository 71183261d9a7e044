from dataclasses import replace

import pytest

from roofline_mcp.catalog.families import families
from roofline_mcp.catalog.registry import known_releases, registry_for
from roofline_mcp.fix.recommend import recommend
from roofline_mcp.models.detect import detect_name
from roofline_mcp.models.detection import ChatTemplate, Detection, known_by_output

HERMES = Detection("model", "folder", "inferred", call_format="hermes", shows_tools=True, keeps_calls=True)


def advised(detection, engine, version=None):
    return recommend(detection, registry_for(engine, version))


def seen(name, **facts):
    """As if the model's template had been rendered, and agreed with its name."""
    return replace(detect_name(name), **{"confidence": "documented", "source": "folder", "shows_tools": True, **facts})


def test_flags_are_complete_for_the_engine():
    assert advised(HERMES, "vllm").flags == ["--enable-auto-tool-choice", "--tool-call-parser", "hermes"]
    assert advised(HERMES, "vllm.rs").flags == ["--enforce-parser", "qwen"]
    assert advised(replace(HERMES, reasoning="think"), "llamacpp").flags == [
        "--jinja",
        "--reasoning-format",
        "deepseek",
    ]


def test_an_old_release_gets_its_own_spelling():
    assert advised(HERMES, "sglang").parser("tool") == "qwen"
    old = advised(seen("Qwen2.5-7B"), "sglang", "0.4.10")
    assert (old.parser("tool"), old.confidence, old.needs) == ("qwen25", "documented", ())


def test_a_release_without_the_parser_is_told_to_upgrade_and_given_no_lookalike():
    old = advised(seen("GLM-4.7"), "vllm", "0.11.0")
    assert (old.parser("tool"), old.confidence) == (None, "unknown")
    assert "upgrade to vLLM 0.1" in old.needs[0]


def test_a_release_without_the_familys_own_parser_gets_the_formats():
    assert advised(seen("granite-4.0-micro"), "vllm").parser("tool") == "granite4"
    old = advised(seen("granite-4.0-micro"), "vllm", "0.11.0")
    assert (old.parser("tool"), old.confidence) == ("hermes", "inferred")


@pytest.mark.parametrize("engine", ["vllm", "sglang"])
def test_no_release_is_ever_given_a_name_that_it_lacks(engine):
    for release in known_releases(engine)[::6]:
        registry = registry_for(engine, release)
        for family in families():
            model = replace(HERMES, family=family.id, call_format=family.call_format, reasoning=family.reasoning)
            chosen = recommend(model, registry)
            assert set(chosen.candidates["tool"]) <= registry.tool_parsers
            assert set(chosen.candidates["reasoning"]) <= registry.reasoning_parsers


@pytest.mark.parametrize(
    ("switch", "parser"),
    [(None, "deepseek-r1"), ({"enable_thinking": False}, "qwen3"), ({"thinking": False}, "deepseek-v3")],
)
def test_the_reasoning_parser_follows_the_same_switch_as_the_template(switch, parser):
    assert advised(replace(HERMES, reasoning="think", thinking_switch=switch), "sglang").parser("reasoning") == parser


def test_a_template_without_tools_gets_no_tool_parser():
    chosen = advised(replace(HERMES, shows_tools=False), "vllm")
    assert chosen.flags == []
    assert "do not write your own" in chosen.needs[0]


def test_a_replacement_template_is_named_but_kept_out_of_edits():
    chosen = advised(seen("DeepSeek-V3.1", shows_tools=False), "sglang")
    assert chosen.parser("tool") == "deepseekv31"
    assert chosen.flags[-2:] == ["--chat-template", "examples/chat_template/tool_chat_template_deepseekv31.jinja"]
    assert chosen.settings.chat_template is None
    assert "SGLang's repository" in chosen.needs[0]


def test_a_replacement_template_can_change_the_format_unless_a_template_was_chosen():
    assert advised(seen("Llama-4-Scout"), "sglang").parser("tool") == "pythonic"
    chosen = advised(seen("Llama-4-Scout", template_is_override=True), "sglang")
    assert chosen.flags == ["--tool-call-parser", "llama3"]


def test_a_tokenizer_mode_comes_only_with_its_parser():
    assert advised(seen("DeepSeek-V4-Flash"), "vllm").settings.tokenizer_mode == "deepseek_v4"
    assert advised(seen("DeepSeek-V4-Flash"), "vllm", "0.11.0").settings.tokenizer_mode is None


def test_sglang_is_told_which_named_template_to_use():
    model = replace(HERMES, template=ChatTemplate("", listed_as="tool_use"))
    assert advised(model, "sglang").flags[-2:] == ["--hf-chat-template-name", "tool_use"]
    assert "tool_use" not in advised(model, "vllm").flags


def test_an_unknown_format_that_the_tokenizer_describes_gets_the_generic_parser():
    model = replace(HERMES, call_format=None, confidence="unknown", reasoning="think", response_template={"fields": {}})
    chosen = advised(model, "vllm")
    assert (chosen.parser("tool"), chosen.parser("reasoning"), chosen.confidence) == ("hf", "hf", "inferred")


def test_a_format_that_the_engine_cannot_read_names_those_that_can():
    chosen = advised(seen("Seed-OSS-36B"), "sglang")
    assert (chosen.flags, chosen.confidence) == ([], "unknown")
    assert "vLLM (`seed_oss`)" in chosen.needs[0]


def test_ollama_gets_a_modelfile_and_a_context_that_the_model_has():
    chosen = advised(replace(HERMES, context_tokens=32768), "ollama")
    assert chosen.flags == []
    assert "TEMPLATE" in chosen.needs[0]
    assert "num_ctx 32768" in chosen.needs[1]
    assert "`PARSER qwen3-coder`" in advised(seen("Qwen3-Coder-30B"), "ollama").needs[0]


@pytest.mark.parametrize(
    ("release", "shows_tools", "needs_one"), [("0.24.0", True, True), ("0.30.0", True, False), ("0.32.7", False, True)]
)
def test_a_newer_ollama_needs_no_template_where_the_files_own_shows_tools(release, shows_tools, needs_one):
    needs = advised(replace(HERMES, shows_tools=shows_tools), "ollama", release).needs
    assert any("TEMPLATE" in need for need in needs) == needs_one


def test_a_format_seen_in_a_reply_is_enough():
    chosen = recommend(known_by_output("kimi_k2", "kimi"), registry_for("sglang"))
    assert (chosen.parser("tool"), chosen.parser("reasoning"), chosen.confidence) == ("kimi_k2", "kimi", "inferred")
    assert chosen.with_parser("tool", "qwen").with_parser("reasoning", None).flags == ["--tool-call-parser", "qwen"]


def test_going_without_the_familys_tool_parser_is_not_called_documented():
    chosen = advised(seen("Hermes-3-Llama-3.1-8B", shows_tools=False), "vllm")
    assert (chosen.parser("tool"), chosen.confidence) == (None, "inferred")


@pytest.mark.parametrize("name", ["Hermes-4-70B", "SmolLM3-3B", "DeepHermes-3-Llama-3-8B", "QwQ-32B-Preview"])
def test_a_model_that_can_answer_without_thinking_gets_no_parser_that_expects_it(name):
    assert advised(detect_name(name), "vllm").parser("reasoning") != "deepseek_r1"
