"""A parser that is set in the model's own tokenizer_config.json, as mlx-lm has it."""

import json
import subprocess
from dataclasses import replace

import pytest

from roofline_mcp.demo.scripted_model import MODEL_FOLDER
from roofline_mcp.operations.dispatch import call_tool
from roofline_mcp.policy import Policy

pytestmark = pytest.mark.anyio

TEMPLATE = (MODEL_FOLDER / "chat_template.jinja").read_text()
# With these words in its source, mlx-lm picks the right parser by itself.
TELLING = TEMPLATE + "{# tool_call.name #}"
LIMIT = "--max-tokens 4096"


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def model(config='{\n  "eos_token": "<|end|>"\n}\n', template=TEMPLATE, name="model"):
        (folder := tmp_path / name).mkdir(parents=True)
        (folder / "chat_template.jinja").write_text(template)
        (folder / "tokenizer_config.json").write_bytes(config.encode())
        return folder

    return model


async def flags(caller, command, **arguments):
    return (await call_tool("render_launch_flags", {"command": f"mlx_lm.server {command}", **arguments}, caller)).fields


def patch(diff):
    subprocess.run(["patch", "--binary", "-p1"], input=diff.encode(), check=True, capture_output=True)


@pytest.mark.parametrize(
    ("before", "asked", "after"),
    [
        ('{\n  "a": 1\n}\n', None, '{\n  "tool_parser_type": "json_tools",\n  "a": 1\n}\n'),
        ('{\r\n\t"a": 1\r\n}', None, '{\r\n\t"tool_parser_type": "json_tools",\r\n\t"a": 1\r\n}'),
        (
            '{"a": {"tool_parser_type": "é"}, "tool_parser_type" : "glm47"}',
            None,
            '{"a": {"tool_parser_type": "é"}, "tool_parser_type" : "json_tools"}',
        ),
        ('{"tool_parser_type": null, "a": 1}', None, '{"tool_parser_type": "json_tools", "a": 1}'),
        ('{"a": 1,\n "tool_parser_type": "glm47"\n}', "none", '{"a": 1\n}'),
        ('{"tool_parser_type": "glm47", "a": 1}', "none", '{"a": 1}'),
    ],
)
async def test_the_diff_changes_that_key_and_no_other_byte(caller, model, before, asked, after):
    folder = model(before)
    result = await flags(caller, f"--model model {LIMIT}", tool_parser=asked)
    patch(result["diff"])
    assert ((folder / "tokenizer_config.json").read_bytes(), result["flags"]) == (after.encode(), [])
    assert result["next_step"].startswith("Apply `diff`")


async def test_a_script_gets_the_output_limit_in_the_same_diff(caller, model, tmp_path):
    folder = model(json.dumps({"chat_template": "x" * 9000, "tool_parser_type": "qwen3_coder"}, indent=1))
    (script := tmp_path / "serve.sh").write_text("#!/bin/sh\nmlx_lm.server --model ./model\n")
    result = (await call_tool("render_launch_flags", {"file": str(script)}, caller)).fields
    assert (result["current"]["tool_parser"], len(result["diff"]) < 1000) == ("qwen3_coder", True)
    patch(result["diff"])
    assert "--max-tokens 8192" in script.read_text()
    assert json.loads((folder / "tokenizer_config.json").read_text())["tool_parser_type"] == "json_tools"


@pytest.mark.parametrize("files", [{"template": TELLING}, {"config": '{"tool_parser_type": "json_tools"}'}])
async def test_a_model_that_gives_the_right_parser_is_left_alone(caller, model, files):
    folder = model(**files)
    assert (await flags(caller, f"--model model {LIMIT}"))["diff"] == ""
    advice = (await call_tool("recommend_parsers", {"model": str(folder), "engine": "mlx-lm"}, caller)).fields
    assert (advice["tool_parser"], "set no parser" in advice["summary"]) == ("json_tools", True)


@pytest.mark.parametrize(
    ("name", "config", "reason"),
    [
        ("hub/models--a--b/snapshots/0", '{"a": 1}', "no folder of yours"),
        ("model", '{"tool_parser_type": "a", "a": 1, "tool_parser_type": "glm47"}', "more than once"),
        ("model", json.dumps({"a": "x " * 9000}), "too long to show"),
    ],
)
async def test_a_file_that_is_not_safe_to_change_gets_words_in_place_of_a_diff(caller, model, name, config, reason):
    result = await flags(caller, f"--model {model(config, name=name)}")
    assert (result["diff"], reason in result["summary"]) == ("", True)
    assert "`tool_parser_type` set to `json_tools` in tokenizer_config.json" in result["next_step"]


async def test_a_path_in_place_of_a_templates_text_is_warned_of(caller, model):
    model()
    result = await flags(caller, "--model model --chat-template model/chat_template.jinja")
    assert any("every prompt is just `model/chat_template.jinja`" in warning for warning in result["warnings"])


async def test_a_folder_outside_the_allowed_paths_is_not_offered_a_change(caller, model):
    result = await flags(replace(caller, policy=Policy()), f"--model {model()}")
    assert (result["diff"], "outside the allowed paths" in result["summary"]) == ("", True)
