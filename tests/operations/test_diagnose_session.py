import functools
import itertools
import json
import os
import socket
from dataclasses import replace

import pytest

from roofline_mcp.config import Backend, Config
from roofline_mcp.demo import scripted_model
from roofline_mcp.demo.scripted_model import MODEL_FOLDER
from roofline_mcp.errors import BadInput, Refused
from roofline_mcp.operations.dispatch import call_tool
from roofline_mcp.policy import Policy
from roofline_mcp.recording.render import render_report
from roofline_mcp.recording.report import load_report
from roofline_mcp.server.pages import _page
from roofline_mcp.wire.client import Http
from tests.support.gateway import Twist
from tests.support.harness import engine, gateway
from tests.support.sessions import Agent, as_text, call
from tests.support.stand_in import stand_in
from tests.support.transports import InMemory

pytestmark = pytest.mark.anyio
PRIVATE = "the secret recipe of the firm"
WRITE = {"path": "notes.md", "content": "One line.\nAnother line.\n"}
WELL_WRITTEN = as_text("write", **WRITE)


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for name in ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "XDG_DATA_HOME", "QWEN_HOME", "QWEN_RUNTIME_DIR"):
        monkeypatch.delenv(name, raising=False)


async def diagnosed(caller, **arguments):
    return (await call_tool("diagnose_session", arguments, caller)).fields


async def on_server(caller, agent, server, **arguments):
    caller = replace(caller, connect=functools.partial(Http, transport=InMemory(server)))
    return await diagnosed(caller, session=str(agent.save(caller.store)), url="127.0.0.1:1", **arguments)


def writing(text):
    """An engine whose model answers anything so."""
    return engine(lambda request: text)


def as_content(choice):
    choice["message"], choice["finish_reason"] = {"role": "assistant", "content": WELL_WRITTEN}, "stop"


def causes(result):
    return [finding["cause"] for finding in result["findings"]]


async def test_a_sound_session_passes_with_nearly_all_of_each_prompt_reused(caller):
    Agent().work(30).turn("Done.").save(caller.store)
    reply = await call_tool("diagnose_session", {}, caller)
    result = reply.fields
    assert (result["verdict"], result["turns"], result["first_bad_turn"], result["findings"]) == ("pass", 31, None, [])
    assert (result["cache"]["broken_by"], reply.exit_code) == (None, 0)
    assert result["cache"]["reused"] > 0.9


async def test_a_missed_cache_is_a_finding_and_no_failure(caller):
    agent = Agent()
    instructions = agent.messages[0]["content"]
    for minute in range(6):
        agent.messages[0]["content"] = f"The time is 09:0{minute}. {instructions}"
        agent.work(1)
    agent.save(caller.store)
    result = await diagnosed(caller)
    assert (result["verdict"], result["first_bad_turn"], causes(result)) == ("pass", None, ["prompt_cache_missed"])
    assert (result["cache"]["first_break_turn"], result["findings"][0]["layer"]) == (2, "client")


async def test_a_poisoned_session_names_the_bad_call_and_the_way_out(caller):
    agent = Agent().work().turn(calls=[call("write", '{"path": "a')], finish="length", completion_tokens=4096)
    agent.refused(400, "Unterminated string starting at: line 1 column 10").save(caller.store)
    result = await diagnosed(caller)
    assert (result["first_bad_turn"], causes(result)[:2]) == (5, ["output_truncated", "template_rejects_history"])
    assert result["next_step"].startswith("Rewind the conversation to before turn 5")


async def test_a_templates_refusal_is_tried_on_the_server_before_any_change(caller):
    Agent().work().refused(400, "Jinja Exception: Unexpected message role.").save(caller.store)
    result = await diagnosed(caller)
    assert (causes(result)[0], result["findings"][0]["confidence"]) == ("template_rejects_history", "high")
    assert "with `url`" in result["next_step"]


async def test_a_long_session_full_of_faults_gives_a_small_result(caller):
    agent = Agent()
    for step in range(40):
        agent.messages[0]["content"] = f"Step {step}. " + agent.messages[0]["content"][-9000:]
        agent.work(2).turn(as_text("write", path="é" * 500)).says("Again.").turn(calls=[call("write", "{" + "é" * 500)])
        agent.turn("<think>" + "Hm é. " * 3 + "</think>Done.").says("More.").refused(500, "é" * 4000)
    agent.save(caller.store)
    result = await diagnosed(caller)
    assert len(json.dumps(result, ensure_ascii=False).encode()) < 8000
    assert (result["first_bad_turn"], result["timeline"][-1]["to_turn"] or result["timeline"][-1]["turn"]) == (3, 240)


