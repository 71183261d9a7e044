"""Findings for a paste or for observations, as `explain_failure` makes them, with no event loop."""

from roofline_mcp.checks.judge import join_judgements, judge
from roofline_mcp.diagnosis.diagnose import diagnose
from roofline_mcp.diagnosis.facts import gather_evidence
from roofline_mcp.doors import Door
from roofline_mcp.fix.findings import findings_of
from roofline_mcp.observations import Symptom
from roofline_mcp.recording.judgement import Judgement
from roofline_mcp.recording.recording import Stack
from roofline_mcp.sources.paste.hints import Hints
from roofline_mcp.sources.paste.read import read_paste


def findings_for(observations, stack=None, circumstances=None):
    judgement = Judgement("fail", observations, circumstances or {})
    return findings_of(diagnose(stack or Stack(), judgement), Door())


def explain(evidence, *seen, **hints):
    """`seen` are observations from elsewhere."""
    pasted, _ = read_paste(evidence, Hints(**hints))
    judgement = join_judgements([Judgement("fail", seen, is_live=bool(seen)), judge(pasted)])
    return findings_of(diagnose(pasted.stack, judgement, pasted.account), Door())


def evidence_in(evidence, **hints):
    pasted, _ = read_paste(evidence, Hints(**hints))
    return gather_evidence(pasted.stack, judge(pasted), pasted.account)


def symptoms(evidence):
    return {symptom.value for symptom in Symptom if symptom in evidence_in(evidence).facts}
