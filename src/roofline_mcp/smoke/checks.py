"""What is wrong with one reply, whatever was asked. Pure, so a paste and a live probe are read alike."""

import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from roofline_mcp.catalog.formats import classify_thinking_text, has_call_markup
from roofline_mcp.json_values import Json, as_dict, as_dicts, as_text, parse_json
from roofline_mcp.observations import Observation, Symptom
from roofline_mcp.smoke.delivery import delivery_issues
from roofline_mcp.smoke.issues import Blame, Issue
from roofline_mcp.smoke.values import schema_issues
from roofline_mcp.smoke.written import Written
from roofline_mcp.text import excerpt
from roofline_mcp.wire.client import Exchange
from roofline_mcp.wire.read import read_reply
from roofline_mcp.wire.reply import Call, Reply

SPECIAL_TOKEN = re.compile(r"<[|｜][\w▁]{2,40}[|｜]>|</s>|<end_of_turn>")
_COMMON_WORDS = re.compile(r"(?i)\b(?:the|a|an|is|are|to|of|in|and|for|i|you|it|that|with|on|can)\b")
# An end-of-turn token, and perhaps a line break, are counted even in an empty reply.
_TOKENS_OF_NOTHING = 3
_LONGEST_TEXT = 20_000


@dataclass(frozen=True)
class Heard:
    """A reply, with the request that it answers and the model's raw output where those are known."""

    exchange: Exchange
    raw_output: str | None = None

    @cached_property
    def reply(self) -> Reply:
        return read_reply(self.exchange)

    @cached_property
    def tools(self) -> dict[str, Json]:
        """The schema of each offered tool, in whichever API's shape the request has them."""
        listed = as_dicts(as_dict(self.exchange.request).get("tools"))
        members = [member for tool in listed for member in as_dicts(tool.get("tools")) or [tool]]
        functions = (as_dict(member.get("function")) or member for member in members)
        schemas = {as_text(f.get("name")): as_dict(f.get("parameters") or f.get("input_schema")) for f in functions}
        return {name: schema for name, schema in schemas.items() if name}

    @cached_property
    def written(self) -> Written | None:
        if not self.raw_output:
            return None
        return Written(self.raw_output[:_LONGEST_TEXT].replace(self.reply.reasoning.strip(), "", 1), self.tools)

    @property
    def tool_choice(self) -> str:
        """`auto`, `none`, or another word for a forced call."""
        choice = as_dict(self.exchange.request).get("tool_choice")
        return as_text(choice) or as_text(as_dict(choice).get("type")) or "auto"

    @property
    def has_sound_call(self) -> bool:
        calls = self.reply.calls if self.reply.usable else ()
        return any(call.values is not None and (call.name in self.tools or not self.tools) for call in calls)


def observe_reply(exchange: Exchange, *, raw_output: str | None = None) -> list[Observation]:
    """The faults and the signs of health in one exchange. Its request may be missing."""
    heard = Heard(exchange, raw_output)
    reply = heard.reply
    issues = list(reply_issues(heard))
    # The limit only ends gibberish: it does not cause it.
    if reply.usable and reply.finish == "length" and not is_gibberish(reply.content):
        issues.append(Issue(Symptom.CUT_BY_LIMIT, Blame.STACK, "The reply ends at the limit on output tokens."))
    elif reply.usable:
        issues += [issue for call in reply.calls for issue in schema_issues(call, heard.tools.get(call.name, {}))]
    faults = [issue for issue in issues if issue.blame is not Blame.NOBODY]
    return [
        Observation(issue.symptom, issue.detail, issue.text, reply.api, reply.streamed, status=_error_status(reply))
        for issue in (*faults, *signs_of_health(heard, faults))
    ]


