from concurrent.futures import ThreadPoolExecutor, wait

import httpx
import pytest

from tests.real.engines.agent import HEALTHY, agent_beside, diagnose, doctor, outcome
from tests.real.engines.lab import ONE_SLOT
from tests.real.engines.model import DROP_TOOL_RESULTS, edited_template
from tests.real.engines.process import client_of


def doctor_under_a_liveness_probe(server):
    """`/health` must answer within 1 s throughout. Each poll has a new connection, as those of Kubernetes do."""
    with ThreadPoolExecutor() as pool, client_of(server.url, 600) as client:
        run, waits = pool.submit(doctor, server), []
        while wait([run], timeout=0.2).not_done:
            waits.append(client.get("/health").raise_for_status().elapsed.total_seconds())
    print(f"The slowest of {len(waits)} answers of /health took {max(waits):.2f} s.")
    assert max(waits) < 1
    return run.result()


def test_healthy(llama_server):
    assert outcome(doctor_under_a_liveness_probe(llama_server)) == HEALTHY


@pytest.mark.parametrize("remote", [False, True], ids=["beside", "remote"])
def test_no_jinja(lab, remote):
    with lab.llama_server("--no-jinja") as server:
        result = diagnose(server, remote=remote)
    assert outcome(result) == ("fail", "tool_parser_missing")
    assert (result["flags"], result["warnings"]) == (["--jinja"], [])


def test_chatml(lab):
    # The model does not know ChatML's end of turn, and would write on for minutes.
    with lab.llama_server(*ONE_SLOT, "--chat-template", "chatml", "--reverse-prompt", "<|im_end|>") as server:
        assert outcome(doctor_under_a_liveness_probe(server)) == ("fail", "template_lacks_tools")


@pytest.mark.slow
def test_a_template_that_drops_tool_results(lab, tmp_path):
    with lab.llama_server(*ONE_SLOT, "--chat-template-file", edited_template(tmp_path, *DROP_TOOL_RESULTS)) as server:
        assert outcome(diagnose(server)) == ("fail", "history_misrendered")


@pytest.mark.slow
def test_a_context_split_among_too_many_slots(lab):
    with lab.llama_server("-c", "1024", "-np", "4") as server:
        assert outcome(diagnose(server)) == ("fail", "context_too_small")


def test_a_missing_key_is_asked_for_and_a_given_one_is_never_shown(lab):
    key = "plain-words-as-a-key"
    with lab.llama_server("--no-jinja", "--api-key", key) as server:
        locked = diagnose(server, remote=True)
        with agent_beside(server, env={"INFER_URL": server.url, "INFER_API_KEY": key}) as agent:
            opened = agent.call("diagnose_backend")
            report = agent.read(f"roofline://reports/{opened['report_id']}")
    assert locked["verdict"] == "unreachable"
    assert "INFER_API_KEY" in locked["next_step"]
    assert outcome(opened) == ("fail", "tool_parser_missing")
    assert key not in f"{opened}{report}"


def test_a_router_is_not_made_to_load_a_model_for_detection(lab):
    with lab.llama_router() as server, agent_beside(server) as agent:
        detected = agent.call("detect_family", model=server.url)
        [model] = httpx.get(f"{server.url}/v1/models", trust_env=False).json()["data"]
    assert detected["call_format"] == "hermes"
    assert model["status"]["value"] == "unloaded"


@pytest.mark.slow
def test_a_healthy_router(lab):
    with lab.llama_router() as server:
        assert outcome(diagnose(server)) == HEALTHY


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "cause"),
    [(("--skip-chat-parsing",), "tool_parser_missing"), (("--chat-template", "granite-4.0"), "template_lacks_tools")],
    ids=["parsing-off", "name-taken-as-the-template"],
)
def test_other_mistakes_in_the_flags(lab, flags, cause):
    with lab.llama_server(*ONE_SLOT, *flags) as server:
        assert outcome(diagnose(server)) == ("fail", cause)
