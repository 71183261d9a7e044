"""How many tokens, and how much time, one reply of a smoke test may take."""

import json
from dataclasses import replace

from roofline_mcp.catalog.formats import classify_thinking_text, has_call_markup
from roofline_mcp.checks.cuts import cannot_fit
from roofline_mcp.checks.gibberish import is_gibberish
from roofline_mcp.checks.reply import SPECIAL_TOKEN
from roofline_mcp.recording.turn import Sample, Turn
from roofline_mcp.sources.smoke.requests import Question
from roofline_mcp.wire.pace import Limits

# For a reply of no tokens to a short prompt. `limits_for` adds to them.
_LIMITS = Limits(total_s=120, stall_s=30, max_bytes=2_000_000, max_events=256)
_PROSE_TOKENS, _CALL_TOKENS, _MORE_TOKENS, _THINKING_TOKENS, _MOST_TOKENS = 128, 256, 1024, 2048, 8192


def first_budget(question: Question, window: int | None, *, thinks: bool) -> int | None:
    probe = question.probe
    if cannot_fit(probe, window):
        # An engine that cuts the prompt in silence may have the model ramble through the client's whole budget.
        return _PROSE_TOKENS
    if probe.full_size or probe.max_tokens:
        return probe.max_tokens or probe.shape.max_tokens
    budget = max(_CALL_TOKENS, _tokens_to_copy(question.sample)) if question.sample.calls else _PROSE_TOKENS
    return min(_THINKING_TOKENS if thinks else budget, max((window or 4 * _THINKING_TOKENS) // 4, 16))


def ran_out(turn: Turn) -> bool:
    """Whether our own budget cut a reply that the probe wants whole."""
    reply, probe, budget = turn.reply, turn.probe, turn.request.max_tokens
    is_cut = reply.finish == "length" or reply.output_tokens == budget
    return bool(budget and reply.usable and is_cut) and probe.method != "cut" and not probe.full_size


def is_thinking(turn: Turn) -> bool:
    return bool(turn.reply.reasoning.strip() or classify_thinking_text(turn.reply.content))


def larger_budget(turn: Turn, window: int | None, *, thinks: bool) -> int | None:
    """More tokens for a reply that `ran_out`, unless more would only buy more rambling."""
    reply, budget = turn.reply, turn.request.max_tokens or 0
    if is_gibberish(reply.content or reply.reasoning, is_probed=True) and (
        budget >= _THINKING_TOKENS or not is_thinking(turn)
    ):
        return None
    if thinks or not (reply.content.strip() or reply.calls):
        wanted = _THINKING_TOKENS if budget < _THINKING_TOKENS else _MOST_TOKENS
    else:
        wanted = max(_MORE_TOKENS, _tokens_to_copy(turn.sample)) if _may_be_unfinished(turn) else 0
    if window and reply.prompt_tokens:
        wanted = min(wanted, window - reply.prompt_tokens - 1)
    return wanted if wanted > budget else None


def limits_for(question: Question, budget: int | None) -> Limits:
    """Room for a slow CPU: 10 output tokens and 50 prompt tokens a second, and a character to an event."""
    # A client's own budget is sent only to see whether it is accepted.
    tokens = budget if budget and not question.probe.full_size else _CALL_TOKENS
    reading_s = question.probe.shape.prompt_tokens / 50 if question.probe.full_size else 0
    total_s = _LIMITS.total_s * (1 + (tokens / 10 + reading_s) / 120)
    return replace(
        _LIMITS,
        total_s=total_s,
        # Many parsers send nothing of a call until it is complete.
        stall_s=total_s if question.probe.is_slow else _LIMITS.stall_s * (1 + reading_s / 30),
        max_bytes=_LIMITS.max_bytes + 1000 * tokens,
        max_events=_LIMITS.max_events + 6 * tokens,
    )


def _tokens_to_copy(sample: Sample) -> int:
    """Enough for its calls with any tokenizer: none takes more than a token for two characters of our texts."""
    return len(json.dumps(sample.calls)) // 2


def _may_be_unfinished(turn: Turn) -> bool:
    """Whether a cut reply is a call under way, or may be thinking whose only marker is at its end."""
    reply = turn.reply
    if turn.probe.max_tokens or SPECIAL_TOKEN.search(reply.content):
        return False
    return bool(reply.calls or has_call_markup(reply.content) or not turn.probe.tools)
