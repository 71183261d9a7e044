"""The one function that judges a recording, whatever made it."""

from collections.abc import Sequence

from roofline_mcp.checks.hops import blame_hop
from roofline_mcp.checks.probe_run import judge_probes
from roofline_mcp.checks.traffic import judge_traffic
from roofline_mcp.recording.judgement import Judgement
from roofline_mcp.recording.recording import Recording


def judge(recording: Recording) -> Judgement:
    """The verdict on a recording, and the evidence in it. A stored one is judged as it was when it was made."""
    if not recording.probes:
        return judge_traffic(recording.turns) if recording.turns else Judgement("inconclusive", is_live=False)
    judgement = judge_probes(recording)
    return blame_hop(judgement, judge(recording.direct)) if recording.direct else judgement


def join_judgements(judgements: Sequence[Judgement]) -> Judgement:
    """The evidence of several recordings of one failure. Give the most trusted first: findings quote that one."""
    if len(judgements) == 1:
        return judgements[0]
    observations = [seen for judgement in judgements for seen in judgement.observations]
    circumstances = {name: text for each in reversed(judgements) for name, text in each.circumstances.items()}
    live_verdicts = {judgement.verdict for judgement in judgements if judgement.is_live}
    if "pass" in live_verdicts and "fail" not in live_verdicts:
        circumstances["server_passes"] = "The server passes the requests that we sent it."
    verdict = "fail" if any(seen.is_fault for seen in observations) else judgements[0].verdict
    return Judgement(verdict, observations, circumstances, is_live=bool(live_verdicts))
