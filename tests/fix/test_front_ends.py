"""A launch, a paste or a server behind a front end gets that front end's flags and names."""

import re
import shlex
from dataclasses import replace
from typing import get_args

import pytest

from roofline_mcp.catalog import formats
from roofline_mcp.catalog.bugs import bugs
from roofline_mcp.catalog.engines import known_engine, known_front_ends
from roofline_mcp.catalog.families import families
from roofline_mcp.catalog.location import RESOURCES
from roofline_mcp.catalog.registry import AUTO, described_names, every_name, known_releases, registry_for
from roofline_mcp.catalog.steps import steps
from roofline_mcp.engines.arguments import read_command
from roofline_mcp.engines.processes import EngineProcess
from roofline_mcp.errors import BadInput
from roofline_mcp.fix.proving import recommend_for_release
from roofline_mcp.fix.recommend import recommend
from roofline_mcp.models.detect import detect_name
from roofline_mcp.models.detection import Detection
from roofline_mcp.operations.dispatch import call_tool
from roofline_mcp.recording.recording import Stack
from roofline_mcp.sources.paste.hints import Hints
from roofline_mcp.sources.paste.read import read_paste
from roofline_mcp.vocabulary import KINDS, FrontEndName
from tests.engines.replay import Replay, answer, model_list
from tests.support.explaining import evidence_in, explain

pytestmark = pytest.mark.anyio

RUST = "VLLM_USE_RUST_FRONTEND=1 vllm serve"
TOGETHER = "python3 -m sglang_router.launch_server --model-path"
ROUTER = "python3 -m sglang_router.launch_router --worker-urls grpc://127.0.0.1:2 --model-path"
SWITCH, TOOL, REASONING = "--enable-auto-tool-choice", "--tool-call-parser", "--reasoning-parser"
# Paths that do not exist, so that only their names tell the family and nothing is downloaded.
CODER, QWEN, OSS = "/w/Qwen3-Coder-30B-A3B-Instruct", "/w/Qwen3.6-27B", "/w/gpt-oss-20b"
RUST_LOG = "(Rust pid=7) INFO 12-31 23:39:10 [hf.rs:149] loaded chat backend with Hugging Face model files"
XML_CALL = "<tool_call>\n<function=ls>\n<parameter=path>\n.\n</parameter>\n</function>\n</tool_call>"


@pytest.fixture(autouse=True)
def no_running_engines(monkeypatch):
    monkeypatch.setattr("roofline_mcp.fix.release.find_engines", list)


@pytest.fixture
def render(caller):
    async def render(command, **arguments):
        outcome = await call_tool("render_launch_flags", {"command": command, **arguments}, caller)
        return outcome.fields | {"exit_code": outcome.exit_code}

    return render


def test_each_file_is_in_the_vocabulary_and_names_only_known_markups():
    assert {path.stem for path in (RESOURCES / "front_ends").iterdir()} == set(get_args(FrontEndName))
    for known in known_front_ends():
        assert known.parsers.tool.keys() <= {each.id for each in formats.call_formats()}
        assert known.parsers.reasoning.keys() <= {each.id for each in formats.reasoning_styles()}
        for kind in KINDS:
            named = described_names(known.front, kind) | {pick.name for pick in known.parsers.picks.get(kind, ())}
            assert named - {AUTO, known.parsers.parses_nothing} <= every_name(known.front, kind)


@pytest.mark.parametrize("name", get_args(FrontEndName))
def test_no_step_that_gives_a_flag_gives_one_that_only_the_engine_has(name):
    known = known_engine(name)
    own, engines = ({option.flag for option in each.options.values()} for each in (known, known_engine(known.name)))
    giving = [text for text in (*known.steps.values(), *known.fixes.values()) if not text.startswith("Take ")]
    assert {flag for text in giving for flag in re.findall(r"--[\w-]+", text)}.isdisjoint(engines - own)
    assert known.steps.keys() <= steps().keys()


@pytest.mark.parametrize(
    ("command", "engine", "front_end"),
    [
        ("vllm-rs serve org/m", "vllm", "vllm-rust"),
        (f"{RUST} org/m", "vllm", "vllm-rust"),
        ("docker run -e VLLM_USE_RUST_FRONTEND=1 vllm/vllm-openai org/m", "vllm", "vllm-rust"),
        ("VLLM_USE_RUST_FRONTEND=0 vllm serve org/m", "vllm", None),
        ("VLLM_USE_RUST_FRONTEND=1 docker run vllm/vllm-openai org/m", "vllm", None),
        ("VLLM_USE_RUST_FRONTEND=1 python -m vllm.entrypoints.openai.api_server --model org/m", "vllm", None),
        ("VLLM_USE_RUST_FRONTEND=1 sglang serve org/m", "sglang", None),
        ("vllm-rs --server --m org/m", "vllm.rs", None),
        (f"{TOGETHER} org/m", "sglang", None),
        (f"{TOGETHER} org/m --grpc-mode", "sglang", "sglang-router-with-workers"),
        ("sglang-router server --model-path org/m --grpc-mode", "sglang", "sglang-router-with-workers"),
        (f"{ROUTER} org/m", "sglang", "sglang-router"),
    ],
)
def test_a_command_shows_its_front_end(command, engine, front_end):
    read = read_command(command.split())
    assert (read.engine, read.front_end, read.model) == (engine, front_end, "org/m")


