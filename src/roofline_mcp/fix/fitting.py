"""Fitting the catalog's wordings to one diagnosis: the first that is still open, in the stack's own spelling."""

from collections.abc import Iterable
from dataclasses import dataclass

from roofline_mcp.catalog.clients import known_clients
from roofline_mcp.catalog.engines import known_engine
from roofline_mcp.catalog.rules import build_rule
from roofline_mcp.catalog.steps import BLANK, STEP, Wording, in_plain_words, steps, with_steps
from roofline_mcp.diagnosis.diagnose import Diagnosis
from roofline_mcp.doors import Door
from roofline_mcp.fix.blanks import blanks_of
from roofline_mcp.fix.open_steps import is_open


@dataclass(frozen=True)
class Fitted:
    """A wording with its steps spelt out. Its blanks and its mentions of tools are still to be filled."""

    text: str
    # The names of all the steps that went into it.
    steps: frozenset[str] = frozenset()


class Fitter:
    def __init__(self, diagnosis: Diagnosis) -> None:
        stack = diagnosis.stack
        self.diagnosis = diagnosis
        self.blanks = blanks_of(diagnosis)
        known = (known_clients().get(stack.client or ""), known_engine(stack.front) if stack.front else None)
        self.programs = [program for program in known if program]

    def first(self, wordings: Iterable[Wording]) -> Fitted | None:
        fitted = (self.fit(wording.fix) for wording in wordings if self._holds(wording.when))
        return next(filter(None, fitted), None)

    def fit(self, text: str) -> Fitted | None:
        """A wording with its steps spelt for this stack.

        None if it has a step that is closed, or a blank that the evidence does not fill.
        """
        if not self.blanks.keys() >= set(BLANK.findall(text)):
            return None
        spelt = {name: step for name in STEP.findall(text) if (step := self._step(name))}
        if not spelt.keys() >= set(STEP.findall(text)):
            return None
        used = frozenset(spelt).union(*(step.steps for step in spelt.values()))
        return Fitted(with_steps(text, lambda name: spelt[name].text), used)

    def say(self, text: str, door: Door) -> str:
        """One of our own texts, whole. The blanks come last, as they may hold what a user typed."""
        fitted = self.fit(text) or Fitted(in_plain_words(text))
        return BLANK.sub(lambda found: self.blanks[found[1]], door.say(fitted.text))

    def _step(self, name: str) -> Fitted | None:
        step = steps()[name]
        if not (self._holds(step.when) and is_open(name, self.diagnosis)):
            return None
        return self.first(step.in_order(*(program.steps.get(name) for program in self.programs)))

    def _holds(self, when: str) -> bool:
        return build_rule(when, weights={}).grounds(self.diagnosis.facts) is not None
