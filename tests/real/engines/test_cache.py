"""Who broke the prompt cache, through the real tap, checked against each server's own count."""

import contextlib
import json
import re
import signal
import subprocess
import sys

import pytest

from roofline_mcp.catalog.engines import known_engine
from roofline_mcp.catalog.traits import cache_traits
from roofline_mcp.recording.turn import Turn
from roofline_mcp.wire.client import Exchange
from roofline_mcp.wire.reply import ROUTES
from roofline_mcp.wire.write import write_request
from tests.real.engines import programs
from tests.real.engines.lab import ONE_SLOT
from tests.real.engines.llama_builds import current_llama_program
from tests.real.engines.process import client_of

COMMAND = (sys.executable, "-m", "roofline_mcp")
RULES = "Answer with one word. " + " ".join(f"Rule {number} holds." for number in range(20))
TURN = "<|start_of_role|>{{ message.role }}<|end_of_role|>CONTENT<|end_of_text|>\n"
TEMPLATE = "{% for message in messages %}" + TURN + "{% endfor %}<|start_of_role|>assistant<|end_of_role|>"
# As templates do with past thinking, it keeps a text only until the user speaks again, unless told otherwise.
FORGETFUL = TEMPLATE.replace(
    "CONTENT",
    "{{ message.content if preserve_thinking or message.role != 'user' or loop.last else message.content[:12] }}",
)
SYSTEM_FIRST = TEMPLATE.replace(
    "CONTENT",
    "{{ raise_exception('System first.') if message.role == 'system' and not loop.first else message.content }}",
)


@contextlib.contextmanager
def tap(server, recording):
    argv = [*COMMAND, "tap", server.url, "--port", "0", "--record", str(recording)]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        try:
            addresses = (found for line in process.stdout for found in re.findall(r"http://127[\d.]+:\d+", line))
            yield next(address for address in addresses if address != server.url)
        finally:
            process.send_signal(signal.SIGINT)
            print(process.communicate(timeout=60)[0])


def converse(url, api="chat", system=lambda number: RULES, reminds=False):
    """Four turns. It gives the share of the earlier prompts that the server says it reused, and the tokens left."""
    history, replies = [], []
    with client_of(url) as client:
        model = client.get("/v1/models").json()["data"][0]["id"]
        for number in range(1, 5):
            notes = " ".join(f"Note {number}.{note} is filed." for note in range(10))
            history.append({"role": "user", "content": f"{notes} What colour is snow?"})
            history += [{"role": "system", "content": f"This is reminder {number}."}] if reminds else []
            messages = [{"role": "system", "content": system(number)}, *history]
            chat = {"model": model, "messages": messages, "max_tokens": 30, "temperature": 0, "stream": True}
            response = client.post(ROUTES[api], json=write_request(chat, api)).raise_for_status()
            replies.append(Turn.of("tap", Exchange("POST", ROUTES[api], chat, 200, body=response.content)).reply)
            history.append({"role": "assistant", "content": replies[-1].content})
    if replies[-1].cached_tokens is None:
        return None, None
    earlier = [reply.prompt_tokens for reply in replies[:-1]]
    reused = sum(min(reply.cached_tokens, size) for reply, size in zip(replies[1:], earlier, strict=True))
    return reused / sum(earlier), sum(earlier) - reused


def diagnosed(recording, *options):
    done = subprocess.run([*COMMAND, "session", str(recording), "--json", *options], capture_output=True, text=True)
    print(done.stdout, done.stderr)
    result = json.loads(done.stdout)
    return result, next((each for each in result["findings"] if each["cause"] == "prompt_cache_missed"), None)


@pytest.fixture
def recording(tmp_path):
    return tmp_path / "session.jsonl"


def template_file(folder, text):
    (folder / "own.jinja").write_text(text)
    return str(folder / "own.jinja")


@pytest.mark.parametrize("api", ["chat", "responses"])
def test_a_sound_client_has_no_break(llama_server, recording, api):
    with tap(llama_server, recording) as url:
        share, _ = converse(url, api)
    result, finding = diagnosed(recording)
    assert share > 0.98
    assert (result["cache"]["reused"], result["cache"].get("broken_by"), finding) == (1, None, None)


