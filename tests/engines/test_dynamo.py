"""Dynamo without Dynamo: how it is known, which raw output is trusted, and what its workers' commands get."""

import json

import httpx
import pytest

from roofline_mcp.engines.identify import identify
from roofline_mcp.engines.programs import engine_of_image
from roofline_mcp.operations.dispatch import call_tool
from roofline_mcp.policy import Endpoint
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


async def test_a_release_that_lacks_the_parser_is_told_the_first_that_has_it(caller):
    command = f"docker run nvcr.io/nvidia/ai-dynamo/vllm-runtime:0.7.0 python3 -m dynamo.vllm --model {CODER}"
    result = (await call_tool("render_launch_flags", {"command": command}, caller)).fields
    assert result["flags"] == []
    assert "0.7.1" in json.dumps(result)


@pytest.mark.parametrize(
    ("text", "engine", "version"),
    [
        ("On Dynamo 1.3.1 with a vLLM 0.22.0 worker, calls come as text.", "dynamo", "1.3.1"),
        ("ERROR dynamo_llm::http::service::openai: Internal server error", "dynamo", None),
        ("We run python -m dynamo.sglang --model-path org/m and get no calls.", "dynamo", None),
        ("vLLM 0.11.0 logs: Dynamo bytecode transform time: 5.1 s", "vllm", "0.11.0"),
        ("vLLM fails in torch._dynamo worker threads", "vllm", None),
    ],
)
def test_a_report_is_about_it_and_not_about_its_workers_engine_or_torch(text, engine, version):
    stack = read_stack(Hints(), text)
    assert (stack.engine, stack.engine_version) == (engine, version)
