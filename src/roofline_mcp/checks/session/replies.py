"""What is wrong with one reply of a session: the checks of any reply, as far as they hold for an agent at work."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from roofline_mcp.checks.gibberish import is_gibberish
from roofline_mcp.checks.issues import Blame, Issue
from roofline_mcp.checks.reply import reply_issues
from roofline_mcp.checks.schema import schema_issues
from roofline_mcp.checks.session.links import Link
from roofline_mcp.checks.session.quotations import OF_MARKERS, is_meant
from roofline_mcp.checks.session.stops import stop_issues
from roofline_mcp.checks.session.window import is_window_full
from roofline_mcp.checks.traffic import TOKENS_OF_A_PING
from roofline_mcp.checks.written import LONGEST_TEXT
from roofline_mcp.json_values import as_dicts
from roofline_mcp.observations import Symptom
from roofline_mcp.recording.turn import Turn
from roofline_mcp.text import excerpt

# The kind of an error that a client waits out. It is a fault only if the session never gets past it.
BUSY = "busy"
_BUSY_STATUSES = (429, 502, 503, 529)
# A transcript that lacks some of a turn's records would seem to have these.
_OF_SOMETHING_MISSING = (
    Symptom.SILENT_STOP,
    Symptom.CALL_SWALLOWED,
    Symptom.CALL_IN_THINKING,
    Symptom.ANSWER_IN_THINKING,
    Symptom.REPLY_MALFORMED,
)


def session_reply_issues(link: Link, tools: Collection[str], window: int | None) -> list[Issue]:
    """`tools` are the names that the session has shown so far."""
    turn, reply = link.turn, link.turn.reply
    if reply.ending == "unreachable":
        return [Issue(Symptom.UNREACHABLE, Blame.STACK, "No connection to the server could be made.", kind=BUSY)]
    issues = [issue for issue in reply_issues(turn) if _holds(issue, link, tools)]
    if reply.status in _BUSY_STATUSES:
        issues = [replace(issue, kind=BUSY) for issue in issues]
    if reply.usable and _is_cut(turn):
        issues = [*_cut(turn, window), *(issue for issue in issues if issue.symptom is Symptom.GIBBERISH)]
    elif reply.usable:
        issues += schema_issues(turn)
        if not issues and len(reply.content) > LONGEST_TEXT:
            issues += _at_the_end(link, tools)
        if not (reply.calls or issues) and turn.request.tool_choice != "none":
            issues += stop_issues(turn, tools)
    if complaint := turn.noted and turn.noted.client_error:
        detail = f"The client refused the reply: `{excerpt(complaint, 140)}`."
        is_a_slip = issues and all(issue.blame is Blame.LIKELY_MODEL for issue in issues)
        issues.append(Issue(Symptom.CLIENT_ERROR, issues[0].blame if is_a_slip else Blame.SUSPECT, detail, complaint))
    return [
        issue for issue in dict.fromkeys(issues) if not (turn.is_excerpt and issue.symptom in _OF_SOMETHING_MISSING)
    ]


def _at_the_end(link: Link, tools: Collection[str]) -> list[Issue]:
    """The checks read the start of a long answer, and a call or the end of thinking comes last."""
    answer = link.turn.reply.content
    start = answer.find("\n", len(answer) - LONGEST_TEXT // 2) + 1 or len(answer) - LONGEST_TEXT // 2
    fence = "```\n" * (answer.count("```", 0, start) % 2)
    end = replace(link, turn=replace(link.turn, reply=replace(link.turn.reply, content=fence + answer[start:])))
    return [issue for issue in reply_issues(end.turn) if issue.symptom in OF_MARKERS and _holds(issue, end, tools)]


def _holds(issue: Issue, link: Link, tools: Collection[str]) -> bool:
    if issue.symptom in OF_MARKERS:
        return is_meant(issue.symptom, link, tools)
    if issue.kind == "name":
        # A transcript's list of tools may be stale, and its client says so itself when it lacks one.
        return not (link.turn.noted or _calls_only_what_is_offered(link.turn))
    # Whether the user or a time limit ended it shows only in what the client does next.
    return issue.kind not in ("abandoned", "timed_out") or link.turn.source == "replay"


def _calls_only_what_is_offered(turn: Turn) -> bool:
    """A built-in tool is offered by its type alone, and a namespace may have been loaded by a search."""
    types = [tool.get("type") for tool in as_dicts(turn.request.body.get("tools"))]
    return all(call.name in turn.request.tools or call.name in types or call.namespace for call in turn.reply.calls)


def _is_cut(turn: Turn) -> bool:
    """Some engines end a call that the limit cut as if it were whole."""
    reply, limit = turn.reply, turn.request.max_tokens
    if reply.finish == "length" or limit is None or reply.output_tokens != limit:
        return reply.finish == "length"
    return any(call.values is None for call in reply.calls) or not (reply.calls or reply.content.strip())


def _cut(turn: Turn, window: int | None) -> Iterator[Issue]:
    reply, limit = turn.reply, turn.request.max_tokens
    is_ping = limit is not None and limit <= TOKENS_OF_A_PING and not reply.calls
    # The limit only ends gibberish: it does not cause it.
    if is_ping or (not reply.calls and is_gibberish(reply.content)):
        return
    part = "a call" if reply.calls else "its answer" if reply.content.strip() else "its thinking"
    if is_window_full(turn, window):
        total = (reply.prompt_tokens or 0) + (reply.output_tokens or 0)
        detail = f"The context window filled up at {total:,} tokens, and cut the reply inside {part}."
        yield Issue(Symptom.CUT_BY_LIMIT, Blame.STACK, detail, shows="window_full")
        return
    spent = f" after {reply.output_tokens:,} tokens" if reply.output_tokens else ""
    allowed = f" The request allowed {limit:,}." if limit and limit != reply.output_tokens else ""
    yield Issue(Symptom.CUT_BY_LIMIT, Blame.STACK, f"The limit on output cut the reply inside {part}{spent}.{allowed}")
