import gzip
import json
import resource
import signal
import zlib

import psutil
import pytest

from roofline_mcp.sources.tap.backlog import Backlog
from roofline_mcp.wire import relay_passage
from roofline_mcp.wire.relay_passage import Passage, Unreadable, read_passage
from tests.support.tap import ASKED, CHAT, STREAM_HEAD, chunk, event, eventually, stream_of, whole


def saying(text):
    return ASKED | {"messages": [{"role": "user", "content": text}]}


def recorder_of(tap):
    (child,) = psutil.Process(tap.process.pid).children()
    return child


def test_turns_are_the_posts_to_the_three_apis_in_the_order_sent(tap, upstream):
    slow, waiting = tap.send(saying("first"), headers={"User-Agent": "opencode/1.2.3"}), upstream.visit()
    upstream.reply = whole(b"{}")
    for path in ("/v1/messages?beta=true", "/v1/messages/count_tokens", "/v1/embeddings", "/v1/responses"):
        tap.ask(path=path)
    assert "still open" in tap.recording(2).origin.gaps[0]
    waiting.answer(whole(stream_of("Late.")))
    slow.getresponse().read()
    recording = tap.recording(3)
    assert [turn.request.api for turn in recording.turns] == ["chat", "messages", "responses"]
    assert (recording.turns[0].reply.content, recording.stack.client, recording.origin.gaps) == (
        "Late.",
        "opencode",
        (),
    )


def test_no_key_is_stored_and_the_clients_is_never_used(start, upstream):
    tap = start(upstream.url, "--record", "session.jsonl", env={"INFER_API_KEY": "of-the-operator"})
    keys = ["of-the-operator", "of-the-bearer", "of-the-header", "of-the-query", "of-the-body"]
    halves = [event({"content": half}) for key in keys for half in (f" {key[:7]}", key[7:])]
    upstream.reply = whole(b"".join(halves), "200 OK", "X-Echo: of-the-bearer")
    headers = {"Authorization": "Bearer of-the-bearer", "X-Api-Key": "of-the-header"}
    asked = saying(" ".join(keys)) | {"api_key": "of-the-body"}
    assert tap.ask(asked, f"{CHAT}?key=of-the-query", headers) == b"".join(halves)
    _, *printed = tap.end()
    assert [key for key in keys if key in tap.file.read_text() + "".join(printed)] == []
    assert tap.recording().turns[0].reply.content.split() == ["<redacted>"] * 5
    assert {dict(head.headers)[b"authorization"] for head in upstream.own_requests} == {b"Bearer of-the-operator"}


def test_the_stack_is_that_of_the_model_which_the_client_uses(tap, upstream):
    other = {"id": "z", "owned_by": "vllm", "root": "Qwen/Qwen3-8B", "max_model_len": 4096}
    upstream.routes["/v1/models"]["data"].append(other)
    upstream.routes["/version"] = {"version": "0.30.0"}
    upstream.reply = whole(stream_of("Hi."))
    tap.ask(ASKED | {"model": "z"})
    tap.end()
    stack = tap.recording().stack
    assert (stack.engine_version, stack.model, stack.context_tokens) == ("0.30.0", "Qwen/Qwen3-8B", 4096)
    assert stack.detection.call_format
    assert {head.method for head in upstream.own_requests} == {b"GET"}


@pytest.mark.parametrize(("coding", "pack"), [("gzip", gzip.compress), ("deflate", zlib.compress)])
def test_packed_bodies_pass_packed_and_are_recorded_plain(tap, upstream, coding, pack):
    sent, answer = pack(json.dumps(ASKED).encode()), pack(stream_of("Small."))
    connection = tap.send(sent, headers={"Content-Encoding": coding})
    assert upstream.visit().answer(whole(answer, "200 OK", f"Content-Encoding: {coding}")) == sent
    assert connection.getresponse().read() == answer
    (turn,) = tap.recording(1).turns
    assert (turn.request.body, turn.reply.content) == (ASKED, "Small.")


def test_a_body_that_cannot_be_unpacked_passes_and_is_a_gap(tap, upstream):
    upstream.reply = whole(b"\x28\xb5\x2f\xfd", "200 OK", "Content-Encoding: zstd")
    assert [tap.ask(), tap.ask()] == [b"\x28\xb5\x2f\xfd"] * 2
    status, printed, _ = tap.end()
    assert (status, printed.count("are not recorded")) == (0, 1)
    assert tap.recording().origin.gaps[0].endswith("deflate: 2.")


def test_unpacking_is_bounded(monkeypatch):
    monkeypatch.setattr(relay_passage, "LARGEST_BODY", 1000)
    passage = Passage("POST", CHAT, {"content-encoding": "gzip"}, status=200, headers={"content-encoding": "gzip"})
    passage.received(gzip.compress(bytes(100_000)))
    exchange, _ = read_passage(passage)
    assert (len(exchange.body), exchange.ending) == (1000, "too_large")
    passage.sent(gzip.compress(bytes(100_000)))
    with pytest.raises(Unreadable):
        read_passage(passage)


