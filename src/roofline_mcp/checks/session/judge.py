"""Judging a whole session: which of its flaws are faults, its timeline, and its use of the prompt cache."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from roofline_mcp.checks.issues import Blame, Issue
from roofline_mcp.checks.session.cache import Cache, judge_cache, reuse_of
from roofline_mcp.checks.session.episodes import Episode, episodes_of
from roofline_mcp.checks.session.links import Link
from roofline_mcp.checks.session.loops import SHORT_LOOP
from roofline_mcp.checks.session.replies import BUSY
from roofline_mcp.checks.session.watch import Flaw, SessionChecker
from roofline_mcp.observations import Symptom
from roofline_mcp.recording.recording import Recording
from roofline_mcp.recording.timeline import Row, row_of
from roofline_mcp.vocabulary import Verdict

_MOST_WARNINGS = 3
_MARKS = {
    Symptom.CALL_AS_TEXT: "the call came as text",
    Symptom.CALL_SWALLOWED: "the call was swallowed",
    Symptom.CALL_CHANGED: "the client lost part of the call",
    Symptom.CALL_LOOP: "a loop starts",
    Symptom.CUT_BY_LIMIT: "cut by a limit",
    Symptom.CONTEXT_EXCEEDED: "over the context window",
    Symptom.PROMPT_TRUNCATED: "the prompt was cut",
    Symptom.SERVER_ERROR: "the server's error",
    Symptom.CLIENT_ERROR: "the client refused it",
    Symptom.THINKING_IN_ANSWER: "thinking in the answer",
}


@dataclass(frozen=True)
class SessionJudgement:
    verdict: Verdict
    rows: Sequence[Row]
    episodes: Sequence[Episode]
    # Flaws that cost the session nothing, one of each kind.
    warnings: Sequence[str]
    cache: Cache
    offers_tools: bool
    has_sound_call: bool


def judge_session(recording: Recording) -> SessionJudgement:
    checker, links, flaws = SessionChecker(recording.stack), list[Link](), list[Flaw]()
    for number, turn in enumerate(recording.turns, 1):
        link, shown = checker.add(number, turn)
        links.append(link)
        flaws += shown
    faults, passing = _sorted_out([*flaws, *checker.close()], links)
    reuses = {link.number: reuse_of(link, recording.prompt_changes.get(link.number)) for link in links}
    cache = judge_cache([reuse for reuse in reuses.values() if reuse], recording.stack)
    rows = []
    for link in links:
        reuse = reuses[link.number]
        rows.append(row_of(link.number, link.turn, is_side=link.is_side, reused=reuse.share if reuse else None))
    if cache.first_break_turn:
        rows[cache.first_break_turn - 1].mark = "the cache breaks"
    for flaw in passing:
        if not (flaw.is_harmless or links[flaw.number - 1].is_side):
            rows[flaw.number - 1].status, rows[flaw.number - 1].mark = "warn", mark_of(flaw.issue)
    for number, issues in faults.items():
        rows[number - 1].status, rows[number - 1].mark = "fault", mark_of(issues[0])
    was_served = any(link.turn.reply.usable for link in links)
    return SessionJudgement(
        "fail" if faults else "pass" if was_served else "inconclusive",
        rows,
        episodes_of(links, faults),
        _warnings(passing, links),
        cache,
        offers_tools=any(map(_is_an_agents, links)),
        has_sound_call=any(link.turn.has_sound_call for link in links),
    )


def mark_of(issue: Issue) -> str:
    return _MARKS.get(issue.symptom) or issue.symptom.replace("_", " ")


def _sorted_out(flaws: Sequence[Flaw], links: Sequence[Link]) -> tuple[dict[int, list[Issue]], list[Flaw]]:
    """The faults by their turn, and the flaws that the session got over."""
    # A plain chat offers no tools, and then none of its requests is beside the point.
    is_an_agent = any(map(_is_an_agents, links))
    main = [link for link in links if not (link.is_side and is_an_agent)]
    counted = {link.number for link in main}
    # A loop is told again at each of its rounds, and the last telling holds.
    loops = {flaw.number: flaw for flaw in flaws if flaw.issue.symptom is Symptom.CALL_LOOP}
    flaws = [*(flaw for flaw in flaws if flaw.issue.symptom is not Symptom.CALL_LOOP), *loops.values()]
    flawed = {flaw.number for flaw in flaws if not flaw.is_harmless}
    last_sound = max((link.number for link in main if link.turn.reply.usable and link.number not in flawed), default=0)
    # A conversation that is too long goes no further without its summary.
    counted |= {link.number for link in links[last_sound:] if link.earlier and link.turn.reply.error is not None}
    faults: defaultdict[int, list[Issue]] = defaultdict(list)
    passing = []
    for flaw in flaws:
        if flaw.is_harmless or flaw.number not in counted or _is_got_over(flaw, last_sound):
            passing.append(flaw)
        else:
            faults[flaw.number].append(flaw.issue)
    return dict(faults), [flaw for flaw in passing if flaw.number not in faults]


def _is_an_agents(link: Link) -> bool:
    return not link.is_side and bool(link.turn.request.tools or link.turn.noted)


def _is_got_over(flaw: Flaw, last_sound: int) -> bool:
    """Whether it is of a kind that any long session has, and a sound turn followed."""
    is_usual = flaw.issue.kind in (BUSY, SHORT_LOOP) or flaw.issue.blame is Blame.LIKELY_MODEL
    return is_usual and last_sound > flaw.shown_by


def _warnings(passing: Iterable[Flaw], links: Sequence[Link]) -> list[str]:
    by_kind: defaultdict[tuple[Symptom, str], list[Flaw]] = defaultdict(list)
    for flaw in passing:
        # What a side request gets is its own affair, unless it is refused.
        if not links[flaw.number - 1].is_side or flaw.issue.symptom is Symptom.SERVER_ERROR:
            by_kind[flaw.issue.symptom, flaw.issue.kind].append(flaw)
    sentences = []
    for first, *others in list(by_kind.values())[:_MOST_WARNINGS]:
        side = " (a side request)" if links[first.number - 1].is_side else ""
        more = f" and {len(others)} more" if others else ""
        outcome = " The session went on." if first.number < len(links) else ""
        sentences.append(f"Turn {first.number}{side}{more}: {first.issue.detail}{outcome}")
    return sentences
