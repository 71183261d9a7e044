"""The demo's scripted model over HTTP, for an engine that cannot run a real one here. It heeds only its prompt."""

import json
import re
from collections.abc import Callable
from contextlib import AbstractContextManager
from types import SimpleNamespace

from roofline_mcp.demo import scripted_model
from tests.support.stand_in import serving
from tests.support.transports import Listener

# The raw text that answers a chat request.
Model = Callable[[dict], str]


def script_server(model: Model) -> AbstractContextManager[Listener]:
    """It takes the `prompt`, `messages` and `tools` of a request, and gives the `text`."""

    def answer(path: str, asked: dict) -> tuple[int, dict]:
        prompt = asked["prompt"]
        tools = [tool for tool in asked["tools"] or () if tool["function"]["name"] in prompt]
        messages = [each for each in asked["messages"] if each["role"] != "tool" or each["content"] in prompt]
        return 200, {"text": model({"messages": messages, "tools": tools})}

    return serving(Listener(SimpleNamespace(answer=answer)))


def prompt_server(answer: Callable[[str], str]) -> AbstractContextManager[Listener]:
    """For a worker, which knows only the `prompt`."""
    return serving(Listener(SimpleNamespace(answer=lambda _, asked: (200, {"text": answer(asked["prompt"])}))))


def answer_to_prompt(prompt: str) -> str:
    """What the demo's model says to the conversation in a prompt of the real model's template."""
    messages = []
    for role, text in re.findall(r"<\|start_of_role\|>(\w+)<\|end_of_role\|>(.*?)<\|end_of_text\|>", prompt, re.DOTALL):
        results = re.findall(r"<tool_response>\n(.*?)\n</tool_response>", text, re.DOTALL)
        messages += [{"role": "tool", "content": result} for result in results] or [{"role": role, "content": text}]
    tools = [json.loads(line) for line in re.findall(r'^\{"type": "function".*', prompt, re.MULTILINE)]
    is_asked = any(message["role"] == "user" for message in messages)
    return scripted_model.write({"messages": messages, "tools": tools}) if is_asked else "Nobody asked."
