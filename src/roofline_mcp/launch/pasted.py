"""Undoing what chat windows, terminals and web pages do to a pasted command."""

import re
import shlex
import textwrap

from roofline_mcp.json_values import parse_json
from roofline_mcp.text import strip_colours

_LOOK_ALIKES = str.maketrans({"“": '"', "”": '"', "‘": "'", "’": "'", "\xa0": " ", "\ufeff": None, "\u200b": None})
_REPAIRS = (
    # A Markdown fence or code span.
    (r"(?s)\A\s*```\w*\n(.*?)\n\s*```\s*\Z", r"\1"),
    (r"\A\s*`([^`]+)`\s*\Z", r"\1"),
    # A prompt, or a unit's line on its own.
    (r"\A\s*(?:\(\S+\) )?(?:\S+@\S+[$#] |[$%❯] |!(?=\w)|ExecStart=)", ""),
    # A word processor's dash.
    (r"(?<=\s)[–—]-?(?=[a-z])", "--"),
    # Continued lines: spoilt by a space, joined into one, or continued as on Windows.
    (r"(?m)[ \t]\\[ \t]+$|[ \t][\^`]$", r" \\"),
    (r"[ \t]\\[ \t]+(?=-)", " "),
    # Flags that were left out.
    (r"[ \t](?:\.\.\.|…)(?=\s|$)", ""),
    # A placeholder, which a shell would take for two redirections.
    (r"(?<=[\s=])(<[\w ./-]{1,60}>)(?=\s|$)", r"'\1'"),
)


def as_typed(pasted: str) -> str:
    text = textwrap.dedent(strip_colours(pasted).translate(_LOOK_ALIKES).replace("\r\n", "\n"))
    for pattern, repair in _REPAIRS:
        text = re.sub(pattern, repair, text)
    if words := _listed(text):
        return shlex.join(words)
    lines = [line.strip() for line in text.strip().splitlines()]
    if len(lines) > 1 and all(re.match(r"--?[A-Za-z]", line) for line in lines[1:]):
        # Flags on lines of their own, whose backslashes were lost.
        return re.sub(r"(?<!\\)\n", " \\\\\n", text.strip())
    return text


def _listed(text: str) -> list[str] | None:
    """The words of a JSON or Python list, as `docker inspect` and logs print a command."""
    words = parse_json(text) or parse_json(text.replace("'", '"'))
    return [str(word) for word in words] if isinstance(words, list) else None
