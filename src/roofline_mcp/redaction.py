"""Finding the keys in a text, by their value, their name or their shape, and hiding them."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from roofline_mcp.escapes import Span, exact_occurrences, occurrences
from roofline_mcp.keys import known_keys

REDACTED = "<redacted>"
# Wider than any secret, so that a cut never leaves half of one unrecognised.
REDACTION_MARGIN = 4096
# The fields of results, reports and audit lines in which only our own words stand.
OWN_FIELDS = frozenset(
    {
        *("engine", "front_end", "client", "api", "depth", "source", "family", "call_format", "reasoning", "flags"),
        *("verdict", "status", "symptom", "cause", "layer", "confidence", "step", "outcome"),
        *("part", "tool_choice", "method", "ending", "defects", "doubt", "broken_by", "seen_in", "kind"),
        *("id", "plan_id", "report_id", "undoes", "digest", "direction", "reason", "unfinished"),
    }
)

# The keys that their own spelling gives away.
KEY_SHAPES = (
    r"sk-[\w-]{8,512}|hf_[A-Za-z0-9]{16,128}|gh[pousr]_[A-Za-z0-9]{16,255}|github_pat_\w{16,255}"
    r"|glpat-[\w-]{16,128}|xox[abprs]-[\w-]{10,255}|AKIA[A-Z0-9]{16}|AIza[\w-]{30,64}|nvapi-[\w-]{16,255}"
    r"|eyJ[\w-]{8,1024}\.[\w-]{8,2048}\.[\w-]{4,1024}"
)

_SECRET_NAME = (
    r"(?:api[-_ ]?keys?|(?:access|secret|master|private|admin|auth)[-_]?key|secret|passw(?:or)?d|credentials?"
    r"|(?:hf|hub|auth|access|refresh|api|bearer|session|github|gh|id)[-_]?token)"
)
_SECRET_FLAG = rf"(?:--(?!no-)[a-z_-]{{0,16}}{_SECRET_NAME}|--watermark[-_]config|(?<![\w-])-hft)"
# JSON may write any character of a value so.
_ESCAPE = r"\\{1,8}(?:/|u(?!002[27])[0-9a-fA-F]{4})"
# A variable reference or a placeholder is not a secret, and launch files are full of them.
_VALUE = rf"""(?![$<%{{\[])(?:[^\s"'`,;&\\)}}\]]|{_ESCAPE}){{1,2048}}"""
_QUOTED_VALUE = rf"""(?<=["'])(?![$<%{{\s,:\]}})])(?:[^"'\\\n]|{_ESCAPE}){{1,2048}}+(?=\\{{0,7}}["'])"""
_NOT_A_VALUE = r"(?!(?:none|null|true|false|bearer|basic)\b)"
_QUOTE = r"""(?:\\{0,7}["']|&quot;|&#(?:34|39|x27);)?"""
# Group 1 of each pattern is the part that stays.
_PATTERNS = tuple(
    re.compile(pattern)
    for pattern in (
        rf"(?i)(authorization{_QUOTE}[ \t]{{0,8}}[:=,][ \t]{{0,8}}(?:b'|{_QUOTE})"
        rf"(?:(?:bearer|basic|token) +)?+){_NOT_A_VALUE}{_VALUE}",
        rf"(?i)(\bbearer(?: +|%20))(?=[\w.~+/=\\%-]{{0,64}}[\d_.-]\w)(?:[\w.~+/=-]|%[\da-f]{{2}}|{_ESCAPE}){{6,2048}}",
        rf"(?i)({_SECRET_NAME}{_QUOTE}[ \t]{{0,8}}[:=][ \t]{{0,8}}\[?{_QUOTE})"
        rf"{_NOT_A_VALUE}(?:{_QUOTED_VALUE}|{_VALUE})",
        rf"((?:_KEY|TOKEN){_QUOTE}[ \t]{{0,8}}[:=][ \t]{{0,8}}{_QUOTE})(?!(?i:none|null|true|false)\b){_VALUE}",
        # A flag and its value, as words or as items of a JSON, Python or YAML list.
        rf"(?i)({_SECRET_FLAG}{_QUOTE}(?:,?\s{{1,64}}(?:\\\s{{1,64}}|- +)?|[,=]){_QUOTE})"
        rf"(?!-)(?:{_QUOTED_VALUE}|{_VALUE})",
        # This flag's keys are in a JSON object.
        r"""(--watermark[-_]config[ =]{1,8}["']?)\{[^{}]{1,2048}\}""",
        # Kubernetes spells a variable as two lines.
        rf"(?i)({_SECRET_NAME}{_QUOTE},?\s{{1,64}}{_QUOTE}value{_QUOTE}:[ \t]{{1,8}}{_QUOTE}){_VALUE}",
        r"(:(?:\\{0,8}/){2}[^\s/:@]{0,128}:)[^\s/@]{1,256}(?=@)",
        rf"(?i)((?:[?&]|&amp;|\\u0026)(?:key|token|sig|signature)=){_VALUE}",
        rf"()\b(?:{KEY_SHAPES})",
    )
)
_SECRET_FIELD = re.compile(rf"(?i)(?:{_SECRET_NAME}|authorization)$")


class Secret(NamedTuple):
    """Where a secret stands in a text."""

    # The start of the name that gives it away, or its own start if none does.
    named_at: int
    start: int
    end: int

    @property
    def is_named(self) -> bool:
        return self.named_at < self.start


def names_a_secret(name: str) -> bool:
    """Whether a field, a flag or a variable of this name holds one."""
    return bool(_SECRET_FIELD.search(name))


def find_secrets(text: str) -> list[Secret]:
    """The known keys, and whatever is named or shaped like one. They may overlap."""
    matches = (found for pattern in _PATTERNS for found in pattern.finditer(text))
    return [*_known_in(text), *(Secret(found.start(), found.end(1), found.end()) for found in matches)]


def redact(text: str, keep: Iterable[str] = ()) -> str:
    """Hide every secret, but for those that lie wholly inside one of the phrases to `keep`."""
    return hide(text, _outside(keep, find_secrets(text), text))


def redact_known(text: str, keep: Iterable[str] = ()) -> str:
    """The same for the known keys alone, for our own sentences, which may well speak of keys."""
    return hide(text, _outside(keep, _known_in(text), text))


def hide(text: str, spans: Iterable[Span]) -> str:
    """The text with one mark in place of each run of overlapping spans."""
    parts, position = [], 0
    for start, end in sorted(spans):
        if start >= position:
            parts += [text[position:start], REDACTED]
        position = max(position, end)
    return "".join([*parts, text[position:]])


def redact_json(value: Any) -> Any:
    """`redact` for the free text of a record of ours, and for the fields that are named like a secret."""
    return map_free_text(value, lambda name, text: REDACTED if text and names_a_secret(name) else redact(text))


def map_free_text(value: Any, change: Callable[[str, str], str], name: str = "") -> Any:
    """Apply `change` to each string with its field's name, but not to our own words."""
    if isinstance(value, dict):
        return {field: map_free_text(item, change, str(field)) for field, item in value.items()}
    if isinstance(value, list | tuple):
        return [map_free_text(item, change, name) for item in value]
    return change(name, value) if isinstance(value, str) and name not in OWN_FIELDS else value


def _known_in(text: str) -> list[Secret]:
    return [Secret(start, start, end) for start, end in occurrences(known_keys(), text)]


def _outside(phrases: Iterable[str], secrets: list[Secret], text: str) -> Iterator[Span]:
    kept = [span for phrase in phrases for span in exact_occurrences(phrase, text)] if secrets else []
    for secret in secrets:
        if not any(start <= secret.named_at and secret.end <= end for start, end in kept):
            yield secret.start, secret.end
