"""Each kind of fault after four sound turns: its turn, and its cause."""

import pytest

from roofline_mcp.checks.session.judge import judge_session
from roofline_mcp.engines.server import ServerFacts
from tests.support.gateway import spell
from tests.support.sessions import Agent, as_text, call

each_api = pytest.mark.parametrize("api", ["chat", "messages", "responses"])
WRITE = {"path": "notes.md", "content": "A first line.\nA second line, which is longer.\n"}
CUT = '{"path": "notes.md", "content": "A first li'
LONG_PROSE = "".join(f"Line {number} of the plan is about part {number * 7919}.\n" for number in range(600))


def at_work(api="chat", **fields):
    return Agent(api, **fields).work()


@each_api
@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        ({"content": as_text("write", **WRITE)}, "engine_parser_bug"),
        ({"content": "I will write it now. " + as_text("write", **WRITE)}, "engine_parser_bug"),
        ({"content": '<tool_call>\n{"name": "write", "arguments": {"path": "a" "b"}}\n</tool_call>'}, "model_degraded"),
        ({"completion_tokens": 70}, "engine_parser_bug"),
        ({"content": "Let me write the file.", "completion_tokens": 90}, "engine_parser_bug"),
        ({"content": "Let me update config.py.", "completion_tokens": 90}, "engine_parser_bug"),
        ({"content": "It is stale. Now I need to update it.", "completion_tokens": 90}, "engine_parser_bug"),
        ({"content": "Reading the file now.", "reasoning": as_text("read", path="a.py")}, "engine_parser_bug"),
        ({"content": LONG_PROSE + as_text("write", **WRITE)}, "engine_parser_bug"),
        ({"content": LONG_PROSE + "</think>\n\nIt works."}, "reasoning_parser_missing"),
        ({}, "model_degraded"),
        ({"content": "Now I will write the file:"}, "model_degraded"),
        ({"content": "<think>\nThe build is fine.\n</think>\n\nIt works."}, "reasoning_parser_missing"),
        ({"content": "The user wants a summary. </think> It works."}, "reasoning_parser_missing"),
        ({"content": "ab ab " * 80}, "model_degraded"),
        ({"calls": [call("write", {"path": "notes.md"})]}, "stream_parser_bug"),
        ({"calls": [call("fetch_page", {"address": "x"})]}, "model_degraded"),
    ],
)
def test_a_wrong_reply(api, reply, cause):
    assert at_work(api).turn(**reply).outcome() == (5, cause)


@pytest.mark.parametrize(
    ("ending", "cause"),
    [
        ({"finish": "length", "completion_tokens": 4096}, "output_truncated"),
        ({"completion_tokens": 4096}, "output_truncated"),
        ({}, "stream_parser_bug"),
        ({"finish": "length", "prompt_tokens": 32_700, "completion_tokens": 68}, "context_too_small"),
    ],
)
def test_cut_arguments_are_blamed_on_what_cut_them(ending, cause):
    assert at_work().turn(calls=[call("write", CUT)], **ending).work(2).outcome() == (5, cause)


def test_a_call_as_text_from_the_first_turn_on_is_a_fault_of_the_launch():
    number, cause = Agent().turn(as_text("read", path="a.py")).outcome()
    assert (number, cause) in {(1, "tool_parser_wrong"), (1, "tool_parser_missing")}


@pytest.mark.parametrize(
    "returned",
    [
        '{"path": "notes.md"',
        {"path": "notes.md"},
        {"path": "notes.md", "content": "A first line."},
        {"path": "notes.md", "content": "A first lne, which is longer.\n"},
        {"path": "notes.md", "content": None},
        {"path": "notes.md", "content": "which is longer.\n"},
        {"path": "notes.md", "content": "A first line.A second line, which is longer."},
        {"__unparsedToolInput": {"raw": CUT}},
    ],
)
def test_an_argument_that_left_the_server_whole_was_lost_by_the_client(returned):
    sent = call("write", WRITE)
    agent = at_work().turn(calls=[sent], returned=[call("write", returned) | {"id": sent["id"]}]).turn("Sorry.")
    assert agent.outcome() == (5, "client_mishandles_calls")


@each_api
def test_a_client_that_runs_one_call_of_two(api):
    calls = [call("read", {"path": "a.py"}), call("read", {"path": "b.py"})]
    assert at_work(api).turn(calls=calls, returned=calls[:1]).work(1).outcome() == (5, "client_mishandles_calls")


def test_an_argument_that_the_server_broke_is_not_the_clients_fault():
    sent = call("write", CUT)
    agent = at_work().turn(calls=[sent], returned=[call("invalid", {"tool": "write"}) | {"id": sent["id"]}]).work(1)
    assert [episode.symptom for episode in judge_session(agent.recording()).episodes] == ["arguments_invalid"]


@each_api
@pytest.mark.parametrize("cycle", [1, 2, 3])
def test_a_loop_starts_at_its_first_repeat(api, cycle):
    agent = at_work(api)
    for step in range(6 * cycle):
        agent.turn(calls=[call("bash", {"command": f"make part{step % cycle}"})], result=f"failed in 0.{step} s")
    assert agent.turn("I give up.").outcome() == (5 + cycle, "model_degraded")


def test_a_loop_starts_there_too_if_the_client_shortens_a_result_that_it_gave_before():
    agent = at_work()
    for result in ["The whole file.", *["It is unchanged."] * 4]:
        agent.turn(calls=[call("read", {"path": "a.py"})], result=result)
    assert agent.outcome() == (6, "model_degraded")


