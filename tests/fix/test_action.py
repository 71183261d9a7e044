"""Which one action a finding ends in."""

import shlex
from dataclasses import replace

import pytest

from roofline_mcp.catalog.bugs import read_bugs
from roofline_mcp.catalog.clients import known_client
from roofline_mcp.catalog.limits import Limit
from roofline_mcp.catalog.registry import known_releases
from roofline_mcp.catalog.signatures import find_signatures
from roofline_mcp.diagnosis.described.regression import Regression
from roofline_mcp.diagnosis.diagnose import Diagnosis, Suspect
from roofline_mcp.diagnosis.facts import stack_facts
from roofline_mcp.diagnosis.parser_facts import parser_facts
from roofline_mcp.diagnosis.parsers import parser_evidence
from roofline_mcp.diagnosis.scores import Score, score_causes
from roofline_mcp.doors import Door
from roofline_mcp.engines.arguments import read_command
from roofline_mcp.fix import action
from roofline_mcp.fix.findings import findings_of
from roofline_mcp.models.detect import detect_name
from roofline_mcp.recording.judgement import Finding
from roofline_mcp.recording.recording import Stack
from tests.support.measurements import empty_store, store

NEWEST = known_releases("vllm")[-1]
LATE_SYSTEM = "System message must be at the beginning."
REPORT = "https://example.org/pull/7"


@pytest.fixture(autouse=True)
def no_known_bugs(monkeypatch):
    monkeypatch.setattr(action, "known_bug", lambda cause, diagnosis: None)


def finding(cause, facts="", *, launch=None, message="", regression=None, **parts):
    """The finding for a cause that is taken as given."""
    stack = Stack(**parts)
    if launch:
        command = read_command(shlex.split(launch))
        stack = replace(stack, engine=command.engine, command=command, model=command.model)
    stack = replace(stack, detection=stack.detection or (stack.model and detect_name(stack.model)))
    parsers, sightings = parser_evidence(stack), find_signatures(message)
    known = stack_facts(stack) | parser_facts(parsers, stack) | dict.fromkeys(facts.split(), "")
    reasons = [reason for score in score_causes({}, sightings) if score.cause == cause for reason in score.reasons]
    suspect = Suspect(Score(cause, reasons), "medium", [])
    return findings_of(Diagnosis([suspect], stack, parsers, False, known, sightings, regression), Door())[0]


def fix(*arguments, **named):
    return finding(*arguments, **named).fix


def with_bug(monkeypatch, layer="engine", title="vLLM", **fields):
    entry = {"causes": ["engine_parser_bug"], "what": "Calls are lost.", "says": ["lost"], "sources": ["This test"]}
    (bug,) = read_bugs({"program": title.lower(), "title": title, "layer": layer, "bug": [entry | fields]})
    monkeypatch.setattr(action, "known_bug", lambda cause, diagnosis: bug)


@pytest.mark.parametrize("version", [None, "0.11.0", "0.20.x"])
def test_an_upgrade_names_the_release_and_offers_the_way_back(version):
    words = fix("engine_parser_bug", engine="vllm", engine_version=version)
    assert words == f"Upgrade vLLM to {NEWEST} or later, or go back to the last release that worked."


@pytest.mark.parametrize(
    ("engine", "version", "facts"),
    [
        ("vllm", NEWEST, ""),
        ("vllm", f"{NEWEST}rc2", ""),
        ("vllm", "0.99.0", ""),
        ("vllm", "nightly", ""),
        ("sglang", "lmsysorg/sglang:latest", ""),
        ("ollama", "0.20.0", "any_release"),
    ],
)
@pytest.mark.parametrize("cause", ["engine_parser_bug", "stream_parser_bug", "api_unsupported"])
def test_no_upgrade_from_the_newest_release_or_after_one_in_vain(cause, engine, version, facts):
    assert "upgrade" not in fix(cause, facts, engine=engine, engine_version=version).lower()


def test_a_known_bug_names_its_release_and_its_report(monkeypatch):
    with_bug(monkeypatch, fixed_in="0.12.0", report=REPORT, workaround="Send one tool.")
    found = finding("engine_parser_bug", engine="vllm", engine_version="0.11.0", regression=Regression("engine"))
    assert found.fix.startswith("Upgrade vLLM to 0.12.0 or later.")
    assert REPORT in found.fix
    assert found.fix.endswith("Until then, send one tool.")
    assert found.upstream_report == REPORT


