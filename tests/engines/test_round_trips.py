"""How many requests in a row it takes to know a server and its prompts."""

import collections
import json
from functools import partial

import anyio
import httpx
import pytest

from roofline_mcp.concurrency import gather
from roofline_mcp.engines.identify import identify
from roofline_mcp.policy import Endpoint
from roofline_mcp.wire.client import Http
from tests.engines.replay import Replay, answer, edited, model_list
from tests.engines.test_llamacpp import MODELS, PROPS, ROUTER, routed
from tests.engines.test_ollama import OLLAMA, models
from tests.engines.test_vllm import VLLM
from tests.support.far_engines import Far, count_trips, far_engine

SGLANG = ["sglang/qwen__get_v1_models", "sglang/qwen__server_info", "sglang/qwen__model_info"]


def identified(*answers, **wanted):
    replay = Replay(*answers, delay_s=1)
    server, trips = count_trips(partial(identify, replay.http, **wanted))
    return server.facts, trips, replay


def question(text="Hello", **fields):
    return {"model": "m", "messages": [{"role": "user", "content": text}], **fields}


@pytest.mark.parametrize(
    ("answers", "engine"),
    [
        (VLLM, "vllm"),
        (SGLANG, "sglang"),
        ([MODELS, PROPS], "llamacpp"),
        ([model_list(routed("a", "loaded")), ROUTER], "llamacpp"),
        (OLLAMA, "ollama"),
        ([model_list({"id": "m", "owned_by": "acme"})], None),
        # The owner alone does not make it Ollama.
        ([model_list({"id": "m", "owned_by": "library"})], None),
    ],
)
def test_a_server_is_known_after_two_round_trips(answers, engine):
    facts, trips, _ = identified(*answers)
    assert (facts.engine, trips) == (engine, 2)


def test_a_wish_for_another_model_costs_no_more():
    listing = model_list(*({"id": name, "owned_by": "vllm", "root": f"/{name}"} for name in ("a", "b:latest")))
    facts, trips, _ = identified(listing, wishes=[None, "missing", "B", "a"])
    assert (facts.model, facts.model_source, trips) == ("b:latest", "/b:latest", 2)


def test_an_ollama_model_in_another_namespace_costs_one_more():
    facts, trips, _ = identified(
        *OLLAMA, model_list({"id": "someone/m:latest", "owned_by": "someone"}), model="someone/m"
    )
    assert (facts.engine, facts.version, trips) == ("ollama", "0.24.0", 3)


def test_a_cloud_model_is_not_shown_ahead():
    stored = models("/api/tags", {"name": "big:cloud", "remote_host": "https://cloud.example"}, {"name": "local"})
    _, _, replay = identified(*OLLAMA, model_list({"id": "big:cloud", "owned_by": "library"}), stored)
    assert replay.sent_to("/api/show") == [{"model": "local"}]


def test_a_prompt_is_asked_for_once_whether_whole_or_streamed():
    far = Far(far_engine("vllm"))

    async def ask():
        server = await identify(Http(Endpoint("http://127.0.0.1:1"), far))
        requests = [question(), question(stream=True, max_tokens=5), question("Another")]
        first = await gather(partial(server.rendered_prompt, request) for request in requests)
        return [*first, await server.with_facts(slots=1).rendered_prompt(question())]

    (whole, streamed, other, again), trips = count_trips(ask)
    assert whole == streamed == again != other
    assert (trips, [path for _, path, _ in far.sent].count("/tokenize")) == (4, 2)


@pytest.mark.parametrize(("slots", "at_once"), [(1, 7), (4, 7), (16, 16)])
def test_llama_server_is_left_threads_for_its_health(slots, at_once):
    answered = collections.Counter()
    replay = Replay(MODELS, edited(PROPS, total_slots=slots), answer("/apply-template", {"prompt": "p"}), delay_s=1)

    async def ask(server, number):
        await server.rendered_prompt(question(str(number)))
        answered[anyio.current_time()] += 1

    async def ask_many():
        server = await replay.identify()
        await gather(partial(ask, server, number) for number in range(50))

    count_trips(ask_many)
    assert max(answered.values()) == at_once


@pytest.mark.parametrize(("status", "prompts", "asked_again"), [(400, ["p", None], False), (503, None, True)])
def test_a_refusal_is_an_answer_and_being_busy_is_none(status, prompts, asked_again):
    asked, engine = [], far_engine("llamacpp")

    def reply(request):
        if request.url.path != "/apply-template":
            return httpx.Response(200, json=engine.answer(request.url.path, None)[1])
        asked.append(json.loads(request.content)["messages"][0]["content"])
        return httpx.Response(200 if asked[-1] == "Hello" else status, json={"prompt": "p"})

    async def ask():
        server = await identify(Http(Endpoint("http://127.0.0.1:1"), httpx.MockTransport(reply)))
        return [await server.rendered_prompts([question(), question("Odd")]) for _ in range(2)]

    assert count_trips(ask)[0] == [prompts, prompts]
    assert (asked.count("Hello"), asked.count("Odd")) == (1, 1 + asked_again)


@pytest.mark.parametrize(("takes_many", "requests"), [(True, 1), (False, 4)])
def test_sglang_turns_many_prompts_into_text_at_once_if_it_can(takes_many, requests):
    class Choosy(Far):
        async def handle_async_request(self, request):
            reply = await super().handle_async_request(request)
            return reply if takes_many or b"[[" not in request.content else httpx.Response(400)

    far, words = Choosy(far_engine("sglang")), ["One", "Two", "Three", "One"]

    async def ask():
        server = await identify(Http(Endpoint("http://127.0.0.1:1"), far))
        return await server.rendered_prompts([question(word) for word in words])

    assert count_trips(ask)[0] == [f"<|turn|>user\n{word}<|end|>\n<|turn|>assistant\n" for word in words]
    assert [path for _, path, _ in far.sent].count("/v1/detokenize") == requests


def test_a_routers_refusal_counts_for_nothing_until_the_model_is_loaded():
    route = "/apply-template?autoload=false"
    replay = Replay(model_list(routed("m", "unloaded")), ROUTER, answer(route, {}, 400))

    async def ask():
        server = await replay.identify()
        before = await server.rendered_prompts([question()])
        replay.answers[route] = answer(route, {"prompt": "p"})
        return before, await server.rendered_prompt(question())

    assert count_trips(ask)[0] == (None, "p")
