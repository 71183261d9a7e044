"""One parser against the samples, and all of an engine's parsers ranked by how they did."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

from roofline_mcp.catalog.limits import (
    TOKENS_PER_BURST,
    Limit,
    Way,
    goes_in_bursts,
    is_rare,
    limits_from,
    ranks_parsers,
)
from roofline_mcp.catalog.registry import Registry, releases_with
from roofline_mcp.concurrency import gather
from roofline_mcp.models.sample import Sample
from roofline_mcp.proof import judge
from roofline_mcp.proof.judge import Fault
from roofline_mcp.proof.readers import NotRun, Pair, Reader, Reading
from roofline_mcp.vocabulary import Kind

T = TypeVar("T")
_WAYS: dict[Way, str] = {"whole": "whole", "streamed": "streamed", "bursts": "streamed several tokens at a time"}


@dataclass(frozen=True)
class Failure:
    sample: Sample
    way: Way
    fault: Fault

    def __str__(self) -> str:
        return f"on the `{self.sample.name}` sample, {_WAYS[self.way]}, it {self.fault.words}"


@dataclass(frozen=True)
class Trial:
    kind: Kind
    parser: str
    # An ordinary sample counts once for each way in which it is read.
    tried: int = 0
    failures: tuple[Failure, ...] = ()
    # Those that ordinary traffic survives, which do not count against it.
    rare_failures: tuple[Failure, ...] = ()
    # Whether it got any call, or any thinking, right.
    reads_some: bool = False
    # The markup that readings left in the answer.
    leftovers: tuple[str, ...] = ()
    # Why it could not be tried at all, or not on a stream.
    not_run: str | None = None
    not_streamed: str | None = None
    # False for a parser that only the samples speak for.
    in_catalog: bool = True

    @property
    def passed(self) -> int:
        return self.tried - len(self.failures)

    @property
    def share(self) -> float:
        return self.passed / self.tried if self.tried else 0

    @property
    def passes(self) -> bool:
        return self.tried > 0 and not self.failures and not self.ignores_markup

    @property
    def ignores_markup(self) -> bool:
        """Some parsers pick JSON out of any text. The catalog's own may only be leaving a special token."""
        return self.kind == "tool" and bool(self.leftovers) and not self.in_catalog

    @property
    def limits(self) -> tuple[Limit, ...]:
        """What it gets wrong. Empty for a parser that reads nothing, which is simply the wrong one."""
        failures = (*self.failures, *self.rare_failures) if self.reads_some else ()
        return limits_from([(self._what_it_tests(each.sample), each.way, each.fault.damage) for each in failures])

    def _what_it_tests(self, sample: Sample) -> str:
        """What a sample's calls hold is nothing to a reasoning parser."""
        if self.kind == "tool" or not sample.calls:
            return sample.name
        return "after_thinking" if sample.thinking else "no_thinking"

    def __str__(self) -> str:
        result = f"passed {self.passed} of {self.tried} checks" if self.tried else "was not tried"
        return f"{self.kind} parser `{self.parser}` {result}"


def samples_for(kind: Kind, samples: Sequence[Sample]) -> list[Sample]:
    """Those to rank by, the most telling first. A reasoning parser must also leave alone a reply with no thinking."""
    samples = [sample for sample in samples if ranks_parsers(sample.name)]
    if kind == "tool":
        return [sample for sample in samples if sample.calls]
    # The text beside a call is the tool parser's to keep. A model that always thinks does so alike in every sample.
    thinking = [sample for sample in samples if sample.thinking and not (sample.calls and sample.answer)]
    thinking = [sample for sample in thinking if goes_in_bursts(sample.name)] or thinking
    return thinking and [*thinking, *[sample for sample in samples if not sample.thinking][:1]]


async def try_parser(reader: Reader, kind: Kind, pair: Pair, samples: Sequence[Sample]) -> Trial:
    """The pair's parser of this kind, beside the other one as on a server, or alone if the other cannot run.

    Raises:
        NoProof: the engine stopped answering.
    """
    reason = "no sample has anything for it to read"
    alone = Pair(None, None).using(kind, pair.name(kind))
    for attempt in dict.fromkeys((pair, alone)) if samples else ():
        try:
            return await _try_pair(reader, kind, attempt, samples)
        except NotRun as error:
            reason = str(error)
    return Trial(kind, pair.name(kind) or "", not_run=reason)


