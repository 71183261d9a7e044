"""Whether a restart has made a backend worse."""

from roofline_mcp.recording.compare import compare
from roofline_mcp.restart.records import Health
from roofline_mcp.text import listed


def why_worse(now: Health, baseline: Health) -> str | None:
    """A fix may uncover a fault that the old one hid, so it is worse only if it breaks as much as it mends."""
    if baseline.verdict == "unreachable":
        return None
    if now.verdict == "unreachable":
        return "it does not serve the smoke test"
    changes = compare(baseline.checks, now.checks)
    if changes.broken and len(changes.broken) >= len(changes.mended):
        return f"these checks passed before and fail now: {listed(changes.broken)}"
    if changes.worsened and len(changes.broken + changes.worsened) >= len(changes.mended):
        return f"these checks did not fail before, and do now: {listed(changes.broken + changes.worsened)}"
    if now.verdict == "fail" and baseline.verdict != "fail":
        return f"these checks fail now, where none did: {failing_checks(now)}"
    if now.verdict == "inconclusive" and baseline.verdict == "pass":
        return "the smoke test passed before, and is inconclusive now"
    return None


def is_better(now: Health, baseline: Health) -> bool:
    changes = compare(baseline.checks, now.checks)
    return baseline.verdict == "unreachable" or len(changes.mended) > len(changes.broken + changes.worsened)


def unproved_for(client: str | None, health: Health) -> str | None:
    """Why the smoke test does not show that the client's requests work. Its checks are named `CLIENT/CHECK`."""
    own = {name: status for name, status in health.checks.items() if name.startswith(f"{client}/")}
    failing = [name for name, status in own.items() if status == "fail"]
    if failing:
        return f"the requests of {client} still fail: {listed(failing)}"
    return f"no request of {client} could be judged" if set(own.values()) == {"skip"} else None


def failing_checks(health: Health) -> str:
    return listed([name for name, status in health.checks.items() if status == "fail"])
