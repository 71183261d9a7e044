import contextlib

import pytest
from pydantic import ValidationError

from roofline_mcp.catalog.engines import known_engines
from roofline_mcp.catalog.intake import IntakeEntry
from roofline_mcp.catalog.registry import known_releases
from roofline_mcp.models.detection import ChatTemplate
from roofline_mcp.models.sandbox import with_template
from roofline_mcp.templates.chats import write_chat
from roofline_mcp.templates.intake import EngineRefuses, Route, handling_for, intake_for
from roofline_mcp.templates.route import may_move_late_system

pytestmark = pytest.mark.anyio
PLAIN = "{% for m in messages %}{{ m.role }}:{{ m.content }}{{ m.tool_calls | tojson if m.tool_calls }}{% endfor %}"
REFUSES = PLAIN.replace("{{", "{{ raise_exception('No.') if m.role == 'system' and not loop.first }}{{", 1)
DROPS = PLAIN.replace("{{ m.content }}", "{{ m.content if m.role != 'system' or loop.first }}")
LATE = "system user system"


def intake_on(route, source, render):
    return intake_for(route.api, handling_for(route, source, render), render)


async def on(route, text, work):
    template = ChatTemplate(text, is_lenient=route.engine == "llamacpp")
    return await with_template(template, lambda render: work(route, text, render))


async def fed(route, script, text=PLAIN):
    return await on(route, text, lambda *given: intake_on(*given)(write_chat(script).request))


async def said(route, script, text=PLAIN):
    return [(each["role"], each.get("content")) for each in (await fed(route, script, text))["messages"]]


async def roles(route, script, text=PLAIN):
    return " ".join(role for role, _ in await said(route, script, text))


@pytest.mark.parametrize(
    ("route", "text", "expected"),
    [
        (Route("vllm"), PLAIN, "system user"),
        (Route("vllm"), "{# 'developer' #}" + PLAIN, "system user developer"),
        (Route("vllm", "0.22.1"), PLAIN, "system user developer"),
        (Route("sglang"), PLAIN, "system user developer"),
        (Route("sglang", api="responses"), PLAIN, "system user system"),
        (Route("sglang", "0.5.21", "responses"), PLAIN, "system user"),
        (Route("llamacpp"), PLAIN, "system user system"),
        (Route("llamacpp"), "<|channel|>" + PLAIN, "system user developer"),
        (Route("ollama"), PLAIN, "system user developer"),
    ],
)
async def test_the_developer_role(route, text, expected):
    assert await roles(route, "system user developer", text) == expected


@pytest.mark.parametrize(
    ("route", "text", "expected"),
    [
        (Route("vllm", api="chat"), REFUSES, LATE),
        (Route("vllm", api="messages"), REFUSES, "system user"),
        (Route("vllm", api="messages"), DROPS, LATE),
        (Route("vllm", api="messages"), PLAIN, LATE),
        (Route("vllm", "0.30.0", "messages"), PLAIN, "system user"),
        (Route("vllm", "0.30.0", "messages", is_passed=True), PLAIN, LATE),
        (Route("sglang", "0.5.23", "messages"), DROPS, "system user"),
        (Route("llamacpp", api="messages"), REFUSES, LATE),
    ],
)
async def test_a_late_system_message(route, text, expected):
    assert await roles(route, LATE, text) == expected


@pytest.mark.parametrize(
    "start",
    [
        "{{ bos_token + '' }}",
        "{{ strftime_now('%Y') }}",
        "{% generation %}{% endgeneration %}",
        "{{ messages | tojson(ensure_ascii=False) }}",
    ],
)
async def test_the_engines_probe_lacks_what_transformers_adds(start):
    assert await roles(Route("vllm", api="messages"), LATE, start + PLAIN) == "system user"


async def test_a_note_keeps_a_late_system_message_in_its_place():
    assert await said(Route("sglang", api="messages"), "system user system answer system", REFUSES) == [
        ("system", "SYSTEM0x0"),
        ("user", "USER1x0\n\n<system>SYSTEM2x0</system>"),
        ("assistant", "ANSWER3x0"),
        ("user", "<system>SYSTEM4x0</system>"),
    ]


def test_which_releases_move_a_late_system_message():
    routes = [("vllm", None), ("sglang", "0.5.23"), ("sglang", None), ("llamacpp", None)]
    assert [may_move_late_system(Route(*route, "messages")) for route in routes] == [True, True, False, False]


@pytest.mark.parametrize(
    ("route", "script"),
    [
        (Route("vllm", "0.22.1", "messages"), LATE),
        (Route("sglang", "0.5.5"), "developer user"),
        (Route("sglang", "0.5.13", "responses"), "user"),
    ],
)
async def test_an_old_release_refuses(route, script):
    with pytest.raises(EngineRefuses):
        await fed(route, script)


LOOP = "{% for x in messages %}{% for part in x.content %}{% endfor %}{% endfor %}"
MACRO = (
    "{% macro f(c) %}{% for p in c %}{% endfor %}{% endmacro %}{% for x in messages %}{{ f(x.content) }}{% endfor %}"
)
STORED = "{% set ns = namespace() %}{% set ns.rest = messages[1:] %}"
TESTED = "{% for x in messages if x.content is not string %}{% for p in x.content %}{% endfor %}{% endfor %}" + PLAIN


