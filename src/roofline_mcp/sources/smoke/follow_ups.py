"""The requests that depend on what the server said before: a conversation's next turn, and look-ups.

A look-up asks whether a part of a request reaches the model's prompt. The engine's template route shows it where there
is one. Failing that, the part is made longer and the request is sent again: if the count of prompt tokens stays the
same, the part never arrives. That works through any proxy.

Output tokens do the same for a reply. Where white space is missing from a call and the raw output is hidden, the call
is asked for as it came: if that costs fewer tokens, the model had written more than arrived.
"""

import json
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import replace

from roofline_mcp.catalog.clients import Shape
from roofline_mcp.checks.edges import asked_and_got, edge_issues
from roofline_mcp.checks.expectations import probe_issues
from roofline_mcp.checks.norms import Norms
from roofline_mcp.checks.prompts import may_be_the_prompt
from roofline_mcp.json_values import Json
from roofline_mcp.recording.recording import Recording
from roofline_mcp.recording.turn import Lookup, Probe, Sample, Turn
from roofline_mcp.sources.smoke.requests import (
    LATE_NOTE,
    OPENING_NOTES,
    Question,
    call_messages,
    sample_messages,
    text_message,
)
from roofline_mcp.sources.smoke.sender import Sender
from roofline_mcp.wire.chat import REASONING_FIELDS

_EXCHANGES = 2
_PAST_THOUGHT = "The Juniper list has the codes, so I will look it up."
_PADDING = " This sentence only makes the text longer, so that its tokens can be counted."
_LEAST_GROWTH = 5
# The least that the Responses API takes.
_CONTROL_TOKENS = 16

Ask = Callable[[Question], Awaitable[Turn]]


def planned_replies(probe: Probe, rounds: int) -> int:
    """How many the probe takes of a healthy server."""
    if probe.method == "pass_back":
        return len(REASONING_FIELDS)
    if probe.method == "converse":
        return 2 * _EXCHANGES * len(probe.modes)
    return len(probe.modes) * (len(probe.samples) if probe.method == "crowd" else 1 if probe.full_size else rounds)


async def converse(probe: Probe, ask: Ask, *, streamed: bool) -> None:
    """Ask, return a result for the server's own call, take the answer, and ask again. Stop when a turn fails."""
    messages: list[Json] = []
    for sample in probe.samples[:_EXCHANGES]:
        messages.append(text_message("user", sample.prompt, probe.shape))
        wanted = Sample(sample.prompt, calls=(sample.past_call or {},))
        asked = await ask(Question(probe, wanted, streamed, tuple(messages)))
        if not (asked.has_sound_call and asked.reply.calls[0].id):
            break
        made, result = call_messages(asked.reply.calls[0], sample.result or "", probe.shape)
        thinking = {asked.reply.reasoning_field: asked.reply.reasoning} if asked.reply.reasoning_field else {}
        messages += [made | thinking, result]
        answered = await ask(Question(probe, sample, streamed, tuple(messages)))
        if not (answered.reply.usable and answered.reply.content.strip()) or answered.reply.calls:
            break
        messages.append(text_message("assistant", answered.reply.content, probe.shape))


async def pass_thinking_back(probe: Probe, ask: Ask, sender: Sender) -> None:
    """Return the thinking that led to a call under each of the fields that clients use for it."""
    for name in REASONING_FIELDS:
        asked, made, result = sample_messages(probe, probe.samples[0])
        turn = await ask(Question(probe, probe.samples[0], False, (asked, made | {name: _PAST_THOUGHT}, result)))
        if turn.reply.usable:
            await look_up(Lookup("past_thinking", f"thinking sent back as `{name}`", _PAST_THOUGHT), turn, sender)


def lookups_for(turns: Sequence[Turn], recording: Recording) -> Iterator[tuple[Lookup, Turn]]:
    """The look-ups that these turns call for. A healthy reply to a plain request needs none that runs the model."""
    served = [turn for turn in turns if turn.reply.usable and not turn.probe.is_optional]
    for way in dict.fromkeys(turn.way for turn in served):
        norms = Norms.of(way, recording.turns, recording.stack.context_tokens)
        yield from _parts_in_question([turn for turn in served if turn.way == way], norms)
    if history := next((turn for turn in served if turn.sample.result is not None), None):
        yield Lookup("past_call", "the past call", ""), history


