"""What any long session has, and what must raise no alarm."""

import pytest

from roofline_mcp.checks.session.judge import judge_session
from roofline_mcp.checks.session.links import link_turns
from tests.support.sessions import Agent, as_text, call, tool

each_api = pytest.mark.parametrize("api", ["chat", "messages", "responses"])
FILE = f"""try:
    import torch
except ImportError:
    raise RuntimeError("CUDA out of memory. This model's maximum context length is 4096 tokens.")
EXAMPLE = '''<think>plan</think>
{as_text("read", path="a.py")}'''
"""


@each_api
@pytest.mark.parametrize(
    "answer",
    [
        "The build works now.",
        "The parser looks for `<tool_call>` and `</think>`.",
        "It knows these markers: <think>, </think>, <tool_call> and <|im_end|>.",
        "Its markers:\n- <tool_call>\n- </think>\n\nNothing else.",
        f"The example is:\n\n```\n{as_text('lookup', key='a')}\n```\n\nIt is only a test.",
        f"The file ends with\n{as_text('read', path='a.py')}",
        "The function read() returns bytes, and write(data=...) takes them.",
        "I'll leave the rest as it is.",
        "I need the host's name. Please paste it here:",
        "## The <think> Tag\n\nIt opens the thinking.",
        "The old price was <s>10</s>",
        f"The format looks like this:\n\n{as_text('get_weather', city='Paris')}",
        "Let me know if you want more.",
        "The log says: CUDA out of memory, and ImportError.",
    ],
)
def test_an_agent_may_read_and_speak_of_markers_and_errors(api, answer):
    assert Agent(api).work(result=FILE).turn(answer).outcome() is None


def test_a_fault_still_shows_beside_a_file_that_has_the_same_markers():
    agent = Agent().work(result=FILE).turn(f"Next:\n{as_text('read', path='b.py')}")
    assert agent.outcome() == (5, "engine_parser_bug")


@each_api
def test_side_requests_subagents_and_compaction(api):
    agent = Agent(api)
    Agent("chat", tools=None, exchanges=agent.exchanges).turn("<think>A title.</think>Build mending")
    agent.work(2)
    helper = Agent(api, "Find the tests.", exchanges=agent.exchanges).work(1)
    agent.work(1)
    helper.work(1).turn("They are in tests/.")
    agent.work(3).says("Sum the conversation up.").turn("The build was being mended.")
    agent.messages[1:] = [{"role": "user", "content": "Summary: the build was being mended."}]
    agent.work(2).turn("Done.")

    assert agent.outcome() is None
    links = list(link_turns(agent.recording().turns))
    assert [link.earlier_number for link in links] == [None, None, 2, None, 3, 4, 6, 5, 8, 9, 10, None, 12, 13]
    assert [link.number for link in links if link.is_side] == [1]


def test_a_refused_side_request_is_only_a_warning():
    agent = Agent().work(2)
    verdict = {"tools": [tool("verdict", "answer")], "tool_choice": "required", "exchanges": agent.exchanges}
    Agent(task="Is this safe?", **verdict).refused(404, "The model `judge` does not exist.")
    judged = judge_session(agent.work(1).recording())
    assert (judged.verdict, len(judged.warnings)) == ("pass", 1)
    assert "Turn 3 (a side request)" in judged.warnings[0]


def test_a_chat_with_no_tools_is_judged_all_the_same():
    assert Agent(tools=None).turn("<think>Hm.</think>Hello.").outcome() == (1, "reasoning_parser_missing")


def test_a_conversation_is_followed_when_its_first_messages_change():
    agent = Agent()
    for minute in range(4):
        agent.messages[0]["content"], agent.messages[1]["content"] = f"It is 9:0{minute}.", f"9:0{minute} Mend it."
        agent.work(1)
    assert [link.earlier_number for link in link_turns(agent.recording().turns)] == [None, 1, 2, 3]


@pytest.mark.parametrize(
    "returned",
    [
        {"path": "/home/me/notes.md", "content": "One.\nTwo.\n"},
        {"path": "notes.md", "content": "One.\nTwo."},
        {"path": "notes.md", "content": "One.\r\nTwo.\r\n", "append": False},
        {"file_path": "notes.md", "content": "One.\nTwo.\n"},
    ],
)
def test_a_client_may_tidy_a_call(returned):
    sent = call("write", {"path": "notes.md", "content": "One.\nTwo.\n"})
    agent = Agent().work(1).turn(calls=[sent], returned=[call("write", returned) | {"id": "its-own-id"}])
    assert agent.turn("Done.").outcome() is None


