"""A context window that fills up, or that cuts a session's prompts with no error."""

from collections.abc import Iterator
from dataclasses import dataclass

from roofline_mcp.checks.cuts import WINDOW_SLACK
from roofline_mcp.checks.issues import Blame, Issue
from roofline_mcp.checks.session.links import Link, lasting_messages
from roofline_mcp.observations import Symptom
from roofline_mcp.recording.turn import Turn
from roofline_mcp.wire.request import Message

# Windows are set in whole multiples of this, and none is smaller than two.
_STEP = 1024
# An engine that cuts a prompt keeps at least half of its window. A count that falls further leaves out what is cached.
_LEAST_SHARE_KEPT = 0.4
# No text has more characters to a token.
_MOST_CHARACTERS_PER_TOKEN = 8


def is_window_full(turn: Turn, window: int | None) -> bool:
    """Whether it was the window, and not the request's limit, that ended a reply."""
    reply = turn.reply
    if not (reply.prompt_tokens and reply.output_tokens) or reply.output_tokens == turn.request.max_tokens:
        return False
    total = reply.prompt_tokens + reply.output_tokens
    return total >= window - WINDOW_SLACK if window else _is_a_usual_window(total)


@dataclass
class PromptCounts:
    """The server's counts of prompt tokens in one conversation. They are believed once they have grown with it."""

    rises: int = 0
    is_erratic: bool = False
    last_cut: int | None = None

    def issues(self, link: Link, window: int | None) -> Iterator[tuple[int, Issue]]:
        """Each with the number of its turn, which may be the one before."""
        count = link.turn.reply.prompt_tokens
        before = link.earlier.reply.prompt_tokens if link.earlier else None
        if not count:
            return
        if _is_cut_to_the_window(link.turn, count, window):
            detail = f"The prompt was cut to the context window of about {count:,} tokens, with no error."
            yield link.number, Issue(Symptom.PROMPT_TRUNCATED, Blame.STACK, detail)
        elif link.relation != "next" or not before:
            return
        elif count > before:
            self.rises += 1
        elif _has_only_grown(link, count, before):
            self.is_erratic |= count < before * (_LEAST_SHARE_KEPT if self.rises else 1)
            is_believed = self.rises or (count == before and _is_a_usual_window(count))
            if is_believed and not self.is_erratic:
                change = f"stayed at {count:,}" if count == before else f"fell from {before:,} to {count:,}"
                detail = f"The conversation grew, and the prompt {change} tokens: it is cut, with no error."
                # No prompt is just as long as the window by chance, so the one before was cut too.
                if (
                    count == before
                    and _is_round(count)
                    and link.earlier_number
                    and link.earlier_number != self.last_cut
                ):
                    at_the_window = f"The prompt reached {count:,} tokens and grew no more: it is cut, with no error."
                    yield link.earlier_number, Issue(Symptom.PROMPT_TRUNCATED, Blame.STACK, at_the_window)
                self.last_cut = link.number
                yield link.number, Issue(Symptom.PROMPT_TRUNCATED, Blame.STACK, detail)


def _is_cut_to_the_window(turn: Turn, count: int, window: int | None) -> bool:
    if window:
        return window - WINDOW_SLACK <= count <= window and turn.reply.finish != "length"
    return _is_a_usual_window(count) and _length(turn.request.messages) > count * _MOST_CHARACTERS_PER_TOKEN


def _has_only_grown(link: Link, count: int, before: int) -> bool:
    """Whether the prompt must be longer than the one before."""
    assert link.earlier
    if link.turn.noted:
        # A client may clear old results and leave no note of it, so only a count that stands still is sure.
        # A user who rewinds and rewords a question may meet the same count by chance.
        has_grown = any(message.role == "tool" or _is_round(count) for message in link.news)
        return count == before and has_grown and not (link.turn.is_excerpt or link.earlier.is_excerpt)
    now, then = link.turn.request, link.earlier.request
    history = lasting_messages(then)
    # A template may drop past thinking.
    thinking = sum(len(message.reasoning) for message in history) if link.adds("user") else 0
    return (
        now.tools.keys() >= then.tools.keys()
        and _length(now.messages) > _length(then.messages) + thinking
        and lasting_messages(now)[1 : len(history)] == history[1:]
    )


def _length(messages: tuple[Message, ...]) -> int:
    return sum(len(message.text) + sum(len(call.arguments) for call in message.calls) for message in messages)


def _is_round(tokens: int) -> bool:
    return -tokens % _STEP <= WINDOW_SLACK or tokens % 1000 == 0


def _is_a_usual_window(tokens: int) -> bool:
    """A power of two, or just under one. Any other round number would be met by chance."""
    window = 1 << (tokens - 1).bit_length()
    return window >= 2 * _STEP and window - tokens <= WINDOW_SLACK
