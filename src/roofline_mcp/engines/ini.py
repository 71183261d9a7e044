"""An engine's settings in an INI file. A key is a flag without its dashes, or the flag's variable."""

import contextlib
import re
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from string import Template

from roofline_mcp import files
from roofline_mcp.catalog.engine_command import Option
from roofline_mcp.catalog.engines import known_engine
from roofline_mcp.errors import BadInput
from roofline_mcp.vocabulary import Engine

LINE = re.compile(
    r"(?m)^[ \t]*(?:\[(?P<section>[^]\n]+)\]|(?P<entry>(?P<key>[A-Za-z_][\w.-]*)(?P<equals>[ \t]*=[ \t]*)"
    r"(?P<value>(?:[^;#\n]*[^;#\s])?))).*"
)
# The section that all others inherit, and the name of what comes before any section.
SHARED, UNNAMED = "*", "default"
_OFF = ("0", "false", "off", "disabled")
_LARGEST = 500_000


@lru_cache(maxsize=256)
def option_of(engine: Engine, key: str) -> Option | None:
    names, options = {f"--{key}", f"-{key}"}, known_engine(engine).options.values()
    return next((each for each in options if key in each.variables or names & {*each.spellings, *each.negations}), None)


def is_off(value: str) -> bool:
    return value.lower() in _OFF


def standing_values(engine: Engine, environ: Mapping[str, str]) -> dict[str, str | bool]:
    """What the files set that the engine reads at every start, for a process with this environment."""
    folders = {"XDG_CONFIG_HOME": environ.get("XDG_CONFIG_HOME") or f"{environ.get('HOME') or Path.home()}/.config"}
    values: dict[str, str | bool] = {}
    for name in known_engine(engine).command.standing_configs:
        with contextlib.suppress(BadInput):
            values |= _values(engine, files.read_text(Path(Template(name).substitute(folders)), _LARGEST))
    return values


def _values(engine: Engine, text: str) -> dict[str, str | bool]:
    sections: dict[str, dict[str, str | bool]] = {UNNAMED: {}}
    section = sections[UNNAMED]
    for line in LINE.finditer(text):
        if line["section"]:
            section = sections[line["section"].strip()] = {}
        elif option := option_of(engine, line["key"]):
            is_on = is_off(line["value"]) == (f"--{line['key']}" in option.negations)
            section[option.name] = is_on if option.takes == "nothing" else line["value"]
    return sections.get(SHARED, {}) | sections[UNNAMED]