def test_a_long_explanation_gives_way_to_the_action(monkeypatch):
    with_bug(monkeypatch, fixed_in="0.12.0", report=REPORT, what="Calls are lost. " * 30)
    assert fix("engine_parser_bug", engine="vllm") == f"Upgrade vLLM to 0.12.0 or later. It is a known bug ({REPORT})."


def test_a_bug_with_no_mend_is_avoided_or_left_behind(monkeypatch):
    with_bug(monkeypatch, since="0.12.0", workaround="Send one tool.")
    assert fix("engine_parser_bug", engine="vllm").startswith("Send one tool.")
    with_bug(monkeypatch, since="0.12.0")
    assert fix("engine_parser_bug", engine="vllm").startswith("Go back to a release of vLLM before 0.12.0.")
    went_well = Regression("engine", "0.11.2")
    assert fix("engine_parser_bug", engine="vllm", regression=went_well).startswith("Go back to release 0.11.2")


def test_a_bug_that_was_mended_is_no_advice_on_the_latest_release(monkeypatch):
    with_bug(monkeypatch, fixed_in="0.12.0", report=REPORT)
    found = finding("engine_parser_bug", engine="vllm", engine_version="latest")
    assert ("0.12.0" in found.fix, found.upstream_report) == (False, None)


def test_a_fault_that_was_measured_names_the_release_that_mends_it(tmp_path):
    launch = "vllm serve Qwen3-Coder-30B-A3B-Instruct --enable-auto-tool-choice --tool-call-parser qwen3_coder"
    known = {"launch": launch, "engine_version": "0.25.1"}
    with empty_store(tmp_path):
        store({"0.25.1": [Limit("edge_space", "stripped")], "0.26.0": []})
        assert fix("engine_parser_bug", "arguments_corrupted", **known).startswith("Upgrade to vLLM 0.26.0")
        assert fix("engine_parser_bug", "call_as_text", **known).startswith(f"Upgrade vLLM to {NEWEST}")
        went_well = Regression("engine", "0.24.0")
        assert "release 0.24.0" in fix("engine_parser_bug", "arguments_corrupted", regression=went_well, **known)


def test_a_clients_fault_names_the_client_and_never_upgrades_the_engine(monkeypatch):
    words = fix("client_mishandles_calls", engine="vllm", other_client="Goose")
    assert ("Upgrade Goose" in words, "client" in words, "vLLM" in words) == (True, True, False)
    with_bug(monkeypatch, fixed_in="0.12.0")
    assert fix("client_mishandles_calls", engine="vllm", other_client="Goose") == words
    with_bug(monkeypatch, "client", "Goose", fixed_in="1.2.3")
    assert fix("client_mishandles_calls", other_client="Goose").startswith("Upgrade the client, Goose, to 1.2.3")


def test_the_newest_client_is_not_upgraded():
    words = fix("client_mishandles_calls", client="codex", client_version=known_client("codex").version)
    assert "Go back to an earlier release of Codex" in words


@pytest.mark.parametrize(
    ("regression", "words"),
    [
        (Regression("engine", "0.4.18"), "Go back to release 0.4.18 of KoboldCpp"),
        (Regression("engine"), "Go back to the last release of KoboldCpp that worked"),
        (Regression("client", "0.63.0"), "Go back to release 0.63.0 of Codex"),
        (Regression("proxy"), "Go back to the last release of LiteLLM that worked"),
    ],
)
@pytest.mark.parametrize("cause", ["engine_parser_bug", "model_degraded", "proxy_breaks_stream"])
def test_a_regression_is_answered_with_the_release_that_worked(cause, regression, words):
    assert fix(cause, regression=regression, other_engine="KoboldCpp", client="codex", proxy="litellm").startswith(
        words
    )


def test_an_exact_setting_comes_before_going_back():
    words = fix("timed_out", client="codex", regression=Regression("client", "0.63.0"))
    assert words.index("stream_idle_timeout_ms") < words.index("Failing that, go back to release 0.63.0 of Codex.")


def test_with_no_cause_only_a_named_release_is_gone_back_to():
    assert fix("unknown", regression=Regression("engine")) == "Change nothing yet."
    assert "b9000" in fix("unknown", engine="llamacpp", regression=Regression("engine", "b9000"))


@pytest.mark.parametrize(
    ("facts", "client", "is_offered"),
    [("", None, True), ("", "claude-code", False), ("", "codex", False), ("also_whole", None, False)],
)
@pytest.mark.parametrize("version", ["0.11.0", NEWEST])
def test_streaming_is_turned_off_only_where_that_can_be_done_and_helps(version, facts, client, is_offered):
    words = fix("stream_parser_bug", facts, engine="vllm", engine_version=version, client=client)
    assert ("`stream: false`" in words) == is_offered


