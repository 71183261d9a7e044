"""Dynamo without Dynamo: how it is known, which raw output is trusted, and what its workers' commands get."""

import json

import httpx
import pytest

from roofline_mcp.catalog.signatures import find_signatures
from roofline_mcp.diagnosis.described.comparisons import compared_programs
from roofline_mcp.diagnosis.parsers import is_foreign
from roofline_mcp.engines.identify import identify
from roofline_mcp.engines.programs import engine_of_image
from roofline_mcp.errors import RooflineError
from roofline_mcp.models.detect import detect_name
from roofline_mcp.operations import render_launch_flags
from roofline_mcp.operations.dispatch import call_tool
from roofline_mcp.policy import Endpoint
from roofline_mcp.recording.recording import Stack
from roofline_mcp.sources.paste.hints import Hints, read_stack
from roofline_mcp.wire.client import Http

pytestmark = pytest.mark.anyio

# Paths that do not exist, so that only their names tell the family and nothing is downloaded.
CODER, OSS = "/w/Qwen3-Coder-30B-A3B-Instruct", "/w/gpt-oss-20b"
TOOL, REASONING = "--dyn-tool-call-parser", "--dyn-reasoning-parser"
ABOUT = {"info": {"title": "NVIDIA Dynamo OpenAI Frontend", "version": "0.9.1"}}


@pytest.fixture(autouse=True)
def no_running_engines(monkeypatch):
    monkeypatch.setattr("roofline_mcp.fix.release.find_engines", list)
    monkeypatch.setattr("roofline_mcp.engines.dynamo.engine_at", lambda url: None)


def front_end(pages, **entry):
    pages = {"/v1/models": {"data": [{"id": "m", "owned_by": "nvidia", **entry}]}, **pages}

    def answer(request):
        page = pages.get(request.url.path)
        return httpx.Response(200, json=page) if page else httpx.Response(404)

    return Http(Endpoint("http://127.0.0.1:1"), transport=httpx.MockTransport(answer))


@pytest.mark.parametrize(
    ("pages", "entry", "told"),
    [
        ({"/openapi.json": ABOUT}, {}, ("dynamo", "0.9.1", None)),
        (
            {"/openapi.json": {"info": {"title": "A gateway", "version": "3.0"}}},
            {"context_window": 9},
            ("dynamo", None, 9),
        ),
        ({}, {}, (None, None, None)),
    ],
    ids=["an-old-release", "behind-a-gateway", "only-the-owner"],
)
async def test_its_owner_needs_a_second_sign(pages, entry, told):
    async with front_end(pages, **entry) as http:
        facts = (await identify(http)).facts
    assert (facts.engine, facts.version, facts.context_tokens) == told


@pytest.mark.parametrize(("counted", "raw"), [(2, "Hi."), (3, "Hi."), (9, None), (None, None)])
async def test_tokens_that_it_lists_only_in_part_are_no_raw_output(counted, raw):
    choice = {"message": {"content": "Hi."}, "logprobs": {"content": [{"token": "Hi"}, {"token": "."}]}}
    reply = {"choices": [choice], "usage": {"completion_tokens": counted}}
    async with front_end({"/v1/chat/completions": reply}, context_window=9) as http:
        server = await identify(http)
        assert await server.raw_output(await http.exchange("POST", "/v1/chat/completions", {})) == raw


async def test_no_worker_is_made_to_read_a_sessions_prompt():
    asked = []

    def answer(request):
        if not request.content:
            return httpx.Response(200, json={"data": [{"id": "m", "owned_by": "nvidia", "context_window": 9}]})
        asked.append(json.loads(request.content)["max_tokens"])
        return httpx.Response(200, text='event: formatted_prompt\n: "a\\nprompt"\n\ndata: [DONE]\n\n')

    async with Http(Endpoint("http://127.0.0.1:1"), transport=httpx.MockTransport(answer)) as http:
        server = await identify(http)
        prompts = [await server.rendered_prompt({"messages": [{"content": "x" * size}]}) for size in (9, 90_000)]
    assert (prompts, asked) == (["a\nprompt", None], [1])


