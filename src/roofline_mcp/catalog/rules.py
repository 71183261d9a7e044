"""The rules that weigh facts for and against each cause."""

import functools
from collections.abc import Container, Mapping
from dataclasses import dataclass
from typing import Any

from roofline_mcp.catalog.location import read_resource, read_resources


@dataclass(frozen=True)
class Rule:
    # One fact from each of these must hold, and none of `unless`.
    needs: tuple[tuple[str, ...], ...]
    unless: tuple[str, ...]
    # By cause. A negative weight is evidence against it.
    weights: Mapping[str, float]
    # The step of reasoning, shown as evidence.
    why: str = ""
    # These two belong to the leading cause.
    fix: str = ""
    next_check: str = ""
    # The one missing fact that would decide between the causes.
    ask: str = ""

    @property
    def leading_cause(self) -> str:
        return max(self.weights, key=self.weights.__getitem__, default="")

    def grounds(self, facts: Container[str]) -> list[str] | None:
        """The facts that make the rule apply, or None if it does not."""
        held = [next((name for name in choices if name in facts), "") for choices in self.needs]
        return held if all(held) and not any(name in facts for name in self.unless) else None


@functools.cache
def rules() -> tuple[Rule, ...]:
    """Their order breaks ties between causes."""
    return tuple(build_rule(**entry) for topic in read_resources("diagnosis/rules") for entry in topic["rule"])


def build_rule(when: str = "", **fields: Any) -> Rule:
    terms = when.split()
    needs = tuple(_alternatives(term) for term in terms if not term.startswith("!"))
    unless = tuple(fact for term in terms if term.startswith("!") for fact in _alternatives(term[1:]))
    return Rule(needs, unless, **fields)


def group(name: str) -> tuple[str, ...]:
    """The facts that a name stands for: itself, unless it names a group."""
    members: str | None = read_resource("diagnosis/facts")["groups"].get(name)
    return tuple(fact for member in members.split() for fact in group(member)) if members else (name,)


def explained_by(facts: Container[str]) -> set[str]:
    """The symptoms that are only other words for one of these facts."""
    entries: dict[str, str] = read_resource("diagnosis/facts")["explains"]
    held = (others for name, others in entries.items() if any(fact in facts for fact in group(name)))
    return {other for others in held for other in others.split()}


def ruled_out_by(facts: Container[str]) -> set[str]:
    """The causes that these facts contradict."""
    entries: dict[str, list[str]] = read_resource("diagnosis/facts")["rules_out"]
    return {
        cause
        for cause, conditions in entries.items()
        if any(build_rule(when, weights={}).grounds(facts) is not None for when in conditions)
    }


def _alternatives(term: str) -> tuple[str, ...]:
    return tuple(fact for name in term.split("|") for fact in group(name))
