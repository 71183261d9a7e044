import gc
import json
import os
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from click.testing import CliRunner

from roofline_mcp.cli.app import program
from roofline_mcp.demo.scripted_model import MODEL_FOLDER
from roofline_mcp.errors import BadInput
from roofline_mcp.operations import detect_family
from roofline_mcp.operations.tools import TOOLS
from tests.support.stand_in import stand_in

NO_FLAGS_ERROR = '"auto" tool choice requires --enable-auto-tool-choice and --tool-call-parser to be set'


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    # The program freezes the heap, which would hide other tests' leaks.
    monkeypatch.setattr(gc, "freeze", lambda: None)


def run(*arguments, stdin=None):
    return CliRunner().invoke(program, list(map(str, arguments)), input=stdin, catch_exceptions=False)


@pytest.mark.parametrize(("parser", "exit_code"), [("hermes", 0), ("qwen3_coder", 1)])
def test_the_exit_code_tells_whether_a_fault_was_found(parser, exit_code):
    with stand_in(parser) as backend:
        finished = run("doctor", backend.url)
    assert finished.exit_code == exit_code
    assert ("--enable-auto-tool-choice --tool-call-parser hermes" in finished.stdout) == bool(exit_code)
    assert "one_call" in finished.stdout
    assert "`roofline-mcp smoke`" in finished.stdout.rpartition("Next:")[2]


def test_json_is_the_structured_result_that_call_prints():
    typed = run("recommend", MODEL_FOLDER, "--engine", "sglang", "--json")
    called = run("call", "recommend_parsers", "-", stdin=json.dumps({"model": str(MODEL_FOLDER), "engine": "sglang"}))
    assert json.loads(typed.stdout)["flags"] == ["--tool-call-parser", "qwen"]
    assert typed.stdout == called.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["docter"], "Did you mean `doctor`?"),
        (["run_smoke"], "Did you mean `smoke`?"),
        (["detect", "./missing"], "does not exist"),
        (["recommend", "m", "--engine", "vlm"], "Did you mean `vllm`?"),
        (["call", "detect_family", "{model: 1}"], "is not a JSON object"),
        (["--config", "missing.toml", "detect", "m"], "missing.toml does not exist"),
        (["detect", "m", "--config", "missing.toml"], "missing.toml does not exist"),
        (["--config", "~no-such-user/config.toml", "detect", "m"], "config.toml does not exist"),
        (["explain", "missing.log"], "missing.log does not exist"),
        (["smoke", ":1", "--report", "report.pdf"], ".json, .md, or .xml"),
        (["client", "claude", "--guide"], "Did you mean `claude-code`?"),
    ],
)
def test_bad_usage_exits_with_2_and_a_next_step(arguments, message):
    finished = run(*arguments)
    assert (finished.exit_code, finished.stdout) == (2, "")
    assert message in finished.stderr


def test_a_typed_file_is_allowed_and_one_in_a_call_is_not(tmp_path):
    script = tmp_path / "start.sh"
    script.write_text(f"vllm serve {MODEL_FOLDER}\n")
    assert "--tool-call-parser hermes" in json.loads(run("flags", "--file", script, "--json").stdout)["diff"]
    call = ["call", "render_launch_flags", json.dumps({"file": str(script)})]
    assert "outside the allowed paths" in run(*call).stderr
    assert json.loads(run("--allow-path", tmp_path, *call).stdout)["diff"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_evidence_comes_from_a_file_or_stdin_or_is_typed(tmp_path, encoding):
    log = tmp_path / "vllm.log"
    log.write_bytes(f"ERROR {NO_FLAGS_ERROR}\r\n".encode(encoding))
    for finished in (
        run("explain", log, "--json"),
        run("explain", "--json", stdin=log.read_bytes()),
        run("explain", NO_FLAGS_ERROR, "--json"),
    ):
        assert (finished.exit_code, json.loads(finished.stdout)["findings"][0]["cause"]) == (1, "tool_parser_missing")


def test_the_report_is_written_in_the_format_that_its_name_says(tmp_path):
    with stand_in("qwen3_coder") as backend:
        run("smoke", backend.url, "--report", tmp_path / "smoke.xml")
    assert ElementTree.parse(tmp_path / "smoke.xml").findall(".//failure")


def test_a_report_file_needs_no_state_folder(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "file"))
    with stand_in("hermes") as backend:
        assert run("smoke", backend.url, "--report", tmp_path / "smoke.json").exit_code == 0
    assert json.loads((tmp_path / "smoke.json").read_text())["exchanges"]


