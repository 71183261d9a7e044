from dataclasses import replace

import pytest

from roofline_mcp.errors import Loading
from roofline_mcp.text import redact_known
from tests.engines.replay import Replay, answer, edited
from tests.support.captures import captured

pytestmark = pytest.mark.anyio

MODELS = "sglang/qwen__get_v1_models"


def sglang(launch, *more):
    return Replay(MODELS, f"sglang/{launch}__server_info", f"sglang/{launch}__model_info", *more)


async def test_it_is_not_taken_for_ollama_whose_route_it_imitates():
    facts = (await sglang("qwen", "sglang/qwen__get_", "sglang/qwen__get_api_tags").identify()).facts
    assert (facts.engine, facts.version) == ("sglang", "1.0.1")
    assert (facts.model, facts.model_source, facts.kv_cache_type) == ("granite", "models/granite", None)


@pytest.mark.parametrize(("launch", "parser"), [("qwen", "qwen"), ("coder", "qwen3_coder"), ("noparser", None)])
async def test_it_names_its_parser(launch, parser):
    facts = (await sglang(launch).identify()).facts
    assert (facts.tool_parser, facts.has_tool_parser) == (parser, parser is not None)


async def test_auto_is_given_as_what_it_became():
    facts = (await sglang("auto").identify()).facts
    assert "--tool-call-parser auto" in facts.launch_command
    assert facts.tool_parser == captured("sglang/auto__model_info").json()["tool_call_parser"] != "auto"


async def test_a_small_cache_limits_the_context():
    server = await sglang("qwen", edited("sglang/qwen__server_info", max_total_num_tokens=9000)).identify()
    assert server.facts.context_tokens == 9000


async def test_the_key_that_an_old_release_returns_is_dropped_and_remembered():
    key = "plain-words-as-a-key"
    info = edited("sglang/qwen__server_info", api_key=key, launch_command=f"--model-path m --api-key {key}")
    facts = (await Replay(MODELS, replace(info, path="/get_server_info")).identify()).facts
    assert facts.tool_parser == "qwen"
    assert key not in repr(facts)
    assert key not in redact_known(f"an error that quotes {key}")


async def test_it_lists_its_model_before_it_is_ready():
    with pytest.raises(Loading):
        await sglang("qwen", answer("/ready", "", 503)).identify()


async def test_raw_output_is_asked_for_only_in_whole_replies_and_keeps_special_tokens():
    replay = sglang("chatml", answer("/v1/detokenize", {"text": "<tool_call>"}))
    server = await replay.identify()
    reply = captured("sglang/chatml__return_token_ids")
    assert server.raw_output_fields(streamed=False).items() <= reply.request.items()
    assert server.raw_output_fields(streamed=True) == {}
    assert await server.raw_output(reply) == "<tool_call>"
    [sent] = replay.sent_to("/v1/detokenize")
    assert sent["tokens"] == reply.json()["choices"][0]["response_token_ids"][:-1]
    assert sent["skip_special_tokens"] is False


async def test_the_rendered_prompt_shows_that_chatml_leaves_the_tools_out():
    tokenized = captured("sglang/chatml__tokenize_chat")
    replay = sglang("chatml", tokenized, "sglang/chatml__detokenize")
    prompt = await (await replay.identify()).rendered_prompt(tokenized.request)
    assert "Paris" in prompt
    assert "get_weather" not in prompt
    assert replay.sent_to("/v1/tokenize") == [tokenized.request]


async def test_the_slots_are_those_that_its_schedulers_worked_out():
    info = edited("sglang/qwen__server_info", internal_states=[{"effective_max_running_requests_per_dp": 6}] * 2)
    assert (await sglang("qwen", info).identify()).facts.slots == 12
    assert (
        await sglang("qwen", edited("sglang/qwen__server_info", max_running_requests=3)).identify()
    ).facts.slots == 3
