import json
from dataclasses import dataclass, field

import anyio
import pytest

from roofline_mcp.engines.server import Server, ServerFacts
from roofline_mcp.recording.recording import Recording, Stack
from roofline_mcp.sources import prefix
from roofline_mcp.sources.prefix import MOST_PAIRS, compare_prompts
from tests.support.cache_sessions import add_header, hit, judged, tapped, transcribed

pytestmark = pytest.mark.anyio


def in_order(messages, **variables):
    return "".join(f"<{each['role']}>{each['content'] or ''}{json.dumps(each.get('tool_calls'))}" for each in messages)


def last_result_only(messages, preserve_thinking=False, **variables):
    kept = [each for each in messages if preserve_thinking or each["role"] != "tool" or each is messages[-1]]
    return in_order(kept)


def system_first_only(messages, **variables):
    return None if any(each["role"] == "system" for each in messages[1:]) else in_order(messages)


@dataclass(frozen=True)
class Renderer(Server):
    template: object = in_order
    asked: list = field(default_factory=list)

    async def rendered_prompt(self, request):
        self.asked.append(request)
        return self.template(request["messages"], **request.get("chat_template_kwargs", {}))


async def compared(turns, template=in_order, engine=None):
    server = Renderer(None, ServerFacts(engine=engine, model="served"), template)
    return await compare_prompts(Recording(Stack(engine=engine), turns), server), server.asked


@pytest.mark.parametrize("api", ["chat", "messages", "responses"])
async def test_a_rewrite_and_the_switch_that_stops_it_are_found_on_each_api(api):
    turns = tapped(api=api)
    assert judged(turns, (await compared(turns))[0]).broken_by is None
    cache = judged(turns, (await compared(turns, last_result_only))[0])
    assert (cache.broken_by, cache.first_break_turn, cache.cause.switch) == ("template", 3, "preserve_thinking")


async def test_a_switch_that_does_not_help_is_not_named():
    changes, _ = await compared(tapped(), lambda messages, **variables: f"{len(messages)}{in_order(messages)}")
    assert [(change.shared < 2, change.mended_by) for change in changes.values()] == [(True, None)] * 5


@pytest.mark.parametrize("turns", [tapped(cached=hit), transcribed([(9000, 0), (9500, 5), (9900, 5)]), []])
async def test_nothing_is_asked_where_nothing_can_be_learnt(turns):
    assert await compared(turns) == ({}, [])


async def test_a_long_session_costs_few_requests_and_the_users_turn_is_among_them():
    def speak(number, chat):
        if number >= 30:
            chat["messages"].insert(60, {"role": "user", "content": "Go on."})

    changes, asked = await compared(tapped(50, edit=speak))
    assert {2, 30, 50} <= changes.keys()
    assert len(asked) == 2 * MOST_PAIRS


async def test_a_server_that_cannot_render_is_asked_once():
    changes, asked = await compared(tapped(), lambda messages: None)
    assert (changes, len(asked)) == ({}, 1)


async def test_a_server_that_hangs_is_given_up(monkeypatch):
    class Hanging(Server):
        async def rendered_prompt(self, request):
            await anyio.sleep_forever()

    monkeypatch.setattr(prefix, "_TIME_LIMIT_S", 0.01)
    assert await compare_prompts(Recording(Stack(), tapped()), Hanging(None, ServerFacts())) == {}


async def test_no_address_or_template_of_a_request_reaches_the_server():
    def attach(number, chat):
        chat["messages"][1]["content"] = [{"type": "image_url", "image_url": {"url": "http://images.invalid/a.png"}}]
        chat["chat_template_kwargs"] = {"chat_template": "{{ own }}"}

    _, asked = await compared(tapped(edit=attach))
    assert {request["model"] for request in asked} == {"served"}
    assert not any(text in json.dumps(asked) for text in ("images.invalid", "{{ own }}"))


@pytest.mark.parametrize(("engine", "by"), [("vllm", None), ("sglang", "client")])
async def test_the_header_is_rendered_as_the_engine_would(engine, by):
    turns = tapped(api="messages", edit_sent=add_header)
    assert judged(turns, (await compared(turns, engine=engine))[0], engine=engine).broken_by == by


@pytest.mark.parametrize(("template", "kind"), [(system_first_only, "late_system"), (in_order, None)])
async def test_a_late_system_message_that_the_engine_moves_to_the_top(template, kind):
    def remind(number, chat):
        for past in range(number, 0, -1):
            chat["messages"].insert(2 * past, {"role": "system", "content": f"Reminder {past}."})

    turns = tapped(api="messages", edit=remind)
    cause = judged(turns, (await compared(turns, template, "vllm"))[0]).cause
    assert (cause and cause.kind) == kind
