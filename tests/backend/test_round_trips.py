"""The chain of requests of a whole diagnosis, which a distant server makes slow. `benchmarks.distance` times it."""

import collections
from dataclasses import replace
from functools import partial

import pytest

from roofline_mcp.backend.connection import connected, studied
from roofline_mcp.backend.target import resolve_target
from roofline_mcp.operations.dispatch import call_tool
from roofline_mcp.wire.client import Http
from tests.support.far_engines import CAUSES, KINDS, Far, count_trips, far_engine

URL = "http://127.0.0.1:1"
# In the order of CAUSES: healthy, wrong parser, no parser, template without tools, dropped results, stream fault.
MOST_TRIPS = {
    "vllm": (4, 5, 6, 5, 5, 5),
    "sglang": (4, 6, 6, 5, 5, 6),
    "llamacpp": (3, 5, 5, 4, 4, 5),
    "gateway": (3, 3, 4, 5, 5, 4),
}


def reaching(caller, far):
    return replace(caller, connect=partial(Http, transport=far))


@pytest.mark.parametrize("state", CAUSES)
@pytest.mark.parametrize("kind", KINDS)
def test_a_diagnosis_takes_few_round_trips_and_asks_nothing_twice(caller, kind, state):
    far = Far(far_engine(kind, state))
    result, trips = count_trips(partial(call_tool, "diagnose_backend", {"url": URL}, reaching(caller, far)))
    if CAUSES[state]:
        assert result.fields["findings"][0]["cause"] in CAUSES[state]
    assert result.fields["verdict"] == ("fail" if CAUSES[state] else "pass")
    assert trips <= dict(zip(CAUSES, MOST_TRIPS[kind], strict=True))[state]
    light = collections.Counter((path, body) for _, path, body in far.sent if path != "/v1/chat/completions")
    assert max(light.values()) == 1


@pytest.mark.parametrize(("state", "is_proved"), [("wrong parser", True), ("stream fault", False)])
def test_samples_go_through_a_servers_parsers_only_if_it_has_the_wrong_one(caller, state, is_proved):
    far = Far(far_engine("sglang", state))
    result, _ = count_trips(partial(call_tool, "diagnose_backend", {"url": URL}, reaching(caller, far)))
    assert any(path == "/parse_function_call" for _, path, _ in far.sent) is is_proved
    assert ("tool parser `qwen` passed" in (result.fields["proof"] or "")) is is_proved


@pytest.mark.parametrize(("kind", "trips_to_study"), [("vllm", 1), ("sglang", 1), ("llamacpp", 0)])
def test_a_study_that_is_put_off_gives_the_same_stack(caller, kind, trips_to_study):
    async def stack(*, put_off, studies):
        far = reaching(caller, Far(far_engine(kind)))
        async with connected(far, resolve_target(caller, URL), studies_prompts=not put_off) as connection:
            return [(await studied(connection)).stack for _ in range(studies)] or [connection.stack]

    [at_once], _ = count_trips(partial(stack, put_off=False, studies=0))
    assert at_once.detection.call_format == "hermes"
    assert count_trips(partial(stack, put_off=True, studies=0))[1] == 2
    assert count_trips(partial(stack, put_off=True, studies=2)) == ([at_once] * 2, 2 + trips_to_study)
