"""A result laid out for a person. Whatever may be pasted is never wrapped or boxed."""

from collections.abc import Callable, Iterator
from typing import Any

import click

from roofline_mcp.recording.judgement import Finding
from roofline_mcp.server.plain_text import field_lines
from roofline_mcp.text import duration, printable

_STATUS_COLOURS = {"pass": "green", "fail": "red", "warn": "yellow", "skip": "bright_black"}
_CHANGE_COLOURS = {"regression": "red", "worse": "yellow", "better": "green"}
_EXIT_COLOURS = ("green", "red", "yellow")
_DIFF_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


def show(fields: dict[str, Any], exit_code: int) -> None:
    _say(fields["summary"], fg=_EXIT_COLOURS[exit_code], bold=True)
    sections: dict[str, Callable[[Any], None]] = {
        "timeline": _timeline,
        "checks": _checks,
        "changes": _changes,
        "findings": _findings,
        "env": _variables,
        "files": _files,
        "diff": _diff,
    }
    facts = {name: value for name, value in fields.items() if name not in (*sections, "summary", "next_step")}
    _facts(facts)
    for name, section in sections.items():
        if fields.get(name):
            click.echo()
            section(fields[name])
    click.echo(f"\n{click.style('Next:', bold=True)} {printable(fields['next_step'])}")


def _say(text: str, **style: Any) -> None:
    click.secho(printable(text), **style)


def _facts(facts: dict[str, Any]) -> None:
    rows = [(name, lines) for name, value in facts.items() if (lines := _value_lines(name, value))]
    width = max((len(name) for name, _ in rows), default=0)
    if rows:
        click.echo()
    for name, lines in rows:
        label = click.style(name.replace("_", " ").ljust(width), dim=True)
        click.echo(f"{label}  " + f"\n{'':{width}}  ".join(map(printable, lines)))


def _value_lines(name: str, value: Any) -> list[str]:
    if name == "cache":
        return list(_cache_lines(value))
    # The summary tells why a run is unfinished.
    if name == "unfinished" or (name in ("skipped_records", "changes_left_out") and not value):
        return []
    if name == "speed" and value:
        return [_speed_line(value)]
    first, *rest = list(field_lines({name: value})) or [""]
    return [line[2:] for line in rest] if rest else [first.partition(": ")[2]] if first else []


def _speed_line(fields: dict[str, Any]) -> str:
    from roofline_mcp.recording.recording import Speed

    speed = Speed(**fields)
    rate = f", {speed.rate}" if speed.tokens_per_s else ""
    return f"{speed.replies} of {speed.wanted} replies in {duration(speed.seconds)}{rate}"


def _cache_lines(cache: dict[str, Any]) -> Iterator[str]:
    """A finding has the details."""
    if cache.get("reused") is not None:
        counted = "" if cache.get("cached") is None else f", and the server reused {cache['cached']:.0%}"
        yield f"{cache['reused']:.0%} of the earlier prompts could be reused{counted}."
    if cache.get("first_break_turn"):
        by_whom = f" by the {cache['broken_by']}" if cache.get("broken_by") else ""
        yield f"It was first broken on turn {cache['first_break_turn']}{by_whom}."


def _checks(checks: list[dict[str, Any]]) -> None:
    rows = [
        [(check["name"], ""), (check["status"], _STATUS_COLOURS[check["status"]]), (check["detail"], "")]
        for check in checks
    ]
    _table(("check", "status", "detail"), rows)


def _changes(changes: list[dict[str, Any]]) -> None:
    rows = []
    for change in changes:
        effect = "regression" if change["is_regression"] else change["direction"] or change["kind"]
        cells = [(change[column], "") for column in ("name", "before", "after")]
        rows.append([*cells, (effect, _CHANGE_COLOURS.get(effect, "dim"))])
    _table(("since the baseline", "before", "now", ""), rows)


def _table(headings: tuple[str, ...], rows: list[list[tuple[str, str]]]) -> None:
    """Each cell is a text and its style."""
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    columns = (Column(heading, overflow="fold") for heading in headings)
    table = Table(*columns, box=None, pad_edge=False, header_style="dim")
    table.columns[0].no_wrap = True
    for row in rows:
        table.add_row(*(Text(printable(text), style=style) for text, style in row))
    console = Console()
    console = console if console.is_terminal else Console(width=120)
    with console.capture() as captured:
        console.print(table)
    click.echo("\n".join(line.rstrip() for line in captured.get().splitlines()))


def _timeline(rows: list[dict[str, Any]]) -> None:
    from roofline_mcp.cli.timeline import timeline_lines
    from roofline_mcp.recording.timeline import Row

    click.echo("\n".join(timeline_lines([Row(**row) for row in rows])))


def _findings(findings: list[dict[str, Any]]) -> None:
    for rank, finding in enumerate((Finding(**fields) for fields in findings), 1):
        _say(f"{rank}. {finding.heading}", bold=True)
        rows = [*(("seen", line) for line in finding.evidence), ("fix", finding.fix)]
        asked = [("ask", finding.question)] if finding.question else []
        for label, text in [*rows, ("check", finding.next_check), *asked]:
            indented = printable(text).replace("\n", "\n" + " " * 10)
            click.echo(f"   {click.style(label.ljust(5), dim=True)}  {indented}")


def _variables(variables: dict[str, str]) -> None:
    from roofline_mcp.clients.setup import exports

    _say(exports(variables).rstrip("\n"))


def _files(files: list[dict[str, Any]]) -> None:
    for file in files:
        _say(f"# {file['path']}", bold=True)
        _say(file["content"].rstrip("\n"))


def _diff(diff: str) -> None:
    for line in diff.rstrip("\n").split("\n"):
        _say(line.removesuffix("\r"), fg=_DIFF_COLOURS.get(line[:1]))
