import pytest
from hypothesis import given
from hypothesis import strategies as st

from roofline_mcp.errors import Loading, NotAnApi, Unauthorized, Unreachable
from tests.engines.replay import Replay, answer, model_list
from tests.support.captures import captured

pytestmark = pytest.mark.anyio

FIELD_NAMES = """
    api_key args build_info capabilities chat_template details id launch_command max_model_len meta modelfile models
    name parameters parent prompt role root status text tokens total_slots value version
"""
FIELDS = st.sampled_from(FIELD_NAMES.split())
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.sampled_from(["", "router", "m", "\ud800"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(FIELDS, inner, max_size=8),
    max_leaves=15,
)
ROUTES = ["/version", "/server_info", "/model_info", "/props", "/api/ps", "/api/tags", "/api/show", "/api/chat"]
ROUTES += ["/tokenize", "/detokenize", "/v1/tokenize", "/v1/detokenize", "/apply-template", "/tokenizer_info"]


async def test_an_unknown_server_gives_only_its_models():
    server = await Replay(model_list({"id": "m", "owned_by": "acme"})).identify()
    assert (server.facts.engine, server.facts.proxy, server.facts.model) == (None, None, "m")
    assert server.raw_output_fields(streamed=False) == {}
    assert await server.rendered_prompt({"messages": []}) is None


@pytest.mark.parametrize(
    ("answers", "proxy"),
    [
        ([model_list({"id": "m", "owned_by": "openai"}), answer("/health/liveliness", '"I\'m alive!"')], "litellm"),
        ([model_list({"id": "m", "owned_by": "llama-swap"})], "llama-swap"),
    ],
)
async def test_a_proxy_is_named_and_not_taken_for_an_engine(answers, proxy):
    facts = (await Replay(*answers).identify()).facts
    assert (facts.proxy, facts.engine) == (proxy, None)


async def test_a_chat_model_is_chosen_before_others_unless_one_is_named():
    replay = Replay(model_list({"id": "Text-Embedding"}, {"id": "bge-reranker"}, {"id": "chat"}, {"id": "other"}))
    assert (await replay.identify()).facts.model == "chat"
    assert (await replay.identify("other")).facts.model == "other"


async def test_a_named_model_makes_a_model_list_unnecessary():
    assert (await Replay().identify("m")).facts.model == "m"


@pytest.mark.parametrize(
    ("reply", "error", "words"),
    [
        ("llamacpp-ollama/llamacpp-healthy:loading_models", Loading, "still loading"),
        ("sglang/think__nokey_v1_models", Unauthorized, "wants an API key"),
        (answer("/v1/models", "", 403), Unauthorized, "HTTP 403"),
        (answer("/v1/models", "<!doctype html>"), NotAnApi, "HTML"),
        (answer("/v1/models", "", 302, location="/login"), NotAnApi, "redirects to `/login`"),
        (answer("/v1/models", "<html>", 502), Unreachable, "gateway"),
        (answer("/v1/models", {"detail": "Not Found"}, 404), NotAnApi, "no model list"),
        (answer("/v1/models", [1]), NotAnApi, "no model list"),
    ],
)
async def test_a_server_that_cannot_be_used_gets_one_clear_sentence(reply, error, words):
    with pytest.raises(error, match=words):
        await Replay(reply).identify()


async def test_a_wrong_key_is_told_from_a_missing_one():
    with pytest.raises(Unauthorized, match="rejected the API key"):
        await Replay("sglang/think__nokey_v1_models", key="stale-key").identify()


@given(st.sampled_from(["vllm", "sglang", "llamacpp", "library"]), st.dictionaries(FIELDS, JSON), JSON)
async def test_json_of_any_shape_gives_facts_of_the_right_types(owner, entry, body):
    listing = model_list(entry | {"id": "m", "owned_by": owner})
    root = captured("llamacpp-ollama/ollama-bare-import:root")
    server = await Replay(listing, root, *(answer(route, body) for route in ROUTES)).identify()
    reply = answer("", {"choices": [{"token_ids": body, "response_token_ids": body, "logprobs": {"content": body}}]})
    facts = server.facts
    texts = [facts.version, facts.model, facts.model_source, facts.chat_template, facts.launch_command]
    texts += [await server.raw_output(reply), await server.rendered_prompt({"messages": body})]
    assert facts.engine
    assert all(isinstance(text, str | None) for text in texts)
    assert all(isinstance(count, int | None) for count in (facts.context_tokens, facts.slots))