async def with_other_samples(reader: Reader, trial: Trial, pair: Pair, samples: Sequence[Sample]) -> Trial:
    """The trial of the pair's tool parser, after the samples that parsers are not ranked by.

    Raises:
        NoProof: the engine stopped answering.
    """
    if not trial.reads_some:
        return trial
    more = await try_parser(reader, "tool", pair, [sample for sample in samples if not ranks_parsers(sample.name)])
    return replace(
        trial,
        tried=trial.tried + more.tried,
        failures=trial.failures + more.failures,
        rare_failures=trial.rare_failures + more.rare_failures,
    )


async def rank(
    reader: Reader, kind: Kind, pair: Pair, samples: Sequence[Sample], registry: Registry, documented: Sequence[str]
) -> list[Trial]:
    """Best first: the `documented` parsers whatever their result, and those others that read the first sample.

    Raises:
        NoProof: the engine stopped answering.
    """

    async def trial_of(name: str) -> Trial:
        return await try_parser(reader, kind, pair.using(kind, name), samples)

    async def trial_of_rival(name: str) -> Trial | None:
        is_rival = await _reads(reader, kind, pair.using(kind, name), samples[0])
        return replace(await trial_of(name), in_catalog=False) if is_rival else None

    trials = await _run(reader, (partial(trial_of, name) for name in documented))
    if samples and not (reader.is_in_use and any(trial.passes for trial in trials)):
        others = sorted(registry.names(kind).difference(documented))
        trials += filter(None, await _run(reader, (partial(trial_of_rival, name) for name in others)))

    def standing(trial: Trial) -> tuple[float, ...]:
        place = documented.index(trial.parser) if trial.parser in documented else len(documented)
        # The parser that has been there longest is the general one; later ones add some model's quirks.
        return -trial.share, place, len(trial.leftovers), -len(releases_with(registry.engine, kind, trial.parser))

    return sorted(trials, key=standing)


async def _run(reader: Reader, jobs: Iterable[Callable[[], Awaitable[T]]]) -> list[T]:
    return await gather(jobs) if reader.is_in_use else [await job() for job in jobs]


async def _reads(reader: Reader, kind: Kind, pair: Pair, sample: Sample) -> bool:
    try:
        [reading] = await reader.read(pair, [sample], None)
    except NotRun:
        return False
    return _fault(kind, sample, reading) is None


async def _try_pair(reader: Reader, kind: Kind, pair: Pair, samples: Sequence[Sample]) -> Trial:
    checks = await _checks(reader, pair, samples, "whole", [None])
    not_streamed = None
    try:
        checks += await _checks(reader, pair, samples, "streamed", [1])
        in_bursts = [sample for sample in samples if goes_in_bursts(sample.name)]
        checks += await _checks(reader, pair, in_bursts, "bursts", TOKENS_PER_BURST)
    except NotRun as error:
        not_streamed = str(error)

    failures, rare_failures, reads_some = [], [], False
    for sample, way, readings in checks:
        faults = [fault for reading in readings if (fault := _fault(kind, sample, reading))]
        if grave := [fault for fault in faults if not Limit(sample.name, fault.damage).is_rare]:
            failures.append(Failure(sample, way, grave[0]))
        elif faults:
            rare_failures.append(Failure(sample, way, faults[0]))
        reads_some |= not grave and bool(kind == "tool" or sample.thinking)
    leftovers = (judge.leftover(sample, readings[0]) for sample, way, readings in checks if way != "bursts")
    return Trial(
        kind,
        pair.name(kind) or "",
        tried=sum(not is_rare(sample.name) for sample, _, _ in checks),
        failures=tuple(failures),
        rare_failures=tuple(rare_failures),
        reads_some=reads_some,
        leftovers=tuple(filter(None, leftovers)),
        not_streamed=not_streamed,
    )


async def _checks(
    reader: Reader, pair: Pair, samples: Sequence[Sample], way: Way, delta_sizes: Sequence[int | None]
) -> list[tuple[Sample, Way, Sequence[Reading]]]:
    """Each sample with its reading at each size of delta."""
    by_size = [await reader.read(pair, samples, size) for size in delta_sizes]
    return [(sample, way, readings) for sample, *readings in zip(samples, *by_size, strict=True)]


def _fault(kind: Kind, sample: Sample, reading: Reading) -> Fault | None:
    return judge.call_fault(sample, reading) if kind == "tool" else judge.thinking_fault(sample, reading)
