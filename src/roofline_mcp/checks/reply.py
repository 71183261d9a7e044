"""What is wrong with one reply, whatever was asked and in whatever language."""

import re
from collections.abc import Iterator

from roofline_mcp.catalog.formats import classify_thinking_text, has_call_markup
from roofline_mcp.checks.delivery import delivery_issues
from roofline_mcp.checks.gibberish import is_gibberish, is_tail_of_json
from roofline_mcp.checks.issues import Blame, Issue
from roofline_mcp.checks.written import LONGEST_TEXT, Written, unquoted, written_in
from roofline_mcp.json_values import parse_json
from roofline_mcp.observations import Symptom
from roofline_mcp.recording.turn import Turn
from roofline_mcp.text import excerpt, excerpt_of_end
from roofline_mcp.wire.reply import Call

SPECIAL_TOKEN = re.compile(r"<[|｜][\w▁]{2,40}[|｜]>|</s>|<end_of_turn>")
# An end-of-turn token, and perhaps a line break, are counted even in an empty reply.
_TOKENS_OF_NOTHING = 3


def signs_of_health(turn: Turn, faults: list[Issue]) -> Iterator[Issue]:
    reply = turn.reply
    if faults or not reply.usable:
        return
    if turn.has_sound_call:
        yield Issue(Symptom.CALL_PARSED, Blame.NOBODY, f"A {'streamed' if reply.streamed else 'whole'} call is sound.")
    if turn.has_sound_call and reply.streamed:
        yield Issue(Symptom.STREAM_VALID, Blame.NOBODY, "The stream's events join into a valid call.")
    if reply.reasoning.strip():
        field = f"`{reply.reasoning_field}`" if reply.reasoning_field else "a block of its own"
        yield Issue(Symptom.THINKING_SEPARATED, Blame.NOBODY, f"The thinking comes in {field}.")


def reply_issues(turn: Turn) -> Iterator[Issue]:
    reply = turn.reply
    yield from delivery_issues(turn)
    if not reply.usable:
        return
    yield from _thinking_in_answer(turn)
    if not reply.calls and is_gibberish(reply.content, is_probed=turn.expected is not None):
        detail = f"The answer is gibberish: `{excerpt(reply.content, 80)}`."
        yield Issue(Symptom.GIBBERISH, Blame.MODEL, detail, reply.content[:LONGEST_TEXT])
    elif reply.finish != "length":
        yield from _stray_text(turn) if reply.calls else _without_calls(turn)
        for call in reply.calls:
            yield from _call_issues(turn, call)


def _thinking_in_answer(turn: Turn) -> Iterator[Issue]:
    content, thinking = turn.reply.content[:LONGEST_TEXT], turn.reply.reasoning.strip()
    if not content:
        return
    shown = f"`{excerpt(content, 100)}`"
    if classify_thinking_text(unquoted(content, turn.request)):
        # Where thinking was separated, the model may have written one marker too many.
        blame = Blame.SUSPECT if thinking else Blame.STACK
        yield Issue(Symptom.THINKING_IN_ANSWER, blame, f"The answer holds thinking markers: {shown}.", content)
    elif len(thinking) >= 20 and thinking in content:
        yield Issue(Symptom.THINKING_IN_ANSWER, Blame.SUSPECT, f"The answer repeats the thinking: {shown}.", content)
    elif not thinking and (raw := turn.raw_output) and classify_thinking_text(unquoted(raw, turn.request)):
        first_passage = next((part for part in map(str.strip, re.split(r"[<\[◁]\S{1,20}?[>\]▷]", raw)) if part), "")
        if len(first_passage) >= 20 and first_passage in content and first_passage != content.strip():
            detail = f"The answer begins with the model's thinking, less its markers: {shown}."
            yield Issue(Symptom.THINKING_IN_ANSWER, Blame.SUSPECT, detail, raw)


def _without_calls(turn: Turn) -> Iterator[Issue]:
    reply, raw = turn.reply, written_in(turn)
    content = Written(reply.content[:LONGEST_TEXT], turn.request.tools)
    thinking = Written(reply.reasoning[-LONGEST_TEXT:], turn.request.tools)
    expects_call = turn.expected is not None and bool(turn.sample.calls)
    if Written(unquoted(content.text, turn.request), content.tools).has_call:
        yield _call_as_text(turn, content)
    elif content.text.strip() and raw and raw.has_call and len(raw.arguments) > len(content.arguments):
        yield _swallowed(turn)
    elif content.text.strip():
        yield from _stray_text(turn)
    elif has_call_markup(thinking.text):
        detail = f"The call is inside the thinking: `{excerpt_of_end(thinking.text, 120)}`."
        yield Issue(Symptom.CALL_IN_THINKING, Blame.SUSPECT, detail, turn.raw_output or thinking.text)
    elif thinking.text.strip() and not (raw.has_call if raw else expects_call):
        detail = f"The answer is empty, and the thinking holds `{excerpt(thinking.text, 100)}`."
        yield Issue(Symptom.ANSWER_IN_THINKING, Blame.SUSPECT, detail, turn.raw_output or thinking.text)
    elif reply.output_tokens is None or reply.output_tokens > _TOKENS_OF_NOTHING:
        yield _swallowed(turn)
        # An engine that drops a call which it cannot read may still give that reason. It is one event, not two.
        return
    if reply.finish == "tool_calls":
        detail = "The reply gives `tool_calls` as its reason for finishing, and has no call."
        yield Issue(Symptom.REPLY_MALFORMED, Blame.STACK, detail, kind="finish_without_call")


