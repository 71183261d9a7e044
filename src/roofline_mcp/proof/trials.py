"""One parser against the samples, and all of an engine's parsers ranked by how they did."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from roofline_mcp.catalog.registry import Registry, releases_with
from roofline_mcp.models.samples import Sample
from roofline_mcp.proof import judge
from roofline_mcp.proof.readers import NotRun, Pair, Reader
from roofline_mcp.vocabulary import Kind


@dataclass(frozen=True)
class Failure:
    sample: Sample
    streamed: bool
    # Words that follow the parser's name.
    fault: str

    def __str__(self) -> str:
        return f"on the `{self.sample.name}` sample, {'streamed' if self.streamed else 'whole'}, it {self.fault}"


@dataclass(frozen=True)
class Trial:
    kind: Kind
    parser: str
    # A sample counts once whole and once streamed.
    tried: int = 0
    failures: tuple[Failure, ...] = ()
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

    def __str__(self) -> str:
        result = f"passed {self.passed} of {self.tried} checks" if self.tried else "was not tried"
        return f"{self.kind} parser `{self.parser}` {result}"


def samples_for(kind: Kind, samples: Sequence[Sample]) -> list[Sample]:
    """The most telling first. A reasoning parser must also leave alone a reply with thinking switched off."""
    if kind == "tool":
        return [sample for sample in samples if sample.calls]
    thinking = [sample for sample in samples if sample.thinking]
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


async def rank(
    reader: Reader, kind: Kind, pair: Pair, samples: Sequence[Sample], registry: Registry, documented: Sequence[str]
) -> list[Trial]:
    """Best first: the `documented` parsers whatever their result, and those others that read the first sample.

    Raises:
        NoProof: the engine stopped answering.
    """
    trials = [await try_parser(reader, kind, pair.using(kind, name), samples) for name in documented]
    if samples and not (reader.is_in_use and any(trial.passes for trial in trials)):
        for name in sorted(registry.names(kind).difference(documented)):
            if await _reads(reader, kind, pair.using(kind, name), samples[0]):
                trial = await try_parser(reader, kind, pair.using(kind, name), samples)
                trials.append(replace(trial, in_catalog=False))

    def standing(trial: Trial) -> tuple[float, ...]:
        place = documented.index(trial.parser) if trial.parser in documented else len(documented)
        # The parser that has been there longest is the general one; later ones add some model's quirks.
        return -trial.share, place, len(trial.leftovers), -len(releases_with(registry.engine, kind, trial.parser))

    return sorted(trials, key=standing)


async def _reads(reader: Reader, kind: Kind, pair: Pair, sample: Sample) -> bool:
    try:
        return not (await _one_way(reader, kind, pair, [sample], streamed=False)).failures
    except NotRun:
        return False


async def _try_pair(reader: Reader, kind: Kind, pair: Pair, samples: Sequence[Sample]) -> Trial:
    whole = await _one_way(reader, kind, pair, samples, streamed=False)
    try:
        stream = await _one_way(reader, kind, pair, samples, streamed=True)
    except NotRun as error:
        return replace(whole, not_streamed=str(error))
    failures, leftovers = whole.failures + stream.failures, whole.leftovers + stream.leftovers
    reads_some = whole.reads_some or stream.reads_some
    return Trial(kind, whole.parser, whole.tried + stream.tried, failures, reads_some, leftovers)


async def _one_way(reader: Reader, kind: Kind, pair: Pair, samples: Sequence[Sample], *, streamed: bool) -> Trial:
    read = list(zip(samples, await reader.read(pair, samples, streamed=streamed), strict=True))
    fault_in = judge.call_fault if kind == "tool" else judge.thinking_fault
    failures = [Failure(sample, streamed, fault) for sample, reading in read if (fault := fault_in(sample, reading))]
    leftovers = tuple(filter(None, (judge.leftover(sample, reading) for sample, reading in read)))
    failed = [failure.sample for failure in failures]
    reads_some = any(sample not in failed and (kind == "tool" or sample.thinking) for sample in samples)
    return Trial(kind, pair.name(kind) or "", len(samples), tuple(failures), reads_some, leftovers)
