"""The engines and clients that have no file of their own, and how a hint or a report names them."""

import functools
import re
from typing import Literal, NamedTuple

from roofline_mcp.catalog.location import read_resource
from roofline_mcp.text import bare_name

# In place of a client's name: any other program that sends a long prompt and many tools.
ANY_AGENT = "agent"
_LONGEST_TITLE = 40
_TYPED_VERSION = re.compile(r"[ /@:=-]v?\d{1,4}\.\d.*", re.DOTALL)

Table = Literal["engines", "clients"]


class ListedProgram(NamedTuple):
    name: str
    title: str
    # Over lower-case text.
    pattern: str
    is_agent: bool = False


@functools.cache
def listed(table: Table) -> tuple[ListedProgram, ...]:
    return tuple(ListedProgram(name, **entry) for name, entry in read_resource("diagnosis/programs")[table].items())


def titled(table: Table, title: str | None) -> ListedProgram | None:
    return next((program for program in listed(table) if program.title == title), None)


def typed_as(table: Table, hint: str) -> ListedProgram | None:
    bare = bare_name(_TYPED_VERSION.sub("", hint))
    named = (program for program in listed(table) if bare in (bare_name(program.name), bare_name(program.title)))
    return next(named, None) or first_mentioned(table, hint.lower())[0]


def first_mentioned(table: Table, lowered: str) -> tuple[ListedProgram | None, int]:
    """The program that stands first in a lower-case text, and where."""
    found = _any_of(table).search(lowered)
    return (listed(table)[found.lastindex - 1], found.start()) if found and found.lastindex else (None, 0)


def is_a_name(hint: str) -> bool:
    return bool(harmless_title(hint)) and not re.fullmatch(_unlisted("no_name"), hint.strip().lower())


def is_a_client(hint: str) -> bool:
    return is_a_name(hint) and not re.fullmatch(_unlisted("no_client"), hint.strip().lower())


def is_like(kind: Literal["library_name", "agent_in_a_report"], text: str) -> bool:
    return bool(re.search(_unlisted(kind), text.lower()))


def harmless_title(hint: str) -> str:
    """A typed name without its version, and without any character that could be taken for markup or a flag."""
    words = re.findall(r"[A-Za-z0-9]+(?:[._-][A-Za-z0-9]+)*", _TYPED_VERSION.sub("", hint))
    return " ".join(words[:3])[:_LONGEST_TITLE]


@functools.cache
def _any_of(table: Table) -> re.Pattern[str]:
    # Every name starts a word, which spares trying each of them at every other letter.
    return re.compile(r"\b(?=[a-z])(?:" + "|".join(f"({program.pattern})" for program in listed(table)) + ")")


def _unlisted(key: str) -> str:
    return str(read_resource("diagnosis/programs")["unlisted"][key])
