"""A JSON value as a change to an earlier one, so that what is sent again is stored once. docs/tap.md has the format."""

import hashlib
import itertools
import marshal
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from roofline_mcp.json_values import Json, at

# A change to a shorter text would be longer than the text.
_SHORTEST_TEXT = 80
# From version 3 on, the bytes depend on which objects are shared.
_MARSHAL_VERSION = 2


def spelling(value: Any) -> bytes:
    """Bytes that are equal for equal JSON. Unlike `==`, they tell the order of keys, and 1 from true."""
    return marshal.dumps(value, _MARSHAL_VERSION)


def fingerprint(spelt: bytes) -> bytes:
    return hashlib.sha256(spelt).digest()


def delta(old: Any, new: Any, identity: Callable[[Any], Hashable] = spelling) -> Json:
    """What `applied` needs to make `new` from `old`. `identity` tells which items of the outermost lists are equal."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {"fields": {name: _field_delta(old, name, value, identity) for name, value in new.items()}}
    if isinstance(old, list) and isinstance(new, list):
        return {"items": _runs(old, new, identity)}
    if isinstance(new, str) and len(new) >= _SHORTEST_TEXT:
        if isinstance(old, str):
            return {"lines": _runs(old.split("\n"), new.split("\n"), str)} if "\n" in new else _middle(old, new)
        # A client makes a block of a text to put a cache mark on it, and a text again when the mark moves on.
        if isinstance(old, list) and at(old, 0, "text") == new:
            return {"unwrapped": True}
    return {"is": new}


def applied(old: Any, change: Json | None) -> Any:
    """The new value, which shares with `old` all that did not change.

    Raises:
        ValueError, TypeError or LookupError: the change is damaged, or was not made for `old`.
    """
    match change:
        case None:
            return old
        case {"is": value}:
            return value
        case {"fields": dict(fields)} if isinstance(old, dict):
            return {name: applied(old.get(name), each) for name, each in fields.items()}
        case {"items": list(runs)} if isinstance(old, list):
            return _from_runs(old, runs)
        case {"lines": list(runs)} if isinstance(old, str):
            return "\n".join(_from_runs(old.split("\n"), runs))
        case {"middle": [int(start), int(end), str(middle)]} if isinstance(old, str) and 0 <= start <= end:
            return old[:start] + middle + old[end:]
        case {"unwrapped": True}:
            return old[0]["text"]
    raise ValueError("not a change")


def _field_delta(old: Json, name: str, value: Any, identity: Callable[[Any], Hashable]) -> Json | None:
    if name not in old:
        return {"is": value}
    if identity(old[name]) == identity(value):
        return None
    return delta(old[name], value, identity if isinstance(value, list) else spelling)


def _runs(old: Sequence[Any], new: Sequence[Any], identity: Callable[[Any], Hashable]) -> list[Any]:
    """`[start, end]` for each run of old items, and a change for each other item. No old item is used twice."""
    before, after = list(map(identity, old)), list(map(identity, new))
    cursor = _common_length(before, after)
    runs: list[Any] = [[0, cursor]] if cursor else []
    unused, wanted, counts = set(range(cursor, len(old))), set(after[cursor:]), Counter(before[cursor:])
    # An item that occurs often, such as a blank line, does not tell where the old list goes on.
    places = {before[place]: place for place in unused if counts[before[place]] == 1}
    for item, name in zip(new[cursor:], after[cursor:], strict=True):
        place = cursor if cursor in unused and before[cursor] == name else places.get(name, -1)
        if place in unused:
            if runs and isinstance(runs[-1], list) and runs[-1][1] == place:
                runs[-1][1] += 1
            else:
                runs.append([place, place + 1])
        elif cursor in unused and (before[cursor] not in wanted or counts[before[cursor]] > 1):
            place = cursor
            runs.append({"from": place, **delta(old[place], item)})
        else:
            runs.append({"is": item})
            continue
        unused.remove(place)
        cursor = place + 1
    return runs


def _from_runs(old: list[Any], runs: list[Any]) -> list[Any]:
    new, used = [], []
    for run in runs:
        if isinstance(run, list):
            start, end = run
            new += old[start:end]
            used.append((start, end))
        elif "from" in run:
            new.append(applied(old[run["from"]], run))
            used.append((run["from"], run["from"] + 1))
        else:
            new.append(run["is"])
    # If items could be used twice, a few lines could double a request again and again.
    edges = [0, *itertools.chain.from_iterable(sorted(used)), len(old)]
    if edges != sorted(edges):
        raise ValueError("runs overlap")
    return new


def _middle(old: str, new: str) -> Json:
    start = _common_length(old, new)
    ending = _common_length(old[start:][::-1], new[start:][::-1])
    return {"middle": [start, len(old) - ending, new[start : len(new) - ending]]}


def _common_length(one: Sequence[Any], other: Sequence[Any]) -> int:
    """By halving, since slices are compared far faster than a loop runs."""
    low, high = 0, min(len(one), len(other))
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if one[low:middle] == other[low:middle] else (low, middle - 1)
    return low