def test_a_router_before_http_workers_is_no_engine():
    assert read_command(ROUTER.replace("grpc:", "http:").split()) is None


@pytest.mark.parametrize(
    ("launch", "before", "after"),
    [
        # What `auto` gets right is left to it.
        (f"{RUST} {CODER}", "", ""),
        (f"{RUST} {CODER}", f"{TOOL} auto", f"{TOOL} auto"),
        (f"{RUST} {OSS}", "", ""),
        (f"{RUST} /w/gemma-4-31B-it", "", ""),
        # It takes this one for Qwen3, which writes JSON.
        (f"{RUST} {QWEN}", "", f"{TOOL} qwen3_coder"),
        (f"{RUST} {QWEN}", f"{TOOL} auto", f"{TOOL} qwen3_coder"),
        (f"{RUST} {CODER}", f"{SWITCH} {TOOL} step3p5", f"{SWITCH} {TOOL} qwen3_coder"),
        (f"{RUST} {OSS}", f"{SWITCH} {TOOL} openai {REASONING} openai_gptoss", ""),
        (f"vllm-rs serve {OSS}", f"{TOOL} hermes", ""),
        (f"{RUST} /w/LFM2-1.2B", f"{SWITCH} {TOOL} lfm2", ""),
        (f"{TOGETHER} {CODER} --grpc-mode", "", "--router-tool-call-parser qwen_coder"),
        (f"{TOGETHER} {CODER} --grpc-mode", f"{TOOL} qwen", f"{TOOL} qwen --router-tool-call-parser qwen_coder"),
        (f"{TOGETHER} {CODER}", "", f"{TOOL} qwen3_coder"),
        (f"{ROUTER} {CODER}", f"{TOOL} qwen3_coder", f"{TOOL} qwen_coder"),
        (f"{ROUTER} /w/Kimi-K2-Instruct", f"{TOOL} kimi_k2", f"{TOOL} kimik2"),
        (f"{ROUTER} /w/DeepSeek-R1-0528", "", f"{TOOL} deepseek {REASONING} deepseek_r1"),
    ],
)
async def test_a_launch_gets_its_front_ends_flags_and_names(render, launch, before, after):
    result = await render(f"{launch} {before}".strip())
    assert (
        result["command"] or f"{launch} {before}"
    ).split() == f"{launch} {before if after is None else after}".split()


async def test_a_format_that_only_the_engine_reads_gets_no_name(render):
    result = await render(f"{RUST} /w/LFM2-1.2B")
    assert (result["flags"], result["diff"], result["exit_code"]) == ([], "", 2)
    assert "Python front end" in result["next_step"]


async def test_a_name_of_the_python_parsers_is_refused_as_an_override(render):
    with pytest.raises(BadInput, match=r"Rust front end [\d.]+ has no tool parser `pythonic`"):
        await render(f"{RUST} {CODER}", tool_parser="pythonic")


async def test_no_parser_is_asked_for_by_a_word_since_auto_would_bring_one(render):
    result = await render(f"{RUST} /w/Qwen3.5-27B {REASONING} qwen3", reasoning_parser="none")
    assert result["command"].endswith(f"{REASONING} none")


async def test_a_parser_that_reads_both_kinds_is_given_to_both_flags(render):
    result = await render(f"{RUST} /w/checkpoint", tool_parser="gemma4")
    assert result["flags"] == [TOOL, "gemma4", REASONING, "gemma4"]


@pytest.mark.parametrize(("release", "parser"), [("0.31.0", "qwen3_xml"), ("0.32.0", "hermes")])
async def test_a_name_that_changed_its_meaning_is_judged_by_the_release(render, release, parser):
    result = await render(f"{RUST} /w/Qwen3-32B {TOOL} qwen3_xml", engine_version=release)
    assert result["flags"] == [TOOL, parser]


async def test_the_router_is_meant_and_not_its_grpc_workers(render):
    worker = f"python3 -m sglang.launch_server --model-path {CODER} --grpc-mode"
    both = await render(f"{worker} &\n{ROUTER} {CODER}")
    assert re.findall(r"(?m)^\+p.*", both["diff"]) == [f"+{ROUTER} {CODER} {TOOL} qwen_coder"]
    alone = await render(worker)
    assert (alone["flags"], "router" in alone["warnings"][0]) == ([], True)