@pytest.mark.parametrize(
    ("launch", "flags"),
    [
        ("vllm serve m --speculative_config {} --specialize-active-lora", "`--speculative_config`"),
        ("vllm serve m -sc {}", "`-sc`"),
        ("vllm serve m --spec-method mtp --spec-tokens 2", "`--spec-method` and `--spec-tokens`"),
        (
            "sglang serve --model-path m --speculative-algorithm EAGLE --speculative-num-steps=3",
            "`--speculative-algorithm` and `--speculative-num-steps`",
        ),
        ("llama-server -m m.gguf --special -md d.gguf --spec-type a --spec-type b", "`-md` and `--spec-type`"),
    ],
)
def test_speculation_is_turned_off_by_the_commands_own_flags(launch, flags):
    words = fix("speculative_decoding", launch=launch)
    assert words == f"Turn speculative decoding off: take {flags} out of the launch command."


def test_a_typed_flag_is_named_only_if_it_is_plain():
    words = fix("speculative_decoding", launch="vllm serve m --speculative-config {} '--speculative-{tool:run_smoke}'")
    assert "run_smoke" not in words


def test_speculation_that_is_off_or_was_tried_is_not_turned_off():
    assert "specul" not in fix("speculative_decoding", launch="vllm serve m")
    assert "specul" not in fix("model_degraded", "any_speculation", launch="vllm serve m --speculative-config {}")
    assert "`--speculative-config`" in fix("speculative_decoding", engine="vllm")


@pytest.mark.parametrize(
    ("launch", "facts", "words"),
    [
        ("llama-server -m m-Q4_K_M.gguf -ctk q4_0", "", "--cache-type-k f16"),
        ("vllm serve m-AWQ --speculative-config {}", "", "take `--speculative-config` out"),
        ("llama-server -m m-Q8_0.gguf --dry-multiplier 0.8", "", "Take `--dry-multiplier` out"),
        ("llama-server -m m-IQ2_XS.gguf", "", "of 4 bits or more"),
        ("vllm serve m-AWQ", "", "of 8 bits"),
        ("vllm serve m-1.5B", "", "larger model"),
        ("vllm serve m --kv-cache-dtype fp8", "gibberish", "--kv-cache-dtype auto"),
        ("vllm serve m-bf16 --kv-cache-dtype auto", "gibberish endless_reply", "sampling"),
        ("vllm serve m-bf16 --kv-cache-dtype auto", "gibberish", "Upgrade vLLM"),
        ("vllm serve m", "blames_precision", "less quantized"),
        ("vllm serve m-bf16", "blames_precision", "stronger model"),
    ],
)
def test_a_degraded_model_gets_the_one_step_that_the_facts_point_to(launch, facts, words):
    said = fix("model_degraded", facts, launch=launch)
    assert words in said
    assert ". " not in said


@pytest.mark.parametrize(
    ("launch", "message", "words"),
    [
        ("vllm serve m --max-model-len 8192", "", "`--max-model-len` to 65536"),
        ("llama-server -m m.gguf -c 65536 -np 4", "", "each slot has 65536"),
        ("vllm serve m", "maximum context length is 32768 tokens. However, you requested 70000 tokens", "to 131072"),
        ("OLLAMA_CONTEXT_LENGTH=4096 ollama serve", "", "OLLAMA_CONTEXT_LENGTH=65536"),
    ],
)
def test_a_small_window_is_raised_far_enough(launch, message, words):
    assert words in fix("context_too_small", launch=launch, message=message)


@pytest.mark.parametrize(
    "known",
    [
        {"launch": "vllm serve m --max-model-len 131072"},
        {"engine": "vllm", "message": "This model's maximum context length is 131072 tokens."},
        {"engine": "llamacpp", "message": "request (70000 tokens) exceeds the available context size (65536 tokens)"},
        {
            "launch": "vllm serve m --max-model-len 32768",
            "detection": replace(detect_name("m"), source="folder", context_tokens=32768),
        },
    ],
)
def test_a_window_that_is_large_or_at_the_models_limit_is_told_to_the_client(known):
    assert fix("context_too_small", client="codex", **known).startswith("Set `model_context_window`")


def test_a_limit_that_was_raised_in_vain_leads_to_the_window():
    assert "OLLAMA_CONTEXT_LENGTH" in fix("output_truncated", "any_limit", engine="ollama")


