"""mlx-lm's real server, templates, parsers and loading of models, with a real tokenizer and scripted replies."""

import itertools
import json
import re
import shlex
import shutil
import subprocess
from types import SimpleNamespace

import anyio
import pytest

from roofline_mcp.catalog.engines import known_engine
from roofline_mcp.catalog.registry import described_names
from roofline_mcp.models.detection import ChatTemplate, Metadata
from roofline_mcp.models.picked import picked_parsers
from roofline_mcp.models.samples import format_samples
from roofline_mcp.templates.chats import write_chat
from roofline_mcp.templates.route import Route
from tests.real.engines import programs
from tests.real.engines.agent import HEALTHY, agent_beside, call, diagnose, failed_checks, outcome, shown, smoke
from tests.real.engines.install import INSIDE
from tests.real.engines.model import DROP_TOOL_RESULTS, chat_template, mlx_model
from tests.real.engines.process import client_of
from tests.real.engines.test_intake import PLAIN, SCRIPTS, modelled
from tests.restart.rig import Rig
from tests.support.stdio import StdioServer, ToolRefused

pytestmark = pytest.mark.xdist_group("mlx-lm")

OTHER = "somebody/another-model"
# The same prompts, from a source in which mlx-lm does not find the words that it looks for.
HIDES_THE_FORMAT = ("tool_call.name", "tool_call['name']")
WEATHER = {
    "messages": [{"role": "user", "content": "What is the weather in Paris?"}],
    "tools": [{"type": "function", "function": {"name": "get_weather", "parameters": {"type": "object"}}}],
    "max_tokens": 40,
}
ONE_CHECK = {"only": "one_call"}


def hub_with(folder, *repositories):
    for repository in repositories:
        cached = folder / f"models--{repository.replace('/', '--')}"
        shutil.copytree(mlx_model(), cached / "snapshots" / ("0" * 40))
        (cached / "refs").mkdir()
        (cached / "refs" / "main").write_text("0" * 40)
    return str(folder)


def own_copy(folder, *, edit=("", ""), **settings):
    model = shutil.copytree(mlx_model(), folder / mlx_model().name)
    (model / "chat_template.jinja").write_text(chat_template().replace(*edit))
    config = model / "tokenizer_config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | settings, indent=2))
    return model


def loaded(server):
    return re.findall(r"The tests see it load (.*)", server.log.read_text())


@pytest.fixture(scope="module")
def mlx_lm(lab, tmp_path_factory):
    """Healthy. It is started with a relative path, and lists another model before its own."""
    hub = hub_with(tmp_path_factory.mktemp("hub"), OTHER)
    model = own_copy(lab.folder / "models").relative_to(lab.folder)
    with lab.start(lab.mlx_lm_command("--model", str(model), HF_HUB_CACHE=hub)) as server:
        yield server


def test_healthy_and_found_in_the_process_table(mlx_lm):
    with agent_beside(mlx_lm) as agent:
        result = shown(agent.call("diagnose_backend"))
        advice = agent.call("recommend_parsers", model=mlx_lm.url)
    assert outcome(result) == HEALTHY
    told = SimpleNamespace(**result["backend"])
    assert (told.engine, told.engine_version, told.model) == ("mlx-lm", programs.MLX_LM_VERSION, "default_model")
    assert (told.call_format, told.tool_parser_in_use) == ("hermes", "json_tools")
    assert "no parser needs setting" in advice["why"]
    assert advice["flags"] == ["--max-tokens", "8192"]


def test_nothing_makes_it_load_another_model(mlx_lm):
    pasted = json.dumps({"model": OTHER, **WEATHER})
    with agent_beside() as agent:
        assert agent.call("run_smoke", url=mlx_lm.url, **ONE_CHECK)["verdict"] == "pass"
        replayed = agent.call("explain_failure", evidence=pasted, model=OTHER, url=mlx_lm.url)
        with pytest.raises(ToolRefused, match="would unload its model"):
            agent.call("run_smoke", url=mlx_lm.url, model="gpt-4o")
        settings = {
            client: json.dumps(agent.call("render_client_config", url=mlx_lm.url, client=client))
            for client in ("opencode", "claude-code", "codex")
        }
    assert any(line.startswith("Replayed") for line in replayed["checked"])
    assert all("default_model" in text and OTHER not in text for text in settings.values())
    assert [client for client, text in settings.items() if "litellm.yaml" in text] == ["claude-code", "codex"]
    with client_of(mlx_lm.url) as client:
        assert client.get("/v1/models").json()["data"][0]["id"] == OTHER
    assert len(loaded(mlx_lm)) == 1


def test_a_wrong_parser_is_mended_in_the_models_file_with_one_restart(lab, tmp_path):
    model = own_copy(tmp_path, tool_parser_type="qwen3_coder")
    command = lab.mlx_lm_command("--model", str(model))
    with Rig(tmp_path) as rig:
        rig.url = command.url
        rig.configure(rig.write("profiles/llm.env", f'CMD="{shlex.join(command.argv)}"\n'), manager="process")
        rig.spawn(command.argv, env=command.environ, stderr=subprocess.DEVNULL)
        rig.wait_until_up()
        options = ("--config", rig.config_file, "--allow-path", tmp_path)
        with StdioServer(*options, answer=lambda _: {"action": "accept", "content": {"approve": True}}) as agent:
            broken = shown(agent.call("diagnose_backend"))
            assert outcome(broken) == ("fail", "tool_parser_wrong")
            assert [finding["layer"] for finding in broken["findings"] if finding["confidence"] != "low"] == ["launch"]
            result = shown(agent.call("restart_backend", plan_id=broken["plan_id"]))
    assert (result["status"], result["verdict"]) == ("verified", "pass")
    assert json.loads((model / "tokenizer_config.json").read_text())["tool_parser_type"] == "json_tools"


