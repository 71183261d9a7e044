import pytest

from roofline_mcp.checks.judge import judge
from roofline_mcp.engines.server import ServerFacts
from roofline_mcp.launch.definition import read_command_line
from roofline_mcp.models.detect import detect_name
from roofline_mcp.observations import SIGNS_OF_HEALTH, Observation, Symptom
from roofline_mcp.recording.recording import Recording, Stack
from roofline_mcp.recording.turn import Turn
from tests.support.captures import captured
from tests.support.explaining import findings_for

HERMES_CALL = '<tool_call>\n{"name": "get_weather", "arguments": {"city": "Paris"}}\n</tool_call>'
HERMES_FLAGS = ["--enable-auto-tool-choice", "--tool-call-parser", "hermes"]


def live(symptom, text="", **fields):
    return Observation(symptom, f"Seen: {symptom}.", text, probe="one_call", **fields)


def launched(command, **fields):
    read = read_command_line(command)
    return Stack(engine=read.engine, command=read, **fields)


def causes_of(*observations, stack=None, **circumstances):
    return [finding.cause for finding in findings_for(observations, stack, circumstances)]


def test_signs_of_health_alone_give_no_finding():
    assert causes_of(*map(live, SIGNS_OF_HEALTH)) == []


@pytest.mark.parametrize("symptom", sorted(set(Symptom) - SIGNS_OF_HEALTH))
def test_every_fault_gets_findings_with_evidence_a_fix_and_a_check(symptom):
    findings = findings_for([live(symptom)], Stack())
    assert 1 <= len(findings) <= 3
    assert all(finding.evidence and finding.fix and finding.next_check for finding in findings)
    assert (findings[0].cause == "unknown") == (symptom is Symptom.SERVER_ERROR)


@pytest.mark.parametrize(
    ("symptom", "cause"),
    [
        ("call_swallowed", "tool_parser_wrong"),
        ("tools_not_in_prompt", "template_lacks_tools"),
        ("result_not_in_prompt", "history_misrendered"),
        ("result_ignored", "history_misrendered"),
        ("history_refused", "template_rejects_history"),
        ("feature_refused", "api_unsupported"),
        ("arguments_corrupted", "engine_parser_bug"),
        ("arguments_invalid", "engine_parser_bug"),
        ("arguments_missing", "engine_parser_bug"),
        ("call_lost", "engine_parser_bug"),
        ("call_repeated", "engine_parser_bug"),
        ("reply_malformed", "engine_parser_bug"),
        ("stream_malformed", "stream_parser_bug"),
        ("stream_unfinished", "stream_parser_bug"),
        ("thinking_in_answer", "reasoning_parser_missing"),
        ("answer_in_thinking", "reasoning_parser_wrong"),
        ("call_forced", "tool_choice_forced"),
        ("gibberish", "model_degraded"),
        ("cut_by_limit", "output_truncated"),
        ("prompt_truncated", "context_too_small"),
        ("unreachable", "endpoint_wrong"),
    ],
)
def test_a_live_symptom_with_nothing_else_known_has_its_usual_cause(symptom, cause):
    assert causes_of(live(Symptom(symptom)))[0] == cause


@pytest.mark.parametrize(
    "symptom", ["call_as_text", "call_swallowed", "call_lost", "arguments_invalid", "endless_reply"]
)
def test_a_fault_of_streams_alone_is_the_stream_parsers_or_the_proxys(symptom):
    seen = (live(Symptom(symptom), streamed=True), live(Symptom.CALL_PARSED, streamed=False))
    assert causes_of(*seen, only_streamed="")[0] == "stream_parser_bug"
    assert causes_of(*seen, only_streamed="", only_proxied="")[0] == "proxy_breaks_stream"


def test_a_swallowed_call_names_the_parser_that_reads_the_raw_output():
    stack = launched("vllm serve ./m --enable-auto-tool-choice --tool-call-parser qwen3_coder")
    [finding] = findings_for([live(Symptom.CALL_SWALLOWED, HERMES_CALL)], stack)
    assert (finding.cause, finding.confidence, finding.flags) == ("tool_parser_wrong", "high", HERMES_FLAGS)
    assert " ".join(HERMES_FLAGS) in finding.fix


def test_the_same_output_under_the_right_parser_is_not_blamed_on_the_launch():
    stack = launched("vllm serve ./m --enable-auto-tool-choice --tool-call-parser hermes")
    findings = findings_for([live(Symptom.CALL_SWALLOWED, HERMES_CALL)], stack)
    assert findings[0].cause == "engine_parser_bug"
    assert any("Your parser is right" in sentence for sentence in findings[0].evidence)
    assert not any(finding.flags for finding in findings)


