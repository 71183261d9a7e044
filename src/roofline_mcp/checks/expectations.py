"""How one reply differs from what its probe asked for."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace

from roofline_mcp.checks.beside_a_call import lost_text_issues, unless_format_has_no_marker
from roofline_mcp.checks.cuts import cut_issues, hidden_cut_issues, window_issues
from roofline_mcp.checks.edges import edge_issues, has_edges
from roofline_mcp.checks.issues import Blame, Issue
from roofline_mcp.checks.norms import MOST_CHARACTERS_PER_TOKEN, Norms, tokens_in_calls
from roofline_mcp.checks.prompts import prompt_issues, reaches_prompt
from roofline_mcp.checks.reply import reply_issues
from roofline_mcp.checks.values import ABSENT, CUT, MISSING, Difference, differences, value_issue
from roofline_mcp.checks.written import written_in
from roofline_mcp.json_values import Json
from roofline_mcp.observations import Symptom
from roofline_mcp.recording.turn import Turn
from roofline_mcp.text import excerpt
from roofline_mcp.wire.reply import Call

_REFUSALS = (Symptom.SERVER_ERROR, Symptom.ROUTE_MISSING)
_ABOUT_ROLES = re.compile(r"(?i)\b(?:roles?|system message|developer)\b")
# After one of these, a missing call or answer needs no sentence of its own.
_EXPLAIN_AN_ABSENCE = (
    Symptom.CALL_AS_TEXT,
    Symptom.CALL_SWALLOWED,
    Symptom.CALL_IN_THINKING,
    Symptom.ANSWER_IN_THINKING,
    Symptom.GIBBERISH,
)
_TWO_CALLS_COST = 1.6


def probe_issues(turn: Turn, norms: Norms) -> list[Issue]:
    sample, probe = turn.sample, turn.probe
    issues = [_as_refusal(issue, turn, norms) for issue in reply_issues(turn)]
    if probe.marker and not sample.calls and "{" not in turn.reply.content:
        issues = [issue for issue in issues if issue.symptom not in (Symptom.CALL_AS_TEXT, Symptom.MARKER_LEAKED)]
    if turn.reply.usable and probe.method == "cut":
        issues = [issue for issue in issues if _outlasts_a_cut(issue)]
        issues += hidden_cut_issues(turn)
    elif turn.reply.usable and not any(issue.symptom in _EXPLAIN_AN_ABSENCE for issue in issues):
        issues += _unmet(turn, norms)
    elif turn.reply.usable and turn.reply.finish == "length" and norms.serves_tools_somehow:
        # A model that makes sound calls elsewhere may loop because it is not allowed to stop.
        issues += cut_issues(turn, norms)
    issues = [*prompt_issues(turn, counts_prompts=norms.counts_prompts), *window_issues(turn, norms), *issues]
    return [_excused(issue, turn) for issue in issues]


def _outlasts_a_cut(issue: Issue) -> bool:
    """Half a call is what the probe asks for, so only a breach of the protocol or an error counts."""
    return issue.symptom is Symptom.SERVER_ERROR or (issue.blame is Blame.STACK and not issue.shows)


def _unmet(turn: Turn, norms: Norms) -> Iterator[Issue]:
    reply, sample = turn.reply, turn.sample
    if reply.finish == "length":
        yield from cut_issues(turn, norms)
    elif sample.calls and reply.calls:
        yield from _call_count(turn, norms)
        for position, call in enumerate(reply.calls):
            yield from _wrong_values(turn, call, position, norms)
        yield from lost_text_issues(turn)
    elif sample.calls:
        detail = f"The model made no call, and answered `{excerpt(reply.content, 80)}`."
        yield Issue(Symptom.NO_CALL, Blame.LIKELY_MODEL, detail, reply.content[:2000])
    elif reply.calls:
        yield _needless_call(turn, norms)
    elif not turn.has_answer:
        yield _result_ignored(turn, f"The answer lacks `{sample.answer}`: `{excerpt(reply.content, 80)}`.")
    if turn.probe.thinking is False and reply.reasoning.strip():
        yield Issue(Symptom.FEATURE_IGNORED, Blame.NOBODY, "The model thinks although thinking was turned off.")


def _as_refusal(issue: Issue, turn: Turn, norms: Norms) -> Issue:
    """An error says more when a plainer request was served."""
    status = turn.reply.meant_status
    if issue.symptom not in _REFUSALS or status not in (400, 422, 500) or not norms.serves_tools_somehow:
        return issue
    has_history = turn.sample.result is not None and norms.serves_tools
    if has_history or (turn.probe.shape.opening_roles and _ABOUT_ROLES.search(issue.text)):
        return replace(issue, symptom=Symptom.HISTORY_REFUSED)
    return issue if status == 500 else replace(issue, symptom=Symptom.FEATURE_REFUSED)


def _excused(issue: Issue, turn: Turn) -> Issue:
    """The issue as it counts for this probe and its client."""
    probe = turn.probe
    if issue.kind in probe.shape.tolerates:
        return replace(issue, blame=Blame.NOBODY, detail=f"{issue.detail} This client copes with that.")
    if probe.full_size and issue.symptom is Symptom.ENDLESS_REPLY:
        return replace(issue, blame=Blame.MODEL, detail="It was accepted, but the model wrote on and on.")
    if probe.is_optional and turn.reply.error is not None:
        return replace(issue, blame=Blame.NOBODY, symptom=Symptom.FEATURE_REFUSED)
    if probe.is_slow and turn.reply.ending in ("timed_out", "stalled"):
        return replace(issue, blame=Blame.NOBODY, detail=f"{issue.detail} The server may only be slow.")
    if probe.is_rare and issue.blame in (Blame.STACK, Blame.SUSPECT):
        return replace(issue, blame=Blame.NOBODY, detail=f"{issue.detail} Few values hold this, so it is only a limit.")
    if turn.sample.before:
        return unless_format_has_no_marker(issue)
    if probe.tool_choice != "auto" and issue.blame is not Blame.STACK:
        detail = f"The engine does not enforce this `tool_choice`. {issue.detail}"
        return replace(issue, blame=Blame.NOBODY, symptom=Symptom.FEATURE_IGNORED, detail=detail)
    if probe.marker and issue.symptom in (Symptom.CALL_SWALLOWED, Symptom.RESULT_IGNORED, Symptom.CALL_FORCED):
        return _misread_marker(issue, turn)
    return issue


def _misread_marker(issue: Issue, turn: Turn) -> Issue:
    raw, marker = written_in(turn), turn.probe.marker or ""
    if raw is None or not raw.holds(f"{marker} opens"):
        return replace(issue, blame=Blame.LIKELY_MODEL)
    # Most healthy parsers do this, since a quoted marker is the same token as a real one.
    detail = f"The parser takes a quoted `{marker}` for a call, and the text after it is lost."
    return Issue(Symptom.MARKER_MISREAD, Blame.NOBODY, detail, raw.text)


def _needless_call(turn: Turn, norms: Norms) -> Issue:
    raw, call, spent = written_in(turn), turn.reply.calls[0], turn.reply.output_tokens
    detail = f"`{excerpt(call.name, 40)}` was called where an answer was due."
    if raw and not raw.has_call and not raw.holds(call.name):
        detail += f" The model wrote no call, but `{excerpt(raw.text, 60)}`."
        return Issue(Symptom.CALL_FORCED, Blame.SUSPECT, detail, raw.text, shows="raw_output_right")
    is_too_cheap = spent and norms.tokens_of_one_call and spent < norms.tokens_of_one_call / _TWO_CALLS_COST
    if is_too_cheap or not norms.ends_in_prose:
        return Issue(Symptom.CALL_FORCED, Blame.SUSPECT, detail)
    if turn.sample.result is not None:
        return _result_ignored(turn, "The model makes the call again, as if it had not seen the result.")
    return Issue(Symptom.CALL_FORCED, Blame.LIKELY_MODEL if raw else Blame.SUSPECT, detail)


def _result_ignored(turn: Turn, detail: str) -> Issue:
    is_in_prompt = reaches_prompt(turn, "result")
    return Issue(Symptom.RESULT_IGNORED, Blame.LIKELY_MODEL if is_in_prompt else Blame.SUSPECT, detail)


def _call_count(turn: Turn, norms: Norms) -> Iterator[Issue]:
    calls, raw = turn.reply.calls, written_in(turn)
    got, wanted = len(calls), len(turn.sample.calls)
    written = raw.times_named(turn.probe.tools[0]["name"]) if raw else None
    spent, cost = tokens_in_calls(turn), norms.tokens_of_one_call
    if len({(call.name, call.arguments) for call in calls}) < got:
        is_written = written >= got if written else bool(spent and cost and spent >= cost * _TWO_CALLS_COST * got / 2)
        if is_written or (got <= wanted and calls[0].values not in turn.sample.calls):
            yield Issue(Symptom.CALL_REPEATED, Blame.MODEL, "The model wrote the same call twice.")
        else:
            yield Issue(Symptom.REPLY_MALFORMED, Blame.SUSPECT, "The same call comes twice.", kind="twice")
    elif got < wanted and raw and (written or 0) > got:
        detail = f"The model wrote {written} calls, and {got} came back."
        blame = Blame.STACK if len(raw.arguments) > got and not raw.is_miswritten else Blame.SUSPECT
        yield Issue(Symptom.CALL_LOST, blame, detail, raw.text, shows="raw_output_right")
    elif got < wanted and spent and cost and spent >= cost * _TWO_CALLS_COST and (not raw or turn.request.streamed):
        detail = f"One call came back, but the model wrote {spent} tokens, and one call takes {cost}."
        yield Issue(Symptom.CALL_LOST, Blame.SUSPECT, detail)
    elif got < wanted:
        detail = f"{got} call came where {wanted} were due: the model or its template makes one at a time."
        yield Issue(Symptom.NO_CALL, Blame.MODEL if raw else Blame.LIKELY_MODEL, detail, kind="one_at_a_time")


def _wrong_values(turn: Turn, call: Call, position: int, norms: Norms) -> Iterator[Issue]:
    probe, sample, values = turn.probe, turn.sample, call.values
    if call.name != probe.tools[0]["name"]:
        if call.name in turn.request.tools:
            yield Issue(Symptom.CALL_MISWRITTEN, Blame.LIKELY_MODEL, f"The model called `{call.name}` instead.")
        return
    if probe.is_namespaced and call.namespace != probe.shape.namespace:
        detail = "The call comes back without its `namespace`, so the client cannot run MCP tools."
        yield Issue(Symptom.FEATURE_IGNORED, Blame.STACK, detail)
    if values is None or probe.tool_choice != "auto":
        return
    if probe.method == "crowd" and any(values in other.calls for other in probe.samples if other != sample):
        detail = f"A stream got another request's call: `{excerpt(call.arguments, 60)}`."
        yield Issue(Symptom.STREAM_DIFFERS, Blame.STACK, detail)
        return
    wanted = values if values in sample.calls else sample.calls[min(position, len(sample.calls) - 1)]
    yield from edge_issues(turn, wanted, position)
    for difference in filter(_is_of_substance, differences(wanted, values)):
        issue = value_issue(difference, written_in(turn), position)
        if issue.blame is Blame.SUSPECT and has_edges(difference.wanted):
            # Every wording spells such a value as JSON, and a model whose format has no escapes may copy them.
            issue = replace(issue, blame=Blame.LIKELY_MODEL)
        if issue.blame is Blame.SUSPECT and issue.kind in (CUT, MISSING) and _is_too_cheap(turn, wanted, norms):
            issue = replace(issue, blame=Blame.MODEL, detail=f"{issue.detail} The model wrote too little to hold it.")
        yield issue


def _is_of_substance(difference: Difference) -> bool:
    """Edges are judged apart, and a null that is left out means the same."""
    wanted, got = difference.wanted, difference.got
    if has_edges(wanted) and isinstance(got, str):
        return bool(wanted.strip() != got.strip())
    return not (wanted is None and got is ABSENT)


def _is_too_cheap(turn: Turn, wanted: Json, norms: Norms) -> bool:
    """Whether the model spent too few tokens to have written all that was wanted."""
    spent, cost = turn.reply.output_tokens, norms.tokens_of_one_call
    beyond_the_simplest = len(json.dumps(wanted, ensure_ascii=False)) - 40
    if not (spent and cost) or beyond_the_simplest <= 0:
        return False
    return spent < cost + beyond_the_simplest / MOST_CHARACTERS_PER_TOKEN
