import gc
import weakref
from dataclasses import replace

import pytest

from roofline_mcp.checks.session.cache import Cache
from roofline_mcp.engines.arguments import read_command
from roofline_mcp.recording.prompt_change import PromptChange
from roofline_mcp.recording.turn import Turn
from roofline_mcp.wire.reply import Reply
from roofline_mcp.wire.request import Request
from tests.support.cache_sessions import (
    SYSTEM,
    add_header,
    first_line,
    hit,
    judged,
    reuses_of,
    tapped,
    tool,
    transcribed,
)

APIS = ["chat", "messages", "responses"]
EXTENDS, REWRITTEN = PromptChange(9000, 9900, 9000), PromptChange(9000, 9900, 3000, "one", "another")
COUNTER = first_line(lambda number: f"Step {number}")


def blame(cache):
    return cache.broken_by, cache.first_break_turn, cache.cause and cache.cause.kind


def none_cached(number, sizes):
    return 0


def with_side_requests(turns):
    title = Request("chat", {"model": "m", "messages": [{"role": "user", "content": "Give this a title."}]})
    return [each for turn in turns for each in (turn, Turn("tap", title, Reply("chat", content="A title")))]


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("cached", [hit, none_cached, None], ids=["counted", "always-zero", "never-counted"])
def test_a_session_that_only_grows_is_reused_whole(api, cached):
    turns = tapped(api=api, cached=cached)
    assert judged(turns) == Cache(reused=1, cached=1 if cached is hit else None)
    assert all(0.85 < reuse.share < 1 and not reuse.is_break for reuse in reuses_of(turns))


def test_one_turn_says_nothing():
    assert judged(tapped(1)) == Cache()


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("tokens", [{}, {"prompt_tokens": None}, {"prompt_tokens": 10}], ids=str)
def test_a_changing_first_line_is_the_clients_whatever_the_server_counts(api, tokens):
    cache = judged(tapped(api=api, edit=COUNTER, **tokens))
    assert blame(cache) == ("client", 2, "system")
    assert cache.reused < 0.01
    assert 13_000 < cache.lost_tokens < 19_000
    assert (cache.cause.was[:6], cache.cause.became[:6]) == ("Step 1", "Step 2")


def clock(number, chat):
    chat["messages"][0]["content"] += f" It is 09:15:{number:02} now."


def load_tools(number, chat):
    chat["tools"] += [tool(f"extra_{extra}") for extra in range(number)]


def turn_tools_round(number, chat):
    chat["tools"] = chat["tools"][:: (-1) ** number]


def turn_keys_round(number, chat):
    function = chat["tools"][0]["function"]
    function["parameters"] = dict(list(function["parameters"].items())[:: (-1) ** number])


def describe_anew(number, chat):
    chat["tools"][0]["function"]["description"] += str(number)


def prune_results(number, chat):
    for message in chat["messages"][3:-2:2]:
        message["content"] = "(pruned)"


def slide_window(number, chat):
    chat["messages"][2:] = chat["messages"][2:][-6:]


def keep_last_thinking(number, chat):
    if number > 1:
        chat["messages"][-2]["reasoning_content"] = "Let me see."


@pytest.mark.parametrize(
    ("edit", "turn", "kind"),
    [
        (clock, 2, "clock"),
        (load_tools, 2, "tools_added"),
        (turn_tools_round, 2, "tools_reordered"),
        (turn_keys_round, 2, "tools_reordered"),
        (describe_anew, 2, "tools_changed"),
        (prune_results, 3, "history_edited"),
        (slide_window, 5, "history_dropped"),
        (keep_last_thinking, 3, "thinking_dropped"),
    ],
)
def test_each_edit_is_named_with_its_first_turn(edit, turn, kind):
    assert blame(judged(tapped(8, edit=edit))) == ("client", turn, kind)


def test_moving_marks_parts_and_respaced_arguments_are_no_change():
    def mark(number, chat):
        last, marks = chat["messages"][-1], {"cache_control": {"type": "ephemeral"}}
        last["content"] = [{"type": "text", "text": last["content"], **marks}]
        chat["tools"][number % 2] |= marks
        for message in chat["messages"][2:-2:2]:
            function = message["tool_calls"][0]["function"]
            function["arguments"] = function["arguments"].replace(" ", "")

    assert judged(tapped(edit=mark)) == Cache(reused=1)


