"""`smoke` and `doctor` in a build: their options, their report files, and their end on a signal."""

import contextlib
import json
import os
import re
import signal
import socket
import subprocess
import threading
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import anyio
import pytest

from roofline_mcp.cli.terminal import plain_lines
from roofline_mcp.errors import Unreachable
from roofline_mcp.operations import diagnose_backend
from roofline_mcp.text import strip_colours
from tests.cli.test_app import in_an_empty_folder, run  # noqa: F401 (a fixture)
from tests.support.gateway import STALL, Twist, spell
from tests.support.harness import gateway
from tests.support.stand_in import serving, stand_in
from tests.support.stdio import PROGRAM, StdioServer, on_terminal
from tests.support.transports import Listener
from tests.support.twists import on_message
from tests.wire.clock import run_in_no_time

KEY = "an-operators-own-words"


def read(name):
    return json.loads(Path(name).read_bytes())


@contextlib.contextmanager
def dead_address():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{unused.getsockname()[1]}"


def stalling():
    """It repeats the key in every reply, and never ends the stream of `no_arguments`."""
    echo = on_message(lambda message: {"content": f"{message.get('content') or ''} {KEY}"})
    twist = Twist(choice=echo.choice, spell=lambda events: [STALL] if "list_rooms" in str(events) else spell(events))
    return serving(Listener(gateway(twist)))


def silent():
    return serving(Listener(SimpleNamespace(answer=lambda path, request: (200, [STALL]))))


