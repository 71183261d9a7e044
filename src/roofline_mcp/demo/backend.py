"""A stand-in for vLLM 0.35.0 with a scripted model: `python -m roofline_mcp.demo.backend serve MODEL [FLAGS]`."""

import contextlib
import json
import sys
from collections.abc import Callable, Iterable
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from roofline_mcp.catalog.engines import known_engine
from roofline_mcp.catalog.registry import registry_for
from roofline_mcp.demo import replies, scripted_model
from roofline_mcp.demo.scripted_model import END_OF_TURN, Tokenizer
from roofline_mcp.engines.arguments import EngineCommand, read_command
from roofline_mcp.json_values import Json

VERSION = "0.35.0"
_CONTEXT_TOKENS = 131072

# A document, or the events of a stream.
Answer = Json | Iterable[Json]


class Rejected(Exception):
    def __init__(self, status: int, message: str) -> None:
        kind = "NotFoundError" if status == 404 else "BadRequestError"
        self.status, self.body = status, {"error": {"message": message, "type": kind, "param": None, "code": status}}


class StandIn(ThreadingHTTPServer):
    """Listens on loopback alone, whatever `--host` says. `model` gives the raw text that answers a chat request."""

    request_queue_size = 1024

    def __init__(self, command: EngineCommand, model: Callable[[Json], str] = scripted_model.write) -> None:
        super().__init__(
            ("127.0.0.1", known_engine("vllm").default_port if command.port is None else command.port), Handler
        )
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.name = command.served_name or command.model or "stand-in-model"
        self._command, self._model, self._tokenizer = command, model, Tokenizer()
        self.routes: dict[str, Callable[[Json], Answer]] = {
            "/health": lambda _: {},
            "/version": lambda _: {"version": VERSION},
            "/v1/models": self._models,
            "/tokenize": self._tokenize,
            "/detokenize": lambda request: {"prompt": self._tokenizer.decode(request["tokens"])},
            "/v1/chat/completions": self._chat,
        }

    def _models(self, request: Json) -> Json:
        entry = {"id": self.name, "object": "model", "owned_by": "vllm", "root": self._command.model}
        return {"object": "list", "data": [entry | {"max_model_len": self._command.context or _CONTEXT_TOKENS}]}

    def _tokenize(self, request: Json) -> Json:
        tokens = self._tokenizer.encode(request["prompt"] if "prompt" in request else self._tokenizer.prompt(request))
        return {"count": len(tokens), "tokens": tokens}

    def _chat(self, request: Json) -> Answer:
        if request.get("model", self.name) != self.name:
            raise Rejected(404, f"The model `{request['model']}` does not exist. Valid aliases: {self.name}.")
        wants_calls = bool(request.get("tools")) and request.get("tool_choice") != "none"
        if wants_calls and not self._command.auto_tool_choice:
            raise Rejected(
                400, '"auto" tool choice requires --enable-auto-tool-choice and --tool-call-parser to be set'
            )
        written = self._tokenizer.encode(self._model(request) + END_OF_TURN)
        ids = written[: request.get("max_completion_tokens") or request.get("max_tokens")]
        text = self._tokenizer.decode(ids).removesuffix(END_OF_TURN)
        turn = replies.ModelOutput(self.name, text, ids != written, self._tokenize(request)["count"], ids)
        reply = replies.streamed_reply if request.get("stream") else replies.whole_reply
        return reply(turn, self._command.tool_parser if wants_calls else None, request)


class Handler(BaseHTTPRequestHandler):
    server: StandIn

    def do_GET(self) -> None:
        route = self.server.routes.get(self.path.partition("?")[0])
        body = self.rfile.read(int(self.headers.get("Content-Length") or 0))
        # The client may leave before the answer is written.
        with contextlib.suppress(ConnectionError):
            try:
                self._send(*((200, route(json.loads(body or "{}"))) if route else (404, {"detail": "Not Found"})))
            except Rejected as rejected:
                self._send(rejected.status, rejected.body)
            except (ValueError, LookupError, TypeError) as error:
                self._send(400, Rejected(400, f"The request is malformed: {error!r}").body)

    do_POST = do_GET

    def _send(self, status: int, answer: Answer) -> None:
        if isinstance(answer, dict):
            kind, text = "application/json", json.dumps(answer)
        else:
            events = "".join(f"data: {json.dumps(event)}\n\n" for event in answer)
            kind, text = "text/event-stream; charset=utf-8", f"{events}data: [DONE]\n\n"
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, format: str, *args: Any) -> None:
        """Requests are not logged."""


def checked_command(words: list[str]) -> EngineCommand:
    """Read the words from `serve` on, or exit as vLLM does on flags that it refuses."""
    command = (
        read_command(["vllm", *words[words.index("serve") :]]) if "serve" in words and "--help" not in words else None
    )
    if command is None:
        sys.exit(__doc__)
    if command.auto_tool_choice and not command.tool_parser:
        sys.exit("Error: --enable-auto-tool-choice requires --tool-call-parser")
    names = registry_for("vllm", VERSION).tool_parsers
    if command.auto_tool_choice and command.tool_parser not in names:
        sys.exit(f"invalid tool call parser: {command.tool_parser} (chose from {{ {','.join(sorted(names))} }})")
    # The reader takes port 0 for no port at all.
    return replace(command, port=0) if command.values.get("port") == "0" else command


if __name__ == "__main__":
    with StandIn(checked_command(sys.argv[1:])) as stand_in:
        print(f"A stand-in for vLLM {VERSION}, with a scripted model, is at {stand_in.url}", flush=True)
        stand_in.serve_forever()
