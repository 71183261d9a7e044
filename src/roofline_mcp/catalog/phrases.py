"""The ways in which people describe a symptom and its circumstances, as patterns over a vocabulary of concepts."""

import functools
import re
from collections import defaultdict
from dataclasses import dataclass
from typing import Literal

from roofline_mcp.catalog.location import read_resource, read_resources
from roofline_mcp.catalog.rules import check_declared

NEGATION = "NOT"

_GAPS = {"~": 3, "~~": 7, "~~~": 20}
_WORD = re.compile(r"[a-z]+|\d+|,")
# `reasoning` must stay apart from `reason`, and `exceed` is no past tense.
_ENDING = re.compile(r"(?<=\w{3})(?<!reason)(?:ing|(?<!e)ed)s?$|(?<=\w[^sui])s$|(?<=^us)(?:ing|ed|es?)$")
_DOUBLED = re.compile(r"([^aeiou\d])\1$")

# The tables of the files in phrases/.
Place = Literal["clauses", "failing", "working", "ruled_out", "anywhere"]


@dataclass(frozen=True)
class Term:
    # Any one of these concepts or stems, at most `gap` words after the term before it.
    names: frozenset[str]
    gap: int


# Runs of terms that must all be in one sentence, in any order.
Pattern = tuple[tuple[Term, ...], ...]


@dataclass(frozen=True)
class Phrase:
    patterns: tuple[Pattern, ...]
    # It does not count in a sentence that matches one of these.
    exceptions: tuple[Pattern, ...]


def stems(text: str) -> list[str]:
    """The words and commas of a text, so that `calls`, `called` and `tool_call` share a stem."""
    text = text.lower()
    for spelling, word in _respellings():
        text = spelling.sub(f" {word} ", text)
    return [_stem(word) for word in _WORD.findall(text)]


@functools.cache
def phrases(place: Place) -> dict[str, Phrase]:
    """The phrases by the fact that each one states, or for `clauses` by the kind of clause."""
    found = {
        name: Phrase(_patterns(lines, excepted=False), _patterns(lines, excepted=True))
        for topic in read_resources("diagnosis/phrases")
        for name, lines in topic.get(place, {}).items()
    }
    check_declared(() if place == "clauses" else found, "A phrase")
    return found


@functools.cache
def vocabulary() -> dict[str, list[tuple[tuple[str, ...], str]]]:
    """By its first stem: each word or idiom, and the concept that it stands for."""
    entries, concepts = defaultdict(list), read_resource("diagnosis/concepts")["concepts"]

    def members(concept: str) -> list[str]:
        return [word for name in concepts[concept].split() for word in (members(name) if name.isupper() else [name])]

    for concept in concepts:
        for idiom in {tuple(map(_stem, member.split("_"))) for member in members(concept)}:
            entries[idiom[0]].append((idiom, concept))
    return dict(entries)


@functools.cache
def _respellings() -> list[tuple[re.Pattern[str], str]]:
    return [(re.compile(spelling), word) for word, spelling in read_resource("diagnosis/concepts")["respelled"].items()]


@functools.cache
def _base_forms() -> dict[str, str]:
    return {
        form: base for base, forms in read_resource("diagnosis/concepts")["irregular"].items() for form in forms.split()
    }


@functools.lru_cache(maxsize=8192)
def _stem(word: str) -> str:
    bare = _DOUBLED.sub(r"\1", _ENDING.sub("", _base_forms().get(word, word)))
    if len(bare) > 3:
        return bare[:-1] + "i" if bare.endswith("y") else bare.removesuffix("e")
    return bare


def _patterns(lines: str, *, excepted: bool) -> tuple[Pattern, ...]:
    chosen = (line.strip() for line in lines.splitlines() if line.strip().startswith("!") == excepted)
    return tuple(tuple(map(_run, line.removeprefix("!").split("&"))) for line in chosen if line)


def _run(text: str) -> tuple[Term, ...]:
    terms, gap = [], 0
    for token in text.split():
        if token not in _GAPS:
            terms.append(Term(frozenset(name if name.isupper() else _stem(name) for name in token.split("|")), gap))
        gap = _GAPS.get(token, 0)
    return tuple(terms)
