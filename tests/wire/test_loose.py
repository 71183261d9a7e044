import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from roofline_mcp.wire.loose import find_values

TEXT = st.text(st.characters(max_codepoint=0xFFFF, codec="utf-8"), max_size=12)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=8,
)


def values(text):
    return [(found.value, found.is_whole) for found in find_values(text)]


@given(st.dictionaries(TEXT, VALUES, min_size=1, max_size=3))
def test_json_in_a_sentence_reads_as_json_does(value):
    assert values(f"It sent {json.dumps(value)} and stopped.") == [(value, True)]


@pytest.mark.parametrize(
    ("text", "value"),
    [
        (
            "Error code: 400 - {'error': {'message': \"it's bad\", 'param': None}}",
            {"error": {"message": "it's bad", "param": None}},
        ),
        (
            "Choice(index=0, message=Message(content='a\\nb', tool_calls=[]))",
            {"index": 0, "message": {"content": "a\nb", "tool_calls": []}},
        ),
        ("{ role: 'assistant', done: true }", {"role": "assistant", "done": True}),
        ('{"id": "a", ..., "choices": [...]}', {"id": "a", "choices": []}),
    ],
)
def test_reprs_and_abridged_objects_are_read(text, value):
    assert values(text) == [(value, True)]


def test_a_cut_off_object_keeps_what_it_has():
    assert values('{"error": {"code": 400, "message": "tool choi') == [
        ({"error": {"code": 400, "message": "tool choi"}}, False)
    ]


def test_an_object_after_a_cut_off_one_is_still_found():
    assert values('{"a": 1\nThen it sent {"b": 2}') == [({"a": 1}, False), ({"b": 2}, True)]


def test_deep_nesting_is_no_error():
    assert values('{"a":' * 5000)
