"""A session on a terminal: a row for each turn, with a bar for the part of its prompt that could be reused."""

from collections.abc import Iterator, Sequence
from typing import Any

import click

from roofline_mcp.recording.recording import Stack
from roofline_mcp.recording.timeline import Row, row_of
from roofline_mcp.recording.turn import Turn
from roofline_mcp.text import printable

_BAR = 10
_HEADING = f"{'turn':>9}  {'prompt':>7}  {'reused':<{_BAR + 5}}  {'time':>7}  reply"
_STYLES: dict[str, dict[str, Any]] = {"fault": {"fg": "red", "bold": True}, "warn": {"fg": "yellow"}}


def timeline_lines(rows: Sequence[Row]) -> Iterator[str]:
    yield click.style(_HEADING, dim=True)
    yield from map(_line, rows)


class LiveTimeline:
    """The same while the session runs, with each fault told once, as soon as it shows."""

    def __init__(self, stack: Stack) -> None:
        # Showing a finished result needs none of the checks, which are slow to import.
        from roofline_mcp.checks.session.watch import SessionChecker

        self._checker = SessionChecker(stack)
        self._has_begun = False
        self._last_told: tuple[int, str] | None = None

    def add(self, number: int, turn: Turn) -> list[str]:
        from roofline_mcp.checks.session.cache import reuse_of
        from roofline_mcp.checks.session.judge import mark_of

        link, flaws = self._checker.add(number, turn)
        reuse = reuse_of(link)
        row = row_of(number, turn, is_side=link.is_side, reused=reuse.share if reuse else None)
        faults = [flaw for flaw in flaws if not (flaw.is_harmless or link.is_side)]
        if own := next((flaw for flaw in faults if flaw.number == number), None):
            row.status, row.mark = "fault", mark_of(own.issue)
        elif reuse and reuse.is_break:
            row.mark = "the cache breaks"
        lines = [_line(row)] if self._has_begun else list(timeline_lines([row]))
        self._has_begun = True
        for flaw in faults[:1]:
            if self._last_told != (flaw.number, flaw.issue.symptom):
                told = f"Turn {flaw.number}: {printable(flaw.issue.detail)}"
                lines.append(click.style(f"{'':11}{told}", fg="red"))
            self._last_told = flaw.number, flaw.issue.symptom
        return lines


def _line(row: Row) -> str:
    turns = f"{row.turn}-{row.to_turn}" if row.to_turn else str(row.turn)
    tokens = f"{row.prompt_tokens:,}" if row.prompt_tokens else ""
    seconds = "" if row.seconds is None else f"{row.seconds:,.{0 if row.seconds >= 100 else 1}f} s"
    line = f"{turns:>9}  {tokens:>7}  {_bar(row.reused)}  {seconds:>7}  {printable(row.reply)}"
    if row.mark:
        return f"{line}  {click.style(f'<- {row.mark}', **_STYLES.get(row.status, _STYLES['warn']))}"
    return click.style(line, dim=True) if row.status == "side" or row.to_turn else line


def _bar(share: float | None) -> str:
    if share is None:
        return " " * (_BAR + 5)
    filled = round(share * _BAR)
    return f"{'█' * filled}{'░' * (_BAR - filled)} {share:>4.0%}"
