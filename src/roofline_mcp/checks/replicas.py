"""Whether several servers stand behind one address, and only some of them give a call back as a call.

One model can write two things for one request, even at temperature 0. So a lost call counts only where the model wrote
the same as in a reply that is sound, or where the replies themselves show that another server made them.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from roofline_mcp.catalog.formats import has_call_markup
from roofline_mcp.checks.written import LONGEST_TEXT, MARKER, Written, is_fumbled
from roofline_mcp.recording.recording import Recording
from roofline_mcp.recording.turn import Turn
from roofline_mcp.text import excerpt

_REFUSALS = (400, 422)
_PROMPT_COUNT = "the count of prompt tokens"


@dataclass(frozen=True)
class OddReplica:
    # The replies that it gave.
    turns: Sequence[Turn]
    # Sentences: its share of the requests, and what tells it from the others.
    share: str
    marks: Sequence[str]


def worth_repeating(turns: Sequence[Turn]) -> Turn | None:
    """The clearest case of a call that was lost by a server which gives other calls back."""
    due = [turn for turn in turns if _is_due_a_call(turn)]
    sound = [turn for turn in due if turn.has_sound_call]

    def twins(turn: Turn) -> list[Turn]:
        return [each for each in sound if each is not turn and each.expected == turn.expected]

    def is_suspect(turn: Turn) -> bool:
        if turn.passing_error or not _lost_its_call(turn):
            return bool(turn.passing_error)
        has_other_prompt = any(_differ(turn.reply.prompt_tokens, twin.reply.prompt_tokens) for twin in twins(turn))
        return _is_refused(turn) or _wrote_a_call(turn) or has_other_prompt or _costs_the_same(turn, twins(turn))

    def rank(turn: Turn) -> tuple[bool, bool, int]:
        return not twins(turn), turn.request.streamed, len(turn.sample.prompt)

    return min(filter(is_suspect, due), key=rank, default=None) if sound else None


def is_mixed(identical: Sequence[Turn]) -> bool:
    return any(turn.has_sound_call for turn in identical) and any(map(_lost_its_call, identical))


def odd_replica(recording: Recording) -> OddReplica | None:
    repeated = next((turn for turn in recording.turns if turn.is_repeat), None)
    due = [turn for turn in recording.turns if _is_due_a_call(turn)]
    identical = [turn for turn in due if repeated and turn.expected == repeated.expected]
    return _among_identical(identical, recording.differing_facts) or _among_all(due)


def _among_identical(identical: Sequence[Turn], differing_facts: Sequence[str]) -> OddReplica | None:
    sound = [turn for turn in identical if turn.has_sound_call]
    lost = [turn for turn in identical if _lost_its_call(turn)]
    if not (sound and lost):
        return None
    marks = [*_telling_marks(lost, sound, counts_prompts=True)]
    unparsed = [turn for turn in lost if _is_refused(turn) or _is_the_same_output(turn, sound)]
    # A stream parser can depend on where the pieces are cut, which differs from one run to the next.
    whole = [turn for turn in unparsed if not turn.request.streamed]
    is_plain = len(whole) > 1 and any(not turn.request.streamed for turn in sound)
    if not (marks or is_plain or (differing_facts and unparsed)):
        return None
    odd = lost if marks else unparsed
    asked = len(odd) + len(sound)
    share = (
        f"Of {asked} identical requests at temperature 0, {len(odd)} ({len(odd) / asked:.0%}) {_fate(odd[0])}, and "
        f"{len(sound)} gave the call."
    )
    return OddReplica(odd, share, [*marks, *differing_facts])


def _among_all(due: Sequence[Turn]) -> OddReplica | None:
    """A balancer may send identical requests to one replica, to reuse its cache. Then only the marks can tell."""
    plain = [turn for turn in due if turn.reply.api == "chat"]
    sound = [turn for turn in plain if turn.has_sound_call]
    odd = [turn for turn in plain if _lost_its_call(turn) and _wrote_a_call(turn)]
    marks = [*_telling_marks(odd, sound, counts_prompts=False)] if len({turn.sample.prompt for turn in odd}) > 1 else []
    if not marks:
        return None
    asked = len(odd) + len(sound)
    return OddReplica(odd, f"Of {asked} requests, {len(odd)} ({len(odd) / asked:.0%}) {_fate(odd[0])}.", marks)


def _telling_marks(odd: Sequence[Turn], sound: Sequence[Turn], *, counts_prompts: bool) -> Iterator[str]:
    """What all the odd replies share, and no sound one has. Streams and whole replies differ anyway."""
    modes = {turn.request.streamed for turn in odd} & {turn.request.streamed for turn in sound}
    theirs, others = (
        _values_of([turn for turn in group if turn.request.streamed in modes], counts_prompts=counts_prompts)
        for group in (odd, sound)
    )
    for name, values in theirs.items():
        if len(values) > 1 and len(set(values)) == 1 and len(others[name]) > 1 and values[0] not in others[name]:
            rest = " or ".join(f"`{excerpt(value, 60)}`" for value in list(dict.fromkeys(others[name]))[:2])
            title = name if name == _PROMPT_COUNT else f"`{excerpt(name, 40)}`"
            yield f"In the bad replies {title} is `{excerpt(values[0], 60)}`, and in the others {rest}."


def _values_of(turns: Sequence[Turn], *, counts_prompts: bool) -> defaultdict[str, list[str]]:
    values = defaultdict(list)
    for turn in turns:
        for name, value in turn.served_by.items():
            values[name].append(value)
        if counts_prompts and turn.reply.prompt_tokens:
            values[_PROMPT_COUNT].append(str(turn.reply.prompt_tokens))
    return values


def _fate(turn: Turn) -> str:
    if _is_refused(turn):
        return f"were refused (`{excerpt(turn.reply.error or '', 80)}`)"
    return "got the call as text" if _as_written(turn.reply.content, turn).has_call else "got no call"


def _is_due_a_call(turn: Turn) -> bool:
    probe = turn.probe
    is_plain = probe.method == "ask" and not (probe.runs_late or probe.is_optional or probe.is_rare or probe.marker)
    return is_plain and bool(turn.sample.calls) and not turn.sample.before


def _lost_its_call(turn: Turn) -> bool:
    reply = turn.reply
    return _is_refused(turn) or (reply.usable and not reply.calls and reply.finish != "length")


def _is_refused(turn: Turn) -> bool:
    return turn.reply.status in _REFUSALS


def _wrote_a_call(turn: Turn) -> bool:
    """Whether the model is seen to have written a call that a parser could read, with its markers."""
    written = _as_written(turn.raw_output or turn.reply.content, turn)
    is_marked = has_call_markup(written.text) and bool(re.search(MARKER, written.text))
    return is_marked and not (is_fumbled(turn) or written.is_miswritten)


def _is_the_same_output(turn: Turn, sound: Sequence[Turn]) -> bool:
    if turn.raw_output and any(turn.raw_output == each.raw_output for each in sound):
        return True
    written = _as_written(turn.raw_output or turn.reply.content, turn)
    is_counted = turn.reply.output_tokens and any(each.reply.output_tokens for each in sound)
    if is_counted and not _costs_the_same(turn, sound):
        return False
    if not written.text.strip():
        return bool(is_counted)
    words = (word for call in sound[0].reply.calls for word in re.findall(r"(?a)(?<![\\\w])\w{3,}", call.arguments))
    is_a_call = _wrote_a_call(turn) or (is_counted and written.has_call and not written.is_miswritten)
    return bool(is_a_call) and all(word.lower() in written.text.lower() for word in words)


def _costs_the_same(turn: Turn, others: Sequence[Turn]) -> bool:
    return turn.reply.output_tokens in {each.reply.output_tokens for each in others} - {None}


def _differ(one: int | None, other: int | None) -> bool:
    return bool(one and other) and one != other


def _as_written(text: str, turn: Turn) -> Written:
    return Written(text[:LONGEST_TEXT], turn.request.tools)
