"""Files that start no engine, or not in a way that can be edited, and what is said of them."""

import re

import pytest

from roofline_mcp.engines.flags import ParserSettings
from roofline_mcp.errors import BadInput
from roofline_mcp.launch.definition import read_launch
from roofline_mcp.launch.edit import SetOutside, edit_launch
from roofline_mcp.launch.review import review
from roofline_mcp.policy import Policy
from tests.launch.shapes import WANTED, read, save

DYNAMO = """\
apiVersion: nvidia.com/v1alpha1
kind: DynamoGraphDeployment
metadata: {name: graph}
spec:
  services:
    Frontend:
      extraPodSpec:
        mainContainer: {image: "dynamo/vllm-runtime:0.6.0"}
    Worker:
      extraPodSpec:
        mainContainer:
          image: dynamo/vllm-runtime:0.6.0
          command: [/bin/sh, -c]
          args:
            - python3 -m dynamo.vllm --model org/m FLAGS
"""


def read_text(folder, name, text, service=None):
    save(folder, {name: text})
    return read(folder, name, service)


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        ("llm.nix", '{\n  args = "--tool-call-parser x";\n}', "a Nix expression.*line 2.*rebuild"),
        ("serve", "#!/usr/bin/env python3\nrun(['vllm', 'serve', 'm'])", "a Python program.*one string for each"),
        ("serve.py.j2", "import os", "a Python program"),
        ("RUN.BAT", "llama-server.exe -m m.gguf ^\n -ngl 9", r"a Windows batch file.*line 2.*\^"),
        ("run.txt", "@echo off\nllama-server.exe", "a Windows batch file"),
        ("run.ps1", "& $server -m m.gguf", "a PowerShell script.*backtick"),
        ("app.ini", "[server]\nmodel = org/m\nport = 1", "an INI file"),
        ("a.service.j2", "[Service]\nExecStart={{ wrapper }}", r"a Jinja template.*`\{\{ wrapper \}\}` on line 2"),
        ("a.yaml", "a: 1\n{{ .Values.more }}\nb: 2", "a Helm template.*values.yaml"),
        (
            "a.yaml",
            "apiVersion: v1\nkind: Pod\nspec: {containers: [{args: [{{ .Values.a }}]}]}",
            "until it is rendered",
        ),
        ("Modelfile", 'FROM m\nSYSTEM """open', "quote on line 2"),
    ],
)
def test_a_refusal_says_what_the_file_is(name, text, said, tmp_path):
    with pytest.raises(BadInput, match=said):
        read_text(tmp_path, name, text)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.sh", 'has() { jq -e --arg name "$1" .args a.json; }\nhas --tool-call-parser hermes'),
        ("a.sh", ". ./lib.sh\ncheck_server --model m --tool-call-parser hermes"),
        ("a.sh", "python score.py --max-model-len 4096 --model m"),
        ("a.sh", "vllm_flag --gpu-memory-utilization 0.9"),
        ("a.sh", "pytest --model m --tool-call-parser hermes"),
        ("a.sh", 'echo "usage: vllm serve MODEL" >&2'),
        ("a.yaml", "model: org/m\nport: 8000\napi_key: k"),
        ("a.yaml", "model: org/m\nmax_model_len: 4096\ntemperature: 0.2\noutput_dir: out"),
        ("a.yaml", "model_list:\n- litellm_params: {model: hosted_vllm/m}"),
        ("a.yaml", "benchmark:\n  image: vllm/vllm-openai\n  args: [--model, m, --max-model-len, '1']"),
        ("a.yaml", "job:\n  image: vllm/vllm-openai\n  command: pytest tests/"),
        ("a.yaml", "notes: vllm serve m --tool-call-parser hermes"),
        ("a.yaml", "a: &a {b: *a}"),
        ("a.yaml", "image: vllm/vllm-openai\nextra_args: [--gpus, all]"),
        ("a.yaml", "image: vllm/vllm-openai\ncommand: [/scripts/run]\nargs: [--now]"),
        ("compose.yaml", "services: {ui: {image: example/chat-for-vllm}}"),
        ("compose.yaml", "services: {a: {image: example/embedder, command: --model-path /m}}"),
    ],
)
def test_what_only_mentions_an_engine_or_its_flags_is_none(name, text, tmp_path):
    with pytest.raises(BadInput, match=r"No command that starts an engine|lib\.sh"):
        read_text(tmp_path, name, text)


