"""The wordings of a fix, and the steps that they name as `{step:NAME}`. diagnosis/steps.toml explains the fields."""

import functools
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from roofline_mcp.catalog.location import read_resource

STEP = re.compile(r"\{step:(\w+)\}")
# A coding agent needs a window of this size: its first request alone outgrows a default of 4096.
AGENT_CONTEXT = 65_536
# What stands in a blank when nothing is known of the stack.
PLAIN_BLANKS = {"engine": "the engine", "client": "the client", "proxy": "the proxy", "tokens": str(AGENT_CONTEXT)}
# Only evidence fills these.
_OTHER_BLANKS = (
    *("newest_release", "speculative_flags", "penalty_flags", "cache_off_flags"),
    *("call_format", "tool_parsers", "thinking_style", "reasoning_parsers"),
)
BLANK = re.compile(rf"\{{({'|'.join((*PLAIN_BLANKS, *_OTHER_BLANKS))})\}}")


@dataclass(frozen=True)
class Wording:
    fix: str
    # The facts that it is for, written like a rule's.
    when: str = ""


@dataclass(frozen=True, kw_only=True)
class Wordings:
    """The wordings for one cause or step."""

    fix: str
    fix_when: Sequence[Wording] = ()
    otherwise: Sequence[str] = ()

    def in_order(self, *of_programs: str | None) -> list[Wording]:
        """The best fitted first. `of_programs` are the wordings in a client's or an engine's file."""
        return [*self.fix_when, *(Wording(fix) for fix in (*of_programs, self.fix, *self.otherwise) if fix)]


@dataclass(frozen=True, kw_only=True)
class Step(Wordings):
    # The facts without which it is closed.
    when: str = ""


def with_wordings(entry: Mapping[str, Any]) -> dict[str, Any]:
    """A table of a data file, as the fields of `Wordings`."""
    return {**entry, "fix_when": tuple(Wording(**wording) for wording in entry.get("fix_when", ()))}


@functools.cache
def steps() -> dict[str, Step]:
    return {name: Step(**with_wordings(entry)) for name, entry in read_resource("diagnosis/steps")["steps"].items()}


def with_steps(text: str, words_for: Callable[[str], str]) -> str:
    """The text with each step spelt out. After a comma, a step goes on with the sentence."""

    def spelt(found: re.Match[str]) -> str:
        words = words_for(found[1])
        return words[:1].lower() + words[1:] if text.endswith(", ", 0, found.start()) else words

    return STEP.sub(spelt, text)


def in_plain_words(text: str) -> str:
    """The text with its steps and blanks filled in for no stack in particular."""
    spelt = with_steps(text, lambda name: in_plain_words(steps()[name].fix))
    return BLANK.sub(lambda found: PLAIN_BLANKS[found[1]], spelt)
