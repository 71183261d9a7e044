"""The terms of a report, by which it is compared with others: words, concepts, and pairs of each."""

from itertools import pairwise

from roofline_mcp.catalog.phrases import stems
from roofline_mcp.diagnosis.described.wording import read_sentence

# People describe a fault before or after what they paste.
_READ_AT_EACH_END = 1000
_WORDS_BETWEEN_CONCEPTS = 4


def read_terms(text: str) -> frozenset[str]:
    """The terms of a text, each named `kind:term`."""
    head, rest = text[:_READ_AT_EACH_END], text[_READ_AT_EACH_END:]
    words = [word for word in stems(head + rest[-_READ_AT_EACH_END:]) if word != ","]
    concepts: list[list[str]] = [[] for _ in words]
    for name, spans in read_sentence(words).spans.items():
        for start, _ in spans if name.isupper() else ():
            concepts[start].append(name)
    terms = {f"word:{word}" for word in words} | {f"words:{one} {other}" for one, other in pairwise(words)}
    for position, names in enumerate(concepts):
        following = {
            name for later in concepts[position + 1 : position + 1 + _WORDS_BETWEEN_CONCEPTS] for name in later
        }
        terms |= {f"concept:{name}" for name in names}
        terms |= {f"concepts:{name} {other}" for name in names for other in following}
    return frozenset(terms)
