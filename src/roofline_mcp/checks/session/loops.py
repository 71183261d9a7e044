"""An agent that goes round: the same calls, with the same results, and no word from the user in between."""

import json
import re
from collections import deque
from dataclasses import dataclass, field

from roofline_mcp.checks.issues import Blame, Issue
from roofline_mcp.checks.session.links import Link
from roofline_mcp.observations import Symptom
from roofline_mcp.recording.turn import Turn
from roofline_mcp.text import excerpt

_LONGEST_CYCLE = 4
# Some clients step in at the third round. An agent that gets no further than that by itself has only stumbled.
ROUNDS_OF_A_LOOP = 3
# The kind of a loop's issue while it has no more rounds than that.
SHORT_LOOP = "short_loop"
# To wait for something is to ask again and again.
_WAITING = re.compile(r"(?i)sleep|wait|poll|watch|monitor|stdin|(?:bash|task|shell)_?output|\btail\b")
# Clients put times and ids into their results.
_PASSING_WORD = re.compile(r"\b[0-9a-f]{6,}\b|\S*\d\S*")
_START_OF_A_RESULT = 1000


@dataclass
class _Step:
    number: int
    calls: int
    prompt_tokens: int | None
    # None until the next request brings them.
    results: int | None = None


@dataclass
class Rounds:
    """The last steps of one conversation."""

    steps: deque[_Step] = field(default_factory=lambda: deque(maxlen=_LONGEST_CYCLE * (ROUNDS_OF_A_LOOP + 1)))
    # The first repeat of the loop that is under way.
    since: int | None = None

    def add(self, link: Link) -> tuple[int, Issue] | None:
        """The first turn that repeats an earlier one, if this turn shows a loop."""
        reply = link.turn.reply
        if not reply.usable:
            return None
        results = [message.text[:_START_OF_A_RESULT] for message in link.news if message.role == "tool"]
        if self.steps and results:
            self.steps[-1].results = hash(_PASSING_WORD.sub("", "".join(results)))
        spelled = spell_calls(link.turn)
        is_asked_anew = link.relation == "retry" or (link.news and not results)
        if is_asked_anew or not spelled or _WAITING.search(spelled[:200]):
            self.steps.clear()
        if spelled:
            self.steps.append(_Step(link.number, hash(spelled), reply.prompt_tokens))
        cycle, repeats = max(((size, self._repeats(size)) for size in range(1, _LONGEST_CYCLE + 1)), key=_rounds)
        if _rounds((cycle, repeats)) < ROUNDS_OF_A_LOOP:
            self.since = None
            return None
        self.since = self.since or self._first_repeat(cycle, repeats)
        return self.since, self._issue(link, cycle, repeats)

    def _repeats(self, cycle: int) -> int:
        """How many of the last steps are the same as the one a cycle before."""
        steps, count = self.steps, 0
        while count + cycle < len(steps):
            step, before = steps[-1 - count], steps[-1 - count - cycle]
            if step.calls != before.calls or step.results not in (None, before.results):
                break
            count += 1
        return count

    def _first_repeat(self, cycle: int, repeats: int) -> int:
        """The first round may have had another result, as when a client says that a file was read already."""
        steps = self.steps
        is_earlier = repeats + cycle < len(steps) and steps[-1 - repeats].calls == steps[-1 - repeats - cycle].calls
        return steps[-repeats - is_earlier].number

    def _issue(self, link: Link, cycle: int, repeats: int) -> Issue:
        name = f"`{excerpt(link.turn.reply.calls[0].name, 40)}`"
        what = f"the same call to {name}" if cycle == 1 else f"the same {cycle} steps, one of them a call to {name},"
        detail = f"The model makes {what} again and again, and gets the same result, up to turn {link.number}."
        kind = SHORT_LOOP if _rounds((cycle, repeats)) == ROUNDS_OF_A_LOOP else ""
        return Issue(Symptom.CALL_LOOP, Blame.SUSPECT, detail, kind=kind, shows=self._circumstance(link))

    def _circumstance(self, link: Link) -> str | None:
        if link.turn.request.tool_choice not in ("auto", "none"):
            return "call_forced"
        before, now = self.steps[-2].prompt_tokens, self.steps[-1].prompt_tokens
        added = sum(len(message.text) for message in link.news)
        # No text has more than eight characters to a token.
        return "results_reach_prompt" if before and now and now - before > added / 8 else None


def spell_calls(turn: Turn) -> str:
    """A turn's calls in one spelling, less their ids."""
    calls = turn.reply.calls
    return "".join(call.name + json.dumps(call.values or call.arguments, sort_keys=True) for call in calls)


def _rounds(found: tuple[int, int]) -> int:
    cycle, repeats = found
    return 1 + repeats // cycle