def test_a_loop_under_a_forced_call_is_the_requests_fault():
    agent = at_work(tool_choice="required")
    for _ in range(5):
        agent.turn(calls=[call("bash", {"command": "true"})])
    assert agent.outcome() == (6, "tool_choice_forced")


@each_api
def test_a_window_that_is_exceeded(api):
    agent = at_work(api).refused(400, "This model's maximum context length is 32768 tokens.")
    assert agent.outcome() == (5, "context_too_small")


@each_api
@pytest.mark.parametrize("lost", [0, 300])
def test_a_prompt_that_stops_growing_is_cut(api, lost):
    agent = at_work(api)
    count = agent.prompt_tokens
    agent.work(1).turn(calls=[call("read", {"path": "b"})], prompt_tokens=count - lost)
    assert agent.outcome() == (6, "context_too_small")


def test_the_first_prompt_that_stands_at_a_round_count_is_cut_already():
    agent = at_work()
    for name in "abc":
        agent.turn(calls=[call("read", {"path": name})], prompt_tokens=6144)
    assert agent.outcome() == (5, "context_too_small")


def test_a_first_prompt_that_fills_the_window_is_cut():
    agent = Agent().turn("I have no tools.", prompt_tokens=2000)
    assert agent.outcome(facts=ServerFacts(context_tokens=2000)) == (1, "context_too_small")


def test_a_client_that_hangs_up_and_asks_again_has_timed_out():
    agent = at_work().answered("", status=0, ending="abandoned", total_s=60, silent_s=60).work(1)
    assert agent.outcome() == (5, "timed_out")


@pytest.mark.parametrize(
    "ending",
    [
        {"body": "<html>Gateway Time-out</html>", "status": 504},
        {"body": "", "ending": "dropped", "silent_s": 60},
        {"body": "", "status": 0, "ending": "abandoned", "silent_s": 300},
    ],
)
def test_other_timeouts(ending):
    assert at_work().answered(**ending).outcome() == (5, "timed_out")


def test_a_stream_that_drops_at_once_is_no_timeout():
    opening = spell([{"choices": [{"delta": {"content": "Now"}}]}])[0]
    assert at_work().answered(opening, ending="dropped").outcome() == (5, "stream_parser_bug")


def test_a_stream_that_drops_as_the_server_goes_down_is_a_crash():
    opening = spell([{"choices": [{"delta": {"content": "Now"}}]}])[0]
    agent = at_work().answered(opening, ending="dropped").answered("", status=0, ending="unreachable")
    assert agent.outcome() == (5, "unrelated")


def test_a_server_that_stops_mid_session_has_the_right_address():
    assert at_work().answered("", status=0, ending="unreachable").outcome() == (5, "unrelated")


def test_a_bad_call_poisons_every_later_request():
    agent = at_work().turn(calls=[call("write", CUT)])
    for _ in range(3):
        agent.refused(400, "Unterminated string starting at: line 1 column 33 (char 32)").says("Go on.")
    episodes = judge_session(agent.recording()).episodes
    assert [(episode.number, episode.poisoned_by) for episode in episodes] == [(5, None), (6, 5)]


def test_a_subagents_fault_counts_and_turns_are_numbered_as_sent():
    agent = at_work()
    Agent(task="Look around.", exchanges=agent.exchanges).work(2).turn(as_text("read", path="a.py"))
    assert agent.work(2).outcome() == (7, "engine_parser_bug")


def test_a_client_that_decodes_a_call_as_latin_1():
    sent, text = call("write", {"path": "a", "content": "Café 日本"}), "Café 日本".encode().decode("latin-1")
    returned = call("write", {"path": "a", "content": text}) | {"id": sent["id"]}
    assert at_work().turn(calls=[sent], returned=[returned]).turn("Sorry.").outcome() == (5, "client_mishandles_calls")


@pytest.mark.parametrize(
    ("name", "arguments", "result"),
    [
        ("bash", {"command": "npm test 2>&1 | tail -20"}, "1 pending, 2 failing (3{}ms)"),
        ("read", {"path": "src/watcher.py"}, "The file.<system-reminder>9{} left</system-reminder>"),
        ("write", {"path": "a.js", "content": "await sleep(1)"}, "Denied at 10:4{}:07"),
        ("bash", {"command": "make"}, "No rule.\nProcess Group PGID: 9{}"),
    ],
)
def test_a_loop_shows_whatever_its_calls_speak_of_and_its_results_are_stamped_with(name, arguments, result):
    agent = at_work()
    for step in range(6):
        agent.turn(calls=[call(name, arguments)], result=result.format(step))
    assert agent.outcome() == (6, "model_degraded")


def test_with_no_count_of_tokens_the_model_is_not_said_to_have_stopped():
    assert at_work().turn("Now the file:", completion_tokens=None).outcome() == (5, "engine_parser_bug")


@pytest.mark.parametrize("user_goes_on", [False, True])
def test_a_wrong_reason_for_finishing_is_a_fault_if_an_unknown_client_never_runs_such_a_call(user_goes_on):
    agent = at_work().turn("Writing.", [call("write", WRITE)], finish="stop", returned=[])
    assert (agent.says("Why did you stop?").turn("Sorry.") if user_goes_on else agent).outcome()[0] == 5


def test_a_session_that_ends_on_a_refused_request_for_a_summary():
    agent = at_work().says("Sum it up.")
    del agent.fields["tools"]
    assert agent.refused(400, "This model's maximum context length is 4096 tokens.").outcome() == (
        5,
        "context_too_small",
    )