def test_a_call_that_the_model_wrote_badly_is_the_models():
    stack = launched("vllm serve ./m --enable-auto-tool-choice --tool-call-parser hermes")
    seen = live(Symptom.CALL_AS_TEXT, HERMES_CALL.replace('"Paris"', "Paris"))
    assert causes_of(seen, stack=stack)[0] == "model_degraded"


def test_vllms_refusal_gets_the_flags_for_the_model():
    stack = launched("vllm serve Qwen/Qwen2.5-7B-Instruct", detection=detect_name("Qwen/Qwen2.5-7B-Instruct"))
    error = '"auto" tool choice requires --enable-auto-tool-choice and --tool-call-parser to be set'
    [finding] = findings_for([live(Symptom.SERVER_ERROR, error, status=400)], stack)
    assert (finding.cause, finding.confidence, finding.flags) == ("tool_parser_missing", "high", HERMES_FLAGS)


def test_llama_server_without_jinja_gets_that_flag():
    observations = judge(
        Recording(Stack(), [Turn.of("replay", captured("llamacpp-ollama/llamacpp-no-jinja:basic"))])
    ).observations
    [finding] = findings_for(observations, launched("llama-server -m m.gguf --no-jinja"))
    assert (finding.cause, finding.confidence, finding.flags) == ("tool_parser_missing", "high", ["--jinja"])


def test_what_the_server_says_of_its_parser_beats_auto_in_the_command():
    facts = ServerFacts(has_tool_parser=False)
    stack = launched("sglang serve ./m --tool-call-parser auto", facts=facts)
    finding = findings_for([live(Symptom.CALL_AS_TEXT, HERMES_CALL)], stack)[0]
    assert (finding.cause, finding.flags) == ("tool_parser_missing", ["--tool-call-parser", "qwen"])


def test_two_faults_that_have_nothing_in_common_are_both_sure():
    stack = launched("vllm serve ./m --enable-auto-tool-choice --tool-call-parser qwen3_coder")
    seen = [live(Symptom.CALL_SWALLOWED, HERMES_CALL), live(Symptom.THINKING_IN_ANSWER, "Hm.</think>Hello")]
    found = {finding.cause: finding.confidence for finding in findings_for(seen, stack)}
    assert found == {"tool_parser_wrong": "high", "reasoning_parser_missing": "high"}


def test_a_cut_prompt_explains_the_missing_tools():
    assert causes_of(live(Symptom.TOOLS_NOT_IN_PROMPT), live(Symptom.PROMPT_TRUNCATED)) == ["context_too_small"]


def test_with_no_engine_known_the_fix_has_the_flags_of_each():
    fix = findings_for([live(Symptom.CALL_SWALLOWED, HERMES_CALL)], Stack())[0].fix
    assert "--tool-call-parser hermes" in fix
    assert "--tool-call-parser qwen`" in fix


def test_a_right_parser_in_a_launch_file_that_may_be_stale_needs_a_restart():
    stack = launched(f"vllm serve ./m {' '.join(HERMES_FLAGS)}", command_may_be_stale=True)
    first = findings_for([live(Symptom.CALL_SWALLOWED, HERMES_CALL)], stack)[0]
    assert (first.cause, first.flags) == ("tool_parser_wrong", HERMES_FLAGS)
    assert any("may not have been restarted" in sentence for sentence in first.evidence)


def test_a_fault_seen_only_through_the_proxy_is_settled():
    only_proxied = {"only_proxied": "It fails only through the proxy."}
    (finding,) = findings_for([live(Symptom.NO_CALL, proxied=True)], Stack(), only_proxied)
    assert (finding.cause, finding.confidence) == ("proxy_drops_tools", "high")
    assert "After the fix" in finding.next_check


def test_mcp_tools_that_never_reach_the_model_need_a_proxy_for_codex():
    first = findings_for([live(Symptom.FEATURE_IGNORED)], Stack(engine="sglang", client="codex"))[0]
    assert first.cause == "api_unsupported"
    assert "`proxy: true`" in first.fix


def test_a_swallowed_call_is_settled_when_the_server_shows_a_parser_but_not_its_name():
    stack = Stack(engine="vllm", facts=ServerFacts(engine="vllm", has_tool_parser=True))
    first = findings_for([live(Symptom.CALL_SWALLOWED, HERMES_CALL)], stack)[0]
    assert (first.cause, first.confidence, first.flags) == ("tool_parser_wrong", "high", HERMES_FLAGS)


def test_a_template_without_tools_accounts_for_its_refusal_of_tool_turns():
    refusal = live(Symptom.SERVER_ERROR, "Unknown role: tool", status=400)
    assert causes_of(refusal)[0] == "template_rejects_history"
    assert causes_of(refusal, live(Symptom.TOOLS_NOT_IN_PROMPT))[0] == "template_lacks_tools"
