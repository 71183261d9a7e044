import pytest

from tests.real.engines.agent import HEALTHY, diagnose, outcome
from tests.real.engines.model import ollama_template


def test_healthy(ollama):
    assert outcome(diagnose(ollama)) == HEALTHY


def test_a_bare_import(lab):
    with lab.ollama(None) as server:
        result = diagnose(server)
    assert outcome(result) == ("fail", "template_lacks_tools")
    assert "TEMPLATE" in result["findings"][0]["fix"]


def test_a_tiny_context_that_cuts_the_prompt_in_silence(lab):
    with lab.ollama(ollama_template(), OLLAMA_CONTEXT_LENGTH="256") as server:
        assert outcome(diagnose(server)) == ("fail", "context_too_small")


@pytest.mark.slow
def test_a_template_that_drops_tool_results(lab):
    with lab.ollama(ollama_template().replace("{{ .Content }}\n</tool_response>", "</tool_response>")) as server:
        assert outcome(diagnose(server)) == ("fail", "history_misrendered")
