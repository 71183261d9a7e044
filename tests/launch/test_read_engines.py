"""The launch definitions of the engines that we only read, and of engines that are none of ours."""

import pytest

from roofline_mcp.errors import BadInput
from roofline_mcp.operations import render_launch_flags

pytestmark = pytest.mark.anyio
CONFIG = """\
network:
  port: 5001
model:
  model_name: Qwen3.6-27B-exl3
  # Enable the reasoning parser
  reasoning: False
  tool_format:
draft_model:
  draft_mode: model
"""
COMPOSE = "services:\n  llm:\n    image: ghcr.io/theroyallab/tabbyapi:latest\n"


async def render(caller, **arguments):
    return await render_launch_flags.run(render_launch_flags.Arguments(**arguments), caller)


def added(result):
    return [line[1:] for line in result.diff.splitlines() if line.startswith("+") and not line.startswith("+++")]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "tabbyAPI").mkdir()
    (tmp_path / "tabbyAPI" / "config.yml").write_text(CONFIG)
    return tmp_path / "tabbyAPI"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("trtllm-serve Qwen3-Coder-30B --tool_parser auto", "trtllm-serve Qwen3-Coder-30B --tool_parser qwen3_coder"),
        ("trtllm-serve Qwen2.5-7B-Instruct --tool_parser auto", None),
        ("trtllm-serve Qwen2.5-7B-Instruct --tool_parser a_newer_one", None),
        ("trtllm-serve gpt-oss-20b --tp_size 2", None),
        ("mpirun -n 1 trtllm-serve serve Qwen2.5-7B-Instruct", "{} --tool_parser qwen3"),
        (
            "docker run nvcr.io/nvidia/tensorrt-llm/release:1.2.1 trtllm-serve Qwen2.5-7B-Instruct",
            "{} --tool_parser qwen3",
        ),
        ("lmdeploy serve api_server Qwen3-8B --tp 2", "{} --tool-call-parser qwen --reasoning-parser default"),
        (
            "lmdeploy serve api_server Qwen3-Coder-30B --tool-call-parser qwen3_coder",
            "lmdeploy serve api_server Qwen3-Coder-30B --tool-call-parser qwen3coder",
        ),
        ("python /nowhere/tabbyAPI/main.py --model-name Qwen3-Coder-30B", "{} --tool-format qwen3_coder"),
        ("lms server start --port 1234", None),
    ],
)
async def test_a_command_gets_its_engines_own_flags(caller, before, after):
    result = await render(caller, command=before)
    assert added(result) == ([after.format(before)] if after else [])


async def test_a_flag_of_another_engine_is_warned_of(caller):
    result = await render(caller, command="trtllm-serve Qwen3-8B --tool-call-parser hermes --reasoning-parser qwen3")
    assert "Write --tool_parser" in result.warnings[0]
    assert "write --reasoning_parser" in result.warnings[1]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("config.yml", CONFIG),
        ("tabby.service", "[Service]\nWorkingDirectory={folder}\nExecStart=/usr/bin/python3 main.py\n"),
        ("run.sh", "cd {folder}\npython start.py --config config.yml --tool-format ignored\n"),
        ("compose.yml", COMPOSE + "    volumes:\n      - ./config.yml:/app/config.yml\n"),
    ],
)
async def test_tabbyapis_yaml_is_edited(caller, folder, name, text):
    (folder / name).write_text(text.format(folder=folder))
    result = await render(caller, file=str(folder / name))
    assert (result.current.engine, result.current.reasoning_parser) == ("tabbyapi", None)
    assert added(result) == ["  reasoning: true", "  tool_format: qwen3_coder"]


async def test_a_flag_wins_over_tabbyapis_yaml_and_is_edited_there(caller, folder):
    result = await render(caller, command=f"cd {folder} && python main.py --tool-format glm4_5")
    assert "python main.py --tool-format qwen3_coder" in result.command


async def test_tabbyapi_is_given_the_markers_of_other_thinking(caller, tmp_path):
    (tmp_path / "tabby_config.yml").write_text("model:\n  max_seq_len: 8192\n")
    result = await render(caller, file=str(tmp_path / "tabby_config.yml"), model="gemma-4-31B-it")
    markers = ['  reasoning_start_token: "<|channel>thought"', '  reasoning_end_token: "<channel|>"']
    assert (added(result), result.command) == (["  tool_format: gemma4", "  reasoning: true", *markers], "")


async def test_flags_never_replace_the_command_of_tabbyapis_image(caller):
    result = await render(caller, command=COMPOSE, model="Qwen3.6-27B")
    assert (result.diff, "model.tool_format" in result.next_step) == ("", True)
    result = await render(caller, command=COMPOSE + "    command: main.py --host 0.0.0.0\n", model="Qwen3-Coder-30B")
    assert added(result) == ["    command: main.py --host 0.0.0.0 --tool-format qwen3_coder"]


@pytest.mark.parametrize("text", ["python main.py --port 5000", "model:\n  model_name: Qwen3-8B\ntrainer:\n  steps: 3"])
async def test_another_programs_script_or_yaml_is_not_tabbyapi(caller, text):
    with pytest.raises(BadInput, match="No command that starts an engine"):
        await render(caller, command=text)


@pytest.mark.parametrize(
    ("command", "title"),
    [
        ("vllm-mlx serve mlx-community/Qwen3-8B-4bit --tool-call-parser qwen", "vllm-mlx"),
        ("mlx-openai-server launch --model-path m/Qwen3-8B --context-length 8000 --port 1", "mlx-openai-server"),
        ("docker run ghcr.io/huggingface/text-generation-inference:3.3 --model-id Qwen/Qwen3-8B", "Text Generation"),
        ("python -m llama_cpp.server --model Qwen3-8B.gguf --port 1", "llama-cpp-python"),
        ("./koboldcpp --model Qwen3-8B.gguf --jinja --port 1", "KoboldCpp"),
        ("docker run someone/vllm-mlx --model mlx-community/Qwen3-8B-4bit", "vllm-mlx"),
        ("aphrodite run Qwen/Qwen3-8B --tool-call-parser mistral", "Aphrodite"),
    ],
)
async def test_an_engine_that_is_none_of_ours_gets_the_format_and_no_flags(caller, command, title):
    with pytest.raises(BadInput, match=f"starts {title}.*Hermes JSON.*<think>") as refusal:
        await render(caller, command=command)
    assert "--" not in str(refusal.value)


async def test_tensorrt_llms_yaml_is_given_no_parser_key(caller):
    text = "enable_chunked_prefill: true\ntensor_parallel_size: 2\nkv_cache_config:\n  dtype: fp8\n"
    result = await render(caller, command=text, model="Qwen2.5-7B-Instruct")
    assert (result.diff, result.flags) == ("", ["--tool_parser", "qwen3"])


async def test_a_folder_that_is_named_after_another_engine_is_no_sign_of_it(caller):
    result = await render(caller, command="/opt/localai/serve --model Qwen2.5-7B-Instruct --tool-call-parser hermes")
    assert result.current.engine == "vllm"
