"""The facts that rules ask about, from what was seen, what was said, and the stack that it happened in."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from roofline_mcp.catalog import programs
from roofline_mcp.catalog.engines import known_engine, title_of
from roofline_mcp.catalog.families import family
from roofline_mcp.catalog.rules import check_declared, explained_by, group
from roofline_mcp.catalog.signatures import Sighting, find_signatures
from roofline_mcp.diagnosis.described.account import read_account
from roofline_mcp.diagnosis.described.prose import without_routine
from roofline_mcp.diagnosis.described.regression import Regression, read_regression, with_regression
from roofline_mcp.diagnosis.parser_facts import parser_facts
from roofline_mcp.diagnosis.parsers import ParserEvidence, parser_evidence
from roofline_mcp.diagnosis.release_facts import release_facts, thinking_switch_facts
from roofline_mcp.engines.arguments import EngineCommand, find_option
from roofline_mcp.observations import Facts, Observation, Symptom
from roofline_mcp.recording.judgement import Judgement
from roofline_mcp.recording.recording import Account, Stack
from roofline_mcp.text import excerpt

_ERRORS = (
    Symptom.SERVER_ERROR,
    Symptom.HISTORY_REFUSED,
    Symptom.FEATURE_REFUSED,
    Symptom.CONTEXT_EXCEEDED,
    Symptom.CLIENT_ERROR,
)
_VERY_LOW_PRECISION = re.compile(
    r"(?<![a-z0-9])(?:i?q[123](?:_\w{1,8})?|tq[12]_0|int[23]|w[23]a\d+|[123](?:\.\d+)?[-_]?(?:bit|bpw))(?![a-z0-9])"
)
_LOW_PRECISION = re.compile(
    r"(?<![a-z0-9])(?:i?q4(?:_\w{1,8})?|int4|nv-?fp4|fp4|w4a\d+|awq|gptq|autoround|4[-_]?bit|reap)(?![a-z0-9])"
)
_LOW_PRECISION_CACHE = re.compile(r"q[1-5]|turbo|int[2-4]|fp4|[2-4]bit")
_PARSER_FLAG = re.compile("--(?:enable.auto.tool.choice|enable.reasoning|(?:tool|tool.call|reasoning).parser|jinja)")
_BUILT_IN_TEMPLATE = re.compile(r"(?!.*(?:jinja2?|\.j2|\.json)$)[\w.-]{1,40}")
_PENALTIES = ("--dry-multiplier", "--frequency-penalty")
_VISION = re.compile(r"(?<![a-z])(?:vl|vision|omni)(?![a-z])")
_PARAMETERS = re.compile(r"(?<![a-z0-9.])e?(\d{1,4}(?:\.\d{1,2})?)([bm])(?![a-z0-9])")
_UNITS = {"m": 1e6, "b": 1e9}
# A smaller number in a name, such as `1M`, is a context length.
_SMALLEST_MODEL, _LARGEST_SMALL_MODEL = 50e6, 4e9
# The first request of a coding agent takes 8,000 to 14,000 tokens.
_SMALL_CONTEXT, _LARGE_CONTEXT = 8192, 65_536


@dataclass(frozen=True)
class Evidence:
    facts: Facts
    # The known messages, one sighting of each.
    sightings: list[Sighting]
    parsers: ParserEvidence
    regression: Regression | None = None


def gather_evidence(stack: Stack, judgement: Judgement, account: Account | None) -> Evidence:
    described, circumstances = read_account(account, stack, judgement.circumstances) if account else ([], {})
    regression = read_regression(without_routine(account.outside_turns), stack, circumstances) if account else None
    circumstances = with_regression(circumstances, regression)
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
    if facts.pop("stream_pasted", None) is not None and "seen_in_reply" not in facts:
        facts["stream_is_sound"] = "Nothing is wrong with the events that were pasted."
    for sighting in sightings:
        facts |= {name: facts.get(name, "") for name in sighting.signature.shows}
    rules = [sighting.signature.rule for sighting in sightings]
    if any(rule.weights and rule.grounds(facts) is not None for rule in rules):
        facts["signature"] = ""
    elif "complaint" in facts and "live" not in facts and facts.keys().isdisjoint(group("named_fault")):
        facts["unnamed_fault"] = ""
    check_declared(facts, "The code")
    explained = set() if "live" in facts else explained_by(facts)
    kept = {name: sentence for name, sentence in facts.items() if name not in explained}
    return Evidence(kept, sightings, parsers, regression)


def _observed_facts(observations: Sequence[Observation]) -> Facts:
    """Each symptom with the first sentence that shows it, and how the faults were met."""
    facts: Facts = {seen.symptom: seen.detail for seen in reversed(observations)}
    faults = [seen for seen in observations if seen.is_fault]
    for seen in faults:
        facts |= {f"{name}:{value}": "" for name, value in (("api", seen.api), ("status", seen.status)) if value}
    if any(seen.status for seen in faults):
        facts["any_status"] = ""
    # A server that shows us only its health leaves a paste to be weighed as a paste.
    if any(seen.is_live for seen in faults):
        facts |= {"live": "", "first_hand": ""}
        if any(seen.symptom is Symptom.CALL_PARSED and not seen.proxied for seen in observations):
            facts["some_calls_parse"] = "Other calls came back parsed."
    return facts


def stack_facts(stack: Stack) -> Facts:
    named = (("engine", stack.engine), ("client", stack.client), ("proxy", stack.proxy))
    facts = {f"{kind}:{name}": "" for kind, name in named if name}
    if other := programs.titled("clients", stack.other_client):
        facts[f"client:{other.name}"] = ""
    if stack.client or stack.other_client:
        facts["client_named"] = ""
    if stack.other_engine:
        facts["other_engine"] = ""
    if stack.has_unknown_engine:
        facts["unknown_engine"] = ""
    if stack.proxy:
        facts["proxy"] = f"The requests go through a proxy ({excerpt(stack.proxy, 40)})."
    if stack.command:
        facts |= _command_facts(stack.command)
    facts |= release_facts(stack) | thinking_switch_facts(stack)
    return facts | _model_facts(stack) | _template_facts(stack) | _context_facts(stack)


def _command_facts(command: EngineCommand) -> Facts:
    facts = {"launch_known": ""}
    for flag in command.flags:
        if "spec" in flag.replace("special", "") or "draft" in flag:
            facts["speculative"] = "Speculative decoding is on."
        if flag in _PENALTIES:
            facts["repetition_penalised"] = f"The launch command sets `{flag}`."
        if _PARSER_FLAG.fullmatch(flag) and not (find_option(command.engine, flag) or find_option(command.front, flag)):
            facts["foreign_parser_flag"] = f"{title_of(command.engine)} has no flag `{flag}`."
    return facts


def _model_facts(stack: Stack) -> Facts:
    parts = [part for part in (stack.command, stack.facts) if part]
    detected = stack.detection and stack.detection.quantization
    names = (
        stack.model,
        detected and detected.name,
        *(part.quantization for part in parts),
        *(part.model for part in parts),
    )
    described = " ".join(name[-200:] for name in names if name).lower()
    facts = {}
    if found := _VERY_LOW_PRECISION.search(described):
        facts["very_low_precision"] = f"The weights have 3 bits or fewer (`{found[0]}`)."
    elif found := _LOW_PRECISION.search(described):
        facts["low_precision"] = f"The weights are pruned or have 4 bits (`{found[0]}`)."
    cache = next((part.kv_cache_type for part in parts if part.kv_cache_type), "")
    if _LOW_PRECISION_CACHE.search(cache.lower()):
        facts["low_precision_cache"] = f"The KV cache is quantized to `{excerpt(cache, 40)}`."
    if _VISION.search(described):
        facts["vision_model"] = "It is a vision model."
    size = _PARAMETERS.search(described)
    if size and _SMALLEST_MODEL < float(size[1]) * _UNITS[size[2]] <= _LARGEST_SMALL_MODEL:
        facts["small_model"] = f"The model is small (`{size[0]}`)."
    return facts


def _template_facts(stack: Stack) -> Facts:
    command, detection, server = stack.command, stack.detection, stack.facts
    facts = {}
    override = command.chat_template if command else None
    if command and override and command.template_is_literal:
        facts["template_is_literal"] = f"Every prompt is just `{excerpt(override, 80)}`, the given template."
    elif override and _BUILT_IN_TEMPLATE.fullmatch(override):
        facts["template_by_name"] = f"The launch replaces the model's template with `{override}`, which has no tools."
    parsers = known_engine(stack.engine).parsers if stack.engine else None
    if parsers and parsers.foreign_models and re.search(parsers.foreign_models, stack.model or ""):
        facts["own_model_build"] = parsers.advice["foreign_model"]
    if server and server.template_supports_tools is False:
        facts["template_has_no_tools"] = "The server says that its template does not support tools."
    elif detection and detection.shows_tools is False and (not override or detection.template_is_override):
        facts["template_has_no_tools"] = "This model's chat template never shows the tools."
    elif detection and detection.family and detection.source == "name" and not (detection.call_format or override):
        facts["template_has_no_tools"] = f"The templates of {family(detection.family).title} have no tools."
    advice = detection and detection.family and stack.engine and family(detection.family).advice.get(stack.engine)
    if command and advice and advice.template and not override:
        facts["template_needs_replacing"] = f"The engine's docs give this model the template {advice.template}."
    if detection and detection.history_error:
        facts["template_raises"] = f"The template raises on a tool turn: `{detection.history_error}`"
    if detection and detection.shows_tools and False in (detection.keeps_calls, detection.keeps_results):
        facts["template_drops_history"] = "The template leaves past calls or their results out of the prompt."
    if (
        parsers
        and parsers.chosen == "template"
        and detection
        and detection.shows_tools
        and detection.keeps_calls is False
    ):
        facts["template_gives_no_parser"] = (
            "The template writes no past call, and that is what the engine builds its parser from."
        )
    return facts


def _context_facts(stack: Stack) -> Facts:
    command = stack.command
    tokens = stack.context_tokens or (command and command.context)
    if tokens and command and known_engine(command.engine).command.slots_share_context and not stack.context_tokens:
        tokens //= command.slots or 1
    if not tokens or _SMALL_CONTEXT < tokens < _LARGE_CONTEXT:
        return {}
    return {"small_context" if tokens <= _SMALL_CONTEXT else "large_context": f"The context window is {tokens} tokens."}
