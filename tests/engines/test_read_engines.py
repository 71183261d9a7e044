"""LM Studio, TensorRT-LLM, TabbyAPI and LMDeploy, on stand-ins, and an engine that is none of ours."""

import functools
import json
import shutil
import socket
import subprocess
import sys
from dataclasses import replace

import pytest

from roofline_mcp import urls
from roofline_mcp.catalog.registry import registry_for
from roofline_mcp.clients.fit import route_state
from roofline_mcp.demo.scripted_model import MODEL_FOLDER
from roofline_mcp.engines import processes
from roofline_mcp.engines.arguments import read_command
from roofline_mcp.engines.identify import identify
from roofline_mcp.errors import Unreachable
from roofline_mcp.fix.recommend import recommend
from roofline_mcp.fix.smoke_words import next_step
from roofline_mcp.models.detect import detect_name
from roofline_mcp.observations import Observation, Symptom
from roofline_mcp.operations import diagnose_backend, explain_failure, recommend_parsers, render_client_config
from roofline_mcp.recording.report import load_report
from roofline_mcp.sources.tap.stack import learn_stack
from roofline_mcp.wire.client import Http
from tests.support import read_engines
from tests.support.explaining import explain, findings_for
from tests.support.transports import InMemory

pytestmark = pytest.mark.anyio
URL = "http://127.0.0.1:1"
TEMPLATE = (MODEL_FOLDER / "chat_template.jinja").read_text()
FAULT = "call as text"
XML_CALL = "<tool_call>\n<function=get_time>\n</function>\n</tool_call>"


def reaching(caller, engine):
    return replace(caller, connect=functools.partial(Http, transport=InMemory(engine)))


async def facts_of(caller, engine, model=None, wishes=()):
    async with reaching(caller, engine).connect(caller.policy.endpoint(URL)) as http:
        return (await identify(http, model, wishes)).facts


async def doctor(caller, engine):
    return await diagnose_backend.run(diagnose_backend.Arguments(url=URL), reaching(caller, engine))


@pytest.mark.parametrize("has_newer_route", [True, False])
async def test_lm_studio_tells_the_loaded_chat_model_and_its_window(caller, has_newer_route):
    facts = await facts_of(caller, read_engines.lmstudio(has_newer_route=has_newer_route))
    assert (facts.engine, facts.model, facts.context_tokens) == ("lmstudio", "qwen2.5-7b-instruct", 4096)


async def test_tabbyapi_is_not_taken_for_llamacpp_and_tells_the_loaded_model(caller):
    facts = await facts_of(caller, read_engines.tabbyapi(TEMPLATE))
    assert (facts.engine, facts.model, facts.context_tokens) == ("tabbyapi", "my-exl3", 32768)
    assert facts.chat_template == TEMPLATE


@pytest.mark.parametrize(
    ("engine", "model"), [(read_engines.lmstudio(), "deepseek-r1"), (read_engines.tabbyapi(TEMPLATE), "another-exl3")]
)
async def test_only_a_model_that_is_named_outright_may_be_loaded(caller, engine, model):
    facts = await facts_of(caller, engine, model)
    assert (facts.model, facts.context_tokens, facts.chat_template) == (model, None, None)
    assert (await facts_of(caller, engine, wishes=[model])).model != model


@pytest.mark.parametrize(
    ("engine", "model"), [(read_engines.lmstudio(), "deepseek-r1"), (read_engines.tabbyapi(TEMPLATE), "another-exl3")]
)
async def test_a_replay_says_that_it_went_to_the_loaded_model(caller, engine, model):
    request = {"model": model, "messages": [{"role": "user", "content": "What time is it?"}]}
    arguments = explain_failure.Arguments(evidence=json.dumps(request), url=URL)
    result = await explain_failure.run(arguments, reaching(caller, engine))
    assert model not in engine.asked_for
    assert "was tested, as another name could load a model" in result.model_dump_json()


@pytest.mark.parametrize("engine", [read_engines.lmstudio(loaded=False), read_engines.tabbyapi(TEMPLATE, loaded=False)])
async def test_with_no_model_loaded_none_is_asked_for(caller, engine):
    result = await doctor(caller, engine)
    assert (result.verdict, engine.asked_for) == ("unreachable", set())
    assert "no chat model loaded" in result.summary


async def test_lm_studio_with_an_empty_list_is_known_by_its_page(caller):
    engine = read_engines.lmstudio(loaded=False)
    engine.routes["/v1/models"] = {"data": []}
    with pytest.raises(Unreachable, match="lms load"):
        await facts_of(caller, engine)


async def test_a_route_that_answers_200_with_an_error_is_missing(caller):
    async with reaching(caller, read_engines.lmstudio()).connect(caller.policy.endpoint(URL)) as http:
        assert await route_state(http, "messages", "qwen2.5-7b-instruct") == "missing"