def signs_of_health(heard: Heard, faults: list[Issue]) -> Iterator[Issue]:
    reply = heard.reply
    if faults or not reply.usable:
        return
    if heard.has_sound_call:
        yield Issue(Symptom.CALL_PARSED, Blame.NOBODY, f"A {'streamed' if reply.streamed else 'whole'} call is sound.")
    if heard.has_sound_call and reply.streamed:
        yield Issue(Symptom.STREAM_VALID, Blame.NOBODY, "The stream's events join into a valid call.")
    if reply.reasoning.strip():
        field = f"`{reply.reasoning_field}`" if reply.reasoning_field else "a block of its own"
        yield Issue(Symptom.THINKING_SEPARATED, Blame.NOBODY, f"The thinking comes in {field}.")


def reply_issues(heard: Heard, *, expects_call: bool = False) -> Iterator[Issue]:
    reply = heard.reply
    yield from delivery_issues(heard.exchange, reply, is_forced=heard.tool_choice not in ("auto", "none"))
    if not reply.usable:
        return
    yield from _thinking_in_answer(heard)
    if not reply.calls and is_gibberish(reply.content):
        detail = f"The answer is gibberish: `{excerpt(reply.content, 80)}`."
        yield Issue(Symptom.GIBBERISH, Blame.MODEL, detail, reply.content[:_LONGEST_TEXT])
    elif reply.finish != "length":
        yield from _stray_text(heard) if reply.calls else _without_calls(heard, expects_call=expects_call)
        for call in reply.calls:
            yield from _call_issues(heard, call)


def is_gibberish(text: str) -> bool:
    """Whether it begins as no text does, loops, or has hardly any common English words among many in Latin letters."""
    sample = text[:4000]
    if has_call_markup(sample) or _is_tail_of_json(sample):
        return False
    if re.match(r"""\s*["']?[:;,]""", sample):
        return True
    data, words = sample.encode(errors="replace"), len(re.findall(r"[A-Za-z]+", sample))
    has_no_grammar = words >= 30 and len(_COMMON_WORDS.findall(sample)) < words / 25 and not re.search("[{`]", sample)
    return has_no_grammar or (len(data) >= 100 and len(zlib.compress(data)) < 20 + len(data) / 6)


def _is_tail_of_json(text: str) -> bool:
    return text.rstrip().endswith("}") and text.count("}") > text.count("{")


def _error_status(reply: Reply) -> int | None:
    return reply.status if reply.status >= 300 else None


def _thinking_in_answer(heard: Heard) -> Iterator[Issue]:
    content, thinking = heard.reply.content[:_LONGEST_TEXT], heard.reply.reasoning.strip()
    shown = f"`{excerpt(content, 100)}`"
    if classify_thinking_text(content):
        # Where thinking was separated, the model may have written one marker too many.
        blame = Blame.SUSPECT if thinking else Blame.STACK
        yield Issue(Symptom.THINKING_IN_ANSWER, blame, f"The answer holds thinking markers: {shown}.", content)
    elif len(thinking) >= 20 and thinking in content:
        yield Issue(Symptom.THINKING_IN_ANSWER, Blame.SUSPECT, f"The answer repeats the thinking: {shown}.", content)
    elif not thinking and (raw := heard.raw_output) and classify_thinking_text(raw):
        first_passage = next((part for part in map(str.strip, re.split(r"[<\[◁]\S{1,20}?[>\]▷]", raw)) if part), "")
        if len(first_passage) >= 20 and first_passage in content and first_passage != content.strip():
            detail = f"The answer begins with the model's thinking, less its markers: {shown}."
            yield Issue(Symptom.THINKING_IN_ANSWER, Blame.SUSPECT, detail, raw)


