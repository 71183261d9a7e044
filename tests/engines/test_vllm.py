import pytest

from tests.engines.replay import Replay, answer, model_list
from tests.support.captures import captured

pytestmark = pytest.mark.anyio

VLLM = ("vllm/hermes--models", "vllm/hermes--version")
MODEL = "ibm-granite/granite-4.0-350m"


async def test_it_says_its_version_model_and_context():
    facts = (await Replay(*VLLM).identify()).facts
    assert (facts.engine, facts.version, facts.model_source, facts.context_tokens) == ("vllm", "0.35.0", MODEL, 4096)


async def test_only_the_metric_shows_a_parser_and_its_absence_shows_nothing():
    metrics = answer("/metrics", "# TYPE vllm:tool_call_parser_invocations_total counter\n")
    assert (await Replay(*VLLM, metrics).identify()).facts.has_tool_parser is True
    assert (await Replay(*VLLM).identify()).facts.has_tool_parser is None


async def test_the_template_is_read_where_it_is_served():
    served = await Replay(*VLLM, "vllm/hermes+qwen3--tokenizer-info").identify()
    assert served.facts.chat_template.startswith("{% if tools %}")
    assert (await Replay(*VLLM, "vllm/hermes--tokenizer-info").identify()).facts.chat_template is None


async def test_an_adapter_has_the_files_and_context_of_its_parent():
    base = captured(VLLM[0]).json()["data"][0]
    adapter = base | {"id": "sql", "root": "/adapters/sql", "parent": MODEL, "max_model_len": None}
    facts = (await Replay(model_list(base, adapter)).identify("sql")).facts
    assert (facts.model, facts.model_source, facts.context_tokens) == ("sql", MODEL, 4096)


@pytest.mark.parametrize("mode", ["", "-stream"])
async def test_a_swallowed_call_is_recovered_from_its_token_ids_less_the_last(mode):
    detokenized = captured(f"vllm/qwen3_coder--wrong-parser-detokenize{mode}")
    replay = Replay(*VLLM, detokenized)
    server = await replay.identify()
    raw = await server.raw_output(captured(f"vllm/qwen3_coder--wrong-parser-token-ids{mode}"))
    assert raw.startswith('<tool_call>\n{"name": "get_weather"')
    assert replay.sent_to("/detokenize") == [{"model": MODEL, "tokens": detokenized.request["tokens"][:-1]}]


async def test_a_cut_reply_keeps_its_last_token():
    replay = Replay(*VLLM)
    server = await replay.identify()
    await server.raw_output(answer("", {"choices": [{"token_ids": [5, 6], "finish_reason": "length"}]}))
    assert replay.sent_to("/detokenize")[0]["tokens"] == [5, 6]


async def test_a_reply_without_token_ids_has_no_raw_output():
    server = await Replay(*VLLM, "vllm/hermes--detokenize").identify()
    assert await server.raw_output(captured("vllm/hermes--call")) is None


async def test_the_prompt_is_rendered_from_the_fields_that_shape_it():
    tokenized = captured("vllm/hermes--tokenize")
    replay = Replay(*VLLM, tokenized, "vllm/hermes--detokenize")
    server = await replay.identify()
    assert "<tools>" in await server.rendered_prompt(tokenized.request | {"stream": True})
    assert set(replay.sent_to("/tokenize")[0]) == {"model", "messages", "tools"}
    assert replay.sent_to("/detokenize")[0]["tokens"] == tokenized.json()["tokens"]


@pytest.mark.parametrize("cache_type", ["auto", "fp8_e4m3"])
async def test_its_metrics_tell_the_type_of_the_cache(cache_type):
    labels = f'block_size="16",mamba_cache_dtype="float32",cache_dtype="{cache_type}",engine="0"'
    metrics = answer("/metrics", f"# TYPE vllm:cache_config_info gauge\nvllm:cache_config_info{{{labels}}} 1.0\n")
    assert (await Replay(*VLLM, metrics).identify()).facts.kv_cache_type == cache_type
    assert (await Replay(*VLLM).identify()).facts.kv_cache_type is None
