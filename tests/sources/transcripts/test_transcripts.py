import importlib
import json
import os
import subprocess
import sys
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from roofline_mcp.checks.session.judge import judge_session
from roofline_mcp.errors import BadInput, Refused
from roofline_mcp.operations.dispatch import call_tool
from roofline_mcp.policy import Policy
from roofline_mcp.sources.transcripts import transcript
from roofline_mcp.sources.transcripts.read import read_transcript_text, transcripts_of
from roofline_mcp.sources.transcripts.records import LONGEST_RECORD
from tests.real.clients.stories import ALARMING
from tests.support.sessions import as_text
from tests.support.tap import PROGRAM
from tests.support.transcripts import (
    CLIENTS,
    HOME_VARIABLES,
    IN_LINES,
    Step,
    exported,
    openclaw_entries,
    reads,
    store_in_openclaw,
    write_transcript,
)

pytestmark = pytest.mark.anyio
each_client = pytest.mark.parametrize("client", CLIENTS)
TOO_LONG = "This model's maximum context length is 8192 tokens. However, your request has 9000 input tokens."
AS_TEXT = [*reads(3), Step(as_text("read", path="a.py"))]


@pytest.fixture
def project(tmp_path, monkeypatch):
    (folder := tmp_path / "my project").mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for name in HOME_VARIABLES:
        monkeypatch.delenv(name, raising=False)
    return folder


@pytest.fixture
def write(project, tmp_path):
    return lambda client, steps, folder=project: write_transcript(client, steps, tmp_path / "home", folder)


@pytest.fixture
def as_text_of(write):
    def text_of(client, steps):
        if client == "openclaw":
            return "".join(f"{json.dumps(entry)}\n" for entry in openclaw_entries(steps))
        return exported(steps) if client == "opencode" else write(client, steps).read_text("utf-8")

    return text_of


async def diagnosed(caller, **arguments):
    return (await call_tool("diagnose_session", arguments, caller)).fields


def outcome(result):
    return result["verdict"], result["first_bad_turn"], [finding["cause"] for finding in result["findings"][:1]]


@each_client
async def test_what_the_agent_reads_is_no_evidence_and_does_not_come_back(caller, write, client):
    steps = [replace(step, result=text) for step, text in zip(reads(len(ALARMING)), ALARMING, strict=True)]
    write(client, [*steps, Step("All is read.")])
    result = await diagnosed(caller)
    assert outcome(result) == ("pass", None, [])
    assert (result["client"], result["turns"], result["skipped_records"]) == (client, len(steps) + 1, 0)
    assert result["cache"]["cached"] == 1
    assert "ImportError" not in json.dumps(result)


@each_client
@pytest.mark.parametrize(
    ("fault", "causes"),
    [
        (Step(as_text("read", path="a.py")), {"engine_parser_bug"}),
        (Step(refusal=TOO_LONG), {"context_too_small"}),
        (Step(arguments='{"path": "notes.md"'), {"stream_parser_bug", "engine_parser_bug", "model_degraded"}),
    ],
)
async def test_a_fault_is_found_at_its_turn(caller, write, client, fault, causes):
    write(client, [*reads(5), fault])
    verdict, turn, [cause] = outcome(await diagnosed(caller))
    assert (verdict, turn) == ("fail", 6)
    assert cause in causes


@each_client
async def test_explain_gives_the_same_answer(caller, write, as_text_of, client):
    write(client, AS_TEXT)
    explained = (await call_tool("explain_failure", {"evidence": as_text_of(client, AS_TEXT)}, caller)).fields
    assert explained["findings"] == (await diagnosed(caller))["findings"]
    assert explained["first_bad_turn"] == 4


@each_client
async def test_only_this_folders_transcripts_are_open_without_an_allowed_path(caller, write, project, client):
    # Claude Code and Qwen Code give the two folders one name.
    others = write(client, AS_TEXT, project.with_name("my-project"))
    confined = replace(caller, policy=Policy())
    with pytest.raises(Refused):
        await diagnosed(confined, session=str(others))
    with pytest.raises(BadInput, match="No recording or transcript"):
        await diagnosed(confined)
    own = write(client, reads(2))
    write(client, AS_TEXT, project.with_name("my-project"))
    for name in (str(own), transcripts_of(project)[0].name):
        assert (await diagnosed(confined, session=name))["turns"] == 2


async def test_the_newest_is_meant_unless_a_client_is_named(caller, write):
    os.utime(write("codex", reads(2)), (1e9, 1e9))
    write("qwen-code", reads(3))
    assert [(await diagnosed(caller, client=client))["turns"] for client in (None, "codex")] == [3, 2]


