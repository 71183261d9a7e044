"""Talking to the person at the terminal while a tool runs."""

import contextlib
import os
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

import anyio
import click

from roofline_mcp.text import printable, redact_known
from roofline_mcp.vocabulary import Progress, no_progress

if TYPE_CHECKING:
    from rich.progress import Progress as Bar

_shown: "list[Bar]" = []
_FIRST_LINE_AFTER_S, _BETWEEN_LINES_S = 5, 15
_SHOW_CURSOR = b"\x1b[?25h\n"


@contextlib.contextmanager
def progress_display(*, logs: bool = False, first_words: str | None = None) -> Iterator[Progress]:
    """A bar on stderr that appears with the first step, or at once with `first_words`, and leaves no trace.

    Where stderr cannot show one, a slow run that `logs` gets a plain line now and then.
    """
    shows_a_bar = sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
    try:
        if shows_a_bar and first_words:
            _update_bar(0, None, first_words)
        yield _show_progress if shows_a_bar else plain_lines() if logs else no_progress
    finally:
        _hide_progress()


def plain_lines() -> Progress:
    due: float | None = None

    async def log(done: float, total: float | None, message: str) -> None:
        nonlocal due
        now = anyio.current_time()
        if due is None:
            due = now + _FIRST_LINE_AFTER_S
        elif now >= due:
            due = now + _BETWEEN_LINES_S
            click.echo(printable(redact_known(message)), err=True)

    return log


def restore_cursor() -> None:
    """For a signal's handler, which may have interrupted the bar while that holds its locks."""
    if _shown:
        with contextlib.suppress(OSError):
            os.write(sys.stderr.fileno(), _SHOW_CURSOR)


async def confirm(question: str) -> bool | None:
    """Ask only on a terminal: an answer piped in is no person's approval."""
    if not (sys.stdin.isatty() and sys.stderr.isatty()):
        return None
    _hide_progress()
    click.echo(printable(question), err=True)
    return click.confirm("Approve?", default=False, err=True)


async def _show_progress(done: float, total: float | None, message: str) -> None:
    _update_bar(done, total, message)


def _update_bar(done: float, total: float | None, message: str) -> None:
    if not _shown:
        _shown.append(_new_bar())
    bar = _shown[0]
    bar.update(bar.task_ids[0], completed=done, total=total, description=printable(redact_known(message)))


def _new_bar() -> "Bar":
    from rich import progress
    from rich.console import Console
    from rich.table import Column

    # Only the words may give way on a narrow terminal, and they wrap: their end says how long is left.
    columns = (
        progress.SpinnerColumn(table_column=Column(no_wrap=True)),
        progress.BarColumn(bar_width=10, table_column=Column(no_wrap=True)),
        progress.TimeElapsedColumn(table_column=Column(no_wrap=True)),
        progress.TextColumn("{task.description}", markup=False, table_column=Column(overflow="fold")),
    )
    bar = progress.Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
    bar.add_task("", total=None)
    bar.start()
    return bar


def _hide_progress() -> None:
    while _shown:
        _shown.pop().stop()
