"""The findings of a session: the cause of its first fault, then those of any others."""

from collections.abc import Sequence

from roofline_mcp.checks.session.episodes import Episode
from roofline_mcp.diagnosis.diagnose import diagnose
from roofline_mcp.doors import Door
from roofline_mcp.fix.findings import findings_of
from roofline_mcp.recording.judgement import Finding
from roofline_mcp.recording.recording import Stack

_MOST_FINDINGS = 3


def with_later_faults(first: Sequence[Finding], later: Sequence[Episode], stack: Stack, door: Door) -> list[Finding]:
    """A later fault of another cause matters more than a second guess at the first one."""
    of_later = (findings_of(diagnose(stack, episode.judgement), door)[:1] for episode in later)
    likely = [finding for findings in of_later for finding in findings if finding.confidence != "low"]
    by_cause: dict[str, Finding] = {}
    for finding in (*first[:1], *likely, *first[1:]):
        by_cause.setdefault(finding.cause, finding)
    return list(by_cause.values())[:_MOST_FINDINGS]
