"""The recorder's side: from each passage to a line of the recording, and to a turn for whoever watches."""

import contextlib
import re
import threading
from typing import Protocol
from urllib.parse import parse_qsl

import anyio

from roofline_mcp.backend.caller import Caller
from roofline_mcp.catalog.clients import known_clients, writer_of
from roofline_mcp.json_values import Json, as_dict, at, text_at
from roofline_mcp.keys import known_keys, remember_secret
from roofline_mcp.recording.recording import Stack
from roofline_mcp.recording.session_file import read_recording
from roofline_mcp.recording.session_header import Loss
from roofline_mcp.recording.session_writer import SessionWriter
from roofline_mcp.recording.turn import Timing
from roofline_mcp.sources.tap.stack import learn_stack, prompt_changes
from roofline_mcp.wire.client import Exchange
from roofline_mcp.wire.relay_passage import Passage, Unreadable, read_passage
from roofline_mcp.wire.request import Request, api_of_request

_NAMES_A_KEY = re.compile(r"authorization|api[-_]?key|(?:^|[-_])(?:token|secret|password)$|^key$|-auth(?:-key)?$", re.I)
# Each known key is one more search of every new text.
_MOST_KEYS = 256
_MOST_LOOKS = 4


class Audience(Protocol):
    """Whoever follows the session as it runs. Only `close` may wait."""

    def know(self, stack: Stack) -> None:
        """Called again whenever more is known."""

    def show(self, number: int, exchange: Exchange, timing: Timing) -> None: ...

    def warn(self, loss: Loss) -> None: ...

    def close(self) -> None: ...


class Recorder:
    def __init__(self, caller: Caller, writer: SessionWriter, url: str, audience: Audience | None) -> None:
        self._caller, self._writer, self._url, self._audience = caller, writer, url, audience
        self._stack = Stack(url=url)
        # The stack is learnt in a thread, since a busy server may be slow to tell it.
        self._lock = threading.Lock()
        self._looks = 0
        # The one that the client's main line has had a reply from.
        self._model: str | None = None
        self._warned: set[str] = set()
        self._learning = self._look(None)

    def record(self, number: int, passage: Passage) -> None:
        try:
            _remember_keys(passage)
            exchange, first_output_s = read_passage(passage)
            # LiteLLM takes a key in the body too.
            _remember_key(text_at(exchange.request, "api_key") or "")
            silent_s = passage.total_s - (passage.arrivals[-1] if passage.arrivals else 0)
            timing = Timing(passage.sent_at, first_output_s, passage.total_s, silent_s)
            with self._lock:
                self._writer.set_client(_client_of(passage) or _writer_of(as_dict(exchange.request)))
                exchange = self._writer.add_turn(exchange, timing, number)
        except Exception as error:
            self.lose("unread" if isinstance(error, Unreadable) else "failed")
            return
        # A side request, which has no tools, may go to a smaller model.
        if exchange.status == 200 and (self._model is None or at(exchange.request, "tools")):
            self._model = text_at(exchange.request, "model") or ""
        self._look_again()
        if self._audience:
            self._audience.show(number, exchange, timing)
        self._warn()

    def lose(self, loss: Loss, turns: int = 1) -> None:
        with self._lock:
            self._writer.note_loss(loss, turns)
        self._warn()

    def finish(self) -> None:
        if self._writer.header.has_turns:
            self._learning.join()
            self._look_again()
            self._learning.join()
        if self._writer.header.has_turns and self._stack.engine and self._writer.path.is_file():
            with contextlib.suppress(Exception), self._writer.path.open("rb") as lines:
                if changes := anyio.run(prompt_changes, self._caller, read_recording(lines, self._writer.name)):
                    self._writer.set_prompt_changes(changes)
        if self._audience:
            self._audience.close()

    def _warn(self) -> None:
        for loss in self._writer.header.losses:
            if self._audience and loss not in self._warned:
                self._warned.add(loss)
                self._audience.warn(loss)

    def _look_again(self) -> None:
        """The server may have been down at first, may since have loaded the model, or may serve several."""
        if self._model is None or self._learning.is_alive() or self._looks >= _MOST_LOOKS:
            return
        facts = self._stack.facts
        is_other = facts and facts.listed_name(self._model) not in (None, facts.model)
        if is_other or not (self._looks or (facts and facts.context_tokens)):
            self._looks += 1
            self._learning = self._look(self._model)

    def _look(self, model: str | None) -> threading.Thread:
        def learn() -> None:
            learnt = Stack()
            # A server that is strange in any way is what the tap is for.
            with contextlib.suppress(Exception):
                learnt = anyio.run(learn_stack, self._caller, self._url, model)
            with self._lock:
                self._stack = learnt if learnt.facts else learnt.corrected_by(self._stack)
                self._writer.set_stack(self._stack)
            if self._audience:
                self._audience.know(self._stack)

        thread = threading.Thread(target=learn, daemon=True)
        thread.start()
        return thread


def _client_of(passage: Passage) -> str | None:
    agent = passage.request_headers.get("user-agent", "")
    clients = known_clients().values()
    return next((each.name for each in clients if each.user_agent and re.match(each.user_agent, agent, re.I)), None)


def _writer_of(request: Json) -> str | None:
    """For a client that does not name itself in a header."""
    messages = Request(api_of_request(request), request).messages
    return next(filter(None, (writer_of(message.text) for message in (*messages[:1], *messages[-1:]))), None)


def _remember_keys(passage: Passage) -> None:
    for name, value in [*passage.request_headers.items(), *parse_qsl(passage.path.partition("?")[2])]:
        if _NAMES_A_KEY.search(name):
            # Less a scheme such as `Bearer`.
            _remember_key(value.strip().rpartition(" ")[2])


def _remember_key(key: str) -> None:
    if len(known_keys()) < _MOST_KEYS:
        remember_secret(key)
