"""What has changed since a baseline: the checks that got worse or better, and the words for that."""

from collections.abc import Sequence
from typing import Literal

from pydantic import BaseModel

from roofline_mcp.recording.compare import Statuses, compare
from roofline_mcp.recording.judgement import REPLICAS_CHECK
from roofline_mcp.text import listed


class Change(BaseModel, defer_build=True):
    kind: Literal["check", "stack", "flag"]
    name: str
    before: str
    after: str
    # Only for a check that both runs judged.
    direction: Literal["worse", "better"] | None = None
    is_regression: bool = False

    def __str__(self) -> str:
        return f"{self.name} {self.before} → {self.after}"


class Baseline(BaseModel, defer_build=True):
    """The earlier run, and how far it could be compared with this one."""

    id: str
    created: str
    # How many checks both runs judged, and those of them that fail in both.
    compared: int
    still_failing: list[str] = []
    # The checks that only this run judged, and those that only the baseline did.
    only_now: list[str] = []
    only_before: list[str] = []


def check_changes(before: Statuses, after: Statuses, *, strict: bool, are_finished: bool) -> list[Change]:
    """The regressions first. A skip is a change only if both runs `are_finished`, since otherwise it tells nothing."""
    if REPLICAS_CHECK in before and REPLICAS_CHECK in after:
        # Which checks meet the bad replica is chance.
        return []
    if REPLICAS_CHECK in after or (REPLICAS_CHECK in before and are_finished):
        before, after = (
            {**statuses, REPLICAS_CHECK: statuses.get(REPLICAS_CHECK, "pass")} for statuses in (before, after)
        )
    compared = compare(before, after)
    regressions = {*compared.broken, *compared.worsened, *(compared.newly_warning if strict else ())}
    changes = []
    for name, status in after.items():
        if before.get(name, status) == status:
            continue
        change = Change(kind="check", name=name, before=before[name], after=status, is_regression=name in regressions)
        if "skip" not in (before[name], status):
            change.direction = "worse" if name in regressions or name in compared.newly_warning else "better"
        if change.direction or are_finished:
            changes.append(change)
    return sorted(changes, key=lambda change: (not change.is_regression, change.direction != "worse"))


def overlap(report_id: str, created: str, before: Statuses, after: Statuses) -> Baseline:
    then, now = ([name for name, status in run.items() if status != "skip"] for run in (before, after))
    return Baseline(
        id=report_id,
        created=created,
        compared=len(set(then) & set(now)),
        still_failing=compare(before, after).still_failing,
        only_now=[name for name in now if name not in then and name != REPLICAS_CHECK],
        only_before=[name for name in then if name not in now and name != REPLICAS_CHECK],
    )


def summarize_changes(baseline: Baseline, changes: Sequence[Change], *, can_tell: bool) -> str:
    """Whether anything broke, what else is different, and what could not be compared."""
    broken = [change.name for change in changes if change.is_regression]
    if broken:
        answer = f"Regression since the baseline in {listed(broken)}."
    elif can_tell:
        answer = "Nothing broke since the baseline."
    else:
        answer = "This run cannot tell whether anything broke since the baseline."
    groups = {
        "Changed in the stack": [str(change) for change in changes if change.kind != "check"],
        "Newly warning": [each.name for each in changes if each.direction == "worse" and not each.is_regression],
        "Better": [change.name for change in changes if change.direction == "better"],
        "Failing as before": baseline.still_failing,
        "Not judged in the baseline, so no regression": baseline.only_now,
        "Not judged this time": baseline.only_before,
    }
    return " ".join([answer, *(f"{title}: {listed(names)}." for title, names in groups.items() if names)])