@pytest.mark.parametrize(
    ("launch", "before", "after"),
    [
        (f"dynamo.vllm --model {OSS}", "", f"{TOOL} harmony {REASONING} gpt_oss"),
        (f"dynamo.trtllm --model-path {OSS}", f"{TOOL}=hermes", f"{TOOL}=harmony {REASONING}=gpt_oss"),
        # The engine's own reasoning parser has another job there, and takes no thinking out of a reply.
        (f"dynamo.sglang --model-path {OSS} --reasoning-parser gpt-oss", "", f"{TOOL} harmony {REASONING} gpt_oss"),
        # It does not start with both.
        (f"dynamo.sglang --model-path {CODER}", "--tool-call-parser qwen3_coder", f"{TOOL} qwen3_coder"),
        (f"dynamo.vllm --model {CODER}", "--enable-auto-tool-choice --tool-call-parser hermes", f"{TOOL} qwen3_coder"),
        (f"dynamo.vllm --model {CODER}", f"{TOOL} nemotron_nano", f"{TOOL} nemotron_nano"),
    ],
)
async def test_a_worker_gets_dynamos_flags_and_names(caller, launch, before, after):
    command = f"python3 -m {launch} {before}".strip()
    result = (await call_tool("render_launch_flags", {"command": command}, caller)).fields
    assert (result["command"] or command) == f"python3 -m {launch} {after}"


@pytest.mark.parametrize(
    ("launch", "foreign"),
    [
        ("vllm --tensor-parallel-size 2 --gpu-memory-utilization 0.9 --model", []),
        ("sglang --tp 2 --mem-fraction-static 0.8 --model-path", []),
        ("vllm --kv_cache_dtype fp8 --dyn_tool_call_parser harmony --model", ["--dyn_tool_call_parser"]),
        ("trtllm --tensor-parallel-size 2 --model-path", []),
        ("sglang --tp 2 --chat-template t.jinja --model-path", ["--chat-template"]),
    ],
)
async def test_a_worker_keeps_the_flags_of_its_engine(caller, launch, foreign):
    result = (await call_tool("render_launch_flags", {"command": f"python3 -m dynamo.{launch} {OSS}"}, caller)).fields
    assert [word for word in launch.split() if word[:2] == "--" and f"{word}`" in result["next_step"]] == foreign


@pytest.mark.parametrize(
    ("image", "engine"),
    [
        ("nvcr.io/nvidia/ai-dynamo/vllm-runtime:1.6.1", None),
        ("registry.example/team/dynamo-sglang:1", None),
        ("registry.example/dynamo-team/vllm-openai:v0.11.0", "vllm"),
    ],
)
def test_its_image_is_not_that_of_its_workers_engine(image, engine):
    assert engine_of_image(image) == engine


async def test_a_format_that_it_cannot_read_leads_to_the_engines_own_parsers(caller):
    outcome = await call_tool("recommend_parsers", {"model": "GLM-4.5-Air", "engine": "dynamo"}, caller)
    assert TOOL not in outcome.fields["flags"]
    assert "--dyn-chat-processor" in json.dumps(outcome.fields)


async def test_no_restart_is_advised_for_a_reasoning_parser_alone(caller):
    command = "python3 -m dynamo.vllm --model /w/GLM-4.5-Air"
    result = (await call_tool("render_launch_flags", {"command": command}, caller)).fields
    assert "--dyn-chat-processor" in result["next_step"]


async def test_a_release_that_lacks_the_parser_is_told_the_first_that_has_it(caller):
    command = f"docker run nvcr.io/nvidia/ai-dynamo/vllm-runtime:0.7.0 python3 -m dynamo.vllm --model {CODER}"
    result = (await call_tool("render_launch_flags", {"command": command}, caller)).fields
    assert result["flags"] == []
    assert "0.7.1" in json.dumps(result)
    assert "--dyn-chat-processor" not in json.dumps(result)


