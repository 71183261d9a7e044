"""How the whole and the streamed reply to one question differ."""

import json

from roofline_mcp.checks.issues import Blame, Issue, TurnIssue
from roofline_mcp.checks.values import ENDED_EARLY
from roofline_mcp.observations import Symptom
from roofline_mcp.recording.turn import Turn
from roofline_mcp.text import excerpt

DIFFERS = "differs"
Judged = tuple[Turn, list[Issue]]


def pair_issue(whole: Judged, stream: Judged) -> TurnIssue | None:
    """The reply that is worse than its twin, if one is. Only a suspicion: two runs differ even at temperature 0."""
    turns = whole[0], stream[0]
    if not all(turn.reply.usable and turn.reply.finish != "length" for turn in turns):
        return None
    whole_text, stream_text = map(_substance, turns)
    whole_blames, stream_blames = (set(map(_blame, issues)) - {Blame.NOBODY} for _, issues in (whole, stream))
    if whole_text == stream_text or {Blame.STACK, Blame.SUSPECT} & (whole_blames | stream_blames):
        return None
    # Lost or doubled pieces leave one text inside the other, even where the raw output lost them too.
    is_mechanical = _is_within(whole_text, stream_text) or _is_within(stream_text, whole_text)
    shown = _first_difference(whole_text, stream_text)
    if (whole_blames and not stream_blames) or (_has_exact_calls(stream[0]) and not _has_exact_calls(whole[0])):
        if is_mechanical or Blame.MODEL not in whole_blames:
            detail = f"The whole reply is wrong where the stream is right: {shown}."
            return whole[0], Issue(Symptom.ARGUMENTS_CORRUPTED, Blame.SUSPECT, detail, kind=DIFFERS)
    elif is_mechanical or (stream_blames and not whole_blames and Blame.MODEL not in stream_blames):
        detail = f"The stream differs from the whole reply: {shown}."
        return stream[0], Issue(Symptom.STREAM_DIFFERS, Blame.SUSPECT, detail, kind=DIFFERS)
    return None


def _blame(issue: Issue) -> Blame:
    return Blame.LIKELY_MODEL if issue.blame is Blame.SUSPECT and issue.kind == ENDED_EARLY else issue.blame


def _has_exact_calls(turn: Turn) -> bool:
    wanted = list(turn.sample.calls)
    return bool(wanted) and [call.values for call in turn.reply.calls] == wanted


def _substance(turn: Turn) -> str:
    """The calls in one spelling, or else the prose."""
    calls = [
        f"{call.name}({call.arguments if call.values is None else json.dumps(call.values, ensure_ascii=False)})"
        for call in turn.reply.calls
    ]
    return " ".join(calls) or turn.reply.content.strip()


def _is_within(part: str, text: str) -> bool:
    characters = iter(text)
    return all(character in characters for character in part)


def _first_difference(whole: str, stream: str) -> str:
    first = next((at for at, pair in enumerate(zip(whole, stream, strict=False)) if pair[0] != pair[1]), None)
    start = max((min(len(whole), len(stream)) if first is None else first) - 30, 0)
    return f"`{excerpt(stream[start:], 60)}` streamed, `{excerpt(whole[start:], 60)}` whole"