@pytest.mark.parametrize("api", ["chat", "messages", pytest.param("responses", marks=pytest.mark.slow)])
def test_a_client_that_changes_its_system_prompt(llama_server, recording, api):
    with tap(llama_server, recording) as url:
        share, lost = converse(url, api, lambda number: f"Time: 10:0{number} on {api}. {RULES}")
    result, finding = diagnosed(recording)
    cache = result["cache"]
    assert (cache["broken_by"], cache["first_break_turn"], cache["cause"]["kind"]) == ("client", 2, "clock")
    assert (finding["layer"], finding["confidence"]) == ("client", "high")
    assert cache["reused"] == pytest.approx(share, abs=0.06)
    assert (cache["cached"], cache["lost_tokens"]) == (round(share, 3), lost)
    assert share < 0.1
    assert cache["lost_s"] > 0
    assert result["verdict"] != "fail"


def test_a_template_that_rewrites_history_and_the_fix_for_it(lab, recording, tmp_path):
    flags = (*ONE_SLOT, "--chat-template-file", template_file(tmp_path, FORGETFUL))
    with lab.llama_server(*flags) as server:
        with tap(server, recording) as url:
            share, lost = converse(url)
        with_url = diagnosed(recording, "--url", server.url)
    for result, finding in (with_url, diagnosed(recording)):
        cache = result["cache"]
        assert (cache["broken_by"], cache["first_break_turn"]) == ("template", 2)
        assert (finding["layer"], finding["confidence"]) == ("template", "high")
        assert cache["reused"] == pytest.approx(share, abs=0.08)
        assert (cache["cached"], cache["lost_tokens"]) == (round(share, 3), lost)
    assert share < 0.7
    with lab.llama_server(*flags, *finding["flags"]) as server:
        assert converse(server.url)[0] > 0.98


@pytest.mark.parametrize("api", ["chat", pytest.param("messages", marks=pytest.mark.slow)])
def test_caching_that_is_turned_off(lab, recording, api):
    with lab.llama_server(*ONE_SLOT, "--no-cache-prompt") as server, tap(server, recording) as url:
        share, lost = converse(url, api)
    result, finding = diagnosed(recording)
    cache = result["cache"]
    assert (cache["broken_by"], cache["first_break_turn"], cache["reused"]) == ("engine", 2, 1)
    assert (cache["cached"], cache["lost_tokens"]) == (share, lost)
    assert (share, finding["confidence"]) == (0, "high")
    assert "--no-cache-prompt" in finding["fix"]


@pytest.mark.slow
@pytest.mark.parametrize("api", ROUTES)
def test_no_sound_engine_is_accused_for_its_zeros(healthy, recording, api):
    with tap(healthy, recording) as url:
        converse(url, api)
    result, finding = diagnosed(recording)
    assert (result["cache"]["reused"], result["cache"].get("broken_by"), finding) == (1, None, None)


@pytest.mark.slow
def test_a_late_system_message_that_the_template_sends_to_the_top(lab, recording, tmp_path):
    with lab.vllm("--chat-template", template_file(tmp_path, SYSTEM_FIRST)) as server, tap(server, recording) as url:
        converse(url, "messages", reminds=True)
    cache = diagnosed(recording)[0]["cache"]
    assert (cache["broken_by"], cache["first_break_turn"], cache["cause"]["kind"]) == ("template", 2, "late_system")


@pytest.mark.slow
def test_a_late_system_message_that_sglang_keeps_in_place_as_a_note(lab, recording, tmp_path):
    with lab.sglang("--chat-template", template_file(tmp_path, SYSTEM_FIRST)) as server, tap(server, recording) as url:
        converse(url, "messages", reminds=True)
    assert diagnosed(recording)[0]["cache"].get("broken_by") is None


@pytest.mark.parametrize("release", ["b9222", pytest.param("1.0", marks=pytest.mark.slow)])
def test_llama_server_has_every_flag_that_we_advise(release):
    engine, remedies = known_engine("llamacpp"), cache_traits("llamacpp", release).remedies.values()
    advice = " ".join([*engine.fixes.values(), *engine.steps.values(), *(each.fix for each in remedies)])
    program = [current_llama_program(), "serve"] if release == "1.0" else [programs.llama_server_program()]
    listed = subprocess.run([*program, "--help"], capture_output=True, text=True).stdout
    assert set(re.findall(r"--[a-z-]+", advice)) <= set(re.findall(r"--[a-z-]+", listed))
