"""A smoke run: send every probe at once, look into what seems wrong, then confirm it with other wordings."""

import contextlib
import itertools
import math
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import anyio

from roofline_mcp.backend.connection import Connection, studied
from roofline_mcp.catalog.engines import known_engine
from roofline_mcp.checks.expectations import probe_issues
from roofline_mcp.checks.issues import Blame
from roofline_mcp.checks.norms import Norms
from roofline_mcp.checks.results import probe_results
from roofline_mcp.concurrency import gather, in_background
from roofline_mcp.doors import Door
from roofline_mcp.engines.status import raise_if_no_engine_answers, raise_if_not_ready
from roofline_mcp.errors import BadInput, Unreachable
from roofline_mcp.models.detection import Detection
from roofline_mcp.recording.recording import EarlyEnd, Recording
from roofline_mcp.recording.turn import Depth, Probe, Sample, Turn
from roofline_mcp.sources.smoke.endings import EndRun, out_of_time
from roofline_mcp.sources.smoke.follow_ups import (
    converse,
    count_unseen_tokens,
    look_up,
    lookups_for,
    pass_thinking_back,
    planned_replies,
    with_unexplained_edges,
)
from roofline_mcp.sources.smoke.hidden_output import find_raw_output, with_hidden_output
from roofline_mcp.sources.smoke.meter import progress_words
from roofline_mcp.sources.smoke.probes import named_probes, probes_for
from roofline_mcp.sources.smoke.repeats import look_for_replicas
from roofline_mcp.sources.smoke.requests import Question
from roofline_mcp.sources.smoke.sender import AT_ONCE, Sender
from roofline_mcp.sources.smoke.thinking_switch import thinking_fields
from roofline_mcp.vocabulary import Progress
from roofline_mcp.wire.reply import ROUTES

# Work that a failing server will need, to be done beside the follow-ups.
OnDoubt = Callable[[Connection], Awaitable[None]]
_TICK_S, _HAIR = 1, 1e-6
_LONG_WAIT_S = 180
_QUICKER_RUN = "For a quicker run, use {switch:no_thinking}."
# Open requests end this much before the run does, so that what came of them is kept.
_MOMENT_S = 0.1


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


class SmokeRun:
    """The probes on a server. If it is a proxy and the engine is `behind` it, they run there first.

    Raises:
        BadInput: the server has no model, or `only` names no check.
    """

    def __init__(
        self,
        front: Connection,
        options: SmokeOptions,
        progress: Progress,
        behind: Connection | None = None,
        on_doubt: OnDoubt | None = None,
    ) -> None:
        if not front.server.facts.model:
            unlisted = BadInput(f"{front.stack.url} lists no model.", "Load one, or give its name as `model`.")
            raise front.server.facts.why_no_model or unlisted
        if behind and (refusal := behind.server.facts.why_no_model):
            raise refusal
        self._front, self._options, self._progress, self._is_proxied = front, options, progress, behind is not None
        self._hop = _Hop(behind or front, options, on_doubt=on_doubt)

    async def record(self) -> Recording:
        """All the turns, or those that came before the server was found too slow, too busy or gone.

        Raises:
            Unreachable: it is still loading, or lets no chat request through to a model.
        """
        if not self._is_proxied:
            return await self._hop.run(self._progress)
        direct = await self._hop.run(_half(self._progress, "Engine", 0))
        if direct.early_end:
            return direct
        self._hop = _Hop(self._front, self._options, direct)
        return await self._hop.run(_half(self._progress, "Proxy", 1))

    def so_far(self) -> Recording:
        """What a run that was cancelled had learned."""
        return self._hop.ended_by(EarlyEnd("cancelled", "The run was cancelled."))


