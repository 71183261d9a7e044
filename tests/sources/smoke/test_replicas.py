"""Several servers behind one address: the odd one is named, and nothing else is taken for one."""

import itertools
import random
import re
import zlib

import anyio
import pytest

from roofline_mcp.demo import scripted_model
from tests.support.gateway import Twist
from tests.support.harness import assert_judged_the_same_again, detail, engine, first_cause, gateway
from tests.support.real_life import Balanced, timed
from tests.support.twists import as_markup, calls, calls_become, drop_tools

NO_PARSER = '"auto" tool choice requires --enable-auto-tool-choice and --tool-call-parser to be set'
ODD = {
    "as text": calls_become(as_markup),
    "swallowed": calls_become(lambda function: ""),
    "refused": Twist(refusal=lambda request: request.get("tools") and (400, NO_PARSER)),
    "no tools": Twist(request=drop_tools),
}


def at_random(seed, count=3):
    chance = random.Random(seed)
    return lambda request: chance.randrange(count)


def in_turn(count, first=0):
    places = itertools.count(first)
    return lambda request: next(places) % count


def by_prompt(request):
    """As a balancer does that keeps a prompt's cache warm."""
    return zlib.crc32(b"".join(re.findall(rb'"content": "[^"]*', request.content))) % 3


def named_pod(place):
    return {"x-served-by": f"pod-{place}", "x-upstream-time": str(place), "x-request-id": str(place)}


def three(odd, shows="all"):
    return [gateway(odd, shows=shows), gateway(shows=shows), gateway(shows=shows)]


def causes(result):
    return [finding.cause for finding in result.findings]


def test_one_bad_replica_of_three_is_named_in_every_one_of_twenty_runs(caller):
    views = itertools.cycle(("all", "usage", "nothing"))
    results = [timed(caller, Balanced(three(ODD["as text"], next(views)), at_random(seed)))[0] for seed in range(20)]
    assert [(result.verdict, causes(result)) for result in results] == [("fail", ["replicas_differ"])] * 20
    shares = [int(re.search(r"\((\d+)%\)", result.findings[0].evidence[0])[1]) for result in results]
    assert 28 < sum(shares) / len(shares) < 42
    assert "each one's own address" in results[0].findings[0].fix
    assert not results[0].findings[0].flags
    anyio.run(assert_judged_the_same_again, caller, results[0])


@pytest.mark.parametrize("fault", ODD)
@pytest.mark.parametrize("seed", range(3))
def test_whatever_becomes_of_the_call_on_the_odd_one(caller, fault, seed):
    result, _ = timed(caller, Balanced(three(ODD[fault], "usage"), at_random(seed)))
    assert causes(result) == ["replicas_differ"]


@pytest.mark.parametrize(("count", "first"), [(2, 0), (2, 1), (3, 0), (3, 1), (3, 2)])
def test_a_balancer_that_takes_them_in_turn_hides_nothing(caller, count, first):
    result, _ = timed(caller, Balanced(three(ODD["as text"], "usage"), in_turn(count, first)))
    assert causes(result) == ["replicas_differ"]


@pytest.mark.parametrize("pick", [at_random(1), by_prompt])
def test_a_header_that_names_the_odd_one_is_quoted(caller, pick):
    result, _ = timed(caller, Balanced(three(ODD["as text"], "usage"), pick, named_pod))
    assert causes(result) == ["replicas_differ"]
    assert "`x-served-by` is `pod-0`, and in the others `pod-" in " ".join(result.findings[0].evidence)
    assert "x-upstream-time" not in detail(result, "replicas")
    anyio.run(assert_judged_the_same_again, caller, result)


def test_a_release_that_differs_is_quoted(caller):
    def older(path, request):
        return (200, {"version": "0.25.1"}) if path == "/version" else engine()(path, request)

    replicas = [gateway(ODD["as text"], upstream=older), gateway()]
    result, _ = timed(caller, Balanced(replicas, at_random(0, 2)))
    assert "gives its release as `0.25.1` and" in detail(result, "replicas")


def unsteady(seed, slip):
    """A model that slips on a third of its calls, as one may at temperature 0 when batches differ."""
    chance = random.Random(seed)

    def write(request):
        text = scripted_model.write(request)
        return slip(text) if "<tool_call>" in text and chance.random() < 1 / 3 else text

    return engine(write)


SLIPS = {
    "none": lambda text: text,
    "no markers": lambda text: re.sub("</?tool_call>", "", text),
    "broken JSON": lambda text: text.replace('"arguments":', '"arguments"').replace("</tool_call>", ""),
    "prose": lambda text: "I cannot look that up.",
}


@pytest.mark.parametrize("shows", ["all", "usage", "nothing"])
@pytest.mark.parametrize("slip", SLIPS)
def test_a_healthy_set_is_never_named_however_its_model_slips(caller, slip, shows):
    for seed in range(2):
        replicas = [gateway(upstream=unsteady(seed, SLIPS[slip]), shows=shows)] * 3
        result, _ = timed(caller, Balanced(replicas, at_random(seed), named_pod))
        assert "replicas_differ" not in causes(result)


def test_a_healthy_set_gets_no_further_request(caller):
    replicas = three(None)
    result, _ = timed(caller, Balanced(replicas, at_random(0), named_pod))
    assert (result.verdict, sum(len(replica.asked) for replica in replicas)) == ("pass", 20)


def test_a_fault_that_all_replicas_share_is_named_as_itself(caller):
    result, _ = timed(caller, Balanced([gateway(ODD["as text"], streamed=True)] * 3, at_random(0), named_pod))
    assert causes(result)[0] == "stream_parser_bug"


def test_a_stream_parser_that_fails_at_times_is_no_replica(caller):
    chance = random.Random(0)

    def at_times(choice):
        if calls(choice) and chance.random() < 0.5:
            ODD["as text"].choice(choice)

    result, _ = timed(caller, Balanced([gateway(Twist(choice=at_times), streamed=True)], lambda request: 0))
    assert first_cause(result) == "stream_parser_bug"
