"""A session as rows: one for a turn, or for a stretch of turns that is folded."""

import itertools
from collections.abc import Sequence
from typing import Literal

from pydantic import BaseModel

from roofline_mcp.recording.turn import Turn
from roofline_mcp.text import excerpt

RowStatus = Literal["ok", "side", "warn", "fault"]
_LONGEST_REPLY = 32
_SHORTEST_FOLD = 3


class Row(BaseModel, defer_build=True):
    turn: int
    # The last turn of a folded stretch, whose figures are its last prompt, its mean reuse and all its seconds.
    to_turn: int | None = None
    status: RowStatus = "ok"
    # The tools that were called, or else what came back.
    reply: str
    prompt_tokens: int | None = None
    # The share of its prompt that could be reused from the turn before.
    reused: float | None = None
    seconds: float | None = None
    # What is wrong, in a few words.
    mark: str = ""


def row_of(number: int, turn: Turn, *, is_side: bool, reused: float | None) -> Row:
    seconds = turn.timing.total_s if turn.timing else None
    return Row(
        turn=number,
        status="side" if is_side else "ok",
        reply="(side request)" if is_side else _what_came(turn),
        prompt_tokens=turn.reply.prompt_tokens,
        reused=None if reused is None else round(reused, 2),
        seconds=None if seconds is None else round(seconds, 1),
    )


def fold(rows: Sequence[Row], most: int) -> list[Row]:
    """At most `most` rows: both ends and the first marks with their neighbours, and the stretches between as one."""
    marked = [at for at, row in enumerate(rows) if row.mark]
    # Each kind of mark is shown once before any is shown twice, and faults before the rest.
    firsts = {rows[at].mark: at for at in reversed(marked)}
    wanted = sorted(firsts.values(), key=lambda at: (rows[at].status != "fault", at))
    around = [at + step for at in wanted[:2] for step in (-1, 1)]
    shown = list(dict.fromkeys([*wanted[:2], 0, len(rows) - 1, *wanted, *around, 1, len(rows) - 2, *marked]))[:most]
    if len(rows) <= most // 2:
        return list(rows)
    while len(folded := _folded(rows, set(shown))) > most:
        shown.pop()
    return folded


def _folded(rows: Sequence[Row], shown: set[int]) -> list[Row]:
    folded: list[Row] = []
    for is_shown, group in itertools.groupby(enumerate(rows), key=lambda pair: pair[0] in shown):
        stretch = [row for _, row in group]
        folded += stretch if is_shown or len(stretch) < _SHORTEST_FOLD else [_one_row(stretch)]
    return folded


def _one_row(stretch: Sequence[Row]) -> Row:
    faults = sum(row.status == "fault" for row in stretch)
    shares = [row.reused for row in stretch if row.reused is not None]
    times = [row.seconds for row in stretch if row.seconds is not None]
    return Row(
        turn=stretch[0].turn,
        to_turn=stretch[-1].turn,
        status="fault" if faults else "ok",
        reply=f"({len(stretch)} turns, {faults} with a fault)" if faults else f"({len(stretch)} sound turns)",
        prompt_tokens=next((row.prompt_tokens for row in reversed(stretch) if row.status != "side"), None),
        reused=round(sum(shares) / len(shares), 2) if shares else None,
        seconds=round(sum(times), 1) if times else None,
    )


def _what_came(turn: Turn) -> str:
    reply = turn.reply
    if reply.calls:
        return excerpt(", ".join(call.name or "?" for call in reply.calls[:8]), _LONGEST_REPLY)
    if reply.error is not None:
        return f"(HTTP {reply.status})" if reply.status >= 300 else "(an error)"
    if not reply.finished:
        return "(given up)" if reply.ending in ("abandoned", "timed_out") else "(no whole reply)"
    return "(text)" if reply.content.strip() else "(only thinking)" if reply.reasoning.strip() else "(nothing)"