@pytest.mark.parametrize(
    ("server", "stack", "by"),
    [
        ({}, {}, "client"),
        ({"cached": lambda number, sizes: 20}, {"engine": "llamacpp"}, "client"),
        ({"cached": hit}, {}, None),
        ({}, {"engine": "vllm"}, None),
        ({}, {"engine": "vllm", "proxy": "litellm"}, "client"),
    ],
)
def test_a_header_is_a_change_unless_the_engine_skips_it(server, stack, by):
    cache = judged(tapped(api="messages", edit_sent=add_header, **server), **stack)
    assert blame(cache) == ((by, 2, "header") if by else (None, None, None))
    assert cache.reused < 0.02 if by else cache.reused == 1


def test_a_skipped_header_hides_no_other_change():
    turns = tapped(api="messages", edit=clock, edit_sent=add_header)
    assert blame(judged(turns, engine="vllm")) == ("client", 2, "clock")


def test_an_edit_that_the_template_never_shows_is_none():
    assert blame(judged(tapped(edit=keep_last_thinking), {3: EXTENDS})) == (None, None, None)


def test_a_late_edit_does_not_take_the_blame_for_an_early_rewrite():
    assert judged(tapped(edit=keep_last_thinking), dict.fromkeys(range(3, 7), REWRITTEN)).broken_by == "template"


def test_a_setting_is_blamed_only_for_a_miss():
    def switch(number, chat):
        chat["reasoning_effort"] = ("low", "high")[number % 2]

    assert judged(tapped(edit=switch, cached=hit)).broken_by is None
    assert blame(judged(tapped(edit=switch, cached=lambda number, sizes: 50))) == ("client", 2, "settings")


def test_a_request_that_declines_the_cache():
    turns = tapped(edit=lambda number, chat: chat.update(cache_prompt=False), cached=none_cached, reading_s=1.0)
    assert blame(judged(turns)) == ("client", 2, "not_asked")


def test_rendered_prompts_name_the_template_on_the_other_turns_too():
    cache = judged(tapped(cached=lambda number, sizes: 5), {3: replace(REWRITTEN, shared=20)})
    assert blame(cache) == ("template", 2, "rewritten")
    assert (cache.cause.turns, cache.cause.confidence, cache.cause.became) == (5, "high", "another")
    assert cache.reused < 0.01


def test_with_no_count_only_rendered_turns_measure_a_template():
    cache = judged(tapped(20), {2: REWRITTEN, 3: REWRITTEN})
    assert (cache.broken_by, cache.reused, cache.cause.confidence) == ("template", 0.333, "medium")


def test_the_opening_of_a_reply_may_be_written_differently():
    assert judged(tapped(), dict.fromkeys(range(2, 7), PromptChange(9000, 9900, 8970))).broken_by is None


def test_counts_that_stop_at_an_earlier_prompt_point_to_the_template():
    cache = judged(tapped(cached=lambda number, sizes: sizes[max(number - 3, 0)] - 3))
    assert blame(cache) == ("template", 3, "rewritten")
    assert cache.cause.confidence == "medium"


@pytest.mark.parametrize(("changes", "confidence"), [({2: EXTENDS}, "high"), ({}, "medium")])
def test_a_true_count_of_none_is_the_engines(changes, confidence):
    cache = judged(tapped(cached=none_cached, reading_s=10.0), changes)
    assert blame(cache) == ("engine", 2, "not_kept")
    assert (cache.reused, cache.cached, cache.cause.confidence) == (1, 0, confidence)
    assert 44 < cache.lost_s < 47


@pytest.mark.parametrize(
    ("cached", "stack", "by"),
    [
        (none_cached, {"engine": "llamacpp"}, "engine"),
        (None, {"engine": "llamacpp"}, None),
        (none_cached, {"engine": "llamacpp", "proxy": "litellm"}, None),
        (none_cached, {"engine": "ollama"}, None),
    ],
)
def test_zeros_alone_accuse_only_an_engine_that_always_counts(cached, stack, by):
    assert judged(tapped(api="responses", cached=cached), **stack).broken_by == by


def test_a_server_that_counts_may_leave_out_a_zero():
    turns = tapped(8, cached=lambda number, sizes: sizes[-2] if number < 4 else None)
    assert blame(judged(turns)) == ("engine", 4, "not_kept")


