import pytest

from roofline_mcp.catalog.registry import name_mistake, registry_for
from roofline_mcp.launch.definition import read_pasted
from roofline_mcp.launch.review import review, unknown_names
from tests.launch.shapes import read, save


def pasted(text):
    return read_pasted(text, None, None)


@pytest.mark.parametrize(
    ("command", "warning"),
    [
        (
            "sglang serve m --enable-auto-tool-choice",
            "is a flag of vLLM, and SGLang does not start with it. Take it out.",
        ),
        ("sglang serve m --max-model-len 1", "Write --context-length."),
        ("vllm serve m --context-length 1", "Write --max-model-len."),
        ("llama-server --tool-call-parser x", "is a flag of vLLM"),
        ("sglang serve m --tool_call_parser x", "write --tool-call-parser."),
        ("sglang serve --config=m.yaml", "does not read `--config=VALUE`"),
        ("llama-server --ctx-size=1", "does not read `--ctx-size=VALUE`"),
        ("sglang serve m --tool-call-parser a --tool-call-parser=b", "given 2 times"),
        ("sglang serve m --tool-call-parser", "has no value"),
        ("vllm serve m '--tool-call-parser x'", "is one argument"),
        ("vllm serve m --enable-auto-tool-choice", "and no --tool-call-parser"),
        ("vllm serve m --enable-reasoning --reasoning-parser x", "has dropped --enable-reasoning"),
        ("llama-server -m m --jinja --chat-template chatml", "may never show it the tools"),
        ("vllm serve m --port 1 $MORE", "sets $MORE"),
        ("model-path: m\ntool_call_parser: x", "write it with dashes"),
    ],
)
def test_a_mistake_gets_one_warning(command, warning):
    [found] = review(pasted(command))

    assert warning in found


@pytest.mark.parametrize(
    "command",
    [
        "vllm serve $MODEL --port $PORT --enable_auto_tool_choice --tool-call-parser=x -tp 2",
        "sglang serve --model m --tensor-parallel-size 2 --chat-template t",
        "llama-server -m m --jinja --chat-template-file own.jinja",
    ],
)
def test_a_sound_command_gets_none(command):
    assert review(pasted(command)) == []


@pytest.mark.parametrize("script", ["vllm serve m –port 1", "vllm serve m\xa0--port 1", "vllm serve “m”"])
def test_a_look_alike_character_in_a_file_is_pointed_out(script, tmp_path):
    save(tmp_path, {"a.sh": script})

    assert "Type a plain one." in review(read(tmp_path, "a.sh"))[0]


def test_a_removed_name_is_given_with_its_successor():
    [warning] = unknown_names(
        pasted("sglang serve m --tool-call-parser qwen25").command, registry_for("sglang", "1.0.1")
    )

    assert "That release calls it `qwen`." in warning


@pytest.mark.parametrize("flags", ["--tool-parser-plugin p.py --tool-call-parser mine", "--tool-call-parser=x$PARSER"])
def test_a_plugin_or_an_unset_variable_may_bring_any_name(flags):
    command = pasted(f"vllm serve m {flags}").command

    assert list(unknown_names(command, registry_for("vllm"))) == []


@pytest.mark.parametrize(
    ("engine", "version", "exists"), [("sglang", "0.5.12", True), ("sglang", "0.5.11", False), ("vllm", None, False)]
)
def test_only_later_sglang_releases_take_auto(engine, version, exists):
    assert (name_mistake(registry_for(engine, version), "tool", "auto") is None) == exists
