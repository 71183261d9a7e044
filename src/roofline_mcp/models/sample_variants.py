"""Samples that no template writes, made from those that one has written."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from roofline_mcp.catalog.formats import CallFormat, ReasoningStyle
from roofline_mcp.catalog.location import read_resource
from roofline_mcp.json_values import map_strings
from roofline_mcp.models import turns
from roofline_mcp.models.conversation import Call
from roofline_mcp.models.sample import Sample

# In a turn, it stands for one of the model's markers.
_PLACEHOLDER = "MARKER"
_MOST_MARKERS = 10
# Some formats would escape these in a value, and others not.
_NEEDS_ESCAPING = re.compile(r'["\\\n]')


@dataclass(frozen=True)
class Rewrite:
    """The first match of `pattern` in the sample `of` becomes `to`."""

    of: str
    pattern: str
    to: str
    formats: Sequence[str] = ()
    answer: str = ""


def variants(
    written: Mapping[str, Sample], call_format: CallFormat | None, style: ReasoningStyle | None
) -> Iterator[Sample]:
    """The slips and other spellings that models of this format write. `written` is by name."""
    for name, variant in read_resource("proof/samples")["variants"].items():
        for change in (Rewrite(**entry) for entry in variant["changes"]):
            is_for_it = call_format and call_format.id in change.formats
            applies = is_for_it if change.formats else has_text_around_calls(call_format, style)
            if applies and (sample := written.get(change.of)):
                text = re.sub(change.pattern, change.to, sample.text, count=1)
                if text != sample.text:
                    yield replace(sample, name=name, text=text, answer=change.answer)


def with_markers(sample: Sample, call_format: CallFormat | None, style: ReasoningStyle | None) -> list[Sample]:
    """A copy for each marker if the sample has a place for one, and else the sample itself."""
    if _PLACEHOLDER not in sample.text:
        return [sample]
    if _PLACEHOLDER in (sample.thinking or ""):
        # Any other marker may rightly end the thinking.
        markers = [call_format.marker, closing_marker(call_format)] if call_format and not call_format.bare else []
        return [_filled(sample, marker) for marker in markers if marker]
    others = " ".join([*(call_format.tokens if call_format else ()), style.opens + style.closes if style else ""])
    alone = list(dict.fromkeys(turns.MARKER.findall(sample.text + others)))[:_MOST_MARKERS]
    # In some formats only several markers together end a value.
    ending = turns.MARKER.search(sample.text, sample.text.index(_PLACEHOLDER))
    together = [sample.text[ending.start() :].replace("\n", "")] if ending else []
    quoted = (marker for marker in dict.fromkeys((*alone, *together)) if not _NEEDS_ESCAPING.search(marker))
    return [_filled(sample, marker) for marker in quoted]


def has_text_around_calls(call_format: CallFormat | None, style: ReasoningStyle | None) -> bool:
    """Elsewhere text needs markers of its own, or a turn is nothing but its calls."""
    if call_format is None or (style and style.answer != "{}"):
        return False
    return not (call_format.bare or call_format.reasoning)


def closing_marker(call_format: CallFormat | None) -> str | None:
    """The marker that our own writer ends the calls with, if it ends them with one."""
    writer = call_format.write if call_format else None
    ending = (writer.after or writer.call).rstrip() if writer else ""
    return next((marker for marker in turns.MARKER.findall(ending)[-1:] if ending.endswith(marker)), None)


def _filled(sample: Sample, marker: str) -> Sample:
    def fill(text: str) -> str:
        return text.replace(_PLACEHOLDER, marker)

    calls = tuple(Call(call.name, map_strings(call.arguments, fill)) for call in sample.calls)
    return replace(sample, text=fill(sample.text), calls=calls, thinking=sample.thinking and fill(sample.thinking))
