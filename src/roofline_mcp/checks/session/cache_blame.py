"""Who broke the prefix on each turn of a session where it broke."""

import bisect
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from roofline_mcp.catalog.traits import cache_traits
from roofline_mcp.checks.session.cache_edits import Edit, EditKind
from roofline_mcp.checks.session.cache_reuse import LAST_FEW_TOKENS, Reuse, block_of
from roofline_mcp.checks.session.cache_waits import read_whole
from roofline_mcp.recording.recording import Stack

Breaker = Literal["client", "template", "engine"]
BreakKind = EditKind | Literal["rewritten", "late_system", "turned_off", "evicted", "not_kept", "unknown"]
# What shows who it was, the best first.
Basis = Literal["prompts", "requests", "launch", "counts", "waits"]
# Any two prompts share their first few tokens.
_ABOUT_NONE = 0.02


@dataclass(frozen=True)
class Break:
    reuse: Reuse
    by: Breaker | None
    kind: BreakKind
    basis: Basis
    edit: Edit | None = None
    # What stayed cached is about the prompt of an earlier turn, so the prompt changed at that turn's reply.
    is_at_a_reply: bool = False


def in_context(reuses: Sequence[Reuse], stack: Stack) -> list[Reuse]:
    """The turns that should have hit the cache, corrected by what the whole session and the engine show."""
    has_counted = any(reuse.is_counted for reuse in reuses)
    block = block_of({reuse.cached_tokens or 0 for reuse in reuses})
    placed = [
        replace(reuse, block_tokens=min(block, reuse.block_tokens)).as_served_by(stack, has_counted=has_counted)
        for reuse in reuses
        if not reuse.is_excused and reuse.earlier_tokens and reuse.tokens
    ]
    # An edit that the server's rendering never shows, as of thinking that the template leaves out, is none.
    rendered = [(reuse.edit.kind, reuse.is_changed) for reuse in placed if reuse.rendered and reuse.edit]
    unseen = {kind for kind, _ in rendered} - {kind for kind, is_changed in rendered if is_changed}
    return [_unedited(reuse) if reuse.edit and reuse.edit.kind in unseen else reuse for reuse in placed]


def find_breaks(reuses: Sequence[Reuse], stack: Stack) -> list[Break]:
    """The breaks among turns that are `in_context`, in their order."""
    if _is_turned_off(stack) and not any(reuse.cached_tokens for reuse in reuses):
        return [Break(_missed(reuse), "engine", "turned_off", "launch") for reuse in reuses if _missed(reuse).is_break]
    sizes: dict[int, list[int]] = defaultdict(list)
    breaks = []
    for reuse in reuses:
        if reuse.is_break:
            breaks.append(_blame(reuse, sizes[reuse.conversation]))
        bisect.insort(sizes[reuse.conversation], reuse.earlier_tokens)
    uncounted = [reuse for reuse in reuses if not reuse.is_counted and not reuse.is_break]
    # A template that rewrites the prompts that were rendered explains the waits of the others too.
    if not any(found.by == "template" for found in breaks) and read_whole(uncounted):
        breaks += [replace(_blame(_missed(reuse), []), basis="waits") for reuse in uncounted]
    return sorted(_as_rendered(breaks), key=lambda found: found.reuse.number)


def _blame(reuse: Reuse, earlier_sizes: list[int]) -> Break:
    if (edit := reuse.edit) and reuse.is_changed and _explains_rendering(reuse):
        return Break(reuse, "client", edit.kind, "prompts" if reuse.rendered else "requests", edit)
    if reuse.setting and (reuse.setting.kind == "not_asked" or reuse.is_changed or not reuse.rendered):
        return Break(reuse, "client", reuse.setting.kind, "requests", reuse.setting)
    of_the_engine: BreakKind = "evicted" if reuse.follows_another else "not_kept"
    if reuse.rendered and reuse.is_changed:
        return Break(reuse, "template", _rewriting(reuse), "prompts")
    if reuse.rendered:
        return Break(reuse, "engine", of_the_engine, "prompts")
    cached = reuse.cached_tokens or 0
    is_about_none = cached <= max(LAST_FEW_TOKENS, reuse.earlier_tokens * _ABOUT_NONE)
    if not is_about_none and _is_among(cached, earlier_sizes):
        return Break(reuse, "template", "rewritten", "counts", is_at_a_reply=True)
    if reuse.sent is None:
        return Break(reuse, None, "unknown", "counts")
    if is_about_none or reuse.follows_another:
        return Break(reuse, "engine", of_the_engine, "counts")
    return Break(reuse, "template", _rewriting(reuse), "counts")


def _explains_rendering(reuse: Reuse) -> bool:
    """Whether the client's edit is the change in the prompt. A late edit does not explain an early change."""
    # Templates differ in whether the instructions or the tools come first.
    if not (reuse.rendered and reuse.sent) or reuse.sent.shared <= reuse.sent.start_length:
        return True
    return replace(reuse, rendered=None).changed_tokens * 2 > reuse.changed_tokens


def _rewriting(reuse: Reuse) -> BreakKind:
    """A system message that is moved to the top changes the prompt ahead of the whole dialogue."""
    if reuse.rendered:
        return "late_system" if reuse.rendered.moves_system else "rewritten"
    if not (reuse.sent and "system" in reuse.added_roles):
        return "rewritten"
    is_early = (reuse.cached_share or 0) * reuse.sent.earlier_length <= reuse.sent.start_length
    return "late_system" if is_early else "rewritten"


def _as_rendered(breaks: list[Break]) -> list[Break]:
    """Only a few turns are rendered. Where those agree, they also decide the turns that have only a count."""
    shown = [found for found in breaks if found.basis == "prompts" and found.by != "client"]
    if len({found.by for found in shown}) != 1:
        return breaks
    by, kind = shown[0].by, shown[0].kind
    return [
        replace(found, by=by, kind=kind) if found.basis == "counts" and "template" in (by, found.by) else found
        for found in breaks
    ]


def _is_among(tokens: int, sizes: list[int]) -> bool:
    nearest = bisect.bisect_left(sizes, tokens - LAST_FEW_TOKENS)
    return nearest < len(sizes) and sizes[nearest] <= tokens + LAST_FEW_TOKENS


def _is_turned_off(stack: Stack) -> bool:
    flags = stack.command.flags if stack.command and not stack.command_may_be_stale else ()
    return any(flag.replace("_", "-") in cache_traits(stack.engine).off_flags for flag in flags)


def _unedited(reuse: Reuse) -> Reuse:
    assert reuse.sent
    return replace(reuse, sent=replace(reuse.sent, shared=reuse.sent.earlier_length, edit=None))


def _missed(reuse: Reuse) -> Reuse:
    """The turn, on other evidence than a count that nothing of it was cached."""
    return replace(reuse, cached_tokens=0, is_counted=True)
