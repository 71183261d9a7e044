"""What the evidence gives for each blank in a fix's wording, such as `{engine}` or `{speculative_flags}`."""

import re
from collections import Counter
from collections.abc import Iterable

from roofline_mcp.catalog import formats
from roofline_mcp.catalog.clients import known_clients
from roofline_mcp.catalog.engines import known_engine, python_engines, title_of
from roofline_mcp.catalog.location import read_resource
from roofline_mcp.catalog.registry import known_releases
from roofline_mcp.catalog.steps import PLAIN_BLANKS
from roofline_mcp.catalog.traits import cache_traits
from roofline_mcp.diagnosis.diagnose import Diagnosis
from roofline_mcp.fix.window import larger_window
from roofline_mcp.recording.recording import Stack
from roofline_mcp.text import bare_name

# A flag as typed is untrusted, so only one of this shape is named.
_PLAIN_FLAG = re.compile(r"--?[A-Za-z][\w.-]{0,48}", re.ASCII)
_MOST_FLAGS, _MOST_PARSERS = 5, 2


def blanks_of(diagnosis: Diagnosis) -> dict[str, str]:
    """A blank that the evidence does not fill is left out."""
    stack, model = diagnosis.stack, diagnosis.parsers.model
    calls = formats.call_format(model.call_format) if model.call_format else None
    thinking = formats.reasoning_style(model.reasoning) if model.reasoning else None
    syntax = known_engine(stack.engine).command if stack.engine else None
    releases, tokens = known_releases(stack.engine) if stack.engine else (), larger_window(diagnosis)
    known = {
        **_titles(stack),
        "tokens": tokens and str(tokens),
        "newest_release": releases and releases[-1],
        "speculative_flags": _listed(flags_like(syntax.speculative_flags if syntax else None, stack)),
        "penalty_flags": _listed(flags_like(syntax.penalty_flags if syntax else None, stack)),
        "cache_off_flags": _listed(flags_like("|".join(map(re.escape, cache_traits(stack.engine).off_flags)), stack)),
        "call_format": calls and calls.title,
        "tool_parsers": calls and usual_names(calls),
        "thinking_style": thinking and thinking.title,
        "reasoning_parsers": thinking and usual_names(thinking),
    }
    return PLAIN_BLANKS | {name: words for name, words in known.items() if words and isinstance(words, str)}


def flags_like(pattern: str | None, stack: Stack) -> list[str]:
    """The flags of the launch command that have this pattern, as they were typed."""
    if not (pattern and stack.command):
        return []
    typed = filter(_PLAIN_FLAG.fullmatch, dict.fromkeys(stack.command.flags))
    return [flag for flag in typed if re.fullmatch(pattern, flag.replace("_", "-"))]


def _titles(stack: Stack) -> dict[str, str | None]:
    client = known_clients().get(stack.client or "")
    return {
        "engine": title_of(stack.engine) if stack.engine else stack.other_engine,
        # A client without a command of its own is a whole kind of program.
        "client": client.title if client and client.command else stack.other_client,
        "proxy": read_resource("diagnosis/steps")["proxies"].get(stack.proxy),
    }


def _listed(flags: list[str]) -> str:
    if len(flags) > _MOST_FLAGS:
        return f"{', '.join(_quoted(flags[: _MOST_FLAGS - 1]))} and the other such flags"
    *others, last = _quoted(flags) or [""]
    return f"{', '.join(others)} and {last}" if others else last


def usual_names(markup: formats.Markup) -> str:
    """What the engines that others are modelled on call its parser. Empty if they have none."""
    names = Counter(name for engine in python_engines() for name in markup.readers(engine).names[:1])
    # Two spellings of one name count as the first.
    spelt = {bare_name(name): name for name, _ in reversed(names.most_common(_MOST_PARSERS))}
    return " or ".join(_quoted(reversed(spelt.values())))


def _quoted(names: Iterable[str]) -> list[str]:
    return [f"`{name}`" for name in names]
