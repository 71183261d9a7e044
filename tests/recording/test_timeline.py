import click
from hypothesis import given
from hypothesis import strategies as st

from roofline_mcp.cli.timeline import LiveTimeline, timeline_lines
from roofline_mcp.recording.recording import Stack
from roofline_mcp.recording.timeline import Row, fold
from tests.support.sessions import Agent, call


def rows_with(marks):
    return [
        Row(turn=number, reply="read", reused=0.5, seconds=1, mark=mark, status="fault" if mark else "ok")
        for number, mark in enumerate(marks, 1)
    ]


def test_long_sound_stretches_are_folded_around_the_fault():
    folded = fold(rows_with([""] * 39 + ["cut"] + [""] * 60), 20)
    spans = [(row.turn, row.to_turn) for row in folded]
    assert spans == [
        (1, None),
        (2, None),
        (3, 38),
        (39, None),
        (40, None),
        (41, None),
        (42, 98),
        (99, None),
        (100, None),
    ]
    assert (folded[2].reply, folded[2].seconds, folded[2].reused) == ("(36 sound turns)", 36, 0.5)


@given(st.lists(st.sampled_from(["", "", "", "cut", "loop", "lost"]), max_size=80), st.sampled_from([7, 12, 20]))
def test_folding_loses_no_turn_and_always_shows_the_first_fault(marks, most):
    folded = fold(rows_with(marks), most)
    assert len(folded) <= most
    assert [turn for row in folded for turn in range(row.turn, (row.to_turn or row.turn) + 1)] == [
        *range(1, len(marks) + 1)
    ]
    assert next((row.mark for row in folded if row.status == "fault"), None) == next(filter(None, marks), None)


def test_a_row_has_a_bar_and_its_mark():
    row = Row(turn=7, reply="read", prompt_tokens=12_345, reused=0.7, seconds=3.2, mark="cut", status="fault")
    assert click.unstyle([*timeline_lines([row])][1]).split() == [
        "7",
        "12,345",
        "███████░░░",
        "70%",
        "3.2",
        "s",
        "read",
        "<-",
        "cut",
    ]


def test_the_live_lines_tell_a_fault_once_and_steer_no_terminal():
    agent = Agent().work(2)
    for _ in range(5):
        agent.turn(calls=[call("bash", {"command": "make"})])
    agent.turn(calls=[call("\x1b[2Jread", {})])
    live = LiveTimeline(Stack())
    text = "\n".join(line for each in enumerate(agent.recording().turns, 1) for line in live.add(*each))
    assert text.count("Turn 4: The model makes the same call") == 1
    assert "Turn 8: " in text
    assert "\x1b[2J" not in text