async def test_the_newest_session_of_this_folder_and_client_is_meant(caller, tmp_path):
    paths = [
        Agent().work(1).save(caller.store, client="codex"),
        Agent().work(2).save(caller.store, client="opencode"),
        Agent().work(3).save(caller.store, folder=tmp_path),
    ]
    for age, path in enumerate(reversed(paths)):
        os.utime(path, (path.stat().st_mtime - age,) * 2)
    assert [(await diagnosed(caller, **given))["turns"] for given in ({}, {"client": "codex"})] == [2, 1]
    assert (await diagnosed(caller, session=paths[2].stem))["turns"] == 3
    with pytest.raises(BadInput, match="No recording or transcript of qwen-code"):
        await diagnosed(caller, client="qwen-code")


async def test_a_file_outside_the_allowed_paths_is_refused_whether_or_not_it_exists(caller, tmp_path):
    elsewhere = Agent().work(1).save(caller.store, tmp_path / "other.jsonl", folder=tmp_path)
    (tmp_path / "project" / "link.jsonl").symlink_to(elsewhere)
    confined = replace(caller, policy=Policy().allowing(paths=[tmp_path / "project"]))
    for name in (elsewhere, tmp_path / "missing.jsonl", "link.jsonl", "../other.jsonl"):
        with pytest.raises(Refused):
            await diagnosed(confined, session=str(name))
    assert (await diagnosed(caller, session=str(elsewhere)))["turns"] == 1


@pytest.mark.parametrize("content", ["", "A note.\n", '{"kind": "something else"}\n'])
async def test_a_file_of_another_kind_is_named_as_such(caller, tmp_path, content):
    (tmp_path / "file.jsonl").write_text(content)
    with pytest.raises(BadInput, match=r"file\.jsonl"):
        await diagnosed(caller, session=str(tmp_path / "file.jsonl"))


@pytest.mark.parametrize("reply", ["Done.", WELL_WRITTEN])
async def test_explain_gives_the_same_answer(caller, reply):
    path = Agent().work(result="except ImportError:\n    print('CUDA out of memory')").turn(reply).save(caller.store)
    expected = await call_tool("diagnose_session", {}, caller)
    for evidence in (path.read_text(), path.stem):
        explained = await call_tool("explain_failure", {"evidence": evidence}, caller)
        for name in ("summary", "findings", "first_bad_turn", "next_step"):
            assert explained.fields[name] == expected.fields[name]
        assert explained.exit_code == expected.exit_code
    again = await call_tool("explain_failure", {"report_id": expected.fields["report_id"]}, caller)
    assert again.fields["findings"] == expected.fields["findings"]


async def test_a_fault_that_comes_one_time_in_five_gets_its_rate(caller):
    turns = itertools.count()
    server = gateway(Twist(choice=lambda choice: next(turns) % 5 or as_content(choice)), upstream=writing(WELL_WRITTEN))
    result = await on_server(caller, Agent().work().turn(WELL_WRITTEN), server, repeat=10)
    assert (result["failure_rate"]["failed"], result["failure_rate"]["tried"]) == (4, 20)
    assert [request["stream"] for _, request in server.asked] == [True, False] * 10
    assert (causes(result)[0], result["flags"], result["plan_id"]) == ("engine_parser_bug", [], None)


@pytest.mark.parametrize("api", ["chat", "messages", "responses"])
@pytest.mark.parametrize(
    ("written", "cause"),
    [(WELL_WRITTEN, "engine_parser_bug"), ('<tool_call>\n{"name": "write", "arguments": {"a" 1}}', "model_degraded")],
)
async def test_the_raw_output_tells_the_model_from_the_parser(caller, api, written, cause):
    def swallow(choice):
        choice["message"], choice["finish_reason"] = {"role": "assistant", "content": ""}, "stop"

    server = gateway(Twist(choice=swallow), upstream=writing(written), apis=("chat", "messages", "responses"))
    result = await on_server(caller, Agent(api).work().turn(completion_tokens=40), server)
    assert causes(result)[0] == cause
    assert "The model wrote `<tool_call>" in result["checked"][0]


async def test_a_fault_of_streams_alone_is_the_stream_parsers(caller):
    server = gateway(Twist(choice=as_content), upstream=writing(WELL_WRITTEN), streamed=True)
    result = await on_server(caller, Agent().work().turn(WELL_WRITTEN), server)
    assert (causes(result)[0], result["failure_rate"]["rate"]) == ("stream_parser_bug", 0.5)


