"""mlx-lm, on its recorded answers: how it is known, which model is named to it, and what it shows of its output."""

import functools
import json
from dataclasses import replace

import httpx
import pytest

from roofline_mcp.catalog.clients import known_client
from roofline_mcp.checks.issues import Blame
from roofline_mcp.checks.reply import reply_issues
from roofline_mcp.clients.tapped import Tapped, start_through_tap
from roofline_mcp.engines import mlx_lm
from roofline_mcp.engines.arguments import read_command
from roofline_mcp.engines.identify import identify
from roofline_mcp.engines.processes import EngineProcess
from roofline_mcp.engines.vocabulary_spelling import text_of_tokens
from roofline_mcp.errors import BadInput, RooflineError, Unreachable
from roofline_mcp.observations import Observation, Symptom
from roofline_mcp.operations.dispatch import call_tool
from roofline_mcp.policy import Endpoint
from roofline_mcp.recording.recording import Stack
from roofline_mcp.recording.turn import Turn
from roofline_mcp.wire.client import Http
from tests.support.captures import captured
from tests.support.explaining import explain, findings_for

pytestmark = pytest.mark.anyio

URL = "http://127.0.0.1:1"
FOLDER, CACHED, OTHER = "/models/granite", "us/ours", "somebody/theirs"
PARIS = '<tool_call>\n{"name": "get_weather", "arguments": {"city": "Paris"}}\n</tool_call>'


class Recorded(httpx.AsyncBaseTransport):
    """`hidden` are the paths that a proxy keeps from it. With `listed` as None it has no cache, and fails to list."""

    def __init__(self, listed, hidden=(), health="health", reply="call"):
        self.listed, self.hidden, self.named = listed, hidden, []
        self.pages = {"/health": health, "/v1/models/-": "filtered", "/v1/chat/completions": reply}

    async def handle_async_request(self, request):
        path = request.url.path
        if request.content:
            self.named.append(json.loads(request.content)["model"])
        if path in self.hidden:
            return httpx.Response(404, html="<h1>Not Found</h1>")
        page = captured(f"mlx-lm/healthy:{'models' if path == '/v1/models' else self.pages.get(path, 'root')}")
        body = page.body
        if path == "/v1/models":
            entry = page.json()["data"][0]
            body = b"" if self.listed is None else json.dumps({"data": [entry | {"id": id} for id in self.listed]})
        return httpx.Response(page.status, headers=page.headers, content=body)


@pytest.fixture
def launch(monkeypatch):
    """Has the process table show this command at the address."""

    def launch(command):
        process = command and EngineProcess(1, read_command(command.split()), URL, 0)
        monkeypatch.setattr(mlx_lm, "engine_at", lambda url: process)

    launch(None)
    return launch


async def identified(transport, model=None, wishes=()):
    async with Http(Endpoint(URL), transport) as http:
        return await identify(http, model, wishes)


@pytest.mark.parametrize(("listed", "hidden"), [([FOLDER], ()), ([FOLDER], ("/", "/health")), ([], ()), (None, ())])
async def test_it_is_known_without_a_request_for_a_model(launch, listed, hidden):
    server = Recorded(listed, hidden)
    assert ((await identified(server)).facts.engine, server.named) == ("mlx-lm", [])


@pytest.mark.parametrize(
    ("command", "listed", "asked", "wish", "sent"),
    [
        (None, [OTHER, FOLDER], None, OTHER, "default_model"),
        (None, [OTHER, FOLDER], FOLDER, None, "default_model"),
        (None, [OTHER, FOLDER], OTHER, None, OTHER),
        (None, [OTHER], None, OTHER, None),
        (None, [OTHER], None, "default_model", "default_model"),
        (None, [], "default_model", None, "default_model"),
        (f"mlx_lm.server --model {CACHED}", [OTHER, CACHED], None, OTHER, "default_model"),
        (f"mlx_lm.server --model {CACHED}", None, CACHED, None, "default_model"),
        ("mlx_lm.server", [OTHER], None, "default_model", None),
        ("mlx_lm.server", [OTHER, CACHED], None, CACHED, CACHED),
        ("mlx_lm.server", [], FOLDER, None, FOLDER),
    ],
)
async def test_only_a_name_that_loads_nothing_by_accident_is_chosen(launch, command, listed, asked, wish, sent):
    launch(command)
    assert (await identified(Recorded(listed), asked, [wish])).facts.model == sent


@pytest.mark.parametrize(
    ("command", "asked"),
    [(None, "gpt-4o"), (None, OTHER.upper()), (None, "/models"), ("mlx_lm.server", "default_model")],
)
async def test_a_name_that_would_only_unload_its_model_is_refused(launch, command, asked):
    launch(command)
    with pytest.raises(BadInput, match=f"would unload its model.*{OTHER}"):
        await identified(Recorded([OTHER]), asked)


@pytest.mark.parametrize("hidden", [(), ("/", "/health", "/v1/models/-")], ids=["known", "behind-a-proxy"])
@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("run_smoke", {}),
        ("diagnose_backend", {}),
        ("render_client_config", {"client": "opencode"}),
        ("explain_failure", {"evidence": json.dumps(captured("mlx-lm/healthy:call").request | {"model": OTHER})}),
    ],
)
async def test_no_tool_sends_a_model_that_is_only_in_the_cache(launch, caller, tool, arguments, hidden):
    server = Recorded([OTHER], hidden)
    caller = replace(caller, connect=functools.partial(Http, transport=server))
    try:
        said = str((await call_tool(tool, {"url": URL, **arguments}, caller)).fields)
    except RooflineError as error:
        said = str(error)
    assert ("does not say which model it has loaded" in said, server.named) == (True, [])


