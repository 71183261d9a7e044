"""Reading what a user has set for a client. What cannot be read counts as unset, and is the client's to report."""

import re
import tomllib
from collections.abc import Iterator, Sequence
from pathlib import Path

from roofline_mcp import files
from roofline_mcp.errors import BadInput
from roofline_mcp.json_values import Json, as_dict, parse_json

_LARGEST_FILE = 4_000_000
# Strings are matched first, so that what is inside them stays.
_STRING = r"""("(?:[^"\\]|\\.)*+"|'(?:[^'\\\n]|\\.)*+')"""
_COMMENT = re.compile(rf"{_STRING}|//[^\n]*|/\*.*?\*/", re.DOTALL)
_LAST_COMMA = re.compile(rf"{_STRING}|,(?=\s*[}}\]])")
_STRING_OR_BARE_KEY = re.compile(rf"{_STRING}|(?<![\w$])([\w$]++)(?=\s*:)")
_ESCAPE_OR_QUOTE = re.compile(r'\\.|"')


def text_in(path: Path) -> str:
    try:
        return files.read_text(path, _LARGEST_FILE)
    except BadInput:
        return ""


def json_settings(text: str) -> Json:
    """Clients allow comments and a comma after the last item, and some allow bare keys and single quotes."""
    plain = _LAST_COMMA.sub(r"\1", _COMMENT.sub(r"\1", text))
    return as_dict(parse_json(_STRING_OR_BARE_KEY.sub(_in_double_quotes, plain)))


def _in_double_quotes(found: re.Match[str]) -> str:
    inside = found[2] or found[1][1:-1]
    respelt = {"\\'": "'", '"': '\\"'}
    return '"' + _ESCAPE_OR_QUOTE.sub(lambda mark: respelt.get(mark[0], mark[0]), inside) + '"'


def toml_settings(text: str) -> Json:
    try:
        return tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError):
        return {}


def merged(*layers: Json) -> Json:
    """Later layers win, table by table."""
    whole: Json = {}
    for layer in layers:
        for name, value in layer.items():
            whole[name] = merged(as_dict(whole.get(name)), value) if isinstance(value, dict) else value
    return whole


def options_in(words: Sequence[str], *flags: str) -> Iterator[tuple[slice, str]]:
    """Where each of these options stands among a command's words, and its value."""
    for place, word in enumerate(words):
        flag, sign, value = word.partition("=")
        if word == "--":
            return
        if word in flags and place + 1 < len(words):
            yield slice(place, place + 2), words[place + 1]
        elif sign and flag in flags:
            yield slice(place, place + 1), value


def option_in(words: Sequence[str], *flags: str) -> str | None:
    """The last value that is given."""
    return next(reversed([value for _, value in options_in(words, *flags)]), None)
