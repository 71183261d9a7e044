"""A reply as the server sent it, beside what the client sent back for it on the next turn.

Clients fill in defaults, make paths whole and trim white space. Only what is lost counts.
"""

from collections.abc import Iterator
from typing import Any

from roofline_mcp.checks.issues import Blame, Issue
from roofline_mcp.checks.session.links import Link
from roofline_mcp.json_values import children, parse_json
from roofline_mcp.observations import Symptom
from roofline_mcp.text import excerpt
from roofline_mcp.wire.reply import Call

_LONGEST_PREFIX = 20


def echo_issues(link: Link) -> Iterator[Issue]:
    """What the client lost of the reply before this turn's, which must itself be sound."""
    if link.relation != "next" or link.turn.noted or not (link.earlier and link.earlier.reply.usable):
        return
    sent, returned = link.earlier.reply.calls, [call for message in link.echo for call in message.calls]
    # Some clients send each call back just before its own result.
    returned += [call for message in link.news for call in message.calls]
    has_results = link.adds("tool")
    # A user who interrupts leaves a reply with its calls taken out, and says something else.
    if not sent or (not has_results and link.adds("user") and not returned):
        return
    by_id = {call.id: call for call in returned}
    for position, call in enumerate(sent):
        twin = by_id.get(call.id) or (returned[position] if len(returned) == len(sent) else None)
        if loss := _loss(call, twin):
            yield _changed(f"The server sent a sound call to `{excerpt(call.name, 40)}`, and {loss}.")
            return
    if not has_results and not link.adds("user"):
        yield _changed(f"The client sent the call to `{excerpt(sent[0].name, 40)}` back with no result.")


def _changed(detail: str) -> Issue:
    return Issue(Symptom.CALL_CHANGED, Blame.STACK, detail)


def _loss(call: Call, twin: Call | None) -> str | None:
    if twin is None:
        return "the client's next request lacks it"
    if twin.values is None:
        return f"the client sent its arguments back as `{excerpt(twin.arguments, 80)}`, which is no JSON object"
    lost = next(_lost_values(call.values, twin.values, ""), None)
    if lost and twin.name.lower() != call.name.lower():
        return f"the client sent it back as a call to `{excerpt(twin.name, 40)}`"
    return lost and f"the client sent it back {lost}"


def _lost_values(sent: Any, returned: Any, path: str) -> Iterator[str]:
    shown = f"`{excerpt(path, 40)}`"
    if isinstance(sent, dict | list) and type(sent) is type(returned):
        kept = dict(children(returned))
        for key, value in children(sent):
            name = f"{path}.{key}" if path else str(key)
            if key in kept:
                yield from _lost_values(value, kept[key], name)
            # A client may rename an argument, or leave out one that says nothing.
            elif value and value not in kept.values():
                yield f"without `{excerpt(name, 40)}`"
    elif sent and returned is None:
        yield f"without {shown}"
    elif isinstance(sent, str) and isinstance(returned, str):
        whole, left = "".join(sent.split()), "".join(returned.split())
        if len(left) < len(whole) and whole.startswith(left):
            yield f"with {shown} cut from {len(sent):,} to {len(returned):,} characters"
        elif whole == left and len(returned.split()) < len(sent.split()) and parse_json(sent) is None:
            yield f"without spaces or line breaks between the words of {shown}"
        elif _lacks_its_start(whole, left):
            yield f"without the start of {shown}: {len(returned):,} of {len(sent):,} characters are left"
        elif _is_misdecoded(whole, left):
            yield f"with characters of {shown} mis-decoded"
        elif len(left) < len(whole) and _has_a_hole(whole, left):
            yield f"with {len(whole) - len(left):,} characters missing inside {shown}"


def _lacks_its_start(whole: str, left: str) -> bool:
    """A client may take off a leading folder or `cd`."""
    lost = whole.removesuffix(left)
    return whole.endswith(left) and len(lost) > _LONGEST_PREFIX and not lost.endswith(("/", "\\", "&&", ";"))


def _is_misdecoded(whole: str, left: str) -> bool:
    """Each byte of a letter becomes a letter of its own, or a mark for an unreadable one."""
    if "\ufffd" in left:
        return "\ufffd" not in whole
    return len(left) > len(whole) and left.encode("ascii", "ignore") == whole.encode("ascii", "ignore")


def _has_a_hole(whole: str, left: str) -> bool:
    """Whether the two ends are kept, as when a delta is lost. A client that drops a leading `cd` keeps only one."""
    head = next(at for at, pair in enumerate(zip(whole, left, strict=False)) if pair[0] != pair[1])
    return head > 0 and not whole.endswith(left) and whole.endswith(left[head:])
