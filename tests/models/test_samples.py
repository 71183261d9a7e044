import pytest

from roofline_mcp.catalog import formats
from roofline_mcp.models.detect import assess, detect_name
from roofline_mcp.models.detection import ChatTemplate, Metadata
from roofline_mcp.models.samples import format_samples, render_samples
from tests.models.builders import PAST_THINKING, SWITCHED, template

pytestmark = pytest.mark.anyio
GET_TIME = '<tool_call>\n{"name": "get_time", "arguments": {}}\n</tool_call>'


async def samples_of(text):
    rendered = await render_samples(await assess(Metadata("file", ("model",), ChatTemplate(text))))
    assert rendered.origin == "template"
    return {sample.name: sample for sample in rendered.samples}


@pytest.mark.parametrize(
    "known", [known for known in formats.call_formats() if known.write], ids=lambda known: known.id
)
async def test_each_formats_writer_writes_that_format(known):
    texts = [
        sample.text for sample in (await format_samples(known.id)).samples if sample.calls and sample.calls[0].arguments
    ]
    assert len(texts) >= 4
    assert {formats.classify_call_text(text) for text in texts} == {known.id}


@pytest.mark.parametrize("style", formats.reasoning_styles(), ids=lambda style: style.id)
async def test_each_styles_writer_writes_its_markers(style):
    (sample,) = (await format_samples(None, style.id)).samples
    assert style.opens + sample.thinking + style.closes in sample.prompt + sample.text


async def test_a_sample_is_the_turn_without_its_frame():
    samples = await samples_of(template())
    assert list(samples) == ["typed", "nested", "multi_line", "non_ascii", "no_arguments", "parallel"]
    assert samples["no_arguments"].text == GET_TIME
    assert samples["no_arguments"].prompt.endswith("<|assistant|>")


async def test_an_unknown_format_loses_only_the_end_of_turn():
    samples = await samples_of(template("<|act|>{{ call.function.name }}{{ call.function.arguments | tojson }}<|ok|>"))
    assert samples["no_arguments"].text == "<|act|>get_time{}<|ok|>"


async def test_thinking_is_switched_on_only_for_the_samples_that_have_some():
    samples = await samples_of(template(thinking=PAST_THINKING, prefill=SWITCHED))
    plain, thinking = samples["no_arguments"], samples["thinking"]
    assert (plain.text, plain.thinking_open, plain.template_kwargs) == (GET_TIME, False, {"enable_thinking": False})
    assert (thinking.text, thinking.thinking_open) == (f"{thinking.thinking}</think>{thinking.answer}", True)


async def test_a_model_that_always_thinks_does_so_although_its_template_drops_past_thinking():
    sample = (await samples_of(template(prefill="<think>\n")))["no_arguments"]
    assert sample.text == f"{sample.thinking}</think>{GET_TIME}"


async def test_a_format_that_names_the_function_in_the_id_gets_such_ids():
    call = "<|tool_call_begin|>{{ call.id }}<|tool_call_argument_begin|>{{ call.function.arguments | tojson }}"
    assert "functions.get_weather:1" in (await samples_of(template(call)))["parallel"].text


async def test_past_calls_that_no_model_would_write_give_way_to_the_catalogs():
    unquoted = (
        "[{{ call.function.name }}({% for k, v in call.function.arguments.items() %}{{ k }}={{ v }}{% endfor %})]"
    )
    detection = await assess(Metadata("file", ("model",), ChatTemplate(template(unquoted))))
    assert (detection.call_format, (await render_samples(detection)).origin) == ("pythonic", "catalog")


async def test_without_a_template_the_catalog_writes_the_samples():
    rendered = await render_samples(detect_name("Qwen2.5-7B-Instruct"))
    assert (rendered.origin, rendered.samples[4].text) == ("catalog", GET_TIME)
    assert "<tool_call>" in rendered.markers
    assert (await render_samples(detect_name("my-model"))).samples == ()