def test_aliases_that_multiply_are_refused(tmp_path):
    levels = "".join(f"a{level + 1}: &a{level + 1} [{{b: *a{level}}}, {{c: *a{level}}}]\n" for level in range(30))

    with pytest.raises(BadInput, match="aliases that repeat"):
        read_text(tmp_path, "a.yaml", f"a0: &a0 {{b: c}}\n{levels}")


def test_a_config_with_no_sign_of_an_engine_is_read_once_the_call_names_one(tmp_path):
    save(tmp_path, {"a.yaml": "model: org/m\nport: 8000"})

    assert read_launch(tmp_path / "a.yaml", None, Policy(paths=(tmp_path,)), engine="sglang").command.model == "org/m"


@pytest.mark.parametrize(
    ("name", "written", "where"),
    [
        ("a.service.j2", "{{ llm_parser | default('x') }}", "role's defaults"),
        ("a.service", "{{ .Values.parser | quote }}", "chart's values"),
        ("a.service", "{parser}", "tool that fills"),
        ("a.service.erb", "<%= @parser %>", "tool that fills"),
        ("a.service.tftpl", "${parser}", "tool that fills"),
        ("a.service.in", "@PARSER@", "tool that fills"),
    ],
)
def test_a_parser_from_a_placeholder_is_refused_with_where_to_set_it(name, written, where, tmp_path):
    launch = read_text(tmp_path, name, f"[Service]\nExecStart=sglang serve m --tool-call-parser {written} --port 1")

    assert launch.argv[-3:] == (written, "--port", "1")
    with pytest.raises(SetOutside, match=f"{re.escape(written)}` on line 2.*Set it to `lfm2` .*{where}"):
        edit_launch(launch, WANTED)


def test_the_release_comes_from_the_keys_around_the_arguments(tmp_path):
    launch = read_text(tmp_path, "a.yaml", "image: {repository: vllm/vllm-openai, tag: v0.11.0}\nargs: [org/m]")

    assert (launch.command.version, launch.needs_own_command) == ("0.11.0", "YAML")


def test_replicas_need_a_service_only_for_a_restart(tmp_path):
    save(tmp_path, {"compose.yaml": "services: {a: &a {command: vllm serve org/m}, b: *a}"})

    assert read_launch(tmp_path / "compose.yaml", None, Policy(paths=(tmp_path,)), any_replica=True).service == "a"
    with pytest.raises(BadInput, match="2 engines"):
        read(tmp_path, "compose.yaml")


def test_dynamos_worker_is_found_in_its_graph(tmp_path):
    launch = read_text(tmp_path, "graph.yaml", DYNAMO.replace(" FLAGS", ""))
    edit = edit_launch(launch, ParserSettings(tool_parser="harmony", reasoning_parser="gpt_oss"))
    after = "--dyn-tool-call-parser harmony --dyn-reasoning-parser gpt_oss"

    assert (launch.command.engine, launch.command.model, launch.command.version) == ("dynamo", "org/m", "0.6.0")
    assert [change.new.decode() for change in edit.changes] == [DYNAMO.replace("FLAGS", after)]
    assert review(edit.after) == []


