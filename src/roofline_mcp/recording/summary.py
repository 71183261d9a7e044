"""A run in few enough words for a small model's context. The stored report has the rest."""

from collections import Counter
from collections.abc import Sequence

from roofline_mcp.recording.judgement import Check, Judgement
from roofline_mcp.recording.recording import Stack
from roofline_mcp.text import shorten

_BYTES_FOR_CHECKS = 3800
_BYTES_AROUND_A_DETAIL = 45
_LONGEST_DETAILS = (400, 200, 100, 50, 0)


def summarize(judgement: Judgement, stack: Stack, cause: str | None) -> str:
    counts = Counter(check.status for check in judgement.checks)
    judged = len(judgement.checks) - counts["skip"]
    subject = f"Tool calling at {stack.url}" + (f" for {stack.client}" if stack.client else "")
    if judgement.verdict == "fail":
        sentence = f"{subject} fails {counts['fail']} of {judged} checks; the likeliest cause is {cause or 'unknown'}."
    elif judgement.verdict == "pass":
        warned = f", {counts['warn']} of them with a warning" if counts["warn"] else ""
        sentence = f"{subject} works: all {judged} checks hold{warned}."
    else:
        sentence = f"{subject} could not be judged: the model made no usable call, and nothing shows a fault."
    return f"{sentence} {judgement.failure_rate} failed." if judgement.failure_rate else sentence


def brief_checks(checks: Sequence[Check]) -> list[Check]:
    """Every check, with as much of its detail as fits. The first failure always keeps all of it."""
    first_failure = next((check for check in checks if check.status == "fail"), None)
    for longest in _LONGEST_DETAILS:
        brief, said = [], dict[str, str]()
        for check in checks:
            limit = _LONGEST_DETAILS[0] if check is first_failure else longest
            is_spare = not limit or (check.status == "pass" and limit < _LONGEST_DETAILS[0])
            earlier = said.setdefault(check.detail, check.name) if check.status in ("fail", "warn") else check.name
            detail = shorten(check.detail, limit) if earlier == check.name else f"As {earlier}."
            brief.append(check.model_copy(update={"detail": "" if is_spare else detail}))
        size = sum(len((check.name + check.detail).encode()) + _BYTES_AROUND_A_DETAIL for check in brief)
        if size <= _BYTES_FOR_CHECKS:
            break
    return brief
