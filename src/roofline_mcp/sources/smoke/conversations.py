"""The probes whose requests depend on what the server said before."""

from roofline_mcp.json_values import Json
from roofline_mcp.recording.turn import Lookup, Probe, Sample, Turn
from roofline_mcp.sources.smoke.lookups import look_up
from roofline_mcp.sources.smoke.requests import Question, call_messages, sample_messages, text_message
from roofline_mcp.sources.smoke.sender import Sender
from roofline_mcp.wire.chat import REASONING_FIELDS

_EXCHANGES = 2
_PAST_THOUGHT = "The Juniper list has the codes, so I will look it up."


async def converse(probe: Probe, sender: Sender, *, streamed: bool) -> list[Turn]:
    """Ask, return a result for the server's own call, take the answer, and ask again. Stop when a turn fails."""
    turns: list[Turn] = []
    messages: list[Json] = []
    for sample in probe.samples[:_EXCHANGES]:
        messages.append(text_message("user", sample.prompt, probe.shape))
        wanted = Sample(sample.prompt, calls=(sample.past_call or {},))
        asked = await sender.ask(Question(probe, wanted, streamed, tuple(messages)))
        turns.append(asked)
        if not (asked.has_sound_call and asked.reply.calls[0].id):
            break
        made, result = call_messages(asked.reply.calls[0], sample.result or "", probe.shape)
        thinking = {asked.reply.reasoning_field: asked.reply.reasoning} if asked.reply.reasoning_field else {}
        messages += [made | thinking, result]
        answered = await sender.ask(Question(probe, sample, streamed, tuple(messages)))
        turns.append(answered)
        if not (answered.reply.usable and answered.reply.content.strip()) or answered.reply.calls:
            break
        messages.append(text_message("assistant", answered.reply.content, probe.shape))
    return turns


async def pass_thinking_back(probe: Probe, sender: Sender) -> list[Turn]:
    """Return the thinking that led to a call under each of the fields that clients use for it."""
    turns = []
    for name in REASONING_FIELDS:
        asked, made, result = sample_messages(probe, probe.samples[0])
        turn = await sender.ask(Question(probe, probe.samples[0], False, (asked, made | {name: _PAST_THOUGHT}, result)))
        if turn.reply.usable:
            await look_up(Lookup("past_thinking", f"thinking sent back as `{name}`", _PAST_THOUGHT), turn, sender)
        turns.append(turn)
    return turns
