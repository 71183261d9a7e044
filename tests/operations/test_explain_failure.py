import json

import pytest

from roofline_mcp.demo.backend import Rejected
from roofline_mcp.errors import BadInput, Refused
from roofline_mcp.operations.dispatch import call_tool
from roofline_mcp.sources.shrink import REQUEST_BUDGET
from tests.operations.test_diagnose_backend import managing
from tests.support.stand_in import stand_in
from tests.support.stdio import run_cli

pytestmark = pytest.mark.anyio

HERMES_FLAGS = ["--enable-auto-tool-choice", "--tool-call-parser", "hermes"]
TOOL = {"type": "function", "function": {"name": "ls", "parameters": {"type": "object", "properties": {}}}}


async def explain(caller, **arguments):
    return (await call_tool("explain_failure", arguments, caller)).fields


async def test_nothing_to_explain_is_refused_with_what_to_give(caller):
    with pytest.raises(BadInput, match="Give `evidence`"):
        await explain(caller, evidence=" \n")


async def test_text_with_no_symptom_is_unknown_and_exits_2(caller):
    outcome = await call_tool("explain_failure", {"evidence": "Hello there."}, caller)
    assert ([finding["cause"] for finding in outcome.fields["findings"]], outcome.exit_code) == (["unknown"], 2)


async def test_hints_that_make_no_sense_are_ignored(caller):
    hints = {"engine": "my own", "engine_version": 7, "model": "a\0b", "command": "rm 'x", "client": "?"}
    result = await explain(caller, evidence="500 tools param requires --jinja flag", **hints)
    assert result["findings"][0]["cause"] == "tool_parser_missing"


async def test_a_model_given_as_a_file_is_judged_by_its_template(caller, tmp_path):
    template = tmp_path / "chat_template.jinja"
    template.write_text("{% for message in messages %}{{ message.role }}: {{ message.content }}\n{% endfor %}")
    first = (await explain(caller, evidence="It never uses my tools.", model=str(template)))["findings"][0]
    assert first["cause"] == "template_lacks_tools"
    assert "This model's chat template never shows the tools." in first["evidence"]


async def test_the_server_settles_a_vague_complaint(caller):
    with stand_in("qwen3_coder") as server:
        result = await explain(caller, evidence="Tool calling is broken.", url=server.url)
    first = result["findings"][0]
    assert (first["cause"], first["confidence"], first["flags"]) == ("tool_parser_wrong", "high", HERMES_FLAGS)
    assert (await explain(caller, report_id=result["report_id"]))["findings"][0]["flags"] == HERMES_FLAGS
    again = await explain(caller, report_id=result["report_id"], evidence="The reply is empty.")
    assert again["findings"][0]["cause"] == "tool_parser_wrong"


async def test_a_healthy_server_clears_its_parser(caller):
    evidence = "My agent prints the tool call as text."
    assert (await explain(caller, evidence=evidence))["findings"][0]["layer"] == "launch"
    with stand_in() as server:
        result = await explain(caller, evidence=evidence, url=server.url)
        assert (await explain(caller, url=server.url))["findings"] == []
    assert result["findings"][0]["cause"] == "client_mishandles_calls"
    assert all(finding["layer"] != "launch" for finding in result["findings"])


async def test_a_refused_request_is_replayed_and_shrunk_to_its_role(caller):
    turns = [{"role": role, "content": "Hi"} for role in ("system", "user", "assistant", "developer", "user")]
    pasted, received = {"model": "another", "messages": turns, "tools": [TOOL], "api_key": "sk-0123456789abcdef"}, []
    with stand_in() as server:
        chat = server.routes["/v1/chat/completions"]

        def refusing(request):
            received.append(request)
            if any(turn["role"] == "developer" for turn in request["messages"]):
                raise Rejected(400, "No.")
            return chat(request)

        server.routes["/v1/chat/completions"] = refusing
        result = await explain(caller, evidence=f"curl -d '{json.dumps(pasted)}' fails", url=server.url)
    assert result["findings"][0]["cause"] == "template_rejects_history"
    assert "one `developer` message" in result["findings"][0]["evidence"][0]
    assert 1 < len(received) <= REQUEST_BUDGET + 1
    assert all(request["model"] == "stand-in" and "api_key" not in request for request in received)


async def test_a_served_request_is_replayed_whole_and_streamed(caller):
    pasted = {"model": "stand-in", "messages": [{"role": "user", "content": "List it."}], "tools": [TOOL]}
    written = '<tool_call>\n{"name": "ls", "arguments": {}}\n</tool_call>'
    with stand_in("qwen3_coder", model=lambda request: written) as server:
        result = await explain(caller, evidence=json.dumps(pasted), url=server.url)
    [checked] = result["checked"]
    assert checked.startswith("Replayed the request whole and streamed. The model wrote")
    assert result["findings"][0]["flags"] == HERMES_FLAGS