@pytest.mark.parametrize("named_in", ["variable", "settings"])
def test_pis_sessions_are_found_in_a_folder_that_all_projects_share(write, project, tmp_path, monkeypatch, named_in):
    (shared := tmp_path / "sessions").mkdir()
    own, others = write("pi", reads(2)), write("pi", reads(2), project.with_name("other"))
    others.rename(shared / others.name)
    moved = own.rename(shared / own.name)
    if named_in == "variable":
        monkeypatch.setenv("PI_CODING_AGENT_SESSION_DIR", str(shared))
    else:
        (tmp_path / "home/.pi/agent/settings.json").write_text(json.dumps({"sessionDir": str(shared)}))
    assert [each.path for each in transcripts_of(project)] == [moved]


def test_going_back_in_pis_tree_is_no_cut_prompt(as_text_of):
    records = list(map(json.loads, as_text_of("pi", reads(6)).splitlines()))
    again = [each | {"id": f"b{each['id']}", "parentId": f"b{each['parentId']}"} for each in records[5:9]]
    again[0]["parentId"] = records[4]["id"]
    recording = read_transcript_text("\n".join(map(json.dumps, [*records, *again])))
    assert [turn.noted.conversation for turn in recording.turns] == ["main/0"] * 6 + ["main/1"] * 2
    assert judge_session(recording).episodes == []


async def test_openclaws_session_is_read_from_its_last_reset_with_its_subagents(caller, write, project):
    path = write("openclaw", reads(1))
    store_in_openclaw(path, openclaw_entries(AS_TEXT, project), "earlier", spawned_by="own")
    reset = {"type": "reset", "id": "reset", "parentId": "8", "timestamp": "2026-09-21T15:00:00Z"}
    store_in_openclaw(path, [*openclaw_entries(AS_TEXT, project), reset, *openclaw_entries(reads(2))[2:]], "own")
    store_in_openclaw(path, openclaw_entries(reads(3), project), "child", spawned_by="own")
    store_in_openclaw(path, openclaw_entries(AS_TEXT, project), "stranger", spawned_by="other")
    result = await diagnosed(caller)
    assert (result["verdict"], result["turns"], result["skipped_records"]) == ("pass", 5, 0)


async def test_openclaws_compressed_entries_are_read_and_damaged_ones_counted(caller, write, project):
    zstd = importlib.import_module("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd")
    frames = [zstd.compress(json.dumps(entry).encode()) for entry in openclaw_entries(AS_TEXT, project)]
    swollen = zstd.compress(b'{"type": "label", "label": "' + b"a" * 2 * LONGEST_RECORD + b'"}')
    store_in_openclaw(write("openclaw", []), [*frames[:3], b"junk", frames[3][:-30], swollen, *frames[3:]], "own")
    result = await diagnosed(caller)
    assert (result["first_bad_turn"], result["skipped_records"]) == (4, 3)


async def test_the_lines_of_an_earlier_openclaw_are_not_taken_for_pis(caller, as_text_of, project, tmp_path):
    (path := tmp_path / "home/.openclaw/agents/main/sessions/1.jsonl").parent.mkdir(parents=True)
    path.write_text(as_text_of("openclaw", AS_TEXT).replace('"/workspace"', json.dumps(str(project))))
    assert [(await diagnosed(caller, session=name))["client"] for name in (None, str(path))] == ["openclaw"] * 2


@pytest.mark.usefixtures("project")
async def test_with_no_session_of_openclaws_its_workspace_is_named(caller):
    with pytest.raises(BadInput, match="run this in its workspace"):
        await diagnosed(caller, client="openclaw")


def test_a_link_cannot_bring_in_a_file_from_elsewhere(write, project, tmp_path):
    path = write("claude-code", reads(2))
    path.symlink_to(path.rename(tmp_path / "elsewhere.jsonl"))
    assert transcripts_of(project) == []


@pytest.mark.parametrize("client", IN_LINES)
async def test_unknown_and_damaged_records_are_skipped_and_counted(caller, write, client):
    path = write(client, AS_TEXT)
    lines = path.read_text("utf-8").splitlines()
    path.write_text("\n".join([*lines[:4], '{"type": "of-tomorrow"}', "[1]", *lines[4:], lines[-1][:40]]), "utf-8")
    result = await diagnosed(caller)
    assert (result["first_bad_turn"], result["skipped_records"]) == (4, 3)


