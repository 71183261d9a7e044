"""Finding the steps of a preamble that mend a template's faults and change nothing else."""

import re
from collections.abc import AsyncIterator, Collection
from dataclasses import dataclass

from roofline_mcp.catalog import formats
from roofline_mcp.fix.template.preamble import ONLY_WITH_TOOLS, Markers, steps_of, write_preamble
from roofline_mcp.fix.template.proof import compare_templates, is_mended, was_sound
from roofline_mcp.models.sandbox import TemplateUnusable
from roofline_mcp.templates.cases import Case, cases
from roofline_mcp.templates.check import Checked

Mends = frozenset[str]
# Each round takes one more choice for each fault that is left, and no case has this many.
_MOST_ROUNDS = 16


@dataclass(frozen=True)
class Mended:
    checked: Checked
    mends: Mends


async def mend(original: Checked, *, keep_prefix: bool) -> Mended | None:
    """The template with a preamble that mends its faults.

    None if no preamble mends anything. With `keep_prefix`, prompts that break the prefix may change too.
    """
    return await _Search(original, keep_prefix).run()


class _Search:
    """Tries the first choice for every fault at once, since each try compiles the template anew."""

    def __init__(self, original: Checked, keep_prefix: bool) -> None:
        self._original, self._keep_prefix, self._markers = original, keep_prefix, _markers(original)
        # For each case at fault, the choices that are left, with the one on trial first.
        self._choices: dict[str, list[Mends]] = {}
        self._limits: set[str] = set()
        self._serious: set[str] = set()
        self._tried: dict[Mends, Checked | None] = {frozenset(): original}

    async def run(self) -> Mended | None:
        latest, best = self._original, None
        for _ in range(_MOST_ROUNDS):
            self._take_up(latest)
            mends = self._mends(self._choices)
            trial = await self._try(mends)
            if trial and (self._take_up_harm(trial) or self._spare_plain_talk(trial)):
                continue
            if trial is None or not self._is_harmless(trial, self._choices):
                self._advance([name async for name in self._harmful()])
                continue
            failed = [name for name in self._on_trial() if not is_mended(cases()[name], trial)]
            latest, best = trial, best if failed else Mended(trial, mends)
            # A case may fail only because a simpler one does.
            self._advance([name for name in failed if not _builds_on(cases()[name], failed)])
            if not failed and trial.faults.keys() <= self._choices.keys():
                break
        return best if best and best.mends else None

    def _take_up(self, checked: Checked) -> None:
        """A mend can uncover the faults that lay behind its own."""
        self._serious |= {name for name, fault in checked.faults.items() if fault.is_serious}
        for name in checked.faults:
            if name not in self._choices:
                case = cases()[name]
                may_change = self._keep_prefix if case.extends else not was_sound(case, checked)
                self._choices[name] = self._choices_for(case) if may_change else []

    def _take_up_harm(self, trial: Checked) -> bool:
        """An engine may stop helping a template that no longer needs it in one place, and so expose another."""
        is_helped_less = trial.survey.handling != self._original.survey.handling
        harmed = compare_templates(self._original, trial).harmed if is_helped_less else ()
        exposed = [name for name in harmed if name not in self._choices]
        self._choices |= {name: self._choices_for(cases()[name]) for name in exposed}
        return bool(exposed)

    def _spare_plain_talk(self, trial: Checked) -> bool:
        """Whether the preamble is from now on kept from requests without tools, because it disturbs one."""
        compared = compare_templates(self._original, trial)
        if self._limits or all(cases()[name].has_tools for name in (*compared.changed, *compared.harmed)):
            return False
        self._limits = {ONLY_WITH_TOOLS}
        return True

    def _choices_for(self, case: Case) -> list[Mends]:
        return [frozenset(choice) for choice in case.mends if self._markers.suffice_for(choice)]

    def _on_trial(self) -> list[str]:
        return [name for name, choices in self._choices.items() if choices]

    def _advance(self, names: Collection[str]) -> None:
        for name in names:
            given_up = self._choices[name].pop(0) if self._choices[name] else frozenset()
            # Thinking that is kept in some turns only has the whole price, and the cache is lost all the same.
            if not self._choices[name] and _keeps_thinking(given_up):
                for choices in self._choices.values():
                    choices[:] = [choice for choice in choices if not _keeps_thinking(choice)]

    def _mends(self, names: Collection[str]) -> Mends:
        mends = {mend for name in names for choice in self._choices[name][:1] for mend in choice}
        # A message that is joined as a developer's must not become a system message first.
        prefix = "join:developer after "
        mends -= {
            f"as_system:{mend.removeprefix(prefix).partition(',')[0]}" for mend in mends if mend.startswith(prefix)
        }
        return frozenset(mends | self._limits if mends else ())

    async def _try(self, mends: Mends) -> Checked | None:
        if mends not in self._tried:
            try:
                text = write_preamble(mends, self._markers) + self._original.template.text
                self._tried[mends] = await self._original.with_text(text)
            except TemplateUnusable:
                self._tried[mends] = None
        return self._tried[mends]

    def _is_harmless(self, trial: Checked, names: Collection[str]) -> bool:
        compared = compare_templates(self._original, trial)
        may_change = any(cases()[name].extends and self._choices[name] for name in names)
        return not compared.harmed and (may_change or not compared.changed)

    async def _harmful(self) -> AsyncIterator[str]:
        """Two choices may do harm only together. The one for the lesser fault then gives way."""
        kept: list[str] = []
        for name in sorted(self._on_trial(), key=lambda name: name not in self._serious):
            trial = await self._try(self._mends([*kept, name]))
            if trial and self._is_harmless(trial, [*kept, name]):
                kept.append(name)
            else:
                yield name


def _keeps_thinking(mends: Mends) -> bool:
    return any(step.keeps_thinking for step in steps_of(mends))


def _builds_on(case: Case, others: Collection[str]) -> bool:
    return any(base in others or _builds_on(cases()[base], others) for base in case.builds_on)


def _markers(checked: Checked) -> Markers:
    """A model that is not shown tools was most likely never trained on them, so no format is its own."""
    model = checked.model
    writer = formats.call_format(model.call_format).write if model.call_format and model.shows_tools else None
    return Markers(writer, _thinking_markers(checked))


def _thinking_markers(checked: Checked) -> tuple[str, str] | None:
    """With the white space that the template puts around the thinking that it does keep, or ends its prompt on."""
    if checked.model.reasoning is None:
        return None
    style = formats.reasoning_style(checked.model.reasoning)
    opens, closes = re.escape(style.opens.strip()), re.escape(style.closes.strip())
    prompts = [str(checked.survey.renderings[name]) for name in ("for_training", "turn_2", "turn_1")]
    for prompt in prompts:
        if kept := re.search(rf"({opens}\s*)THOUGHT\w+(\s*{closes}\s*)", prompt):
            return kept[1], kept[2]
    opened = re.search(rf"{opens}\s*\Z", prompts[-1])
    return (opened[0] if opened else style.opens), style.closes
