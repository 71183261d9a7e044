"""The scripted model behind the routes of each engine, as a user on another machine meets it: no process, no files."""

import json
from dataclasses import dataclass, field
from unittest import mock

import anyio
import httpx
from jinja2 import TemplateError

from roofline_mcp.demo import replies, scripted_model
from roofline_mcp.demo.scripted_model import END_OF_TURN, MODEL_FOLDER, Tokenizer
from tests.support.gateway import Gateway, Twist
from tests.support.transports import InMemory
from tests.support.twists import FAULTS
from tests.templates.faulty import plain_jinja
from tests.wire.clock import run_in_no_time

MODEL = "served-model"
SOUND = (MODEL_FOLDER / "chat_template.jinja").read_text()
_TEMPLATES = {
    "template without tools": SOUND.replace("{%- if tools -%}", "{%- if false -%}"),
    "dropped results": SOUND.replace("for message in messages", "for message in messages if message.role != 'tool'"),
}
_PARSERS = {"wrong parser": "qwen3_coder", "no parser": None}
KINDS = ("vllm", "sglang", "llamacpp", "gateway")
# With the causes that may rightly come first. Behind a gateway, the gateway may be to blame.
CAUSES = {
    "healthy": (),
    "wrong parser": ("tool_parser_wrong", "engine_parser_bug"),
    "no parser": ("tool_parser_missing", "auto_tool_choice_off", "tool_parser_wrong"),
    "template without tools": ("template_lacks_tools", "proxy_drops_tools"),
    "dropped results": FAULTS["result dropped"].causes,
    "stream fault": FAULTS["piece lost"].causes,
}


def far_engine(kind, state="healthy"):
    """A gateway for `InMemory` or `Listener`. The kind "gateway" shows nothing of the engine behind it."""
    upstream = _ENGINES[kind](_TEMPLATES.get(state, SOUND), _PARSERS.get(state, "hermes"))
    twist = FAULTS["piece lost"].twist if state == "stream fault" else Twist()
    return Gateway(upstream, twist, shows="usage" if kind == "gateway" else "all")


class Refusal(Exception):
    pass


@dataclass
class Engine:
    """A gateway's upstream. The model sees only what its template shows it."""

    template: str
    parser: str | None
    tokenizer: Tokenizer = field(default_factory=Tokenizer)

    def __call__(self, path, request):
        routes = {"/v1/chat/completions": self.chat, **self.routes()}
        try:
            return (200, routes[path](request)) if path in routes else (404, {"detail": "Not Found"})
        except (Refusal, TemplateError, TypeError) as refusal:
            return 400, {"error": {"message": str(refusal)}}

    def routes(self):
        return {"/v1/models": self.listing()}

    def listing(self, **fields):
        return lambda _: {"data": [{"id": MODEL, **fields}]}

    def prompt(self, request):
        messages = json.loads(json.dumps(request["messages"]))
        for call in (call for message in messages for call in message.get("tool_calls") or ()):
            call["function"]["arguments"] = json.loads(call["function"]["arguments"] or "{}")
        return plain_jinja(self.template, messages, request.get("tools"), **request.get("chat_template_kwargs", {}))

    def tokens(self, request):
        return {"tokens": self.tokenizer.encode(self.prompt(request))}

    def chat(self, request):
        prompt = self.prompt(request)
        messages = [each for each in request["messages"] if each["role"] != "tool" or "<|turn|>tool" in prompt]
        has_lost_a_result = len(messages) < len(request["messages"])
        tools = request.get("tools") if "These tools" in prompt and not has_lost_a_result else None
        text = scripted_model.write(request | {"messages": messages, "tools": tools})
        ids = self.tokenizer.encode(text + END_OF_TURN)
        turn = replies.ModelOutput(MODEL, text, False, len(self.tokenizer.encode(prompt)), ids)
        reply = replies.whole_reply(turn, self.parser, request)
        reply["choices"][0] |= self.raw_output(turn, request)
        return reply

    def raw_output(self, turn, request):
        return {}


class Vllm(Engine):
    def routes(self):
        return {
            "/v1/models": self.listing(owned_by="vllm", root="/models/served", max_model_len=131072),
            "/version": lambda _: {"version": "0.35.0"},
            "/tokenize": self.tokens,
            "/detokenize": lambda request: {"prompt": self.tokenizer.decode(request["tokens"])},
        }

    def chat(self, request):
        if request.get("tools") and self.parser is None:
            raise Refusal('"auto" tool choice requires --enable-auto-tool-choice and --tool-call-parser to be set')
        return super().chat(request)


class Sglang(Engine):
    def routes(self):
        flags = f" --tool-call-parser {self.parser}" if self.parser else ""
        parsers = {"tool_call_parser": self.parser, "reasoning_parser": None, "model_path": "/models/served"}
        return {
            "/v1/models": self.listing(owned_by="sglang", max_model_len=131072),
            "/server_info": lambda _: {"version": "1.0.1", "launch_command": f"--model-path /models/served{flags}"},
            "/model_info": lambda _: parsers,
            "/v1/tokenize": self.tokens,
            "/v1/detokenize": self.detokenize,
            "/parse_function_call": self.parse,
        }

    def raw_output(self, turn, request):
        return {"response_token_ids": turn.token_ids} if request.get("return_token_ids") else {}

    def detokenize(self, request):
        tokens, decode = request["tokens"], self.tokenizer.decode
        return {"text": list(map(decode, tokens)) if isinstance(tokens[0], list) else decode(tokens)}

    def parse(self, request):
        parser = {"qwen": "hermes"}.get(request["tool_call_parser"], request["tool_call_parser"])
        try:
            message = replies.whole_reply(replies.ModelOutput(MODEL, request["text"], False, 0, []), parser, {})
        except (ValueError, KeyError):
            return {"normal_text": "", "calls": []}
        message = message["choices"][0]["message"]
        functions = [call["function"] for call in message.get("tool_calls", ())]
        calls = [{"name": each["name"], "parameters": each["arguments"]} for each in functions]
        return {"normal_text": message["content"] or "", "calls": calls}


class LlamaCpp(Engine):
    def routes(self):
        props = {"chat_template": self.template, "total_slots": 32, "default_generation_settings": {"n_ctx": 131072}}
        return {
            "/v1/models": self.listing(owned_by="llamacpp"),
            "/props": lambda _: props,
            "/apply-template": lambda request: {"prompt": self.prompt(request)},
        }

    def raw_output(self, turn, request):
        return {"logprobs": {"content": [{"token": turn.text}]}} if request.get("logprobs") else {}


_ENGINES = {"vllm": Vllm, "sglang": Sglang, "llamacpp": LlamaCpp, "gateway": Vllm}


class Far(httpx.AsyncBaseTransport):
    """Every request to a gateway takes one second, so the jumping clock counts the round trips in a row."""

    def __init__(self, gateway):
        self._near = InMemory(gateway)
        # The time, path and body of each.
        self.sent = []

    async def handle_async_request(self, request):
        self.sent.append((anyio.current_time(), request.url.path, request.content))
        await anyio.sleep(1)
        return await self._near.handle_async_request(request)


def count_trips(job):
    """The job's result, and its round trips in a row. No thread is used, since the clock would jump over one."""

    async def in_place(work, *arguments, **options):
        return work(*arguments)

    with mock.patch("anyio.to_thread.run_sync", in_place), mock.patch("anyio.from_thread.check_cancelled"):
        result, seconds = run_in_no_time(job)
    return result, round(seconds)