def _without_calls(heard: Heard, *, expects_call: bool) -> Iterator[Issue]:
    reply, raw = heard.reply, heard.written
    content = Written(reply.content[:_LONGEST_TEXT], heard.tools)
    thinking = Written(reply.reasoning[-_LONGEST_TEXT:], heard.tools)
    if content.has_call:
        yield _call_as_text(heard, content)
    elif content.text.strip() and raw and raw.has_call and raw.arguments:
        yield _swallowed(heard)
    elif content.text.strip():
        yield from _stray_text(heard)
    elif has_call_markup(thinking.text):
        detail = f"The call is inside the thinking: `{excerpt(thinking.text[-120:], 120)}`."
        yield Issue(Symptom.CALL_IN_THINKING, Blame.SUSPECT, detail, heard.raw_output or thinking.text)
    elif thinking.text.strip() and not (raw.has_call if raw else expects_call):
        detail = f"The answer is empty, and the thinking holds `{excerpt(thinking.text, 100)}`."
        yield Issue(Symptom.ANSWER_IN_THINKING, Blame.SUSPECT, detail, heard.raw_output or thinking.text)
    elif reply.output_tokens is None or reply.output_tokens > _TOKENS_OF_NOTHING:
        yield _swallowed(heard)
    if reply.finish == "tool_calls":
        detail = "The reply gives `tool_calls` as its reason for finishing, and has no call."
        yield Issue(Symptom.REPLY_MALFORMED, Blame.STACK, detail, kind="finish_without_call")


def _call_as_text(heard: Heard, content: Written) -> Issue:
    blame = Blame.SUSPECT
    if heard.tool_choice == "none":
        blame = Blame.NOBODY
    elif content.is_miswritten:
        blame = Blame.MODEL
    detail = f"The call came as text: `{excerpt(content.text, 120)}`."
    return Issue(Symptom.CALL_AS_TEXT, blame, detail, heard.raw_output or content.text)


def _swallowed(heard: Heard) -> Issue:
    tokens, raw = heard.reply.output_tokens, heard.written
    if raw is None:
        spent = f"The model wrote {tokens} tokens" if tokens else "The turn ended normally"
        return Issue(Symptom.CALL_SWALLOWED, Blame.SUSPECT, f"{spent}, and neither text nor a call came back.")
    blame = Blame.MODEL if raw.is_miswritten else Blame.SUSPECT
    detail = f"The model wrote `{excerpt(raw.text, 120)}`, and the reply lost it."
    return Issue(Symptom.CALL_SWALLOWED, Blame.NOBODY if heard.tool_choice == "none" else blame, detail, raw.text)


def _stray_text(heard: Heard) -> Iterator[Issue]:
    content = heard.reply.content[:_LONGEST_TEXT]
    if SPECIAL_TOKEN.search(content) or has_call_markup(content) or _is_tail_of_json(content):
        detail = f"Markup leaks into the answer: `{excerpt(content[-100:], 100)}`."
        yield Issue(Symptom.MARKER_LEAKED, Blame.SUSPECT, detail, content)


def _call_issues(heard: Heard, call: Call) -> Iterator[Issue]:
    raw = heard.written
    if heard.tools and call.name and call.name not in heard.tools:
        is_written = bool(raw and raw.times_named(call.name))
        is_mangled = any(name in call.name or call.name in name for name in heard.tools) or bool(raw)
        symptom = Symptom.REPLY_MALFORMED if is_mangled and not is_written else Symptom.CALL_MISWRITTEN
        detail = f"The call is to `{excerpt(call.name, 60)}`, which was not offered."
        yield Issue(symptom, Blame.MODEL if is_written else Blame.SUSPECT, detail, kind="name")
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
    text = call.arguments[:_LONGEST_TEXT]
    if raw and raw.is_miswritten and "".join(text.split()) in "".join(raw.text.split()):
        return Issue(Symptom.CALL_MISWRITTEN, Blame.MODEL, f"{detail} The model wrote them so.", raw.text)
    if raw and raw.arguments and not raw.is_miswritten:
        detail += " The model wrote valid JSON."
        return Issue(symptom, Blame.STACK, detail, text, shows="raw_output_right")
    return Issue(symptom, Blame.SUSPECT, detail, text)
