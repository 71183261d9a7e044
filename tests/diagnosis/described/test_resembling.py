from unittest import mock

import pytest

from roofline_mcp.catalog.causes import causes
from roofline_mcp.diagnosis.described import resembling
from roofline_mcp.diagnosis.described.resembling import read_terms
from roofline_mcp.observations import Observation, Symptom
from roofline_mcp.sources.paste.hints import Hints
from roofline_mcp.sources.paste.read import read_paste
from tests.support.explaining import explain

HERMES = "vllm serve Qwen/Qwen3-8B --enable-auto-tool-choice --tool-call-parser hermes"
HERMES_CALL = '<tool_call>\n{"name": "ls", "arguments": {}}\n</tool_call>'


def by_rules(evidence, *seen, **hints):
    with mock.patch.object(resembling, "resemblance", side_effect=lambda _: dict.fromkeys(causes(), 0)):
        return explain(evidence, *seen, **hints)


@pytest.fixture
def insist_on(monkeypatch):
    """Replaces the model with one that is certain of a cause."""

    def insist(cause):
        monkeypatch.setattr(resembling, "resemblance", lambda _: dict.fromkeys(causes(), 0) | {cause: 100})

    return insist


@pytest.mark.parametrize(
    ("evidence", "cause"),
    [
        ("Only this framework trips over the calls; my ten-line script handles them.", "client_mishandles_calls"),
        ("The Q2 file is hopeless at picking functions, unlike the Q8.", "model_degraded"),
        ("The wheel was compiled for another CUDA and torch.", "unrelated"),
    ],
)
def test_a_description_that_no_rule_settles_gets_the_cause_that_it_resembles(evidence, cause):
    first = explain(evidence)[0]
    assert first.cause == cause
    assert any("resemble examples of this cause" in sentence for sentence in first.evidence)


@pytest.mark.parametrize(
    "evidence",
    ["hey there", "it doesn't work", "Tools are broken in Claude Code.", "How do I bake bread?", "12345", "日本語"],
)
def test_text_with_too_little_in_it_stays_unknown(evidence):
    assert explain(evidence)[0].cause == "unknown"


@pytest.mark.parametrize(
    "evidence",
    [
        "The GPU runs out of memory when my agent sends tools.",
        "nvidia-smi reports a driver and library version mismatch",
        "pip install fails while it builds the wheel",
    ],
)
def test_memory_driver_and_install_faults_stay_unrelated(evidence):
    assert explain(evidence)[0].cause == "unrelated"


def test_resemblance_alone_is_never_more_than_a_low_confidence(insist_on):
    insist_on("endpoint_wrong")
    findings = explain("The reasoning leaks into the answer.")
    assert findings[0].cause == "endpoint_wrong"
    assert {finding.confidence for finding in findings} == {"low"}


def test_agreeing_with_the_rules_adds_no_confidence(insist_on):
    insist_on("tool_parser_wrong")
    first = explain("The call is printed as text.")[0]
    assert (first.cause, first.confidence) == ("tool_parser_wrong", "low")


def test_a_near_proof_is_left_as_it_is(insist_on):
    insist_on("model_degraded")
    evidence = "500 tools param requires --jinja flag"
    assert explain(evidence) == by_rules(evidence)
    assert explain(evidence)[0].confidence == "high"


def test_a_live_probe_is_left_as_it_is(insist_on):
    insist_on("endpoint_wrong")
    seen = Observation(Symptom.NO_CALL, "No call came back.", probe="one_call")
    assert explain("It fails.", seen) == by_rules("It fails.", seen)


def test_a_cause_that_clearly_leads_by_the_rules_stays_first(insist_on):
    insist_on("endpoint_wrong")
    assert explain("The output is pure gibberish.")[0].cause == "model_degraded"


@pytest.mark.parametrize("cause", ["tool_parser_wrong", "tool_parser_missing"])
def test_a_parser_that_is_shown_to_be_right_is_not_blamed(insist_on, cause):
    insist_on(cause)
    assert cause not in [finding.cause for finding in explain(HERMES_CALL, command=HERMES)]


def test_terms_are_stems_concepts_and_their_pairs():
    assert {"word:cal", "words:los cal", "concept:LOSE", "concepts:LOSE CALL"} <= read_terms("It lost calls.")


def test_routine_log_lines_and_a_quoted_conversation_are_not_wording():
    paste = 'INFO 10-09 banana\nIt hangs. {"model": "m", "messages": [{"role": "user", "content": "melon"}]}'
    terms = resembling.features_of(read_paste(paste, Hints())[0].account, {}, [])
    assert terms & {"word:it", "word:hang", "word:banana", "word:melon"} == {"word:it", "word:hang"}
