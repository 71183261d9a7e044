import pytest

from tests.real.engines.agent import HEALTHY, outcome, smoke
from tests.real.engines.lab import litellm_route
from tests.real.engines.model import MODEL


@pytest.fixture(scope="module")
def proxy(lab, vllm, vllm_with_wrong_parser):
    model = f"hosted_vllm/{MODEL}"
    with lab.litellm(
        healthy=litellm_route(vllm.url, model),
        drops_tools=litellm_route(vllm.url, model, additional_drop_params=["tools", "tool_choice"]),
        wrong_parser=litellm_route(vllm_with_wrong_parser.url, model),
    ) as server:
        yield server


def test_a_healthy_proxy_passes(proxy, vllm):
    assert outcome(smoke(proxy, model="healthy", direct_url=vllm.url)) == HEALTHY


def test_a_proxy_that_drops_the_tools_is_blamed(proxy, vllm):
    assert outcome(smoke(proxy, model="drops_tools", direct_url=vllm.url)) == ("fail", "proxy_drops_tools")


def test_a_proxy_is_not_blamed_for_the_engine_behind_it(proxy, vllm_with_wrong_parser):
    result = smoke(proxy, model="wrong_parser", direct_url=vllm_with_wrong_parser.url)
    assert outcome(result) == ("fail", "tool_parser_wrong")
    assert "proxy" not in [finding["layer"] for finding in result["findings"]]