async def look_up(lookup: Lookup, turn: Turn, sender: Sender) -> None:
    """Note on the turn its rendered prompt, and how its count of tokens changes, as far as those are needed."""
    if turn.prompt is None and turn.reply.api == "chat":
        turn.prompt = await sender.server.rendered_prompt(turn.request.body)
    # A past call has no text of its own to make longer.
    if lookup.text and (turn.prompt is None or lookup.text in turn.prompt):
        lookup = replace(lookup, grows=await _grows(turn, lookup.text, sender))
    if lookup.grows is False:
        lookup = replace(lookup, grows_with_question=await _grows(turn, turn.sample.prompt, sender))
    turn.lookups.append(lookup)


def with_unexplained_edges(turns: Sequence[Turn]) -> list[Turn]:
    """The turns whose one call has other edges than were asked for, where only a count of tokens can tell why."""
    explained = {asked_and_got(turn) for turn in turns if turn.raw_output}
    countable = (turn for turn in turns if _tokens_of_reply(turn) and len(turn.sample.calls) == 1)
    unexplained = (turn for turn in countable if asked_and_got(turn) not in explained)
    return [turn for turn in unexplained if any(edge_issues(turn, turn.sample.calls[0], 0))]


async def count_unseen_tokens(turn: Turn, sender: Sender) -> None:
    """Note on the turn how many more tokens it cost than its own call, asked for as it came."""
    asked, came = json.dumps(turn.sample.calls[0]), json.dumps(turn.reply.calls[0].values)
    control = await sender.send(replace(sender.questions[turn], rewording=(asked, came)), turn.request.max_tokens)
    spent, needed = _tokens_of_reply(turn), _tokens_of_reply(control)
    is_alike = asked_and_got(control) == asked_and_got(turn) and control.reply.content == turn.reply.content
    # A count larger than the characters can account for includes thinking that we were not shown.
    if spent and needed and is_alike and spent <= len(asked) and 0 <= spent - needed <= len(asked) - len(came):
        turn.unseen_tokens = spent - needed


def _tokens_of_reply(turn: Turn) -> int | None:
    """The output tokens of a reply with one call. Thinking differs each time, and would drown a few tokens."""
    reply = turn.reply
    is_one_call = reply.usable and len(reply.calls) == 1 and reply.calls[0].values is not None
    return reply.output_tokens if is_one_call and not (reply.reasoning.strip() or reply.thinking_tokens) else None


def _parts_in_question(turns: list[Turn], norms: Norms) -> Iterator[tuple[Lookup, Turn]]:
    misses = [turn for turn in turns if may_be_the_prompt(probe_issues(turn, norms))]
    for turn in misses:
        if turn.sample.result is not None:
            yield Lookup("result", "the tool result", turn.sample.answer or ""), turn
    if uncalled := [turn for turn in misses if turn.sample.calls and not turn.probe.full_size]:
        # The longest prompt is the one that a small window cuts.
        longest = max(uncalled, key=lambda turn: turn.reply.prompt_tokens or 0)
        namespaced = [turn for turn in uncalled if turn.probe.is_namespaced]
        yield from ((_of_tools(turn.probe), turn) for turn in dict.fromkeys([uncalled[0], longest, *namespaced]))
    if turns[0].sample is turns[0].probe.samples[0]:
        yield from ((lookup, turns[0]) for lookup in _of_messages(turns[0].probe.shape))


def _of_tools(probe: Probe) -> Lookup:
    description = probe.tools[0]["description"]
    if probe.is_namespaced:
        return Lookup("namespaced_tools", "tools in a namespace, as the client sends all MCP tools", description)
    return Lookup("tools", "the tool definitions", description)


def _of_messages(shape: Shape) -> list[Lookup]:
    """The messages that a client adds around the user's own."""
    opening = zip(shape.opening_roles, OPENING_NOTES, strict=False)
    lookups = [Lookup("message", f"a {role} message", note) for role, note in opening if role != "user"]
    return [*lookups, Lookup("late_message", "a late system message", LATE_NOTE)] if shape.late_system else lookups


async def _grows(turn: Turn, text: str, sender: Sender) -> bool | None:
    if not (before := turn.reply.prompt_tokens):
        return None
    longer = replace(sender.questions[turn], rewording=(text, text + _PADDING))
    after = (await sender.send(longer, _CONTROL_TOKENS)).reply.prompt_tokens or 0
    return after > before if after == before or after >= before + _LEAST_GROWTH else None