def poisonous():
    """A session, and a server that loses a call whenever the word `trigger` is in the prompt."""
    seen = []
    twist = Twist(
        request=lambda request: seen.append("trigger" in json.dumps(request)),
        choice=lambda choice: seen[-1] and as_content(choice),
    )
    agent = Agent(task=f"Use {PRIVATE}.").work(8, result=PRIVATE).says("Go on.").work(1, result="a trigger")
    return agent.work(5, result=PRIVATE).turn(WELL_WRITTEN), gateway(twist, upstream=writing(WELL_WRITTEN))


async def test_a_request_that_always_fails_is_shrunk_within_the_budget(caller):
    agent, server = poisonous()
    result = await on_server(caller, agent, server)
    report = load_report(caller.store, result["report_id"])
    smallest = report.exchanges[-1]
    assert "trigger" in json.dumps(smallest.request)
    assert len(smallest.request["messages"]) <= 3
    assert len(smallest.request["tools"]) == 1
    assert len(server.asked) <= 6 + 40
    assert all(request["max_tokens"] <= 2048 for _, request in server.asked)
    markdown = render_report(report, "markdown")
    assert "curl -sSN" in markdown
    assert "In the smallest request: " in markdown
    assert PRIVATE not in markdown + render_report(report, "json")


async def test_a_refusal_of_the_limit_that_we_add_is_not_held_against_the_turn(caller):
    twist = Twist(choice=as_content, refusal=lambda request: "max_tokens" in request and (400, "No room for that."))
    server = gateway(twist, upstream=writing(WELL_WRITTEN))
    agent = Agent()
    del agent.fields["max_tokens"]
    result = await on_server(caller, agent.work(2).turn(WELL_WRITTEN), server)
    assert any("max_tokens" in request for _, request in server.asked)
    assert {exchange.status for exchange in load_report(caller.store, result["report_id"]).exchanges} == {200}


async def test_a_refused_turn_is_narrowed_down(caller):
    def refusal(request):
        return (400, "No.") if any(message["role"] == "developer" for message in request["messages"]) else None

    agent = Agent().work()
    agent.messages.append({"role": "developer", "content": "Hurry."})
    result = await on_server(
        caller, agent.refused(400, "No."), gateway(Twist(refusal=refusal), upstream=writing("Hi."))
    )
    assert causes(result)[0] == "template_rejects_history"
    assert "one `developer` message" in result["checked"][0]


async def test_a_wrong_parser_gets_the_same_change_as_from_diagnose_backend(caller, tmp_path):
    def model(request):
        return WELL_WRITTEN if "Mend the build" in json.dumps(request) else scripted_model.write(request)

    script, flags = tmp_path / "start.sh", "--enable-auto-tool-choice --tool-call-parser qwen3_coder"
    Agent().turn(completion_tokens=40).save(caller.store)
    with stand_in("qwen3_coder", model=model) as backend:
        script.write_text(f"#!/bin/sh\nvllm serve {MODEL_FOLDER} --port {backend.url.rpartition(':')[2]} {flags}\n")
        managed = Backend("coder", backend.url, launch_file=script, manager="command", restart_command=("true",))
        caller = replace(caller, config=Config(backends={"coder": managed}))
        result = await diagnosed(caller, backend="coder")
        doctor = (await call_tool("diagnose_backend", {}, caller)).fields
    assert (causes(result)[0], result["flags"], result["diff"]) == (
        "tool_parser_wrong",
        doctor["flags"],
        doctor["diff"],
    )
    assert result["plan_id"] in result["next_step"]


async def test_a_server_that_was_mended_since_gets_no_change(caller):
    result = await on_server(caller, Agent().turn(WELL_WRITTEN), gateway(upstream=writing(WELL_WRITTEN)))
    assert (result["verdict"], result["failure_rate"]["failed"], result["flags"]) == ("fail", 0, [])
    assert "mended since" in result["next_step"]


async def test_a_server_that_is_down_costs_only_the_replay(caller):
    Agent().work().turn(WELL_WRITTEN).save(caller.store)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        result = await diagnosed(caller, url=f"127.0.0.1:{unused.getsockname()[1]}")
    assert (result["first_bad_turn"], causes(result)[0]) == (5, "engine_parser_bug")
    assert "could not be asked" in result["checked"][0]