@pytest.mark.parametrize(
    ("text", "engine", "version"),
    [
        ("On Dynamo 1.3.1 with a vLLM 0.22.0 worker, calls come as text.", "dynamo", "1.3.1"),
        ("ERROR dynamo_llm::http::service::openai: Internal server error", "dynamo", None),
        ("We run python -m dynamo.sglang --model-path org/m and get no calls.", "dynamo", None),
        ("vLLM 0.11.0 logs: Dynamo bytecode transform time: 5.1 s", "vllm", "0.11.0"),
        ("vLLM fails in torch._dynamo worker threads", "vllm", None),
        ("I use Dynamo with an SGLang backend, and calls come as text.", "dynamo", None),
        ("Claude Code against Dynamo gets a 404.", "dynamo", None),
        ("WARN Use '--dyn-chat-processor sglang' on the frontend instead", "dynamo", None),
        ('404 {"message":"Route not found: POST /v1/messages","type":"Not Found","code":404}', "dynamo", None),
        ("Dynamo returns calls as text.", "dynamo", None),
        ("Dynamo bytecode transform time: 5.1 s, says vLLM", "vllm", None),
        ("vLLM crashes when compiling under dynamo.", "vllm", None),
        ("SGLang fails to trace through Dynamo.", "sglang", None),
        ("vLLM gives calls as text. We don't use NVIDIA Dynamo.", "vllm", None),
        ("vLLM gives calls as text, and the model works on Dynamo.", "vllm", None),
    ],
)
def test_a_report_is_about_it_and_not_about_its_workers_engine_or_torch(text, engine, version):
    stack = read_stack(Hints(), text)
    assert (stack.engine, stack.engine_version) == (engine, version)


async def explained(caller, evidence):
    return (await call_tool("explain_failure", {"evidence": evidence}, caller)).fields["findings"][0]


AS_TEXT = 'The reply is <tool_call>{"name": "ls", "arguments": {}}</tool_call>, with no tool_calls.'


async def test_the_tool_parser_of_a_workers_engine_is_none(caller):
    finding = await explained(
        caller, f"python3 -m dynamo.vllm --model /w/Qwen3-32B --tool-call-parser hermes\n{AS_TEXT}"
    )
    assert finding["cause"] == "tool_parser_missing"
    assert f"{TOOL} hermes" in finding["fix"]


async def test_a_parser_of_the_second_generation_is_named_with_its_switch(caller):
    command = f"python3 -m dynamo.vllm --model /w/Qwen3-32B {TOOL} qwen3"
    finding = await explained(caller, f"{command}\n{AS_TEXT}")
    warnings = (await call_tool("render_launch_flags", {"command": command}, caller)).fields["warnings"]
    assert (finding["cause"], finding["confidence"]) == ("tool_parser_wrong", "medium")
    assert all("DYN_PARSER_VERSION=2" in " ".join(each) for each in (finding["evidence"], warnings))


@pytest.mark.parametrize(("engine", "is_told_apart"), [("dynamo", False), ("ollama", True), (None, True)])
def test_what_its_parsers_take_for_one_format_stays_two_elsewhere(engine, is_told_apart):
    stack = Stack(engine=engine, detection=detect_name("Qwen3-32B"))
    assert is_foreign("llama3_json", stack) == is_told_apart


async def test_with_the_right_parser_the_front_end_is_restarted_before_any_upgrade(caller):
    finding = await explained(caller, f"python3 -m dynamo.vllm --model /w/Qwen3-32B {TOOL} hermes\n{AS_TEXT}")
    assert finding["next_check"].startswith("Restart Dynamo's front end")


@pytest.mark.parametrize(("text", "is_compared"), [("with an SGLang backend", False), ("but SGLang works", True)])
def test_a_workers_engine_is_no_second_engine(text, is_compared):
    facts = compared_programs(f"Calls are lost on Dynamo, {text}.", Stack(engine="dynamo"))
    assert ("other_engine_works" in facts) == is_compared


async def test_broken_arguments_in_the_history_are_the_clients(caller):
    message = "Validation: `messages[1].tool_calls[0].function.arguments` must be a valid JSON object string: EOF"
    finding = await explained(caller, json.dumps({"message": message, "type": "Bad Request", "code": 400}))
    assert finding["cause"] == "client_mishandles_calls"


