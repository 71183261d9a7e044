"""How much of one turn's prompt could be reused from the turn before, and how much was."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

from roofline_mcp.catalog.traits import cache_traits
from roofline_mcp.checks.session.cache_edits import Edit, Overlap, changed_setting, overlap_of
from roofline_mcp.checks.session.links import Link
from roofline_mcp.recording.prompt_change import PromptChange
from roofline_mcp.recording.recording import Stack
from roofline_mcp.recording.turn import Turn

# A count of prompt tokens that makes them longer than the second is a placeholder, or of a prompt that was cut.
_CHARACTERS_IN_A_TOKEN, _MOST_IN_A_TOKEN = 4, 12
# A prompt ends with the opening of a reply, which the next prompt may write differently.
LAST_FEW_TOKENS = 32
# A loss that only a count shows is small when it is under this share of the earlier prompt, and under this many tokens.
_SMALL_SHARE, _SMALL_TOKENS = 0.02, 256
# Engines cache whole blocks. Those of a hybrid model are long.
_BLOCK_STEP, _LONGEST_BLOCK = 16, 4096
# A history that shrinks to less than this share was compacted.
_COMPACTED = 0.75


@dataclass(frozen=True, slots=True)
class Reuse:
    """One turn beside the turn before. It holds numbers and short quotations, and no turn."""

    number: int
    earlier_number: int
    conversation: int
    # The size of each prompt, by the server's count or else by its length. 0 where neither is known.
    earlier_tokens: int
    tokens: int
    # The server's count, whether the reply spells it out, and whether it is true: some servers always say 0.
    cached_tokens: int | None = None
    says_cached: bool = False
    is_counted: bool = False
    # The size of block that this count and the one before allow.
    block_tokens: int = 0
    # The two requests, which a transcript does not have, and the two prompts, where the server rendered them.
    sent: Overlap | None = None
    rendered: PromptChange | None = None
    # The requests less the client's header, where that is their first change.
    sent_past_header: Overlap | None = None
    setting: Edit | None = None
    # The roles of the messages that the client added.
    added_roles: frozenset[str] = frozenset()
    # How long the server took to read this prompt, and the one before.
    wait_s: float | None = None
    earlier_wait_s: float | None = None
    # A retry, a refusal, compaction or another model. No hit is expected of it.
    is_excused: bool = False

    @property
    def edit(self) -> Edit | None:
        return self.sent.edit if self.sent else None

    @property
    def kept(self) -> float | None:
        """The share of the earlier prompt that this one starts with. What the server did reuse, it could."""
        counted = self.cached_share
        compared = self.rendered or self.sent
        if compared is None or not compared.earlier_length:
            return counted
        return max(compared.shared / compared.earlier_length, counted or 0)

    @property
    def cached_share(self) -> float | None:
        """The share of the earlier prompt that the server took from its cache."""
        if not (self.is_counted and self.earlier_tokens):
            return None
        return min((self.cached_tokens or 0) / self.earlier_tokens, 1)

    @property
    def share(self) -> float | None:
        """The share of this turn's prompt that could be reused from the turn before."""
        kept = self.kept
        return None if kept is None or not self.tokens else min(kept * self.earlier_tokens / self.tokens, 1)

    @property
    def changed_tokens(self) -> int:
        """The tokens of the earlier prompt from its first change on."""
        return self._tokens_past(self.kept)

    @property
    def lost_tokens(self) -> int:
        """The tokens that were read again: by the server's count, or else by the change."""
        return self._tokens_past(self.cached_share) if self.is_counted else self.changed_tokens

    @property
    def lost_s(self) -> float | None:
        """Their part of the wait."""
        if self.wait_s is None:
            return None
        new_tokens = max(self.tokens - self.earlier_tokens, 0)
        return self.wait_s * self.lost_tokens / max(self.lost_tokens + new_tokens, 1)

    @property
    def is_changed(self) -> bool:
        """Whether the requests or the rendered prompts show a change, and the server's count does not deny it."""
        is_denied = self.is_counted and self.lost_tokens < self.block_tokens
        return bool(self.rendered or self.sent) and self.changed_tokens > LAST_FEW_TOKENS and not is_denied

    @property
    def is_break(self) -> bool:
        if self.is_excused:
            return False
        small = max(LAST_FEW_TOKENS, min(self.earlier_tokens * _SMALL_SHARE, _SMALL_TOKENS))
        return self.is_changed or self.lost_tokens > max(small, self.block_tokens)

    @property
    def follows_another(self) -> bool:
        """Whether the server got another request between the two."""
        return self.number > self.earlier_number + 1

    def as_served_by(self, stack: Stack, *, has_counted: bool = False) -> Self:
        """This turn, given what its engine does, and whether the server gave a true count on any other turn."""
        traits = cache_traits(None if stack.proxy else stack.engine)
        # A client writes 0 in its transcript for a count that it did not get.
        is_zero_true = self.is_counted or has_counted or (traits.counts_truly and self.says_cached and bool(self.sent))
        sent = (traits.skips_header and self.sent_past_header) or self.sent
        block = 0 if traits.counts_truly else self.block_tokens
        return replace(self, is_counted=is_zero_true and self.cached_tokens is not None, sent=sent, block_tokens=block)

    def _tokens_past(self, share: float | None) -> int:
        return (
            0 if share is None else max(min(self.earlier_tokens, self.tokens) - round(share * self.earlier_tokens), 0)
        )


