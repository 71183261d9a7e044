import hashlib
from dataclasses import replace

import pytest

from roofline_mcp.backend.connection import connected
from roofline_mcp.backend.target import resolve_target
from roofline_mcp.operations.dispatch import call_tool
from tests.engines.replay import Replay, answer, edited
from tests.models.builders import template
from tests.support.captures import captured
from tests.support.explaining import evidence_in, explain

pytestmark = pytest.mark.anyio

BARE, WITH_TOOLS = "llamacpp-ollama/ollama-bare-import", "llamacpp-ollama/ollama-tools-template"
OLLAMA = [f"{BARE}:{case}" for case in ("root", "api_version", "api_tags", "v1_models", "api_ps", "show")]


def models(route, *entries):
    return answer(route, {"models": list(entries)})


async def test_a_bare_import_has_no_tools_and_no_context_until_it_is_loaded():
    facts = (await Replay(*OLLAMA).identify()).facts
    assert (facts.engine, facts.version, facts.quantization) == ("ollama", "0.24.0", "Q8_0")
    assert (facts.template_supports_tools, facts.context_tokens) == (False, None)
    assert "blobs/sha256-" in facts.model_source


async def test_a_template_with_tools_is_seen():
    assert (await Replay(*OLLAMA, f"{WITH_TOOLS}:show").identify()).facts.template_supports_tools is True


async def test_the_context_is_the_one_in_effect():
    loaded = captured("llamacpp-ollama/ollama-tiny-context:api_ps")
    name = loaded.json()["models"][0]["name"].removesuffix(":latest")
    shown = edited(f"{BARE}:show", parameters='stop   "x"\nnum_ctx                        8192')
    assert (await Replay(*OLLAMA, shown).identify(name)).facts.context_tokens == 8192
    assert (await Replay(*OLLAMA, shown, loaded).identify(name)).facts.context_tokens == 256


async def test_the_loaded_model_is_chosen():
    stored = models("/api/tags", {"name": "newest"}, {"name": "in-use"})
    assert (await Replay(*OLLAMA, stored, models("/api/ps", {"name": "in-use"})).identify()).facts.model == "in-use"


async def test_a_cloud_model_is_never_chosen_unasked():
    stored = models("/api/tags", {"name": "big:cloud", "remote_host": "https://cloud.example"}, {"name": "local"})
    assert (await Replay(*OLLAMA, stored).identify()).facts.model == "local"


async def test_an_embedding_model_is_never_chosen_unasked():
    server = await Replay(*OLLAMA, edited(f"{BARE}:show", capabilities=["embedding"])).identify()
    assert server.facts.model is None


async def test_it_is_recognised_with_no_models_at_all():
    empty = answer("/v1/models", {"object": "list", "data": None})
    facts = (await Replay(*OLLAMA, empty, models("/api/tags")).identify()).facts
    assert (facts.engine, facts.model) == ("ollama", None)


async def test_a_model_on_its_files_own_template_shows_it_and_is_asked_for_no_logprobs():
    jinja = "{% for message in messages %}{{ message.content }}{% endfor %}"
    on_jinja = await Replay(*OLLAMA, edited(f"{WITH_TOOLS}:show", template=jinja)).identify()
    on_go = await Replay(*OLLAMA, f"{WITH_TOOLS}:show").identify()
    assert (on_jinja.facts.chat_template, on_jinja.raw_output_fields(streamed=False)) == (jinja, {})
    assert (on_go.facts.chat_template, on_go.raw_output_fields(streamed=False)) == (None, {"logprobs": True})


async def test_a_jinja_template_that_it_runs_is_checked_and_repaired_as_one(caller):
    drops_results = template().replace("for m in messages", "for m in messages if m.role != 'tool'")
    replay = Replay(*OLLAMA, edited(f"{WITH_TOOLS}:show", template=drops_results))
    caller = replace(caller, connect=lambda endpoint: replay.http)
    result = (await call_tool("check_template", {"model": "http://127.0.0.1:9"}, caller)).fields
    assert (result["language"], result["flags"]) == ("jinja", [])
    assert ("results_dropped", True) in [(each["name"], each["repaired"]) for each in result["problems"]]
    assert "gguf-new-metadata" in result["next_step"]


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        ("Error: 500 Internal Server Error: llama-server process has terminated: exit status 2", "unrelated"),
        ('llama-server returned invalid tool call arguments for "write": unexpected end of JSON', "output_truncated"),
        ('Ollama: {"error": {"message": "invalid tool call arguments"}}', "client_mishandles_calls"),
    ],
)
def test_what_it_says_of_the_llama_server_inside_it_is_its_own_message(message, cause):
    finding = explain(message)[0]
    assert (finding.cause, "engine:ollama" in evidence_in(message).facts) == (cause, True)
    assert "llama-server" not in finding.fix


MANGLED = "\N{REPLACEMENT CHARACTER}"


@pytest.mark.parametrize(("token", "calls", "raw"), [("ok", [{}], "ok"), (MANGLED, [{}], None), (MANGLED, [], MANGLED)])
async def test_raw_output_that_its_logprobs_mangled_is_not_compared_with_a_call(token, calls, raw):
    logprobs = {"content": [{"token": token, "bytes": list(token.encode())}]}
    reply = answer("", {"choices": [{"message": {"tool_calls": calls}, "logprobs": logprobs}]})
    assert await (await Replay(*OLLAMA).identify()).raw_output(reply) == raw


async def test_the_prompt_is_rendered_on_the_native_route_with_arguments_as_an_object():
    replay = Replay(*OLLAMA, f"{WITH_TOOLS}:render_only")
    request = captured(f"{WITH_TOOLS}:roundtrip").request
    assert "<tools>" in await (await replay.identify()).rendered_prompt(request)
    [sent] = replay.sent_to("/api/chat")
    assert sent["_debug_render_only"] is True
    assert isinstance(sent["messages"][1]["tool_calls"][0]["function"]["arguments"], dict)
    assert sent["messages"][2]["content"] == request["messages"][2]["content"]


async def test_its_go_template_is_what_the_stack_keeps_a_hash_of(caller):
    async def template_hash(*answers):
        reaching = replace(caller, connect=lambda endpoint: Replay(*OLLAMA, *answers).http)
        async with connected(reaching, resolve_target(caller, "http://127.0.0.1:9")) as connection:
            return connection.stack.template_hash

    assert await template_hash() == hashlib.sha256(b"{{ .Prompt }}").hexdigest()
    assert await template_hash(f"{WITH_TOOLS}:show") not in (None, await template_hash())
