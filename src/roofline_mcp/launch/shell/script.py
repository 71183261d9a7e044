"""The commands that a script starts, by default or when it is given one of the choices that it offers."""

import re
from collections.abc import Sequence
from dataclasses import replace

from roofline_mcp.launch.invocation import Invocation
from roofline_mcp.launch.shell.syntax import parse
from roofline_mcp.launch.shell.walk import Walk
from roofline_mcp.launch.sources import Sources
from roofline_mcp.launch.traced import Traced
from roofline_mcp.launch.words import Word, unwritten

_PROBE = "\x01"
_MOST_CHOICES = 24


def commands_of(
    script: Traced, parent: Invocation, sources: Sources, name: str = "sh", arguments: Sequence[Word] = ()
) -> list[Invocation]:
    """What the script starts with these arguments. A syntax error or an endless script is `BadInput`."""
    return Walk(sources, parent).run(parse(script), name, arguments)


def commands_by_choice(script: Traced, parent: Invocation, sources: Sources, name: str) -> list[Invocation]:
    """With no argument, and with each label of a `case "$1"`, which then names the commands.

    Raises:
        BadInput: the script has a syntax error, or does not end.
    """
    parsed = parse(script)
    found = Walk(sources, replace(parent, is_default=True)).run(parsed, name, ())
    if "case" not in script.text:
        return found
    probe = Walk(sources, parent)
    probe.run(parsed, name, unwritten(_PROBE))
    choices = [label for label in dict.fromkeys(probe.labels.get(_PROBE, ())) if re.fullmatch(r"\w[\w.:/-]*", label)]
    for choice in choices[:_MOST_CHOICES]:
        found += Walk(sources, replace(parent, names=(choice,))).run(parsed, name, unwritten(choice))
    return found
