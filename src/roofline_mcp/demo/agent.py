"""A toy coding agent with a bug of its own: it loses a call's long argument. It asks the server at OPENAI_BASE_URL."""

import json
import os

import anyio

from roofline_mcp import urls
from roofline_mcp.json_values import Json
from roofline_mcp.policy import Endpoint
from roofline_mcp.sources.smoke.probes import probes
from roofline_mcp.wire.client import Http
from roofline_mcp.wire.read import read_reply
from roofline_mcp.wire.reply import ROUTES, Call

_TASKS = ("one_call", "parallel_calls", "typed_arguments")
_LAST_TASK = "long_string"
_LONGEST_KEPT = 200
# A real agent's instructions are most of its prompt.
_INSTRUCTIONS = "You are an office assistant. Use a tool where one fits, and answer briefly. " * 120


async def _work(url: str) -> None:
    known = probes()
    questions = [sample.prompt for name in _TASKS for sample in known[name].samples]
    tools = {tool["name"]: tool for name in (*_TASKS, _LAST_TASK) for tool in known[name].tools}
    request: Json = {
        "messages": [{"role": "system", "content": _INSTRUCTIONS}],
        "tools": [{"type": "function", "function": tool} for tool in tools.values()],
        "stream": True,
        "stream_options": {"include_usage": True},
    }
    async with Http(Endpoint(url)) as http:
        for question in (*questions, known[_LAST_TASK].samples[0].prompt):
            request["messages"].append({"role": "user", "content": question})
            while (reply := read_reply(await http.exchange("POST", ROUTES["chat"], request))).calls:
                request["messages"] += _run(reply.calls)
            request["messages"].append({"role": "assistant", "content": reply.content})


def _run(calls: tuple[Call, ...]) -> list[Json]:
    """The calls as this agent remembers them, and their made-up results."""
    remembered, results = [], []
    for call in calls:
        values = {name: value for name, value in (call.values or {}).items() if len(str(value)) <= _LONGEST_KEPT}
        lost = (call.values or {}).keys() - values.keys()
        result = f"Error: {call.name} needs `{min(lost)}`" if lost else "done"
        if lost:
            print(f"agent: {result}", flush=True)
        function = {"name": call.name, "arguments": json.dumps(values)}
        remembered.append({"id": call.id, "type": "function", "function": function})
        results.append({"role": "tool", "tool_call_id": call.id, "content": result})
    return [{"role": "assistant", "content": "", "tool_calls": remembered}, *results]


if __name__ == "__main__":
    anyio.run(_work, urls.base_url(os.environ["OPENAI_BASE_URL"]))
