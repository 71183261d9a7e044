import pytest

from roofline_mcp.catalog import formats
from roofline_mcp.catalog.families import families, family_for_name, match_family


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("Qwen/Qwen3-8B", "qwen3"),
        ("Qwen3-4B-Instruct-2507-Q4_K_M.gguf", "qwen3-instruct"),
        ("qwen3.5:4b", "qwen3.5"),
        ("Qwen 3 Coder 30B", "qwen3-coder"),
        ("/models/Kimi-K2.6/", "kimi-k2-thinking"),
        ("deepseek-ai/DeepSeek-R1-Distill-Qwen-7B", "deepseek-r1-distill"),
        ("deepseek-r1:14b", "deepseek-r1-distill"),
        ("NousResearch/Hermes-3-Llama-3.1-8B", "hermes"),
        ("Meta-Llama-3-8B-Instruct", "llama-3"),
        ("llama3.1:8b", "llama-3.1"),
        ("Mistral-Small-24B-Instruct-2501", "mistral"),
        ("Mistral-Small-4-119B", "mistral-reasoning"),
        ("glm-4-5-air", "glm-4.5"),
        ("Llama-3_2-3B", "llama-3.2"),
        ("qwen35-27b", "qwen3.5"),
        ("qwen3_5_9b", "qwen3.5"),
        ("Qwen3-8-bit", "qwen3"),
        ("Qwen3-6.5B-pruned", "qwen3"),
        ("Qwen2-57B-A14B-Instruct", "qwen2"),
        ("qwen2.5vl:7b", "qwen2.5-vl"),
        ("qwen/my-own-model", None),
        ("", None),
    ],
)
def test_names_are_read_as_people_write_them(name, expected):
    family = family_for_name(name)
    assert (family and family.id) == expected


def test_a_name_gives_way_to_the_format_that_the_template_writes():
    assert match_family(["Qwen3-8B"], call_format="kimi_k2") is None


def test_a_name_gives_way_to_the_marks_of_another_familys_template():
    match = match_family(["qwen3-test"], template="<|start_of_role|> </tool_call>", call_format="hermes")
    assert (match.family.id, match.is_identified) == ("granite-4", False)


def test_a_shared_architecture_is_split_by_the_template():
    def family(template):
        return match_family(["model"], "DeepseekV3ForCausalLM", template, "deepseek_v3").family.id

    assert family("<｜tool▁sep｜> </think>") == "deepseek-r1"
    assert family("<｜tool▁sep｜>") == "deepseek-v3"


def test_families_name_only_what_the_catalog_has():
    assert len({family.id for family in families()}) == len(families())
    for family in families():
        assert family.source
        assert all(map(formats.call_format, family.call_formats))
        for engine, advice in family.advice.items():
            assert not advice.tool or formats.markups_read_by(engine, "tool", advice.tool), family.id
            assert not advice.reasoning or formats.markups_read_by(engine, "reasoning", advice.reasoning), family.id
