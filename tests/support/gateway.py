"""A gateway that plants faults in the replies of any chat server, or spells them in another legal way."""

import copy
import json
from collections.abc import Callable
from dataclasses import dataclass, field

from tests.support import other_apis

PIECE = 6


def unchanged(value):
    """An edit that does nothing."""


def spell(events):
    return [*(f"data: {json.dumps(event, ensure_ascii=False)}\n\n" for event in events), "data: [DONE]\n\n"]


@dataclass(frozen=True)
class Twist:
    """The first three edit their argument in place."""

    request: Callable = unchanged
    # The first choice of the whole reply, from which the stream is made too.
    choice: Callable = unchanged
    events: Callable = unchanged
    # From events to the pieces of text that are sent. A piece can also be STALL or DROP.
    spell: Callable = spell
    # From a chat request to a status and a message, or None.
    refusal: Callable = unchanged


STALL, DROP = object(), object()


@dataclass
class Gateway:
    """`upstream(path, request)` gives a status and a JSON document.

    It `shows` "all" (the engine's routes and raw output), "usage" (token counts alone) or "nothing".
    `streamed` limits the twist to streams (True) or to whole replies (False).
    """

    upstream: Callable
    twist: Twist = field(default_factory=Twist)
    shows: str = "all"
    streamed: bool | None = None
    apis: tuple[str, ...] = ("chat",)
    # The path and body of each request for a reply.
    asked: list = field(default_factory=list)

    def answer(self, path, request):
        """A status, and a document or the pieces of a stream."""
        api = other_apis.API_OF_ROUTE.get(path)
        if api in self.apis:
            self.asked.append((path, copy.deepcopy(request)))
            return self._reply(api, other_apis.to_chat(api, request))
        if self.shows == "all" and not api:
            return self.upstream(path, request)
        if path == "/v1/models":
            return 200, {"data": [{"id": entry["id"]} for entry in self.upstream(path, request)[1]["data"]]}
        return 404, {"detail": "Not Found"}

    def _reply(self, api, request):
        streamed = bool(request.get("stream"))
        twist = self.twist if self.streamed in (None, streamed) else Twist()
        if refusal := twist.refusal(request):
            return refusal[0], {"error": {"message": refusal[1]}}
        twist.request(request)
        whole = {name: value for name, value in request.items() if name not in ("stream", "stream_options")}
        status, document = copy.deepcopy(self.upstream("/v1/chat/completions", whole))
        if status != 200:
            return status, document
        self._hide(document)
        twist.choice(document["choices"][0])
        if api != "chat":
            return 200, other_apis.from_chat(api, document, request)
        if not streamed:
            return 200, document
        events = list(events_of(document))
        twist.events(events)
        return 200, twist.spell(events)

    def _hide(self, document):
        if self.shows != "all":
            for name in ("token_ids", "logprobs"):
                document["choices"][0].pop(name, None)
        if self.shows == "nothing":
            del document["usage"]


def events_of(document):
    def event(delta, **fields):
        return {"object": "chat.completion.chunk", "choices": [{"index": 0, "delta": delta, **fields}]}

    def pieces(text):
        return [text[at : at + PIECE] for at in range(0, len(text), PIECE)] if isinstance(text, str) else [text]

    choice = document["choices"][0]
    message = choice["message"]
    yield event({"role": "assistant", "content": ""})
    for name in ("reasoning", "reasoning_content", "content"):
        yield from (event({name: piece}) for piece in pieces(message.get(name) or ""))
    for index, call in enumerate(message.get("tool_calls") or ()):
        yield event({"tool_calls": [{**call, "index": index, "function": {"name": call["function"]["name"]}}]})
        for piece in pieces(call["function"]["arguments"]):
            yield event({"tool_calls": [{"index": index, "function": {"arguments": piece}}]})
    yield event({}, finish_reason=choice["finish_reason"], token_ids=choice.get("token_ids"))
    if "usage" in document:
        yield {"choices": [], "usage": document["usage"]}
