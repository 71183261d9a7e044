import pytest

from roofline_mcp.errors import BadInput
from roofline_mcp.models.detect import detect, detect_name, is_address
from tests.models.builders import PAST_THINKING, SWITCHED, XML_CALL, model_folder, template

pytestmark = pytest.mark.anyio


@pytest.fixture
def detected(tmp_path):
    async def run(text, name="model", chat_template=None, **documents):
        return await detect(str(model_folder(tmp_path, text, name, **documents)), chat_template)

    return run


async def test_a_sound_template_is_reported_without_warnings(detected):
    found = await detected(template())
    assert (found.call_format, found.reasoning, found.confidence) == ("hermes", None, "inferred")
    assert (found.shows_tools, found.keeps_calls, found.keeps_results, found.parallel_calls) == (True,) * 4
    assert found.warnings == ()


async def test_the_template_outweighs_the_name(detected):
    found = await detected(template(XML_CALL), "Llama-3.1-8B-Instruct")
    assert (found.call_format, found.family, found.confidence) == ("qwen3_coder", None, "inferred")


async def test_only_a_name_that_the_template_bears_out_is_documented(detected):
    found = await detected("{# <|im_start|> #}" + template(), "Qwen2.5-7B-Instruct")
    assert (found.family, found.confidence) == ("qwen2.5", "documented")


async def test_a_new_format_is_unknown_whatever_the_name(detected):
    found = await detected(template("<|act|>{{ call.function | tojson }}"), "Qwen2.5-7B-Instruct")
    assert (found.call_format, found.keeps_calls, found.confidence) == (None, True, "unknown")


async def test_a_template_that_joins_arguments_as_text_is_given_text(detected):
    call = """<tool_call>\n{{ '{"name": "' + call.function.name + '", "arguments": ' + call.function.arguments }}}"""
    found = await detected(template(call))
    assert (found.call_format, found.history_error) == ("hermes", None)


async def test_without_past_calls_the_format_comes_from_the_instructions(detected):
    found = await detected(template(call="", tools='{{ tools }} Reply <tool_call>\n{"name": ...}\n</tool_call>'))
    assert (found.call_format, found.keeps_calls) == ("hermes", False)


@pytest.mark.parametrize(
    ("fault", "field", "warning"),
    [
        ({"tools": ""}, "shows_tools", "never shows the tools"),
        ({"tools": "{{ raise_exception('no tools') }}"}, "shows_tools", "fails on tools (`no tools`)"),
        ({"result": ""}, "keeps_results", "drops tool results"),
        ({"result": "{{ raise_exception('no such role') }}"}, "keeps_results", "`no such role`"),
        ({"call": "{% if loop.first %}" + XML_CALL + "{% endif %}"}, "parallel_calls", "only one call"),
    ],
)
async def test_what_a_template_loses_is_named(detected, fault, field, warning):
    found = await detected(template(**fault))
    assert getattr(found, field) is False
    assert warning in " ".join(found.warnings)


@pytest.mark.parametrize(
    ("prefill", "opens", "by_default", "switch"),
    [
        ("<think>\n", True, True, None),
        (SWITCHED, True, True, {"enable_thinking": False}),
        ("{{ '<think>' if thinking else '</think>' }}", False, False, {"thinking": False}),
        ("{{ '<think></think>' if skip_think else '' }}", False, True, {"skip_think": True}),
        ("{{ '</think>' if reasoning_effort == 'none' else '<think>' }}", True, True, {"reasoning_effort": "none"}),
    ],
)
async def test_how_thinking_starts_and_is_switched_off(detected, prefill, opens, by_default, switch):
    found = await detected(template(prefill=prefill))
    assert (found.reasoning, found.reasoning_is_guess) == ("think", False)
    assert (found.opens_thinking, found.thinks_by_default, found.thinking_switch) == (opens, by_default, switch)


async def test_the_markers_and_not_the_name_decide_the_thinking_style(detected):
    assert (await detected(template(prefill="◁think▷"), "Kimi-K2.6")).reasoning == "kimi"


async def test_a_prompt_that_always_closes_the_block_means_no_thinking(detected):
    assert (await detected(template(prefill="<think>\n\n</think>\n\n"), "QwQ-32B")).reasoning is None


@pytest.mark.parametrize(
    ("name", "reasoning", "is_guess"),
    [("Qwen3-4B-Instruct-2507", None, False), ("QwQ-32B", "think", False), ("model", "think", True)],
)
async def test_past_thinking_alone_leaves_the_question_to_the_name(detected, name, reasoning, is_guess):
    found = await detected(template(thinking=PAST_THINKING), name)
    assert (found.reasoning, found.reasoning_is_guess) == (reasoning, is_guess)


async def test_a_model_with_a_python_encoder_is_known_by_its_architecture(detected):
    found = await detected(None, config={"architectures": ["DeepseekV32ForCausalLM"]})
    assert (found.family, found.call_format, found.reasoning) == ("deepseek-v3.2", "deepseek_v32", "think")
    assert "in Python" in found.warnings[0]