@pytest.mark.parametrize(
    ("route", "text", "content"),
    [
        (Route("vllm"), PLAIN, "text"),
        (Route("vllm"), LOOP, "parts"),
        (Route("vllm", content_format="string"), LOOP, "text"),
        (Route("vllm", content_format="openai"), PLAIN, "parts"),
        (Route("vllm"), MACRO, "parts"),
        (Route("vllm", "0.29.0"), MACRO, "text"),
        (Route("vllm"), STORED + LOOP.replace("messages", "ns.rest"), "parts"),
        (Route("vllm", "0.32.0"), STORED + LOOP, "text"),
        (Route("sglang"), LOOP, "text"),
        (Route("sglang"), LOOP.replace("x", "msg"), "as_sent"),
        (Route("sglang"), "{# revision 2 #}", "as_sent"),
        (Route("llamacpp"), PLAIN, "text"),
        (Route("llamacpp"), LOOP, "parts"),
        (Route("llamacpp"), TESTED, "as_sent"),
        (Route("llamacpp", "b9222"), TESTED, "text"),
        (Route("llamacpp", "b9222"), "{% for t in tools %}{{ t.function | tojson }}{% endfor %}", "as_sent"),
    ],
)
async def test_the_form_of_content(route, text, content):
    assert (await on(route, text, handling_for)).content == content


async def test_null_and_a_result_among_parts():
    _, call, result = await said(Route("vllm"), "user call+null result+parts", LOOP)
    assert (call, result) == (("assistant", []), ("tool", "RESULT2x0"))


async def test_a_system_message_that_is_never_read_joins_the_next():
    text = PLAIN.replace("in messages", "in messages if m.role != 'system'")
    assert await said(Route("llamacpp"), "system user", text) == [("user", "SYSTEM0x0\nUSER1x0")]


@pytest.mark.parametrize(
    ("route", "text", "kind"),
    [
        (Route("vllm"), PLAIN, dict),
        (Route("sglang", "0.5.1"), PLAIN, str),
        (Route("llamacpp"), PLAIN, dict),
        (Route("llamacpp"), "{{ '>' + messages[1].tool_calls[0].function.arguments }}", str),
    ],
)
async def test_the_type_of_arguments(route, text, kind):
    call = (await fed(route, "user call result", text))["messages"][1]["tool_calls"][0]
    assert type(call["function"]["arguments"]) is kind


@pytest.mark.parametrize(
    ("route", "text", "fields"),
    [
        (Route("vllm"), PLAIN, {"reasoning", "reasoning_content", "thinking"}),
        (Route("vllm", "0.21.0"), PLAIN, set()),
        (Route("sglang", api="messages"), PLAIN, {"content"}),
        (Route("sglang", api="messages"), "{{ messages[0].reasoning_content }}", {"reasoning_content"}),
        (Route("llamacpp"), "<|channel|>" + PLAIN, {"reasoning_content", "thinking"}),
        (Route("llamacpp"), "[SYSTEM_PROMPT][TOOL_CALLS][ARGS]" + PLAIN, {"content"}),
    ],
)
async def test_where_past_thinking_goes(route, text, fields):
    message = (await fed(route, "user call+thought result", text))["messages"][1]
    assert {key for key, value in message.items() if "THOUGHT" in str(value)} == fields


@pytest.mark.parametrize(
    ("engine", "version", "turns"), [("vllm", "0.21.0", 5), ("vllm", None, 2), ("sglang", None, 1)]
)
async def test_the_items_of_responses_become_turns(engine, version, turns):
    found = await roles(Route(engine, version, "responses"), "user answer+thought calls+text result result")
    assert found.count("assistant") == turns


async def test_results_move_into_the_call():
    text = "{# '<|tool_call>call:' #}" + PLAIN
    _, turn, _ = (await fed(Route("llamacpp", "b9222"), "user call result answer user", text))["messages"]
    assert (turn["tool_responses"], turn["content"]) == ([{"name": "read_file7", "response": "RESULT2x0"}], "ANSWER3x0")


@pytest.mark.parametrize(("text", "key"), [(PLAIN, "function"), ("{{ tools[0].name.upper() }}", "name")])
async def test_tools_go_flat_when_the_template_raises(text, key):
    assert key in (await fed(Route("sglang"), "user", text))["tools"][0]


@pytest.mark.parametrize("api", ["chat", "messages", "responses"])
@pytest.mark.parametrize("engine", [engine.name for engine in known_engines()])
async def test_the_request_is_left_as_it_was(engine, api):
    script = "system developer user+parts system answer calls+text+thought result result+parts system"
    request = write_chat(script).request
    route = Route(engine, api=api)
    is_served = (await on(route, REFUSES, handling_for)).is_served
    with contextlib.nullcontext() if is_served else pytest.raises(EngineRefuses):
        await on(route, REFUSES, lambda *given: intake_on(*given)(request))
    assert request == write_chat(script).request


def test_every_bound_is_a_published_release():
    for engine in (engine for engine in known_engines() if engine.package):
        bounds = {bound for entry in engine.intake for bound in (entry.since, entry.until) if bound}
        assert bounds <= set(known_releases(engine.name))


@pytest.mark.parametrize("sets", [{"developper": "system"}, {"developer": "user"}])
def test_a_mistake_in_an_entry_stops_the_load(sets):
    with pytest.raises(ValidationError):
        IntakeEntry(source="", sets=sets)
