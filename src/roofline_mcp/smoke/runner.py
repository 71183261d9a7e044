"""A smoke run: send every probe at once, look into what seems wrong, then confirm it with other wordings."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import anyio

from roofline_mcp.catalog.formats import call_format
from roofline_mcp.engines.identify import identify
from roofline_mcp.engines.server import Server, ServerFacts
from roofline_mcp.engines.status import raise_if_not_ready
from roofline_mcp.errors import Unreachable
from roofline_mcp.json_values import Json
from roofline_mcp.models.detection import Detection
from roofline_mcp.smoke import conversations
from roofline_mcp.smoke.attempt import Attempt, Trial
from roofline_mcp.smoke.delivery import raise_if_no_engine_answers
from roofline_mcp.smoke.judge import Outcome, judge
from roofline_mcp.smoke.probes import COMMON_MARKER, Depth, Probe, Sample, probes_for
from roofline_mcp.smoke.prompts import inspect_prompts
from roofline_mcp.smoke.requests import Question
from roofline_mcp.smoke.sender import Sender
from roofline_mcp.vocabulary import Progress, no_progress

T = TypeVar("T")
# Templates read one or the other.
_THINKING_SWITCHES = ("enable_thinking", "thinking")


@dataclass(frozen=True)
class Options:
    depth: Depth = "quick"
    client: str | None = None
    repeat: int = 1


@dataclass(frozen=True)
class Run:
    url: str
    has_key: bool
    # As they stand once the model is loaded.
    facts: ServerFacts
    outcomes: Sequence[Outcome]

    @property
    def attempts(self) -> list[Attempt]:
        return [attempt for outcome in self.outcomes for attempt in outcome.trial.attempts]


async def smoke(
    server: Server,
    options: Options,
    detection: Detection | None = None,
    progress: Progress = no_progress,
    direct: Run | None = None,
) -> Run:
    """`direct` is the same run on the engine, when `server` is a proxy in front of it.

    Raises:
        Unreachable: the server went away, is still loading, or lets no chat request through to a model.
    """
    runner = _Runner(server, options, detection, progress, direct.outcomes if direct else ())
    return await runner.run()


class _Runner:
    def __init__(
        self,
        server: Server,
        options: Options,
        detection: Detection | None,
        progress: Progress,
        direct: Sequence[Outcome],
    ) -> None:
        self._sender = Sender(server, thinks=bool(detection and detection.thinks_by_default))
        self._repeat, self._detection, self._progress, self._direct = options.repeat, detection, progress, direct
        self._trials = [Trial(probe) for probe in probes_for(options.depth, options.client, _marker(detection))]
        self._done = 0

    async def run(self) -> Run:
        await _gather(partial(self._try, trial) for trial in self._trials if not trial.probe.runs_late)
        self._raise_if_all_refused()
        await self._learn_window()
        for trial in self._trials:
            if trial.probe.runs_late:
                await self._try(trial)
        await self._inspect(self._attempts())
        if doubted := [outcome.trial for outcome in self._judge() if outcome.is_in_doubt]:
            await self._progress(self._done + 0.5, len(self._trials) + 1, "Trying other wordings of what looks wrong")
            added = await _gather(partial(self._ask_other_wordings, trial) for trial in doubted)
            await self._inspect([attempt for attempts in added for attempt in attempts])
        server = self._sender.server
        return Run(server.http.url, server.http.has_key, server.facts, self._judge())

    async def _try(self, trial: Trial) -> None:
        probe = trial.probe
        if probe.method == "converse":
            talks = await _gather(partial(conversations.converse, probe, self._sender, streamed=m) for m in probe.modes)
            trial.attempts += [attempt for talk in talks for attempt in talk]
        elif probe.method == "pass_back":
            if any(attempt.reply.reasoning.strip() for attempt in self._attempts()):
                trial.attempts += await conversations.pass_thinking_back(probe, self._sender)
        else:
            count = len(probe.samples) if probe.method == "crowd" else 1 if probe.full_size else self._repeat
            await self._ask(trial, [probe.samples[turn % len(probe.samples)] for turn in range(count)])
        self._done += 1
        await self._progress(self._done, len(self._trials) + 1, f"Probed {probe.name}")

    async def _ask(self, trial: Trial, samples: Sequence[Sample]) -> list[Attempt]:
        probe, fields = trial.probe, self._thinking_fields(trial.probe)
        questions = (Question(probe, sample, streamed, fields=fields) for sample in samples for streamed in probe.modes)
        attempts = await _gather(partial(self._sender.ask, question) for question in questions)
        trial.attempts += attempts
        return attempts

    async def _ask_other_wordings(self, trial: Trial) -> list[Attempt]:
        return await self._ask(trial, trial.probe.samples[self._repeat :]) if trial.probe.method == "ask" else []

    async def _inspect(self, attempts: Sequence[Attempt]) -> None:
        await _gather(inspect_prompts(attempts, self._attempts(), self._sender))

    def _thinking_fields(self, probe: Probe) -> Json:
        if probe.thinking is None:
            return {}
        if self._sender.server.facts.engine == "ollama":
            return {"reasoning_effort": "medium" if probe.thinking else "none"}
        known = self._detection
        switch = known and (known.thinking_on_switch if probe.thinking else known.thinking_switch)
        return {"chat_template_kwargs": dict(switch or dict.fromkeys(_THINKING_SWITCHES, probe.thinking))}

    def _raise_if_all_refused(self) -> None:
        exchanges = [attempt.heard.exchange for attempt in self._attempts() if attempt.reply.api == "chat"]
        if len({exchange.status for exchange in exchanges}) == 1:
            raise_if_not_ready(self._sender.server.http, exchanges[0])
            raise_if_no_engine_answers(self._sender.server.http.url, exchanges)

    async def _learn_window(self) -> None:
        """An engine that loads models on demand tells its context window only after the first request."""
        server = self._sender.server
        if server.facts.context_tokens is None and server.facts.engine in ("ollama", "llamacpp"):
            self._sender.server = await identify(server.http, server.facts.model)

    def _attempts(self) -> list[Attempt]:
        return [attempt for trial in self._trials for attempt in trial.attempts]

    def _judge(self) -> list[Outcome]:
        return judge(self._trials, self._sender.server.facts.context_tokens, self._direct)


def _marker(detection: Detection | None) -> str:
    known = call_format(detection.call_format) if detection and detection.call_format else None
    return known.marker if known and not known.bare else COMMON_MARKER


async def _gather(jobs: Iterable[Callable[[], Awaitable[T]]]) -> list[T]:
    """Run the jobs at once, and give their results in order.

    Raises:
        Unreachable: a job did, and the others were cancelled.
    """
    results: dict[int, Any] = {}

    async def keep(position: int, job: Callable[[], Awaitable[T]]) -> None:
        results[position] = await job()

    try:
        async with anyio.create_task_group() as tasks:
            for position, job in enumerate(jobs):
                tasks.start_soon(keep, position, job)
    except* Unreachable as errors:
        raise errors.exceptions[0] from None
    return [results[position] for position in sorted(results)]
