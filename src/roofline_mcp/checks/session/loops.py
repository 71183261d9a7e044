"""An agent that goes round: the same calls, with the same results, and no word from the user in between."""

import json
import re
from collections import deque
from dataclasses import dataclass, field

from roofline_mcp.checks.issues import Blame, Issue
from roofline_mcp.checks.session.links import Link
from roofline_mcp.json_values import as_text
from roofline_mcp.observations import Symptom
from roofline_mcp.recording.turn import END_OF_A_RESULT, START_OF_A_RESULT, Turn, both_ends
from roofline_mcp.text import excerpt
from roofline_mcp.wire.reply import Call

_LONGEST_CYCLE = 4
# Some clients step in at the third round. An agent that gets no further than that by itself has only stumbled.
ROUNDS_OF_A_LOOP = 3
# The kind of a loop's issue while it has no more rounds than that.
SHORT_LOOP = "short_loop"
# To wait for something is to ask again and again.
_WAITING_TOOL = re.compile(r"(?i)sleep|wait|poll|monitor|stdin|(?:bash|task|shell)_?output")
_WAITING_COMMAND = re.compile(r"(?:^|[;&\n]|\bdo\b)[ \t]*(?:sleep|wait|watch|tail)\b")
_UNFINISHED = re.compile(r"(?i)(?<!\d )\b(?:in[_ ]progress|pending|queued|still running)\b")
_LONGEST_STATUS = 400
# What clients and programs put into a result anew each time. Any other number may be progress.
_IN_PASSING = re.compile(
    r"(?is)<system-reminder>.*?(?:</system-reminder>|$)"
    r"|\b\d+(?:[.:-]\d+)+\w*|\b\d+ ?(?:ms|s|secs?|seconds?|tokens)\b"
    r"|\b(?:\w{0,4}id|port)\b[ :=\"]+\w+|\b(?=[a-z_]*\d)(?=\d*[a-z_])\w{6,}|\b\d{9,}"
)


@dataclass
class _Step:
    number: int
    calls: int
    prompt_tokens: int | None
    # None until the next request brings them.
    results: tuple[str, ...] | None = None

    def repeats(self, before: "_Step") -> bool:
        if self.calls != before.calls or self.results in (None, before.results):
            return self.calls == before.calls
        return list(map(_gist, self.results or ())) == list(map(_gist, before.results or ()))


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
        results = tuple(both_ends(message.text) for message in link.news if message.role == "tool")
        if self.steps and results:
            self.steps[-1].results = results
        spelled = spell_calls(link.turn)
        is_asked_anew = link.relation == "retry" or (link.news and not results)
        is_a_repeat = any(step.calls == hash(spelled) for step in self.steps)
        is_waiting = is_a_repeat and (any(map(_waits, reply.calls)) or any(map(_is_unfinished, results)))
        if is_asked_anew or not spelled or is_waiting:
            self.steps.clear()
        if spelled:
            self.steps.append(_Step(link.number, hash(spelled), reply.prompt_tokens))
        if not is_a_repeat:
            self.since = None
            return None
        cycle, repeats = max(((size, self._repeats(size)) for size in range(1, _LONGEST_CYCLE + 1)), key=_rounds)
        if _rounds((cycle, repeats)) < ROUNDS_OF_A_LOOP:
            self.since = None
            return None
        self.since = self.since or self._first_repeat(cycle, repeats)
        return self.since, self._issue(link, cycle, repeats)

    def _repeats(self, cycle: int) -> int:
        """How many of the last steps are the same as the one a cycle before."""
        steps, count = self.steps, 0
        while count + cycle < len(steps) and steps[-1 - count].repeats(steps[-1 - count - cycle]):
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


def _waits(call: Call) -> bool:
    values = call.values or {}
    command = values.get("command") or values.get("cmd")
    words = command if isinstance(command, list) else [command]
    return bool(_WAITING_TOOL.search(call.name)) or any(_WAITING_COMMAND.search(as_text(word)) for word in words)


def _is_unfinished(result: str) -> bool:
    return len(result) <= _LONGEST_STATUS and bool(_UNFINISHED.search(result))


def _gist(result: str) -> tuple[str, str]:
    """Short of where `both_ends` cuts, since a longer time or id moves that place."""
    plain = _IN_PASSING.sub("", result).strip()
    return plain[: START_OF_A_RESULT // 2], plain[-END_OF_A_RESULT // 2 :]


def _rounds(found: tuple[int, int]) -> int:
    cycle, repeats = found
    return 1 + repeats // cycle
