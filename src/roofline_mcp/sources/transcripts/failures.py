"""From a client's words on a request that failed to what became of the request."""

import re
from typing import Any

from roofline_mcp.json_values import as_count, as_text
from roofline_mcp.sources.transcripts.records import leading_members
from roofline_mcp.sources.transcripts.threads import TurnDraft
from roofline_mcp.wire.client import Ending
from roofline_mcp.wire.reply import error_message

_LONGEST_ERROR = 4000
_STATUS = re.compile(
    r"(?:unexpected status |exceeded retry limit, last status: )?([45]\d\d)\b(?:[A-Za-z ]*: (?=\{))?:?\s*"
)
# The first that matches counts.
_ENDINGS: dict[Ending, re.Pattern[str]] = {
    "unreachable": re.compile(
        r"(?i)ECONNREFUSED|ENOTFOUND|EAI_AGAIN|E(?:HOST|NET)UNREACH|connect(?:ion)? ?(?:refused|timeout|failed)"
        r"|(?:unable to|cannot) connect|error sending request|^connection error\.?$"
    ),
    "timed_out": re.compile(r"(?i)timed? ?out|no stream activity|no data arrived|stalled"),
    "dropped": re.compile(
        r"(?i)ECONNRESET|EPIPE|\bterminated|socket|premature close|transport error|stream (?:closed|ended)"
        r"|connection (?:error|dropped|closed|reset|lost)"
    ),
    "abandoned": re.compile(r"(?i)\baborted\b"),
}


def fail(turn: TurnDraft, words: str, status: Any = None) -> None:
    """`words` come from the client's record of an error, and never from a tool or the model."""
    words = words[:_LONGEST_ERROR].removeprefix("API Error: ")
    if opening := _STATUS.match(words):
        status, words = status or int(opening[1]), words[opening.end() :]
    body = leading_members(words)
    ending = next((ending for ending, pattern in _ENDINGS.items() if pattern.search(words)), None)
    turn.finish = None
    if as_count(status) or body or not ending:
        # With no status, it was an event of the stream.
        turn.status, turn.ending = as_count(status) or 200, "complete"
        turn.error = error_message(body) or as_text(body.get("message")) or words or "(no body)"
    else:
        end_early(turn, ending)


def end_early(turn: TurnDraft, ending: Ending) -> None:
    turn.ending, turn.finish = ending, None
    turn.status = 0 if turn.is_empty and ending != "dropped" else 200