@pytest.mark.parametrize("api", ["chat", "messages", "responses"])
async def test_a_report_holds_the_reply_and_none_of_the_conversation(caller, tmp_path, api):
    said = f"It is in {tmp_path}/home/app.py with password=hunter2hunter2. {'Then more. ' * 20}{PRIVATE[::-1]}\n"
    agent = Agent(api, f"Use {PRIVATE}.").turn(calls=[call("write", {"path": "a", "content": PRIVATE})], result=PRIVATE)
    agent.turn(said + WELL_WRITTEN).save(caller.store)
    result = await diagnosed(caller)
    report = load_report(caller.store, result["report_id"])
    for text in (render_report(report, "markdown"), render_report(report, "json"), render_report(report, "junit")):
        assert [part for part in (PRIVATE, "hunter2", "careful coding agent", str(tmp_path)) if part in text] == []
    assert PRIVATE[::-1] in render_report(report, "markdown")
    assert "What the model wrote" in report.your_text[0]
    assert PRIVATE[::-1] not in json.dumps(result) + _page(caller.store, "reports", report.id)


async def test_a_reply_that_repeats_its_request_does_not_carry_it_into_the_report(caller):
    closing = {"type": "response.completed", "response": {"instructions": PRIVATE, "output": [], "status": "completed"}}
    Agent("responses").work().answered(f"data: {json.dumps(closing)}\n\n").save(caller.store)
    report = load_report(caller.store, (await diagnosed(caller))["report_id"])
    assert "response.completed" in report.exchanges[0].body
    assert PRIVATE not in render_report(report, "json")


async def test_an_error_that_comes_one_time_in_five_gets_its_rate(caller):
    turns = itertools.count()
    twist = Twist(refusal=lambda request: None if next(turns) % 5 else (500, "list index out of range"))
    agent = Agent().work().refused(500, "list index out of range")
    result = await on_server(caller, agent, gateway(twist, upstream=writing(WELL_WRITTEN)), repeat=10)
    assert (result["failure_rate"]["failed"], result["failure_rate"]["tried"]) == (4, 20)


async def test_an_exception_in_streams_alone_is_not_taken_for_a_missing_feature(caller):
    twist = Twist(refusal=lambda request: (500, "list index out of range") if request["stream"] else None)
    agent = Agent().work().refused(500, "list index out of range").work(1)
    result = await on_server(caller, agent, gateway(twist, upstream=writing(WELL_WRITTEN)))
    assert (causes(result)[0], result["failure_rate"]["rate"]) == ("stream_parser_bug", 0.5)


@pytest.mark.parametrize("was_refused", [False, True])
async def test_a_server_that_wants_a_key_has_not_been_tried(caller, was_refused):
    agent = Agent().work().refused(400, "No.") if was_refused else Agent().work().turn(WELL_WRITTEN)
    server = gateway(Twist(refusal=lambda request: (401, "Unauthorized")), upstream=writing("Hi."))
    result = await on_server(caller, agent, server)
    assert (result["failure_rate"], len(result["checked"])) == (None, 1)
    assert "INFER_API_KEY" in result["checked"][0]
    assert "could not be tried" in result["next_step"]


async def test_no_change_is_advised_for_a_fault_that_does_not_come_again(caller):
    result = await on_server(caller, Agent().work().turn(WELL_WRITTEN), gateway(upstream=writing(WELL_WRITTEN)))
    assert result["next_step"].startswith("Change nothing yet")


async def test_a_damaged_recording_is_not_simply_called_sound(caller):
    path = Agent().work().turn(WELL_WRITTEN).save(caller.store)
    lines = path.read_text().splitlines()
    path.write_text("\n".join([*lines[:3], lines[3][:50], *lines[4:]]))
    result = await diagnosed(caller)
    assert "2 turns that could be read" in result["summary"]
    assert (result["warnings"][0].endswith("is damaged: 3."), "missing" in result["next_step"]) == (True, True)


async def test_a_sound_newest_session_leads_to_the_earlier_ones(caller):
    broken = Agent().work().turn(WELL_WRITTEN).save(caller.store)
    os.utime(broken, (broken.stat().st_mtime - 60,) * 2)
    Agent().work(1).save(caller.store)
    [earlier] = (await diagnosed(caller))["earlier_sessions"]
    assert (await diagnosed(caller, session=earlier))["first_bad_turn"] == 5


@pytest.mark.parametrize("words_after", range(0, 20, 2))
async def test_a_key_is_hidden_wherever_the_quotation_of_a_replys_end_starts(caller, words_after):
    secret = "0123456789abcdefghijABCDEFGHIJ"
    Agent().work().turn(f"The key is sk-ant-api03-{secret} {'and ' * words_after}so I will use it:").save(caller.store)
    result = await diagnosed(caller)
    assert result["first_bad_turn"] == 5
    assert secret[-6:] not in json.dumps(result)
