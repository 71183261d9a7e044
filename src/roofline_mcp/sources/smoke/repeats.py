"""Looking further where one server seems to give a call back at one time, and to lose it at another."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from roofline_mcp.checks.replicas import is_mixed, worth_repeating
from roofline_mcp.concurrency import gather
from roofline_mcp.engines.identify import identify
from roofline_mcp.engines.server import Server, ServerFacts
from roofline_mcp.errors import Unreachable
from roofline_mcp.recording.turn import Turn
from roofline_mcp.sources.smoke.sender import Sender
from roofline_mcp.text import excerpt

# Takes each turn as it comes, so that none is lost when the run ends early.
Keep = Callable[[Turn], None]
# With the turn that is repeated, the first round misses two good replicas of three once in 6,000 runs. Only a mixed
# one is followed by the second, which is sent whole and gives the share.
_FIRST_ROUND, _SECOND_ROUND, _INTRODUCTIONS = 8, 16, 6
_TITLES = {
    "engine": "engine",
    "version": "release",
    "model_source": "model",
    "tool_parser": "tool parser",
    "reasoning_parser": "reasoning parser",
    "context_tokens": "context window",
    "quantization": "quantization",
}


async def look_for_replicas(turns: Sequence[Turn], sender: Sender, keep: Keep) -> list[str]:
    """Repeat the clearest lost call, if there is one. The result is what the servers say differently of themselves."""
    suspect = worth_repeating(turns)
    if suspect is None:
        return []
    first = await _repeat(suspect, _FIRST_ROUND, sender, keep, streamed=suspect.request.streamed)
    if not (suspect.passing_error or is_mixed([suspect, *first])):
        return []
    await _repeat(suspect, _SECOND_ROUND, sender, keep, streamed=False)
    return _differences(await gather(partial(_introduce, sender.server) for _ in range(_INTRODUCTIONS)))


async def _repeat(turn: Turn, times: int, sender: Sender, keep: Keep, *, streamed: bool) -> list[Turn]:
    """They go in a row, or a balancer that takes its servers in turn could pick the same for each."""
    question = replace(sender.questions[turn], streamed=streamed)
    sender.meter.wanted += times

    async def once() -> Turn:
        again = await sender.send(question, turn.request.max_tokens, once=True)
        again.is_repeat = True
        sender.meter.count_reply()
        keep(again)
        return again

    return await gather([once] * times)


async def _introduce(server: Server) -> ServerFacts | None:
    with contextlib.suppress(Unreachable):
        return (await identify(server.http, server.facts.model)).facts
    return None


def _differences(introductions: Sequence[ServerFacts | None]) -> list[str]:
    """What a server leaves unsaid is no difference: that request may have failed."""
    told, sentences = list(filter(None, introductions)), []
    for name, title in _TITLES.items():
        values = sorted({str(value) for facts in told if (value := getattr(facts, name))})
        if len(values) > 1:
            listed = " and ".join(f"`{excerpt(value, 60)}`" for value in values[:3])
            sentences.append(f"Asked several times, the address gives its {title} as {listed}.")
    if {facts.has_tool_parser for facts in told} >= {True, False}:
        sentences.append("Asked several times, the address says both that it has a tool parser and that it has none.")
    if len({facts.chat_template for facts in told} - {None}) > 1:
        sentences.append("Asked several times, the address shows more than one chat template.")
    return sentences
