import pytest

from tests.real.engines.agent import HEALTHY, diagnose, outcome
from tests.real.engines.lab import SGLANG_HEALTHY


def test_healthy(sglang):
    assert outcome(diagnose(sglang)) == HEALTHY


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (("--tool-call-parser", "qwen3_coder"), "tool_parser_wrong"),
        ((), "tool_parser_missing"),
        (("--tool-call-parser", "auto"), "tool_parser_missing"),
    ],
    ids=["wrong", "none", "auto-finds-none"],
)
def test_a_parser_mistake_gets_the_flags_of_the_healthy_server(lab, flags, cause):
    with lab.sglang(*flags) as server:
        results = [diagnose(server), diagnose(server, remote=True)]
    for result in results:
        assert outcome(result) == ("fail", cause)
        assert tuple(result["flags"]) == SGLANG_HEALTHY


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (("--chat-template", "chatml"), "template_lacks_tools"),
        (("--reasoning-parser", "deepseek-r1"), "reasoning_parser_wrong"),
    ],
    ids=["chatml", "needless-reasoning-parser"],
)
def test_other_mistakes_in_the_flags(lab, flags, cause):
    with lab.sglang(*SGLANG_HEALTHY, *flags) as server:
        assert outcome(diagnose(server)) == ("fail", cause)
