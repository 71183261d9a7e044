"""A made-up agent and its server, for sessions that no socket is needed for. The counts are honest unless given."""

import copy
import itertools
import json
from pathlib import Path

from roofline_mcp.checks.session.judge import judge_session
from roofline_mcp.diagnosis.diagnose import diagnose
from roofline_mcp.recording.recording import Origin, Recording, Stack
from roofline_mcp.recording.session_file import recorded_turn
from roofline_mcp.recording.session_writer import SessionWriter
from roofline_mcp.recording.turn import Timing
from roofline_mcp.wire.client import Exchange
from roofline_mcp.wire.reply import ROUTES
from roofline_mcp.wire.write import write_request
from tests.support import other_apis
from tests.support.gateway import events_of, spell

INSTRUCTIONS = "You are a careful coding agent. Work in small steps. " * 200
_ids = itertools.count(1)


def tool(name, *arguments):
    properties = {argument: {"type": "string"} for argument in arguments}
    schema = {"type": "object", "properties": properties, "required": list(arguments)}
    return {"type": "function", "function": {"name": name, "description": f"The {name} tool.", "parameters": schema}}


TOOLS = [tool("read", "path"), tool("write", "path", "content"), tool("bash", "command")]


def call(name, arguments):
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    return {"id": f"call_{next(_ids)}", "type": "function", "function": {"name": name, "arguments": text}}


def as_text(name, **arguments):
    return f"<tool_call>\n{json.dumps({'name': name, 'arguments': arguments})}\n</tool_call>"


class Agent:
    """One conversation. `exchanges` may be shared with another agent, such as a subagent."""

    def __init__(self, api="chat", task="Mend the build.", *, tools=TOOLS, exchanges=None, **fields):
        self.api, self.exchanges = api, [] if exchanges is None else exchanges
        self.messages = [{"role": "system", "content": INSTRUCTIONS}, {"role": "user", "content": task}]
        self.fields = {"model": "stand-in", "stream": True, "max_tokens": 4096, **({"tools": tools} if tools else {})}
        self.fields |= fields

    def work(self, steps=4, result="line one\nline two"):
        for _ in range(steps):
            self.turn(calls=[call("read", {"path": f"src/module_{next(_ids)}.py"})], result=result)
        return self

    def turn(self, content="", calls=(), *, result="done", returned=None, finish=None, reasoning=None, **counts):
        """One reply, and what the client keeps of it. `returned` are the calls as it sends them back."""
        message = {"role": "assistant", "content": content, "reasoning": reasoning, "tool_calls": list(calls)}
        written = len(content) + len(reasoning or "") + sum(40 + len(each["function"]["arguments"]) for each in calls)
        usage = {"prompt_tokens": self.prompt_tokens, "completion_tokens": 1 + written // 4} | counts
        choice = {"message": message, "finish_reason": finish or ("tool_calls" if calls else "stop")}
        document, asked = {"choices": [choice], "usage": usage}, {**self.fields, "namespace": None}
        if self.api != "chat":
            body = "".join(other_apis.from_chat(self.api, document, asked))
        else:
            body = "".join(spell(events_of(document))) if self.fields["stream"] else json.dumps(document)
        self.answered(body)
        kept = list(calls if returned is None else returned)
        self.messages.append({"role": "assistant", "content": content} | ({"tool_calls": kept} if kept else {}))
        self.messages += [{"role": "tool", "tool_call_id": each["id"], "content": result} for each in kept]
        return self

    def says(self, text):
        self.messages.append({"role": "user", "content": text})
        return self

    def refused(self, status, message):
        return self.answered(json.dumps({"error": {"message": message}}), status=status)

    def answered(self, body, *, status=200, ending="complete", total_s=0.5, silent_s=0.0):
        request = copy.deepcopy(write_request({**self.fields, "messages": self.messages}, self.api))
        exchange = Exchange("POST", ROUTES[self.api], request, status, {}, body.encode(), ending, total_s)
        timing = Timing(1e9 + len(self.exchanges), 0.1 if body else None, total_s, silent_s)
        self.exchanges.append((exchange, timing))
        return self

    @property
    def prompt_tokens(self):
        return len(json.dumps([self.messages, self.fields.get("tools")])) // 4

    def recording(self, **stack):
        turns = [recorded_turn(exchange, timing, {}) for exchange, timing in self.exchanges]
        return Recording(Stack(**stack), turns, origin=Origin("recording", "made up"))

    def outcome(self, **stack):
        """The first bad turn and its likeliest cause, or None."""
        recording = self.recording(**stack)
        for first in judge_session(recording).episodes[:1]:
            return first.number, diagnose(recording.stack, first.judgement).suspects[0].cause
        return None

    def save(self, store, path=None, **options) -> Path:
        with SessionWriter(store, path, **options) as writer:
            for exchange, timing in self.exchanges:
                writer.add_turn(exchange, timing)
        return writer.path
