"""Running some of the checks."""

import pytest

from roofline_mcp.checks.judge import judge
from roofline_mcp.errors import BadInput
from roofline_mcp.sources.smoke.probes import named_probes, probes_for
from tests.support.harness import gateway
from tests.support.real_life import recorded
from tests.support.transports import InMemory
from tests.support.twists import as_markup, calls_become


def test_a_plain_name_means_the_clients_form_too():
    assert [probe.name for probe in named_probes(["one_call", "schemas"], "codex")] == [
        "one_call",
        "codex/one_call",
        "codex/schemas",
    ]


@pytest.mark.parametrize(("name", "advice"), [("onecall", "`one_call`"), ("codex/one_call", "`codex` as `client`")])
def test_an_unknown_name_is_refused_with_the_next_step(name, advice):
    with pytest.raises(BadInput, match=advice):
        named_probes([name], None)


@pytest.mark.parametrize(
    "probe", [probe for probe in probes_for("full", None) if not probe.is_about_thinking], ids=lambda probe: probe.name
)
def test_each_check_passes_alone_on_a_healthy_server(caller, probe):
    server = gateway(shows="usage", apis=("chat", "messages", "responses"))
    judgement = judge(recorded(caller, InMemory(server), only=[probe.name])[0])
    assert (judgement.verdict, list(judgement.statuses)) == ("pass", [probe.name])


def test_one_check_is_enough_to_show_a_wrong_parser(caller):
    server = gateway(calls_become(as_markup), shows="usage")
    assert judge(recorded(caller, InMemory(server), only=["one_call"])[0]).verdict == "fail"
