"""Our model of what an engine does to a request gives the same prompt as the real program, on each API."""

import contextlib
import http.server
import json
import re
import threading
from dataclasses import replace

import anyio
import pytest

from roofline_mcp.catalog.engines import known_engine
from roofline_mcp.models.detection import ChatTemplate
from roofline_mcp.models.sandbox import RenderError, with_template
from roofline_mcp.templates.chats import write_chat
from roofline_mcp.templates.intake import Route, handling_for, intake_for
from roofline_mcp.wire.write import write_request
from tests.real.engines import programs
from tests.real.engines.lab import SGLANG_HEALTHY, VLLM_HEALTHY
from tests.real.engines.model import MODEL
from tests.real.engines.process import client_of

ROUTES = {"chat": "/v1/chat/completions", "messages": "/v1/messages", "responses": "/v1/responses"}
SCRIPTS = (
    "system user",
    "system+parts user+parts",
    "system system user",
    "developer developer+parts user user",
    "system user developer",
    "system user+parts system answer user system+parts",
    "system user call result system",
    "user call+null result+parts user",
    "user calls+text result result answer+parts user",
    "user answer+thought user call+thought result call+text+thought result",
    "user answer call result",
)
# It shows all that it is given. The field names are spelled out of the engines' sight.
SHOW = """
{%- for m in messages %}
{%- GUARD %}
{{- m.role }}:{{ m['con' ~ 'tent'] | tojson }}
{%- for key in ['name', 'tool_call_id', 'tool_calls', 'thinking', 'reasoning', 'reasoning' ~ '_content'] if key in m %}
{{- ' ' ~ key }}={{ m[key] | tojson }}
{%- endfor %};
{% endfor %}
{%- if tools %}{{ tools | tojson }}{% endif %}"""
PLAIN = SHOW.replace("{%- GUARD %}", "")
STRICT = SHOW.replace(
    "{%- GUARD %}",
    "{%- if m.role == 'system' and not loop.first %}{{ raise_exception('System first.') }}{% endif %}"
    "{%- if m.content is not string %}{% for part in m.content %}.{% endfor %}{% endif %}"
    "{%- if m.reasoning_content %}!{% endif %}",
)
DROPS_SYSTEM = SHOW.replace("{%- GUARD %}", "{%- if m.role == 'system' %}{% continue %}{% endif %}")
ONLY_PARTS = SHOW.replace("{%- GUARD %}", "{%- for part in m.content %}.{% endfor %}")
TEXT_ARGUMENTS = "{% for m in messages %}{{ m.content }}{% for c in m.tool_calls %}{{ '>' + c.function.arguments }}{% endfor %}{% endfor %}{{ tools | tojson if tools }}"  # noqa: E501
REFUSED = "refused"


def request_on(api, chat):
    """The conversation as a client sends it. Our probes' writer has no need for thinking, or for text beside a call."""
    body = write_request({"model": MODEL, "max_tokens": 1, **chat}, api)
    if api == "messages":
        turns = chat["messages"][1:] if "system" in body else chat["messages"]
        body["messages"] = list(map(messages_turn, turns, body["messages"]))
    if api == "responses":
        body["input"] = [item for turn in chat["messages"] for item in responses_items(turn)]
    return body


def messages_turn(turn, written):
    if turn["role"] != "assistant" or not {"tool_calls", "reasoning_content"} & turn.keys():
        return written | {"role": written["role"].replace("developer", "system")}
    thinking = turn.get("reasoning_content")
    blocks = [{"type": "thinking", "thinking": thinking, "signature": ""}] if thinking else []
    blocks += [{"type": "text", "text": turn["content"]}] if turn["content"] else []
    return {"role": "assistant", "content": blocks + (written["content"] if "tool_calls" in turn else [])}


def responses_items(turn):
    items = write_request({"messages": [turn]}, "responses")["input"]
    if turn["role"] != "assistant":
        return items
    items = items if "tool_calls" in turn else []
    if text := turn["content"]:
        text = text if isinstance(text, str) else [{**part, "type": "output_text", "annotations": []} for part in text]
        items.insert(0, {"type": "message", "role": "assistant", "content": text})
    if thinking := turn.get("reasoning_content"):
        content = [{"type": "reasoning_text", "text": thinking}]
        items.insert(0, {"type": "reasoning", "id": "rs_1", "summary": [], "content": content})
    return items


