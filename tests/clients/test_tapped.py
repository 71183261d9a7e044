"""What a client is started with under the tap. tests/real/clients shows that the clients obey it."""

import json
import re
from pathlib import Path

import pytest

from roofline_mcp.catalog.clients import known_client
from roofline_mcp.clients.tapped import KEY_VARIABLE, PROVIDER, Tapped, client_in, start_through_tap
from roofline_mcp.engines.server import ServerFacts

TAP, SERVER, ELSEWHERE = "http://127.0.0.1:8001", "http://127.0.0.1:8000", "https://api.example.com"
FACTS = ServerFacts(model="coder", served_models=("coder",), context_tokens=40_000)
PROVIDERS = {
    "paid": {"baseUrl": f"{ELSEWHERE}/v1", "apiKey": "secret", "models": [{"id": "large"}]},
    "lab": {"baseUrl": f"{SERVER}/v1", "models": [{"id": "old"}, {"id": "coder"}]},
    "lab-messages": {"baseUrl": SERVER, "api": "anthropic-messages"},
}


@pytest.fixture
def start(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    (scratch := tmp_path / "scratch").mkdir()

    def started(command, files, client=None):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content))
        known = known_client(client) if client else client_in(command)
        return start_through_tap(command, known, Tapped(TAP, SERVER, scratch, FACTS, "key"))

    return started


def registered(extension):
    calls = re.findall(r"registerProvider\((.*)\);", Path(extension).read_text())
    return dict(json.loads(f"[{call}]") for call in calls)


def test_pi_moves_only_the_providers_of_this_server_and_takes_its_served_model(start):
    files = {".pi/agent/models.json": {"providers": PROVIDERS}, ".pi/settings.json": {"defaultProvider": "openai"}}
    started = start(["pi", "-p", "Hi"], files)
    assert registered(started.words[2]) == {"lab": {"baseUrl": f"{TAP}/v1"}, "lab-messages": {"baseUrl": TAP}}
    assert started.words[3:] == ["--provider", "lab", "--model", "coder", "-p", "Hi"]
    assert KEY_VARIABLE not in started.env


@pytest.mark.parametrize("model", ["paid/large", "large", "large:high"])
def test_pi_keeps_the_model_that_is_typed(start, model):
    started = start(["pi", "--model", model], {".pi/agent/models.json": {"providers": PROVIDERS}})
    assert registered(started.words[2])["paid"] == {"baseUrl": f"{TAP}/v1"}
    assert started.words[3:] == ["--model", model]


@pytest.mark.parametrize("content", ["", "[1]", '{"providers": {"a": 1, "b": {"baseUrl": 2, "models": 3}}}'])
def test_pi_with_no_usable_provider_gets_one(start, content):
    started = start(["npx", "@earendil-works/pi-coding-agent@1"], {".pi/agent/models.json": content})
    [model] = registered(started.words[3])[PROVIDER]["models"]
    assert (model["id"], model["contextWindow"], started.env[KEY_VARIABLE]) == ("coder", 40_000, "key")


def test_a_subcommand_of_pi_stays_the_first_word(start):
    assert start(["pi", "mcp", "list"], {}).words == ["pi", "mcp", "list"]


def test_a_wrapper_of_pi_gets_a_copy_of_its_folder(start, tmp_path):
    own = {"theme": "dark", "extensions": ["mine.ts"]}
    started = start(["work"], {".pi/agent/settings.json": own, ".pi/agent/mcp.json": {}}, "pi")
    copy = Path(started.env["PI_CODING_AGENT_DIR"])
    settings = json.loads((copy / "settings.json").read_text())
    assert (settings["theme"], settings["extensions"][0], settings["defaultModel"]) == ("dark", "mine.ts", "coder")
    assert (copy / "sessions").resolve() == tmp_path / ".pi/agent/sessions"
    assert json.loads((tmp_path / ".pi/agent/settings.json").read_text()) == own
    assert not started.lacks_arguments


def test_openclaw_gets_a_config_that_includes_the_users_own(start, tmp_path):
    own = """{ // it's mine
        note: 'a "b" \\'c\\': // d', agents: {defaults: {model: {primary: "openai/gpt"}}},
        models: {$include: ['models.json', 'openclaw.json',]}, /* end */ }"""
    files = {".openclaw-lab/openclaw.json": own, ".openclaw-lab/models.json": {"providers": PROVIDERS}}
    started = start(["openclaw", "--profile", "lab", "gateway"], files)
    assert json.loads(Path(started.env["OPENCLAW_CONFIG_PATH"]).read_text()) == {
        "$include": str(tmp_path / ".openclaw-lab/openclaw.json"),
        "agents": {"defaults": {"model": {"primary": "lab/coder"}}},
        "models": {"providers": {"lab": {"baseUrl": f"{TAP}/v1"}, "lab-messages": {"baseUrl": TAP}}},
    }
    assert started.env["OPENCLAW_STATE_DIR"] == started.env["OPENCLAW_INCLUDE_ROOTS"] == str(tmp_path / ".openclaw-lab")


def test_a_config_on_openclaws_command_line_is_included_in_its_place(start, tmp_path):
    started = start(["openclaw", "agent", "exec", "--config=ci.json", "Hi"], {"ci.json": {}})
    assert started.words[3:] == ["--config", started.env["OPENCLAW_CONFIG_PATH"], "Hi"]
    config = json.loads(Path(started.words[4]).read_text())
    assert (config["$include"], list(config["models"]["providers"])) == (str(tmp_path / "ci.json"), [PROVIDER])