def test_every_name_for_the_rust_front_end_is_one_that_both_of_vllms_halves_take():
    """`vllm serve` checks the names in Python first, and the engine is given the reasoning parser's."""
    for release in known_releases("vllm-rust"):
        rust, python = registry_for("vllm-rust", release), registry_for("vllm", release)
        for family in families():
            fix = recommend(Detection("m", "name", "inferred", family.id, family.call_format, family.reasoning), rust)
            for kind in KINDS:
                assert fix.parser(kind) in {None, AUTO, *(rust.names(kind) & python.names(kind))}, (release, family.id)


async def test_nothing_that_was_measured_or_proved_of_the_python_parsers_is_claimed(caller):
    stack = Stack(engine="vllm", engine_version="0.25.1", command=read_command(["vllm", "serve", CODER]))
    python = await recommend_for_release(caller, detect_name(CODER), stack, prove=True)
    stack = replace(stack, command=read_command(["vllm-rs", "serve", CODER]))
    rust = await recommend_for_release(caller, detect_name(CODER), stack, prove=True)
    assert python.proof.is_stored
    assert (rust.proof.status, rust.proof.is_stored, rust.proof.limits) == ("not_run", False, ())


async def test_a_recommendation_follows_the_front_end_that_runs_here(caller, monkeypatch):
    process = EngineProcess(1, read_command(["vllm", "serve", OSS], {"VLLM_USE_RUST_FRONTEND": "1"}), None, 0)
    monkeypatch.setattr("roofline_mcp.fix.release.find_engines", lambda: [process])
    result = (await call_tool("recommend_parsers", {"model": "gpt-oss:20b"}, caller)).fields
    assert (result["engine"], result["tool_parser"], result["flags"]) == ("vllm", "auto", [])


async def test_a_live_server_shows_the_rust_front_end():
    listing = model_list({"id": "m", "owned_by": "vllm-frontend-rs", "max_model_len": 4096})
    facts = (await Replay(listing, answer("/version", {"version": "0.35.0"})).identify()).facts
    assert (facts.engine, facts.version, Stack(engine="vllm", facts=facts).front) == ("vllm", "0.35.0", "vllm-rust")


@pytest.mark.parametrize(
    ("command", "flags"),
    [
        (f"{RUST} {QWEN}", f"{TOOL} qwen3_coder"),
        (f"vllm-rs serve {CODER} {TOOL} none", f"{TOOL} qwen3_coder"),
        (f"{TOGETHER} {CODER} --grpc-mode --router-tool-call-parser qwen", "--router-tool-call-parser qwen_coder"),
    ],
)
def test_a_finding_has_the_front_ends_flags(command, flags):
    finding = explain(f"The call comes back in content as text:\n{XML_CALL}", command=command)[0]
    assert shlex.join(finding.flags) == flags


def test_no_flags_are_found_for_a_format_that_is_read_with_none():
    call = '<|channel|>commentary to=functions.ls <|constrain|>json<|message|>{"path": "."}<|call|>'
    findings = explain(f"The call comes back in content as text:\n{call}", command=f"{RUST} {OSS}")
    assert findings
    assert not any(each.flags or each.fix.startswith("Start the engine with") for each in findings)


async def test_the_summary_has_the_flags_of_the_front_end(render):
    assert "`--router-tool-call-parser qwen_coder`" in (await render(f"{TOGETHER} {CODER} --grpc-mode"))["summary"]


def test_a_parser_that_auto_chose_is_not_called_missing():
    assert "parser_suits_model" in evidence_in("It fails.", command=f"{RUST} {CODER}").facts
    assert "tool_parser_unset" not in evidence_in("It fails.", command=f"{RUST} {OSS}").facts
    assert "tool_parser_unset" not in evidence_in(f"non-default args: {{'port': 1}}\n{RUST_LOG}").facts


@pytest.mark.parametrize(
    ("text", "engine", "front"),
    [
        (RUST_LOG, "vllm", "vllm-rust"),
        ("I run vllm-rs serve org/m --port 1 and get no calls", "vllm", "vllm-rust"),
        ("vLLM with VLLM_USE_RUST_FRONTEND=0 gives no calls", "vllm", "vllm"),
        ("I run vllm.rs and get no calls", "vllm.rs", "vllm.rs"),
    ],
)
def test_a_paste_shows_its_front_end(text, engine, front):
    stack = read_paste(text, Hints())[0].stack
    assert (stack.engine, stack.front) == (engine, front)


def test_no_bug_of_the_python_parsers_is_named():
    def names_it(bug, start):
        findings = explain(bug.says[0].replace("…", "x"), command=f"{start} m", engine_version=bug.since or "0.9.0")
        return any(finding.upstream_report for finding in findings)

    with_a_message = [bug for bug in bugs() if bug.program == "vllm" and bug.says]
    assert any(names_it(bug, "vllm serve") for bug in with_a_message)
    assert not any(names_it(bug, RUST) for bug in with_a_message)
