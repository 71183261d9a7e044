"""The outer members of a message that cannot be parsed whole. Clients put `id` before `params` or after it."""

import re

from roofline_mcp.json_values import Json, as_dict, map_strings, parse_json
from roofline_mcp.text import encodable

_STRING = r'"(?:[^"\\]|\\.)*+"'
_SCALAR = rf"(?:{_STRING}|[\w.+-]++)"
_MEMBER = rf"\s*+{_STRING}\s*+:\s*+{_SCALAR}\s*+"
# A value counts only once something follows it: a number that is cut off would be another request's id.
_FIRST = re.compile(rf"\s*+\{{((?:{_MEMBER},)*+)\s*+({_STRING})?")
_LAST = re.compile(rf"((?:,{_MEMBER})++)\}}\s*+\Z")


def first_members(head: str) -> Json | None:
    """Those before the first long or nested value, whose own name is given with None. None if it is no object."""
    if not (found := _FIRST.match(head)):
        return None
    return _members(f"{found[1]}{found[2]}:null" if found[2] else found[1].removesuffix(","))


def last_members(tail: str) -> Json:
    """Those after the last long or nested value."""
    found = _LAST.search(tail)
    return _members(found[1].removeprefix(",")) if found else {}


def _members(text: str) -> Json:
    return as_dict(map_strings(parse_json(f"{{{text}}}"), encodable))
