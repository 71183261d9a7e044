import json
from dataclasses import replace

import pytest
from pydantic import ValidationError

from roofline_mcp.config import Backend, Config
from roofline_mcp.demo.scripted_model import MODEL_FOLDER
from roofline_mcp.engines.arguments import EngineCommand
from roofline_mcp.engines.processes import EngineProcess
from roofline_mcp.errors import BadInput
from roofline_mcp.fix import proving, release
from roofline_mcp.operations.recommend_parsers import Arguments, run
from roofline_mcp.proof.prove import Proof
from roofline_mcp.proof.readers import Pair
from tests.models.builders import PAST_THINKING, model_folder, template
from tests.support.stand_in import stand_in
from tests.support.toy_engine import toy_sglang

pytestmark = pytest.mark.anyio


@pytest.fixture(autouse=True)
def running(monkeypatch):
    """The process table: empty, whatever runs on this machine."""
    processes = []
    monkeypatch.setattr(release, "find_engines", lambda: processes)
    return processes


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    return toy_sglang(tmp_path_factory.mktemp("env"))


def process(engine, python=None, version=None):
    return EngineProcess(1, EngineCommand(engine, version=version), None, 0, python)


def with_backend(caller, url, **settings):
    return replace(caller, config=Config(backends={"coder": Backend("coder", url, **settings)}))


async def recommend(caller, model=MODEL_FOLDER, **arguments):
    return await run(Arguments(model=str(model), **arguments), caller)


async def test_with_nothing_else_to_go_on_the_answer_is_for_the_newest_vllm(caller):
    result = await recommend(caller)
    assert result.flags == ["--enable-auto-tool-choice", "--tool-call-parser", "hermes"]
    assert (result.engine, result.reasoning_parser, result.proof, result.exit_code()) == ("vllm", None, None, 0)
    assert "tool parser `qwen3_json`" in result.alternatives
    assert "`prove`" in result.next_step


@pytest.mark.parametrize(("version", "parser"), [("0.4.10", "qwen25"), ("lmsysorg/sglang:v0.5.9-cu130", "qwen")])
async def test_a_release_gets_its_own_spelling(caller, version, parser):
    assert (await recommend(caller, engine="sglang", engine_version=version)).tool_parser == parser


async def test_a_release_that_lacks_the_parser_is_told_where_to_upgrade(caller):
    result = await recommend(caller, "Kimi-K2-Instruct", engine="vllm", engine_version="0.9.2")
    assert result.tool_parser is None
    assert "upgrade to vLLM 0.10.0" in result.needs[0]
    assert result.next_step == "Do what `needs` says, then call run_smoke."


@pytest.mark.parametrize("engine", ["ollama", "lmstudio", "tabbyapi", "llamacpp"])
async def test_no_sentence_is_said_twice(caller, tmp_path, engine):
    (tmp_path / "plain.jinja").write_text("{% for message in messages %}{{ message.content }}\n{% endfor %}")
    result = await recommend(caller, str(tmp_path / "plain.jinja"), engine=engine)
    sentences = " ".join([*result.needs, *result.warnings, result.next_step]).replace(". ", ".\n").splitlines()
    assert result.needs
    assert len(sentences) == len(set(sentences))


async def test_a_release_beyond_the_catalog_comes_with_a_warning(caller):
    assert "The catalog ends at" in (await recommend(caller, engine_version="3.0.0")).warnings[0]


async def test_the_running_engine_gives_the_defaults(caller, running):
    running.append(process("sglang", version="0.5.2"))
    result = await recommend(caller)
    assert (result.engine, result.engine_version, result.tool_parser) == ("sglang", "0.5.2", "qwen25")


async def test_an_installed_engines_own_names_beat_the_catalog(caller, tmp_path):
    result = await recommend(replace(caller, engine_python=toy_sglang(tmp_path / "env", "0.4.10+fork")))
    assert (result.engine, result.engine_version, result.tool_parser) == ("sglang", "0.4.10+fork", "qwen")


@pytest.mark.parametrize("given_by", ["option", "config", "process"])
async def test_a_proof_runs_in_the_operators_interpreter(caller, running, python, given_by):
    if given_by == "process":
        running.append(process("sglang", python))
    callers = {
        "option": replace(caller, engine_python=python),
        "config": with_backend(caller, "http://127.0.0.1:30000", engine_python=python),
    }
    result = await recommend(callers.get(given_by, caller), engine="sglang", prove=True)
    assert (result.tool_parser, result.confidence, result.proof.status) == ("qwen", "proven", "proven")
    assert result.alternatives == ["tool parser `hermes`"]
    assert len(json.dumps(result.model_dump())) < 8000