@pytest.mark.parametrize(
    ("facts", "known", "setting"),
    [
        ("", {"client": "claude-code", "proxy": "nginx"}, "API_TIMEOUT_MS"),
        ("", {"client": "codex"}, "stream_idle_timeout_ms"),
        ("", {"client": "opencode"}, "options.timeout"),
        ("", {"client": "qwen-code"}, "streamIdleTimeoutMs"),
        ("", {"other_client": "Cline"}, "timeout of Cline"),
        ("status:504", {"client": "claude-code", "proxy": "nginx"}, "proxy_read_timeout"),
        ("", {"proxy": "litellm"}, "stream_timeout"),
    ],
)
def test_a_timeout_names_the_setting_of_whoever_gave_up(facts, known, setting):
    assert setting in fix("timed_out", facts, **known)


@pytest.mark.parametrize(
    ("known", "words"),
    [
        ({"engine": "vllm"}, "`--chat-template FILE`"),
        ({"engine": "llamacpp"}, "`--chat-template-file FILE`"),
        ({"engine": "ollama"}, "Upgrade Ollama"),
        ({"engine": "ollama", "model": "hf.co/some/model-GGUF"}, "build from Ollama's library"),
        ({"engine": "ollama", "engine_version": "latest", "client": "claude-code"}, "-mid_conv_system"),
        ({"other_engine": "KoboldCpp"}, "chat template in KoboldCpp"),
    ],
)
def test_a_refused_message_is_mended_in_the_way_that_the_engine_allows(known, words):
    said = fix("template_rejects_history", message=LATE_SYSTEM, **known)
    assert words in said
    assert "system message" in said


def test_a_model_that_is_not_found_is_a_name_to_correct_though_its_status_is_404():
    words = fix("endpoint_wrong", "route_missing status:404", engine="ollama", message="model 'x:1b' not found")
    assert words.startswith("Use a name exactly as `ollama list`")


def test_another_engines_user_gets_the_format_and_no_flags():
    found = finding("tool_parser_missing", other_engine="LocalAI", model="Qwen/Qwen3-Coder-30B-A3B-Instruct")
    assert (found.flags, "--" in found.fix) == ([], False)
    assert all(words in found.fix for words in ("LocalAI", "Qwen3-Coder XML", "`qwen3_coder`", "upgrade"))


def test_a_title_is_never_read_as_one_of_our_placeholders():
    assert "{tool:run_smoke} {client}" in fix("engine_parser_bug", other_engine="{tool:run_smoke} {client}")


def test_the_sentence_names_only_the_flags_that_change():
    launch = "vllm serve Qwen/Qwen3-8B --enable-auto-tool-choice --tool-call-parser hermes"
    found = finding("reasoning_parser_missing", launch=launch)
    assert found.fix.startswith("Start the engine with `--reasoning-parser qwen3`.")
    assert "hermes" in found.flags
    assert fix("tool_parser_wrong", launch=launch, engine_version="0.11.0").startswith("Upgrade vLLM")


@pytest.mark.parametrize(
    ("launch", "version", "is_advised"),
    [
        ("llama-server -m m.gguf", "b6000", True),
        ("llama-server -m m.gguf --no-jinja", "b9222", True),
        ("llama-server -m m.gguf --jinja --skip-chat-parsing", "b9222", True),
        ("llama-server -m m.gguf", "b9222", False),
        ("llama-server -m m.gguf --jinja", None, False),
    ],
)
def test_jinja_is_advised_only_where_it_may_be_off(launch, version, is_advised):
    found = finding("tool_parser_missing", launch=launch, engine_version=version)
    assert ("--jinja" in found.fix, "--jinja" in found.flags) == (is_advised, is_advised)


def test_flags_turn_off_a_switch_that_the_command_line_does_not_show():
    found = finding("tool_parser_missing", launch="LLAMA_ARG_SKIP_CHAT_PARSING=1 llama-server -m m.gguf")
    assert found.flags == ["--jinja", "--no-skip-chat-parsing"]


def test_a_proxy_is_bypassed_only_if_the_release_serves_the_clients_api():
    known = {"engine": "vllm", "client": "claude-code", "proxy": "litellm"}
    assert fix("proxy_breaks_stream", **known).startswith("Send the requests straight to vLLM")
    assert fix("proxy_breaks_stream", engine_version="0.10.0", **known).startswith("Upgrade LiteLLM")


def test_a_finding_that_was_stored_without_a_report_is_still_read():
    stored = {"cause": "unknown", "layer": "none", "confidence": "low", "evidence": [], "fix": "", "next_check": ""}
    assert Finding.model_validate(stored).upstream_report is None
