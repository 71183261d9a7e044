"""From a model's metadata and what its template renders to a Detection. Behaviour decides; names break ties."""

import re
from dataclasses import replace

from roofline_mcp.catalog import formats
from roofline_mcp.catalog.families import Match, doubt_in_name, match_family
from roofline_mcp.catalog.purposes import other_purpose
from roofline_mcp.models import quantization, remarks
from roofline_mcp.models.detection import Detection, Metadata
from roofline_mcp.models.picked import picked_parsers
from roofline_mcp.models.study import Study
from roofline_mcp.text import excerpt

# What people put in the name of a fine-tune that thinks.
_THINKING_IN_NAME = re.compile(r"(?<!no)(?<!no[n_-])(?<!non[_-])(?:think|reason)|\br1\b", re.IGNORECASE)


def judge(found: Metadata, study: Study) -> Detection:
    calls, thinking = study.calls, study.thinking
    match = _match(found, study)
    call_format = _call_format(study, match)
    reasoning, is_guess = _reasoning(found, study, match, call_format)
    detection = replace(
        _from_metadata(found),
        family=match.family.id if match else None,
        only_resembles_family=bool(match and not match.is_identified),
        template_is_foreign=bool(match and match.by_marks is False),
        call_format=call_format,
        reasoning=reasoning,
        reasoning_is_guess=is_guess,
        doubt="thinking" if reasoning and is_guess and not _name_says_it_thinks(found, match) else None,
        shows_tools=calls.shows_tools,
        keeps_calls=calls.turn is not None,
        keeps_results=calls.keeps_results,
        parallel_calls=calls.parallel_calls,
        needs_flat_tools=calls.dialect.tools == "flat",
        history_error=excerpt(calls.history_error) if calls.history_error else None,
        opens_thinking=thinking.opens,
        thinks_by_default=bool(reasoning) and thinking.by_default,
        thinking_switch=thinking.off,
        thinking_on_switch=thinking.on,
    )
    if call_format is None and (calls.shows_tools or calls.turn):
        detection = replace(detection, confidence="unknown")
    else:
        agrees = match and match.by_name and match.is_identified and bool(match.family.reasoning) == bool(reasoning)
        detection = replace(detection, confidence="documented" if agrees and not is_guess else "inferred")
    return replace(
        detection,
        evidence=(*remarks.template_evidence(detection, study), *remarks.family_evidence(detection, match)),
        warnings=(*remarks.template_warnings(detection, study), *detection.warnings),
    )


def judge_without_template(found: Metadata) -> Detection:
    """Only the catalog can speak."""
    match = match_family(found.names, found.architecture)
    detection = _from_metadata(found)
    warnings = (remarks.no_template_warning(found, match), *detection.warnings)
    if match is None:
        return replace(detection, warnings=warnings)
    family, name = match.family, _telling_name(found, match)
    doubt = doubt_in_name(name, family) if name else None
    if doubt and not detection.other_purpose:
        warnings = (remarks.doubt_warning(doubt), *warnings)
    return replace(
        detection,
        confidence="documented" if family.encoder and match.by_architecture and match.by_name else "inferred",
        family=family.id,
        call_format=family.call_format,
        reasoning=family.reasoning,
        doubt=doubt,
        evidence=tuple(remarks.family_evidence(detection, match)),
        warnings=warnings,
    )


def judge_unusable(found: Metadata, reason: str) -> Detection:
    """A name is no ground for an answer when the template in use cannot be rendered."""
    detection = _from_metadata(found)
    origin = found.template.origin if found.template else "the server"
    warning = f"The template ({excerpt(origin, 80)}) cannot be used: {excerpt(reason, 300)}."
    if found.template and found.template.is_lenient:
        warning = (
            f"The template ({excerpt(origin, 80)}) cannot be judged here: under Python's Jinja "
            f"{excerpt(reason, 300)}. The engine has its own Jinja, which may take it."
        )
    return replace(detection, template=None, template_error=warning, warnings=(warning, *detection.warnings))