@pytest.mark.parametrize("client", ["opencode", "qwen-code", "pi", "openclaw"])
async def test_the_tap_makes_up_no_name_for_a_client_that_has_none(launch, tmp_path, client):
    known = known_client(client)

    async def start(listed):
        facts = (await identified(Recorded(listed))).facts
        return start_through_tap([known.command], known, Tapped("http://127.0.0.1:2", URL, tmp_path, facts))

    started = await start([OTHER, FOLDER])
    written = [path.read_text() for path in tmp_path.rglob("*") if path.is_file()]
    assert "default_model" in str([started.env, started.words, written])
    with pytest.raises(BadInput, match="does not say which model"):
        await start([OTHER])


async def test_a_client_of_another_api_is_sent_through_a_proxy_and_not_to_an_upgrade(launch, caller):
    caller = replace(caller, connect=functools.partial(Http, transport=Recorded([FOLDER])))
    result = (await call_tool("render_client_config", {"url": URL, "client": "codex"}, caller)).fields
    assert "/default_model" in result["files"][-1]["content"]
    assert "mlx-lm has no /v1/responses" in result["warnings"][0]
    [first, *_] = explain("POST /v1/messages gives 404 Not Found", engine="mlx-lm", client="claude-code")
    assert (first.cause, "LiteLLM" in first.fix, "pgrade" in first.fix) == ("api_unsupported", True, False)


async def test_a_server_whose_model_did_not_load_is_not_tested(launch):
    with pytest.raises(Unreachable, match="could not load its model"):
        await identified(Recorded([FOLDER], health="dead"))


async def test_its_logprobs_give_the_raw_output_only_where_the_likeliest_token_was_drawn(launch):
    exchange, server = captured("mlx-lm/healthy:unread"), await identified(Recorded([FOLDER]))
    assert await server.raw_output(exchange) == PARIS
    assert server.with_release_in([exchange]).facts.version == "0.32.2"
    assert await server.raw_output(replace(exchange, request={"temperature": 0.7})) is None
    for flags, raw in ((None, None), ("", PARIS), ("--temp 0.0", PARIS), ("--temp 0.6", None)):
        launch(flags if flags is None else f"mlx_lm.server --model {FOLDER} {flags}")
        assert await (await identified(Recorded([FOLDER]))).raw_output(replace(exchange, request={})) == raw


@pytest.mark.parametrize(
    ("tokens", "text"),
    [
        (["<tool_call>", "Ċ", "M", "Ã¼", "Ġå", "ĮĹ"], "<tool_call>\nMü 北"),
        (["<｜tool▁sep｜>", "Ġa"], "<｜tool▁sep｜> a"),
        (["M", "ü", "▁a", "<0x0A>", "<0xE5>", "<0x8C>", "<0x97>"], "Mü a\n北"),
        (["M", "ü"], "Mü"),
        (["Ġ", "å"], " \ufffd"),
    ],
)
def test_tokens_are_read_in_either_kind_of_vocabulary(tokens, text):
    assert text_of_tokens(tokens) == text


@pytest.mark.parametrize(
    "program",
    ["mlx_lm.server", "python /venv/bin/mlx_lm.server", "python -m mlx_lm.server", "uv run python -m mlx_lm server"],
)
def test_each_way_to_start_it_is_read(program):
    assert read_command(program.split()).engine == "mlx-lm"
    command = read_command(f"{program} --model=m --port 9".split())
    assert (command.model, command.port) == ("m", 9)


@pytest.mark.parametrize("command", ["mlx_lm.generate --model m", "mlx_lm chat --model m", "mlx_vlm.server --model m"])
def test_its_other_programs_are_no_server(command):
    assert read_command(command.split()) is None


@pytest.mark.parametrize(
    ("evidence", "cause"),
    [
        ("WARNING - Received tools but model does not support tool calling. If you", "tool_parser_missing"),
        ("generation thread died: No module named 'mlx_lm.tool_parsers.hermes'", "parser_name_unknown"),
    ],
)
def test_its_messages_lead_to_the_key_of_the_models_file(evidence, cause):
    [first, *_] = explain(evidence, engine="mlx-lm", model="Qwen3-Coder-30B-A3B-Instruct")
    assert (first.cause, first.flags) == (cause, [])
    assert "`tool_parser_type`" in first.fix


def test_the_404_of_a_template_that_raises_is_no_missing_route():
    def symptoms(exchange):
        return [issue.symptom for issue in reply_issues(Turn.of("replay", exchange))]

    raised = captured("mlx-lm/healthy:raises")
    assert symptoms(raised) == [Symptom.SERVER_ERROR]
    assert symptoms(replace(raised, body=b'{"error": "Unexpected endpoint"}')) == [Symptom.ROUTE_MISSING]


def test_a_call_that_the_model_miswrote_is_not_held_against_the_server_for_its_finish_reason():
    turn = Turn.of("replay", captured("mlx-lm/healthy:unread"))
    turn.raw_output = PARIS.replace('"Paris"', "Paris")
    assert [(issue.symptom, issue.blame) for issue in reply_issues(turn)] == [(Symptom.CALL_SWALLOWED, Blame.MODEL)]


def test_a_path_in_place_of_the_templates_text_is_named_as_the_cause():
    stack = Stack(engine="mlx-lm", command=read_command(["mlx_lm.server", "--chat-template", "own.jinja"]))
    [first, *_] = findings_for([Observation(Symptom.RESULT_IGNORED, "The answer lacks it.")], stack)
    assert (first.cause, first.fix.startswith("Take `--chat-template` out")) == ("template_lacks_tools", True)
