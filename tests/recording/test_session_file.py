import copy
import json
import os
import random
import resource
import time
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from roofline_mcp.engines.arguments import EngineCommand
from roofline_mcp.engines.server import ServerFacts
from roofline_mcp.errors import BadInput, StoreError
from roofline_mcp.models.detect import detect_name
from roofline_mcp.recording import session_file, session_writer
from roofline_mcp.recording.prompt_change import PromptChange
from roofline_mcp.recording.recording import Stack
from roofline_mcp.recording.session_delta import applied, delta
from roofline_mcp.recording.session_file import is_recording, read_recording, recording_path, recordings_of
from roofline_mcp.recording.session_writer import SessionWriter, prune_recordings
from roofline_mcp.recording.turn import Timing
from roofline_mcp.state import Store
from roofline_mcp.text import remember_secret
from roofline_mcp.wire.client import Exchange

ANSWER = json.dumps({"choices": [{"message": {"content": "Done."}, "finish_reason": "stop"}]}).encode()
ASKED = {"model": "m", "messages": [{"role": "user", "content": "Hello."}]}
WHEN = Timing(1_800_000_000.5, 0.25, 1.5, 0.0)
MARK = {"cache_control": {"type": "ephemeral"}}


@pytest.fixture
def store():
    return Store.default()


def exchange(request=ASKED, body=ANSWER, path="/v1/chat/completions", **rest):
    return Exchange("POST", path, request, 200, body=body, **rest)


def written(store, *exchanges, **options):
    with SessionWriter(store, **options) as writer:
        for each in exchanges:
            writer.add_turn(each, WHEN)
    return writer.path


def read(path):
    with path.open("rb") as lines:
        return read_recording(lines, path.stem)


def prose(seed, lines=10):
    chance = random.Random(seed)
    return "\n".join(chance.randbytes(30).hex() if line % 4 else "" for line in range(lines))


def conversation(name, turns):
    messages = []
    for turn in range(turns):
        messages += [{"role": role, "content": prose(f"{name} {role} {turn}")} for role in ("assistant", "user")]
        tools = [{"name": f"tool{tool}", "description": prose(tool)} for tool in range(10)]
        yield {"model": "m", "system": prose(name, 300), "tools": tools, "messages": copy.deepcopy(messages)}


def with_moving_marks(requests):
    for request in requests:
        for message in request["messages"][-2:]:
            message["content"] = [{"type": "text", "text": message["content"], **MARK}]
        yield request


def with_clocks(requests):
    for turn, request in enumerate(requests):
        yield request | {"system": f"It is {turn}.\n{request['system']}\n{turn} turns so far."}


def with_a_clock_in_one_long_line(requests):
    for turn, request in enumerate(requests):
        line = request["system"].replace("\n", " ")
        yield request | {"system": f"{line[:5000]} {turn} {line[5000:]}"}


def with_shuffled_tools(requests):
    for turn, request in enumerate(requests):
        random.Random(turn).shuffle(request["tools"])
        yield request


def with_a_sliding_window(requests):
    return (request | {"messages": request["messages"][-40:]} for request in requests)


def test_a_recording_gives_back_what_was_written(store):
    command = EngineCommand("vllm", tool_parser="hermes", api_key="hunter2-of-the-engine")
    stack = Stack("http://127.0.0.1:1", engine="vllm", command=command, facts=ServerFacts(context_tokens=4096))
    stack = replace(stack, detection=detect_name("Qwen/Qwen3-8B"), client="codex")
    odd = exchange({"messages": [{"content": "\ud83d é\u2028"}]}, b"\xff\xfe\n\xc3", ending="dropped", elapsed_s=2)
    with SessionWriter(store) as writer:
        writer.add_turn(odd, WHEN, 2)
        writer.set_stack(stack)
        writer.add_turn(exchange(), WHEN, 1)
        writer.add_turn(exchange(None), WHEN)
        writer.set_prompt_changes({2: PromptChange(10, 20, 5, "a", "b")})
    recording = read(recording_path(store, writer.name))
    assert [turn.exchange for turn in recording.turns] == [exchange(), odd, exchange(None)]
    assert (recording.turns[0].source, recording.turns[0].timing) == ("tap", WHEN)
    assert recording.turns[0].reply.content == "Done."
    assert recording.stack == stack.fit_to_store()
    assert recording.prompt_changes == {2: PromptChange(10, 20, 5, "a", "b")}
    assert (recording.origin.skipped, recording.origin.gaps) == (0, ())
    assert is_recording(writer.path.read_bytes()[:100])
    assert b"hunter2" not in writer.path.read_bytes()
    assert (writer.path.stat().st_mode & 0o777, writer.path.parent.stat().st_mode & 0o777) == (0o600, 0o700)