def test_a_modelfile_gives_its_model_and_context(tmp_path):
    text = 'from m:8b\nSYSTEM """\nRUN nothing.\nFROM here on, be brief."""\nparameter num_ctx 65536'
    launch = read_text(tmp_path, "coder", text)

    assert (launch.command.engine, launch.command.model, launch.command.context) == ("ollama", "m:8b", 65536)
    assert (launch.warnings, edit_launch(launch, WANTED).diff) == ((), "")


@pytest.mark.parametrize(
    ("line", "warning"),
    [
        ("PARAMETER num_ctx 4096", "num_ctx is 4096 on line 3"),
        ("PARAMETER num_predict 256", "a longer call is cut off"),
        ('PARAMETER stop "</tool_call>"', "cuts into a tool call"),
        ('TEMPLATE """{{ if .System }}\n{{ .System }}{{ end }}{{ .Prompt }}"""', "never uses `.Tools`"),
        ('TEMPLATE "{% for x in y %}{% endfor %}"', "is Jinja"),
        ("TEMPLATE {{ .Prompt }}\nRENDERER qwen3-coder", None),
        ("PARAMETER num_predict -1", None),
    ],
)
def test_what_breaks_tool_calls_in_a_modelfile_gets_a_warning(line, warning, tmp_path):
    warnings = read_text(tmp_path, "Modelfile", f"FROM m\nPARAMETER num_ctx 65536\n{line}\n").warnings

    assert [warning in each for each in warnings] == ([True] if warning else [])


def test_a_router_points_to_its_presets(tmp_path):
    assert "--models-preset" in review(read_text(tmp_path, "a.sh", "llama-server --models-preset m.ini"))[0]


def test_one_changed_line_gives_one_short_hunk_in_a_repetitive_file(tmp_path):
    service = "    image: lmsysorg/sglang\n    command:\n" + "".join(
        f"    - {word}\n" for word in ("sglang", "serve", "org/m", "--tool-call-parser", "qwen", "--port", "'1'")
    )
    text = "services:\n" + "".join(f"  s{number}:\n{service}" for number in range(60))
    diff = edit_launch(read_text(tmp_path, "compose.yaml", text, "s30"), ParserSettings(tool_parser="lfm2")).diff

    assert diff.splitlines()[2] == "@@ -306,7 +306,7 @@"
    assert len(diff.splitlines()) == 11


@pytest.mark.parametrize(
    ("second", "said"),
    [
        ("decode: {args: [--enable-auto-tool-choice]}", "does not show whether they are for one engine"),
        ("model: {args: [--port, '2', --max-model-len, '9']}", "does not show whether they are for one engine"),
        ("sglang: {args: [--mem-fraction-static, '1']}", "starts 2 engines"),
        ("llm: {model: org/b, args: [--max-model-len, '9']}", "starts 2 engines"),
    ],
)
def test_lists_that_may_be_two_servers_are_not_read_as_one(second, said, tmp_path):
    with pytest.raises(BadInput, match=said):
        read_text(tmp_path, "a.yaml", f"server: {{command: [vllm, serve, org/a, --port, '1']}}\n{second}")


def test_a_model_that_another_file_describes_is_unknown(tmp_path):
    launch = read_text(tmp_path, "a.yaml", "modelRef: weights\nruntime: llamacpp\nextraArgs: [--threads, '4']")

    assert (launch.command.engine, launch.command.model) == ("llamacpp", None)


@pytest.mark.parametrize("model", ["org/m", "--config=c.yaml"])
def test_a_key_beside_a_whole_command_is_not_taken_for_its_flag(model, tmp_path):
    launch = read_text(tmp_path, "a.yaml", f"command: [vllm, serve, {model}]\ntoolCallParser: hermes")

    assert launch.command.tool_parser is None


def test_the_model_behind_a_mount_is_the_one_that_the_keys_name(tmp_path):
    launch = read_text(tmp_path, "a.yaml", "storageUri: hf://org/m\ncommand: [vllm, serve, /mnt/models]")

    assert (launch.command.model, launch.started.weights) == ("/mnt/models", "org/m")
