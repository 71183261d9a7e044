import pytest

from roofline_mcp.catalog.clients import known_client
from roofline_mcp.clients.fit import Fit
from roofline_mcp.engines.server import ServerFacts


def fit(client="claude-code", route="served", engine="vllm", context=131_072, served=("m",), **asked):
    facts = ServerFacts(
        engine=engine, served_models=served, model=asked.get("asked_model", "m"), context_tokens=context
    )
    return Fit(known_client(client), facts, route, **asked)


@pytest.mark.parametrize(
    ("engine", "context", "words"),
    [
        ("ollama", 4096, ["does not fit", "OLLAMA_CONTEXT_LENGTH=65536"]),
        ("vllm", 32_768, ["little room", "--max-model-len 65536"]),
        ("ollama", None, ["are assumed", "as low as 4,096"]),
        ("llamacpp", None, ["are assumed", "--ctx-size 65536"]),
    ],
)
def test_a_small_or_unknown_window_is_met_with_the_engines_own_setting(engine, context, words):
    [warning] = fit(engine=engine, context=context).warnings()

    assert [word for word in words if word not in warning] == []


def test_a_window_can_be_enough_for_one_client_and_not_for_another():
    assert fit("opencode", context=32_768).warnings() == []
    assert fit("qwen-code", context=32_768).warnings() != []


@pytest.mark.parametrize(
    ("told", "asked", "used"), [(None, 70_000, 70_000), (90_000, 70_000, 70_000), (70_000, 90_000, 70_000)]
)
def test_a_given_window_never_exceeds_the_servers(told, asked, used):
    assert fit(context=told, asked_context=asked).context_tokens == used


@pytest.mark.parametrize(("client", "uses_proxy"), [("claude-code", True), ("codex", True), ("opencode", False)])
def test_a_proxy_stands_in_for_any_route_but_chat(client, uses_proxy):
    missing = fit(client, "missing")

    assert missing.uses_proxy == uses_proxy
    assert ("a proxy is needed" in missing.warnings()[0]) == uses_proxy


@pytest.mark.parametrize("route", ["wants_key", "unknown"])
def test_an_unclear_answer_brings_a_warning_and_no_proxy(route):
    assert not fit(route=route).uses_proxy
    assert "/v1/messages" in fit(route=route).warnings()[0]


@pytest.mark.parametrize("engine", ["sglang", "llamacpp"])
def test_codex_is_warned_of_engines_that_drop_its_mcp_tools(engine):
    assert "no MCP tool" in fit("codex", engine=engine).warnings()[0]
    assert fit("codex", engine=engine, asked_proxy=True).warnings() == []
    assert fit("opencode", engine=engine).warnings() == []


@pytest.mark.parametrize("fact", ["has_tool_parser", "template_supports_tools"])
def test_a_server_that_says_it_cannot_call_tools_is_sent_to_the_doctor(fact):
    facts = ServerFacts(model="m", context_tokens=131_072, **{fact: False})

    [warning] = Fit(known_client("opencode"), facts, "served").warnings()

    assert "diagnose_backend" in warning


def test_other_served_models_are_named_until_one_is_chosen():
    assert "`other:latest`" in fit(served=("m", "other:latest")).warnings()[0]
    assert fit(served=("m", "other:latest"), asked_model="other").warnings() == []
    assert "does not list `typo`" in fit(asked_model="typo").warnings()[0]


@pytest.mark.parametrize(("release", "is_warned"), [("0.24.0", True), ("0.32.6", True), ("0.32.7", False)])
def test_namespaces_are_warned_of_until_the_release_that_expands_them(release, is_warned):
    facts = ServerFacts(engine="ollama", version=release, served_models=("m",), model="m", context_tokens=131_072)
    warnings = Fit(known_client("codex"), facts, "served").warnings()

    assert any("`namespace`" in warning for warning in warnings) == is_warned
