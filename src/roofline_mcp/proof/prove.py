"""Choosing a model's parsers by what the engine's own code makes of its replies."""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from roofline_mcp.catalog.limits import Limit
from roofline_mcp.catalog.registry import Registry
from roofline_mcp.concurrency import both
from roofline_mcp.models.sample import Sample, Samples
from roofline_mcp.proof.readers import NotRun, Pair, Reader
from roofline_mcp.proof.trials import Trial, rank, samples_for, with_other_samples
from roofline_mcp.text import excerpt
from roofline_mcp.vocabulary import KINDS, Kind

# proven: the chosen parsers read every ordinary sample. partial: they failed some, or one could not be tried.
# refuted: nothing in this release reads the format. not_run: nothing was tried.
Status = Literal["proven", "partial", "refuted", "not_run"]
# The kinds of parser that the model needs, each with the documented names, best first. It may have none.
Wanted = Mapping[Kind, Sequence[str]]
_MOST = 0.5


@dataclass(frozen=True)
class Proof:
    status: Status
    summary: str
    # None when the proof has nothing to say.
    chosen: Pair | None = None
    # Each kind's candidates, best first.
    trials: tuple[Trial, ...] = ()
    # Those of the chosen parsers, and of the documented ones that they displaced.
    notable: tuple[Trial, ...] = ()
    # False when the samples came from the catalog, so that they show nothing of this model.
    on_own_template: bool = False
    # What the chosen parsers get wrong, the rare things last.
    limits: tuple[Limit, ...] = ()
    # Nothing was run: it is what was measured of this release in advance.
    is_stored: bool = False

    @property
    def warnings(self) -> list[str]:
        return [warning for trial in self.notable if (warning := _warning(trial, self.trials))]


def no_proof(reason: str) -> Proof:
    return Proof("not_run", f"Nothing was tried: {reason}")


async def prove(
    reader: Reader,
    samples: Samples,
    registry: Registry,
    wanted: Wanted,
    response_template: Mapping[str, Any] | None = None,
) -> Proof:
    """Try the wanted parsers and their rivals, and choose. It raises `NoProof` if the engine stops answering."""
    await reader.set_model(samples, response_template)
    search = _Search(reader, samples.samples, registry, wanted)
    documented = search.pair
    await (both(search.run, search.read_ahead) if reader.is_in_use else search.run())

    trials = tuple(trial for kind in KINDS for trial in search.rankings.get(kind, ()))
    chosen = [trial for trial in trials if trial.parser == search.pair.name(trial.kind)]
    notable = tuple(trial for trial in trials if trial in chosen or trial.parser == documented.name(trial.kind))
    unread = [kind for kind in wanted if search.pair.name(kind) is None and samples_for(kind, samples.samples)]
    if not (unread or any(trial.tried for trial in chosen)):
        reasons = "; ".join(f"`{trial.parser}` is passed over, as {trial.not_run}" for trial in chosen)
        return no_proof(f"{reasons or 'the template writes neither calls nor thinking'}.")
    summary = _summary(chosen, unread, reader, samples)
    on_own_template = samples.origin == "template"
    return Proof(_status(chosen, unread), summary, search.pair, trials, notable, on_own_template, _limits(chosen))


class _Search:
    """Starts from the documented pair, and settles one kind of parser at a time."""

    def __init__(self, reader: Reader, samples: Sequence[Sample], registry: Registry, wanted: Wanted) -> None:
        self._reader, self._samples, self._registry, self._wanted = reader, samples, registry, wanted
        self.pair = Pair(*(next(iter(wanted.get(kind, ())), None) for kind in KINDS))
        self.rankings: dict[Kind, list[Trial]] = {}

    async def run(self) -> None:
        documented = self.pair
        # Thinking first: a tool parser only sees what the reasoning parser leaves.
        await self.choose("reasoning")
        await self.choose("tool")
        if self.pair.tool != documented.tool:
            await self.choose("reasoning")
        await self.finish()

    async def read_ahead(self) -> None:
        """The documented pair usually stands, and each step of the search then finds its readings already there."""
        with contextlib.suppress(NotRun):
            await self._reader.read(self.pair, self._samples if self.pair.tool else (), None)

    async def choose(self, kind: Kind) -> None:
        if kind not in self._wanted:
            return
        documented = self._wanted[kind]
        pair, samples = self._setting_for(kind)
        ranking = await rank(self._reader, kind, pair, samples_for(kind, samples), self._registry, documented)
        self.rankings[kind] = ranking
        self.pair = self.pair.using(kind, _choice(ranking, next(iter(documented), None)))

    async def finish(self) -> None:
        """Try the chosen tool parser on the samples that are left."""
        ranking = self.rankings.get("tool", [])
        for place, trial in enumerate(ranking):
            if trial.parser == self.pair.tool:
                ranking[place] = await with_other_samples(self._reader, trial, *self._setting_for("tool"))

    def _setting_for(self, kind: Kind) -> tuple[Pair, Sequence[Sample]]:
        before = next((t for t in self.rankings.get("reasoning", ()) if t.parser == self.pair.reasoning), None)
        # A reasoning parser that swallows replies with thinking switched off is no fault of the tool parser.
        if kind == "tool" and before and any(not failure.sample.thinking for failure in before.failures):
            return self.pair.using("reasoning", None), [sample for sample in self._samples if not sample.thinking]
        return self.pair, self._samples


def _choice(ranking: Sequence[Trial], documented: str | None) -> str | None:
    """A documented parser that reads most samples stands, since another may fit the samples and not the model."""
    own = next((trial for trial in ranking if trial.parser == documented), None)
    if own and (own.not_run or own.share > _MOST):
        return documented
    return ranking[0].parser if ranking and ranking[0].share > _MOST else documented


def _status(chosen: Sequence[Trial], unread: Sequence[Kind]) -> Status:
    if "tool" in unread or not chosen or any(trial.tried and not trial.reads_some for trial in chosen):
        return "refuted"
    return "proven" if all(trial.passes for trial in chosen) and not unread else "partial"


def _limits(chosen: Sequence[Trial]) -> tuple[Limit, ...]:
    """Where both parsers fail a sample, the tool parser's limit says what becomes of the call."""
    by_sample: dict[str, Limit] = {}
    for limit in sorted((limit for trial in chosen for limit in trial.limits), key=lambda limit: limit.is_rare):
        by_sample.setdefault(limit.sample, limit)
    return tuple(by_sample.values())


def _summary(chosen: Sequence[Trial], unread: Sequence[Kind], reader: Reader, samples: Samples) -> str:
    results = [*map(str, chosen), *(f"no {kind} parser reads the samples" for kind in unread)]
    not_streamed = next((trial.not_streamed for trial in chosen if trial.not_streamed), None)
    ways = f"whole only, as {not_streamed}" if not_streamed else "whole and streamed"
    origin = "the model's template" if samples.origin == "template" else "the catalog's record of the format"
    return f"In {reader.title}, {' and '.join(results)} ({ways}; samples from {origin})."


def _warning(trial: Trial, trials: Sequence[Trial]) -> str | None:
    name = f"The {trial.kind} parser `{trial.parser}`"
    if trial.not_run:
        return f"{name} was not tried, as {trial.not_run}."
    if not trial.failures:
        return f"{name} left `{excerpt(trial.leftovers[0], 60)}` in the answer." if trial.ignores_markup else None
    better = next((other.parser for other in trials if other.kind == trial.kind and other.passes), None)
    failed = f"{name} failed {len(trial.failures)} of {trial.tried} checks: {trial.failures[0]}."
    return f"{failed} `{better}` passed them all." if better else failed
