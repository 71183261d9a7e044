"""A missed prompt cache as a finding, with the one fix that fits who broke it."""

import json
import re
import shlex

from roofline_mcp.catalog.cache import cache_knowledge
from roofline_mcp.catalog.engines import Remedy, known_engine
from roofline_mcp.catalog.traits import cache_traits
from roofline_mcp.checks.session.cache import BreakCause, Cache
from roofline_mcp.doors import Door
from roofline_mcp.engines.flags import takes_option
from roofline_mcp.recording.judgement import Finding
from roofline_mcp.recording.recording import Stack

_CAUSE = "prompt_cache_missed"
_FEWEST_TURNS, _FEWEST_TOKENS = 2, 200
_HOW_IT_IS_KNOWN = {
    "counts": "This is inferred from the server's counts of cached tokens: no prompt was rendered.",
    "waits": "The server gives no count of cached tokens, but the wait for each reply grows with the whole prompt.",
}
_ONLY_COUNTS = "A transcript holds only counts, so a change by the client cannot be told from one behind it."


def cache_finding(cache: Cache, stack: Stack, door: Door) -> Finding | None:
    """The finding on a session's prompt cache. None unless the prefix broke more than once, and that cost something."""
    cause = cache.cause
    if cause is None or cause.turns < _FEWEST_TURNS or cache.lost_tokens < _FEWEST_TOKENS:
        return None
    remedy = _remedy(cache, cause, stack)
    return Finding(
        cause=_CAUSE,
        layer=cache.broken_by or "unknown",
        confidence=cause.confidence,
        evidence=_evidence(cache, cause),
        fix=door.say(remedy.fix),
        flags=list(remedy.flags),
        next_check=door.say(_next_check(cache, cause, stack)),
    )


def _evidence(cache: Cache, cause: BreakCause) -> list[str]:
    what = cache_knowledge().evidence[cause.kind]
    lines = [f"The cache was missed on {cause.turns} turns, first on turn {cache.first_break_turn}: {what}."]
    place = cause.place or "the rendered prompt"
    if cause.was:
        lines.append(f"In {place}, `{cause.was}` became `{cause.became or ''}`.")
    elif cause.became:
        lines.append(f"New in {place}: `{cause.became}`.")
    seconds = f", which took about {cache.lost_s:,.1f} s" if cache.lost_s else ""
    counted = (
        "" if cache.cached is None else f" By its own count the server reused {cache.cached:.0%} of earlier prompts."
    )
    lines.append(f"About {cache.lost_tokens:,} tokens were read again{seconds}.{counted}")
    if cause.seen_in in _HOW_IT_IS_KNOWN:
        lines.append(_HOW_IT_IS_KNOWN[cause.seen_in])
    return [*lines, _ONLY_COUNTS] if not cause.has_requests and cause.seen_in != "launch" else lines


def _remedy(cache: Cache, cause: BreakCause, stack: Stack) -> Remedy:
    known = cache_knowledge()
    if cache.broken_by == "engine":
        return _engine_remedy(cause, stack)
    if cache.broken_by == "template":
        return _template_remedy(cause, stack)
    return Remedy(known.client_fixes.get(stack.client or "", {}).get(cause.kind) or known.fixes[cause.kind])


def _template_remedy(cause: BreakCause, stack: Stack) -> Remedy:
    known = cache_knowledge()
    options = known_engine(stack.front).options if stack.front else {}
    # Where prompts were rendered, each switch was tried.
    switch = cause.switch if cause.seen_in == "prompts" else _switch_in_template(stack)
    if cause.kind == "rewritten" and switch and switch in known.switches:
        setting = json.dumps({switch: known.switches[switch]})
        if not (stack.front and takes_option(stack.front, stack.engine_version, "chat_template_kwargs")):
            return Remedy(known.fixes["switch_field"].format(switch=setting))
        flag = options["chat_template_kwargs"].flag
        # A second such flag would undo the first.
        if stack.command and flag in stack.command.flags:
            return Remedy(known.fixes["switch_added"].format(switch=setting.strip("{}"), flag=flag))
        return Remedy(known.fixes["switch_flag"].format(flags=shlex.join([flag, setting])), [flag, setting])
    how = known.fixes["template_flag"].format(flag=options["chat_template"].flag) if "chat_template" in options else ""
    return Remedy(f"{known.fixes[cause.kind]} {how and known.fixes['repair']} {how}".strip())


def _switch_in_template(stack: Stack) -> str | None:
    template = stack.detection.template if stack.detection else None
    text = (stack.facts and stack.facts.chat_template) or (template.text if template else "")
    return next((name for name in cache_knowledge().switches if re.search(rf"\b{name}\b", text)), None)


def _engine_remedy(cause: BreakCause, stack: Stack) -> Remedy:
    known, remedies = cache_knowledge(), cache_traits(stack.engine, stack.engine_version).remedies
    kind: str = cause.kind
    if kind == "not_kept":
        model = ((stack.detection and stack.detection.architecture) or stack.model or "").rpartition("/")[2].lower()
        kind = next((name for name, pattern in known.architectures.items() if re.search(pattern, model)), kind)
    remedy, running = remedies.get(kind), stack.command.flags if stack.command else ()
    if remedy and (kind == "turned_off" or set(remedy.flags).isdisjoint(running)):
        return remedy
    general = known_engine(stack.engine).fixes.get(_CAUSE) if stack.engine else None
    return Remedy(general or known.fixes[cause.kind])


def _next_check(cache: Cache, cause: BreakCause, stack: Stack) -> str:
    checks, count_flag = cache_knowledge().next_checks, cache_traits(stack.engine).count_flag
    if cause.confidence == "high":
        return checks["settled"]
    if not cause.has_requests:
        return checks["record"]
    if cache.cached is None and count_flag and not (stack.command and count_flag in stack.command.flags):
        return checks["count"].format(flag=count_flag)
    return checks["render" if cause.seen_in == "counts" else "settled"]
