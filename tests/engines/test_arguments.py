import pytest

from roofline_mcp.engines.arguments import read_command
from roofline_mcp.engines.flags import ParserSettings, flags_for
from roofline_mcp.engines.programs import version_of_image


@pytest.mark.parametrize(
    ("line", "engine", "model"),
    [
        ("/venv/bin/python3 /venv/bin/vllm serve org/m", "vllm", "org/m"),
        ("uvx vllm@0.11.0 serve --trust-remote-code org/m", "vllm", "org/m"),
        ("vllm serve --dtype half org/m --model other", "vllm", "org/m"),
        ("python -m vllm.entrypoints.openai.api_server --model=org/m", "vllm", "org/m"),
        ("python -m sglang.launch_server --model-p org/m", "sglang", "org/m"),
        ("nice ./llama-server -hf org/m:Q4_K_M", "llamacpp", "org/m:Q4_K_M"),
        ("docker run -e LLAMA_ARG_MODEL=m.gguf ghcr.io/ggml-org/llama.cpp:server", "llamacpp", "m.gguf"),
        ("docker run --name vllm --entrypoint sglang any serve org/m", "sglang", "org/m"),
        ("vllm-rs --server --m org/m", "vllm.rs", "org/m"),
        ("vllm-rs serve org/m", "vllm", "org/m"),
        ("ollama serve", "ollama", None),
        ("/home/u/.local/bin/llama serve -hf org/m", "llamacpp", "org/m"),
        ("llama server -m m.gguf", "llamacpp", "m.gguf"),
    ],
)
def test_the_engine_and_its_model_are_found(line, engine, model):
    command = read_command(line.split())

    assert (command.engine, command.model) == (engine, model)


@pytest.mark.parametrize(
    "line",
    [
        "grep vllm serve",
        "vllm bench serve",
        "ollama run m",
        "docker logs llama-server -f",
        "docker stop llama-server",
        "sudo pkill -f llama-server",
        "tmux kill-session -t llama-server",
        "docker run ollama/ollama pull m",
        "docker run vllm/vllm-router",
    ],
)
def test_other_commands_start_no_engine(line):
    assert read_command(line.split()) is None


@pytest.mark.parametrize(
    ("flags", "variable", "jinja"),
    [("", None, None), ("", "0", False), ("--jinja", "0", True), ("--jinja --no-jinja", None, False)],
)
def test_a_later_flag_wins_over_an_earlier_one_and_over_a_variable(flags, variable, jinja):
    environ = {"LLAMA_ARG_JINJA": variable} if variable else {}

    assert read_command(["llama-server", *flags.split()], environ).jinja is jinja


@pytest.mark.parametrize(("typed", "tokens"), [("32k", 32_000), ("32K", 32_768), ("auto", None), ("-1", None)])
def test_a_context_length_is_read_with_its_suffix(typed, tokens):
    assert read_command(["vllm", "serve", "--max-model-len", typed]).context == tokens


@pytest.mark.parametrize(
    ("image", "version"),
    [
        ("lmsysorg/sglang:v0.5.4.post1-cu129", "0.5.4.post1"),
        ("10.0.0.1:5000/llama.cpp:server-cuda-b9222", "b9222"),
        ("nvcr.io/nvidia/vllm:25.09-py3", None),
    ],
)
def test_an_images_tag_gives_the_release(image, version):
    assert version_of_image(image) == version


def test_each_engine_gets_only_its_own_flags():
    settings = ParserSettings(tool_parser="t", reasoning_parser="r", jinja=True)

    assert {engine: " ".join(flags_for(engine, settings)) for engine in ("vllm", "sglang", "llamacpp", "vllm.rs")} == {
        "vllm": "--enable-auto-tool-choice --tool-call-parser t --reasoning-parser r",
        "sglang": "--tool-call-parser t --reasoning-parser r",
        "llamacpp": "--jinja",
        "vllm.rs": "--enforce-parser t",
    }


@pytest.mark.parametrize("line", ["llama cli -m m.gguf --jinja", "llama stack run starter", "vllm server m"])
def test_another_subcommand_starts_no_engine(line):
    assert read_command(line.split()) is None


def test_of_a_list_of_hosts_or_names_one_is_taken():
    command = read_command(["llama", "serve", "--host", "/run/l.sock, 127.0.0.1,::1", "--alias", "coder,chat"])
    assert (command.host, command.served_name) == ("127.0.0.1", "coder")
    assert read_command(["vllm", "serve", "m", "--served-model-name", "a,b"]).served_name == "a,b"


@pytest.mark.parametrize("name", ["LLAMA_ARG_CHAT_TEMPLATE_KWARGS", "LLAMA_CHAT_TEMPLATE_KWARGS"])
def test_a_variable_is_read_under_its_present_and_its_older_name(name):
    assert read_command(["llama-server"], {name: '{"a": 1}'}).values == {"chat_template_kwargs": '{"a": 1}'}