def test_a_users_interrupt_is_no_timeout():
    agent = Agent().work().answered("", status=0, ending="abandoned", total_s=30, silent_s=30).says("No, stop.")
    agent.work(1).answered("", status=0, ending="abandoned", silent_s=0.3)
    assert agent.outcome() is None


def test_a_call_that_the_user_cancels_need_not_come_back():
    agent = Agent().work().turn("Deleting.", [call("bash", {"command": "rm -r old"})], returned=[]).says("Don't.")
    assert agent.turn("All right.").outcome() is None


def test_a_busy_server_that_is_waited_out_is_a_warning_and_one_that_is_not_is_a_fault():
    agent = Agent().work().refused(503, "Loading model")
    assert agent.outcome()[0] == 5
    judged = judge_session(agent.work(1).recording())
    assert (judged.verdict, judged.rows[4].status) == ("pass", "warn")


@pytest.mark.parametrize(
    ("command", "results"),
    [
        ("sleep 5; curl -s localhost/health", ["down"] * 8),
        ("make next", ["built a", "built b", "built c", "built d", "built e"]),
        ("./migrate --next", [f"Applied {done}/6" for done in range(6)]),
        ("make test", ["A long banner.\n" * 200 + f"FAILED test_{name}" for name in "abcdef"]),
        ("gh run view 7", ['{"status": "in_progress"}'] * 6),
        ("tail -n 5 build.log", ["Linking"] * 6),
        ("make", ["failed"] * 3),
    ],
)
def test_waiting_progress_and_a_short_stumble_are_no_loop(command, results):
    agent = Agent()
    for result in results:
        agent.turn(calls=[call("bash", {"command": command})], result=result)
    assert agent.work(1).turn("Done.").outcome() is None


def test_editing_and_testing_in_turn_is_no_loop():
    agent = Agent()
    for attempt in range(6):
        agent.turn(calls=[call("write", {"path": "a.py", "content": f"x = {attempt}"})])
        agent.turn(calls=[call("bash", {"command": "make test"})], result="failed")
    assert agent.outcome() is None


@pytest.mark.parametrize("counts", [[100] * 5, [3000, 60, 75, 70, 64], [3000, 3100, 80, 75, 75]])
def test_counts_that_are_fixed_or_leave_out_the_cache_show_no_cut_prompt(counts):
    agent = Agent()
    for step, count in enumerate(counts):
        agent.turn(calls=[call("read", {"path": f"{'a' * step}.py"})], prompt_tokens=count)
    assert agent.outcome() is None


def test_a_template_that_drops_past_thinking_does_not_cut_the_prompt():
    agent = Agent().work(2).turn("Done.", reasoning="Hm. " * 500)
    agent.messages[-1]["reasoning"] = "Hm. " * 500
    agent.says("And the docs?").work(1)
    count = agent.prompt_tokens
    agent.turn("Done.").says("Thanks.").turn("Welcome.", prompt_tokens=count - 400)
    assert agent.outcome() is None


def test_a_client_that_clears_old_results_does_not_cut_the_prompt():
    agent = Agent().work(result="A long line of a file.\n" * 50)
    agent.messages[3]["content"] = "(cleared)"
    agent.messages[5]["content"] = "(cleared)"
    assert agent.work(2).outcome() is None


def test_what_the_client_tolerates_is_no_fault():
    agent = Agent().work(1).turn(calls=[call("read", {"path": "a.py"}) | {"id": ""}], finish="stop").work(1)
    assert agent.outcome(client="qwen-code") is None
    assert agent.outcome(client="opencode") == (2, "engine_parser_bug")


def test_an_unknown_client_may_show_that_it_runs_a_call_with_any_reason_for_finishing():
    agent = Agent()
    for name in "ab":
        agent.turn(calls=[call("read", {"path": name})], finish="stop")
    assert agent.outcome() is None


def test_thinking_that_is_counted_and_not_shown_is_no_swallowed_call():
    counts = {"completion_tokens": 420, "completion_tokens_details": {"reasoning_tokens": 410}}
    assert Agent().work().turn("It passes. I'll report back on Monday.", **counts).outcome() is None
