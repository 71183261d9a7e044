"""Patches that add, change or remove words, in the style of the words around them. Likeliest first."""

import re
import shlex
from collections.abc import Iterator, Sequence

from roofline_mcp.launch.invocation import Patch
from roofline_mcp.launch.traced import Spot, Traced
from roofline_mcp.launch.words import Slot, Word

_ONLY_COMMENT = re.compile(r"[ \t]+[#;].*|[ \t]*")
_ANOTHER_FLAG = re.compile(r""",?[ \t]+["']?-""")


def rewritten(value: Traced, text: str) -> Iterator[Patch]:
    """New text where the value is written, and else in place of each reference that brings it in."""
    return (Patch(spot, spot.spell(text)) for spot in value.spots())


def replaced(word: Word, text: str) -> Iterator[Patch]:
    return (Patch(slot.spot, slot.spell(text)) for slot in word.slots)


def added(new: Sequence[str], first: Slot | None, last: Slot) -> Iterator[Patch]:
    """New words after a flag that runs from `first` to `last`: on a line of their own, if that flag is."""
    spot, separator = last.spot, last.spot.spell(last.token.separator)
    new = [shlex.join(new)] if last.token.holds_flag_and_value else new
    line_end = _line_end(spot)
    rest = spot.source.text[spot.end : line_end]
    if "\n" in separator:
        yield _insertion(spot, line_end, "".join(separator + last.spell(word) for word in new))
        return
    if separator.strip() not in ("", ","):
        # The space would need quotes of its own, as in an unquoted shell assignment.
        return
    spelled = separator.join(map(last.spell, new))
    has_its_line = first and first.spot.source is spot.source and not _ANOTHER_FLAG.match(rest)
    if first and has_its_line and (indent := _indent_before(first.spot)) is not None:
        comma, continuation = separator.strip(), _continuation(first.spot, rest)
        if _ONLY_COMMENT.fullmatch(rest) and not (comma or continuation):
            yield _insertion(spot, line_end, f"\n{indent}{spelled}")
        elif comma and rest.startswith(comma) and _ONLY_COMMENT.fullmatch(rest[1:]):
            yield _insertion(spot, line_end, f"\n{indent}{spelled}{comma}")
        yield _insertion(spot, spot.end, f"{comma}{continuation}\n{indent}{spelled}")
    yield _insertion(spot, spot.end, separator + spelled)


def removed(first: Spot, last: Spot) -> Iterator[Patch]:
    """Take out the text from `first` to `last`, with what parts it from its neighbours."""
    text = first.source.text
    line_start = _line_start(first)
    lead, rest = text[line_start : first.start], text[last.end : _line_end(last)]
    stretches = []
    if re.fullmatch(r"[ \t]*(?:- +)?", lead) and re.fullmatch(r",?[ \t]*\\|,[ \t]*|[ \t]+#.*", rest):
        stretches.append((line_start, _line_end(last) + len(first.source.line_end_near(last.end))))
    glue = re.match(r"(?: +-)?(?:\s*\n\r?\\)?\s*,?", text[: first.start][::-1])
    following = re.compile(r",?[ \t]*").match(text, last.end)
    stretches += [(first.start - len(glue[0]), last.end)] if glue and glue[0] else []
    stretches += [(first.start, following.end())] if following else []
    yield from (Patch(Spot(first.source, start, end), "") for start, end in stretches)


def are_neighbours(first: Spot, last: Spot) -> bool:
    """Whether two words follow each other in one definition.

    False for a flag and a value that come from two variables.
    """
    between = first.source.text[first.end : last.start]
    return first.source is last.source and first.start <= last.start and not re.search(r"(?m)^[^#]*[=:]", between)


def without_line(spot: Spot) -> Patch:
    end = min(_line_end(spot) + len(spot.source.line_end_near(spot.end)), len(spot.source.text))
    return Patch(Spot(spot.source, _line_start(spot), end), "")


def line_of(spot: Spot) -> str:
    return spot.source.text[_line_start(spot) : _line_end(spot)]


def _insertion(beside: Spot, position: int, text: str) -> Patch:
    return Patch(Spot(beside.source, position, position), text)


def _line_start(spot: Spot) -> int:
    return max(spot.source.text.rfind(end, 0, spot.start) for end in "\r\n") + 1


def _line_end(spot: Spot) -> int:
    return next(re.compile(r"[\r\n]|\Z").finditer(spot.source.text, spot.end)).start()


def _indent_before(spot: Spot) -> str | None:
    """None when the spot does not begin its line."""
    lead = spot.source.text[_line_start(spot) : spot.start]
    return lead if not lead.strip() and _line_start(spot) else None


def _continuation(first: Spot, rest_of_line: str) -> str:
    """The backslash that ends this line or the one above, with the space before it."""
    above = first.source.text[: _line_start(first)].splitlines()
    previous = next((line for line in reversed(above) if not line.lstrip().startswith(("#", ";"))), "")
    backslashes = next((found[0] for line in (rest_of_line, previous) if (found := re.search(r"\\+$", line))), "")
    return backslashes and f" {backslashes}"
