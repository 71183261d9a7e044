"""Dynamo's real front end, templates, parsers and workers' flags, with a real tokenizer and scripted replies."""

import contextlib
import json
import shlex
import subprocess
from types import SimpleNamespace

import anyio
import pytest

from roofline_mcp.catalog.engines import known_engine
from roofline_mcp.catalog.registry import registry_for
from roofline_mcp.models.samples import format_samples
from roofline_mcp.templates.chats import write_chat
from roofline_mcp.templates.route import Route
from roofline_mcp.vocabulary import KINDS
from tests.real.engines import programs
from tests.real.engines.agent import HEALTHY, agent_beside, diagnose, failed_checks, outcome, shown, smoke
from tests.real.engines.install import INSIDE
from tests.real.engines.model import DROP_TOOL_RESULTS, edited_template
from tests.real.engines.process import Command, client_of
from tests.real.engines.test_intake import PLAIN, ROUTES, SCRIPTS, STRICT, modelled, request_on, template_file
from tests.restart.rig import Rig, eventually
from tests.support.stdio import StdioServer, ToolRefused

RIGHT, WRONG = (("--dyn-tool-call-parser", name) for name in ("hermes", "qwen3_coder"))
ONE_CHECK = {"only": "one_call"}
PARSERS = known_engine("dynamo").parsers
# It downloads a vocabulary of its own for these.
NEEDS_A_DOWNLOAD = "harmony"


@pytest.fixture(scope="module")
def front_end(lab):
    with lab.dynamo_front_end("--enable-anthropic-api") as server:
        yield server


@pytest.fixture
def worker(lab, front_end, request):
    """Starts a worker whose model is named after the test. The front end may still list those of earlier tests."""

    def start(*flags, **options):
        name = f"model-{abs(hash((request.node.name, flags)))}"
        command = lab.dynamo_worker_command(front_end, *flags, name=name, **options)
        return SimpleNamespace(name=name, process=started.enter_context(lab.start(command)))

    with contextlib.ExitStack() as started:
        yield start


def test_healthy_and_found_in_the_process_table(front_end, worker):
    worker(*WRONG)
    ours = worker(*RIGHT)
    with agent_beside(front_end, ours.process) as agent:
        result = shown(agent.call("diagnose_backend"))
        advice = agent.call("recommend_parsers", model=front_end.url)
    assert outcome(result) == HEALTHY
    told = SimpleNamespace(**result["backend"])
    assert (told.engine, told.engine_version, told.model) == ("dynamo", programs.DYNAMO_VERSION, ours.name)
    assert (told.call_format, told.tool_parser_in_use, told.context_tokens) == ("hermes", "hermes", 32768)
    assert advice["flags"] == list(RIGHT)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [((), "tool_parser_missing"), pytest.param(WRONG, "tool_parser_wrong", marks=pytest.mark.slow)],
    ids=["none", "wrong"],
)
def test_a_parser_fault_is_named_from_another_machine(front_end, worker, flags, cause):
    """The model's name says nothing, so its format comes from the prompts. The wrong parser leaves an empty reply."""
    result = diagnose(front_end, remote=True, model=worker(*flags).name)
    assert (*outcome(result), result["flags"]) == ("fail", cause, list(RIGHT))


@pytest.mark.slow
def test_another_workers_model_is_not_judged_by_the_flags_of_ours(front_end, worker):
    theirs, ours = worker(), worker(*RIGHT)
    with agent_beside(front_end, ours.process) as agent:
        result = shown(agent.call("diagnose_backend", model=theirs.name))
    assert (*outcome(result), result["backend"].get("tool_parser_in_use")) == ("fail", "tool_parser_missing", None)
    assert not result.get("diff")


def test_after_a_rolling_restart_the_front_end_is_named_for_its_old_parser(lab, front_end):
    def worker_with(*flags):
        return lab.start(lab.dynamo_worker_command(front_end, *flags, name="rolled"))

    with contextlib.ExitStack() as old, client_of(front_end.url) as client:
        old.enter_context(worker_with(*WRONG))
        with worker_with(*RIGHT) as new:
            eventually(lambda: client.get("/health").text.count('"namespace":"rolled"') == 2)
            old.close()
            with agent_beside(front_end, new) as agent:
                result = shown(agent.call("diagnose_backend"))
    assert (*outcome(result), result["flags"]) == ("fail", "tool_parser_wrong", [])
    assert result["findings"][0]["fix"].startswith("Restart Dynamo's front end")


def test_a_wrong_parser_is_mended_with_one_restart_of_the_worker(lab, tmp_path):
    with lab.dynamo_front_end() as front_end, Rig(tmp_path) as rig:
        with agent_beside() as agent, pytest.raises(ToolRefused, match="has no worker"):
            agent.call("render_client_config", url=front_end.url, client="codex")
        # The rig ends the restarted worker only if its command names the rig's folder.
        command = lab.dynamo_worker_command(front_end, *WRONG, "--dump-config-to", str(tmp_path / "config.json"))
        rig.url = front_end.url
        rig.configure(rig.write("profiles/llm.env", f'CMD="{shlex.join(command.argv)}"\n'), manager="process")
        rig.spawn(command.argv, env=command.environ, stderr=subprocess.DEVNULL)
        with client_of(front_end.url) as client:
            eventually(lambda: client.get(command.ready_path).is_success)
        options = ("--config", rig.config_file, "--allow-path", tmp_path)
        with StdioServer(*options, answer=lambda _: {"action": "accept", "content": {"approve": True}}) as agent:
            broken = shown(agent.call("diagnose_backend"))
            assert outcome(broken) == ("fail", "tool_parser_wrong")
            result = shown(agent.call("restart_backend", plan_id=broken["plan_id"]))
            claude_code = agent.call("render_client_config", client="claude-code")
    assert (result["status"], result["verdict"]) == ("verified", "pass")
    assert any("--enable-anthropic-api" in warning for warning in claude_code["warnings"])


