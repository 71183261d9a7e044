"""A stored recording, redacted, beside what was made of it at the time."""

from dataclasses import replace
from datetime import UTC, datetime

from pydantic import BaseModel, ValidationError

from roofline_mcp.engines.server import ServerFacts
from roofline_mcp.errors import StoreError
from roofline_mcp.observations import Facts, Observation
from roofline_mcp.recording.judgement import Check, FailureRate, Finding, Judgement
from roofline_mcp.recording.recording import Recording, Stack
from roofline_mcp.recording.stored_turn import StoredTurn, store_turns
from roofline_mcp.recording.summary import summarize
from roofline_mcp.recording.turn import Depth, Probe
from roofline_mcp.redaction import map_strings, redact_json
from roofline_mcp.state import Store, new_id
from roofline_mcp.text import encodable
from roofline_mcp.vocabulary import Verdict

FORMAT_VERSION = 1
_KIND = "report"
_KEPT_FOR_S = 30 * 24 * 3600
_KEPT_BYTES = 100_000_000
# Of one text in a turn, and of that text in all the turns of a run.
_LONGEST_TEXT, _ALL_TEXTS = 64_000, 8_000_000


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

    def recording(self) -> Recording | None:
        """None for a report that has too little to be judged again."""
        if self.stack is None:
            return None
        probes = {probe.name: probe for probe in self.probes}

        def hop(stack: Stack, *, is_direct: bool) -> Recording:
            turns = [stored.turn(probes) for stored in self.exchanges if stored.is_direct == is_direct]
            return Recording(stack, turns, self.probes, self.rounds)

        direct = hop(self.direct_stack, is_direct=True) if self.direct_stack else None
        return replace(hop(self.stack, is_direct=False), direct=direct)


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
    )
    stored = redact_json(report.model_dump())
    longest = min(_LONGEST_TEXT, _ALL_TEXTS // len(recording.turns))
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