def _call_as_text(turn: Turn, content: Written) -> Issue:
    blame = Blame.SUSPECT
    if turn.request.tool_choice == "none":
        blame = Blame.NOBODY
    elif content.is_miswritten:
        blame = Blame.MODEL
    detail = f"The call came as text: `{excerpt(content.text, 120)}`."
    return Issue(Symptom.CALL_AS_TEXT, blame, detail, turn.raw_output or content.text)


def _swallowed(turn: Turn) -> Issue:
    tokens, raw = turn.reply.output_tokens, written_in(turn)
    if raw is None:
        spent = f"The model wrote {tokens} tokens" if tokens else "The turn ended normally"
        return Issue(Symptom.CALL_SWALLOWED, Blame.SUSPECT, f"{spent}, and neither text nor a call came back.")
    blame = Blame.MODEL if raw.is_miswritten else Blame.SUSPECT
    detail = f"The model wrote `{excerpt(raw.text, 120)}`, and the reply lost it."
    return Issue(
        Symptom.CALL_SWALLOWED, Blame.NOBODY if turn.request.tool_choice == "none" else blame, detail, raw.text
    )


def _stray_text(turn: Turn) -> Iterator[Issue]:
    content = turn.reply.content[:LONGEST_TEXT]
    own = content and unquoted(content, turn.request)
    if own and (SPECIAL_TOKEN.search(own) or has_call_markup(own) or is_tail_of_json(own)):
        detail = f"Markup leaks into the answer: `{excerpt_of_end(content, 100)}`."
        yield Issue(Symptom.MARKER_LEAKED, Blame.SUSPECT, detail, content)


def _call_issues(turn: Turn, call: Call) -> Iterator[Issue]:
    raw = written_in(turn)
    if turn.request.tools and call.name and call.name not in turn.request.tools:
        is_written = bool(raw and raw.times_named(call.name))
        is_mangled = any(name in call.name or call.name in name for name in turn.request.tools) or bool(raw)
        symptom = Symptom.REPLY_MALFORMED if is_mangled and not is_written else Symptom.CALL_MISWRITTEN
        detail = f"The call is to `{excerpt(call.name, 60)}`, which was not offered."
        yield Issue(symptom, Blame.MODEL if is_written else Blame.SUSPECT, detail, kind="name")
    if call.id and any(call.id == past.id for message in turn.request.messages for past in message.calls):
        detail = "A call has the same id as one earlier in the conversation, so a client may confuse their results."
        yield Issue(Symptom.REPLY_MALFORMED, Blame.NOBODY, detail)
    if call.values is None:
        yield _unreadable_arguments(call, raw)
    elif not call.arguments.strip():
        detail = "The call's `arguments` is empty, not `{}`: clients that parse it as JSON fail."
        yield Issue(Symptom.REPLY_MALFORMED, Blame.NOBODY, detail, kind="empty_arguments")


def _unreadable_arguments(call: Call, raw: Written | None) -> Issue:
    shown = f"`{excerpt(call.arguments, 100)}`"
    symptom, detail = Symptom.ARGUMENTS_INVALID, f"The arguments are not a JSON object: {shown}."
    if isinstance(parse_json(call.arguments), str):
        symptom, detail = Symptom.ARGUMENTS_CORRUPTED, f"The arguments are encoded twice: {shown}."
    text = call.arguments[:LONGEST_TEXT]
    if raw and raw.is_miswritten and "".join(text.split()) in "".join(raw.text.split()):
        return Issue(Symptom.CALL_MISWRITTEN, Blame.MODEL, f"{detail} The model wrote them so.", raw.text)
    if raw and raw.arguments and not raw.is_miswritten:
        detail += " The model wrote valid JSON."
        return Issue(symptom, Blame.STACK, detail, text, shows="raw_output_right")
    return Issue(symptom, Blame.SUSPECT, detail, text)
