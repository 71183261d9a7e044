"""The demo's scripted model over HTTP, for an engine that cannot run a real one here. It heeds only its prompt."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from types import SimpleNamespace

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
