"""A stored recording, redacted, beside what was made of it at the time, and its summary for a small model."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime

from pydantic import BaseModel, ValidationError

from roofline_mcp.engines.server import ServerFacts
from roofline_mcp.errors import StoreError
from roofline_mcp.json_values import map_strings
from roofline_mcp.observations import Facts, Observation
from roofline_mcp.recording.changes import Baseline, Change
from roofline_mcp.recording.judgement import Check, FailureRate, Finding, Judgement
from roofline_mcp.recording.recording import EarlyEnd, Recording, Speed, Stack
from roofline_mcp.recording.stored_turn import StoredTurn, store_turns
from roofline_mcp.recording.turn import Depth, Probe
from roofline_mcp.state import Store, new_id
from roofline_mcp.text import encodable, redact_json, shorten
from roofline_mcp.vocabulary import CheckStatus, Verdict

FORMAT_VERSION = 1
_KIND = "report"
_KEPT_FOR_S = 30 * 24 * 3600
_KEPT_BYTES = 100_000_000
# Of one text in a turn, and of that text in all the turns of a run.
_LONGEST_TEXT, _ALL_TEXTS = 64_000, 8_000_000
_BYTES_FOR_CHECKS = 3800
_BYTES_AROUND_A_DETAIL = 45
_LONGEST_DETAILS = (400, 200, 100, 50, 0)


class Report(BaseModel, defer_build=True):
    """The stored form. Later releases must open it: add fields with defaults, and change none."""

    id: str
    created: str
    url: str
    direct_url: str | None = None
    depth: str
    client: str | None = None
    verdict: Verdict
    summary: str
    # What the engine said of itself, less its template.
    facts: ServerFacts
    proxy: str | None = None
    checks: list[Check]
    failure_rate: FailureRate | None = None
    findings: list[Finding]
    # What the findings were made from.
    observations: list[Observation]
    circumstances: Facts
    exchanges: list[StoredTurn]
    # With the exchanges, these make the recording. The first release stored no stack.
    stack: Stack | None = None
    direct_stack: Stack | None = None
    probes: list[Probe] = []
    rounds: int = 1
    speed: Speed | None = None
    early_end: EarlyEnd | None = None
    differing_facts: list[str] = []
    # Why some checks have no result.
    unfinished: EarlyEnd | None = None
    no_thinking: bool = False
    strict: bool = False
    # With their values, where the engine's process was seen.
    launch_flags: dict[str, str] | None = None
    baseline: Baseline | None = None
    changes: list[Change] = []
    # Only a session's, whose `depth` is `session`: the engine's parser flags, and what it holds of the user's text.
    parser_flags: list[str] = []
    your_text: list[str] = []

    @property
    def statuses(self) -> dict[str, CheckStatus]:
        return {check.name: check.status for check in self.checks}

    @property
    def failing_checks(self) -> list[str]:
        """Those that fail the run. Beside a baseline, only a regression does."""
        if self.verdict not in ("pass", "fail"):
            return []
        if self.baseline:
            return [change.name for change in self.changes if change.is_regression]
        failing = ("fail", "warn") if self.strict else ("fail",)
        return [check.name for check in self.checks if check.status in failing]

    def exit_code(self) -> int:
        """1 for a check that fails the run, else 2 if the run leaves the question open."""
        if self.failing_checks:
            return 1
        is_open = self.unfinished or (self.baseline and not self.baseline.compared)
        return 2 if is_open or self.verdict not in ("pass", "fail") else 0

    def without_user_text(self) -> "Report":
        """A session's report with only its short quotations. A smoke test's holds nothing of the user's."""
        if self.depth != "session":
            return self
        observations = [replace(seen, text="") for seen in self.observations]
        return self.model_copy(update={"exchanges": [], "observations": observations, "your_text": []})

    def recording(self) -> Recording | None:
        """The recording that it was made from. None for a report that has too little to be judged again."""
        if self.stack is None:
            return None
        probes = {probe.name: probe for probe in self.probes}

        def hop(stack: Stack, *, is_direct: bool) -> Recording:
            turns = [stored.turn(probes) for stored in self.exchanges if stored.is_direct == is_direct]
            return Recording(stack, turns, self.probes, self.rounds)

        direct = hop(self.direct_stack, is_direct=True) if self.direct_stack else None
        front = hop(self.stack, is_direct=False)
        return replace(
            front, direct=direct, speed=self.speed, early_end=self.early_end, differing_facts=self.differing_facts
        )