@each_client
@pytest.mark.parametrize(("encoding", "newline"), [("utf-8-sig", "\r\n"), ("utf-16", "\n")])
async def test_a_copy_that_windows_saved(caller, as_text_of, tmp_path, client, encoding, newline):
    (path := tmp_path / "copy.txt").write_text(as_text_of(client, AS_TEXT), encoding, newline=newline)
    result = await diagnosed(caller, session=str(path))
    assert (result["first_bad_turn"], result["skipped_records"]) == (4, 0)


@each_client
async def test_past_the_limit_it_is_refused(caller, write, monkeypatch, client):
    write(client, reads(20))
    monkeypatch.setattr(transcript, "LARGEST_TRANSCRIPT", 1000)
    with pytest.raises(BadInput, match="over the limit"):
        await diagnosed(caller)


async def test_another_programs_database_is_named_as_unknown(caller, project):
    (project / "other.db").write_bytes(b"SQLite format 3\0" + bytes(4080))
    with pytest.raises(BadInput, match="unknown format"):
        await diagnosed(caller, session=str(project / "other.db"))


def _places(node):
    for key, child in node.items() if isinstance(node, dict) else enumerate(node) if isinstance(node, list) else ():
        yield node, key
        yield from _places(child)


@each_client
@given(data=st.data())
def test_a_value_of_another_type_never_crashes_a_reader(as_text_of, client, data):
    text = as_text_of(client, [*reads(2), Step(arguments="{"), Step("Done."), Step(refusal=TOO_LONG)])
    records = [json.loads(text)] if client == "opencode" else list(map(json.loads, text.splitlines()))
    places = list(_places(records[0]["messages"] if client == "opencode" else records[2:]))
    for node, key in data.draw(st.lists(st.sampled_from(places), min_size=1, max_size=12)):
        node[key] = data.draw(st.sampled_from([None, True, -1, 1e300, "", "\ud800", [], [[]], {}, {"type": []}]))
    recording = read_transcript_text("\n".join(map(json.dumps, records)))
    assert len(judge_session(recording).rows) == len(recording.turns)


def alarming(count=4):
    return [*(replace(step, result="\n".join(ALARMING)) for step in reads(count)), Step("All is read.")]


@each_client
async def test_explain_knows_a_transcript_below_a_few_words_and_in_a_fence(caller, as_text_of, client):
    evidence = f"My agent broke.\n\nHere it is:\n```json\n{as_text_of(client, alarming())}\n```\n"
    explained = (await call_tool("explain_failure", {"evidence": evidence}, caller)).fields
    assert outcome(explained) == ("pass", None, [])


@pytest.mark.parametrize("client", IN_LINES)
async def test_explain_does_not_read_a_reformatted_transcript_as_a_log(caller, as_text_of, client):
    records = list(map(json.loads, as_text_of(client, alarming()).splitlines()))
    with pytest.raises(BadInput, match="unknown format"):
        await call_tool("explain_failure", {"evidence": json.dumps(records, indent=2)}, caller)


async def test_nor_another_clients(caller):
    said = [{"message": {"role": role, "content": "\n".join(ALARMING)}} for role in ("user", "assistant", "result")]
    with pytest.raises(BadInput, match="unknown format"):
        await call_tool("explain_failure", {"evidence": "\n".join(map(json.dumps, said))}, caller)


@pytest.mark.parametrize("client", IN_LINES)
def test_a_sound_session_that_is_cut_or_damaged_at_any_line_raises_no_alarm(as_text_of, client):
    lines = as_text_of(client, alarming(8)).splitlines()
    for place in range(3, len(lines) - 8):
        for kept in (lines[:place], lines[place:], [*lines[:place], lines[place][:40], *lines[place + 1 :]]):
            assert judge_session(read_transcript_text("\n".join(kept))).episodes == [], place


@each_client
def test_explain_opens_a_sessions_file_as_session_does(write, client):
    path = str(write(client, [*alarming()[:-1], AS_TEXT[-1]]))
    printed = [subprocess.run([*PROGRAM, word, path, "--json"], capture_output=True) for word in ("explain", "session")]
    explained, expected = (json.loads(each.stdout) for each in printed)
    assert (explained["first_bad_turn"], explained["findings"]) == (5, expected["findings"])


def test_a_report_is_not_written_over_its_session(project):
    (path := project / "exported.json").write_text(exported(AS_TEXT))
    ended = subprocess.run([*PROGRAM, "session", path, "--report", path.name], capture_output=True, text=True)
    assert "written over the session" in ended.stderr
    assert path.read_text() == exported(AS_TEXT)