def reuse_of(link: Link, change: PromptChange | None = None) -> Reuse | None:
    """One turn's reuse, given how its rendered prompt changed if that is known. None for a start or a side request."""
    turn, earlier = link.turn, link.earlier
    if earlier is None or link.earlier_number is None or link.is_side:
        return None
    is_seen = not turn.noted and not turn.request.body.get("previous_response_id")
    sent = overlap_of(earlier.request, turn.request) if is_seen else None
    earlier_count = _count_of(earlier, sent.earlier_length if sent else 0)
    count = _count_of(turn, sent.length if sent else 0)
    earlier_tokens, tokens = _sizes(earlier_count, count, sent)
    # A server that counts the prompt may leave out a count of 0 cached tokens.
    cached, earlier_cached = (turn.reply.cached_tokens or 0) if count else None, earlier.reply.cached_tokens
    # A server that times its own reading also counts it.
    is_timed = turn.reply.reading_s is not None and turn.reply.cached_tokens is not None
    # A link's news has no system messages.
    added = turn.request.messages[len(earlier.request.messages) :]
    is_refused = any(each.reply.status != 200 for each in (earlier, turn))
    reuse = Reuse(
        number=link.number,
        earlier_number=link.earlier_number,
        conversation=link.conversation,
        earlier_tokens=earlier_tokens,
        tokens=tokens,
        cached_tokens=cached,
        says_cached=turn.reply.cached_tokens is not None,
        is_counted=cached is not None and bool(cached or earlier_cached or is_timed),
        block_tokens=block_of([cached, earlier_cached or 0]) if cached and not is_timed else 0,
        sent=sent,
        rendered=change,
        setting=changed_setting(earlier.request, turn.request) if is_seen else None,
        added_roles=frozenset(message.role for message in (*link.news, *added)) - {"assistant"},
        wait_s=_wait_of(turn),
        earlier_wait_s=_wait_of(earlier),
        is_excused=link.relation == "retry"
        or is_refused
        or turn.request.model != earlier.request.model
        or _is_compacted(sent, earlier_tokens, tokens),
    )
    if sent and sent.edit and sent.edit.kind == "header":
        return replace(reuse, sent_past_header=overlap_of(earlier.request, turn.request, with_header=False))
    return reuse


def block_of(counts: Iterable[int]) -> int:
    """The longest block in which a server may have counted these cached tokens. 0 if it counts them one by one."""
    divisor = math.gcd(*counts)
    return min(divisor, _LONGEST_BLOCK) if divisor % _BLOCK_STEP == 0 else 0


def _count_of(turn: Turn, length: int) -> int:
    count = turn.reply.prompt_tokens or 0
    return count if count * _MOST_IN_A_TOKEN >= length else 0


def _sizes(earlier_tokens: int, tokens: int, sent: Overlap | None) -> tuple[int, int]:
    if sent is None or (earlier_tokens and tokens):
        return earlier_tokens, tokens
    counted_length = sent.length if tokens else sent.earlier_length
    rate = (tokens or earlier_tokens) / max(counted_length, 1) or 1 / _CHARACTERS_IN_A_TOKEN
    return round(sent.earlier_length * rate), round(sent.length * rate)


def _is_compacted(sent: Overlap | None, earlier_tokens: int, tokens: int) -> bool:
    # A prompt also shrinks when the template drops past thinking, so the requests decide where they are known.
    return sent.length < sent.earlier_length * _COMPACTED if sent else tokens < earlier_tokens * _COMPACTED


def _wait_of(turn: Turn) -> float | None:
    if turn.reply.reading_s is not None:
        return turn.reply.reading_s
    # The first output of a whole reply comes only when all of it is written.
    return turn.timing.first_output_s if turn.timing and turn.reply.streamed else None
