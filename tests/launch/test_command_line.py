import pytest
from hypothesis import given
from hypothesis import strategies as st

from roofline_mcp.launch.definition import read_command_line


@pytest.mark.parametrize(
    "pasted",
    [
        "vllm serve org/m --tool-call-parser hermes",
        "(venv) me@gpu:~$ vllm serve org/m \\ \n  --tool-call-parser hermes",
        "```bash\n$ vllm serve org/m --tool-call-parser hermes\n```",
        "vllm serve org/m \\ --tool-call-parser hermes \\ --port 8000",
        "vllm serve org/m\n  --port 8000\n  --tool-call-parser hermes",
        "vllm serve “org/m” –tool-call-parser\xa0hermes",
        "vllm serve org/m --api-key <your key> --tool-call-parser hermes",
        "ExecStart=/opt/bin/vllm serve org/m --tool_call_parser=hermes",
        '["vllm", "serve", "org/m", "--tool-call-parser", "hermes"]',
        "['--model', 'org/m', '--tool-call-parser', 'hermes']",
        "--model org/m --tool-call-parser hermes",
        "root 71 3.0 /usr/bin/python3 /usr/bin/vllm serve org/m --tool-call-parser hermes --x {'a': (1, 'b}",
        "  services:\n    a:\n      image: vllm/vllm-openai\n      command: org/m --tool-call-parser hermes",
        "docker run vllm/vllm-openai --model org/m --tool-call-parser hermes ...",
    ],
)
def test_a_command_is_read_as_people_paste_it(pasted):
    command = read_command_line(pasted)

    assert (command.engine, command.model, command.tool_parser) == ("vllm", "org/m", "hermes")


def test_bare_flags_are_for_the_engine_that_is_named():
    assert read_command_line("--tool-call-parser qwen", "sglang").engine == "sglang"


@pytest.mark.parametrize("pasted", ["", "claude --model coder", "pip install vllm", "it's broken (again"])
def test_other_text_is_no_command(pasted):
    assert read_command_line(pasted) is None


def test_no_file_is_opened(tmp_path):
    (tmp_path / "m.yaml").write_text("model: secret")

    assert read_command_line(f"vllm serve --config {tmp_path}/m.yaml").model is None


@given(
    st.lists(st.sampled_from([*"'\"\\$`#;&|<>(){}[]=: \n", "if ", "case ", "<<E", "${A:-", "x", "a: "])).map("".join)
)
def test_whatever_follows_a_command_it_is_still_found(rest):
    assert read_command_line(f"sglang serve org/m --port 1 ;\n{rest}").engine == "sglang"