@pytest.mark.parametrize(
    "engine",
    [read_engines.lmstudio(), read_engines.tabbyapi(TEMPLATE), read_engines.tensorrt_llm(), read_engines.lmdeploy()],
)
async def test_a_healthy_one_passes_on_one_model(caller, engine):
    result = await doctor(caller, engine)
    assert (result.verdict, len(engine.asked_for)) == ("pass", 1)


@pytest.mark.parametrize(
    ("engine", "flags", "words"),
    [
        (read_engines.tensorrt_llm(FAULT), ["--tool_parser", "qwen3"], "--tool_parser qwen3"),
        (read_engines.lmdeploy(FAULT), ["--tool-call-parser", "qwen"], "--tool-call-parser qwen"),
        (read_engines.lmstudio(fault=FAULT), [], "LM Studio"),
        (read_engines.tabbyapi(TEMPLATE, fault=FAULT), [], "TabbyAPI has no parser for Hermes JSON"),
        (read_engines.unrecognised(FAULT), [], "Hermes JSON, usually called `hermes`"),
    ],
)
async def test_a_call_as_text_gets_the_engines_own_fix(caller, engine, flags, words):
    result = await doctor(caller, engine)
    assert (result.findings[0].flags, words in result.findings[0].fix) == (flags, True), result.findings[0]
    assert "--enable-auto-tool-choice" not in result.model_dump_json()


async def test_the_doctor_of_an_unrecognised_server_does_not_send_for_itself(caller):
    result = await doctor(caller, read_engines.unrecognised(FAULT))
    assert result.next_step.startswith("Compare the server's own settings")


async def test_the_same_reason_is_given_once(caller):
    evidence = (await doctor(caller, read_engines.tabbyapi(TEMPLATE, fault=FAULT))).findings[0].evidence
    assert sum("return the markup as text" in line for line in evidence) == 1


async def test_an_unrecognised_server_gets_the_format_and_no_recommendation(caller):
    caller = reaching(caller, read_engines.unrecognised())
    result = await recommend_parsers.run(recommend_parsers.Arguments(model=URL), caller)
    assert (result.engine, result.flags, result.exit_code()) == ("unknown", [], 2)
    assert "Hermes JSON" in result.why
    assert "--" not in result.model_dump_json()
    named = await recommend_parsers.run(recommend_parsers.Arguments(model=URL, engine="sglang"), caller)
    assert named.flags == ["--tool-call-parser", "qwen"]


async def test_the_window_of_an_engine_that_hides_it_comes_from_its_process(caller, monkeypatch):
    command = read_command(["lmdeploy", "serve", "api_server", "m", "--session-len", "40000", "--server-port", "1"])
    monkeypatch.setattr(processes, "find_engines", lambda: [processes.EngineProcess(1, command, URL, 0)])
    arguments = render_client_config.Arguments(client="opencode", url=URL)
    result = await render_client_config.run(arguments, reaching(caller, read_engines.lmdeploy()))
    assert "40,000 tokens" in result.summary
    assert (await learn_stack(reaching(caller, read_engines.lmdeploy()), URL)).context_tokens == 40000


@pytest.mark.parametrize(
    ("flags", "window"),
    [
        ("", 8192),
        ("--max_seq_len 131072", 8192),
        ("--max_seq_len 131072 --max_num_tokens 32768", 32768),
        ("--max_num_tokens 32768", None),
        ("--max_seq_len 131072 --enable_chunked_prefill", 131072),
        ("--config more.yml", None),
    ],
)
def test_tensorrt_llm_takes_no_prompt_above_one_batch(flags, window):
    assert read_command(f"trtllm-serve m {flags}".split()).context == window


@pytest.mark.parametrize(
    ("engine", "name", "seen", "parser"),
    [
        ("tensorrt-llm", "Qwen3-8B", {}, "qwen3"),
        ("tensorrt-llm", "Qwen3-8B", {"opens_thinking": True}, "deepseek-r1"),
        ("tensorrt-llm", "Qwen3.5-27B", {}, "qwen3_5"),
        ("tensorrt-llm", "Qwen3.5-27B", {"opens_thinking": False}, "qwen3"),
        ("lmdeploy", "Qwen3.5-27B", {}, "default"),
        (
            "lmdeploy",
            "Qwen3.5-2B",
            {"thinks_by_default": False, "thinking_on_switch": {"thinking": True}},
            "deepseek-v4",
        ),
    ],
)
def test_the_reasoning_parser_suits_where_the_thinking_begins(engine, name, seen, parser):
    assert recommend(replace(detect_name(name), **seen), registry_for(engine)).parser("reasoning") == parser


@pytest.mark.parametrize("engine", ["tensorrt-llm", "lmdeploy"])
def test_a_format_that_is_read_unasked_needs_nothing(engine):
    fix = recommend(detect_name("openai/gpt-oss-20b"), registry_for(engine))
    assert (fix.flags, fix.needs, fix.confidence) == ([], (), "inferred")


