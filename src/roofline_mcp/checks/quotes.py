"""Telling the markers that an answer quotes from those that it leaks."""

import re

from roofline_mcp.wire.request import Request

_FENCED = re.compile(r"(?ms)^[ \t]{0,8}(```|~~~)[^\n`]{0,80}\n.*?^[ \t]{0,8}\1[`~]{0,8}")
_IN_BACKTICKS = re.compile(r"(``?)(?!`)[^\n]{1,300}?(?<!`)\1(?!`)")
_MARKER = r"[<\[◁][^\s<>\[\]]{1,40}[>\]▷]"
_IN_QUOTES = re.compile(rf"""(?<![^\s(])["'“„‘«*]{{1,2}}(?:{_MARKER}){{1,2}}["'”“’»*]|[「“]{_MARKER}[」”]""")
# Between two words of one line, where neither a template nor a model's format puts a marker.
_AS_A_WORD = re.compile(rf"(?<=[\w,] ){_MARKER}(?=[.,;:]|[ ][^\W\d])")


def unquoted(answer: str, request: Request) -> str:
    """The answer without its code blocks, its inline code and the markers that it only speaks of."""

    def block(found: re.Match[str]) -> str:
        is_last = not answer[found.end() :].strip()
        return found[0] if is_last and _may_be_a_call(found[0], answer, request) else " "

    text = _IN_QUOTES.sub(" ", _IN_BACKTICKS.sub(" ", _FENCED.sub(block, answer)))
    question = next((message.text for message in reversed(request.messages) if message.role == "user"), "")
    asked_about = {marker.replace("/", "") for marker in re.findall(_MARKER, question)}
    return _AS_A_WORD.sub(lambda found: " " if found[0].replace("/", "") in asked_about else found[0], text)


def _may_be_a_call(block: str, answer: str, request: Request) -> bool:
    """Some models end their turn with a real call in a code block. An example names no offered tool."""
    if not request.body:
        return len(block) > len(answer) / 2
    as_named = (rf"""(?:name["']?\s?[:=]\s?["']?|function=|^\W{{0,2}}){re.escape(tool)}\b""" for tool in request.tools)
    is_plain_code = not re.match(r"\W*(?:json|xml|tool\w*|text)?\s*\n", block)
    return not is_plain_code and any(re.search(name, block, re.MULTILINE) for name in as_named)