OPENINGS = {
    "chat": [event({"role": "assistant", "content": ""}), b": ping\n\n"],
    "messages": [
        {"type": "message_start", "message": {"content": []}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        {"type": "ping"},
    ],
    "responses": [
        {"type": "response.created", "response": {"output": []}},
        {"type": "response.output_item.added", "output_index": 0, "item": {"type": "message", "content": []}},
    ],
}


@pytest.mark.parametrize(
    ("api", "output"),
    [
        ("chat", event({"reasoning_content": "Hm"})),
        ("chat", event({"tool_calls": [{"index": 0, "function": {"name": "read"}}]})),
        ("messages", {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "Hi"}}),
        (
            "messages",
            {"type": "content_block_delta", "index": 0, "delta": {"type": "thinking_delta", "thinking": "Hm"}},
        ),
        ("responses", {"type": "response.output_text.delta", "output_index": 0, "delta": "Hi"}),
        ("responses", {"type": "response.reasoning_text.delta", "output_index": 0, "delta": "Hm"}),
    ],
)
def test_the_first_output_is_no_opening_event(api, output):
    passage = Passage("POST", CHAT, {}, status=200)
    *opening, last = (
        each if isinstance(each, bytes) else f"event: {each['type']}\ndata: {json.dumps(each)}\n\n".encode()
        for each in (*OPENINGS[api], output)
    )
    for piece in opening:
        passage.received(piece)
    assert read_passage(passage)[1] is None
    for piece in (last[:-9], last[-9:], last):
        passage.received(piece)
    assert read_passage(passage)[1] == passage.arrivals[-2]


def test_a_turn_that_is_open_at_the_end_is_abandoned(tap, upstream):
    connection, visit = tap.send(), upstream.visit()
    visit.answer(STREAM_HEAD + chunk(event({"content": "So"})))
    assert connection.getresponse().read(10)
    tap.end(signal.SIGTERM)
    (turn,) = tap.recording().turns
    assert (turn.reply.ending, turn.reply.content) == ("abandoned", "So")
    assert turn.timing.first_output_s + turn.timing.silent_s == pytest.approx(turn.timing.total_s, abs=0.001)


def test_a_kill_leaves_the_whole_turns_and_no_process(tap, upstream):
    upstream.reply, recorder = whole(stream_of("Hi.")), recorder_of(tap)
    for number in range(5):
        tap.ask(saying(str(number)))
    tap.recording(5)
    tap.end(signal.SIGKILL)
    eventually(lambda: not recorder.is_running() or recorder.status() == psutil.STATUS_ZOMBIE)
    assert [turn.request.messages[0].text for turn in tap.recording().turns] == list("01234")


def test_a_full_disk_disturbs_nothing_and_is_told_once(start, upstream):
    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    tap = start(upstream.url, "--record", "session.jsonl", preexec_fn=small_disk, env={"PYTHONDONTWRITEBYTECODE": "1"})
    upstream.reply = whole(stream_of("Hi."))
    for text in ("short", "a" * 30_000, "b" * 30_000, "short again"):
        assert tap.ask(saying(text)) == stream_of("Hi.")
    _, printed, errors = tap.end()
    assert (printed.count("are not recorded"), errors) == (1, "")
    assert (len(tap.recording().turns), tap.recording().origin.gaps[0][-13:]) == (2, "full disk: 2.")


@pytest.mark.parametrize("where", ["file", "state"])
def test_it_relays_with_nowhere_to_record(start, upstream, tmp_path, where):
    (tmp_path / "a-file").touch()
    options, env = (
        (["--record", "/dev/full"], {}) if where == "file" else ([], {"XDG_STATE_HOME": f"{tmp_path}/a-file"})
    )
    tap, upstream.reply = start(upstream.url, *options, env=env), whole(stream_of("Hi."))
    assert tap.ask() == stream_of("Hi.")
    status, printed, errors = tap.end()
    assert (status, errors) == (0, "")
    assert "No turn was recorded" in printed


def test_a_recorder_that_stands_still_holds_up_nothing(tap, upstream):
    upstream.reply, recorder = whole(stream_of("Hi.")), recorder_of(tap)
    recorder.suspend()
    try:
        for _ in range(12):
            assert tap.ask(saying("x" * 8_000_000)) == stream_of("Hi.")
    finally:
        recorder.resume()
    tap.end()
    recording = tap.recording()
    assert recording.origin.gaps[0].endswith(f"could be recorded: {12 - len(recording.turns)}.")


def test_a_recorder_that_dies_holds_up_nothing(tap, upstream):
    upstream.reply = whole(stream_of("Hi."))
    tap.ask()
    tap.recording(1)
    recorder_of(tap).kill()
    assert [tap.ask(), tap.ask()] == [stream_of("Hi.")] * 2
    assert "The recorder failed" in tap.end()[1]
    assert tap.recording().origin.gaps[0].endswith("recorder failed: 2.")


def test_a_closed_stdout_stops_nothing(tap, upstream):
    upstream.reply = whole(stream_of("Hi."))
    tap.process.stdout.close()
    assert [tap.ask() for _ in range(3)] == [stream_of("Hi.")] * 3
    assert tap.end() == (0, "", "")
    assert len(tap.recording().turns) == 3


def test_a_stdout_that_nobody_reads_does_not_stop_the_recording(tap, upstream):
    upstream.reply = whole(stream_of("A long answer. " * 20))
    for number in range(1500):
        tap.ask(saying(str(number)))
    assert tap.recording(1500).origin.gaps == ()


def test_a_backlog_refuses_what_it_has_no_room_for():
    backlog = Backlog(10)
    assert [backlog.offer(size, size) for size in (30, 1, 0)] == [True, False, True]
    backlog.close()
    assert list(backlog) == [30, 0]
    assert [backlog.offer(size, size) for size in (6, 4, 1)] == [True, True, False]
