"""A unified diff that `patch -p1` applies, and that shows no key, and one of two chat templates."""

import codecs
import difflib
import json
import re
from collections.abc import Callable
from pathlib import Path

from roofline_mcp.launch.shown_change import common_start, redact_change
from roofline_mcp.launch.traced import Source
from roofline_mcp.text import encodable, printable, shorten

_MOST_CONTEXT = 3
_MOST_BYTES_SHOWN = 1500
_LONGEST_LINE = 200


def unified_diff(old: Source, new: Source, warn: Callable[[str], None], most_context: int = _MOST_CONTEXT) -> str:
    """The context shrinks until it leaves out the lines that cannot be shown as they are."""
    before, after, name = old.text, new.text, _name(old.path)
    # `patch` reads bytes, so it must be given the byte order mark too.
    if old.content.startswith(codecs.BOM_UTF8):
        before, after = f"\ufeff{before}", f"\ufeff{after}"
    is_bytewise = before.encode(errors="surrogateescape") == old.content
    redacted = redact_change(before, after)
    for context in range(most_context, -1, -1):
        exact = _diff(before, after, name, context)
        shown = encodable(_diff(*redacted, name, context))
        if exact == shown and is_bytewise:
            return exact
    if old.path:
        is_utf8 = is_bytewise and encodable(exact) == exact
        cause = "a changed line holds a key, which the diff hides" if is_utf8 else "it is not saved as UTF-8"
        warn(f"`patch` cannot apply the diff of {old.name}: {cause}. Make that change by hand, or through a plan.")
    return shown


def template_diff(old: str, new: str, name: str) -> str:
    """What a new chat template changes, fit to be shown. It is for reading: the old one may have no file to patch."""
    lines = _diff(*redact_change(old, new), "template", _MOST_CONTEXT).split("\n", 2)[2:]
    return printable(f"--- a/the template in use\n+++ b/{name.lstrip('/')}\n{lines[0]}") if lines else ""


def shortened_diff(diff: str, whole_file: Path | str, most_bytes: int = _MOST_BYTES_SHOWN) -> str:
    """The start of a template's diff that is too long for a result, and where the whole template is."""
    if _size(diff) <= most_bytes:
        return diff
    lines = diff.removesuffix("\n").split("\n")
    added, removed = (sum(line.startswith(sign) for line in lines[2:]) for sign in "+-")
    note = f"[Shortened: {added:,} lines come and {removed:,} go. The whole template is {whole_file}]\n"
    kept = ""
    for line in (f"{shorten(line, _LONGEST_LINE)}\n" for line in lines):
        if _size(kept + line + note) > most_bytes:
            break
        kept += line
    return kept + note


def _size(text: str) -> int:
    """In a result, where it is JSON."""
    return len(json.dumps(text))


def _name(path: Path | None) -> str:
    if path is None:
        return "command"
    here = Path.cwd().resolve()
    name = str(path.relative_to(here if path.is_relative_to(here) else path.anchor))
    # `patch` ends a name at its first space, unless a tab follows it.
    return f"{name}\t" if " " in name else name


def _diff(before: str, after: str, name: str, context: int) -> str:
    # `patch` ends lines at a newline only, and `str.splitlines` at much else.
    old, new = (re.findall(r"[^\n]*\n|[^\n]+", text) for text in (before, after))
    # difflib takes lines that repeat for noise, and can then match one service with another far away.
    head = max(common_start(old, new) - context, 0)
    tail = max(common_start(old[head + context :][::-1], new[head + context :][::-1]) - context, 0)
    old, new = old[head : len(old) - tail], new[head : len(new) - tail]
    lines = (_moved(line, head) for line in difflib.unified_diff(old, new, f"a/{name}", f"b/{name}", n=context))
    return "".join(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines)


def _moved(line: str, distance: int) -> str:
    """A hunk's header, for a hunk that lies this many lines further down."""
    if not line.startswith("@@"):
        return line
    return re.sub(r"(?<=[-+])\d+", lambda number: str(int(number[0]) + distance), line)
