"""The known bug that a diagnosis shows, so that a fix can name the release to go to and the upstream report."""

import re

from roofline_mcp.catalog.bugs import Bug, bugs
from roofline_mcp.catalog.versions import is_before
from roofline_mcp.diagnosis.diagnose import Diagnosis
from roofline_mcp.recording.recording import Stack
from roofline_mcp.text import bare_name
from roofline_mcp.vocabulary import KINDS

_LONGEST_MODEL_NAME = 200


def known_bug(cause: str, diagnosis: Diagnosis) -> Bug | None:
    """The bug that best explains this cause in this stack. Never one that the release in use is known to lack."""
    fitting = [bug for bug in bugs() if cause in bug.causes and _fits(bug, diagnosis)]
    # A message says more than symptoms do, and a release that mends it is better than a way around it.
    fitting = [bug for bug in fitting if bug.says] or fitting
    fitting = [bug for bug in fitting if bug.fixed_in] or fitting
    # Of several, the last to be mended: its release mends the others too.
    return next((bug for bug in fitting if not any(_is_mended_before(bug, other) for other in fitting)), None)


def release_in_use(bug: Bug, stack: Stack) -> str | None:
    """The release of the bug's program, as it was typed. Untrusted."""
    return {"engine": stack.engine_version, "client": stack.client_version, "proxy": stack.proxy_version}[bug.layer]


def _fits(bug: Bug, diagnosis: Diagnosis) -> bool:
    return (
        _is_in_stack(bug, diagnosis.stack)
        and _may_be_in_release(bug, diagnosis)
        and (not bug.says or any(seen.signature.says == bug.says for seen in diagnosis.sightings))
        and bug.rule.grounds(diagnosis.facts) is not None
        and _fits_model(bug, diagnosis)
    )


def _is_in_stack(bug: Bug, stack: Stack) -> bool:
    # An engine's known bugs are nearly all in the code that a front end takes the place of.
    names = {"engine": (stack.front,), "client": (stack.client, stack.other_client), "proxy": (stack.proxy,)}
    return any(bare_name(name) in (bare_name(bug.program), bare_name(bug.title)) for name in names[bug.layer] if name)


def _may_be_in_release(bug: Bug, diagnosis: Diagnosis) -> bool:
    regression = diagnosis.regression
    worked_in = regression.worked_in if regression and regression.of == bug.layer else None
    # A release that worked did not have this fault. Without `since`, only the bug's own message outweighs that.
    if bug.standing_of(worked_in) == "affected" and (bug.since or bug.needs_release):
        return False
    standing = bug.standing_of(release_in_use(bug, diagnosis.stack))
    return standing == "affected" or (standing == "unknown" and not bug.needs_release)


def _fits_model(bug: Bug, diagnosis: Diagnosis) -> bool:
    if not (bug.model or bug.parsers):
        return True
    parsers = {diagnosis.parsers.in_use(kind).name for kind in KINDS}
    # Where the tool parser is known, the model's name says nothing of which code ran.
    if bug.parsers and (diagnosis.parsers.tool.name or not parsers.isdisjoint(bug.parsers)):
        return not parsers.isdisjoint(bug.parsers)
    stack = diagnosis.stack
    names = (stack.model, stack.command and stack.command.model)
    return bool(bug.model) and any(re.search(bug.model, name[-_LONGEST_MODEL_NAME:].lower()) for name in names if name)


def _is_mended_before(bug: Bug, other: Bug) -> bool:
    return bug.program == other.program and bool(other.fixed_in and is_before(bug.fixed_in, other.fixed_in))
