"""Prompts that the context window cuts, and replies that a limit on tokens cuts."""

from collections.abc import Iterator

from roofline_mcp.checks.issues import Blame, Issue
from roofline_mcp.checks.norms import Norms
from roofline_mcp.observations import Symptom
from roofline_mcp.recording.turn import Probe, Turn
from roofline_mcp.text import excerpt

# Engines keep a few tokens of the window back.
WINDOW_SLACK = 8
# We can only estimate how many tokens a client's first request has for this model.
_LEAST_SHARE_OF_THE_ESTIMATE = 0.7


def cannot_fit(probe: Probe, window: int | None) -> bool:
    """Whether it is a client's first prompt, and larger than the window. Then it fails whatever the reply is."""
    return bool(probe.full_size and window and window < probe.shape.prompt_tokens)


def window_issues(turn: Turn, norms: Norms) -> Iterator[Issue]:
    counted, window = turn.reply.prompt_tokens or 0, norms.context_tokens
    sent = turn.probe.shape.prompt_tokens if turn.probe.full_size else 0
    if turn.reply.error is not None:
        return
    if window and window - WINDOW_SLACK <= counted <= window:
        detail = f"The prompt was cut to the context window of {window:,} tokens, with no error."
        yield Issue(Symptom.PROMPT_TRUNCATED, Blame.STACK, detail)
    elif cannot_fit(turn.probe, window):
        detail = f"The context window is {window:,} tokens, and this client's first prompt is about {sent:,}."
        yield Issue(Symptom.PROMPT_TRUNCATED, Blame.STACK, detail)
    elif norms.counts_prompts and not norms.loses_messages and 0 < counted < sent * _LEAST_SHARE_OF_THE_ESTIMATE:
        detail = f"About {sent:,} tokens were sent and {counted:,} were read: the prompt was cut, with no error."
        yield Issue(Symptom.PROMPT_TRUNCATED, Blame.STACK, detail)
    elif window and sent and window < sent + (turn.request.max_tokens or 0):
        detail = f"The client's prompt and output budget exceed the window of {window:,}."
        yield Issue(Symptom.CONTEXT_EXCEEDED, Blame.NOBODY, f"{detail} This engine accepts that, until it fills up.")


def cut_issues(turn: Turn, norms: Norms) -> Iterator[Issue]:
    reply, sample, budget = turn.reply, turn.sample, turn.request.max_tokens or 0
    arrived = len(reply.content) + len(reply.reasoning) + sum(len(call.arguments) for call in reply.calls)
    spent, window = reply.output_tokens or arrived, norms.context_tokens
    if window and (reply.prompt_tokens or 0) + spent >= window - WINDOW_SLACK:
        detail = f"The context window of {window:,} tokens filled up before the reply was finished."
        yield Issue(Symptom.CUT_BY_LIMIT, Blame.STACK, detail, shows="window_full")
    elif spent < budget / 2 and sample.calls and [call.values for call in reply.calls] == list(sample.calls):
        detail = "The call is complete, but the reason for finishing is `length`."
        yield Issue(Symptom.REPLY_MALFORMED, Blame.SUSPECT, detail, kind="finish_length")
    elif spent < budget / 2:
        detail = f"The reply was cut at about {spent} tokens, although {budget:,} were allowed."
        yield Issue(Symptom.CUT_BY_LIMIT, Blame.STACK, detail)
    elif not (sample.calls or norms.ends_in_prose or reply.reasoning) and norms.ends_without_tools:
        detail = "With tools offered, the model cannot end its turn in prose: it runs on to the token limit."
        yield Issue(Symptom.CALL_FORCED, Blame.SUSPECT, detail)
    elif sample.calls or not reply.content.strip() or not turn.has_answer:
        yield Issue(Symptom.CUT_BY_LIMIT, Blame.MODEL, f"The model had not finished after {spent:,} tokens.")


def hidden_cut_issues(turn: Turn) -> Iterator[Issue]:
    reply = turn.reply
    is_broken = any(call.values is None for call in reply.calls)
    if reply.finish != "length" and (is_broken or reply.output_tokens == turn.request.max_tokens):
        detail = f"`max_tokens` cut the reply, but it ends with `{excerpt(reply.finish or '', 30)}`, not `length`."
        yield Issue(Symptom.REPLY_MALFORMED, Blame.STACK, f"{detail} A client would run half a call.")
    elif reply.finish != "length" and (reply.output_tokens or 0) > (turn.request.max_tokens or 0):
        yield Issue(Symptom.FEATURE_IGNORED, Blame.NOBODY, "The server ignores `max_tokens`.")
