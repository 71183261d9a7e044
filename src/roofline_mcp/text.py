"""Making untrusted text fit for results, reports, diffs and logs: free of keys and control characters, and short."""

import re
from collections.abc import Iterable
from typing import Any, get_args

from roofline_mcp.json_values import map_strings
from roofline_mcp.vocabulary import Engine

REDACTED = "<redacted>"
# A shorter value would also match ordinary words, and blank them out of every result.
_SHORTEST_KNOWN_SECRET = 6
# Guides give an engine's own name as the key where none is checked.
_PLACEHOLDER_KEYS = frozenset({*get_args(Engine), "unused", "not-needed", "no-key", "placeholder"})
_known_secrets: set[str] = set()

_SECRET_NAME = (
    r"(?:api[-_ ]?keys?|(?:access|secret|master|private|admin|auth)[-_]?key|secret|passw(?:or)?d|credentials?"
    r"|(?:hf|hub|auth|access|refresh|api|bearer|session|github|gh|id)[-_]?token)"
)
# A variable reference or a placeholder is not a secret, and launch files are full of them.
_VALUE = r"""(?![$<%{\[])[^\s"'`,;&\\)}\]]{1,2048}"""
_QUOTED_VALUE = r"""(?<=["'])(?![$<%{\s,:\]})])[^"'\\\n]{1,2048}(?=\\?["'])"""
_NOT_A_VALUE = r"(?!(?:none|null|true|false|bearer|basic)\b)"
_QUOTE = r"""(?:\\?["'])?"""
# Group 1 of each pattern is the part that stays.
_PATTERNS = tuple(
    re.compile(pattern)
    for pattern in (
        rf"(?i)(authorization{_QUOTE}[ \t]{{0,8}}[:=,][ \t]{{0,8}}(?:b'|{_QUOTE})"
        rf"(?:(?:bearer|basic|token) +)?+){_NOT_A_VALUE}{_VALUE}",
        r"(?i)(\bbearer +)(?=[\w.~+/=-]{0,64}[\d_.-]\w)[\w.~+/=-]{6,2048}",
        rf"(?i)({_SECRET_NAME}{_QUOTE}[ \t]{{0,8}}[:=][ \t]{{0,8}}\[?{_QUOTE})"
        rf"{_NOT_A_VALUE}(?:{_QUOTED_VALUE}|{_VALUE})",
        rf"((?:_KEY|TOKEN){_QUOTE}[ \t]{{0,8}}[:=][ \t]{{0,8}}{_QUOTE})(?!(?i:none|null|true|false)\b){_VALUE}",
        # A flag and its value, as words or as items of a JSON, Python or YAML list.
        rf"(?i)(--(?!no-)[a-z_-]{{0,16}}{_SECRET_NAME}{_QUOTE}(?:,?\s{{1,64}}(?:\\\s{{1,64}}|- +)?|,){_QUOTE})"
        rf"(?!-)(?:{_QUOTED_VALUE}|{_VALUE})",
        # Kubernetes spells a variable as two lines.
        rf"(?i)({_SECRET_NAME}{_QUOTE},?\s{{1,64}}{_QUOTE}value{_QUOTE}:[ \t]{{1,8}}{_QUOTE}){_VALUE}",
        r"(://[^\s/:@]{0,128}:)[^\s/@]{1,256}(?=@)",
        rf"(?i)([?&](?:key|token|sig|signature)=){_VALUE}",
        r"()\b(?:sk-[\w-]{8,512}|hf_[A-Za-z0-9]{16,128}|gh[pousr]_[A-Za-z0-9]{16,255}|github_pat_\w{16,255}"
        r"|glpat-[\w-]{16,128}|xox[abprs]-[\w-]{10,255}|AKIA[A-Z0-9]{16}|AIza[\w-]{30,64}|nvapi-[\w-]{16,255}"
        r"|eyJ[\w-]{8,1024}\.[\w-]{8,2048}\.[\w-]{4,1024})",
    )
)
_SECRET_FIELD = re.compile(rf"(?i)(?:{_SECRET_NAME}|authorization)$")
_TERMINAL_ESCAPE = re.compile(r"\x1b(?:\[[0-?]{0,32}[ -/]{0,4}[@-~]|\][^\x07\x1b]{0,512}(?:\x07|\x1b\\))")
# Control characters bar tab and newline, bidirectional overrides, and lone surrogates, which UTF-8 cannot carry.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
# Wider than any secret, so that a cut never leaves half of one unrecognised.
REDACTION_MARGIN = 4096


def remember_secret(value: str | None) -> None:
    """Blank this exact value out of everything that the process shows from now on."""
    if value and len(value) >= _SHORTEST_KNOWN_SECRET and value.lower() not in _PLACEHOLDER_KEYS:
        _known_secrets.add(value)


def redact_known(text: str) -> str:
    for secret in sorted(_known_secrets, key=len, reverse=True):
        text = text.replace(secret, REDACTED)
    return text


def redact(text: str) -> str:
    """Remove the known secrets, and whatever is named or shaped like one."""
    text = redact_known(text)
    for pattern in _PATTERNS:
        text = pattern.sub(rf"\1{REDACTED}", text)
    return text


def redact_json(value: Any) -> Any:
    """`redact` for every string in a JSON value, and for the fields that are named like a secret."""
    if isinstance(value, dict):
        return {
            map_strings(key, redact): REDACTED
            if isinstance(item, str) and item and _SECRET_FIELD.search(str(key))
            else redact_json(item)
            for key, item in value.items()
        }
    if isinstance(value, list | tuple):
        return [redact_json(item) for item in value]
    return redact(value) if isinstance(value, str) else value


def strip_colours(text: str) -> str:
    return _TERMINAL_ESCAPE.sub("", text)


def printable(text: str) -> str:
    """Spell out the characters that would steer a terminal or break an encoder."""
    return _UNPRINTABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def encodable(text: str) -> str:
    """The text with `?` for each lone surrogate, which JSON can hold and UTF-8 cannot carry."""
    return text.encode(errors="replace").decode()


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: max(limit - 1, 0)] + "…"


def excerpt(untrusted: str, limit: int = 200) -> str:
    """One bounded, redacted line of text that came from a model, a log or a server."""
    visible = redact(untrusted[: limit + REDACTION_MARGIN]).strip()
    return shorten(printable(visible).replace("\n", "\\n").replace("\t", "\\t"), limit)


def bare_name(name: str) -> str:
    """A name less its case and punctuation, so that `llama.cpp` and `LlamaCpp` are one."""
    return "".join(filter(str.isalnum, name.lower()))


def nearest(name: str, choices: Iterable[str]) -> str | None:
    """The choice that `name` most likely misspells."""
    import difflib

    by_lowercase = {choice.lower(): choice for choice in choices}
    wanted = name[:100].lower()
    close = difflib.get_close_matches(wanted, by_lowercase, n=1, cutoff=0.6)
    close = close or [choice for choice in by_lowercase if len(wanted) > 2 and (wanted in choice or choice in wanted)]
    return by_lowercase[close[0]] if close else None


def did_you_mean(name: str, choices: Iterable[str]) -> str:
    """A next step for an unknown name: the nearest valid one, else the list."""
    names = sorted(choices)
    close = nearest(name, names)
    if close:
        return f"Did you mean `{close}`?"
    return f"Use one of: {shorten(', '.join(names), 600)}." if names else "Leave it out."
