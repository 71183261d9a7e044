"""The real managers accept each edited definition, and find in it the command that we read back."""

import json
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from roofline_mcp.catalog.engines import known_engine
from roofline_mcp.engines.flags import ParserSettings
from roofline_mcp.launch.edit import edit_launch
from tests.launch.shapes import WANTED, read, save, shapes, write_changes
from tests.real.engines import programs
from tests.real.engines.install import conda_program, python_env
from tests.real.engines.llama_builds import current_llama_program

AWKWARD = ParserSettings(chat_template="""/t/a b'c"d\\e$f${g}%h%(i)s;`j`#k.jinja""")

_SUPERVISOR_COMMANDS = """
import json, shlex, sys
from supervisor.options import ServerOptions
options = ServerOptions()
options.realize(["-c", sys.argv[1]])
print(json.dumps([shlex.split(p.command) for group in options.process_group_configs for p in group.process_configs]))
"""
_ENGINE_FLAGS = {
    "vllm": """
from vllm.entrypoints.cli.serve import make_arg_parser
from vllm.utils.argparse_utils import FlexibleArgumentParser
parser = make_arg_parser(FlexibleArgumentParser())
""",
    "sglang": """
import argparse
import sglang_front_end  # It makes SGLang importable beside a CPU torch.
from sglang.srt.server_args import ServerArgs
ServerArgs.add_cli_args(parser := argparse.ArgumentParser())
""",
}


def editable(group):
    return [shape for shape in shapes(group) if not {"runs", "refused"} & shape.facts.keys()]


def edited(folder, name, service=None, settings=WANTED):
    edit = edit_launch(read(folder, name, service), settings)
    write_changes(edit)
    return edit.after


def output_of(*argv, cwd=None, **environ):
    environ = {"PATH": os.defpath, **environ}
    done = subprocess.run(argv, cwd=cwd, env=environ, capture_output=True, encoding="utf-8", timeout=600)
    assert done.returncode == 0, done.stderr[-2000:]
    return done.stdout


def systemd_dump(unit):
    if not shutil.which("systemd-analyze"):
        pytest.skip("needs systemd-analyze")
    return output_of("systemd-analyze", "verify", "--recursive-errors=no", unit, SYSTEMD_LOG_LEVEL="debug")


def compose_command(folder, launch):
    files = [word for file in launch.compose_files for word in ("-f", file)]
    config = output_of(conda_program("docker-compose"), "-p", "test", *files, "config", "--format", "json", cwd=folder)
    service = json.loads(config)["services"][launch.service]
    # Its output is a Compose file again, with each dollar sign doubled.
    return [word.replace("$$", "$") for key in ("entrypoint", "command") for word in service.get(key) or ()]


def supervisor_commands(config):
    config.write_text(config.read_text() + ("" if "[supervisord]" in config.read_text() else "[supervisord]\n"))
    python = python_env("supervisor", "supervisor==4.3.0") / "python"
    return json.loads(output_of(python, "-c", _SUPERVISOR_COMMANDS, config, cwd=config.parent))


@pytest.mark.parametrize("shape", editable("systemd"), ids=str)
def test_systemd_accepts_an_edited_unit(shape, tmp_path):
    shape.save(tmp_path)
    launch = edited(tmp_path, shape.main, shape.facts.get("service"))

    assert "Command Line:" in systemd_dump(tmp_path / f"{launch.service}.service")


def test_systemd_reads_an_awkward_value_as_text(tmp_path):
    save(tmp_path, {"a.service": "[Service]\nExecStart=/usr/bin/env vllm serve m\n"})
    edited(tmp_path, "a.service", settings=AWKWARD)

    line = re.search(r"Command Line: (.*)", systemd_dump(tmp_path / "a.service"))[1]

    # The dump is quoted for a shell, and comes before `$$` becomes `$`.
    assert re.sub(r"\\([$`])", r"\1", shlex.split(line)[-1]).replace("$$", "$") == AWKWARD.chat_template


@pytest.mark.parametrize("shape", editable("compose"), ids=str)
def test_compose_finds_the_command_that_we_read_back(shape, tmp_path):
    shape.save(tmp_path)
    launch = edited(tmp_path, shape.main, shape.facts.get("service"))
    is_built = "llm/Dockerfile" in shape.diffs

    assert compose_command(tmp_path, launch) == ([] if is_built else list(launch.argv))


@pytest.mark.parametrize("command", ["[m]", "'m'", '"m --chat-template old"', "|\n      m", "m $ARGS", "m $QUOTED"])
def test_compose_reads_an_awkward_value_as_text(command, tmp_path):
    variables = 'ARGS=--chat-template old\nQUOTED="--chat-template old"\n'
    save(tmp_path, {"compose.yaml": f"services:\n  a:\n    image: vllm\n    command: {command}\n", ".env": variables})

    assert compose_command(tmp_path, edited(tmp_path, "compose.yaml", settings=AWKWARD))[-1] == AWKWARD.chat_template


@pytest.mark.parametrize("shape", editable("supervisor"), ids=str)
def test_supervisord_finds_the_command_that_we_read_back(shape, tmp_path):
    shape.save(tmp_path)
    launch = edited(tmp_path, shape.main, shape.facts.get("service"))

    [real] = supervisor_commands(tmp_path / shape.main)

    # We join continued lines one step before the shell would.
    assert [word.replace("\\\n", "") for word in real] == list(launch.argv)


def test_supervisord_reads_an_awkward_value_as_text(tmp_path):
    save(tmp_path, {"a.conf": "[program:a]\ncommand=vllm serve m\n"})
    edited(tmp_path, "a.conf", settings=AWKWARD)

    assert supervisor_commands(tmp_path / "a.conf")[0][-1] == AWKWARD.chat_template


@pytest.mark.parametrize("is_current", [False, pytest.param(True, marks=pytest.mark.slow)], ids=["b9222", "1.0"])
def test_llama_server_has_the_flags_and_variables_that_we_read(is_current):
    program = [current_llama_program(), "serve"] if is_current else [programs.llama_server_program()]
    words = set(re.findall(r"[\w-]+", output_of(*program, "--help")))

    for option in known_engine("llamacpp").options.values():
        variables = option.variables[:1] if is_current else option.variables[-1:]
        assert {*option.spellings, *option.negations, *variables} <= words


@pytest.mark.slow
@pytest.mark.parametrize("engine", _ENGINE_FLAGS)
def test_an_engine_has_the_flags_that_we_read_and_takes_their_abbreviations(engine, tmp_path):
    python = programs.vllm_python() if engine == "vllm" else programs.sglang_python()
    listing = "print(json.dumps({flag: action.dest for flag, action in parser._option_string_actions.items()}))"
    script = f"import json\n{_ENGINE_FLAGS[engine]}{listing}"
    inside = Path(__file__).with_name("inside")
    printed = output_of(python, "-B", "-c", script, cwd=inside, HOME=str(tmp_path), VLLM_TARGET_DEVICE="cpu")
    real = json.loads(printed.splitlines()[-1])

    options = known_engine(engine).options.values()
    assert [option.flag for option in options if option.flag not in real] == []
    meanings = {
        option.shortest: {real[flag] for flag in real if flag.startswith(option.shortest)}
        for option in options
        if option.shortest
    }
    assert {shortest: meant for shortest, meant in meanings.items() if len(meant) > 1} == {}
