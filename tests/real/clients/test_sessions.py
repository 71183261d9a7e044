"""Each real client through the tap, healthy and with a fault planted after four sound turns."""

import itertools
import json
import re
from dataclasses import dataclass

import pytest

from roofline_mcp.catalog.clients import known_client
from roofline_mcp.sources.transcripts.read import read_transcript, rebuild_request, transcript_at, transcripts_of
from tests.real.clients import stories
from tests.real.clients.desk import HEADLESS, LAST_WORDS, TASK, URL
from tests.support.transcripts import HOME_VARIABLES

each_client = pytest.mark.parametrize("client", HEADLESS)
# The parser has read four calls by then, so it is neither missing nor the wrong one. With no replay, nothing tells
# whether a broken call would also be broken in a whole reply.
CAUSES = {
    "call_as_text": {"engine_parser_bug"},
    "call_swallowed": {"engine_parser_bug", "stream_parser_bug"},
    "arguments_cut": {"output_truncated"},
    "arguments_broken": {"stream_parser_bug", "engine_parser_bug"},
    "silent_stop": {"model_degraded"},
    "loop": {"model_degraded"},
    "window_exceeded": {"context_too_small"},
    "prompt_truncated": {"context_too_small"},
    "timeout": {"timed_out"},
    "poisoned": {"stream_parser_bug", "engine_parser_bug", "template_rejects_history"},
    "thinking_in_answer": {"reasoning_parser_missing"},
    # The server goes on serving and has no proxy, which leaves an exception in its code for streams.
    "stream_dropped": {"stream_parser_bug"},
}
# What a transcript cannot show, and why.
UNSEEN = {
    ("qwen-code", "arguments_cut"): "It closes the arguments before it writes them down, and keeps no finish reason.",
    ("qwen-code", "arguments_broken"): "It closes the arguments before it writes them down.",
    ("openclaw", "thinking_in_answer"): "It takes the thinking out of an answer before it writes that down.",
}
# Claude Code keeps no count for an empty reply. Its transcript gives the turn, but cannot tell these two apart.
UNSURE = (("claude-code", "call_swallowed"), ("claude-code", "silent_stop"))
RESUME = {
    "claude-code": ("claude", "--continue", "-p"),
    "qwen-code": ("qwen", "--continue", "-p"),
    "codex": (*HEADLESS["codex"], "resume", "--last"),
    "opencode": (*HEADLESS["opencode"], "--continue"),
    "openclaw": HEADLESS["openclaw"],
    "pi": ("pi", "--continue", "-p"),
}


@dataclass
class Run:
    # How the tap ended, and what the server was asked.
    finished: object
    played: list[dict]
    # The diagnoses.
    of_recording: dict
    of_transcript: dict


@pytest.fixture(autouse=True)
def at_home(desk, monkeypatch):
    monkeypatch.setenv("HOME", str(desk.home))
    for variable in HOME_VARIABLES:
        monkeypatch.delenv(variable, raising=False)


def tapped(desk, client, steps, patience_s=600):
    stories.stage(desk, client, steps)
    stories.set_up(desk, client, patience_s)
    finished = desk.shell('exec "$@"', "roofline-mcp", "tap", URL, "--", *HEADLESS[client], TASK)
    [transcript] = transcripts_of(desk.project)
    recording = re.search(r"Recording: (\S+)", finished.stderr)[1]
    return Run(finished, desk.log("played"), diagnosis(desk, recording), diagnosis(desk, transcript.name))


def diagnosis(desk, session):
    printed = desk.run(["roofline-mcp", "session", session, "--json"])
    assert printed.status in (0, 1), printed
    return json.loads(printed.stdout)


def causes(diagnosed):
    return [finding["cause"] for finding in diagnosed["findings"]]


def assert_healthy(diagnosed):
    assert (diagnosed["verdict"], diagnosed["first_bad_turn"], causes(diagnosed)) == ("pass", None, []), diagnosed
    assert diagnosed["skipped_records"] == 0
    assert diagnosed["cache"].get("reused", 1) > 0.99


@each_client
def test_a_healthy_session_full_of_alarming_words_raises_no_alarm(desk, client):
    run = tapped(desk, client, stories.healthy(desk, client))

    assert run.finished.status == 0, run.finished
    assert LAST_WORDS in run.finished.stdout
    lines = [request["line"] for request in run.played]
    has_subagents, compacts = client not in ("openclaw", "pi"), client != "openclaw"
    assert ("substeps" in lines) == has_subagents
    assert (None in lines[lines.index("substeps" if has_subagents else "steps") :]) == compacts
    assert "except ImportError:" in json.dumps(run.played[-1]["body"])
    assert_healthy(run.of_recording)
    assert_healthy(run.of_transcript)
    assert run.of_recording["turns"] == len(run.played)
    turns = read_transcript(transcripts_of(desk.project)[0]).turns
    own = [turn for turn in turns if not turn.noted.is_side]
    assert len(own) == len(list(filter(None, lines)))
    assert len({turn.noted.conversation for turn in own}) == 1 + has_subagents + compacts
    thinking = "" if client == "openclaw" else "The notes come first."
    assert (own[0].reply.reasoning, own[0].reply.content) == (thinking, "I will read the notes.")
    assert len(own[1].reply.calls) == 3
    assert own[1].reply.cached_tokens == own[0].reply.prompt_tokens


