import pytest

from roofline_mcp.clients.thinking import thinking_for
from roofline_mcp.engines.server import ServerFacts
from roofline_mcp.models.detection import ChatTemplate, Detection

SWITCH = {"chat_template_kwargs": {"enable_thinking": False}}
DISABLED = {"thinking": {"type": "disabled"}}
NO_EFFORT = {"reasoning": {"effort": "none"}}


def model(reasoning="think", **switch):
    return Detection(
        "m", "folder", "inferred", reasoning=reasoning, thinking_switch=switch or None, template=ChatTemplate("")
    )


def switched_off(engine, api, detection, release=None):
    return thinking_for(api, ServerFacts(engine=engine, version=release), detection, wanted=False)


# Each row was seen to work on the real engine, with a template that shows the switch.
@pytest.mark.parametrize(
    ("engine", "api", "fields"),
    [
        ("vllm", "chat", SWITCH),
        ("vllm", "messages", SWITCH | DISABLED),
        ("vllm", "responses", NO_EFFORT),
        ("sglang", "chat", SWITCH),
        ("sglang", "messages", DISABLED),
        ("sglang", "responses", NO_EFFORT),
        ("llamacpp", "chat", SWITCH),
        ("llamacpp", "messages", SWITCH),
        ("llamacpp", "responses", NO_EFFORT),
        ("ollama", "chat", {"reasoning_effort": "none"}),
        ("ollama", "messages", DISABLED),
        ("ollama", "responses", NO_EFFORT),
    ],
)
def test_each_engine_is_sent_the_fields_that_it_reads(engine, api, fields):
    thinking = switched_off(engine, api, model(enable_thinking=False))

    assert (thinking.request_fields, thinking.stays_on) == (fields, False)


def test_the_models_own_switch_is_sent():
    thinking = switched_off("vllm", "chat", model(thinking_budget=0))

    assert thinking.request_fields == {"chat_template_kwargs": {"thinking_budget": 0}}


@pytest.mark.parametrize(
    ("engine", "release", "detection", "flag"),
    [
        ("llamacpp", "b9222", model(enable_thinking=False), """--chat-template-kwargs '{"enable_thinking": false}'"""),
        ("llamacpp", "1.0", model(thinking=False), """--chat-template-kwargs '{"thinking": false}'"""),
        ("vllm", None, model(thinking=False), """--default-chat-template-kwargs '{"thinking": false}'"""),
    ],
)
def test_a_switch_that_no_request_reaches_is_given_as_a_launch_flag(engine, release, detection, flag):
    thinking = switched_off(engine, "responses", detection, release)

    assert (thinking.request_fields, thinking.stays_on) == ({}, True)
    assert flag in thinking.advice


def test_thinking_is_left_on_unless_asked_and_the_advice_shows_the_switch():
    thinking = thinking_for("chat", ServerFacts(engine="vllm"), model(enable_thinking=False), wanted=True)

    assert thinking.request_fields == {}
    assert "--no-thinking" in thinking.advice
    assert '"enable_thinking": false' in thinking.advice


@pytest.mark.parametrize(("detection", "stays_on"), [(model(), True), (model(reasoning=None), False)])
def test_nothing_is_sent_for_a_model_with_no_switch(detection, stays_on):
    thinking = switched_off("vllm", "chat", detection)

    assert (thinking.request_fields, thinking.stays_on) == ({}, stays_on)


@pytest.mark.parametrize(
    "detection", [None, Detection("m", "name"), Detection("m", "name", "inferred", reasoning="think")]
)
def test_a_model_whose_template_was_not_seen_gets_the_usual_switch_and_is_called_unknown(detection):
    thinking = switched_off(None, "chat", detection)

    assert thinking.request_fields == SWITCH
    assert "not known" in thinking.advice


@pytest.mark.parametrize(("has_parser", "fields"), [(False, DISABLED), (True, {})])
def test_sglang_is_asked_for_thinking_only_when_it_has_a_reasoning_parser(has_parser, fields):
    facts = ServerFacts(engine="sglang", has_reasoning_parser=has_parser)

    assert thinking_for("messages", facts, model(enable_thinking=False), wanted=True).request_fields == fields
