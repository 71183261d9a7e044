"""The facts that rules ask about, from what was seen, what was said, and the stack that it happened in."""

from collections.abc import Sequence
from dataclasses import dataclass

from roofline_mcp.catalog.rules import check_declared, explained_by, group
from roofline_mcp.catalog.signatures import Sighting, find_signatures
from roofline_mcp.diagnosis.described.account import read_account
from roofline_mcp.diagnosis.parser_facts import parser_facts
from roofline_mcp.diagnosis.parsers import ParserEvidence, parser_evidence
from roofline_mcp.diagnosis.stack_facts import stack_facts
from roofline_mcp.observations import Facts, Observation, Symptom
from roofline_mcp.recording.judgement import Judgement
from roofline_mcp.recording.recording import Account, Stack

_ERRORS = (Symptom.SERVER_ERROR, Symptom.HISTORY_REFUSED, Symptom.FEATURE_REFUSED, Symptom.CONTEXT_EXCEEDED)


@dataclass(frozen=True)
class Evidence:
    facts: Facts
    # The known messages, one sighting of each.
    sightings: list[Sighting]
    parsers: ParserEvidence


def gather_evidence(stack: Stack, judgement: Judgement, account: Account | None) -> Evidence:
    described, circumstances = read_account(account, stack, judgement.circumstances) if account else ([], {})
    observations = [*judgement.observations, *described]
    errors = dict.fromkeys(seen.text for seen in observations if seen.symptom in _ERRORS)
    found = [*find_signatures(account.whole if account else ""), *find_signatures("\n".join(errors))]
    sightings = list({sighting.signature.says: sighting for sighting in reversed(found)}.values())
    parsers = parser_evidence(stack, observations, is_retold=account is not None)
    facts = circumstances | judgement.circumstances | stack_facts(stack) | parser_facts(parsers, stack)
    facts |= _observed_facts(observations)
    if any(seen.proxied for seen in observations if seen.is_fault):
        facts.setdefault("proxy", "The requests went through a proxy.")
    if "proxy" in facts and "direct_works" in facts:
        facts.setdefault("only_proxied", facts["direct_works"])
    for sighting in sightings:
        facts |= {name: facts.get(name, "") for name in sighting.signature.shows}
    rules = [sighting.signature.rule for sighting in sightings]
    if any(rule.weights and rule.grounds(facts) is not None for rule in rules):
        facts["signature"] = ""
    elif "complaint" in facts and "live" not in facts and facts.keys().isdisjoint(group("named_fault")):
        facts["unnamed_fault"] = ""
    check_declared(facts, "The code")
    explained = set() if "live" in facts else explained_by(facts)
    return Evidence({name: sentence for name, sentence in facts.items() if name not in explained}, sightings, parsers)


def _observed_facts(observations: Sequence[Observation]) -> Facts:
    """Each symptom with the first sentence that shows it, and how the faults were met."""
    facts: Facts = {seen.symptom: seen.detail for seen in reversed(observations)}
    faults = [seen for seen in observations if seen.is_fault]
    for seen in faults:
        facts |= {f"{name}:{value}": "" for name, value in (("api", seen.api), ("status", seen.status)) if value}
    # A server that shows us only its health leaves a paste to be weighed as a paste.
    if any(seen.is_live for seen in faults):
        facts |= {"live": "", "first_hand": ""}
        if any(seen.symptom is Symptom.CALL_PARSED and not seen.proxied for seen in observations):
            facts["some_calls_parse"] = "Other calls came back parsed."
    return facts
