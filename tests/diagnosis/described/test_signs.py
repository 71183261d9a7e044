import re

import pytest

from roofline_mcp.diagnosis.described.prose import read_prose
from roofline_mcp.diagnosis.described.signs import observe_model_text, observe_statuses
from roofline_mcp.observations import Symptom


@pytest.mark.parametrize(
    "text",
    [
        "It is slow with 500 users.",
        "We serve it with 400 concurrent sessions",
        "The tool returns 404 rows.",
        "I sent a 500 token prompt, and a 400-line file.",
        "500 requests later it slows down.",
        "It gives 429.5 tokens a second.",
    ],
)
def test_a_count_is_no_status(text):
    assert list(observe_statuses(text)) == []


@pytest.mark.parametrize(
    "text",
    [
        "It fails with 500.",
        "I get a 500 error",
        "It returns 500 when I send tools.",
        "500 Internal Server Error",
        "Error code: 500 - {",
        '"POST /v1/chat/completions HTTP/1.1" 500 users',
        "status_code=500",
    ],
)
def test_a_status_is_found_however_it_is_put(text):
    assert [seen.status for seen in observe_statuses(text)] == [500]


@pytest.mark.parametrize(
    "text", ["It will not give me a couscous recipe.", "Ask for a Couscous or a hotshots list.", "Help!!!!!!!!!"]
)
def test_an_ordinary_word_is_no_doubled_name_and_a_shout_no_gibberish(text):
    assert list(observe_model_text(text)) == []


@pytest.mark.parametrize(
    "text", ["read_fileread_file", "Unknown tool: bashbash", '"name": "globglob"', "ReadRead", "readFilereadFile"]
)
def test_a_doubled_name_is_found(text):
    assert [seen.symptom for seen in observe_model_text(text)] == [Symptom.STREAM_MALFORMED]


@pytest.mark.parametrize(
    "text",
    [
        "It fails with 404 Python files in the repo.",
        "I tried with 400 and 800 tokens.",
        "Calls vanish with 500 remaining tokens.",
        "The tool returns 404 matching rows.",
    ],
)
def test_a_count_is_no_status_to_the_phrases_either(text):
    assert list(observe_statuses(text)) == []
    assert read_prose(text).keys() == read_prose(re.sub(r"[45]0\d", "123", text)).keys()
    assert all(text in sentence for sentence in read_prose(text).values())


def test_only_a_tool_has_a_doubled_name():
    assert list(observe_model_text("I asked for a recipe called couscous.")) == []
    assert [seen.symptom for seen in observe_model_text("It wants a tool called readread.")] == ["stream_malformed"]
