"""Telling markers that a model speaks of from those that it means. A coding agent's answers are full of the first."""

import re
from collections.abc import Collection

from roofline_mcp.catalog.formats import classify_thinking_text, has_call_markup
from roofline_mcp.checks.gibberish import is_tail_of_json
from roofline_mcp.checks.session.links import Link
from roofline_mcp.checks.written import LONGEST_TEXT, MARKER, Written, unquoted
from roofline_mcp.observations import Symptom

_ANY_MARKER = re.compile(MARKER)
# In a heading or struck-out text, one of a list, or in the middle of a sentence.
# An answer that follows thinking starts with a capital.
_IN_PASSING = re.compile(
    rf"(?m)(?:(?<=[ (/]){MARKER}(?=[,.;:)/]| [^A-Z<{{\[])|^ {{0,8}}[-*] {MARKER}|^#{{1,6}} .*|<s>[^<\n]{{1,80}}</s>)"
)
_AN_EXAMPLE_FOLLOWS = re.compile(r"(?i)\b(?:like this|example|format|form)\b[^.\n]{0,40}:\s*$")
_END_OF_A_CALL = (">", "}", "]", ")", "▷", "```")
# A shorter passage, such as a lone tag, is in a file by chance.
_SHORTEST_COPY = 25
OF_MARKERS = (Symptom.CALL_AS_TEXT, Symptom.THINKING_IN_ANSWER, Symptom.MARKER_LEAKED)


def is_meant(symptom: Symptom, link: Link, tools: Collection[str]) -> bool:
    """Whether the markers that gave one of these symptoms are the model's own. `tools` are the names known so far."""
    answer = link.turn.reply.content[:LONGEST_TEXT].strip()
    own = _IN_PASSING.sub(" ", unquoted(answer, link.turn.request)).strip()
    if symptom is Symptom.CALL_AS_TEXT:
        looks_meant = _is_a_call(own, tools)
    elif symptom is Symptom.THINKING_IN_ANSWER:
        looks_meant = bool(classify_thinking_text(own)) or not _ANY_MARKER.search(answer)
    else:
        is_at_an_end = any(found.start() == 0 or found.end() == len(own) for found in _ANY_MARKER.finditer(own))
        looks_meant = is_at_an_end or is_tail_of_json(own)
    return looks_meant and not _is_copied(answer, link)


def _is_a_call(text: str, tools: Collection[str]) -> bool:
    """A model starts a call on a line of its own or with an offered tool's name, and then ends its turn."""
    ends_the_turn, written = text.endswith(_END_OF_A_CALL), Written(text, {name: {} for name in tools})
    starts = [line for line in map(str.strip, text.split("\n")) if line.startswith(("<", "[", "{", "◁", *tools))]
    if not has_call_markup(text):
        return ends_the_turn and written.has_call and bool(starts)
    marker = _ANY_MARKER.search(text)
    call = Written(text[marker.start() :] if marker else text, {})
    is_an_example = marker and _AN_EXAMPLE_FOLLOWS.search(text[: marker.start()][-200:])
    ends_the_turn = ends_the_turn and not is_an_example
    return any(map(call.times_named, tools)) or (bool(starts) and (ends_the_turn or text.startswith(starts[0])))


def _is_copied(answer: str, link: Link) -> bool:
    """Whether the markers, with all between them, stand just so in a result that the model was given."""
    markers = list(_ANY_MARKER.finditer(answer))
    if not markers or markers[0].start() == 0:
        return False
    start, end = markers[0].start(), markers[-1].end()
    # Tools number the lines of a file, and a model leaves the numbers out.
    lines = [line.strip() for line in answer[start:end].split("\n")]
    results = [message.text for message in link.turn.request.messages or link.news if message.role == "tool"]
    return end - start >= _SHORTEST_COPY and any(all(line in result for line in lines) for result in results)
