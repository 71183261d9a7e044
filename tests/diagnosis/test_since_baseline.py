import shlex
from dataclasses import replace

import pytest

from roofline_mcp.diagnosis.since_baseline import with_changes
from roofline_mcp.engines.arguments import read_command
from roofline_mcp.engines.server import ServerFacts
from roofline_mcp.models.detection import Detection
from roofline_mcp.recording.judgement import Check, Judgement
from roofline_mcp.recording.launch_flags import launch_flags
from roofline_mcp.recording.recording import EarlyEnd, Recording, Stack
from roofline_mcp.recording.report import make_report


def report(command=None, *, has_process=True, template=None, prompts=None, checks=None, end=None, **told):
    facts, argv = ServerFacts(**{"engine": "vllm", "model": "m"} | told), shlex.split(command or "")
    stack = Stack(
        engine=facts.engine,
        engine_version=facts.version,
        command=read_command(argv) if argv else None,
        facts=facts,
        detection=Detection("m", "server", prompt_hash=prompts),
        template_hash=template,
    )
    judged = [Check(name=name, status=status, detail="") for name, status in (checks or {"a": "pass"}).items()]
    verdict = "fail" if any(check.status == "fail" for check in judged) else "pass"
    made = make_report(Recording(stack), replace(Judgement(verdict, checks=judged), unfinished=end), [], "quick")
    made.launch_flags = launch_flags(argv) if argv and has_process else None
    return made


def changes(before, after):
    return [str(change) for change in with_changes(after, before).changes]


@pytest.mark.parametrize(
    ("fact", "old", "new", "shown"),
    [
        ("engine", "vllm", "sglang", "engine vllm → sglang"),
        ("version", "1", "2", "release 1 → 2"),
        ("model_source", "org/a", "org/b", "model org/a → org/b"),
        ("tool_parser", "hermes", "qwen", "tool_parser hermes → qwen"),
        ("has_reasoning_parser", True, False, "reasoning_parser set → none"),
        ("quantization", "Q8_0", "Q2_K", "quantization Q8_0 → Q2_K"),
        ("kv_cache_type", "auto", "fp8", "kv_cache_type auto → fp8"),
        ("context_tokens", 8192, 4096, "window 8192 → 4096"),
        ("template", "a" * 64, "b" * 64, f"template {'a' * 12} → {'b' * 12}"),
        ("prompts", "a" * 64, "b" * 64, f"template {'a' * 12} → {'b' * 12}"),
    ],
)
def test_a_fact_is_a_change_only_where_both_runs_know_it(fact, old, new, shown):
    before, after, unknown = (report(**{fact: value}) for value in (old, new, None))
    assert changes(before, after) == [shown]
    assert changes(before, before) == changes(before, unknown) == changes(unknown, after) == []


def test_like_is_compared_with_like():
    assert changes(report(template="a" * 64), report(prompts="b" * 64)) == []
    assert changes(report(has_tool_parser=True), report(tool_parser="hermes")) == []


def test_flags_are_compared_with_their_values_whatever_their_order_spelling_port_or_key():
    before = report("vllm serve m --port 1 --api-key first-key --max_num_seqs=4 --enforce-eager --seed 1")
    assert changes(before, report("vllm serve m --seed 1 --enforce-eager --max-num-seqs 4 --api-key second-key")) == []
    after = report("vllm serve m --api-key first-key --max-num-seqs 4 --seed 2 --speculative-config '{\"n\": 3}'")
    assert changes(before, after) == [
        "--seed 1 → 2",
        '--speculative-config unset → {"n": 3}',
        "--enforce-eager set → unset",
    ]
    assert "first-key" not in before.model_dump_json()


def test_flags_from_a_launch_file_are_compared_by_name():
    before = report("vllm serve m --seed 1 --port 1", has_process=False)
    assert changes(before, report("vllm serve m --seed 1 --enforce-eager")) == ["--enforce-eager unset → set"]
    assert changes(before, report()) == []


def test_flags_that_the_server_tells_are_compared():
    before, after = (
        report(engine="sglang", launch_command=f"python -m sglang.launch_server --model-path m --tp {count}")
        for count in (2, 4)
    )
    assert changes(before, after) == ["--tp-size 2 → 4"]


def test_a_bad_replica_is_a_regression_once():
    sound = report(checks={"a": "pass", "b": "pass"})
    odd = report(checks={"a": "pass", "b": "pass", "replicas": "fail"})
    again = report(checks={"a": "fail", "b": "pass", "replicas": "fail"})
    assert (changes(sound, odd), with_changes(odd, sound).exit_code()) == (["replicas pass → fail"], 1)
    assert with_changes(again, odd).exit_code() == 0
    assert changes(odd, sound) == ["replicas fail → pass"]


def test_an_unfinished_run_shows_a_regression_but_never_that_there_is_none():
    before, end = report(checks={"a": "fail", "b": "pass", "c": "pass"}), EarlyEnd("too_slow", "")
    as_before = with_changes(report(checks={"a": "fail", "b": "pass", "c": "skip"}, end=end), before)
    assert (as_before.changes, as_before.exit_code()) == ([], 2)
    assert with_changes(report(checks={"a": "fail", "b": "fail", "c": "skip"}, end=end), before).exit_code() == 1
