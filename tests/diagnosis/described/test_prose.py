import pytest

from roofline_mcp.diagnosis.described.prose import read_prose


@pytest.mark.parametrize(
    ("sentence", "fact"),
    [
        ("The function calls show up as plain text.", "call_as_text"),
        ("It never invokes any of my tools.", "no_call"),
        ("The model doesn't use the tools.", "no_call"),
        ("The reply comes back completely blank.", "call_swallowed"),
        ("The reasoning leaks into the answer.", "thinking_in_answer"),
        ("The whole answer ends up in reasoning_content.", "answer_in_thinking"),
        ("The call is emitted inside the thinking block.", "call_in_thinking"),
        ("Numbers in the parameters arrive as strings.", "arguments_corrupted"),
        ("It ignores the tool output.", "result_ignored"),
        ("It replies as though the search had returned nothing.", "result_ignored"),
        ("The chunks contain no reasoning.", "thinking_missing"),
        ("I send tools together with a response_format.", "output_constrained"),
        ("The output is pure gibberish.", "gibberish"),
        ("With stream=false everything works.", "only_streamed"),
        ("Turning streaming off fixes it.", "only_streamed"),
        ("It breaks in the agent, but curl works.", "direct_works"),
        ("It never fails on the BF16 weights.", "other_precision_works"),
        ("It happens with and without streaming.", "also_whole"),
    ],
)
def test_a_description_states_its_fact(sentence, fact):
    assert fact in read_prose(sentence)


@pytest.mark.parametrize(
    ("sentence", "fact"),
    [
        ("The output is not gibberish.", "gibberish"),
        ("There is no garbage in the text.", "gibberish"),
        ("The arguments are not truncated.", "arguments_invalid"),
        ("The reasoning does not leak into the answer.", "thinking_in_answer"),
        ("With stream=false it does not work either.", "only_streamed"),
        ("Non-streaming replies are broken too.", "only_streamed"),
        ("It doesn't work with curl.", "direct_works"),
        ("The 1.5B model works.", "older_version_works"),
        ("With curl it should work.", "direct_works"),
    ],
)
def test_a_negation_or_a_failure_cancels_it(sentence, fact):
    assert fact not in read_prose(sentence)


def test_the_sentence_is_kept_as_evidence():
    assert read_prose("Hello. It prints gibberish. Bye.")["gibberish"] == "The report says: `It prints gibberish.`"
