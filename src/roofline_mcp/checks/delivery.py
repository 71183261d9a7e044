"""Whether a reply arrived whole and in the shape that its API promises."""

import re
from collections.abc import Iterator

from roofline_mcp.checks.issues import Blame, Issue
from roofline_mcp.observations import Symptom
from roofline_mcp.recording.turn import Turn
from roofline_mcp.text import excerpt
from roofline_mcp.wire.reply import Defect, Reply

_TOO_LONG = re.compile(
    r"(?i)context[ _](?:length|size|window)|max_model_len|maximum allowed length|(?:prompt|input) is too long"
    r"|max_(?:completion_|output_)?tokens\W{0,3}is too large"
)
_HARMLESS = (Defect.TYPE_MISSING,)
# These break a whole reply in the same way as a stream.
_NOT_OF_THE_STREAM = (
    Defect.NOT_A_REPLY,
    Defect.NOT_UTF8,
    Defect.STREAMED_UNASKED,
    Defect.ARGUMENTS_NOT_TEXT,
    Defect.ARGUMENTS_NOT_OBJECT,
    Defect.ID_MISSING,
    Defect.ID_REPEATED,
    Defect.NAME_MISSING,
    Defect.TYPE_MISSING,
    Defect.LEGACY_CALL,
)


def delivery_issues(turn: Turn) -> Iterator[Issue]:
    reply, is_forced = turn.reply, turn.request.tool_choice not in ("auto", "none")
    if turn.passing_error:
        detail = (
            f"It failed among other requests (`{excerpt(turn.passing_error, 80)}`), and worked when sent again alone."
        )
        yield Issue(Symptom.SERVER_ERROR, Blame.NOBODY, detail, turn.passing_error)
    if reply.error is not None:
        yield _error(reply, reply.error)
    elif not reply.finished:
        yield _unfinished(turn)
    for defect in reply.defects:
        yield _defect(defect, turn)
    # OpenAI's own API ends a forced call with `stop`.
    if reply.usable and reply.calls and reply.finish not in ("tool_calls", "length", None) and not is_forced:
        detail = f"The reply has a call, but its reason for finishing is `{excerpt(reply.finish or '', 40)}`."
        yield Issue(Symptom.REPLY_MALFORMED, Blame.STACK, detail, kind="finish_reason")


def _error(reply: Reply, message: str) -> Issue:
    where = "The reply is an error" if reply.status == 200 else f"HTTP {reply.status}"
    symptom = Symptom.SERVER_ERROR
    if _TOO_LONG.search(message):
        symptom = Symptom.CONTEXT_EXCEEDED
    elif reply.meant_status in (404, 405, 501) and "model" not in message.lower():
        symptom = Symptom.ROUTE_MISSING
    return Issue(symptom, Blame.STACK, f"{where}: `{excerpt(message, 160)}`.", message)


def _unfinished(turn: Turn) -> Issue:
    reply = turn.reply
    what = "stream" if reply.streamed else "reply"
    size = "its last piece" if reply.size is None else f"{reply.size:,} bytes"
    seconds = f"{turn.exchange.elapsed_s if turn.exchange else 0:.0f} s"
    if reply.ending == "too_large":
        return Issue(Symptom.ENDLESS_REPLY, Blame.STACK, f"The {what} ran on past its token budget, to {size}.")
    if reply.ending == "timed_out" and (reply.content or reply.reasoning or reply.calls):
        return Issue(Symptom.ENDLESS_REPLY, Blame.STACK, f"The {what} was still going after {seconds}.")
    details = {
        "timed_out": f"No {what} came within {seconds}.",
        "stalled": f"The {what} stalled after {size}, and was given up at {seconds}.",
        "dropped": f"The connection dropped after {size} of the {what}.",
        "abandoned": f"The client hung up after {size} of the {what}.",
        "unreachable": "No connection to the server could be made.",
        "complete": f"The {what} closed after {size}, without its last event.",
    }
    detail = details[reply.ending]
    symptom = Symptom.STREAM_UNFINISHED if reply.streamed else Symptom.SERVER_ERROR
    return Issue(symptom, Blame.STACK, detail, kind=reply.ending)


def _defect(defect: Defect, turn: Turn) -> Issue:
    symptom = Symptom.REPLY_MALFORMED
    if defect is Defect.END_MARK_MISSING:
        symptom = Symptom.STREAM_UNFINISHED
    elif turn.reply.streamed and defect not in _NOT_OF_THE_STREAM:
        symptom = Symptom.STREAM_MALFORMED
    body = f": `{excerpt(turn.exchange.text, 80)}`" if turn.exchange and defect is Defect.NOT_A_REPLY else ""
    detail = f"{defect.value[0].upper()}{defect.value[1:]}{body}."
    return Issue(symptom, Blame.NOBODY if defect in _HARMLESS else Blame.STACK, detail, kind=defect.name)