@pytest.mark.parametrize(
    "head", [b"", b'{"type": "user"}\n{"kind": "roofline-mcp recording"}', b"roofline-mcp recording"]
)
def test_other_files_are_no_recordings(head):
    assert not is_recording(head)


@pytest.mark.parametrize(
    "habit",
    [iter, with_moving_marks, with_clocks, with_a_clock_in_one_long_line, with_shuffled_tools, with_a_sliding_window],
)
@pytest.mark.parametrize("agents", [1, 5])
def test_what_is_sent_again_is_stored_once(store, habit, agents):
    rounds = zip(*(habit(conversation(f"agent {agent}", 60)) for agent in range(agents)), strict=True)
    requests = [request for each in rounds for request in each]
    path = written(store, *map(exchange, requests))
    said_once = agents * len(json.dumps(list(conversation("any", 60))[-1]))
    assert path.stat().st_size < said_once + len(requests) * 900
    assert [json.dumps(turn.request.body) for turn in read(path).turns] == list(map(json.dumps, requests))


def test_the_main_line_outlasts_a_burst_of_side_requests(store):
    *early, last = map(exchange, conversation("main", 20))
    aside = [exchange({"messages": [{"role": "user", "content": str(number)}]}) for number in range(200)]
    assert len(written(store, *early, *aside, last).read_bytes().splitlines()[-1]) < 2000


def test_items_that_repeat_are_one_object(store):
    turns = read(written(store, *map(exchange, with_moving_marks(conversation("main", 4))))).turns
    assert turns[1].request.body["messages"][0] is turns[3].request.body["messages"][0]
    assert turns[0].request.body["tools"][3] is turns[3].request.body["tools"][3]
    assert turns[0].request.readings is turns[3].request.readings


def test_the_order_of_keys_and_the_types_of_numbers_survive(store):
    items = [{"a": 1, "b": 2}, {"b": 2, "a": 1}, {"b": 2, "a": True}, {"b": 2.0, "a": True}]
    requests = [{"tools": [item], "options": item} for item in items] + [{"options": {}, "tools": []}]
    turns = read(written(store, *map(exchange, requests))).turns
    assert [json.dumps(turn.request.body) for turn in turns] == list(map(json.dumps, requests))


TEXTS = st.lists(st.sampled_from(["", "a", "b" * 90, "b" * 45 + "c" * 45, "\n"]), max_size=8).map("".join)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(0, 2) | TEXTS,
    lambda inner: st.lists(inner, max_size=6) | st.dictionaries(st.sampled_from(["text", "is", "from"]), inner),
)


@given(st.lists(VALUES, max_size=6), st.data())
def test_any_change_gives_the_new_value(pool, data):
    old, new = (data.draw(st.lists(st.sampled_from(pool) | VALUES) if pool else VALUES) for _ in range(2))
    assert json.dumps(applied(old, json.loads(json.dumps(delta(old, new))))) == json.dumps(new)


def test_a_change_cannot_double_a_request():
    with pytest.raises(ValueError, match="overlap"):
        applied([1, 2], {"items": [[0, 2], [0, 2]]})


def test_a_file_that_is_cut_anywhere_keeps_its_whole_turns(store):
    content = written(store, exchange(), exchange(), exchange()).read_bytes()
    for size in range(content.index(b"\n"), len(content), 7):
        recording = read_recording(content[:size].splitlines(keepends=True), "cut")
        assert len(recording.turns) == max(content[: size + 1].count(b"\n") - 1, 0)
        assert recording.origin.skipped <= 1


@pytest.mark.parametrize("line", [b"[]", b'{"later": 1}', b'{"turn": {"number": 9}}', b"\xff\x00", b"[" * 100_000])
def test_a_damaged_or_unknown_line_is_counted(store, line):
    header, *turns = written(store, exchange(), exchange()).read_bytes().splitlines()
    recording = read_recording([header, turns[0], line, turns[1]], "odd")
    assert (len(recording.turns), recording.origin.skipped) == (2, 1)


def test_a_later_format_is_named(store):
    content = written(store, exchange()).read_bytes().replace(b'"format_version": 1', b'"format_version": 2')
    assert is_recording(content)
    with pytest.raises(StoreError, match="later release"):
        read_recording(content.splitlines(), "new")


def test_a_recording_past_the_limit_is_refused_before_its_end(store, monkeypatch):
    lines = iter(written(store, *[exchange()] * 10).read_bytes().splitlines())
    monkeypatch.setattr(session_file, "MOST_TURNS", 3)
    with pytest.raises(BadInput, match="over the limit"):
        read_recording(lines, "long")
    assert next(lines)