# OpenClaw sends no broken call back, so nothing poisons its history.
@pytest.mark.parametrize(
    ("fault", "client"), [pair for pair in itertools.product(CAUSES, HEADLESS) if pair != ("poisoned", "openclaw")]
)
def test_a_planted_fault_is_found_at_its_turn(desk, client, fault):
    run = tapped(desk, client, stories.faulty(desk, client, fault), patience_s=3 if fault == "timeout" else 600)

    planted = next(number for number, request in enumerate(run.played, 1) if request["fault"])
    wrong = {"recording": mistake(run.of_recording, fault, planted)}
    if (client, fault) in UNSEEN:
        wrong["transcript"] = causes(run.of_transcript) and run.of_transcript["summary"]
    elif (client, fault) in UNSURE:
        findings = run.of_transcript["findings"]
        assert run.of_transcript["first_bad_turn"] == stories.SOUND_STEPS + 1
        assert CAUSES[fault] & set(causes(run.of_transcript))
        assert [finding["cause"] for finding in findings if finding["confidence"] == "high"] == []
    else:
        # Qwen Code's transcript has the bad call mended, so the refusal is the first that it shows.
        is_later = (client, fault) == ("qwen-code", "poisoned")
        wrong["transcript"] = mistake(run.of_transcript, fault, stories.SOUND_STEPS + 1 + is_later)
    assert {source: summary for source, summary in wrong.items() if summary} == {}
    assert run.finished.status == 1
    assert f"urn {run.of_recording['first_bad_turn']} " in run.finished.stderr


def mistake(diagnosed, fault, turn):
    """The summary, if it is wrong."""
    # A loop's first call is sound, so it may be said to start with the first that repeats it.
    turns = (turn, turn + 1) if fault == "loop" else (turn,)
    is_right = diagnosed["verdict"] == "fail" and diagnosed["first_bad_turn"] in turns
    is_right = is_right and set(causes(diagnosed)[:1]) & CAUSES[fault]
    others = {finding["cause"] for finding in diagnosed["findings"][1:] if finding["confidence"] != "low"}
    is_right = is_right and others <= CAUSES[fault]
    if fault == "poisoned":
        is_right = is_right and "template_rejects_history" in causes(diagnosed)
    return None if is_right else f"{diagnosed['summary']} {causes(diagnosed)}"


@each_client
def test_an_interrupt_and_a_resumed_session_raise_no_alarm(desk, client):
    first, second = ({"calls": [stories.reading(desk, client, number)]} for number in range(2))
    stalled = second | {"fault": "stalled", "times": 1, "say": "The second file is next, and then we are done. " * 4}
    stories.stage(desk, client, [first, stalled, {"say": LAST_WORDS}])
    stories.set_up(desk, client)
    # `timeout` passes the signal on to the whole group, as a terminal does.
    wait = 'until grep -qs \'"fault": "stalled"\' ~/played.jsonl; do sleep 0.2; done; sleep 1'
    desk.shell(f'timeout 100 "$@" & {wait}; kill -INT $!; wait', *HEADLESS[client], TASK)

    assert LAST_WORDS in desk.shell('exec "$@"', *RESUME[client], "Go on.").stdout

    [transcript] = transcripts_of(desk.project)
    endings = [turn.reply.ending for turn in read_transcript(transcript).turns]
    # Headless, these two write nothing of that reply.
    interrupted = [] if client in ("openclaw", "pi") else ["abandoned"]
    assert endings == ["complete", *interrupted, "complete", "complete"]
    assert_healthy(diagnosis(desk, transcript.name))


@each_client
def test_the_clients_complaints_are_told_from_what_a_tool_says(desk, client):
    tool, arguments = stories.reading(desk, client, 0)
    calls = [(tool, arguments), ("no_such_tool", {}), (tool, {"size": 1}), stories.forbidden(desk, client)]
    stories.stage(desk, client, [*({"calls": [call]} for call in calls), {"say": LAST_WORDS}])
    stories.set_up(desk, client)

    desk.shell('exec "$@"', *HEADLESS[client], TASK)

    turns = read_transcript(transcripts_of(desk.project)[0]).turns
    assert [bool(turn.noted.client_error) for turn in turns] == [False, True, True, False, False]
    assert turns[1].reply.calls[0].name == "no_such_tool"


