"""A second opinion on a report that the rules cannot settle: which causes' reports does it resemble?"""

from collections.abc import Sequence, Set
from dataclasses import replace

from roofline_mcp.catalog.resemblance import resemblance
from roofline_mcp.catalog.rules import ruled_out_by
from roofline_mcp.catalog.signatures import Sighting
from roofline_mcp.diagnosis.described.routine import without_routine
from roofline_mcp.diagnosis.described.terms import read_terms
from roofline_mcp.diagnosis.scores import CLEAR_LEAD, LIKELY, WORTH_LISTING, WORTH_NAMING, Ranking, Score
from roofline_mcp.observations import Facts
from roofline_mcp.recording.recording import Account

# On the scale of the rules.
SOME_RESEMBLANCE = 1.5


def features_of(account: Account, facts: Facts, sightings: Sequence[Sighting]) -> set[str]:
    """What the model is given, both to learn from and to judge. Each is named `kind:feature`."""
    rules = (sighting.signature.rule for sighting in sightings)
    return {
        *read_terms(without_routine(account.text)),
        # The topics are among the terms already.
        *(f"fact:{name}" for name in facts if not name.startswith("about:")),
        *(f"message:{rule.leading_cause}" for rule in rules if rule.weights and rule.grounds(facts) is not None),
    }


def rerank(scores: Sequence[Score], features: Set[str], facts: Facts) -> Ranking:
    """Resemblance adds nothing to a cause that the facts rule out, and never unseats one that clearly leads."""
    by_rules, ruled_out = {score.cause: score for score in scores}, ruled_out_by(facts)
    points = resemblance(features)
    vagueness = points.pop("unknown")
    blended = (
        replace(by_rules.get(cause, Score(cause)), resemblance=min(likeness, 0) if cause in ruled_out else likeness)
        for cause, likeness in points.items()
    )
    best, second = (*(max(score.total, 0) for score in scores), 0, 0)[:2]
    leader = scores[0].cause if best - second >= CLEAR_LEAD else None
    listed = sorted(
        (score for score in blended if _is_worth_listing(score, vagueness)),
        key=lambda score: (score.cause != leader, -score.standing),
    )
    if best >= WORTH_NAMING and "unnamed_fault" not in facts:
        return Ranking(listed, is_named=True)
    return Ranking(listed, is_named=bool(listed) and listed[0].standing >= max(LIKELY, vagueness))


def _is_worth_listing(score: Score, vagueness: float) -> bool:
    return score.total >= WORTH_LISTING or min(score.resemblance, score.standing) >= max(SOME_RESEMBLANCE, vagueness)
