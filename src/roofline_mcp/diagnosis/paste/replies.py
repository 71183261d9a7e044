"""Judging pasted replies with the smoke test's own checks, allowing for what a paste leaves out."""

from collections.abc import Sequence

from roofline_mcp.diagnosis.paste.messages import whole_replies
from roofline_mcp.diagnosis.paste.streams import are_kept_apart, streams
from roofline_mcp.diagnosis.scores import Facts
from roofline_mcp.json_values import Json
from roofline_mcp.observations import Observation, Symptom
from roofline_mcp.smoke.checks import observe_reply

# A few events out of a healthy stream would show these too.
_OF_ANY_EXCERPT = (
    Symptom.ARGUMENTS_INVALID,
    Symptom.ARGUMENTS_MISSING,
    Symptom.CALL_SWALLOWED,
    Symptom.ANSWER_IN_THINKING,
    Symptom.STREAM_UNFINISHED,
)


def observe_replies(values: Sequence[Json], request: Json | None) -> tuple[list[Observation], Facts]:
    observations = [seen for exchange in whole_replies(values, request) for seen in observe_reply(exchange)]
    for exchange, is_excerpt in streams(values, request):
        observations += [
            seen for seen in observe_reply(exchange) if not (is_excerpt and seen.symptom in _OF_ANY_EXCERPT)
        ]
    facts = compare_modes(observations)
    if are_kept_apart(values):
        facts["pieces_kept_apart"] = (
            "The pieces of one streamed call are stored as separate calls, most without a name."
        )
    return observations, facts


def compare_modes(observations: Sequence[Observation]) -> Facts:
    """What follows from having seen the server's own replies, whole, streamed or both."""
    failing = {seen.streamed for seen in observations if seen.is_fault}
    working = {seen.streamed for seen in observations} - failing
    facts = {"first_hand": "", "seen_in_reply": ""} if failing else {}
    if failing == {True, False}:
        facts["also_whole"] = "It fails with and without streaming."
    elif failing == {True} and working:
        facts["only_streamed"] = "Only the streamed reply is wrong; the whole one is right."
    elif failing == {False} and working:
        facts["only_whole"] = "Only the whole reply is wrong; the streamed one is right."
    elif failing == {True}:
        facts["in_stream"] = "The reply was streamed."
    elif failing:
        facts["in_whole"] = "The reply was not streamed."
    return facts
