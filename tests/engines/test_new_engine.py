"""An engine is one file. This adds one to a copy of the package, and changes nothing else but the vocabulary."""

import json
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path
from types import SimpleNamespace

import pytest
from pydantic import ValidationError

import roofline_mcp
from roofline_mcp.catalog import engines
from roofline_mcp.catalog.location import RESOURCES
from roofline_mcp.demo.scripted_model import MODEL_FOLDER
from tests.support.harness import gateway
from tests.support.stand_in import serving
from tests.support.transports import Listener
from tests.support.twists import FAULTS

DESCRIPTION = """
title = "Teapot"
default_port = 4180
mentioned_as = 'teapot'
identity = { owned_by = "teapot", version_route = "/about" }
command = { start = ["teapot", "serve"], serving_programs = ["teapot"] }

[options]
model = { spellings = ["--leaves"] }
port = { spellings = ["--port"] }
tool_parser = { spellings = ["--strainer"] }
reasoning_parser = { file = "caddy.yml", key = ["brew", "steep"] }

[parsers]
chosen = "named"
how_to_set = "`--strainer TOOL`."
tool.hermes.names = ["fine"]
tool.mistral.names = ["coarse"]
reasoning.think.names = ["long"]

[fixes]
context_too_small = "Take a larger pot."

[[signature]]
says = ["the pot is running over"]
why = "The prompt does not fit."
weights = { context_too_small = 10 }
sources = ["This test"]
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Runs the command line of the copy."""
    folder = tmp_path_factory.mktemp("with-teapot")
    package = shutil.copytree(Path(roofline_mcp.__file__).parent, folder / "roofline_mcp")
    shutil.copytree(RESOURCES, package / "resources")
    (package / "resources" / "engines" / "teapot.toml").write_text(DESCRIPTION)
    vocabulary = package / "vocabulary.py"
    vocabulary.write_text(vocabulary.read_text().replace("Engine = Literal[", 'Engine = Literal["teapot", '))

    def run(*words):
        command = [sys.executable, "-m", "roofline_mcp", *map(str, words), "--json"]
        finished = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        assert finished.stdout, finished.stderr
        return json.loads(finished.stdout)

    return run


def test_it_is_identified_and_given_its_own_flags_for_a_fault(run):
    broken = gateway(FAULTS["call as text"].twist, shows="usage")
    own = {"/v1/models": {"data": [{"id": "some-model", "owned_by": "teapot"}]}, "/about": {"version": "4.1.8"}}
    teapot = SimpleNamespace(answer=lambda path, body: (200, own[path]) if path in own else broken.answer(path, body))
    with serving(Listener(teapot)) as server:
        result = run("doctor", server.url)
    assert (result["backend"]["engine"], result["backend"]["engine_version"]) == ("teapot", "4.1.8")
    assert result["findings"][0]["flags"] == ["--strainer", "fine"]


def test_its_command_is_read_and_edited(run):
    result = run("flags", "--command", f"nice teapot serve --leaves {MODEL_FOLDER} --strainer coarse")
    assert (result["current"]["engine"], result["current"]["tool_parser"]) == ("teapot", "coarse")
    assert result["command"] == f"nice teapot serve --leaves {MODEL_FOLDER} --strainer fine"


def test_a_model_gets_a_fresh_command_for_it(run):
    result = run("flags", MODEL_FOLDER, "--engine", "teapot")
    assert result["command"] == f"teapot serve --leaves {MODEL_FOLDER} --strainer fine"


def test_a_setting_that_lives_in_a_file_is_given_in_words_and_never_as_a_flag(run):
    words = "`--strainer fine`, and `brew.steep` set to `long` in caddy.yml"
    result = run("recommend", "Qwen3-8B", "--engine", "teapot")
    assert (result["flags"], words in result["summary"]) == (["--strainer", "fine"], True)
    result = run("flags", "--command", "teapot serve --leaves Qwen3-8B")
    assert (result["diff"], result["next_step"]) == ("", f"Start the engine with {words}.")


def test_its_messages_are_known_and_get_its_own_fix(run):
    first = run("explain", "teapot: the pot is running over")["findings"][0]
    assert (first["cause"], first["confidence"], first["fix"]) == ("context_too_small", "high", "Take a larger pot.")


@pytest.mark.parametrize("mistake", [{"identity": {"owner": "teapot"}}, {"default_port": "usual"}, {"colour": "blue"}])
def test_a_mistake_in_an_engines_file_stops_the_load(monkeypatch, mistake):
    monkeypatch.setattr(engines, "read_resource", lambda _: tomllib.loads(DESCRIPTION) | mistake)
    with pytest.raises(ValidationError, match=next(iter(mistake))):
        engines.known_engine.__wrapped__("vllm")
