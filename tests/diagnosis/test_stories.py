"""Four real failures, each of which cost its owner hours."""

from tests.support.explaining import explain


def test_thinking_with_no_opening_tag_needs_a_reasoning_parser_unless_raw_tokens_are_wanted():
    first = explain(
        '{"choices": [{"message": {"role": "assistant", "content": "The user wants a sum. 2 and 2.</think>4"}}]}',
        command="python -m sglang.launch_server --model-path moonshotai/Kimi-K2.5 --tool-call-parser kimi_k2",
    )[0]
    assert (first.cause, first.confidence) == ("reasoning_parser_missing", "high")
    assert "--reasoning-parser kimi_k2" in " ".join(first.flags)
    assert "training data" in first.fix


def test_of_two_plausible_reasoning_parsers_the_markers_decide():
    first = explain(
        "content is: Let me add them.</think>4",
        command="python -m sglang.launch_server --model-path moonshotai/Kimi-K2.6 --reasoning-parser kimi",
    )[0]
    assert first.cause == "reasoning_parser_wrong"
    assert "--reasoning-parser kimi_k2" in first.fix


def test_a_second_argument_lost_downstream_is_not_the_parsers_fault():
    findings = explain(
        'Invalid input for tool write: JSON parsing failed: Text: {"filePath": "notes.md".',
        command="python -m sglang.launch_server --model-path Qwen/Qwen3.5-35B-A3B --tool-call-parser qwen3_coder",
        client="opencode",
    )
    assert findings[0].cause == "stream_parser_bug"
    assert any("Your parser is right" in sentence for sentence in findings[0].evidence)
    assert "Compare the stream with what the client got" in findings[0].next_check
    assert all(finding.layer != "launch" for finding in findings)


def test_a_lost_second_argument_needs_no_restart_even_when_the_parser_is_not_known():
    first = explain('Invalid input for tool write: JSON parsing failed: Text: {"filePath": "notes.md".')[0]
    assert any("do not restart" in sentence for sentence in first.evidence)


def test_empty_arguments_from_a_model_whose_template_has_no_tools():
    findings = explain("The model called fs_ls with {}.", engine="vllm.rs", model="google/gemma-3-27b-it")
    assert findings[0].cause == "template_lacks_tools"


def test_a_marker_quoted_in_prose_stalls_the_stream():
    findings = explain("A literal <tool_call> in the model's prose stalls the stream.", engine="vllm.rs")
    assert findings[0].cause == "stream_parser_bug"


def test_a_gateway_strips_the_new_stream_chunks():
    findings = explain("Behind our gateway the tool-call chunks are stripped from the stream.", engine="vllm.rs")
    assert findings[0].cause == "proxy_breaks_stream"
