"""From a paste to observations, circumstances and known messages."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from roofline_mcp.catalog.signatures import find_signatures
from roofline_mcp.diagnosis.case import Case
from roofline_mcp.diagnosis.paste import lines, messages, signs, streams
from roofline_mcp.diagnosis.paste.hints import Hints, read_situation
from roofline_mcp.diagnosis.paste.prose import read_prose
from roofline_mcp.diagnosis.paste.replies import observe_replies
from roofline_mcp.diagnosis.paste.terms import read_terms
from roofline_mcp.diagnosis.paste.values import Found, find_values
from roofline_mcp.diagnosis.scores import Facts
from roofline_mcp.diagnosis.situation import Situation
from roofline_mcp.errors import BadInput
from roofline_mcp.json_values import as_text
from roofline_mcp.observations import Observation, Symptom
from roofline_mcp.redaction import redact
from roofline_mcp.wire.draft import error_message

MOST_CHARACTERS = 32_000_000

_SYMPTOMS = {symptom.value: symptom for symptom in Symptom}
_THINKING_TAG = re.compile(r"[<◁\[]/?(?:think|THINK)[>▷\]]")
_CALL_TAG = re.compile(r"</?(?:[\w:]{0,20}call\w{0,2}|function|parameter|invoke|arg_\w{1,8})\b[^<>\n]{0,80}>")
_STREAM_FRAMING = re.compile(r"^(?:event: ?[\w.]{1,60}|data: ?(?:\[DONE\])?)$", re.MULTILINE)
_FLAG = re.compile(r"(?<!\w)--[\w-]{2,60}(?:[ =](?!-)[\w./-]{1,60})?")
_ROUTES = {
    "ollama_chat_route": "ollama_chat",
    "api:messages": "/v1/messages|(?i:anthropic|messages) (?:API|route|endpoint)",
    "api:responses": r"/responses\b|Responses\b",
}
_CLIENT_ROUTES = {"ollama_chat_route": "ollama_chat", "claude-code": "api:messages", "codex": "api:responses"}


def read_paste(evidence: str, hints: Hints) -> Case:
    """Raises:
    BadInput: the evidence is longer than `MOST_CHARACTERS`.
    """
    if len(evidence) > MOST_CHARACTERS:
        raise BadInput(
            f"The evidence is over {MOST_CHARACTERS:,} characters.",
            "Pass the part around the fault, as with `tail -n 5000`.",
        )
    whole = lines.clean(evidence)
    text = lines.sift(whole)
    found = list(find_values(text))
    requests = [item for item in found if messages.is_request(item.value)]
    request = requests[-1].value if requests else None
    bodies = [item for item in found if messages.is_request(item.value) or messages.is_from_server(item.value)]
    pieces = [item for item in found if streams.is_call_piece(item.value)]
    outside = _without(text, [*bodies, *(pieces if len(pieces) > 1 else [])])
    said = lines.without_routine(outside)

    situation = read_situation(hints, text)
    observations, facts = observe_replies(
        [item.value for item in found if not messages.is_request(item.value)], request
    )
    observations += [*signs.observe_model_text(redact(said[: lines.MOST_READ // 8])), *signs.observe_statuses(said)]
    facts = read_prose(_prose(said)) | facts | signs.field_facts(text) | _route_facts(said, situation, hints)
    for item in found:
        facts |= signs.argument_facts(item, text) if _may_be_arguments(item) else {}
    observations += [Observation(_SYMPTOMS[name], facts.pop(name)) for name in list(facts) if name in _SYMPTOMS]
    facts |= {"complaint": ""} if text.strip() else {}
    # What a conversation quotes, such as the output of a failed build, is not a message of the stack.
    unquoted = _without(text, requests)
    sightings = find_signatures(unquoted if text is whole else whole)
    situation = replace(situation, circumstances=facts, terms=read_terms(lines.without_routine(unquoted)))
    return Case(tuple(observations), situation, tuple(sightings), request)


def _without(text: str, items: Sequence[Found]) -> str:
    kept, position = [], 0
    for item in sorted(items, key=lambda item: item.start):
        kept.append(text[position : item.start])
        position = item.end
    return "".join((*kept, text[position:]))


def _prose(text: str) -> str:
    """The sentences of a text: an error body gives its message, and markup gives the word for it."""
    prose = _STREAM_FRAMING.sub("", "".join(_prose_parts(text)))
    # The words of a known message are not a description, and would only blur what its signature says.
    for sighting in find_signatures(prose):
        if sighting.signature.is_decisive:
            prose = prose.replace(sighting.line[sighting.line.rfind(". ", 0, sighting.column) + 1 :], " error")
    return _FLAG.sub(" ", _CALL_TAG.sub(" markup ", _THINKING_TAG.sub(" thinking tag ", prose)))


def _prose_parts(text: str) -> Iterator[str]:
    position = 0
    for item in find_values(text):
        yield text[position : item.start]
        message = error_message(item.value) or as_text(item.value.get("msg") or item.value.get("message"))
        yield f" error: {message} " if message else " json " if len(item.value) > 1 else text[item.start : item.end]
        position = item.end
    yield text[position:]


def _may_be_arguments(item: Found) -> bool:
    value = item.value
    return not (
        messages.is_request(value) or messages.is_from_server(value) or error_message(value) or "function" in value
    )


def _route_facts(text: str, situation: Situation, hints: Hints) -> Facts:
    facts = {name: "" for name, pattern in _ROUTES.items() if re.search(pattern, text)}
    if situation.client in _CLIENT_ROUTES and not situation.proxy:
        facts[_CLIENT_ROUTES[situation.client]] = ""
    if re.search(r"""(?:^|[\s"'`=(])ollama/(?!ollama)""", f"{text} {hints.model or ''}"):
        facts["prompt_emulated_tools"] = "The model is routed with LiteLLM's `ollama/` prefix."
    return facts
