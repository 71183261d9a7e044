"""`vllm serve MODEL [FLAGS]` in the sandbox: the demo's stand-in, with all three APIs and a model that plays a script.

It reads ~/script.json: the task that starts the script, the calls to make in turn, and how the server differs from
vLLM. It answers the smoke probes as the demo does. Requests go to ~/requests.jsonl and turns to ~/turns.jsonl.
"""

import json
import os
import re
import sys
import time
from pathlib import Path

from other_apis import chat_from_messages, chat_from_responses, messages_reply, responses_reply

from roofline_mcp.demo import scripted_model
from roofline_mcp.demo.backend import Handler, Rejected, StandIn, checked_command

THOUGHT = "<think>\nLet me see.\n</think>\n\n"


def script():
    return json.loads((Path.home() / "script.json").read_text())


def record(name, **entry):
    with (Path.home() / f"{name}.jsonl").open("a") as log:
        log.write(json.dumps({"pid": os.getpid(), **entry}) + "\n")


def play(request):
    """The next call of the script, or its last words. A tool is called only under a name that the client offered."""
    task, steps = script()["task"], script()["steps"]
    if not request.get("tools") or task not in json.dumps(request["messages"]):
        return scripted_model.write(request)
    offered = [tool["function"]["name"] for tool in request["tools"]]
    results = [_text(message["content"]) for message in request["messages"] if message["role"] == "tool"]
    record("turns", offered=offered, results=results)
    if len(results) >= len(steps):
        return script()["last_words"]
    tool, arguments = steps[len(results)]
    name = next((name for name in offered if re.search(rf"(^|[_.]){tool}$", name)), None)
    # An argument that is null is copied from an earlier result.
    filled = {key: _found(key, results) if value is None else value for key, value in arguments.items()}
    # OpenClaw shows no MCP tool, and has a tool that runs them.
    if name is None and "tool_describe" in offered:
        return scripted_model.call_text("tool_call", {"id": f"roofline__{tool}", "args": filled})
    return scripted_model.call_text(name, filled) if name else f"No tool named {tool} was offered."


def _found(field, results):
    match = re.search(rf'\b{field}"?: ?"?([\w-]+)', "\n".join(results))
    return match[1] if match else "missing"


def _text(content):
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)


class RecordingHandler(Handler):
    def parse_request(self):
        parsed = super().parse_request()
        key = script().get("key")
        if parsed and self.path == "/v1/models":
            time.sleep(script().get("listing_takes_s", 0))
        if parsed and key and self.path.startswith("/v1") and self.headers["Authorization"] != f"Bearer {key}":
            self.rfile.read(int(self.headers.get("Content-Length") or 0))
            self._send(401, Rejected(401, "Unauthorized").body)
            return False
        return parsed

    def _send(self, status, answer):
        """The newer APIs name each event, and have no last line."""
        if isinstance(answer, dict) or "/chat/" in self.path:
            super()._send(status, answer)
            return
        self.send_response(status)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        self.wfile.write("".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in answer).encode())


def main():
    command = checked_command(sys.argv[1:])
    # With no reasoning parser, a thinking model's thoughts stay in its answer. Its calls still parse.
    leaks = script().get("thinks") and not command.reasoning_parser
    server = StandIn(command, lambda request: (THOUGHT if leaks else "") + play(request))
    server.RequestHandlerClass = RecordingHandler
    chat = server.routes["/v1/chat/completions"]
    routes = {
        "/v1/chat/completions": chat,
        "/v1/messages": lambda asked: messages_reply(chat(chat_from_messages(asked)), asked.get("stream")),
        "/v1/responses": lambda asked: responses_reply(chat(chat_from_responses(asked)), asked.get("stream")),
    }
    for path in script().get("routes") or routes:
        server.routes[path] = _recorded(path, routes[path])
    server.serve_forever()


def _recorded(path, route):
    def answer(request):
        record("requests", path=path, body=request)
        return route(request)

    return answer