def test_a_launch_that_turns_the_cache_off_needs_no_count_but_yields_to_one():
    stack = {"engine": "vllm", "command": read_command(["vllm", "serve", "m", "--no-enable-prefix-caching"])}
    assert blame(judged(tapped(), **stack)) == ("engine", 2, "turned_off")
    assert judged(tapped(cached=hit), **stack).broken_by is None
    assert judged(tapped(), **stack, command_may_be_stale=True).broken_by is None


def test_side_requests_are_normal_unless_they_push_the_prompt_out():
    assert judged(with_side_requests(tapped(cached=hit))) == Cache(reused=1, cached=1)
    assert blame(judged(with_side_requests(tapped(cached=lambda number, sizes: 3)))) == ("engine", 3, "evicted")


@pytest.mark.parametrize("block", [16, 256, 1056])
def test_whole_blocks_are_no_miss(block):
    assert judged(tapped(12, cached=lambda number, sizes: sizes[-2] // block * block)).broken_by is None


def test_a_rare_miss_is_no_break_of_the_session():
    turns = tapped(40, cached=lambda number, sizes: 0 if number in (9, 30) else sizes[-2])
    assert [reuse.number for reuse in reuses_of(turns) if reuse.is_break] == [9, 30]
    assert judged(turns).broken_by is None


def test_compaction_and_a_retry_are_normal():
    def compact(number, chat):
        for message in chat["messages"][3:10:2] if number >= 7 else ():
            message["content"] = "(cleared)"

    turns = tapped(9, edit=compact, result_size=8000, cached=lambda number, sizes: 0 if number == 7 else sizes[-2])
    turns.insert(3, replace(turns[3], reply=Reply("chat", status=503, error="busy")))
    assert judged(turns) == Cache(reused=1, cached=1)


def test_what_recurs_goes_before_a_single_change():
    changed_once = first_line(lambda number: number > 1)
    turns = tapped(edit=changed_once, cached=lambda number, sizes: 1 if number == 2 else sizes[1])
    assert blame(judged(turns))[:2] == ("template", 4)


@pytest.mark.parametrize(
    ("wait", "by"),
    [
        (lambda number, sizes: sizes[-1] / 500 + number % 2 / 10, "engine"),
        (lambda number, sizes: sizes[-1] / (500 if number == 1 else 5000), None),
        (lambda number, sizes: 20 + sizes[-1] / 5000, None),
        (lambda number, sizes: 3.0, None),
        (lambda number, sizes: sizes[-1] / 1e6, None),
    ],
    ids=["whole-prompt", "attention-alone", "queue", "constant", "too-short-to-matter"],
)
def test_with_no_count_the_waits_decide(wait, by):
    cache = judged(tapped(10, wait=wait))
    assert (cache.broken_by, cache.cause and cache.cause.confidence) == (by, by and "low")


SIZES = range(9000, 15000, 1000)


@pytest.mark.parametrize(
    ("cached", "expected"),
    [
        (lambda size: size - 1000, (1, None, None)),
        (lambda size: 0, (None, None, None)),
        (lambda size: 21, (0.002, None, 2)),
        (lambda size: 9001, (0.818, "template", 3)),
    ],
)
def test_a_transcript_has_only_counts(cached, expected):
    cache = judged(transcribed((size, cached(size)) for size in SIZES), engine="llamacpp")
    assert (cache.reused, cache.broken_by, cache.first_break_turn) == expected
    assert cache.cause is None or cache.cause.confidence == "low"


def test_a_quotation_holds_no_part_of_a_key():
    keys = first_line(lambda number: f"Use sk-ant-api03-{'Zq8' * 20}{number}{'Xw7' * 9} for step {number}.")
    cause = judged(tapped(edit=keys)).cause
    assert "<redacted> for step 2" in cause.became
    assert not any(part in cause.was + cause.became for part in ("Zq8", "Xw7"))
    assert len(cause.became) <= 80 < len(SYSTEM)


def test_a_reuse_holds_no_turn():
    turns = tapped(edit=COUNTER)
    reuses, requests = reuses_of(turns), [weakref.ref(turn.request) for turn in turns]
    del turns
    gc.collect()
    assert len(reuses) == 5
    assert not any(request() for request in requests)
