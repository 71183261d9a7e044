import re
from typing import get_args

import pytest

from roofline_mcp.catalog.cache import cache_knowledge
from roofline_mcp.catalog.engines import known_engines
from roofline_mcp.checks.session.cache import judge_cache
from roofline_mcp.checks.session.cache_blame import BreakKind
from roofline_mcp.doors import CommandLine
from roofline_mcp.engines.arguments import read_command
from roofline_mcp.engines.server import ServerFacts
from roofline_mcp.fix.cache import cache_finding
from roofline_mcp.models.detection import Detection
from roofline_mcp.recording.prompt_change import PromptChange
from roofline_mcp.recording.recording import Stack
from tests.support.cache_sessions import add_header, first_line, hit, reuses_of, tapped, tool, transcribed

MISSED = tapped(cached=lambda number, sizes: 0, reading_s=2.0)
STUCK = tapped(cached=lambda number, sizes: sizes[0])


def finding_of(turns, changes=None, launch=None, **known):
    command = launch and read_command(launch.split())
    stack = Stack(**({"engine": command.engine, "command": command} if command else {}) | known)
    return cache_finding(judge_cache(reuses_of(turns, changes), stack), stack, CommandLine())


def rewritten(switch=None):
    return dict.fromkeys((2, 3), PromptChange(9000, 9900, 3000, "<think>", "Done", mended_by=switch))


def test_a_sound_session_and_a_single_change_get_none():
    assert finding_of(tapped(cached=hit)) is None
    assert finding_of(tapped(edit=first_line(lambda number: number > 3))) is None


def test_the_evidence_says_where_and_what_it_cost():
    turns = tapped(edit=first_line(lambda number: f"Now: 10:0{number}"), cached=lambda number, sizes: 7, reading_s=4.0)
    finding = finding_of(turns)
    assert (finding.cause, finding.layer, finding.confidence) == ("prompt_cache_missed", "client", "high")
    what, where, cost = finding.evidence
    assert "5 turns, first on turn 2" in what
    assert re.search("the system text, `Now: 10:01.*became `Now: 10:02", where)
    assert re.search(r"16,\d{3} tokens .* 18\.\d s.* 0%", cost)
    assert "clock" in finding.fix
    assert "10:0" not in finding.fix


def test_claude_codes_own_settings():
    assert "CLAUDE_CODE_ATTRIBUTION_HEADER=0" in finding_of(tapped(api="messages", edit_sent=add_header)).fix
    loading = tapped(edit=lambda number, chat: chat["tools"].extend(tool(f"t{each}") for each in range(number)))
    assert "ENABLE_TOOL_SEARCH=false" in finding_of(loading, client="claude-code").fix
    assert "ENABLE_TOOL_SEARCH" not in finding_of(loading, client="codex").fix


@pytest.mark.parametrize(
    ("launch", "flags", "words"),
    [
        ("llama-server -m m.gguf", ["--chat-template-kwargs", '{"clear_thinking": false}'], "Start the engine"),
        ("vllm serve m", ["--default-chat-template-kwargs", '{"clear_thinking": false}'], "Start the engine"),
        ("vllm serve m --default-chat-template-kwargs {}", [], 'Add `"clear_thinking": false`'),
        (None, [], '"chat_template_kwargs": {"clear_thinking": false}'),
    ],
)
def test_a_switch_that_was_seen_to_work(launch, flags, words):
    finding = finding_of(tapped(), rewritten("clear_thinking"), launch)
    assert (finding.layer, finding.flags) == ("template", flags)
    assert words in finding.fix


def test_a_switch_is_guessed_from_the_template_only_where_none_was_tried():
    known = {"engine": "llamacpp", "facts": ServerFacts(chat_template="{% if preserve_thinking %}")}
    assert "preserve_thinking" in finding_of(STUCK, **known).fix
    assert "--chat-template-file" in finding_of(STUCK, rewritten(), **known).fix
    assert "--chat-template-file" in finding_of(STUCK, engine="llamacpp").fix


def test_a_stored_switch_that_we_do_not_know_is_not_advised():
    assert "rm -rf" not in finding_of(tapped(), rewritten("rm -rf"), engine="llamacpp").fix


@pytest.mark.parametrize(
    ("launch", "architecture", "flags", "words"),
    [
        ("llama-server -m m.gguf --no-cache-prompt", None, ["--cache-prompt"], "in place of"),
        ("vllm serve m --no-enable-prefix-caching", None, ["--enable-prefix-caching"], "in place of"),
        ("sglang serve m --disable-radix-cache", None, [], "Take `--disable-radix-cache` out"),
        ("llama-server -m m.gguf", "gemma3", ["--swa-full"], "sliding"),
        ("llama-server -m m.gguf", "qwen35moe", ["--checkpoint-min-step", "1024"], "hybrid"),
        ("vllm serve m", "Qwen3NextForCausalLM", ["--enable-prefix-caching"], "hybrid"),
        ("vllm serve m --enable-prefix-caching", "Qwen3NextForCausalLM", [], "replica"),
        ("ollama serve", "gemma3", [], "OLLAMA_KEEP_ALIVE"),
        (None, "gemma3", [], "prefix cache"),
    ],
)
def test_an_engines_fix_fits_its_launch_and_its_model(launch, architecture, flags, words):
    finding = finding_of(MISSED, launch=launch, detection=Detection("m", "name", architecture=architecture))
    assert (finding.layer, finding.flags) == ("engine", flags)
    assert words in finding.fix


@pytest.mark.parametrize(
    ("model", "flag"),
    [("Qwen3.5-27B.gguf", "--checkpoint-min-step"), ("gemma-3-4b", "--swa-full"), ("gemma3/Qwen3-8B.gguf", None)],
)
def test_a_name_stands_in_for_an_architecture(model, flag):
    assert next(iter(finding_of(MISSED, engine="llamacpp", model=model).flags), None) == flag


@pytest.mark.parametrize(
    ("release", "flag"),
    [("b9222", "--checkpoint-every-n-tokens"), ("b9354", "--checkpoint-min-step"), ("1.0", "--checkpoint-min-step")],
)
def test_a_flag_that_was_renamed_is_spelt_for_the_release(release, flag):
    assert finding_of(MISSED, engine="llamacpp", engine_version=release, model="Qwen3.5-27B").flags == [flag, "1024"]


def test_the_next_check_gets_what_is_missing():
    assert "`--url`" in finding_of(STUCK).next_check
    assert "--enable-cache-report" in finding_of(tapped(), rewritten(), engine="sglang").next_check


def test_a_transcript_names_no_layer_and_sends_for_the_tap():
    finding = finding_of(transcribed((size, 21) for size in range(9000, 15000, 1000)))
    assert (finding.layer, finding.confidence, finding.flags) == ("unknown", "low", [])
    assert "cannot be told" in finding.evidence[-1]
    assert "roofline-mcp tap" in finding.next_check


def test_every_kind_of_break_has_its_words():
    kinds = {kind for literal in get_args(BreakKind) for kind in get_args(literal)}
    known = cache_knowledge()
    assert known.evidence.keys() == kinds
    assert kinds - known.fixes.keys() == {"turned_off"}
    for engine in known_engines():
        assert engine.cache.remedies.keys() <= kinds | known.architectures.keys()
        assert bool(engine.cache.off_flags) == ("turned_off" in engine.cache.remedies)
