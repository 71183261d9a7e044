"""The raw output of a reply whose route hides it, taken from a twin: the same conversation on the chat route, whole.

Messages and Responses give no raw output, and most engines give none for a stream. Without it, a call that the model
broke looks like one that the parser lost.

A twin is another run of the model, so it stands for a reply only if it has as many output tokens, and all its words.
That is enough to show that the model slips on this wording. To count against the server it must also have as many
prompt tokens, and the reply must come the same a second time.
"""

import contextlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from roofline_mcp.catalog.intake import Handling
from roofline_mcp.checks.edges import EDGES
from roofline_mcp.checks.expectations import probe_issues
from roofline_mcp.checks.issues import Blame
from roofline_mcp.checks.norms import Norms
from roofline_mcp.checks.written import is_fumbled
from roofline_mcp.concurrency import gather
from roofline_mcp.engines.server import ServerFacts, prompt_fields
from roofline_mcp.json_values import Json
from roofline_mcp.observations import Symptom
from roofline_mcp.recording.turn import Turn
from roofline_mcp.sources.smoke.requests import Question
from roofline_mcp.sources.smoke.sender import Sender
from roofline_mcp.templates.intake_api import EngineRefuses, from_api
from roofline_mcp.templates.route import Route, handling_of
from roofline_mcp.vocabulary import Api
from roofline_mcp.wire.reply import Reply

# Escapes, and the letters that are spelt in many ways or garbled on the way.
_ESCAPE, _NOT_ASCII = re.compile(r"\\[bfnrt]"), re.compile(r"\\u[0-9a-f]{4}|[^\x00-\x7f]")


def with_hidden_output(turns: Sequence[Turn], sender: Sender) -> list[Turn]:
    """The turns that look damaged and have no raw output, where a twin would have it."""
    server = sender.server
    if not server.raw_output_fields(streamed=False):
        return []
    streams_hide_it = not server.raw_output_fields(streamed=True)
    hidden = (turn for turn in turns if turn.reply.api != "chat" or (turn.request.streamed and streams_hide_it))
    return [turn for turn in hidden if _can_have_a_twin(turn) and _is_in_doubt(turn, _norms(turn, sender))]


async def find_raw_output(turn: Turn, sender: Sender) -> None:
    """Note on the turn what the model wrote, if a twin shows it."""
    for question in _on_chat(sender.questions[turn], sender.server.facts):
        twin = _asked_already(question, sender) or await sender.send(question, turn.request.max_tokens)
        has_same_prompt = bool(turn.reply.prompt_tokens) and twin.reply.prompt_tokens == turn.reply.prompt_tokens
        await _borrow_from(twin, turn, sender, has_same_prompt=has_same_prompt)
        if turn.raw_output or has_same_prompt:
            return


async def _borrow_from(twin: Turn, turn: Turn, sender: Sender, *, has_same_prompt: bool) -> None:
    raw, comes_again = None, None

    async def fetch_raw() -> None:
        nonlocal raw
        raw = await _raw_output_if_alike(twin, turn.reply, sender)

    async def repeat() -> None:
        nonlocal comes_again
        comes_again = await _comes_again(turn, sender)

    # A twin with nothing wrong shows no slip, so the second reply will be needed, and need not wait.
    is_alike = has_same_prompt and twin.reply.output_tokens == turn.reply.output_tokens
    await gather([fetch_raw, repeat] if is_alike and not probe_issues(twin, Norms()) else [fetch_raw])
    if not raw:
        return
    is_slip = _shows_a_slip(replace(turn, raw_output=raw), _norms(turn, sender))
    if has_same_prompt and not is_slip and comes_again is None:
        await repeat()
    if is_slip or comes_again:
        turn.raw_output = raw


def _can_have_a_twin(turn: Turn) -> bool:
    reply, probe = turn.reply, turn.probe
    # A client's first prompt is too long to read twice, and the chat route has no namespaces.
    if probe.full_size or probe.is_namespaced or probe.is_slow:
        return False
    return not turn.raw_output and reply.usable and reply.finish != "length" and bool(reply.output_tokens)


