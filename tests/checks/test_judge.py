"""`direct_url` tells a proxy's faults from the engine's."""

import pytest

from tests.checks.test_weak_models import HABITS
from tests.support.harness import (
    assert_judged_the_same_again,
    detail,
    engine,
    first_cause,
    gateway,
    smoke_result,
    smoked,
)
from tests.support.twists import FAULTS

pytestmark = pytest.mark.anyio


def proxy(fault=None, **settings):
    return gateway(fault and FAULTS[fault].twist, shows="nothing", **settings)


@pytest.mark.parametrize(
    ("fault", "cause", "check"),
    [
        ("tools dropped", "proxy_drops_tools", "one_call"),
        ("result blanked", "proxy_drops_tools", "round_trip"),
        ("second call lost", "proxy_drops_tools", "parallel_calls"),
        ("numbers as strings", "proxy_drops_tools", "typed_arguments"),
        ("index constant", "proxy_breaks_stream", "parallel_calls"),
        ("no last event", "proxy_breaks_stream", "one_call"),
    ],
)
async def test_a_proxys_fault_is_named_with_the_first_difference(caller, fault, cause, check):
    result = await smoke_result(caller, proxy(fault), behind=gateway())
    assert (result.verdict, first_cause(result)) == ("fail", cause)
    assert detail(result, "hop").startswith(f"The proxy is at fault. The first difference is in `{check}`")
    await assert_judged_the_same_again(caller, result)


async def test_an_engines_fault_is_not_the_proxys(caller):
    result = await smoke_result(caller, proxy("call swallowed"), behind=gateway(FAULTS["call swallowed"].twist))
    assert first_cause(result) == "tool_parser_wrong"
    assert detail(result, "hop").startswith("The engine is at fault")
    await assert_judged_the_same_again(caller, result)


async def test_a_faithful_proxy_passes_and_both_hops_are_in_the_report(caller):
    done = await smoked(caller, proxy(), behind=gateway())
    assert {check.status for check in done.result.checks} == {"pass"}
    assert len({record.url for record in done.report.exchanges}) == 2


async def test_a_habit_that_the_engine_shows_to_be_the_models_is_not_the_proxys(caller):
    upstream = engine(HABITS["writes one line"][0])
    assert (await smoke_result(caller, proxy(upstream=upstream), behind=gateway(upstream=upstream))).verdict == "pass"


async def test_a_fault_that_the_proxy_mends_is_a_warning(caller):
    result = await smoke_result(caller, proxy(), behind=gateway(FAULTS["id missing"].twist))
    assert (result.verdict, result.checks[-1].status) == ("pass", "warn")
