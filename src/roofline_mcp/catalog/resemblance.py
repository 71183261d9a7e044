"""A linear model of how much a report resembles those of each cause. `python -m corpus.train` writes its weights."""

import functools
import math
from collections.abc import Set

from roofline_mcp.catalog.location import RESOURCES

# A heading with the causes, then a line for each feature: its name, a tab, and `column:weight` pairs.
WEIGHTS_FILE = RESOURCES / "diagnosis" / "resemblance.tsv"
# Weights are stored as whole numbers of this unit.
WEIGHT_UNIT = 0.25
_PADDING = 150


def resemblance(features: Set[str]) -> dict[str, float]:
    """By cause: in the points of the rules. 0 is no more than chance."""
    names, weights = _model()
    known = [weights[feature] for feature in features if feature in weights]
    sums = [0] * len(names)
    for pair in " ".join(known).split():
        column, weight = pair.split(":")
        sums[int(column)] += int(weight)
    return {name: total * WEIGHT_UNIT * share(features) for name, total in zip(names, sums, strict=True)}


def share(features: Set[str]) -> float:
    """What each feature of a report counts for, so that neither a long report nor a few words can shout."""
    return 1 / math.sqrt(len(features) + _PADDING)


@functools.cache
def _model() -> tuple[list[str], dict[str, str]]:
    heading, *lines = WEIGHTS_FILE.read_text(encoding="utf-8").splitlines()
    return heading.split("\t"), dict(line.split("\t") for line in lines)
