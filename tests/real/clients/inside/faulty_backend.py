"""`faulty_backend.py serve MODEL [FLAGS]`: the stand-in for vLLM, with a model that plays a long session.

It reads ~/script.json. `steps` are the model's turns, and `substeps` those of a subagent whose prompt holds `subtask`.
A step has any of `think`, `say`, `calls`, `prompt_tokens`, `fault`, and how many `times` that strikes.
Each request goes to ~/played.jsonl.
"""

import collections
import contextlib
import itertools
import json
import math
import re
import sys
import threading
import time

import streams
from backend import record, script
from other_apis import chat_from_messages, chat_from_responses

from roofline_mcp.demo.backend import Handler, Rejected, StandIn, checked_command
from roofline_mcp.demo.scripted_model import call_text

APIS = {
    "/v1/chat/completions": (lambda request: request, streams.chat_body, streams.chat_events),
    "/v1/messages": (chat_from_messages, streams.messages_body, streams.messages_events),
    "/v1/responses": (chat_from_responses, streams.responses_body, streams.responses_events),
}
SUMMARY = "<summary><state_snapshot>The files were read one by one. Go on with the next.</state_snapshot></summary>"
WINDOW = 131072
_SERIALS = itertools.count(1)
_LOCK = threading.Lock()
# The step that each script has reached. Compaction takes the earlier calls out of a request.
_reached = {"steps": 0, "substeps": 0}
_last_prompts, _tries = {}, collections.Counter()


def _line_of(chat):
    """Which script a request belongs to. None for a title, a summary or another request of the client's own."""
    asked = [json.dumps(message["content"]) for message in chat["messages"] if message["role"] == "user"]
    last = [message for message in chat["messages"] if message["role"] != "system"][-1]
    wants_summary = last["role"] == "user" and re.search(script()["asks_for_summary"], json.dumps(last["content"]))
    is_compacted = "read one by one" in json.dumps(chat["messages"])
    if len(chat.get("tools") or ()) < 2 or (wants_summary and not is_compacted):
        return None
    has_task = is_compacted or any(script()["task"] in text for text in asked)
    return "steps" if has_task else "substeps" if any(script()["subtask"] in text for text in asked) else None


def _step_of(line, chat):
    answered = " ".join(message.get("tool_call_id") or "" for message in chat["messages"])
    # OpenClaw takes the underscores out of an id.
    done = [int(step) + 1 for step in re.findall(rf"call_?{line}_?(\d+)x", answered)]
    _reached[line] = max([_reached[line], *done])
    return _reached[line], script()[line][min(_reached[line], len(script()[line]) - 1)]


def _say(chat, serial):
    """The model's turn, and the fault to plant in it."""
    line = _line_of(chat)
    place, step = _step_of(line, chat) if line else (None, {"say": SUMMARY})
    _tries[line, place] += 1
    fault = step.get("fault") if _tries[line, place] <= step.get("times", math.inf) else None
    if line and (not fault or fault == "loop"):
        _reached[line] = place + 1
    offered = [tool["function"]["name"] for tool in chat.get("tools") or ()]
    said = streams.Said(f"reply{serial}", chat["model"], step.get("say", ""), step.get("think", ""))
    for index, (tool, arguments) in enumerate(step.get("calls", ())):
        name = next((name for name in offered if name.rpartition(".")[2] == tool), tool)
        text = json.dumps(arguments)
        if found := re.findall(r'agent_id\\*": ?\\*"([\w-]+)', json.dumps(chat["messages"])):
            text = text.replace("AGENT_ID", found[-1])
        said.calls.append((f"call_{line}_{place}x{serial}_{index}", name, text))
    size = len(json.dumps([chat["messages"], chat.get("tools")])) // 4
    said.prompt_tokens = step.get("prompt_tokens", size if line else max(size, _last_prompts.get("steps", 0) + 900))
    said.cached_tokens = min(_last_prompts.get(line, 0), said.prompt_tokens - 1) if line else 0
    said.output_tokens = len(said.content + said.reasoning + "".join(call[2] for call in said.calls)) // 4 + 8
    _last_prompts[line] = said.prompt_tokens
    return said, line, place, fault


