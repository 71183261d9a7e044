"""The white space at the edges of a value, which an exact-match edit cannot do without, and who changed it."""

import json
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple, Self

from roofline_mcp.checks.issues import Blame, Issue
from roofline_mcp.checks.written import written_in
from roofline_mcp.json_values import Json
from roofline_mcp.observations import Symptom
from roofline_mcp.recording.turn import Turn
from roofline_mcp.text import excerpt

EDGES = "edges"


class Edges(NamedTuple):
    start: str
    end: str

    @classmethod
    def of(cls, text: str) -> Self:
        return cls(text[: len(text) - len(text.lstrip())], text[len(text.rstrip()) :])


def has_edges(value: object) -> bool:
    return isinstance(value, str) and value != value.strip()


def edge_issues(turn: Turn, wanted: Json, position: int) -> Iterator[Issue]:
    """One issue for each argument that was asked for with white space at an edge, and came with other edges."""
    values = turn.reply.calls[position].values or {}
    for name, value in wanted.items():
        got = values.get(name)
        if has_edges(value) and isinstance(got, str) and got.strip() and Edges.of(got) != Edges.of(value):
            yield _edge_issue(turn, position, name, Edges.of(value), got)


def _edge_issue(turn: Turn, position: int, name: str, wanted: Edges, got: str) -> Issue:
    raw, arrived = written_in(turn), Edges.of(got)
    readings = [Edges.of(text) for text in raw.readings(position, name, got.strip())] if raw else []
    changed = _describe(name, wanted, arrived)
    if arrived in readings:
        return Issue(
            Symptom.CALL_MISWRITTEN, Blame.MODEL, f"{changed} The model wrote it so.", kind=EDGES, seen=changed
        )
    # An edge that the model itself got wrong says nothing of the parser.
    due = Edges(*(w if w == r else a for w, r, a in zip(wanted, next(iter(readings), arrived), arrived, strict=True)))
    if raw and due != arrived:
        changed = _describe(name, due, arrived)
        detail = f"{changed} The model wrote it right, so an exact-match edit fails."
        return Issue(Symptom.ARGUMENTS_CORRUPTED, Blame.STACK, detail, raw.text, EDGES, "raw_output_right", changed)
    if turn.unseen_tokens:
        detail = f"{changed} The model wrote more than came back: the same call, asked for as it came, is shorter."
        return Issue(Symptom.ARGUMENTS_CORRUPTED, Blame.SUSPECT, detail, kind=EDGES, seen=changed)
    # Models drop a final newline so often that even three wordings prove nothing.
    detail = f"{changed} This reply does not show whether the model or the parser did it."
    return Issue(Symptom.ARGUMENTS_CORRUPTED, Blame.LIKELY_MODEL, detail, kind=EDGES, seen=changed)


def asked_and_got(turn: Turn) -> tuple[str, str]:
    """The same for two turns in which one wording gave the same values."""
    return turn.sample.prompt, json.dumps([call.values for call in turn.reply.calls], sort_keys=True)


def as_proven_elsewhere(issue: Issue) -> Issue:
    detail = f"{issue.seen} The raw output of another reply shows that the parser does this."
    return replace(issue, symptom=Symptom.ARGUMENTS_CORRUPTED, blame=Blame.STACK, detail=detail)


def _describe(name: str, wanted: Edges, got: Edges) -> str:
    sides = list(zip(("start", "end"), ("its indentation", "its final newline"), wanted, got, strict=True))
    lost = [f"{title} (`{_shown(due)}`)" for _, title, due, came in sides if due and not came]
    changes = [f"is stripped of {' and '.join(lost)}"] if lost else []
    changes += [
        f"has `{_shown(came)}` for `{_shown(due)}` at its {side}"
        for side, _, due, came in sides
        if came not in ("", due)
    ]
    return f"`{name}` {' and '.join(changes)}."


def _shown(space: str) -> str:
    return excerpt(json.dumps(space), 24)