@pytest.mark.parametrize("client", ["openclaw", "pi"])
@pytest.mark.parametrize("flaw", ["finish_reason", "INDEX_MISSING", "ID_MISSING"])
def test_the_client_copes_with_just_the_flaws_that_its_file_names(desk, client, flaw):
    flawed = {"calls": [stories.reading(desk, client, 0)], "fault": flaw}
    stories.stage(desk, client, [flawed | {"times": 1}, {"say": LAST_WORDS}])
    stories.set_up(desk, client)

    desk.shell('exec "$@"', *HEADLESS[client], TASK)

    # The request after the flawed reply, if there is one.
    following = [request["body"] for request in desk.log("played") if request["line"]][1:2]
    assert ("This is file 0." in json.dumps(following)) == (flaw in known_client(client).requests.tolerates)


def test_claude_codes_requests_are_built_again_as_the_server_got_them(desk):
    stories.stage(desk, "claude-code", stories.healthy(desk, "claude-code"))
    stories.set_up(desk, "claude-code")

    printed = desk.shell('exec "$@"', *HEADLESS["claude-code"], TASK, "--output-format", "stream-json", "--verbose")

    [transcript] = transcripts_of(desk.project)
    sent = [request["body"] for request in desk.log("played") if request["line"]]
    for number, body in enumerate(sent, 1):
        assert rebuild_request(transcript, number).body | {"metadata": body["metadata"]} == body
    assert_healthy(diagnosis(desk, desk.write("~/printed.jsonl", printed.stdout)))


def test_pis_events_read_as_its_file_does(desk):
    stories.stage(desk, "pi", stories.healthy(desk, "pi"))
    stories.set_up(desk, "pi")

    printed = desk.write("~/events.jsonl", desk.shell('exec pi --mode json "$1"', TASK).stdout)

    events, stored = (read_transcript(each) for each in (transcript_at(printed), *transcripts_of(desk.project)))
    assert [(turn.reply, turn.noted) for turn in events.turns] == [(turn.reply, turn.noted) for turn in stored.turns]
    assert_healthy(diagnosis(desk, printed))


def test_openclaws_gateway_with_a_subagent_and_compaction_raises_no_alarm(desk):
    read = [{"calls": [stories.reading(desk, "openclaw", number)]} for number in range(6)]
    spawn = ("tool_call", {"id": "sessions_spawn", "args": {"task": stories.SUBTASK, "context": "isolated"}})
    stories.stage(desk, "openclaw", [*read, {"calls": [spawn]}, {"say": LAST_WORDS}])
    stories.set_up(desk, "openclaw")
    config, port = desk.home / ".openclaw/openclaw.json", 18789
    gateway = {"mode": "local", "bind": "loopback", "port": port, "auth": {"mode": "token", "token": "dummy"}}
    config.write_text(json.dumps(json.loads(config.read_text()) | {"gateway": gateway}))
    recorded = ["roofline-mcp", "tap", URL, "--port", "8001", "--record", "session.jsonl"]
    desk.start([*recorded, "--", "openclaw", "gateway"], port)
    ask = 'openclaw agent --agent main --message "$1"'

    assert LAST_WORDS in desk.shell(ask, TASK).stdout
    # The subagent's answer comes back to the main line as a prompt.
    desk.shell(
        "until tail -n 1 ~/played.jsonl | grep '\"line\": \"steps\"' | grep -q 'holds notes'; do sleep 0.2; done"
    )
    compacted = desk.shell("openclaw sessions compact agent:main:main")
    assert LAST_WORDS in desk.shell(ask, "Go on.").stdout, compacted

    [transcript] = transcripts_of(desk.project)
    own = [turn for turn in read_transcript(transcript).turns if not turn.noted.is_side]
    assert len(own) == len([request for request in desk.log("played") if request["line"]])
    assert len({turn.noted.conversation for turn in own}) == 3
    assert_healthy(diagnosis(desk, transcript.name))
    of_recording = diagnosis(desk, "session.jsonl")
    assert (of_recording["verdict"], of_recording["turns"]) == ("pass", len(desk.log("played")))
    assert [path for path in config.parent.rglob("*.json") if "127.0.0.1:8001" in path.read_text()] == []


def test_opencodes_export_reads_as_its_database_does(desk):
    stories.stage(desk, "opencode", stories.faulty(desk, "opencode", "arguments_cut"))
    stories.set_up(desk, "opencode")
    desk.shell('exec "$@"', *HEADLESS["opencode"], TASK)
    [transcript] = transcripts_of(desk.project)

    desk.shell('opencode export "$1" > ~/exported.json', transcript.name)

    exported, stored = (
        read_transcript(each).turns for each in (transcript_at(desk.home / "exported.json"), transcript)
    )
    assert len(stored) == stories.SOUND_STEPS + 2
    assert [(turn.reply, turn.noted) for turn in exported] == [(turn.reply, turn.noted) for turn in stored]