class _Hop:
    """The run on one address."""

    def __init__(
        self,
        connection: Connection,
        options: SmokeOptions,
        direct: Recording | None = None,
        on_doubt: OnDoubt | None = None,
    ) -> None:
        self._connection, self._options, self._direct, self._on_doubt = connection, options, direct, on_doubt
        self._sender = Sender(connection.server, _at_once(connection, options), options.deadline - _MOMENT_S)
        self._turns: list[Turn] = []
        self._finished: set[str] = set()
        self._differing_facts: Sequence[str] = ()
        self._reports = itertools.count()
        self._is_in_doubt = False
        # Set by the first sign that the server is at fault, or else once every probe has been answered.
        self._has_an_opinion = anyio.Event()
        self._plan()

    async def run(self, progress: Progress) -> Recording:
        try:
            async with in_background(partial(self._keep_reporting, progress)):
                with anyio.CancelScope(deadline=self._options.deadline) as in_time:
                    await gather([self._probe, self._prepare_for_a_failure])
        except EndRun as end:
            self._turns += [turn for turn in end.turns if turn not in self._turns]
            return self.ended_by(end.early_end)
        if in_time.cancelled_caught:
            return self.ended_by(out_of_time(self._sender.meter.speed().seconds, self._sender.server.http))
        await self._report(progress)
        return self._recording

    def ended_by(self, early_end: EarlyEnd) -> Recording:
        replies = Counter(turn.probe.name for turn in self._turns)
        short = (probe for probe in self._probes if replies[probe.name] < planned_replies(probe, self._options.repeat))
        unfinished = tuple(probe.name for probe in short if probe.name not in self._finished)
        return replace(self._recording, early_end=replace(early_end, unfinished_probes=unfinished))

    @property
    def _recording(self) -> Recording:
        places = {probe.name: place for place, probe in enumerate(self._probes)}

        def place_of(turn: Turn) -> tuple[int, bool, int, bool]:
            samples = turn.probe.samples if turn.probe.method in ("ask", "crowd") else ()
            wording = samples.index(turn.sample) if turn.sample in samples else 0
            return places[turn.probe.name], turn.is_repeat, wording, turn.request.streamed

        facts, known = self._sender.server.facts, self._connection.stack
        version = known.engine_version or facts.version
        stack = replace(known, client=self._options.client, facts=facts, engine_version=version)
        return Recording(
            stack,
            sorted(self._turns, key=place_of),
            self._probes,
            self._options.repeat,
            self._direct,
            self._sender.meter.speed(),
            differing_facts=self._differing_facts,
        )

    def _plan(self) -> None:
        """Choose the probes, by what is known of the model so far."""
        options, sender = self._options, self._sender
        model = self._model = (self._direct.stack if self._direct else self._connection.stack).detection
        call_format = model.call_format if model else None
        if options.only:
            chosen = named_probes(options.only, options.client, call_format)
        else:
            chosen = probes_for(options.depth, options.client, call_format)
        self._probes = [probe for probe in chosen if options.sends_full_size or not probe.full_size]
        if options.no_thinking:
            self._probes = [probe for probe in self._probes if not probe.is_about_thinking] or self._probes
            facts = sender.server.facts
            sender.thinking_off = {api: thinking_fields(facts, model, api, thinks=False) for api in ROUTES}
        self._note_whether_it_thinks(model)
        sender.meter.wanted = sum(planned_replies(probe, options.repeat) for probe in self._probes)

    async def _probe(self) -> None:
        # Only these need to know the model's format or its switch. The others do not wait for the detection.
        if self._options.no_thinking or any(probe.marker or probe.is_about_thinking for probe in self._probes):
            await self._study()
            self._plan()
        await gather([self._send_first_wave, self._study, self._fetch_the_history_prompt])
        self._raise_if_all_refused()
        self._sender.server = self._sender.server.with_release_in(t.exchange for t in self._turns if t.exchange)
        await self._learn_window()
        for probe in sorted(self._probes, key=lambda probe: probe.is_slow):
            if probe.runs_late:
                await self._try(probe)
        self._is_in_doubt |= any(result.faults or result.is_in_doubt for result in probe_results(self._recording))
        self._has_an_opinion.set()
        await gather([self._follow_up, self._look_for_replicas])

    async def _send_first_wave(self) -> None:
        """A stream of prose goes first: no parser holds it back, so it shows the server's speed at once."""
        early = sorted((probe for probe in self._probes if not probe.runs_late), key=lambda probe: bool(probe.tools))
        await gather(partial(self._try, probe) for probe in early)

    async def _study(self) -> None:
        self._connection = await studied(self._connection)
        model = self._connection.stack.detection
        if model and False in (model.shows_tools, model.keeps_results):
            self._doubt()
        self._note_whether_it_thinks(model)

    def _note_whether_it_thinks(self, model: Detection | None) -> None:
        self._sender.meter.model_thinks |= bool(model and model.thinks_by_default and not self._options.no_thinking)

    async def _fetch_the_history_prompt(self) -> None:
        """Every run looks this one up, and the server remembers it."""
        server = self._sender.server
        for probe in self._probes:
            if probe.method == "ask" and probe.samples[0].result is not None and probe.shape.api == "chat":
                request = Question(probe, probe.samples[0], False).request(server.facts.model, None)
                await server.rendered_prompt(request | self._sender.thinking_off.get("chat", {}))
                return

    async def _follow_up(self) -> None:
        await self._look_into([turn for turn in self._recording.turns if not turn.is_repeat])
        doubted = [result.probe for result in probe_results(self._recording) if result.is_in_doubt]
        if added := await gather(partial(self._ask_other_wordings, probe) for probe in doubted):
            await self._look_into([turn for turns in added for turn in turns])

    async def _look_for_replicas(self) -> None:
        self._differing_facts = await look_for_replicas(self._recording.turns, self._sender, self._turns.append)

    def _doubt(self) -> None:
        self._is_in_doubt = True
        self._has_an_opinion.set()

    async def _prepare_for_a_failure(self) -> None:
        await self._has_an_opinion.wait()
        if self._on_doubt and self._is_in_doubt:
            await self._on_doubt(await studied(self._connection))

    async def _keep_reporting(self, progress: Progress) -> None:
        """Fresh figures each second, where `kept_alive` would only repeat the last."""
        while True:
            await self._report(progress)
            await anyio.sleep(_TICK_S)

    async def _report(self, progress: Progress) -> None:
        speed = self._sender.meter.speed()
        words = progress_words(speed, self._sender.server.http.backoff.left_s)
        if speed.model_thinks and speed.left_s > _LONG_WAIT_S and not self._options.no_thinking:
            words += f". {self._options.door.say(_QUICKER_RUN)}"
        # Progress must rise with each report, whether or not a reply has come.
        await progress(speed.replies + next(self._reports) * _HAIR, speed.wanted + 1, words)

    async def _try(self, probe: Probe) -> None:
        if probe.method == "converse":
            await gather(partial(converse, probe, self._ask_one, streamed=mode) for mode in probe.modes)
        elif probe.method == "pass_back":
            if any(turn.reply.reasoning.strip() for turn in self._turns) or not self._turns:
                await pass_thinking_back(probe, self._ask_one, self._sender)
        elif probe.method == "crowd":
            await self._ask(probe, probe.samples)
        else:
            rounds = 1 if probe.full_size else self._options.repeat
            await self._ask(probe, list(itertools.islice(itertools.cycle(probe.samples), rounds)))
        self._finished.add(probe.name)

    async def _ask(self, probe: Probe, samples: Sequence[Sample]) -> list[Turn]:
        facts, modes = self._sender.server.facts, probe.modes if probe.tools else probe.modes[::-1]
        extra = {} if probe.thinking is None else thinking_fields(facts, self._model, "chat", thinks=probe.thinking)
        questions = (Question(probe, sample, streamed, fields=extra) for sample in samples for streamed in modes)
        return await gather(partial(self._ask_one, question) for question in questions)

    async def _ask_one(self, question: Question) -> Turn:
        turn = await self._sender.ask(question)
        self._turns.append(turn)
        issues = probe_issues(turn, Norms())
        if any(issue.blame in (Blame.STACK, Blame.SUSPECT) for issue in issues):
            self._doubt()
        await self._sender.look_behind(turn, issues)
        return turn

    async def _ask_other_wordings(self, probe: Probe) -> list[Turn]:
        others = probe.samples[self._options.repeat :] if probe.method == "ask" else ()
        self._sender.meter.wanted += len(others) * len(probe.modes)
        return await self._ask(probe, others)

    async def _look_into(self, turns: Sequence[Turn]) -> None:
        lookups = [partial(look_up, *wanted, self._sender) for wanted in lookups_for(turns, self._recording)]
        counts = [partial(count_unseen_tokens, turn, self._sender) for turn in with_unexplained_edges(turns)]
        twins = [partial(find_raw_output, turn, self._sender) for turn in with_hidden_output(turns, self._sender)]
        await gather([*lookups, *counts, *twins])

    def _raise_if_all_refused(self) -> None:
        exchanges = [turn.exchange for turn in self._turns if turn.exchange and turn.reply.api == "chat"]
        if len({exchange.status for exchange in exchanges}) == 1:
            raise_if_not_ready(self._sender.server.http, exchanges[0])
            raise_if_no_engine_answers(self._sender.server.http.url, exchanges)

    async def _learn_window(self) -> None:
        """An engine that loads models on demand tells its context window only after the first request."""
        server = self._sender.server
        engine = server.facts.engine
        if server.facts.context_tokens is None and engine and known_engine(engine).identity.loads_on_demand:
            with contextlib.suppress(Unreachable):
                loaded = await server.described({}, server.facts.model)
                self._sender.server = server.with_facts(context_tokens=loaded.facts.context_tokens)


def _at_once(connection: Connection, options: SmokeOptions) -> int:
    """More requests than slots would only wait, and hold threads that the server needs for its other callers."""
    command = connection.stack.command
    slots = connection.server.facts.slots or (command.slots if command else None)
    return options.concurrency or min(slots if slots and slots > 0 else AT_ONCE, AT_ONCE)


def _half(progress: Progress, hop: str, halves_done: int) -> Progress:
    async def report(done: float, total: float | None, message: str) -> None:
        await progress(done + halves_done * (total or 0), total and 2 * total, f"{hop}: {message}")

    return report