@pytest.mark.parametrize(
    ("client", "failing"),
    # Codex's own default is a hosted search tool, which our settings for it turn off.
    [("claude-code", set()), pytest.param("codex", {"codex/namespace"}, marks=pytest.mark.slow)],
)
def test_a_clients_own_route_needs_no_proxy(front_end, worker, client, failing):
    model = worker(*RIGHT, "--max-model-len", "131072").name
    with agent_beside() as agent:
        settings = agent.call("render_client_config", url=front_end.url, model=model, client=client)
    assert "litellm" not in json.dumps(settings)
    result = smoke(front_end, model=model, client=client)
    assert (failed_checks(result), result["verdict"]) == (failing, "fail" if failing else "pass")
    assert all('web_search = "disabled"' in finding["fix"] for finding in result["findings"])


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        pytest.param(DROP_TOOL_RESULTS, "history_misrendered", marks=pytest.mark.slow),
        (("elif message.role == 'tool'", "elif raise_exception('No.')"), "template_rejects_history"),
    ],
    ids=["drops-results", "raises-and-hides-why"],
)
def test_a_fault_in_the_template_that_the_worker_gives(front_end, worker, tmp_path, edit, cause):
    model = worker(*RIGHT, "--custom-jinja-template", edited_template(tmp_path, *edit)).name
    assert outcome(diagnose(front_end, remote=True, model=model)) == ("fail", cause)


@pytest.mark.parametrize("text", [PLAIN, STRICT], ids=["plain", "strict"])
def test_our_model_of_its_intake_gives_its_prompts(front_end, worker, tmp_path, text):
    prompts = []
    model = worker("--custom-jinja-template", template_file(tmp_path, text), answer=lambda x: prompts.append(x) or ".")
    with client_of(front_end.url) as client:
        for api, route in ROUTES.items():
            # Not modelled: its Jinja can loop over the null content that a call has on the other APIs.
            scripts = [each for each in SCRIPTS if text is PLAIN or ("null" if api == "chat" else "call") not in each]
            chats = [write_chat(script).request for script in scripts]
            for chat in chats:
                client.post(route, json=request_on(api, chat) | {"model": model.name}).raise_for_status()
            assert modelled(Route("dynamo", programs.DYNAMO_VERSION, api), text, chats) == prompts, api
            prompts.clear()


def test_it_has_the_parsers_of_the_catalog_and_they_read_what_that_says(lab):
    argv = (str(programs.dynamo_python()), str(INSIDE / "dynamo_parsers.py"), *PARSERS.paired)
    names = {f"{kind}/{name}" for kind in KINDS for name in registry_for("dynamo").names(kind)}
    models = names | {f"both/{name}" for name in PARSERS.paired}
    with (
        lab.dynamo_front_end() as server,
        lab.start(Command(argv, server.command.environ, server.command.port)),
        client_of(server.url) as client,
    ):
        eventually(lambda: {entry["id"] for entry in client.get("/v1/models").json()["data"]} == models)
        misread = [
            (model, markup, message)
            for kind in KINDS
            for markup, model, sample in cases(kind)
            if not is_read(kind, sample, message := reply_of(client, model, sample))
        ]
    assert not misread, "\n".join(map(str, misread))


def cases(kind):
    for markup, readers in PARSERS.by_markup(kind).items():
        if markup == NEEDS_A_DOWNLOAD:
            continue
        samples = anyio.run(format_samples, *((markup,) if kind == "tool" else (None, markup))).samples
        sample = next(each for each in samples if (each.calls if kind == "tool" else each.thinking))
        for name in readers.all:
            yield markup, f"{'both' if name in PARSERS.paired else kind}/{name}", sample


def reply_of(client, model, sample):
    messages = [{"role": "user", "content": text} for text in (sample.text, sample.prompt[-60:])]
    # Some parsers look for thinking only when it is asked for.
    thinks = {"reasoning_effort": "high" if sample.thinking else "none"}
    request = {"model": model, "messages": messages, "tools": list(sample.tools), **thinks}
    return client.post(ROUTES["chat"], json=request).json()["choices"][0]["message"]


def is_read(kind, sample, message):
    if kind == "reasoning":
        thinking, answer = ((message.get(key) or "").strip() for key in ("reasoning_content", "content"))
        return (thinking, answer) == (sample.thinking, sample.answer)
    called = (call["function"] for call in message.get("tool_calls", ()))
    calls = [(function["name"], *json.loads(function["arguments"])) for function in called]
    return calls == [(call.name, *call.arguments) for call in sample.calls]


@pytest.mark.slow
def test_at_full_depth(front_end, worker):
    assert failed_checks(smoke(front_end, model=worker(*RIGHT).name, depth="full")) == set()