async def test_mistrals_own_tokenizer_takes_the_place_of_a_template_without_tools(detected):
    found = await detected(template(call="", tools=""), tekken={})
    assert (found.family, found.shows_tools) == ("mistral", None)


async def test_the_launch_commands_template_wins(detected, tmp_path):
    (tmp_path / "other.jinja").write_text(template(XML_CALL))
    from_file = await detected(template(), "a", str(tmp_path / "other.jinja"))
    inline = await detected(template(), "b", template(XML_CALL))
    assert (from_file.call_format, inline.call_format, inline.template_is_override) == ("qwen3_coder",) * 2 + (True,)


async def test_a_launch_commands_template_that_cannot_be_read_is_not_passed_over(detected):
    found = await detected("{# <|im_start|> #}" + template(), "Qwen2.5-7B-Instruct", "chatml")
    assert found.confidence == "inferred"
    assert "`chatml`" in " ".join(found.warnings)


@pytest.mark.parametrize(
    ("settings", "warnings"),
    [
        ({"quant_method": "awq", "bits": 4}, ["4 bits (awq)"]),
        ({"quant_method": "compressed-tensors", "config_groups": {"a": {"weights": {"num_bits": 3}}}}, ["3 bits"]),
        ({"quant_algo": "NVFP4", "kv_cache_quant_algo": "FP8"}, ["4 bits", "KV cache is quantized (FP8)"]),
        ({"quant_method": "fp8"}, []),
    ],
)
async def test_low_precision_is_warned_of(detected, settings, warnings):
    found = await detected(template(), config={"quantization_config": settings})
    assert all(part in warning for part, warning in zip(warnings, found.warnings, strict=True))


def test_a_name_alone_gets_the_catalogs_word_and_says_so():
    found = detect_name("qwen3-coder:30b-q4_K_M")
    assert (found.call_format, found.source, found.confidence) == ("qwen3_coder", "name", "inferred")
    assert found.quantization.bits == 4
    assert "only a name" in found.warnings[0]
    assert detect_name("my-model").confidence == "unknown"


@pytest.mark.parametrize("model", ["http://gpu1", "localhost:8000/v1", "10.0.0.5", "gpu1:30000", "[::1]:8080"])
def test_addresses_are_told_from_names(model):
    assert is_address(model)


@pytest.mark.parametrize("model", ["qwen3:4b", "Qwen/Qwen3-8B", "https://huggingface.co/Qwen/Qwen3-8B", "./model"])
def test_names_are_told_from_addresses(model):
    assert not is_address(model)


@pytest.mark.parametrize("model", ["", "a\0b", "x" * 5000, "/missing/Qwen3-8B", "Qwen3-8B.gguf", "models/qwen3.jinja"])
async def test_a_missing_path_is_an_error_and_not_a_name(model):
    with pytest.raises(BadInput):
        await detect(model)


async def test_a_name_that_promises_thinking_that_the_template_lacks_is_never_documented(detected):
    for name, reasoning in (("Qwen2.5-7B-R1-Reasoning", None), ("Hermes-4-14B", "think")):
        found = await detected("{# <|im_start|> #}" + template(), name)
        assert (found.reasoning, found.confidence) == (reasoning, "inferred")
        assert "the template shows none" in found.warnings[0]


async def test_a_switch_may_be_the_words_on_and_off(detected):
    prefill = "{% if thinking_mode == 'on' %}<think>{% elif thinking_mode == 'off' %}<think></think>{% endif %}"
    found = await detected(template(prefill=prefill))
    assert (found.reasoning, found.thinking_switch) == ("think", {"thinking_mode": "off"})


async def test_a_name_alone_tells_that_its_familys_template_hides_tools(tmp_path):
    assert (await detect("deepseek-r1:8b")).shows_tools is False
    assert (await detect("deepseek-r1:8b", str(tmp_path / "elsewhere.jinja"))).shows_tools is None
    assert (await detect("qwen3:8b")).shows_tools is None


@pytest.mark.parametrize(("name", "shows_tools"), [("Mistral-Small-3.1-24B", None), ("Qwen2.5-7B", False)])
async def test_a_native_config_stands_for_the_encoder_of_a_family_that_has_one(detected, name, shows_tools):
    found = await detected(template(tools="", call=""), name, config={}, params={"dim": 8})
    assert found.shows_tools is shows_tools


async def test_a_switch_that_only_turns_thinking_off_is_a_guess_against_the_name(detected):
    text = template(prefill="{% if enable_thinking is false %}<think></think>{% endif %}")
    assert (await detected(text, "Qwen3-Omni-30B-Instruct")).reasoning_is_guess
    assert not (await detected(text, "my-tune")).reasoning_is_guess


async def test_an_address_in_object_storage_is_a_name_and_not_a_missing_file():
    found = await detect("s3://user:Zq81mw4Lp0x7@bucket/my-model")
    assert (found.source, found.model) == ("name", "s3://user:<redacted>@bucket/my-model")
