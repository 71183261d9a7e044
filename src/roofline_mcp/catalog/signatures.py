"""The messages that engines, templates, proxies and clients are known to print, and finding them in a text."""

import functools
import itertools
import re
from collections.abc import Iterator, Set
from dataclasses import dataclass
from typing import Any

from roofline_mcp.catalog.bugs import bugs
from roofline_mcp.catalog.engines import known_engines, known_front_ends
from roofline_mcp.catalog.location import read_resources
from roofline_mcp.catalog.rules import Rule, build_rule, check_declared

_GAP = "…"
_LONGEST_GAP = 200
# Everything but ASCII letters and digits separates words, so quoting, escaping and wrapping do not matter.
_TO_WORDS = bytes(ord(chr(byte).lower()) if chr(byte).isalnum() and byte < 128 else 32 for byte in range(256))
_ESCAPES = (b"\\n", b"\\t", b"\\u0027", b"\\u0022", b"\\u003c", b"\\u003e", b"&quot;", b"&#39;")
_DENIAL = re.compile(rb"(?:\b(?:no|not|never|without)|n t)(?: an?| any| run| running| ran)? {1,3}(?:cuda )?$")
_GOES_ON = re.compile(r"_|: | [A-Za-z]")
_DECISIVE_WEIGHT = 6.5
_MOST_TRIED = 20
_CHUNK_BYTES = 1 << 20
_SHOWN_BEFORE, _SHOWN_AFTER = 2000, 2000


@dataclass(frozen=True)
class Signature:
    # Any one of these wordings. `…` stands for the words that vary.
    says: tuple[str, ...]
    sources: tuple[str, ...]
    rule: Rule
    # Facts that the message establishes.
    shows: tuple[str, ...] = ()
    # It counts only where the message ends with it.
    is_bare: bool = False

    @property
    def is_decisive(self) -> bool:
        return not self.rule.needs and max(self.rule.weights.values(), default=0) >= _DECISIVE_WEIGHT


@dataclass(frozen=True)
class Sighting:
    signature: Signature
    # The line that holds the message, and where in it the message starts. Untrusted.
    line: str
    column: int


@functools.cache
def signatures() -> tuple[Signature, ...]:
    of_engines = [entry for engine in (*known_engines(), *known_front_ends()) for entry in engine.signature]
    of_others = [entry for program in read_resources("diagnosis/signatures") for entry in program["signature"]]
    plain = [_build(**entry) for entry in (*of_engines, *of_others)]
    return (*plain, *_of_bugs({signature.says for signature in plain}))


def find_signatures(text: str) -> list[Sighting]:
    """The first sighting of each signature, in the order of the text. Takes time linear in its length."""
    flat = _flatten(text)
    vocabulary = _vocabulary(flat)
    spans: dict[int, tuple[int, int]] = {}
    for number, wording, words in _wordings():
        if number not in spans and words <= vocabulary:
            for start, end in _affirmed(wording, flat):
                if not (signatures()[number].is_bare and _GOES_ON.match(text, end - 1)):
                    spans[number] = start, end
                    break
    return [_sighting(signatures()[number], text, *spans[number]) for number in sorted(spans, key=spans.__getitem__)]


def _build(says: list[str], sources: list[str], shows: str = "", *, is_bare: bool = False, **rule: Any) -> Signature:
    check_declared(shows.split(), f"The signature `{says[0]}`")
    return Signature(tuple(says), tuple(sources), build_rule(**rule), tuple(shows.split()), is_bare)


def _of_bugs(taken: Set[tuple[str, ...]]) -> list[Signature]:
    """One signature for each message of a bug, however many bugs or signatures have the same wordings."""
    found: dict[tuple[str, ...], Signature] = {}
    for bug in sorted(bugs(), key=lambda bug: not bug.rule.weights):
        if bug.says and bug.says not in taken:
            found.setdefault(bug.says, Signature(bug.says, bug.sources, bug.rule))
    return list(found.values())


def _affirmed(wording: str, flat: bytes) -> Iterator[tuple[int, int]]:
    for found in itertools.islice(_pattern(wording).finditer(flat), _MOST_TRIED):
        before = flat[max(found.start() - 24, 0) : found.start()]
        if not before[-1:].strip() and not _DENIAL.search(before):
            yield found.span()


def _flatten(text: str) -> bytes:
    """Lower-case words and spaces, one byte for each character."""
    flat = text.encode("ascii", "replace")
    for escape in _ESCAPES:
        flat = flat.replace(escape, b" " * len(escape))
    return flat.translate(_TO_WORDS) + b" "


def _vocabulary(flat: bytes) -> set[bytes]:
    """The words of all wordings that occur in the text, gathered a chunk at a time to bound the memory."""
    wanted, present, start = _all_words(), set[bytes](), 0
    while start < len(flat):
        end = flat.find(b" ", min(start + _CHUNK_BYTES, len(flat) - 1)) + 1
        present |= wanted.intersection(flat[start:end].split())
        start = end
    return present


@functools.cache
def _wordings() -> list[tuple[int, str, frozenset[bytes]]]:
    return [
        (number, wording, frozenset(_flatten(wording).split()))
        for number, signature in enumerate(signatures())
        for wording in signature.says
    ]


@functools.cache
def _all_words() -> frozenset[bytes]:
    return frozenset[bytes]().union(*(words for _, _, words in _wordings()))


@functools.cache
def _pattern(wording: str) -> re.Pattern[bytes]:
    first, *rest = (rb" {1,40}+".join(_flatten(part).split()) for part in wording.split(_GAP))
    # Each gap is atomic, so a failed match never tries the combinations of their lengths.
    return re.compile(first + b" " + b"".join(rb"(?>.{0,%d}?(?<= )%s )" % (_LONGEST_GAP, part) for part in rest))


def _sighting(signature: Signature, text: str, start: int, end: int) -> Sighting:
    window = max(start - _SHOWN_BEFORE, 0)
    line_start = max(text.rfind("\n", window, start) + 1, window)
    line_end = text.find("\n", end - 1, end + _SHOWN_AFTER)
    return Sighting(signature, text[line_start : end + _SHOWN_AFTER if line_end < 0 else line_end], start - line_start)
