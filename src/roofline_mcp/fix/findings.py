"""A diagnosis as findings, for one door. Every word of a fix comes from the catalog."""

from roofline_mcp.catalog.causes import causes
from roofline_mcp.diagnosis.diagnose import Diagnosis, Suspect
from roofline_mcp.diagnosis.scores import CLEAR_LEAD
from roofline_mcp.doors import Door
from roofline_mcp.fix.action import Follow, LeaveBug, SetFlags, choose_action
from roofline_mcp.fix.action_words import words_for
from roofline_mcp.fix.decide import PARSER_CAUSES, fix_for_causes, likely_fix
from roofline_mcp.fix.fitting import Fitter
from roofline_mcp.fix.fix import Fix
from roofline_mcp.fix.in_force import words_not_in_force
from roofline_mcp.recording.judgement import Finding

_SETTLED = "This was seen on the server itself. After the fix, run the same check again."


def findings_of(diagnosis: Diagnosis, door: Door, proved: Fix | None = None) -> list[Finding]:
    """A finding for each suspect. All the likely ones that flags can mend give the same flags."""
    shared, fitter, findings = likely_fix(diagnosis, proved), Fitter(diagnosis), []
    for suspect in diagnosis.suspects:
        fix = fix_for_causes(diagnosis, [suspect.cause])
        if fix and shared and suspect.confidence != "low" and suspect.cause in PARSER_CAUSES:
            fix = shared
        findings.append(_finding(suspect, fix if fix and _changes_something(fix, diagnosis) else None, fitter, door))
    return findings


def _changes_something(fix: Fix, diagnosis: Diagnosis) -> bool:
    # Some flags undo a fix's own, and a server that we saw fail may not run the command that we know.
    may_be_undone = diagnosis.is_live or "tool_parser_unset" in diagnosis.facts
    return bool(may_be_undone or fix.release or fix.settings.unset or words_not_in_force(fix, diagnosis.stack))


def _finding(suspect: Suspect, fix: Fix | None, fitter: Fitter, door: Door) -> Finding:
    cause, score, is_sure = causes()[suspect.cause], suspect.score, suspect.confidence == "high"
    check = next(filter(None, (reason.rule.next_check for reason in score.own_reasons)), cause.next_check)
    # A question about a side symptom would not decide a cause that rests on something much stronger.
    weighty = [reason for reason in score.support if reason.weight > score.support[0].weight - CLEAR_LEAD]
    question = next(filter(None, (reason.rule.ask for reason in weighty)), None)
    action = choose_action(suspect, fix, fitter)
    flags = action.fix.flags if isinstance(action, SetFlags | Follow) and action.fix else []
    return Finding(
        cause=cause.name,
        layer=cause.layer,
        confidence=suspect.confidence,
        evidence=suspect.evidence,
        fix=words_for(action, cause.name, flags, fitter, door),
        flags=flags,
        next_check=_SETTLED if is_sure and fitter.diagnosis.is_live else fitter.say(check, door),
        question=fitter.say(question, door) if question and not is_sure else None,
        upstream_report=action.bug.report or None if isinstance(action, LeaveBug) else None,
    )