def test_a_model_typed_as_an_address_without_a_scheme_is_allowed(monkeypatch):
    async def stop_short_of_sending(caller, model, chat_template):
        raise BadInput(caller.policy.endpoint(model).url, "is allowed")

    monkeypatch.setattr(detect_family, "detect_model", stop_short_of_sending)
    assert run("detect", "gpu1.invalid:8000").stderr == "http://gpu1.invalid:8000 is allowed\n"


def test_a_model_with_another_scheme_is_not_taken_for_a_server():
    assert run("detect", MODEL_FOLDER.as_uri()).exit_code == 0


def test_a_deleted_working_directory_is_named(tmp_path):
    (tmp_path / "project").rmdir()
    finished = run("detect", MODEL_FOLDER)
    assert finished.exit_code == 2
    assert "working directory no longer exists" in finished.stderr


@pytest.mark.parametrize("words", ["explain <&-", "detect qwen3 1</dev/null"])
def test_a_closed_or_unwritable_stream_gives_one_line_and_exit_code_2(words):
    script = f'PYTHONUNBUFFERED= "$0" -m roofline_mcp {words}'
    finished = subprocess.run(["sh", "-c", script, sys.executable], capture_output=True, text=True, check=False)
    assert (finished.returncode, len(finished.stderr.splitlines())) == (2, 1)


@pytest.mark.parametrize("parser", ["hermes", "qwen3_coder", None])
def test_the_command_line_names_no_mcp_tool(parser, tmp_path):
    with stand_in(parser) as backend:
        lines = [
            ("doctor", backend.url, "--report", tmp_path / "report.md"),
            ("smoke", backend.url, "--client", "codex", "--json"),
            ("explain", "It prints the call as text.", "--url", backend.url),
            ("explain", "Hello."),
            ("explain", "The proxy drops the tools and the stream breaks."),
            ("detect", MODEL_FOLDER),
            ("detect", ""),
            ("recommend", "no-such-family"),
            ("flags", MODEL_FOLDER, "--engine", "ollama"),
            *((name, "--help") for name in program.list_commands(None)),
        ]
        shown = "".join(run(*line).output for line in lines) + (tmp_path / "report.md").read_text()
    assert [name for name in TOOLS if name in shown] == []
    assert "{tool:" not in shown


def test_a_guide_needs_no_backend():
    assert "claude mcp add" in run("client", "claude-code", "--guide").stdout


@pytest.mark.parametrize("subcommand", program.list_commands(None))
def test_every_subcommand_has_help(subcommand):
    assert "--config" in run(subcommand, "--help").stdout


def test_the_command_line_does_not_import_mcp():
    with stand_in() as backend:
        command = [sys.executable, "-X", "importtime", "-m", "roofline_mcp", "doctor", backend.url]
        imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert "click" in imported
    assert "mcp" not in imported


@pytest.mark.parametrize("form", [(), ("--json",)])
def test_a_reader_that_leaves_changes_neither_the_exit_code_nor_the_report(tmp_path, form):
    reading, writing = os.pipe()
    os.close(reading)
    with stand_in("qwen3_coder") as server, os.fdopen(writing) as pipe:
        words = ["smoke", server.url, "--only", "one_call", "--report", str(tmp_path / "report.json"), *form]
        done = subprocess.run([sys.executable, "-m", "roofline_mcp", *words], stdout=pipe, stderr=subprocess.PIPE)
    assert (done.returncode, b"pipe" in done.stderr.lower()) == (1, False)
    assert json.loads((tmp_path / "report.json").read_text())["verdict"] == "fail"


def test_a_cause_in_no_layer_is_shown_without_one():
    shown = CliRunner().invoke(program, ["explain", "torch.OutOfMemoryError: CUDA out of memory"]).output
    assert "1. unrelated (high confidence)" in shown
