"""A reply with no call ends the agent's work, which is wrong where it is empty or announces the next step."""

import re
from collections.abc import Collection, Iterator

from roofline_mcp.catalog.formats import has_call_markup
from roofline_mcp.checks.issues import Blame, Issue
from roofline_mcp.checks.written import LONGEST_TEXT, Written
from roofline_mcp.observations import Symptom
from roofline_mcp.recording.turn import Turn
from roofline_mcp.text import excerpt_of_end
from roofline_mcp.wire.reply import Reply

_END_OF_A_SENTENCE = re.compile(r"[.!?]\s+|\n")
_LONGEST_SENTENCE = 300
_ANNOUNCEMENT = re.compile(
    r"(?i)(?:(?:now|next|first|then|so|ok|okay),? )*"
    r"(?:(?:let me|let['’]s|i['’]ll|i will|i need to|i(?:['’]m| am) going to) "
    r"(?!(?:know|leave|let|stop|wait|keep|be|not)\b)|\w+ing (?:the|it|this|that)\b.* (?:now|next)\W*$)"
)
_TO_THE_USER = re.compile(r"(?i)\b(?:please|paste|(?:tell|send|give) me|let me know|if you|once you|when you)\b|\?$")
# No tokenizer makes more than a token of each two characters of English, and the shortest call takes this many.
_CHARACTERS_PER_TOKEN, _TOKENS_OF_A_CALL = 2, 12


def stop_issues(turn: Turn, tools: Collection[str]) -> Iterator[Issue]:
    reply, answer = turn.reply, turn.reply.content.strip()
    if not answer:
        yield Issue(Symptom.SILENT_STOP, Blame.MODEL, "The model ended its turn at once, with no text and no call.")
        return
    sentence = _END_OF_A_SENTENCE.split(answer[-_LONGEST_SENTENCE:])[-1].strip()
    ends_in_a_colon = answer.endswith((":", "："))
    if not tools or _TO_THE_USER.search(sentence) or not (ends_in_a_colon or _ANNOUNCEMENT.match(sentence)):
        return
    shown, thinking = f"`{excerpt_of_end(answer, 80)}`", reply.reasoning[-LONGEST_TEXT:]
    if has_call_markup(thinking) and any(map(Written(thinking, {}).times_named, tools)):
        detail = f"The answer ends at {shown}, and the call is inside the thinking."
        yield Issue(Symptom.CALL_IN_THINKING, Blame.SUSPECT, detail, turn.raw_output or thinking)
    elif _lacks_tokens(reply):
        detail = f"The model wrote {reply.output_tokens:,} tokens, and what came back ends at {shown}, with no call."
        yield Issue(Symptom.CALL_SWALLOWED, Blame.SUSPECT, detail, turn.raw_output or "")
    elif ends_in_a_colon and reply.output_tokens is None:
        detail = f"The reply ends at {shown}, with no call, and with no count of tokens to show if one was written."
        yield Issue(Symptom.CALL_SWALLOWED, Blame.SUSPECT, detail, turn.raw_output or "")
    elif ends_in_a_colon:
        yield Issue(Symptom.SILENT_STOP, Blame.MODEL, f"The model announces a step and ends its turn: {shown}.")


def _lacks_tokens(reply: Reply) -> bool:
    said, thought = (
        len(text.strip().encode(errors="replace")) / _CHARACTERS_PER_TOKEN for text in (reply.content, reply.reasoning)
    )
    return (reply.output_tokens or 0) > said + max(thought, reply.thinking_tokens or 0) + _TOKENS_OF_A_CALL
