"""The examples of docs/ci.md, run by a shell."""

import contextlib
import os
import re
import shlex
import socket
import subprocess
import sys

import yaml

from roofline_mcp.demo.scripted_model import MODEL_FOLDER
from tests.support.stand_in import stand_in
from tests.support.stdio import PROGRAM, run_cli
from tests.test_docs import ROOT, blocks

PAGE = ROOT / "docs" / "ci.md"


def start(line, folder, **variables):
    command = line.replace("roofline-mcp", shlex.join(PROGRAM))
    return subprocess.Popen(
        command, shell=True, cwd=folder, env=os.environ | variables, stdout=subprocess.PIPE, text=True
    )


def finish(process):
    printed, _ = process.communicate(timeout=120)
    return process.returncode, printed


@contextlib.contextmanager
def engine_process(port, *flags):
    words = ["vllm", "serve", str(MODEL_FOLDER), "--port", str(port), "--enable-auto-tool-choice", *flags]
    with subprocess.Popen([sys.executable, "-m", "roofline_mcp.demo.backend", *words]) as process:
        try:
            yield
        finally:
            process.kill()


def test_an_upgrade_is_waited_for_and_compared_with_the_flags_of_its_process(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    before, _, after = blocks(PAGE, "sh")[0].replace(":8000", f":{port}").splitlines()
    with engine_process(port, "--tool-call-parser", "hermes", "--max-model-len", "65536"):
        assert run_cli("smoke", f"127.0.0.1:{port}", "--wait-ready", 60, "--only", "no_call").returncode == 0
        assert finish(start(before, tmp_path))[0] == 0
    with socket.create_server(("127.0.0.1", port)) as starting:
        starting.settimeout(60)
        waiting = start(after, tmp_path)
        starting.accept()[0].close()
    with engine_process(port, "--tool-call-parser", "qwen3_coder", "--max-model-len", "32768"):
        exit_code, printed = finish(waiting)
    assert exit_code == 1
    for row in ("one_call pass fail", "tool_parser hermes qwen3_coder", "--max-model-len 65536 32768 flag"):
        assert re.search("^" + row.replace(" ", " +"), printed, re.MULTILINE)


def test_the_pipeline_fails_on_a_regression_alone(tmp_path):
    test, publish = (step["run"] for step in yaml.safe_load(blocks(PAGE, "yaml")[0])["smoke"]["steps"] if "run" in step)
    with stand_in() as sound, stand_in("qwen3_coder") as broken:
        run_cli("smoke", sound.url, "--report", tmp_path / "smoke-baseline.json")
        for server, exit_code, words in [(sound, 0, "Nothing broke"), (broken, 1, "Regression since")]:
            assert finish(start(test, tmp_path, INFER_URL=server.url))[0] == exit_code
            finish(start(publish, tmp_path, GITHUB_STEP_SUMMARY="page.md"))
            assert words in (tmp_path / "page.md").read_text()
            assert ("<failure" in (tmp_path / "smoke.xml").read_text()) == bool(exit_code)