def _plant(fault, said, chat):
    """Spoil a turn as a server would. The faults of the connection are the handler's."""
    key, name, arguments = said.calls[0] if said.calls else ("", "", "")
    if fault == "call_as_text":
        said.content, said.calls = call_text(name, json.loads(arguments)), []
    elif fault == "call_swallowed":
        said.content, said.calls, said.output_tokens = "", [], 180
    elif fault == "silent_stop":
        said.content, said.calls, said.output_tokens = "", [], 1
    elif fault == "arguments_cut":
        said.calls, said.is_cut = [(key, name, arguments[:-9])], True
        said.output_tokens = chat.get("max_tokens") or 4096
    elif fault in ("arguments_broken", "poisoned"):
        said.calls = [(key, name, arguments[:-1])]
    elif fault == "thinking_in_answer":
        said.content, said.reasoning = f"<think>\nI should read the next file.\n</think>\n\n{said.content}", ""
    elif fault == "server_error":
        raise Rejected(500, "The engine failed.")
    elif fault == "window_exceeded":
        raise Rejected(
            400,
            f"This model's maximum context length is {WINDOW} tokens. However, your request has {WINDOW + 912} input "
            "tokens. Please reduce the length of the input messages.",
        )


def _careless(events, fault):
    """A chat stream with one of the flaws that some clients cope with, named as in their `tolerates`."""
    for choice in (choice for event in events for choice in event.get("choices", ())):
        if fault == "finish_reason" and choice["finish_reason"]:
            choice["finish_reason"] = "stop"
        for call in choice["delta"].get("tool_calls", ()):
            call.pop({"INDEX_MISSING": "index", "ID_MISSING": "id"}.get(fault), None)
    return events


class FaultyHandler(Handler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        path = self.path.partition("?")[0]
        if path not in APIS:
            return self.do_GET()
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if "model" not in request:
            return self._send(400, Rejected(400, "The request names no model.").body)
        as_chat, body_of, events_of = APIS[path]
        chat = as_chat(request)
        with _LOCK:
            said, line, place, fault = _say(chat, next(_SERIALS))
            record("played", line=line, step=place, fault=fault, path=path, body=request)
        with contextlib.suppress(ConnectionError):
            try:
                if fault == "refuses_history":
                    raise Rejected(400, "Expecting ',' delimiter: line 1 column 62 (char 61)")
                _plant(fault, said, chat)
            except Rejected as rejected:
                return self._send(rejected.status, rejected.body)
            # Codex counts its time from the headers, which an engine sends before it reads the prompt.
            if fault == "timeout" and "responses" in path:
                return self._stream([], "stalled")
            if fault == "timeout":
                time.sleep(600)
            if request.get("stream"):
                self._stream(_careless(events_of(said), fault), fault)
            elif fault in ("stream_dropped", "stalled"):
                self.close_connection = True
            else:
                self._send(200, body_of(said))
        return None

    def _stream(self, events, fault):
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Transfer-Encoding", "chunked")
        self.send_header("Connection", "close")
        self.end_headers()
        lines = [
            (f"event: {event['type']}\n" if "type" in event else "") + f"data: {json.dumps(event)}\n\n"
            for event in events
        ]
        if "/chat/" in self.path:
            lines.append("data: [DONE]\n\n")
        is_whole = fault not in ("stream_dropped", "stalled")
        for line in [*lines, ""] if is_whole else lines[:4]:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(line), line.encode()))
            time.sleep(script().get("pause_s", 0))
        time.sleep(600 if fault == "stalled" else 0 if is_whole else 0.2)
        self.close_connection = True


if __name__ == "__main__":
    server = StandIn(checked_command(sys.argv[1:]))
    server.RequestHandlerClass = FaultyHandler
    server.serve_forever()
