"""Making untrusted text fit for results, reports, diffs and logs: free of keys and control characters, and short."""

import re
from collections.abc import Iterable, Sequence

from roofline_mcp.keys import remember_secret as remember_secret
from roofline_mcp.redaction import REDACTED as REDACTED
from roofline_mcp.redaction import REDACTION_MARGIN as REDACTION_MARGIN
from roofline_mcp.redaction import redact as redact
from roofline_mcp.redaction import redact_json as redact_json
from roofline_mcp.redaction import redact_known as redact_known

_TERMINAL_ESCAPE = re.compile(r"\x1b(?:\[[0-?]{0,32}[ -/]{0,4}[@-~]|\][^\x07\x1b]{0,512}(?:\x07|\x1b\\))")
# Control characters bar tab and newline, bidirectional overrides, and lone surrogates, which UTF-8 cannot carry.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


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
    return shorten(_redacted_line(untrusted[: limit + REDACTION_MARGIN]), limit)


def excerpt_of_end(untrusted: str, limit: int) -> str:
    """The same for its last words. A key that is cut first is no longer known for one."""
    line = _redacted_line(untrusted[-limit - REDACTION_MARGIN :])
    return line if len(line) <= limit else "…" + line[1 - limit :]


def _redacted_line(untrusted: str) -> str:
    return printable(redact(untrusted).strip()).replace("\n", "\\n").replace("\t", "\\t")


def duration(seconds: float) -> str:
    return f"{seconds / 60:.0f} minutes" if seconds >= 120 else f"{seconds:.0f} s"


def listed(names: Sequence[str], most: int = 5) -> str:
    """The first few, and how many more there are."""
    more = len(names) - most
    return ", ".join(names[:most]) + (f" and {more} more" if more > 0 else "")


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