def test_a_writer_stops_at_the_limit_and_says_so(store, monkeypatch):
    monkeypatch.setattr(session_writer, "MOST_TURNS", 3)
    recording = read(written(store, *[exchange()] * 5))
    assert len(recording.turns) == 3
    assert [gap[-4:] for gap in recording.origin.gaps] == [": 2."]


def test_a_turn_that_does_not_fit_on_the_disk_is_left_out_whole(store):
    first, second, third = conversation("main", 3)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with SessionWriter(store) as writer:
        writer.add_turn(exchange(first), WHEN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (writer.path.stat().st_size + 50, limits[1]))
        try:
            writer.add_turn(exchange(second), WHEN)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        writer.add_turn(exchange(third), WHEN)
    recording = read(writer.path)
    assert [turn.request.body for turn in recording.turns] == [first, third]
    assert recording.origin.skipped == 0
    assert ["full disk" in gap for gap in recording.origin.gaps] == [True]


def test_recordings_are_found_by_their_working_directory(store, tmp_path):
    kept = written(store, exchange(), folder=tmp_path, client="codex")
    given = written(store, exchange(), folder=tmp_path, path=tmp_path / "mine.jsonl")
    written(store, exchange(), folder=tmp_path / "other")
    assert not written(store, folder=tmp_path).exists()
    found = {path.resolve(): client for path, client in recordings_of(store, tmp_path)}
    assert found == {kept: "codex", given: None}
    link = next(path for path, client in recordings_of(store, tmp_path) if not client)
    given.write_text("Something else.")
    assert recordings_of(store, tmp_path) == [(kept, "codex")]
    for wrong in (link.stem, "recording-000000000000", "../report"):
        with pytest.raises(BadInput):
            recording_path(store, wrong)


def test_a_file_is_never_written_over(store, tmp_path):
    (tmp_path / "notes").write_text("Mine.")
    with pytest.raises(BadInput, match="exists"):
        SessionWriter(store, tmp_path / "notes")
    assert (tmp_path / "notes").read_text() == "Mine."
    (tmp_path / "empty").touch(0o644)
    assert written(store, exchange(), path=tmp_path / "empty").stat().st_mode & 0o777 == 0o600


def test_pruning_spares_given_files_and_those_in_use(store, tmp_path, monkeypatch):
    old, large, new = (written(store, exchange()) for _ in range(3))
    given = written(store, exchange(), path=tmp_path / "mine.jsonl")
    with SessionWriter(store) as running:
        for path, days in ((old, 40), (given, 40), (running.path, 40), (large, 2)):
            os.utime(path, (time.time() - days * 86400,) * 2)
        monkeypatch.setattr(session_writer, "_KEPT_BYTES", new.stat().st_size + 10)
        prune_recordings(store)
        assert set(new.parent.iterdir()) == {new, running.path}
    assert given.exists()


@pytest.mark.parametrize("key", ["sk-abcdefgh12345678", "hf_abcdefghijklmnop1234", "n0t/a+shape=", "40506070"])
@pytest.mark.parametrize("piece", [1, 5, 1000])
def test_keys_are_taken_out_and_arguments_stay_json(store, key, piece):
    if not key.startswith(("sk", "hf")):
        remember_secret(key)
    arguments = json.dumps({"text": f'api_key = "kept"\n{key}\n“{key}” \\{key}', "port": 405060701})
    deltas = [{"index": 0, "id": "a", "type": "function", "function": {"name": "write"}}] + [
        {"index": 0, "function": {"arguments": arguments[start : start + piece]}}
        for start in range(0, len(arguments), piece)
    ]
    events = [{"choices": [{"index": 0, "delta": {"tool_calls": [each]}}]} for each in deltas]
    stream = "".join(f"data: {json.dumps(event)}\n\n" for event in events).encode()
    call = {"id": "a", "function": {"name": "write", "arguments": arguments}}
    request = {"messages": [{"role": "assistant", "tool_calls": [call]}]}
    sent = exchange(
        request, stream, "/v1/chat/completions?beta=true&key=of-the-query", headers={"set-cookie": "c00kie"}
    )
    path = written(store, sent)
    (turn,) = read(path).turns
    assert [secret for secret in (key, "of-the-query", "c00kie") if secret in path.read_text()] == []
    assert key not in turn.reply.calls[0].arguments
    assert turn.reply.calls[0].values["text"].startswith('api_key = "kept"\n')
    assert turn.reply.calls == turn.request.messages[0].calls
    assert turn.exchange.path == "/v1/chat/completions?beta=true&key="


def test_a_reply_without_a_key_is_kept_to_the_byte(store):
    body = b'data:{"choices":[{"delta":{"content":"task-abcdefghijk"}}]}\r\n\r\n: ping\n\ndata: [DONE]\n\n'
    assert read(written(store, exchange(body=body))).turns[0].exchange.body == body
