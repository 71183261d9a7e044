"""The deeper probes blame a healthy engine for nothing but its real limits."""

import pytest

from tests.real.engines.agent import HEALTHY, failed_checks, outcome, smoke
from tests.real.engines.lab import ONE_SLOT

pytestmark = pytest.mark.slow

# These clients ask for 32,000 output tokens, which leaves no room for their prompt in the model's 32,768.
TOO_LARGE = {"first_request"}
# Only vLLM puts the tools of a namespace into the prompt.
NO_NAMESPACES = {"namespace"}
LIMITS = {
    # vLLM lowers such a budget to what is left of the window (`get_max_tokens`), so it only warns.
    "vllm": {"claude-code": set(), "codex": set(), "opencode": set(), "qwen-code": set()},
    "sglang": {"codex": NO_NAMESPACES, "opencode": TOO_LARGE, "qwen-code": TOO_LARGE},
}
# With a context of 4,096 tokens, every client's first request is too large.
for engine in ("small_llama_server", "ollama"):
    LIMITS[engine] = dict.fromkeys(LIMITS["vllm"], TOO_LARGE) | {"codex": TOO_LARGE | NO_NAMESPACES}


@pytest.fixture(scope="module")
def small_llama_server(lab):
    with lab.llama_server(*ONE_SLOT, "-c", "4096") as server:
        yield server


@pytest.fixture
def own_llama_server(lab):
    with lab.llama_server() as server:
        yield server


def on(engine, *arguments):
    """The cases of one server stay in one worker, and those of the others need not wait for them."""
    group = "shared" if engine in ("vllm", "sglang") else engine
    return pytest.param(engine, *arguments, marks=pytest.mark.xdist_group(group))


@pytest.mark.parametrize("engine", [on(engine) for engine in ("own_llama_server", "ollama", "vllm", "sglang")])
def test_full_depth(request, engine):
    assert outcome(smoke(request.getfixturevalue(engine), depth="full")) == HEALTHY


@pytest.mark.parametrize(("engine", "client"), [on(engine, client) for engine in LIMITS for client in LIMITS[engine]])
def test_each_client_meets_only_the_known_limits(request, engine, client):
    result = smoke(request.getfixturevalue(engine), client=client)
    assert failed_checks(result) == {f"{client}/{check}" for check in LIMITS[engine][client]}
    assert result["verdict"] == ("fail" if LIMITS[engine][client] else "pass")
    [first_request] = [check for check in result["checks"] if check["name"] == f"{client}/first_request"]
    # Codex names no budget.
    assert first_request["status"] in ("warn", "fail") or client == "codex"


def test_sglang_with_no_reasoning_parser_refuses_the_thinking_field_of_claude_code(sglang):
    result = smoke(sglang, client="claude-code")
    assert outcome(result) == ("fail", "reasoning_parser_missing")
    assert all(check.startswith("claude-code/") for check in failed_checks(result))
