"""From a probe's turns to its result: which issues are faults of the stack, and which are only a weak model's."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from roofline_mcp.checks.edges import EDGES, as_proven_elsewhere, asked_and_got
from roofline_mcp.checks.expectations import probe_issues
from roofline_mcp.checks.issues import Blame, Issue, TurnIssue
from roofline_mcp.checks.norms import Norms
from roofline_mcp.checks.pairs import DIFFERS, pair_issue
from roofline_mcp.checks.unanswered import WHY_UNFINISHED, unanswered_turns
from roofline_mcp.checks.values import ENDED_EARLY
from roofline_mcp.checks.written import is_fumbled
from roofline_mcp.observations import Symptom
from roofline_mcp.recording.recording import Recording
from roofline_mcp.recording.turn import Probe, Turn, Way
from roofline_mcp.vocabulary import CheckStatus

# A suspicion is a fault once this many wordings of one probe, or this many probes, all show it.
SYSTEMATIC = 3
# A model that is given a broken prompt may do anything.
_BROKEN_PROMPT = (Symptom.TOOLS_NOT_IN_PROMPT, Symptom.PROMPT_TRUNCATED)
_USELESS_OUTPUT = (Symptom.CALL_AS_TEXT, Symptom.CALL_SWALLOWED, Symptom.GIBBERISH)


@dataclass(frozen=True)
class ProbeResult:
    probe: Probe
    turns: Sequence[Turn]
    faults: Sequence[TurnIssue] = ()
    warnings: Sequence[TurnIssue] = ()
    # Why the probe shows nothing about this server.
    skipped: str | None = None
    # More wordings could turn a suspicion into a fault.
    is_in_doubt: bool = False
    # Why it has not had all its replies.
    unfinished: str | None = None

    @property
    def status(self) -> CheckStatus:
        if self.skipped:
            return "skip"
        return "fail" if self.faults else "warn" if self.warnings else "skip" if self.unfinished else "pass"


def probe_results(recording: Recording, unanswered: Mapping[Turn, str] | None = None) -> list[ProbeResult]:
    """One result for each probe. Behind a proxy, what the model did on the engine tells which slips are its own.

    `unanswered` spares the work of `unanswered_turns` for a caller who has done it.
    """
    unanswered = unanswered_turns(recording) if unanswered is None else unanswered
    turns = [turn for turn in recording.turns if turn.expected and not turn.is_repeat and turn not in unanswered]
    norms = {way: Norms.of(way, turns, recording.stack.context_tokens) for way in {turn.way for turn in turns}}
    on_engine = {result.probe.name: result for result in probe_results(recording.direct)} if recording.direct else {}
    everywhere = (*turns, *(recording.direct.turns if recording.direct else ()))
    fumbled = {turn.sample.prompt for turn in everywhere if is_fumbled(turn)}
    # At first every issue is a warning.
    results = []
    for probe in recording.probes:
        own = [turn for turn in turns if turn.probe.name == probe.name]
        found = _issues_of(probe, own, norms, on_engine.get(probe.name))
        results.append(ProbeResult(probe, own, warnings=[_unless_fumbled(*each, fumbled) for each in found]))
    results = _with_proven_edges(results, on_engine.values())
    everything = [found for result in results for found in result.warnings]
    broken_ways = {turn.way for turn, issue in everything if issue.symptom in _BROKEN_PROMPT}
    open_to_blame = [(turn, issue) for turn, issue in everything if turn.way not in broken_ways]
    widespread = set(_widespread(open_to_blame, {turn.way for turn in turns if turn.has_sound_call}))
    thinks = any(turn.reply.reasoning.strip() for turn in turns)
    results = [_with_faults(result, widespread, broken_ways) for result in results]
    ended = recording.early_end
    unfinished = dict.fromkeys(ended.unfinished_probes, WHY_UNFINISHED[ended.reason]) if ended else {}
    unfinished |= {turn.probe.name: why for turn, why in unanswered.items()}
    results = [replace(result, unfinished=unfinished.get(result.probe.name)) for result in results]
    return _for_the_client([_unless_inapplicable(result, thinks=thinks) for result in results])


def _issues_of(
    probe: Probe, turns: list[Turn], norms: dict[Way, Norms], on_engine: ProbeResult | None
) -> list[TurnIssue]:
    issues = {
        turn: [_beside_the_engine(issue, on_engine) for issue in probe_issues(turn, norms[turn.way])] for turn in turns
    }
    found = [(turn, issue) for turn in turns for issue in issues[turn]]
    if probe.method == "ask" and not probe.is_optional:
        wholes = [(turn, issues[turn]) for turn in turns if not turn.request.streamed]
        streams = [(turn, issues[turn]) for turn in turns if turn.request.streamed]
        found += filter(None, map(pair_issue, wholes, streams))
    return found


def _unless_fumbled(turn: Turn, issue: Issue, fumbled: set[str]) -> TurnIssue:
    """Each parser makes something else of a broken call, so a wording that the model breaks casts no suspicion."""
    is_seen_sound = turn.raw_output and not is_fumbled(turn)
    if issue.blame is Blame.SUSPECT and turn.sample.prompt in fumbled and not is_seen_sound:
        return turn, replace(issue, blame=Blame.LIKELY_MODEL)
    return turn, issue


def _with_proven_edges(results: list[ProbeResult], on_engine: Iterable[ProbeResult]) -> list[ProbeResult]:
    """Where one reply shows a parser stripping a value, the same loss is a fault in those with no raw output too."""
    found = (each for result in (*results, *on_engine) for each in (*result.faults, *result.warnings))
    proven = {asked_and_got(turn) for turn, issue in found if issue.kind == EDGES and issue.blame is Blame.STACK}

    def settled(turn: Turn, issue: Issue) -> TurnIssue:
        if issue.kind == EDGES and not turn.raw_output and asked_and_got(turn) in proven:
            return turn, as_proven_elsewhere(issue)
        return turn, issue

    return [replace(result, warnings=[settled(*each) for each in result.warnings]) for result in results]


def _beside_the_engine(issue: Issue, on_engine: ProbeResult | None) -> Issue:
    if on_engine is None:
        return issue
    if issue.blame is Blame.LIKELY_MODEL and on_engine.status == "pass":
        return replace(issue, blame=Blame.SUSPECT)
    own_slips = {slip.kind for _, slip in on_engine.warnings if slip.blame is Blame.MODEL and slip.kind}
    return replace(issue, blame=Blame.MODEL) if issue.blame is Blame.SUSPECT and issue.kind in own_slips else issue


def _widespread(found: Iterable[TurnIssue], ways_with_calls: set[Way]) -> Iterator[TurnIssue]:
    """The suspicions that several probes share, and useless output where no call works at all."""
    groups: defaultdict[tuple[str, Symptom, str], list[TurnIssue]] = defaultdict(list)
    for turn, issue in found:
        is_useless = issue.symptom in _USELESS_OUTPUT and turn.way not in ways_with_calls
        is_suspect = issue.blame is Blame.SUSPECT and issue.kind != DIFFERS
        if is_suspect or (is_useless and issue.blame is not Blame.NOBODY):
            groups[turn.probe.shape.name, issue.symptom, issue.kind].append((turn, issue))
    for group in groups.values():
        # Several probes of depth `full` ask the same thing, so one slip of the model can show in them all.
        if len({turn.probe.name for turn, _ in group if turn.probe.depth == "quick"}) >= SYSTEMATIC:
            yield from group


def _with_faults(result: ProbeResult, widespread: set[TurnIssue], broken_ways: set[Way]) -> ProbeResult:
    found = result.warnings
    suspects = [(turn, issue) for turn, issue in found if issue.blame is Blame.SUSPECT and turn.way not in broken_ways]
    faults = [(turn, issue) for turn, issue in found if issue.blame is Blame.STACK or (turn, issue) in widespread]
    if not faults:
        faults = [(turn, issue) for turn, issue in suspects if _is_systematic(result, streamed=turn.request.streamed)]
    # What is proven of one reply holds for its twin, which may have no raw output to prove it with.
    proven = {issue.kind or issue.symptom for _, issue in faults} - {DIFFERS}
    twins = [(turn, issue) for turn, issue in suspects if (issue.kind or issue.symptom) in proven]
    faults += [twin for twin in twins if twin not in faults]
    warnings = [(turn, issue) for turn, issue in found if (turn, issue) not in faults and issue.kind != DIFFERS]
    return replace(result, faults=faults, warnings=warnings, is_in_doubt=bool(suspects) and not faults)


def _is_systematic(result: ProbeResult, *, streamed: bool) -> bool:
    """Whether every wording shows it. One wording may say nothing either way, as when the model made no call."""
    turns = {turn for turn in result.turns if turn.request.streamed == streamed}
    unclear = {
        turn
        for turn, issue in result.warnings
        if issue.kind == ENDED_EARLY or (issue.symptom is Symptom.NO_CALL and not turn.reply.calls)
    }
    suspected = {turn for turn, issue in result.warnings if issue.blame is Blame.SUSPECT and issue.kind != ENDED_EARLY}
    asked, shown = ({turn.sample.prompt for turn in group} for group in (turns, turns & suspected))
    return turns <= suspected | unclear and len(asked) >= SYSTEMATIC and len(shown) >= SYSTEMATIC - 1


def _unless_inapplicable(result: ProbeResult, *, thinks: bool) -> ProbeResult:
    probe = result.probe
    if probe.is_about_thinking and not (thinks or result.faults or result.unfinished):
        return ProbeResult(probe, result.turns, skipped="The model shows no thinking.")
    is_other_api = probe.shape.api != "chat" and not probe.shape.client
    if is_other_api and result.faults and all(issue.symptom is Symptom.ROUTE_MISSING for _, issue in result.faults):
        return ProbeResult(probe, result.turns, skipped="The server does not serve this API.")
    return result


def _for_the_client(results: list[ProbeResult]) -> list[ProbeResult]:
    """With a client named, a fault that its own requests never meet is only a warning."""
    own = [result for result in results if result.probe.shape.client]
    if not own or any(result.faults or result.unfinished for result in own):
        return results
    shape = own[0].probe.shape

    def is_met(turn: Turn, issue: Issue) -> bool:
        is_on_its_way = turn.probe.shape.api == shape.api and turn.request.streamed
        # The client's own probes repeat the quick ones that offer tools.
        is_repeated = turn.probe.depth == "quick" and turn.probe.tools
        return is_on_its_way and not is_repeated and issue.kind not in shape.tolerates

    return [
        result
        if any(is_met(*fault) for fault in result.faults)
        else replace(result, faults=(), warnings=[*result.faults, *result.warnings])
        for result in results
    ]