def make_report(recording: Recording, judgement: Judgement, findings: list[Finding], depth: Depth) -> Report:
    """The report of a smoke test, with no secret in it and no text that UTF-8 cannot carry."""
    stack, direct = recording.stack, recording.direct
    report = Report(
        id=new_id(_KIND),
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        url=stack.url or "",
        direct_url=direct.stack.url if direct else None,
        depth=depth,
        client=stack.client,
        verdict=judgement.verdict,
        summary=summarize(judgement, stack, findings[0].cause if findings else None),
        facts=recording.engine_stack.fit_to_store().facts or ServerFacts(),
        proxy=stack.proxy,
        checks=list(judgement.checks),
        failure_rate=judgement.failure_rate,
        findings=findings,
        observations=list(judgement.observations),
        circumstances=judgement.circumstances,
        exchanges=[],
        stack=stack.fit_to_store(),
        direct_stack=direct.stack.fit_to_store() if direct else None,
        probes=list(recording.probes),
        rounds=recording.rounds,
        speed=recording.speed,
        early_end=recording.early_end,
        differing_facts=list(recording.differing_facts),
        unfinished=judgement.unfinished,
    )
    stored = redact_json(report.model_dump())
    longest = min(_LONGEST_TEXT, _ALL_TEXTS // max(len(recording.turns), 1))
    for hop in filter(None, (recording, direct)):
        stored["exchanges"] += store_turns(hop, judgement, longest, is_direct=hop is direct)
    return Report.model_validate(map_strings(stored, encodable))


def save_report(store: Store, report: Report) -> None:
    """Store the report, and prune the old ones.

    Raises:
        StoreError: the state folder cannot be written.
    """
    store.save(_KIND, report.id, report.model_dump(mode="json"), FORMAT_VERSION)
    store.prune(_KIND, max_age_s=_KEPT_FOR_S, max_bytes=_KEPT_BYTES)


def load_report(store: Store, report_id: str) -> Report:
    """A report of this release or an earlier one.

    Raises:
        BadInput: there is no such report.
        StoreError: it is damaged, or a later release wrote it.
    """
    try:
        return Report.model_validate(store.load(_KIND, report_id, FORMAT_VERSION))
    except ValidationError:
        raise StoreError(f"{store.path(_KIND, report_id.strip())} is damaged.", "Make a new report.") from None


def summarize(judgement: Judgement, stack: Stack, cause: str | None) -> str:
    counts = Counter(check.status for check in judgement.checks)
    judged, end = len(judgement.checks) - counts["skip"], judgement.unfinished
    subject = f"Tool calling at {stack.url}" + (f" for {stack.client}" if stack.client else "")
    if judgement.verdict == "fail":
        sentence = f"{subject} fails {counts['fail']} of {judged} checks; the likeliest cause is {cause or 'unknown'}."
        sentence += f" Not every check could be judged. {end.detail}" if end else ""
    elif end:
        why = ": the server is too slow for the time allowed" if end.reason == "too_slow" else ""
        sentence = f"{subject} could not be judged{why}. {end.detail}"
        tally = ", ".join(f"{counts[status]} {status}" for status in ("pass", "warn", "fail") if counts[status])
        sentence += f" It got to {judged} of {len(judgement.checks)} checks: {tally}." if judged else ""
    elif judgement.verdict == "pass":
        warned = f", {counts['warn']} of them with a warning" if counts["warn"] else ""
        sentence = f"{subject} works: all {judged} checks hold{warned}."
    else:
        sentence = f"{subject} could not be judged: the model made no usable call, and nothing shows a fault."
    return f"{sentence} {judgement.failure_rate} failed." if judgement.failure_rate else sentence


def brief_checks(checks: Sequence[Check], room: int = _BYTES_FOR_CHECKS) -> list[Check]:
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
        if size <= room:
            break
    return brief
