"""The other engines and clients that a report names, and what it says of them."""

import functools
import itertools
import re

from roofline_mcp.catalog import programs
from roofline_mcp.catalog.clients import known_clients
from roofline_mcp.catalog.engines import known_engine, known_engines, title_of
from roofline_mcp.diagnosis.described.prose import Outcome, outcome_of
from roofline_mcp.observations import Facts
from roofline_mcp.recording.recording import Stack

_MOST_READ = 4000
_MOST_MENTIONS = 8


def compared_programs(text: str, stack: Stack) -> Facts:
    facts, lowered = {}, text[:_MOST_READ].lower()
    own_client = known_clients().get(stack.client or "")
    engine = title_of(stack.engine) if stack.engine else stack.other_engine
    client = own_client.title if own_client else stack.other_client
    inside = [title_of(each) for each in known_engine(stack.engine).command.runs_engines] if stack.engine else []
    for title, outcome in _outcomes(lowered, "engines", besides=engine):
        # Nobody brings up a second engine without a word against it, unless that one did better.
        if outcome == "works" or (outcome == "unsaid" and title not in inside):
            facts["other_engine_works"] = f"The report sets {title} against the failing engine."
    for title, outcome in _outcomes(lowered, "clients", besides=client):
        if outcome == "works":
            facts["other_client_works"] = f"The report says that {title} works."
        elif outcome in ("fails", "fails_too"):
            facts["other_client_fails"] = f"The report says that {title} fails too."
    return facts


def _outcomes(lowered: str, table: programs.Table, *, besides: str | None) -> list[tuple[str, Outcome]]:
    if not besides:
        return []
    others = ((title, name) for title, name in _names(table).items() if title != besides)
    found = ((title, match) for title, name in others if (match := name.search(lowered)))
    return [(title, outcome_of(lowered, *match.span())) for title, match in itertools.islice(found, _MOST_MENTIONS)]


@functools.cache
def _names(table: programs.Table) -> dict[str, re.Pattern[str]]:
    """By title. An engine counts by that alone, since its flags and log lines turn up in other engines too."""
    if table == "engines":
        own = {engine.title: rf"(?<= ){re.escape(engine.title.lower())}(?![\w/-]|\.\w)" for engine in known_engines()}
    else:
        own = {client.title: client.mentioned_as for client in known_clients().values() if client.mentioned_as}
    listed = {program.title: program.pattern for program in programs.listed(table)}
    return {title: re.compile(pattern) for title, pattern in (own | listed).items()}
