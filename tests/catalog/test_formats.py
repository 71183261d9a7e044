import json
import re

import pytest

from roofline_mcp.catalog import formats
from roofline_mcp.catalog.engines import known_engines
from roofline_mcp.catalog.registry import described_names, every_name, registry_for
from roofline_mcp.vocabulary import KINDS

ENGINES = ("vllm", "sglang", "vllm.rs")


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("kind", KINDS)
def test_every_current_parser_name_is_accounted_for_and_none_is_invented(engine, kind):
    assert registry_for(engine).names(kind) <= described_names(engine, kind) <= every_name(engine, kind)


def test_ids_are_unique_and_every_entry_has_a_source():
    for entries in (formats.call_formats(), formats.reasoning_styles()):
        assert len({entry.id for entry in entries}) == len(entries)
        assert all(entry.source for entry in entries)


def test_no_pattern_has_an_unbounded_repeat():
    for entry in (*formats.call_formats(), *formats.reasoning_styles()):
        assert not re.search(r"(?<!\\)[*+]|\{\d+,\}", entry.pattern), entry.id


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('Let me look.\n<tool_call>\n{"name": "ls", "argu', "hermes"),
        ('{"name": "ls", "arguments": {}}\n</tool_call>', "hermes"),
        (json.dumps({"content": '<tool_call>\n{"name": "ls", "arguments": {}}\n</tool_call>'}), "hermes"),
        ("\\u003ctool_call\\u003e\\n\\u003cfunction=ls\\u003e", "qwen3_coder"),
        ("<function=read>\n<parameter=path>\na.md", "qwen3_coder"),
        ("<tool_call>ls<arg_key>path</arg_key>", "glm47"),
        ("<tool_call>ls\r\n<arg_key>path</arg_key>", "glm45"),
        # The next three have lost their special tokens, as replies do when no parser asks to keep them.
        ('analysisNeed files.assistantcommentary to=functions.ls json{"path": "."}', "harmony"),
        ("call:ls{path:.}", "gemma4"),
        ('[{"name": "ls", "arguments": {"path": "."}}]', "json_list"),
        ('```json\n{\n  "name": "ls",\n  "arguments": {"path": "."}\n}\n```', "llama3_json"),
    ],
)
def test_a_call_is_recognised_as_it_shows_up_in_replies_and_logs(text, expected):
    assert formats.classify_call_text(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "The weather in Paris is sunny.",
        '{"tool_calls": [{"function": {"name": "ls", "arguments": "{\\"path\\": \\".\\"}"}}]}',
        '{"tool_calls": [{"function": {"name": "ls", "arguments": {"path": "."}}}]}',
        '{"name": "ls", "parameters": {"type": "object", "properties": {}}}',
        "rows[index(key=3)]",
        "vllm serve m --tool-call-parser hermes",
    ],
)
def test_prose_code_and_parsed_calls_are_not_markup(text):
    assert not formats.has_call_markup(text)


@pytest.mark.parametrize("text", ["<tool_call>", "</tool_call>", "<acme:tool_call>ls", "<|tool_use_begin|>"])
def test_a_lone_or_unknown_tag_is_markup_of_no_format(text):
    assert formats.has_call_markup(text)
    assert formats.classify_call_text(text) is None


def test_json_inside_unknown_markers_is_not_taken_for_bare_json():
    call = '{"name": "ls", "arguments": {"path": "."}}'
    assert formats.classify_turn(call) == "llama3_json"
    assert formats.classify_turn(f"<|act|>{call}<|done|>") is None


@pytest.mark.parametrize(
    ("text", "expected"),
    [("Hm.</think>Yes.", "think"), ("◁think▷Hm.", "kimi"), ("Hm.[/THINK]", "mistral"), ("I think so.", None)],
)
def test_either_marker_names_a_thinking_style(text, expected):
    assert formats.classify_thinking_text(text) == expected


def test_parsers_lead_back_to_what_they_read():
    assert formats.markups_read_by("vllm", "tool", "hermes") == {"hermes", "hermes_inline"}
    assert formats.markups_read_by("sglang", "tool", "qwen25") == {"hermes"}
    assert formats.markups_read_by("vllm", "tool", "nonsense") == set()
    assert formats.markups_read_by("sglang", "reasoning", "kimi") == {"kimi"}
    assert formats.markups_read_by("sglang", "reasoning", "kimi_k2") == {"think"}


@pytest.mark.parametrize("engine", known_engines(), ids=lambda engine: engine.name)
def test_an_engines_file_names_only_known_formats_and_styles(engine):
    assert engine.parsers.tool.keys() <= {known.id for known in formats.call_formats()}
    assert engine.parsers.reasoning.keys() <= {style.id for style in formats.reasoning_styles()}
