"""Whether text that the model wrote is a call that a parser could have read."""

import json
import re
from dataclasses import dataclass
from typing import Literal

from roofline_mcp.catalog.formats import classify_call_text

Flaw = Literal["malformed", "unfinished"]

_LONGEST_READ = 20_000
_TAG = re.compile(r"<(/?)([\w:]{0,24}(?:call|calls|function|invoke|parameter|arg_\w{1,8}))\b[^<>\n]{0,120}>")
_UNCLOSED_TAG = re.compile(r"<(?:function|parameter)=[\w.:-]{1,80}[<\n]")
_JSON_BODY = re.compile(r'>\s{0,8}(\{\s{0,16}"name")')
_LEFT_OUT = re.compile(r"…|\.\.\.")


@dataclass(frozen=True)
class CallText:
    # An id in catalog.formats.
    format: str | None
    flaw: Flaw | None = None
    sentence: str = ""


def read_call_text(text: str) -> CallText:
    text = text[:_LONGEST_READ]
    format_id = classify_call_text(text)
    opened = {tag[2] for tag in _TAG.finditer(text) if not tag[1]}
    closed = {tag[2] for tag in _TAG.finditer(text) if tag[1]}
    if opened and (orphans := sorted(closed - opened)):
        return CallText(format_id, "malformed", f"The model closes `</{orphans[0]}>` without having opened it.")
    if _UNCLOSED_TAG.search(text):
        return CallText(format_id, "malformed", "The model leaves out the `>` of a tag.")
    if _LEFT_OUT.search(text):
        return CallText(format_id)
    if (body := _JSON_BODY.search(text)) and not _is_json(text, body.start(1)):
        if closed:
            return CallText(format_id, "malformed", "The JSON that the model wrote inside the call is not valid.")
        return CallText(format_id, "unfinished", "The call stops before its end.")
    return CallText(format_id)


def _is_json(text: str, start: int) -> bool:
    try:
        json.JSONDecoder(strict=False).raw_decode(text, start)
    except (ValueError, RecursionError):
        return False
    return True
