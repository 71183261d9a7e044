"""The probes whose requests depend on what the server said before."""

from roofline_mcp.json_values import Json
from roofline_mcp.observations import Symptom
from roofline_mcp.smoke.attempt import Attempt, Norms
from roofline_mcp.smoke.issues import Blame, Issue
from roofline_mcp.smoke.probes import Probe, Sample
from roofline_mcp.smoke.prompts import Part, look_for
from roofline_mcp.smoke.requests import Question, call_turns, sample_turns, text_turn
from roofline_mcp.smoke.sender import Sender
from roofline_mcp.wire.chat import REASONING_FIELDS

_EXCHANGES = 2
_PAST_THOUGHT = "The Juniper list has the codes, so I will look it up."


async def converse(probe: Probe, sender: Sender, *, streamed: bool) -> list[Attempt]:
    """Ask, return a result for the server's own call, take the answer, and ask again. Stop when a turn fails."""
    attempts: list[Attempt] = []
    turns: list[Json] = []
    for sample in probe.samples[:_EXCHANGES]:
        turns.append(text_turn("user", sample.prompt, probe.shape))
        wanted = Sample(sample.prompt, calls=(sample.past_call or {},))
        asked = await sender.ask(Question(probe, wanted, streamed, tuple(turns)))
        asked.found += _reused_id(asked, attempts)
        attempts.append(asked)
        if not (asked.heard.has_sound_call and asked.reply.calls[0].id):
            break
        made, result = call_turns(asked.reply.calls[0], sample.result or "", probe.shape)
        thinking = {asked.reply.reasoning_field: asked.reply.reasoning} if asked.reply.reasoning_field else {}
        turns += [made | thinking, result]
        answered = await sender.ask(Question(probe, sample, streamed, tuple(turns)))
        attempts.append(answered)
        if not (answered.reply.usable and answered.reply.content.strip()) or answered.reply.calls:
            break
        turns.append(text_turn("assistant", answered.reply.content, probe.shape))
    return attempts


async def pass_thinking_back(probe: Probe, sender: Sender) -> list[Attempt]:
    """Clients differ in the field under which they return the thinking that led to a call."""
    attempts = []
    for field in REASONING_FIELDS:
        asked, made, result = sample_turns(probe, probe.samples[0])
        turns = (asked, made | {field: _PAST_THOUGHT}, result)
        attempt = await sender.ask(Question(probe, probe.samples[0], streamed=False, turns=turns))
        if attempt.reply.usable:
            # Some templates leave past thinking out on purpose.
            part = Part(f"thinking sent back as `{field}`", _PAST_THOUGHT, Symptom.THINKING_NOT_IN_PROMPT, Blame.NOBODY)
            await look_for(part, attempt, sender, Norms())
        attempts.append(attempt)
    return attempts


def _reused_id(attempt: Attempt, earlier: list[Attempt]) -> list[Issue]:
    used = {call.id for past in earlier for call in past.reply.calls}
    if not any(call.id in used for call in attempt.reply.calls):
        return []
    detail = "A call has the same id as one earlier in the conversation, so a client may confuse their results."
    return [Issue(Symptom.REPLY_MALFORMED, Blame.NOBODY, detail)]