@pytest.mark.parametrize(
    ("evidence", "hints", "cause", "words"),
    [
        (XML_CALL, {"engine": "TabbyAPI", "model": "Qwen3-Coder-30B"}, "tool_parser_missing", "model.tool_format"),
        (XML_CALL, {"command": "trtllm-serve Qwen3-Coder-30B --tool_parser auto"}, "tool_parser_wrong", "qwen3_coder"),
        (
            "trtllm-serve: Error: Invalid value for '--tool_parser': 'hermes' is not one of 'qwen3', 'qwen3_coder'.",
            {"model": "Qwen3-8B"},
            "parser_name_unknown",
            "--tool_parser qwen3",
        ),
        (
            "The sum of prompt length (19000.0), query length (0) should not exceed max_num_tokens (8192)",
            {"engine": "trtllm"},
            "context_too_small",
            "--enable_chunked_prefill",
        ),
        (
            "lmdeploy - ValueError: The tool parser qwen3_coder is not in the parser list: dict_keys(['qwen'])",
            {},
            "parser_name_unknown",
            "--tool-call-parser qwen3coder",
        ),
        (
            "Please launch the api_server with --tool-call-parser if you want to use tools.",
            {"model": "Qwen2.5-7B-Instruct"},
            "tool_parser_missing",
            "Start the engine with `--tool-call-parser qwen`",
        ),
        (
            "WARNING: Unrecognized tool_format in config: qwen3coder",
            {"engine": "tabbyapi"},
            "parser_name_unknown",
            "--tool-format qwen3_coder",
        ),
        (
            "However, the model is loaded with context length of only 4096 tokens, which is not enough.",
            {"engine": "LM Studio"},
            "context_too_small",
            "lms load MODEL --context-length 65536",
        ),
        ('{"error":"Unexpected endpoint or method. (POST /chat/completions)"}', {}, "endpoint_wrong", "/v1"),
    ],
)
def test_a_report_gets_the_engines_own_fix(evidence, hints, cause, words):
    first = explain(evidence, **hints)[0]
    assert (first.cause, words in first.fix) == (cause, True), first


def test_a_session_that_shows_no_engine_gets_no_flags():
    seen = [Observation(Symptom.CALL_AS_TEXT, "A call came as text.", text=XML_CALL)]
    pasted, in_session = (findings_for(seen, circumstances=facts)[0] for facts in ({}, {"in_session": ""}))
    assert "--tool-call-parser qwen3_coder" in pasted.fix
    assert ("--" in in_session.fix, "Qwen3-Coder XML" in in_session.fix) == (False, True)


def found(pid):
    return next((engine for engine in processes.find_engines() if engine.pid == pid), None)


@pytest.mark.parametrize(
    ("script", "words", "expected"),
    [
        ("tabbyAPI/main.py", "--port 5055", ("tabbyapi", 5055)),
        ("webapp/main.py", "--port 5055", None),
        ("bin/trtllm-serve", "some/model", ("tensorrt-llm", 8000)),
        ("bin/trtllm-serve", "disaggregated -c x.yml", None),
        ("bin/lmdeploy", "serve api_server some/model --server-port 5056", ("lmdeploy", 5056)),
        ("bin/lmdeploy", "serve proxy", None),
    ],
)
def test_its_process_is_found(tmp_path, script, words, expected):
    path = tmp_path / script
    path.parent.mkdir()
    path.write_text("print(flush=True); input()")
    argv = [sys.executable, path.name, *words.split()]
    with subprocess.Popen(argv, cwd=path.parent, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        engine = found(process.pid)
        process.communicate(b"\n")
    assert (engine and (engine.command.engine, urls.port(engine.url))) == expected


@pytest.mark.parametrize("is_serving", [True, False])
def test_an_app_counts_only_while_it_listens_on_its_default_port(monkeypatch, is_serving):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        app = replace(processes.known_engine("lmstudio"), default_port=port if is_serving else 1)
        monkeypatch.setattr(processes, "known_engines", lambda: [app])
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "pass_fds": [listener.fileno()]}
        with subprocess.Popen(["llmster"], executable=shutil.which("cat"), bufsize=0, **pipes) as process:
            process.stdin.write(b"\n")
            process.stdout.readline()
            engine = found(process.pid)
    assert (engine and engine.url) == (f"http://127.0.0.1:{port}" if is_serving else None)


async def test_a_doubtful_finding_with_flags_does_not_send_doctor_for_itself(caller):
    result = await doctor(caller, read_engines.tabbyapi(TEMPLATE, fault=FAULT))
    report = load_report(caller.store, result.report_id)
    report.findings = [report.findings[0].model_copy(update={"confidence": "low", "flags": ["--tool-format", "x"]})]
    assert "diagnose_backend" not in next_step(report)
    report.findings[0].confidence = "medium"
    assert "diagnose_backend" in next_step(report)