def _norms(turn: Turn, sender: Sender) -> Norms:
    return Norms.of(turn.way, list(sender.questions), None)


def _is_in_doubt(turn: Turn, norms: Norms) -> bool:
    """Where no call works at all, the whole chat replies show why. An ignored result is a matter of the prompt."""
    issues = (issue for issue in probe_issues(turn, norms) if issue.symptom is not Symptom.RESULT_IGNORED)
    return norms.serves_tools_somehow and any(issue.blame is Blame.SUSPECT or issue.kind == EDGES for issue in issues)


def _shows_a_slip(turn: Turn, norms: Norms) -> bool:
    """Whether the raw output leaves nothing to be held against the server."""
    return is_fumbled(turn) or not any(
        issue.blame is Blame.SUSPECT or issue.shows == "raw_output_right" for issue in probe_issues(turn, norms)
    )


def _on_chat(question: Question, facts: ServerFacts) -> Iterator[Question]:
    """The whole chat requests that may make the same prompt, the likeliest first."""
    shape = question.probe.shape
    if shape.api == "chat":
        yield replace(question, streamed=False)
        return
    chat_shape = replace(shape, api="chat", query="", headers={}, fields={})
    whole = replace(question, probe=replace(question.probe, shape=chat_shape), streamed=False)
    plain, forms = whole.request(None, None), list[Json]()
    for handling in _handlings(facts, shape.api):
        with contextlib.suppress(EngineRefuses):
            if (form := _as_the_engine_converts(plain, shape.api, handling)) not in forms:
                forms.append(form)
    yield from (replace(whole, fields={**whole.fields, **form}) for form in forms)


def _handlings(facts: ServerFacts, api: Api) -> list[Handling]:
    """What the route does for a template that takes a late system message, for one that does not, and nothing."""
    if facts.engine is None:
        return [Handling()]
    route = Route(facts.engine, facts.version, api)
    return [
        handling_of(route, "", lambda sign: False),
        handling_of(route, "", lambda sign: sign.startswith("late_system")),
        Handling(),
    ]


def _as_the_engine_converts(chat: Json, api: Api, handling: Handling) -> Json:
    tools = [tool | {"function": tool["function"] | dict(handling.function_defaults)} for tool in chat.get("tools", ())]
    return {"messages": from_api(chat["messages"], api, handling)} | ({"tools": tools} if tools else {})


def _asked_already(question: Question, sender: Sender) -> Turn | None:
    """The plain probes ask most things whole too."""
    wanted = prompt_fields(question.request(sender.server.facts.model, None) | sender.thinking_off.get("chat", {}))
    wholes = (turn for turn in sender.questions if turn.reply.api == "chat" and not turn.request.streamed)
    ended = (turn for turn in wholes if turn.reply.usable and turn.reply.finish != "length")
    return next((turn for turn in ended if prompt_fields(turn.request.body) == wanted), None)


async def _raw_output_if_alike(twin: Turn, reply: Reply, sender: Sender) -> str | None:
    if not (twin.exchange and twin.reply.usable and twin.reply.output_tokens == reply.output_tokens):
        return None
    raw = twin.raw_output or await sender.server.raw_output(twin.exchange)
    return raw if raw and _has_words_of(reply, raw) else None


def _has_words_of(reply: Reply, raw: str) -> bool:
    """A parser may lose or cut a word, but brings none of its own."""
    calls = (f"{call.name} {call.arguments}" for call in reply.calls)
    said = _NOT_ASCII.sub("", " ".join((reply.reasoning, reply.content, *calls)).lower())
    written = _NOT_ASCII.sub("", raw.lower())
    return all(word in written for word in re.findall(r"[a-z0-9]+", _ESCAPE.sub(" ", said)))


async def _comes_again(turn: Turn, sender: Sender) -> bool:
    """Two runs can differ even at temperature 0, and then the twin is not what this one wrote."""
    again = await sender.send(sender.questions[turn], turn.request.max_tokens)
    return _substance(again.reply) == _substance(turn.reply)


def _substance(reply: Reply) -> tuple[object, ...]:
    return reply.output_tokens, reply.content, [(call.name, call.arguments) for call in reply.calls]
