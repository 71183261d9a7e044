"""A session's faults, gathered by their kind, each with the evidence that the rest of the session adds to it."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from roofline_mcp.checks.issues import Blame, Issue, observe
from roofline_mcp.checks.session.links import Link
from roofline_mcp.checks.traffic import modes_of
from roofline_mcp.observations import Facts, Symptom
from roofline_mcp.recording.judgement import Judgement
from roofline_mcp.recording.turn import Turn
from roofline_mcp.text import excerpt

# A call with one of these stays in the history, where a server may refuse it.
_OF_A_CALL = (
    Symptom.ARGUMENTS_INVALID,
    Symptom.ARGUMENTS_CORRUPTED,
    Symptom.CUT_BY_LIMIT,
    Symptom.REPLY_MALFORMED,
    Symptom.STREAM_MALFORMED,
    Symptom.CALL_MISWRITTEN,
    Symptom.CALL_CHANGED,
)
_REFUSING_STATUSES = (400, 422, 500)
_OF_A_SERVER_THAT_IS_DOWN = (502, 503)


@dataclass(frozen=True)
class Episode:
    """One kind of fault, at the first turn that has it."""

    number: int
    turn: Turn
    judgement: Judgement
    # The turn whose bad call this one's request is refused for.
    poisoned_by: int | None = None

    @property
    def symptom(self) -> Symptom:
        return self.judgement.observations[0].symptom


def episodes_of(links: Sequence[Link], faults: Mapping[int, Sequence[Issue]]) -> list[Episode]:
    """In the order of their first turns. `faults` are by the turn's number."""
    numbers: defaultdict[Symptom, list[int]] = defaultdict(list)
    for number in sorted(faults):
        numbers[faults[number][0].symptom].append(number)
    sound = [link for link in links if link.number not in faults and link.turn.reply.usable and not link.is_side]
    return [_episode(links, faults, sound, alike) for alike in numbers.values()]


def _episode(
    links: Sequence[Link], faults: Mapping[int, Sequence[Issue]], sound: Sequence[Link], alike: Sequence[int]
) -> Episode:
    link = links[alike[0] - 1]
    issues, facts = list(faults[link.number]), _beside_sound_turns(link, sound)
    poisoned_by = _poisoner(link, faults)
    if issues[0].symptom is Symptom.SERVER_ERROR and _is_refused_from_then_on(link, sound):
        facts["refused_from_then_on"] = "The conversation was served up to this turn, and never again."
        if poisoned_by:
            issues[0] = _poisoned(link, poisoned_by)
            facts["poisoned"] = ""
    if link.turn.reply.ending == "dropped" and any(map(_finds_no_server, links[link.number : link.number + 1])):
        facts["down_afterwards"] = "The next request found the server down."
    often = f" It happens in {len(alike)} of {len(links)} turns." if len(alike) > 1 else ""
    issues[0] = replace(issues[0], detail=f"Turn {link.number}: {issues[0].detail}{often}")
    seen = [observe(link.turn, issue) for issue in issues]
    facts |= {issue.shows: "" for issue in issues if issue.shows} | modes_of(seen)
    seen += [observe(link.turn, sign) for sign in _signs_of_health(sound)]
    judgement = Judgement("fail", seen, facts, is_live=False, remarks={link.turn: [issue.detail for issue in issues]})
    return Episode(link.number, link.turn, judgement, poisoned_by if "poisoned" in facts else None)


def _beside_sound_turns(link: Link, sound: Sequence[Link]) -> Facts:
    facts = {"in_session": ""}
    if calls := sum(other.turn.has_sound_call for other in sound):
        facts["some_calls_parse"] = f"The calls of {calls} other turn{'s' * (calls > 1)} came back parsed."
    if sound and sound[0].number < link.number:
        facts["earlier_served"] = "The same address served earlier turns."
    return facts


def _signs_of_health(sound: Sequence[Link]) -> list[Issue]:
    signs = []
    if any(link.turn.has_sound_call for link in sound):
        signs.append(Issue(Symptom.CALL_PARSED, Blame.NOBODY, "Other calls of the session are sound."))
        signs.append(Issue(Symptom.TOOLS_IN_PROMPT, Blame.NOBODY, "The tools reach the model."))
    if any(link.turn.reply.reasoning.strip() for link in sound):
        signs.append(Issue(Symptom.THINKING_SEPARATED, Blame.NOBODY, "In other turns the thinking is kept apart."))
    return signs


def _finds_no_server(link: Link) -> bool:
    return link.turn.reply.ending == "unreachable" or link.turn.reply.status in _OF_A_SERVER_THAT_IS_DOWN


def _is_refused_from_then_on(link: Link, sound: Sequence[Link]) -> bool:
    if link.turn.reply.status not in _REFUSING_STATUSES or not (link.earlier and link.earlier.reply.usable):
        return False
    return not any(other.number > link.number and other.conversation == link.conversation for other in sound)


def _poisoner(link: Link, faults: Mapping[int, Sequence[Issue]]) -> int | None:
    before = faults.get(link.earlier_number or 0, ())
    has_bad_call = link.earlier and link.earlier.reply.calls and any(issue.symptom in _OF_A_CALL for issue in before)
    return link.earlier_number if has_bad_call and link.relation == "next" else None


def _poisoned(link: Link, poisoned_by: int) -> Issue:
    reply = link.turn.reply
    detail = (
        f"The client sends the bad call of turn {poisoned_by} back, and the server refuses every request that holds "
        f"it (HTTP {reply.status}: `{excerpt(reply.error or '', 100)}`)."
    )
    # The message is left out: it speaks of the bad call, which has a finding of its own.
    return Issue(Symptom.HISTORY_REFUSED, Blame.STACK, detail)
