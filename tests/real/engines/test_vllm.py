import pytest

from tests.real.engines.agent import HEALTHY, agent_beside, diagnose, outcome, smoke
from tests.real.engines.lab import VLLM_HEALTHY
from tests.real.engines.model import DROP_TOOL_RESULTS, edited_template

FROM_ANYWHERE = pytest.mark.parametrize("remote", [False, True], ids=["beside", "remote"])


@pytest.fixture(scope="module")
def vllm_without_flags(lab):
    with lab.vllm() as server:
        yield server


@FROM_ANYWHERE
def test_one_call_finds_the_wrong_parser_and_its_flags_make_the_next_run_pass(vllm_with_wrong_parser, vllm, remote):
    broken = diagnose(vllm_with_wrong_parser, remote=remote)
    assert outcome(broken) == ("fail", "tool_parser_wrong")
    assert broken["findings"][0]["confidence"] == "high"
    assert tuple(broken["flags"]) == VLLM_HEALTHY == vllm.command.argv[-len(VLLM_HEALTHY) :]
    assert outcome(diagnose(vllm, remote=remote)) == HEALTHY


def test_the_report_holds_the_call_that_the_parser_swallowed(vllm_with_wrong_parser):
    with agent_beside() as agent:
        report_id = agent.call("run_smoke", url=vllm_with_wrong_parser.url)["report_id"]
        report = agent.read(f"roofline://reports/{report_id}")
        explained = agent.call("explain_failure", report_id=report_id)
    assert "<tool_call>" in report
    assert explained["findings"][0]["cause"] == "tool_parser_wrong"


@FROM_ANYWHERE
def test_no_parser_flags(vllm_without_flags, remote):
    result = diagnose(vllm_without_flags, remote=remote)
    assert outcome(result) == ("fail", "tool_parser_missing")
    assert tuple(result["flags"]) == VLLM_HEALTHY


def test_a_model_name_that_it_does_not_serve(vllm):
    assert outcome(smoke(vllm, model="granite"))[1] == "endpoint_wrong"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (("--tool-call-parser", "granite4"), "tool_parser_missing"),
        ((*VLLM_HEALTHY, "--tool-call-parser", "llama3_json"), "tool_parser_wrong"),
        ((*VLLM_HEALTHY, "--reasoning-parser", "qwen3"), "reasoning_parser_wrong"),
        ((*VLLM_HEALTHY, "--max-model-len", "128"), "context_too_small"),
    ],
    ids=["not-enabled", "other-markers", "needless-reasoning-parser", "tiny-context"],
)
def test_other_mistakes_in_the_flags(lab, flags, cause):
    with lab.vllm(*flags) as server:
        assert outcome(diagnose(server)) == ("fail", cause)
        assert outcome(diagnose(server, remote=True)) == ("fail", cause)


def test_a_template_that_drops_tool_results(lab, tmp_path):
    with lab.vllm(*VLLM_HEALTHY, "--chat-template", edited_template(tmp_path, *DROP_TOOL_RESULTS)) as server:
        assert outcome(diagnose(server)) == ("fail", "history_misrendered")


@pytest.mark.slow
def test_a_wrong_parser_in_a_config_file_is_not_taken_for_a_missing_one(lab, tmp_path):
    config = tmp_path / "serve.yaml"
    config.write_text("enable-auto-tool-choice: true\ntool-call-parser: llama3_json\n")
    with lab.vllm("--config", str(config)) as server:
        assert outcome(diagnose(server)) == ("fail", "tool_parser_wrong")