async def test_a_front_end_with_another_engines_parsers_gets_none_of_dynamos_flags(caller):
    error = '"auto" tool choice requires --enable-auto-tool-choice and --tool-call-parser to be set'
    finding = await explained(caller, f"python3 -m dynamo.frontend --dyn-chat-processor vllm\n{error}")
    assert finding["cause"] == "tool_parser_missing"
    assert TOOL not in finding["fix"]


@pytest.mark.parametrize(
    ("body", "is_bare"),
    [
        ('{"message":"Invalid request","type":"Bad Request","code":400}', True),
        ('{"type":"invalid_request_error","message":"Invalid request"}', True),
        ("Error: Failed to generate completions", True),
        ('{"type":"invalid_request_error","message":"temperature must be between 0 and 2"}', False),
        ('{"message":"Failed to generate completions: no instances found"}', False),
    ],
)
def test_only_a_message_with_no_reason_points_to_the_template(body, is_bare):
    assert any("Invalid request" in each.signature.says for each in find_signatures(body)) == is_bare


def graph(front_end="", envs=""):
    return f"""\
apiVersion: nvidia.com/v1alpha1
kind: DynamoGraphDeployment
metadata: {{name: llm}}
spec:
  services:
    Frontend:
      envs: [{front_end}]
      extraPodSpec:
        mainContainer: {{image: "nvcr.io/nvidia/ai-dynamo/vllm-runtime:1.6.1"}}
    Worker:
      envs: [{envs}]
      extraPodSpec:
        mainContainer:
          image: nvcr.io/nvidia/ai-dynamo/vllm-runtime:1.6.1
          command: [python3, -m, dynamo.vllm]
          args: [--model, {CODER}]
"""


@pytest.mark.parametrize("name", ["qwen3_coder", "hermes"])
async def test_a_services_variable_is_read_and_changed_in_place(caller, name):
    before, after = (graph(envs=f"{{name: DYN_TOOL_CALL_PARSER, value: {each}}}") for each in (name, "qwen3_coder"))
    result = (await call_tool("render_launch_flags", {"command": before}, caller)).fields
    assert (result["current"]["tool_parser"], result["command"]) == (name, after.strip())


WORKER = f"python3 -m dynamo.sglang --model-path {CODER}"


@pytest.mark.parametrize(
    ("launch", "reason"),
    [
        (f"python3 -m dynamo.frontend --dyn-chat-processor sglang &\n{WORKER}", "`engine` as sglang"),
        (graph(front_end="{name: DYN_CHAT_PROCESSOR, value: vllm}"), "`engine` as vllm"),
        ("python3 -m dynamo.frontend --http-port 8000", "from the workers"),
    ],
    ids=["a-flag", "a-variable", "no-worker"],
)
async def test_no_flags_are_given_where_no_worker_chooses_the_parsers(caller, launch, reason):
    with pytest.raises(RooflineError, match=reason):
        await render_launch_flags.run(render_launch_flags.Arguments(command=launch), caller)


@pytest.mark.parametrize(
    ("launch", "is_changed"),
    [
        (f"# python3 -m dynamo.frontend --dyn-chat-processor sglang &\n{WORKER}", True),
        (f"python3 -m dynamo.frontend --dyn-chat-processor dynamo &\n{WORKER}", True),
        (f"{WORKER} --use-sglang-tokenizer", False),
    ],
)
async def test_a_worker_is_changed_only_if_its_front_end_parses(caller, launch, is_changed):
    assert bool((await call_tool("render_launch_flags", {"command": launch}, caller)).fields["diff"]) == is_changed


async def test_the_other_workers_that_need_the_change_are_named(caller):
    others = [WORKER, f"{WORKER} --disaggregation-mode prefill", f"{WORKER} {TOOL} qwen3_coder", f"{WORKER}-2"]
    arguments = {"command": " &\n".join([WORKER, *others]), "service": "line 1"}
    result = (await call_tool("render_launch_flags", arguments, caller)).fields
    assert result["warnings"][0].endswith("Also change line 2.")