async def test_a_proof_does_not_settle_a_guess_that_the_model_thinks(caller, tmp_path, monkeypatch):
    async def all_pass(detection, chosen, release, server):
        return Proof("proven", "All passed.", chosen=Pair("hermes", "deepseek_r1"), on_own_template=True)

    monkeypatch.setattr(proving, "_prove", all_pass)
    for prefill, confidence in (("", "inferred"), ("<think>", "proven")):
        model = model_folder(tmp_path / confidence, template(thinking=PAST_THINKING, prefill=prefill))
        assert (await recommend(caller, model, prove=True)).confidence == confidence


async def test_a_proved_substitute_needs_no_other_release(caller, python, tmp_path):
    model, caller = model_folder(tmp_path, template(), "Trinity-Mini"), replace(caller, engine_python=python)
    unproved, proved = await recommend(caller, model), await recommend(caller, model, prove=True)
    assert "`trinity`" in unproved.needs[0]
    assert (proved.confidence, proved.needs, proved.warnings) == ("proven", [], unproved.needs)


def test_no_argument_names_an_interpreter():
    with pytest.raises(ValidationError):
        Arguments(model="m", engine_python="/bin/sh")


def model_that_writes(opening, closing, folder):
    text = (MODEL_FOLDER / "chat_template.jinja").read_text()
    (folder / "model.jinja").write_text(text.replace("</tool_call>", closing).replace("<tool_call>", opening))
    return folder / "model.jinja"


async def test_an_unseen_format_gets_the_installed_parser_that_reads_it(caller, python, tmp_path):
    model, caller = model_that_writes("<<act>>", "<<done>>", tmp_path), replace(caller, engine_python=python)
    unproved, proved = await recommend(caller, model), await recommend(caller, model, prove=True)
    assert (unproved.tool_parser, unproved.exit_code()) == (None, 2)
    assert unproved.next_step == "Set `prove` to try every parser that the engine has."
    assert (proved.flags, proved.confidence) == (["--tool-call-parser", "vendor_fork"], "proven")


async def test_a_format_that_no_installed_parser_reads_is_a_fault(caller, python, tmp_path):
    model = model_that_writes("<<do>>", "<<did>>", tmp_path)
    result = await recommend(replace(caller, engine_python=python), model, prove=True)
    assert (result.tool_parser, result.proof.status, result.exit_code()) == (None, "refuted", 1)


@pytest.mark.parametrize(
    ("engine", "reason"),
    [("vllm", "--engine-version 0.35.0 --install-parsers"), ("llamacpp", "no parsers that run apart")],
)
async def test_where_there_is_no_proof_the_answer_stands_and_says_why(caller, engine, reason):
    result = await recommend(caller, engine=engine, engine_version="0.35.0", prove=True)
    assert (result.proof.status, result.exit_code()) == ("not_run", 0)
    assert reason in result.proof.summary
    assert result.flags


@pytest.mark.parametrize(
    ("engine", "version", "reason"),
    [("sglang", "0.5.20", "has SGLang 1.0.1, which is not the release"), ("vllm", None, "has no vLLM")],
)
async def test_an_interpreter_with_another_release_proves_nothing(caller, python, engine, version, reason):
    caller = replace(caller, engine_python=python)
    result = await recommend(caller, engine=engine, engine_version=version, prove=True)
    assert (result.proof.status, result.confidence) == ("not_run", "inferred")
    assert reason in result.proof.summary


async def test_a_server_gives_its_model_engine_and_version(caller):
    with stand_in("qwen3_coder") as server:
        result = await recommend(caller, server.url)
    assert (result.engine, result.engine_version, result.tool_parser) == ("vllm", "0.35.0", "hermes")


async def test_a_backend_that_is_down_is_known_by_its_launch_file(caller, tmp_path):
    with stand_in("hermes") as stopped:
        pass
    (tmp_path / "run.sh").write_text("docker run lmsysorg/sglang:v0.5.2 python3 -m sglang.launch_server --model m\n")
    result = await recommend(with_backend(caller, stopped.url, launch_file=tmp_path / "run.sh"), backend="coder")
    assert (result.engine, result.engine_version, result.tool_parser) == ("sglang", "0.5.2", "qwen25")


async def test_an_unknown_backend_is_refused(caller):
    with pytest.raises(BadInput, match="backend"):
        await recommend(caller, backend="coder")