def _from_metadata(found: Metadata) -> Detection:
    weights = found.quantization or quantization.from_name(found.names[0])
    purpose = other_purpose(found.names[0], found.architecture)
    return Detection(
        model=excerpt(found.names[0], 120),
        source=found.source,
        architecture=excerpt(found.architecture, 80) if found.architecture else None,
        context_tokens=found.context_tokens,
        other_purpose=purpose,
        quantization=weights,
        response_template=found.response_template,
        warnings=(
            *([remarks.purpose_warning(purpose)] if purpose else ()),
            *(excerpt(warning, 500) for warning in found.warnings),
            *quantization.precision_warnings(weights, found.kv_cache_type),
        ),
        template=found.template,
        template_is_override=found.template_is_override,
        own_template=found.own_template,
        repositories=found.repositories,
        special_tokens=found.special_tokens,
        picked=picked_parsers(found),
    )


def _telling_name(found: Metadata, match: Match) -> str | None:
    """The first of the model's names that fits the family."""
    return next((name for name in found.names if match.family.has_name(name)), None)


def _is_named_a_thinker(found: Metadata) -> bool:
    return bool(_THINKING_IN_NAME.search(found.names[0].rpartition("/")[2]))


def _name_says_it_thinks(found: Metadata, match: Match | None) -> bool:
    if _is_named_a_thinker(found):
        return True
    if not (match and match.is_identified and match.family.reasoning):
        return False
    name = _telling_name(found, match)
    return name is None or doubt_in_name(name, match.family) is None


def _match(found: Metadata, study: Study) -> Match | None:
    call_format = study.calls.call_format
    prompts = study.calls.prompt + study.thinking.prompt + (study.calls.turn or "")
    if found.template:
        match = match_family(found.names, found.architecture, found.template.text + prompts, call_format)
    else:
        # A mark may be in a part of the template that no prompt shows, so here its absence says nothing.
        match = match_family(found.names, found.architecture, None, call_format)
        match = match or match_family((), None, prompts, call_format)
    # A template that writes calls in a way that the catalog lacks is no known family's.
    return None if study.calls.turn and not call_format else match


def _call_format(study: Study, match: Match | None) -> str | None:
    calls = study.calls
    if calls.turn:
        return calls.call_format
    family_format = match.family.call_format if match else None
    if calls.shows_tools:
        # No past call is written, but the prompt may still tell the model how to write one.
        instructed = formats.classify_call_text(calls.prompt)
        described = instructed if instructed and not formats.call_format(instructed).bare else None
        return (family_format or described) if match and match.is_identified else (described or family_format)
    return family_format if match and (match.by_name or match.by_marks) else None


def _reasoning(found: Metadata, study: Study, match: Match | None, call_format: str | None) -> tuple[str | None, bool]:
    """The style, and whether it, or its absence, is a guess."""
    thinking = study.thinking
    documented = match.family.reasoning if match else None
    if documented and thinking.style and formats.reasoning_style(documented).refines == thinking.style:
        thinking = replace(thinking, style=documented)
    if call_format and (bound := formats.call_format(call_format).reasoning):
        return bound, False
    if thinking.stance == "forbids":
        return None, False
    if thinking.stance == "asks":
        # A model that never thinks can inherit a template whose switch only turns thinking off.
        only_permits = bool(thinking.off) and thinking.by_default and not thinking.opens
        return thinking.style, only_permits and bool(match and match.by_name and match.is_identified) and not documented
    is_open_question = thinking.stance == "knows"
    is_named_a_thinker = _is_named_a_thinker(found)
    if match and documented and (match.is_identified or match.by_marks or is_open_question):
        return thinking.style or documented, not (is_open_question and match.is_identified)
    if is_open_question and (match is None or is_named_a_thinker):
        return thinking.style, True
    return None, is_named_a_thinker or (is_open_question and not (match and match.by_name))
