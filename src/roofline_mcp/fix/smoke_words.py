"""What to do after a smoke test, with the tools mentioned as `doors.py` spells them."""

from roofline_mcp.recording.recording import EarlyEnd
from roofline_mcp.recording.report import Report
from roofline_mcp.text import listed

IF_IT_STILL_BREAKS = "If an agent breaks mid-session, {call:diagnose_session} in its working directory."


def next_step(report: Report) -> str:
    if report.unfinished and report.verdict not in ("pass", "fail"):
        return _to_finish(report, report.unfinished)
    step = _after_a_pass(report) if report.verdict == "pass" else _for_the_findings(report)
    if report.baseline and not report.baseline.compared:
        return f"To compare, run checks that the baseline has too. {step}"
    if report.verdict == "fail" and report.baseline and report.exit_code() == 0:
        return f"No fault is a regression. To mend them all the same: {step}"
    if report.failing_checks and any(change.kind != "check" for change in report.changes):
        return f"{step} Or undo what `changes` shows of the stack."
    return step


def _to_finish(report: Report, end: EarlyEnd) -> str:
    if end.reason == "server_lost":
        return "Read the engine's log for why it stopped, and start it again. Then {call:run_smoke}."
    warned = _warned(report)
    doubt = f"More replies may show the warnings of {warned} to be faults. " if warned else ""
    if waited := next((finding for finding in report.findings if finding.cause == "timed_out"), None):
        return (doubt or "Change no parser or template for this. ") + waited.fix
    return doubt + "{Call:run_smoke} again for the checks that were not judged; {option:only} picks some of them."


def _warned(report: Report) -> str:
    return listed([check.name for check in report.checks if check.status == "warn"])


def _after_a_pass(report: Report) -> str:
    if warned := _warned(report):
        first = f"Read the warnings of {warned}. To see how often they come, {{call:run_smoke}} with {{option:repeat}}."
    else:
        first = "" if report.client else "Nothing needs changing."
    if report.client:
        then = f"{{Call:render_client_config}} with the client `{report.client}` for its settings."
    else:
        then = "To test a coding client's own requests, {call:run_smoke} with {option:client}."
    return f"{first} {then} {IF_IT_STILL_BREAKS}".lstrip()


def _for_the_findings(report: Report) -> str:
    if not report.findings:
        return "{Call:run_smoke} again with {option:repeat}."
    first = report.findings[0]
    if first.cause == "replicas_differ":
        return "Find the odd replica as the first finding says, and leave the others alone. Then {call:run_smoke}."
    if first.flags and first.confidence == "low":
        # `diagnose_backend` makes no change on so little evidence.
        return "Compare the launch with the first finding's flags, and restart with them only if it lacks them."
    if first.flags:
        return (
            "{Call:diagnose_backend} for a proven change to the launch file, or restart with the first finding's flags."
        )
    if first.confidence != "low":
        return "Apply the first finding's fix, then {call:run_smoke} again."
    if report.stack and report.stack.has_unknown_engine and first.layer == "launch":
        # The cause's own check is one that we cannot make on such a server.
        return "Compare the server's own settings with the first finding's fix, and apply it if they differ."
    return f"Change nothing yet. {first.next_check}"
