"""Judging a recording, whatever made it, and telling which hop is at fault where it went through a proxy."""

from collections.abc import Sequence
from dataclasses import replace

from roofline_mcp.checks.probe_run import judge_probes
from roofline_mcp.checks.traffic import judge_traffic
from roofline_mcp.observations import Observation, Symptom
from roofline_mcp.recording.compare import compare
from roofline_mcp.recording.judgement import REPLICAS_CHECK, Check, Judgement
from roofline_mcp.recording.recording import Recording
from roofline_mcp.vocabulary import CheckStatus

_HOP_CHECK = "hop"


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


def blame_hop(proxied: Judgement, direct: Judgement) -> Judgement:
    """The verdict is the proxy's, since that is what clients talk to. The evidence is that of the guilty hop."""
    changes = compare(direct.statuses, proxied.statuses)
    on_engine, on_proxy = ({check.name: check.detail for check in hop.checks} for hop in (direct, proxied))
    failed = [name for name, status in proxied.statuses.items() if status == "fail"]
    added = [name for name in failed if name in (*changes.broken, *changes.worsened)]
    both = replace(proxied, remarks={**proxied.remarks, **direct.remarks}, failed=proxied.failed | direct.failed)
    if REPLICAS_CHECK in proxied.statuses and REPLICAS_CHECK not in direct.statuses:
        return _with_check(both, "skip", "The proxy has more servers behind it than the one that was named.")
    if proxied.unfinished and proxied.verdict != "fail":
        return _with_check(both, "skip", "The run through the proxy did not finish.")
    if changes.still_failing:
        detail = f"The engine is at fault: `{changes.still_failing[0]}` fails without the proxy too."
        detail += f" The proxy also breaks `{added[0]}`." if added else ""
        circumstances = direct.circumstances | {"direct_fails": detail}
        evidence = replace(both, observations=_marked(direct, proxied=False), circumstances=circumstances)
        return _with_check(evidence, "fail", detail)
    if failed:
        first = (added or failed)[0]
        detail = f"The proxy is at fault. The first difference is in `{first}`: {on_proxy[first]}"
        health = [seen for seen in _marked(direct, proxied=False) if not seen.is_fault]
        difference = Observation(Symptom.PROXY_DIFFERS, detail, proxied=True, probe=_HOP_CHECK)
        only_proxied = {"only_proxied": f"`{first}` fails only through the proxy: {on_proxy[first]}"}
        observations = [difference, *_marked(proxied, proxied=True), *health]
        evidence = replace(both, observations=observations, circumstances=proxied.circumstances | only_proxied)
        return _with_check(evidence, "fail", detail)
    if changes.no_longer_failing:
        hidden = changes.no_longer_failing[0]
        return _with_check(both, "warn", f"The proxy hides a fault of the engine in `{hidden}`: {on_engine[hidden]}")
    if changes.newly_warning:
        worse = changes.newly_warning[0]
        return _with_check(both, "warn", f"`{worse}` has a warning only through the proxy: {on_proxy[worse]}")
    return _with_check(both, "pass", "The proxy adds no fault to the engine's replies.")


def _marked(judgement: Judgement, *, proxied: bool) -> list[Observation]:
    return [replace(seen, proxied=proxied) for seen in judgement.observations]


def _with_check(judgement: Judgement, status: CheckStatus, detail: str) -> Judgement:
    return replace(judgement, checks=[*judgement.checks, Check(name=_HOP_CHECK, status=status, detail=detail)])