def modelled(route, text, chats):
    def work(render):
        intake = intake_for(route.api, handling_for(route, text, render), render)
        for chat in chats:
            try:
                yield render(intake(chat) | {"add_generation_prompt": True})
            except RenderError:
                yield REFUSED

    template = ChatTemplate(text, is_lenient=known_engine(route.engine).renders_with == "own_jinja")
    return anyio.run(with_template, template, lambda render: list(work(render)))


def assert_agreement(engine, version, text, real_prompt):
    chats = [write_chat(script).request for script in SCRIPTS]
    ours, theirs = {}, {}
    for api in ROUTES:
        prompts = modelled(Route(engine, version, api, is_passed=True), text, chats)
        for script, chat, prompt in zip(SCRIPTS, chats, prompts, strict=True):
            ours[api, script], theirs[api, script] = prompt, real_prompt(ROUTES[api], request_on(api, chat))
    assert [(case, ours[case], theirs[case]) for case in ours if ours[case] != theirs[case]] == []
    assert list(theirs.values()).count(REFUSED) < len(theirs) / 2


def template_file(folder, text):
    (folder / "own.jinja").write_text(text)
    return str(folder / "own.jinja")


@contextlib.contextmanager
def prompt_catcher():
    """In place of the model behind a front end: it keeps each prompt's tokens, and answers with one token."""
    prompts = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            prompts.append(json.loads(self.rfile.read(int(self.headers["content-length"])))["prompt"])
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b'{"tokens": [13]}')

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", prompts
        finally:
            server.shutdown()


@pytest.mark.parametrize(
    "text", [pytest.param(STRICT, id="strict"), pytest.param(PLAIN, id="plain", marks=pytest.mark.slow)]
)
@pytest.mark.parametrize(
    ("engine", "version", "flags"),
    [
        ("vllm", programs.VLLM_VERSION, VLLM_HEALTHY),
        ("sglang", programs.SGLANG_VERSION, (*SGLANG_HEALTHY, "--reasoning-parser", "qwen3")),
    ],
    ids=["vllm", "sglang"],
)
def test_a_python_front_end(lab, tmp_path, engine, version, flags, text):
    command = getattr(lab, f"{engine}_command")(*flags, "--chat-template", template_file(tmp_path, text))
    memory = tmp_path / "replies"
    with prompt_catcher() as (url, prompts), client_of(command.url) as client:

        def real_prompt(route, body):
            for reply in memory.glob("*"):
                reply.unlink()
            if client.post(route, json=body).is_error:
                return REFUSED
            answer = client.post("/detokenize", json={"model": MODEL, "tokens": prompts.pop()}).json()
            return answer.get("prompt") or answer["text"]

        environ = {**command.environ, "TOKEN_SOURCE_URL": url, "TOKEN_SOURCE_MEMORY": str(memory)}
        with lab.start(replace(command, environ=environ)):
            assert_agreement(engine, version, text, real_prompt)


@pytest.mark.parametrize(
    "text",
    [PLAIN, STRICT, DROPS_SYSTEM, ONLY_PARTS, TEXT_ARGUMENTS],
    ids=["plain", "strict", "drops_system", "only_parts", "text_arguments"],
)
def test_llama_server(lab, tmp_path, text):
    # Only the chat API has a route that shows a prompt, so the template tells it in an error.
    telling = (
        f"{{% set prompt %}}{text}{{% endset %}}"
        "{{ raise_exception('<<' ~ prompt ~ '>>') if 'USER' in prompt and '7' in prompt and tell else prompt }}"
    )
    flags = ("--chat-template-file", template_file(tmp_path, telling), "--chat-template-kwargs", '{"tell": true}')
    with lab.llama_server(*flags) as server, client_of(server.url) as client:

        def real_prompt(route, body):
            message = client.post(route, json=body).json()["error"]["message"]
            told = re.search(r"Jinja Exception: <<(.*)>>", message, re.DOTALL)
            return told[1] if told else REFUSED

        assert_agreement("llamacpp", "b9222", telling, real_prompt)