@contextlib.contextmanager
def stalled_run(server, *words, program=PROGRAM):
    """The real program, once it waits for the reply that never comes."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*program, *words, server.url, "--concurrency", "1"], **pipes) as process:
        try:
            assert server.stalled.acquire(timeout=60)
            yield process
        finally:
            process.kill()


@pytest.mark.parametrize(
    ("option", "value"),
    [
        *(("--concurrency", value) for value in ("0", "1.5", "many")),
        *(("--timeout", value) for value in ("0", "-1", "nan", "5m")),
        *(("--wait-ready", value) for value in ("-1", "inf", "")),
    ],
)
def test_a_bad_number_is_refused_and_the_report_says_so(option, value):
    with dead_address() as url:
        finished = run("doctor", url, option, value, "--report", "r.json")
    assert (finished.exit_code, finished.stdout) == (2, "")
    assert f"{option} cannot be `{value}`. Give " in finished.stderr
    assert option in read("r.json")["summary"]


@pytest.mark.parametrize("subcommand", ["smoke", "doctor"])
def test_every_form_of_report_is_written_for_a_server_that_is_down(subcommand):
    with dead_address() as url:
        finished = run(subcommand, url, "--report", "r.json", "--report", "r.md", "--report", "r.xml")
    assert (finished.exit_code, finished.stderr) == (2, "")
    assert (read("r.json")["verdict"], read("r.json")["url"]) == ("unreachable", f"http://{url}")
    assert "Nothing is listening" in Path("r.md").read_text()
    assert ElementTree.parse("r.xml").find(".//error").get("type") == "unreachable"


def test_the_report_of_a_server_with_no_model_replaces_an_earlier_one():
    Path("r.json").write_text('{"verdict": "pass"}')
    with serving(Listener(SimpleNamespace(answer=lambda path, request: (200, {"data": []})))) as server:
        assert run("smoke", server.url, "--report", "r.json").exit_code == 2
    assert "lists no model" in read("r.json")["summary"]


@pytest.mark.parametrize("server", [silent, stalling])
def test_the_timeout_ends_the_run_wherever_it_waits(server):
    with server() as slow:
        finished = run("doctor", slow.url, "--timeout", "1", "--json", "--report", "r.json")
    result = json.loads(finished.stdout)
    assert (finished.exit_code, result["verdict"], result["findings"][0]["cause"]) == (2, "inconclusive", "timed_out")
    assert read("r.json")["unfinished"]["reason"] == "too_slow"
    assert "no usable call" not in result["summary"]


@pytest.mark.parametrize(
    ("subcommand", "number", "exit_code"), [("smoke", signal.SIGINT, 130), ("doctor", signal.SIGTERM, 143)]
)
def test_a_signal_keeps_what_was_learned(subcommand, number, exit_code, monkeypatch):
    monkeypatch.setenv("INFER_API_KEY", KEY)
    with stalling() as server, stalled_run(server, subcommand, "--json", "--report", "r.json") as process:
        process.send_signal(number)
        printed, errors = process.communicate(timeout=60)
    result, report = json.loads(printed), Path("r.json").read_text()
    statuses = {check["name"]: check["status"] for check in result["checks"]}
    assert (process.returncode, result["unfinished"], result["findings"]) == (exit_code, "cancelled", [])
    assert (statuses["no_call"], statuses["no_arguments"]) == ("pass", "skip")
    assert json.loads(report)["id"] == result["report_id"]
    assert "<redacted>" in report
    assert KEY not in printed + errors + report
    assert "Traceback" not in errors


def test_a_signal_before_the_first_probe_gives_a_result_too():
    with silent() as server, stalled_run(server, "smoke", "--report", "r.xml") as process:
        process.send_signal(signal.SIGINT)
        printed, _ = process.communicate(timeout=60)
    assert (process.returncode, "stopped before a probe" in printed) == (130, True)
    assert "stopped before a probe" in Path("r.xml").read_text()


def test_a_second_ctrl_c_ends_at_once_and_leaves_no_earlier_report():
    Path("r.json").write_text('{"verdict": "pass"}')
    never_judging = (
        "import time; from roofline_mcp.operations import smoke_test; from roofline_mcp.__main__ import main;"
        "smoke_test.judge = lambda recording: (time.sleep(0.2), print('judging', flush=True), time.sleep(600)); main()"
    )
    program = (PROGRAM[0], "-c", never_judging)
    with stalling() as server, stalled_run(server, "smoke", "--report", "r.json", program=program) as process:
        process.send_signal(signal.SIGINT)
        assert process.stdout.readline() == "judging\n"
        process.send_signal(signal.SIGINT)
        assert process.wait(timeout=60) == 130
    assert read("r.json")["verdict"] == "inconclusive"


def test_the_report_of_a_cancelled_mcp_call_is_listed():
    with stalling() as backend, StdioServer(env={"INFER_URL": backend.url, "INFER_API_KEY": KEY}) as server:
        call = server.begin("tools/call", name="run_smoke", arguments={})
        assert backend.stalled.acquire(timeout=60)
        server.send(method="notifications/cancelled", params={"requestId": call})
        listings = (server.request("resources/list")["resources"] for _ in range(5000))
        listed = next(page for pages in listings for page in pages if "reports/" in page["uri"])
        report = server.read(listed["uri"])
    assert "The run was cancelled." in listed["description"]
    assert json.loads(report)["unfinished"]["reason"] == "cancelled"
    assert KEY not in report
    assert server.notifications[0]["params"]["message"].startswith("Connecting to ")


def test_concurrency_is_the_most_requests_at_once():
    alone, inner, overlaps = threading.Lock(), gateway(), []

    def answer(path, request):
        if path != "/v1/chat/completions":
            return inner.answer(path, request)
        overlaps.append(alone.locked())
        with alone:
            threading.Event().wait(0.01)
            return inner.answer(path, request)

    with serving(Listener(SimpleNamespace(answer=answer))) as server:
        assert run("smoke", server.url, "--concurrency", "1").exit_code == 0
    assert set(overlaps) == {False}


def test_a_typed_baseline_is_allowed_anywhere_and_its_changes_are_shown(tmp_path):
    with stand_in() as before, stand_in("qwen3_coder") as after:
        run("smoke", before.url, "--report", tmp_path / "before.json")
        finished = run("smoke", after.url, "--baseline", tmp_path / "before.json")
        called = run("call", "run_smoke", json.dumps({"url": after.url, "baseline": str(tmp_path / "before.json")}))
    assert finished.exit_code == 1
    assert re.search(r"^one_call +pass +fail +regression$", finished.stdout, re.MULTILINE)
    assert "outside the allowed paths" in called.stderr


def test_a_baseline_that_is_also_the_report_is_replaced_only_by_a_fit_run():
    rolling = ("--baseline", "last.json", "--report", "./last.json")
    with stand_in() as sound, stand_in("qwen3_coder") as broken, dead_address() as dead:
        assert "last.json does not exist" in run("smoke", sound.url, *rolling).stderr
        run("smoke", sound.url, "--report", "last.json")
        first = read("last.json")
        for words, exit_code in [([broken.url], 1), ([dead], 2), ([sound.url, "--only", "one_call"], 0)]:
            finished = run("smoke", *words, *rolling)
            assert (finished.exit_code, read("last.json")) == (exit_code, first)
            assert "last.new.json" in finished.stderr
            assert words[0] in read("last.new.json")["url"]
        assert run("smoke", sound.url, *rolling).exit_code == 0
    assert read("last.json")["baseline"]["id"] == first["id"]
    assert not Path("last.new.json").exists()


@pytest.mark.parametrize(("seconds", "lines"), [(4, []), (40, ["5 s", "20 s", "35 s"])])
def test_a_log_gets_a_line_now_and_then_from_a_slow_run_alone(capsys, seconds, lines):
    async def run_for_a_while():
        progress = plain_lines()
        for second in range(seconds):
            await progress(second, seconds, f"{second} s")
            await anyio.sleep(1)

    run_in_no_time(run_for_a_while)
    captured = capsys.readouterr()
    assert (captured.out, captured.err.splitlines()) == ("", lines)


def test_a_server_that_dies_is_named_with_its_last_request():
    inner, is_dead = gateway(), threading.Event()

    def answer(path, request):
        if "list_rooms" in str(request) and path == "/v1/chat/completions":
            is_dead.set()
        return (502, {"error": "No upstream."}) if is_dead.is_set() else inner.answer(path, request)

    with serving(Listener(SimpleNamespace(answer=answer))) as server:
        finished = run("doctor", server.url, "--concurrency", "1", "--report", "r.xml", "--json")
    result = json.loads(finished.stdout)
    assert (finished.exit_code, result["unfinished"], result["plan_id"]) == (2, "server_lost", None)
    assert "`no_arguments`" in result["summary"]
    assert result["next_step"].startswith("Read the engine's log")
    assert "address" not in result["summary"] + result["next_step"] + result["findings"][0]["fix"]
    assert {check["status"] for check in result["checks"]} == {"pass", "skip"}
    assert "`no_arguments`" in ElementTree.parse("r.xml").find(".//error").get("message")


def test_a_cure_that_is_stopped_leaves_the_findings(monkeypatch):
    async def interrupted(*arguments):
        signal.raise_signal(signal.SIGINT)
        await anyio.sleep_forever()

    monkeypatch.setattr(diagnose_backend, "find_cure", interrupted)
    with stand_in("qwen3_coder") as server:
        finished = run("doctor", server.url, "--json")
    result = json.loads(finished.stdout)
    assert (finished.exit_code, result["findings"][0]["cause"]) == (130, "tool_parser_wrong")
    assert "before the fix could be proven" in result["warnings"][-1]


def test_the_cure_has_the_rest_of_the_time_and_may_lose_the_server(monkeypatch):
    seconds_left = []

    async def watched(*arguments):
        seconds_left.append(anyio.current_effective_deadline() - anyio.current_time())
        raise Unreachable("It went away.", "")

    monkeypatch.setattr(diagnose_backend, "find_cure", watched)
    with stand_in("qwen3_coder") as server:
        finished = run("doctor", server.url, "--timeout", "500", "--json")
    assert 0 < seconds_left[0] < 500
    assert (finished.exit_code, json.loads(finished.stdout)["verdict"]) == (1, "fail")


def test_the_bar_wraps_its_words_on_a_narrow_terminal():
    words = "7 of 20 replies, 4.2 tokens a second, about 12 minutes left. For a quicker run, use `--no-thinking`."
    script = f"from roofline_mcp.cli import terminal\nwith terminal.progress_display(first_words={words!r}): pass"
    _, shown = on_terminal([PROGRAM[0], "-c", script], env=os.environ | {"COLUMNS": "80", "TERM": "xterm"})
    lines = strip_colours(shown).replace("\r", "\n").splitlines()
    assert max(map(len, lines)) <= 80
    assert words in " ".join(" ".join(lines).split())
