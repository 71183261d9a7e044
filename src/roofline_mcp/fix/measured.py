"""What the stored measurements say of a tool parser in one release, with nothing installed."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from roofline_mcp.catalog import formats
from roofline_mcp.catalog.engines import title_of
from roofline_mcp.catalog.limits import BURSTS, MOST, Limit
from roofline_mcp.catalog.measured import History, Span, measurements
from roofline_mcp.catalog.registry import Registry
from roofline_mcp.catalog.versions import release_order
from roofline_mcp.fix.fix import Fix
from roofline_mcp.proof.prove import Proof
from roofline_mcp.vocabulary import Engine

_MOST_SPANS = 2
# With more faults than this, naming one would mislead.
_FEW_FAULTS = 7


@dataclass(frozen=True)
class Measured:
    """One parser on one format, in a release in which it was measured."""

    engine: Engine
    release: str
    call_format: str
    parser: str
    history: History
    limits: tuple[Limit, ...]

    @property
    def faults(self) -> list[Limit]:
        """The limits that ordinary traffic meets."""
        return [limit for limit in self.limits if not limit.is_rare]

    @property
    def upgrade(self) -> str | None:
        return self.history.upgrade_from(self.release) if any(limit.fixed_in for limit in self.faults) else None

    @property
    def fails_most(self) -> bool:
        return len(self.faults) > _FEW_FAULTS

    @property
    def gains_by_upgrade(self) -> bool:
        """Whether the upgrade helps a user who does not speculate, and brings no fault of its own."""
        mends = any(limit.fixed_in for limit in self.faults if limit.sample != BURSTS)
        return bool(mends and self.upgrade and self.history.faults(self.upgrade) <= self.history.faults(self.release))

    def title(self, release: str) -> str:
        return f"{title_of(self.engine)} {release}"

    def better_at(self, fault: Limit) -> str | None:
        """Another parser of this release that lacks the fault, and has none but ours, bursts apart."""
        results = measurements(self.engine, self.call_format).by_release[self.release]
        bearable = ({limit.sample for limit in self.faults} | {BURSTS}) - {fault.sample}
        for name in formats.call_format(self.call_format).readers(self.engine).all:
            if name in results and all(limit.is_rare or limit.sample in bearable for limit in results[name]):
                return name
        return None


def measured_for(fix: Fix) -> Measured | None:
    """For the fix's tool parser, less any limit that a proof on the model's own samples did not show."""
    measured = measured_in(fix.registry, fix.call_format, fix.parser("tool"))
    proof = fix.proof
    if measured and proof and proof.chosen and proof.chosen.tool == measured.parser:
        failed = {limit.sample for limit in proof.limits}
        if len(failed.difference(limit.sample for limit in measured.limits)) > _FEW_FAULTS:
            # The model writes the format in some other way, of which the measurements say nothing.
            return None
        return replace(measured, limits=tuple(limit for limit in measured.limits if limit.sample in failed))
    return measured


def stored_proof(measured: Measured) -> Proof:
    """It can show a fault. It proves nothing, as neither this model's template nor its reasoning parser was run."""
    faults = len(measured.faults)
    result = f"gets {faults} {'kind' if faults == 1 else 'kinds'} of ordinary call wrong"
    summary = (
        f"As measured in advance in {measured.title(measured.release)}, on the catalog's record of the format, "
        f"tool parser `{measured.parser}` {result if faults else 'reads every ordinary sample'}."
    )
    return Proof("partial" if faults else "not_run", summary, limits=measured.limits, is_stored=True)


def with_measurements(proof: Proof, measured: Measured) -> Proof:
    """They give a proof's limits their releases, and stand in for a proof that could not be run."""
    if proof.status == "not_run":
        stored = stored_proof(measured)
        return replace(stored, summary=f"{stored.summary} {proof.summary}")
    return replace(proof, limits=tuple(measured.history.dated(limit, measured.release) for limit in proof.limits))


def launch_warnings(fix: Fix) -> list[str]:
    """The newest release's faults say nothing of a launch whose release is not known."""
    measured = measured_for(fix) if fix.registry.fit == "exact" else None
    return list(release_warnings(measured)) if measured else []


def measured_in(registry: Registry, call_format: str | None, parser: str | None) -> Measured | None:
    """What was measured of a parser on a format, in this release.

    None where that was not measured, as no front end's parsers were. A preview counts as the release before.
    """
    if not (call_format and parser and registry.version) or registry.caveat or registry.front_end:
        return None
    history = History(registry.engine, call_format, parser)
    if (limits := history.limits(registry.version)) is None:
        return None
    return Measured(registry.engine, registry.version, call_format, parser, history, limits)


def release_warnings(measured: Measured) -> Iterator[str]:
    """What the release gets wrong and the way out of that, then what a later one would break."""
    if measured.faults:
        yield _fault_warning(measured)
    for span in _later_faults(measured)[:_MOST_SPANS]:
        releases = measured.history.releases_of(span)
        yield f"Before an upgrade: with `{measured.parser}` {releases}, {span.limit.as_clause}"


def _fault_warning(measured: Measured) -> str:
    where = f"In {measured.title(measured.release)} with `{measured.parser}`"
    if measured.fails_most:
        fault = measured.faults[0]
        return f"{where}, {replace(fault, sample=MOST).as_clause} {_ways_out(measured, fault)}"
    # One that can be mended is of most use to know.
    fault = next((each for each in measured.faults if each.fixed_in or measured.better_at(each)), measured.faults[0])
    others = ", ".join(f"`{each.sample}`" for each in measured.faults if each != fault)
    return f"{where}, {fault.as_clause} {_ways_out(measured, fault)}" + (f" It also fails {others}." if others else "")


def _ways_out(measured: Measured, fault: Limit) -> str:
    better = measured.better_at(fault)
    if measured.upgrade and fault.fixed_in:
        if_it_matters = "If you use that, upgrade" if fault.sample == BURSTS else "Upgrade"
        otherwise = f" Where you cannot, `{better}` reads it rightly in this release." if better else ""
        return f"{if_it_matters} to {measured.title(measured.upgrade)} or later, which mends it.{otherwise}"
    if better:
        return f"No later release mends it, but `{better}` reads it rightly in this one."
    return "No later release mends it" + (f"; {fault.worked_in} is the last without it." if fault.worked_in else ".")


def _later_faults(measured: Measured) -> list[Span]:
    """Those that the release does not have, in the releases that its user may go to. The lasting ones come first."""
    has, oldest = measured.history.faults(measured.release), release_order(measured.upgrade or measured.release)
    spans = [span for span in measured.history.spans() if span.limit.sample not in has]
    ahead = [span for span in spans if release_order(span.last) >= oldest]
    return sorted(ahead, key=lambda span: release_order(span.last), reverse=True)
