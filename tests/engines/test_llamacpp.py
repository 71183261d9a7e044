from dataclasses import replace

import pytest

from roofline_mcp.errors import Unauthorized
from tests.engines.replay import Replay, answer, edited, model_list
from tests.support.captures import captured

pytestmark = pytest.mark.anyio

HEALTHY = "llamacpp-ollama/llamacpp-healthy"
MODELS, PROPS = f"{HEALTHY}:models", f"{HEALTHY}:props"
ROUTER = answer("/props", {"role": "router", "model_path": "none", "build_info": "b9222-3c585b3"})


def routed(name, state):
    arguments = ["llama-server", "--port", "0", "--model", f"/models/{name}.gguf"]
    return {"id": name, "owned_by": "llamacpp", "status": {"value": state, "args": arguments}}


async def test_it_gives_its_template_and_model_file():
    facts = (await Replay(MODELS, PROPS).identify()).facts
    assert (facts.engine, facts.model_source, facts.context_tokens) == ("llamacpp", "granite.gguf", 4096)
    assert facts.chat_template == captured(PROPS).json()["chat_template"]
    assert facts.template_supports_tools is True


async def test_a_template_without_tools_is_seen():
    server = await Replay(MODELS, "llamacpp-ollama/llamacpp-chatml:props").identify()
    assert server.facts.template_supports_tools is False


async def test_the_context_is_that_of_one_slot():
    facts = (await Replay(MODELS, "llamacpp-ollama/llamacpp-slots-split:props").identify()).facts
    assert (facts.context_tokens, facts.slots) == (256, 4)


@pytest.mark.parametrize(("build", "version"), [("b1-3c585b3", None), ("b9222-3c585b3", "b9222")])
async def test_only_a_release_build_number_is_believed(build, version):
    assert (await Replay(MODELS, edited(PROPS, build_info=build)).identify()).facts.version == version


async def test_an_open_model_list_does_not_hide_that_a_key_is_needed():
    with pytest.raises(Unauthorized):
        await Replay(MODELS, "llamacpp-ollama/llamacpp-api-key:props").identify()


async def test_a_router_is_asked_about_its_loaded_model():
    props = replace(captured(PROPS), path="/props?autoload=false&model=b%2Fc")
    facts = (await Replay(model_list(routed("a", "unloaded"), routed("b/c", "loaded")), ROUTER, props).identify()).facts
    assert (facts.model, facts.version, facts.context_tokens) == ("b/c", "b9222", 4096)


@pytest.mark.parametrize(("model", "source"), [("a", "/models/a.gguf"), ("misspelt", None)])
async def test_a_router_gives_only_the_file_of_a_model_that_is_not_loaded(model, source):
    facts = (await Replay(model_list(routed("a", "unloaded")), ROUTER).identify(model)).facts
    assert (facts.model_source, facts.context_tokens) == (source, None)


async def test_a_router_is_never_made_to_load_a_model():
    replay = Replay(model_list(routed("a", "unloaded")), ROUTER)
    await (await replay.identify()).rendered_prompt({"model": "a", "messages": []})
    assert [request.url.params.get("autoload") for request in replay.asked[2:]] == ["false", "false"]


async def test_raw_output_joins_the_bytes_of_a_character_that_spans_tokens():
    tokens = [{"token": "", "bytes": [0xC3]}, {"token": "", "bytes": [0xBC]}, {"token": "ber", "bytes": None}]
    server = await Replay(MODELS, PROPS).identify()
    assert await server.raw_output(answer("", {"choices": [{"logprobs": {"content": tokens}}]})) == "über"
    assert await server.raw_output(captured(f"{HEALTHY}:basic")) is None


async def test_the_rendered_prompt_shows_a_dropped_tool_result():
    for launch, shown in [(HEALTHY, True), ("llamacpp-ollama/llamacpp-drop-tool-result", False)]:
        rendered = captured(f"{launch}:apply_template_roundtrip")
        server = await Replay(MODELS, PROPS, rendered).identify()
        assert ("<tool_response>" in await server.rendered_prompt(rendered.request)) is shown


@pytest.mark.parametrize(
    ("file_type", "name"),
    [
        ("Q4_K - Medium", "Q4_K_M"),
        ("Q2_K - Medium", "Q2_K"),
        ("(guessed) IQ2_XXS - 2.0625 bpw", "IQ2_XXS"),
        ("all F32", "F32"),
        ("unknown, may not work", None),
        (None, None),
    ],
)
async def test_newer_builds_name_the_quantization(file_type, name):
    assert (await Replay(MODELS, edited(PROPS, model_ftype=file_type)).identify()).facts.quantization == name


async def test_any_build_tells_the_bits_of_a_weight():
    # Q8_0 stores 32 weights in 34 bytes.
    assert (await Replay(MODELS, PROPS).identify()).facts.bits_per_weight == 8.5