def test_a_template_that_gives_it_no_parser_gets_a_diff_that_mends_it(lab, tmp_path):
    flags = ("--model", str(own_copy(tmp_path, edit=HIDES_THE_FORMAT)))
    with lab.mlx_lm(*flags) as server, agent_beside(server, cwd=tmp_path) as agent:
        broken = shown(agent.call("diagnose_backend"))
    assert (*outcome(broken), broken["flags"]) == ("fail", "tool_parser_missing", [])
    subprocess.run(["patch", "-p1"], input=broken["diff"], text=True, cwd=tmp_path, check=True)
    with lab.mlx_lm(*flags) as server:
        assert outcome(smoke(server, **ONE_CHECK)) == HEALTHY


def test_our_model_of_its_intake_gives_its_prompts(mlx_lm):
    """No route shows a prompt, so the template raises it as its error."""
    raising = {"chat_template": f"{{% set prompt %}}{PLAIN}{{% endset %}}{{{{ raise_exception(prompt) }}}}"}
    chats = [write_chat(script).request for script in SCRIPTS]
    with client_of(mlx_lm.url) as client:
        replies = [client.post("/v1/chat/completions", json=chat | {"chat_template_kwargs": raising}) for chat in chats]
    for ours, reply in zip(modelled(Route("mlx-lm"), PLAIN, chats), replies, strict=True):
        assert ours.splitlines() == reply.json()["error"].splitlines()


def test_its_own_code_picks_and_reads_as_the_catalog_says():
    parsers = known_engine("mlx-lm").parsers
    # Each sign alone, in part, and beside each other one, which shows their order.
    signs = [(pick.if_text[:most], pick.if_tokens[:most]) for pick in parsers.picks["tool"] for most in (1, None)]
    models = [(" ".join((*a[0], *b[0])), (*a[1], *b[1])) for a, b in itertools.combinations_with_replacement(signs, 2)]
    replies = [
        (name, sample)
        for call_format, readers in parsers.tool.items()
        for sample in [next(each for each in anyio.run(format_samples, call_format).samples if each.calls)]
        for name in readers.all
    ]
    asked = {"models": models, "replies": [(name, sample.text, sample.tools) for name, sample in replies]}
    script = [programs.mlx_lm_python(), INSIDE / "mlx_lm_parsers.py"]
    theirs = json.loads(subprocess.run(script, input=json.dumps(asked).encode(), stdout=subprocess.PIPE).stdout)
    ours = (Metadata("file", ("m",), ChatTemplate(text), special_tokens=tokens) for text, tokens in models)
    assert theirs["picked"] == [picked_parsers(found)["mlx-lm"].name for found in ours]
    assert theirs["calls"] == [[[call.name, *call.arguments] for call in sample.calls] for _, sample in replies]
    assert set(theirs["names"]) == described_names("mlx-lm", "tool")


@pytest.mark.slow
def test_at_full_depth_only_a_quoted_marker_fails_and_no_tool_choice(mlx_lm):
    result = smoke(mlx_lm, depth="full")
    assert (failed_checks(result), outcome(result)[1]) == ({"marker_in_prose"}, "engine_parser_bug")


@pytest.mark.slow
def test_a_model_of_the_cache_is_tested_only_where_it_is_known_to_be_the_launchs(lab, tmp_path):
    own = "us/our-model"
    with lab.start(lab.mlx_lm_command("--model", own, HF_HUB_CACHE=hub_with(tmp_path, OTHER, own))) as server:
        with pytest.raises(ToolRefused, match="does not say which model"):
            smoke(server, remote=True)
        pasted = json.dumps({"model": OTHER, **WEATHER})
        assert "Nothing was sent" in call("explain_failure", server, remote=True, evidence=pasted)["checked"][-1]
        assert outcome(smoke(server, **ONE_CHECK)) == HEALTHY
        assert outcome(smoke(server, remote=True, model="default_model", **ONE_CHECK)) == HEALTHY
        assert loaded(server) == [own]
        smoke(server, model=OTHER, **ONE_CHECK)
        assert loaded(server) == [own, OTHER]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("template", "cause"),
    [
        (lambda: "chat_template.jinja", "template_lacks_tools"),
        (lambda: chat_template().replace(*DROP_TOOL_RESULTS), "history_misrendered"),
        (
            lambda: "{% if messages[-1].role == 'tool' %}{{ raise_exception('No.') }}{% endif %}" + chat_template(),
            "template_rejects_history",
        ),
    ],
    ids=["a-path-for-the-text", "drops-results", "raises-with-404"],
)
def test_a_fault_in_the_template_that_the_launch_gives(lab, template, cause):
    with lab.mlx_lm("--chat-template", template()) as server:
        assert outcome(diagnose(server)) == ("fail", cause)
