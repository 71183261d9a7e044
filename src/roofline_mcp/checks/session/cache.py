"""The prompt cache over a whole session: how much could be reused, who broke it, and what that cost."""

from collections import defaultdict
from collections.abc import Sequence
from typing import get_args

from pydantic import BaseModel

from roofline_mcp.checks.session.cache_blame import Basis, Break, Breaker, BreakKind, find_breaks, in_context
from roofline_mcp.checks.session.cache_reuse import Reuse as Reuse
from roofline_mcp.checks.session.cache_reuse import reuse_of as reuse_of
from roofline_mcp.recording.judgement import Confidence
from roofline_mcp.recording.recording import Stack

# Misses that only a count shows must be this many, and of this share of the turns: any cache drops a prompt at times.
_FEWEST_MISSES, _LEAST_SHARE_OF_MISSES = 2, 0.1


class BreakCause(BaseModel, defer_build=True):
    """The costliest kind of break in a session."""

    kind: BreakKind
    seen_in: Basis
    confidence: Confidence
    # False for a transcript.
    has_requests: bool
    # On how many turns. One alone is normal.
    turns: int
    # Where the first one is, and the text there before and after.
    place: str | None = None
    was: str | None = None
    became: str | None = None
    # A variable of the template that was seen to stop it.
    switch: str | None = None


class Cache(BaseModel, defer_build=True):
    # Of the text of each prompt, the share that the next one starts with. 1 where prompts only grow.
    reused: float | None = None
    first_break_turn: int | None = None
    broken_by: Breaker | None = None
    # The same share by the server's own count of cached tokens.
    cached: float | None = None
    # What the breaks of that cause cost.
    lost_tokens: int = 0
    lost_s: float | None = None
    cause: BreakCause | None = None


def judge_cache(reuses: Sequence[Reuse], stack: Stack) -> Cache:
    """What a session's turns show of its cache. `reuses` are in the order of their turns."""
    reuses = in_context(reuses, stack)
    breaks = _costliest(find_breaks(reuses, stack), len(reuses))
    # The requests alone say nothing of what a template that rewrites did to a prompt.
    is_rewritten = any(found.by == "template" for found in breaks)
    kept = [(reuse.cached_share if is_rewritten and not reuse.rendered else reuse.kept, reuse) for reuse in reuses]
    cache = Cache(reused=_mean(kept), cached=_mean([(reuse.cached_share, reuse) for reuse in reuses]))
    if not breaks:
        return cache
    seconds = [lost for found in breaks if (lost := found.reuse.lost_s) is not None]
    cause = _cause(breaks)
    # The same edit may have begun while there was too little behind it to lose.
    begun = (reuse.number for reuse in reuses if reuse.edit and reuse.edit.kind == cause.kind)
    return Cache(
        reused=cache.reused,
        first_break_turn=min(breaks[0].reuse.number, next(begun, breaks[0].reuse.number)),
        broken_by=breaks[0].by,
        cached=cache.cached,
        lost_tokens=sum(found.reuse.lost_tokens for found in breaks),
        lost_s=round(sum(seconds), 1) if seconds else None,
        cause=cause,
    )


def _mean(shares: Sequence[tuple[float | None, Reuse]]) -> float | None:
    """Weighted by the size of each earlier prompt."""
    known = [(share, reuse.earlier_tokens) for share, reuse in shares if share is not None]
    return round(sum(share * size for share, size in known) / sum(size for _, size in known), 3) if known else None


def _costliest(breaks: Sequence[Break], turns: int) -> list[Break]:
    """The breaks of the one party that cost most. A party that recurs goes before one that does not."""
    by_party: dict[Breaker | None, list[Break]] = defaultdict(list)
    for found in breaks:
        by_party[found.by].append(found)
    fewest = max(_FEWEST_MISSES, turns * _LEAST_SHARE_OF_MISSES)
    shown = [own for own in by_party.values() if len(own) >= fewest or any(each.reuse.is_changed for each in own)]
    return max(shown, key=lambda own: (len(own) > 1, _lost(own)), default=[])


def _lost(breaks: Sequence[Break]) -> int:
    return sum(found.reuse.lost_tokens for found in breaks)


def _cause(breaks: Sequence[Break]) -> BreakCause:
    kinds = dict.fromkeys(found.kind for found in breaks)
    kind = max(kinds, key=lambda kind: _lost([found for found in breaks if found.kind == kind]))
    # A prompt that is also lost with no request in between is not lost to one.
    if kind == "evicted" and sum(found.kind == "not_kept" for found in breaks) > 1:
        kind = "not_kept"
    own = [found for found in breaks if found.kind == kind]
    best = min(own, key=lambda found: get_args(Basis).index(found.basis))
    was, became = _quotations(best)
    switches = (found.reuse.rendered.mended_by for found in own if found.reuse.rendered)
    return BreakCause(
        kind=kind,
        seen_in=best.basis,
        confidence=_confidence(best, own),
        has_requests=best.reuse.sent is not None,
        turns=len(breaks),
        place=best.edit.place if best.edit else None,
        was=was or None,
        became=became or None,
        switch=next(filter(None, switches), None),
    )


def _quotations(found: Break) -> tuple[str, str]:
    if found.edit and found.edit.parting:
        return found.edit.parting.quoted()
    rendered = found.reuse.rendered
    return (rendered.was, rendered.became) if rendered and found.by == "template" else ("", "")


def _confidence(best: Break, own: Sequence[Break]) -> Confidence:
    if best.basis == "launch":
        return "high"
    if best.basis == "waits":
        return "medium" if any(found.reuse.rendered for found in own) else "low"
    if best.basis == "counts":
        is_typical = all(found.is_at_a_reply for found in own) or not any(found.reuse.cached_tokens for found in own)
        return "medium" if is_typical and best.reuse.sent else "low"
    # Two witnesses: the text, and the server's count or its rendering of the client's edit.
    return "high" if best.reuse.is_counted or (best.edit and best.reuse.rendered) else "medium"
