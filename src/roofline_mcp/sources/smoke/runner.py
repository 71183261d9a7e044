"""A smoke run: send every probe at once, look into what seems wrong, then confirm it with other wordings."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from roofline_mcp.backend.connection import Connection
from roofline_mcp.catalog.engines import client_traits, known_engine
from roofline_mcp.checks.results import probe_results
from roofline_mcp.concurrency import gather
from roofline_mcp.doors import Door
from roofline_mcp.engines.identify import identify
from roofline_mcp.engines.status import raise_if_no_engine_answers, raise_if_not_ready
from roofline_mcp.errors import BadInput
from roofline_mcp.json_values import Json
from roofline_mcp.recording.recording import Recording
from roofline_mcp.recording.turn import Depth, Probe, Sample, Turn
from roofline_mcp.sources.smoke.follow_ups import (
    converse,
    count_unseen_tokens,
    look_up,
    lookups_for,
    pass_thinking_back,
    with_unexplained_edges,
)
from roofline_mcp.sources.smoke.probes import probes_for
from roofline_mcp.sources.smoke.requests import Question
from roofline_mcp.sources.smoke.sender import Sender
from roofline_mcp.vocabulary import Progress

# Templates read one or the other.
_THINKING_SWITCHES = ("enable_thinking", "thinking")


@dataclass(frozen=True)
class SmokeOptions:
    depth: Depth = "quick"
    client: str | None = None
    repeat: int = 1
    sends_full_size: bool = True
    # The names of the checks to run. With none, all those of the depth.
    only: Sequence[str] = ()
    # Turn the model's thinking off, where its template has a switch.
    no_thinking: bool = False
    # Requests at once, in place of what the server says of its slots.
    concurrency: int | None = None
    # When the whole run must end, on anyio's clock.
    deadline: float = math.inf
    door: Door = field(default_factory=Door)


async def record_smoke(
    front: Connection, options: SmokeOptions, progress: Progress, behind: Connection | None = None
) -> Recording:
    """Run the probes on a server. If it is a proxy and the engine is `behind` it, run them there first.

    Raises:
        BadInput: the server has no model.
        Unreachable: it went away, is still loading, or lets no chat request through to a model.
    """
    if not front.server.facts.model:
        raise BadInput(f"{front.stack.url} lists no model.", "Load one, or give its name as `model`.")
    if behind is None:
        return await _Runner(front, options, progress).run()
    direct = await _Runner(behind, options, _half(progress, "engine", 0)).run()
    return await _Runner(front, options, _half(progress, "proxy", 1), direct).run()


class _Runner:
    def __init__(
        self, connection: Connection, options: SmokeOptions, progress: Progress, direct: Recording | None = None
    ) -> None:
        self._stack, self._direct = replace(connection.stack, client=options.client), direct
        self._detection = (direct.stack if direct else connection.stack).detection
        self._sender = Sender(connection.server, thinks=bool(self._detection and self._detection.thinks_by_default))
        self._repeat, self._progress = options.repeat, progress
        chosen = probes_for(options.depth, options.client, self._detection.call_format if self._detection else None)
        self._probes = [probe for probe in chosen if options.sends_full_size or not probe.full_size]
        self._turns: dict[str, list[Turn]] = {probe.name: [] for probe in self._probes}
        self._done = 0

    async def run(self) -> Recording:
        await gather(partial(self._try, probe) for probe in self._probes if not probe.runs_late)
        self._raise_if_all_refused()
        await self._learn_window()
        for probe in sorted(self._probes, key=lambda probe: probe.is_slow):
            if probe.runs_late:
                await self._try(probe)
        await self._look_into(self._recording.turns)
        if doubted := [result.probe for result in probe_results(self._recording) if result.is_in_doubt]:
            await self._progress(self._done + 0.5, len(self._probes) + 1, "Trying other wordings of what looks wrong")
            added = await gather(partial(self._ask_other_wordings, probe) for probe in doubted)
            await self._look_into([turn for turns in added for turn in turns])
        return self._recording

    @property
    def _recording(self) -> Recording:
        turns = [turn for turns in self._turns.values() for turn in turns]
        return Recording(self._stack, turns, self._probes, self._repeat, self._direct)

    async def _try(self, probe: Probe) -> None:
        if probe.method == "converse":
            talks = await gather(partial(converse, probe, self._sender, streamed=mode) for mode in probe.modes)
            self._turns[probe.name] += [turn for talk in talks for turn in talk]
        elif probe.method == "pass_back":
            if any(turn.reply.reasoning.strip() for turn in self._recording.turns):
                self._turns[probe.name] += await pass_thinking_back(probe, self._sender)
        elif probe.method == "crowd":
            await self._ask(probe, probe.samples)
        else:
            rounds = 1 if probe.full_size else self._repeat
            await self._ask(probe, list(itertools.islice(itertools.cycle(probe.samples), rounds)))
        self._done += 1
        await self._progress(self._done, len(self._probes) + 1, f"Probed {probe.name}")

    async def _ask(self, probe: Probe, samples: Sequence[Sample]) -> list[Turn]:
        extra = self._thinking_fields(probe)
        questions = (Question(probe, sample, streamed, fields=extra) for sample in samples for streamed in probe.modes)
        turns = await gather(partial(self._sender.ask, question) for question in questions)
        self._turns[probe.name] += turns
        return turns

    async def _ask_other_wordings(self, probe: Probe) -> list[Turn]:
        return await self._ask(probe, probe.samples[self._repeat :]) if probe.method == "ask" else []

    async def _look_into(self, turns: Sequence[Turn]) -> None:
        lookups = [partial(look_up, *wanted, self._sender) for wanted in lookups_for(turns, self._recording)]
        counts = [partial(count_unseen_tokens, turn, self._sender) for turn in with_unexplained_edges(turns)]
        await gather([*lookups, *counts])

    def _thinking_fields(self, probe: Probe) -> Json:
        if probe.thinking is None:
            return {}
        traits = client_traits(self._sender.server.facts.engine)
        if "chat" not in traits.takes_switch:
            return (traits.thinking_on if probe.thinking else traits.thinking_off).get("chat", {})
        known = self._detection
        switch = known and (known.thinking_on_switch if probe.thinking else known.thinking_switch)
        return {"chat_template_kwargs": dict(switch or dict.fromkeys(_THINKING_SWITCHES, probe.thinking))}

    def _raise_if_all_refused(self) -> None:
        exchanges = [turn.exchange for turn in self._recording.turns if turn.exchange and turn.reply.api == "chat"]
        if len({exchange.status for exchange in exchanges}) == 1:
            raise_if_not_ready(self._sender.server.http, exchanges[0])
            raise_if_no_engine_answers(self._sender.server.http.url, exchanges)

    async def _learn_window(self) -> None:
        """An engine that loads models on demand tells its context window only after the first request."""
        server = self._sender.server
        engine = server.facts.engine
        if server.facts.context_tokens is None and engine and known_engine(engine).identity.loads_on_demand:
            loaded = await identify(server.http, server.facts.model)
            self._sender.server = server.with_facts(context_tokens=loaded.facts.context_tokens)
            self._stack = replace(self._stack, facts=self._sender.server.facts)


def _half(progress: Progress, hop: str, halves_done: int) -> Progress:
    async def report(done: float, total: float | None, message: str) -> None:
        await progress(done + halves_done * (total or 0), total and 2 * total, f"{message} on the {hop}")

    return report