@pytest.mark.parametrize(
    ("own", "is_refused"),
    [
        ({}, lambda request: "return_token_ids" in request),
        ({}, lambda request: request.get("max_tokens") == 2048),
        ({"logprobs": True}, lambda request: request.get("logprobs") and request.get("stream")),
    ],
    ids=["raw-output", "limit", "other-mode"],
)
async def test_a_refusal_of_what_a_replay_adds_is_not_held_against_the_request(caller, own, is_refused):
    pasted = {"model": "stand-in", "messages": [{"role": "user", "content": "List it."}], "tools": [TOOL], **own}
    refused = []
    with stand_in() as server:
        chat = server.routes["/v1/chat/completions"]

        def strict(request):
            if is_refused(request):
                refused.append(request)
                raise Rejected(400, "That is not supported with tools.")
            return chat(request)

        server.routes["/v1/chat/completions"] = strict
        result = await explain(caller, evidence=json.dumps(pasted), url=server.url)
    assert result["checked"][0].startswith("Replayed the request whole and streamed.")
    assert bool(refused) != bool(own)
    assert "api_unsupported" not in [each["cause"] for each in result["findings"]]


async def test_an_address_in_the_evidence_is_never_contacted(caller):
    with stand_in() as server:
        received = []
        server.routes = dict.fromkeys(server.routes, received.append)
        await explain(caller, evidence=f"curl {server.url}/v1/models gives 404", model=server.url)
    assert received == []


async def test_a_server_that_is_down_leaves_the_paste_explained(caller):
    with stand_in() as server:
        url = server.url
    result = await explain(caller, evidence="torch.OutOfMemoryError: CUDA out of memory", url=url)
    assert result["findings"][0]["cause"] == "unrelated"
    assert result["checked"][0].startswith("Nothing could be checked.")


async def test_an_unknown_backend_is_refused(caller):
    with pytest.raises((BadInput, Refused)):
        await explain(caller, evidence="It fails.", backend="nowhere")


def test_the_command_line_reads_a_piped_log():
    log = "Oct 09 09:39:54 gpu1 llama-server[7]: srv send_error: tools param requires --jinja flag\n"
    done = run_cli("explain", "--json", stdin=log)
    assert (done.returncode, json.loads(done.stdout)["findings"][0]["flags"]) == (1, ["--jinja"])


@pytest.mark.parametrize(
    "hints", [{"engine": "vllm"}, {"engine": "vLLM", "engine_version": "0.35.0"}, {"model": "stand-in"}]
)
async def test_a_hint_that_a_report_knows_already_changes_no_finding(caller, tmp_path, hints):
    with stand_in("llama3_json") as server:
        managed = managing(
            caller, server.url, tmp_path / "start.sh", "--enable-auto-tool-choice --tool-call-parser llama3_json"
        )
        live = (await call_tool("run_smoke", {}, managed)).fields
    assert live["findings"][0]["confidence"] == "high"
    assert (await explain(caller, report_id=live["report_id"], **hints))["findings"] == live["findings"]


def listing_two_models(server):
    """The models that chat requests then name. The stand-in's own is the second."""
    asked, chat, models = [], server.routes["/v1/chat/completions"], server.routes["/v1/models"](None)

    def note(request):
        asked.append(request["model"])
        return chat(request | {"model": "stand-in"})

    server.routes["/v1/models"] = lambda _: {"data": [models["data"][0] | {"id": "first"}, *models["data"]]}
    server.routes["/v1/chat/completions"] = note
    return asked


@pytest.mark.parametrize(
    ("model", "pasted_model"),
    [("stand-in", None), ("Stand-In", "first"), (None, "stand-in"), ("elsewhere", "stand-in")],
)
async def test_the_model_that_is_named_is_the_one_that_is_tested(caller, model, pasted_model):
    pasted = {"model": pasted_model, "messages": [{"role": "user", "content": "Hi"}]}
    with stand_in() as server:
        asked = listing_two_models(server)
        result = await explain(
            caller, evidence=json.dumps(pasted) if pasted_model else "It fails.", url=server.url, model=model
        )
    assert set(asked) == {"stand-in"}
    assert ("does not list `elsewhere`" in result["checked"][0]) == (model == "elsewhere")


@pytest.mark.parametrize(("limit", "cause"), [(32_000, "context_too_small"), (None, None)])
async def test_a_refusal_of_the_output_limit_is_blamed_on_that_and_only_if_it_is_the_users(caller, limit, cause):
    turns = [{"role": role, "content": "Hi"} for role in ("system", "user", "assistant", "user")]
    pasted = {"model": "stand-in", "messages": turns} | ({"max_tokens": limit} if limit else {})
    with stand_in() as server:
        chat = server.routes["/v1/chat/completions"]

        def capped(request):
            if request.get("max_tokens", 0) > 1024:
                raise Rejected(400, "That is more than we give.")
            return chat(request)

        server.routes["/v1/chat/completions"] = capped
        result = await explain(caller, evidence=json.dumps(pasted), url=server.url)
    assert [finding["cause"] for finding in result["findings"] if finding["confidence"] == "high"] == [cause] * bool(
        cause
    )
