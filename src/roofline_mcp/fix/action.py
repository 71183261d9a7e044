"""The one action that a finding ends in. This is the only place that chooses it; action_words.py says it."""

from dataclasses import dataclass

from roofline_mcp.catalog.bugs import Bug
from roofline_mcp.catalog.causes import causes
from roofline_mcp.catalog.engines import known_engine, python_engines
from roofline_mcp.catalog.registry import registry_for
from roofline_mcp.catalog.steps import Wording
from roofline_mcp.diagnosis.described.regression import Regression
from roofline_mcp.diagnosis.diagnose import Diagnosis, Suspect
from roofline_mcp.fix.bugs import known_bug, release_in_use
from roofline_mcp.fix.decide import PARSER_CAUSES
from roofline_mcp.fix.fitting import Fitted, Fitter
from roofline_mcp.fix.fix import Fix
from roofline_mcp.fix.measured_advice import measured_advice
from roofline_mcp.fix.open_steps import may_upgrade_engine
from roofline_mcp.fix.recommend import recommend

# The steps that only say to try another release. A release that is known by name takes their place.
_RELEASE_STEPS = frozenset(
    {
        *("upgrade_engine", "change_engine_release", "change_client_release", "change_proxy_release"),
        *("report_to_engine", "report_to_client"),
    }
)
_PARSER_STEPS = ("set_tool_parser", "set_reasoning_parser")
# A fault in these layers is mended by a setting, whichever upgrade brought it to light.
_LAYERS_OF_SETTINGS = ("launch", "request")
_CLIENTS_OWN_FAULT = "client_mishandles_calls"


@dataclass(frozen=True)
class SetFlags:
    fix: Fix


@dataclass(frozen=True)
class SetFlagsOfEach:
    """With no sign of any engine, the flags of each one whose parser names we follow."""

    fixes: tuple[Fix, ...]


@dataclass(frozen=True)
class LeaveBug:
    bug: Bug
    # Whether a release that is still ahead mends it. If not, there is its workaround, or the releases before it.
    by_upgrade: bool


@dataclass(frozen=True)
class GoBack:
    regression: Regression


@dataclass(frozen=True)
class AsMeasured:
    sentence: str


@dataclass(frozen=True)
class Follow:
    """A wording of the catalog."""

    fitted: Fitted
    # The upgrade to take back if that cannot be done.
    or_undo: Regression | None = None
    # The flags that do it, for an engine whose parsers are only switched on.
    fix: Fix | None = None


Action = SetFlags | SetFlagsOfEach | LeaveBug | GoBack | AsMeasured | Follow


def choose_action(suspect: Suspect, fix: Fix | None, fitter: Fitter) -> Action:
    """`fix` is the change of flags that mends the cause, if one does."""
    cause, diagnosis = causes()[suspect.cause], fitter.diagnosis
    if fix and known_engine(fix.engine).parsers.chosen == "named":
        return SetFlags(fix)
    if of_each := _for_each_engine(cause.name, diagnosis):
        return SetFlagsOfEach(of_each)
    if leaving := _leaving_a_bug(cause.name, fitter):
        return leaving
    fitted, is_exact = _from_the_catalog(suspect, fitter)
    regression = diagnosis.regression
    # With no cause, only a release that is known to work is worth a restart.
    if regression and not is_exact and (regression.worked_in or cause.layer != "none"):
        return GoBack(regression)
    # What a known message asks for comes before what was measured of the same symptom.
    is_told = is_exact and any(reason.is_signature and reason.rule.fix for reason in suspect.score.own_reasons)
    if not is_told and "any_release" not in diagnosis.facts and (measured := measured_advice(cause.name, diagnosis)):
        return AsMeasured(measured)
    sets_flags = not fitted.steps.isdisjoint(_PARSER_STEPS)
    return Follow(fitted, regression if is_exact else None, fix if sets_flags else None)


def _from_the_catalog(suspect: Suspect, fitter: Fitter) -> tuple[Fitted, bool]:
    """The best wording that is still open, and whether it names the very setting to change."""
    cause = causes()[suspect.cause]
    of_the_rule = fitter.first(Wording(reason.rule.fix) for reason in suspect.score.own_reasons if reason.rule.fix)
    of_programs = (program.fixes.get(cause.name) for program in fitter.programs)
    fitted = of_the_rule or fitter.first(cause.in_order(*of_programs)) or Fitted(causes()["unknown"].fix)
    names_a_setting = of_the_rule is not None or cause.layer in _LAYERS_OF_SETTINGS
    return fitted, names_a_setting and fitted.steps.isdisjoint(_RELEASE_STEPS)


def _for_each_engine(cause: str, diagnosis: Diagnosis) -> tuple[Fix, ...]:
    # A session was served by some engine, and one of ours would mostly have shown itself.
    is_another = diagnosis.stack.has_unknown_engine or "in_session" in diagnosis.facts
    if diagnosis.stack.engine or is_another or cause not in PARSER_CAUSES:
        return ()
    kind = PARSER_CAUSES[cause]
    fixes = (recommend(diagnosis.parsers.model, registry_for(engine)) for engine in python_engines())
    return tuple(fix for fix in fixes if fix.parser(kind) not in (None, diagnosis.parsers.in_use(kind).name))


def _leaving_a_bug(cause: str, fitter: Fitter) -> LeaveBug | None:
    diagnosis = fitter.diagnosis
    bug = known_bug(cause, diagnosis)
    if bug is None:
        return None
    by_upgrade = bool(bug.fixed_in)
    if bug.layer == "engine":
        is_affected = bug.standing_of(release_in_use(bug, diagnosis.stack)) == "affected"
        by_upgrade &= cause != _CLIENTS_OWN_FAULT and (is_affected or may_upgrade_engine(diagnosis))
    can_go_back = bug.since and not bug.fixed_in
    can_avoid = bug.workaround and fitter.fit(bug.workaround)
    return LeaveBug(bug, by_upgrade) if by_upgrade or can_avoid or can_go_back else None
