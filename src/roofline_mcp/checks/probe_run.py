"""What a run of probes comes to: its verdict, a line for each check, and the evidence for a diagnosis."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from roofline_mcp.checks.issues import Blame, Issue, TurnIssue, observe
from roofline_mcp.checks.prompts import reaches_prompt
from roofline_mcp.checks.replicas import OddReplica, odd_replica
from roofline_mcp.checks.reply import signs_of_health
from roofline_mcp.checks.results import ProbeResult, probe_results
from roofline_mcp.checks.unanswered import evidence_of, unanswered_turns, why_unfinished
from roofline_mcp.checks.written import written_in
from roofline_mcp.observations import Facts, Observation, Symptom
from roofline_mcp.recording.judgement import REPLICAS_CHECK, Check, FailureRate, Judgement
from roofline_mcp.recording.recording import EarlyEnd, Recording
from roofline_mcp.vocabulary import Verdict

# These happen before the model runs, so no stream parser is to blame even if only streams show them.
_OF_THE_REQUEST = (Symptom.TOOLS_NOT_IN_PROMPT, Symptom.RESULT_NOT_IN_PROMPT, Symptom.PROMPT_TRUNCATED)


def judge_probes(recording: Recording) -> Judgement:
    unanswered = unanswered_turns(recording)
    judgement = _of_the_replies(probe_results(recording, unanswered), has_rates=recording.rounds > 1)
    if odd := odd_replica(recording):
        judgement = _with_odd_replica(judgement, odd)
    if unfinished := why_unfinished(recording, unanswered):
        remarks = {turn: [why] for turn, why in unanswered.items()} | dict(judgement.remarks)
        return _as_unfinished(replace(judgement, remarks=remarks), unfinished, recording)
    return judgement


def _with_odd_replica(judgement: Judgement, odd: OddReplica) -> Judgement:
    """The other faults are no evidence then: each would blame a launch that most of the replicas do not have."""
    marks = " ".join(odd.marks) or "Nothing in the replies tells the servers apart."
    return replace(
        judgement,
        verdict="fail",
        observations=[Observation(Symptom.REPLIES_DIFFER, odd.share, probe=REPLICAS_CHECK)],
        circumstances={"replica_marked": marks} if odd.marks else {},
        checks=[*judgement.checks, Check(name=REPLICAS_CHECK, status="fail", detail=f"{odd.share} {marks}")],
        remarks={odd.turns[0]: [odd.share], **judgement.remarks},
        failed=judgement.failed | {odd.turns[0]},
    )


def _as_unfinished(judgement: Judgement, unfinished: EarlyEnd, recording: Recording) -> Judgement:
    """A fault that was shown stands. Short of one, the replies that never came could have shown anything."""
    judgement = replace(judgement, unfinished=unfinished)
    is_lost, has_failed = unfinished.reason == "server_lost", judgement.verdict == "fail"
    if has_failed and not is_lost:
        return judgement
    seen, circumstances = evidence_of(unfinished, recording.speed)
    return replace(
        judgement,
        verdict="unreachable" if is_lost else "inconclusive",
        observations=[*seen, *(each for each in judgement.observations if has_failed or not each.is_fault)],
        circumstances=judgement.circumstances | circumstances,
    )


def _of_the_replies(results: Sequence[ProbeResult], *, has_rates: bool) -> Judgement:
    faults = [fault for result in results for fault in result.faults]
    warnings = [warning for result in results for warning in result.warnings]
    verdict = "fail" if faults else _verdict_without_faults(results)
    suspects = [(turn, issue) for turn, issue in warnings if issue.blame is not Blame.NOBODY]
    blamed = suspects if verdict == "inconclusive" else faults
    remarks = defaultdict(list)
    for turn, issue in (*faults, *warnings):
        remarks[turn].append(issue.detail)
    return Judgement(
        verdict,
        observations=_distinct([observe(*found) for found in (*blamed, *_signs_of_health(results))]),
        circumstances={issue.shows: issue.detail for _, issue in reversed(faults) if issue.shows} | _modes(results),
        checks=[_check(result, with_rate=has_rates) for result in results],
        failure_rate=_failure_rate(results) if has_rates else None,
        remarks=dict(remarks),
        failed=frozenset(turn for turn, _ in faults),
    )


def _failure_rate(results: Sequence[ProbeResult]) -> FailureRate | None:
    """The share of replies with a fault, a passing error, or mechanical-looking damage too rare to be a fault."""
    tried = sum(len(result.turns) for result in results if not result.skipped)
    faulty = {turn for result in results for turn, _ in result.faults}
    warnings = (warning for result in results for warning in result.warnings)
    suspect = {
        turn for turn, issue in warnings if issue.blame is Blame.SUSPECT or issue.symptom is Symptom.SERVER_ERROR
    }
    return FailureRate.of(len(faulty | suspect), tried) if tried else None


def _verdict_without_faults(results: Sequence[ProbeResult]) -> Verdict:
    free = [turn for result in results for turn in result.turns if turn.request.tool_choice == "auto"]
    counted = [turn for turn in free if turn.probe.shape.client] or free
    if any(turn.has_sound_call for turn in counted):
        return "pass"
    # The checks that were chosen may leave the model no call to make by itself.
    is_call_due = any(turn.sample.calls and turn.probe.method != "cut" for turn in counted)
    return "inconclusive" if is_call_due or all(result.skipped for result in results) else "pass"


def _check(result: ProbeResult, *, with_rate: bool) -> Check:
    found = result.faults or result.warnings
    if not found:
        return Check(name=result.probe.name, status=result.status, detail=_without_issues(result))
    first_of_its_kind: dict[str, str] = {}
    for _, issue in found:
        first_of_its_kind.setdefault(issue.kind or issue.symptom, issue.detail)
    sentences = list(first_of_its_kind.values())[:2]
    modes = {turn.request.streamed for turn, _ in found}
    if modes < {turn.request.streamed for turn in result.turns}:
        sentences.insert(0, "Streamed only." if True in modes else "Whole only.")
    if with_rate and (rate := _failure_rate([result])) and rate.failed:
        sentences.insert(0, f"{rate} failed.")
    return Check(name=result.probe.name, status=result.status, detail=" ".join(sentences))


def _without_issues(result: ProbeResult) -> str:
    if result.unfinished and result.turns:
        came = "One reply was" if len(result.turns) == 1 else f"{len(result.turns)} replies were"
        return f"{came} right, and the rest could not be judged. {result.unfinished}"
    return result.unfinished or result.skipped or result.probe.passed


def _signs_of_health(results: Sequence[ProbeResult]) -> Iterator[TurnIssue]:
    for result in results:
        for turn in result.turns:
            faults = [issue for seen_in, issue in result.faults if seen_in is turn]
            # A forced call is held to the parser's format, so it parses even when the parser is wrong.
            if turn.request.tool_choice == "auto":
                yield from ((turn, sign) for sign in signs_of_health(turn, faults))
            shows_a_call = turn.reply.calls or any(issue.symptom is Symptom.CALL_AS_TEXT for issue in faults)
            raw = written_in(turn)
            if shows_a_call or (raw and raw.has_call) or reaches_prompt(turn, "tools"):
                yield turn, Issue(Symptom.TOOLS_IN_PROMPT, Blame.NOBODY, "The tools reach the model.")


def _modes(results: Sequence[ProbeResult]) -> Facts:
    """Whether the faults spare whole replies, spare streams, or spare neither."""
    failed = [result for result in results if result.faults and len(result.probe.modes) > 1]
    faults = [(turn, issue) for result in failed for turn, issue in result.faults]
    kinds = {(turn.request.streamed, issue.symptom) for turn, issue in faults if issue.symptom not in _OF_THE_REQUEST}
    modes = {streamed for streamed, _ in kinds}
    twins = ((turn, issue) for result in failed for turn, issue in result.warnings if issue.blame is not Blame.MODEL)
    if len(modes) > 1 or any((not turn.request.streamed, issue.symptom) in kinds for turn, issue in twins):
        return {"also_whole": "Whole and streamed replies both fail."}
    if modes == {True}:
        return {"only_streamed": "The same requests are answered correctly when they are not streamed."}
    return {"only_whole": "The same requests are answered correctly when they are streamed."} if modes else {}


def _distinct(observations: list[Observation]) -> list[Observation]:
    """One of each kind from each probe, and one sign of health for each way."""
    first: dict[Observation, Observation] = {}
    for seen in observations:
        first.setdefault(replace(seen, detail="", text="", probe=seen.probe if seen.is_fault else None), seen)
    return list(first.values())
