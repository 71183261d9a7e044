"""Sessions for the tests of the prompt cache: a conversation that grows, and a server's counts for it."""

import copy
import json

from roofline_mcp.checks.session.cache import judge_cache, reuse_of
from roofline_mcp.checks.session.links import link_turns
from roofline_mcp.recording.recording import Stack
from roofline_mcp.recording.turn import Noted, Timing, Turn
from roofline_mcp.wire.reply import Call, Reply
from roofline_mcp.wire.request import Message, Request
from roofline_mcp.wire.write import write_request

SYSTEM = "You are a careful agent. " + " ".join(f"Rule {number} holds." for number in range(600))


def tool(name):
    schema = {"type": "object", "properties": {"path": {"type": "string"}}}
    return {
        "type": "function",
        "function": {"name": name, "description": f"{name} a file. " * 20, "parameters": schema},
    }


def call_of(number):
    return Call("read", json.dumps({"path": f"{number}.txt"}), f"call_{number}")


def chat_of(number, result_size=1200):
    """The request of that turn in a sound session."""
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": "Read the files."}]
    for call in map(call_of, range(1, number)):
        function = {"name": call.name, "arguments": call.arguments}
        messages += [
            {"role": "assistant", "content": None, "tool_calls": [{"id": call.id, "function": function}]},
            {"role": "tool", "tool_call_id": call.id, "content": f"{call.id} " + "text " * (result_size // 5)},
        ]
    return {"model": "m", "max_tokens": 99, "messages": messages, "tools": [tool("read"), tool("write")]}


def tapped(count=6, *, edit=None, edit_sent=None, api="chat", cached=None, wait=None, result_size=1200, **reply):
    """`edit(number, chat)` changes a request, and `edit_sent` does so in its API's own form.

    `cached(number, sizes)` and `wait(number, sizes)` are the server's, given the tokens of each prompt so far.
    """
    turns, sizes = [], []
    for number in range(1, count + 1):
        chat = chat_of(number, result_size)
        if edit:
            edit(number, chat)
        body = copy.deepcopy(write_request(chat, api))
        if edit_sent:
            edit_sent(number, body)
        sizes.append(len(json.dumps(chat)) // 4)
        counts = {"prompt_tokens": sizes[-1], "cached_tokens": cached and (cached(number, sizes) if number > 1 else 0)}
        answer = Reply(api, streamed=True, calls=(call_of(number),), **(counts | reply))
        turns.append(Turn("tap", Request(api, body), answer, timing=Timing(number, wait and wait(number, sizes))))
    return turns


def transcribed(counts):
    """A turn for each pair of prompt tokens and cached tokens."""
    noted = Noted(news=(Message("tool", "text"),))
    replies = (Reply("messages", prompt_tokens=tokens, cached_tokens=cached) for tokens, cached in counts)
    return [Turn("transcript", Request("messages"), reply, noted=noted) for reply in replies]


def hit(number, sizes):
    return sizes[-2]


def reuses_of(turns, changes=None):
    return list(filter(None, (reuse_of(link, (changes or {}).get(link.number)) for link in link_turns(turns))))


def judged(turns, changes=None, **stack):
    return judge_cache(reuses_of(turns, changes), Stack(**stack))


def first_line(text):
    """An edit that starts the system text with `text(number)`."""

    def edit(number, chat):
        chat["messages"][0]["content"] = f"{text(number)}\n{SYSTEM}"

    return edit


def add_header(number, body):
    body["system"].insert(0, {"type": "text", "text": f"x-anthropic-billing-header: cc_version=2.1; cch={number:05};"})
