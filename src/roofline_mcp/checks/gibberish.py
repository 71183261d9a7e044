"""Telling a model's garbage from an answer, in any language."""

import re
import unicodedata
import zlib

from roofline_mcp.catalog.formats import has_call_markup

_SAMPLE = 4000
# A loop is a passage that comes this often in a row, over at least this many characters and half of the text.
_LEAST_ROUNDS, _SHORTEST_LOOP = 6, 100
_SCRIPTS = ("CYRILLIC", "ARABIC", "HEBREW", "THAI", "HANGUL", "CJK", "DEVANAGARI", "BENGALI", "TAMIL")
# Sound text glues Latin terms to any script, and seldom two others together. Tokens drawn at random glue them all.
_MOST_GLUED_SCRIPTS = 2
_END_OF_JSON = re.compile(r'(?:^|["\d\]}\n]|true|false|null)\s*}$')
_ENGLISH_WORDS = re.compile(r"(?i)\b(?:the|a|an|is|are|to|of|in|and|for|i|you|it|that|with|on|can)\b")
_SENTENCE = re.compile(r"(?:^|[.!?]\s)\W{0,3}(\w)[\w\s,'’-]{20,300}[.!?:]", re.MULTILINE)


def is_gibberish(text: str, *, is_probed: bool = False) -> bool:
    """`is_probed` says that it answers one of our probes, none of which asks for code, a table or a list."""
    sample = text[:_SAMPLE]
    if has_call_markup(sample) or is_tail_of_json(sample):
        return False
    if _ends_in_a_loop(text[-_SAMPLE:].rstrip()) or len(_glued_scripts(sample)) > _MOST_GLUED_SCRIPTS:
        return True
    return is_probed and _is_no_prose(sample)


def is_tail_of_json(text: str) -> bool:
    return bool(_END_OF_JSON.search(text.rstrip()[-20:])) and text.count("}") > text.count("{")


def _ends_in_a_loop(text: str) -> bool:
    tail = text[-max(len(text) // 2, _SHORTEST_LOOP) :]
    periods = range(1, len(tail) // _LEAST_ROUNDS + 1)
    # A long rule, or a number's zeros, is no loop.
    is_worded = len(tail) >= _SHORTEST_LOOP and bool(tail.strip("=-_*~|:0, \n"))
    return is_worded and any(tail.endswith(tail[:-period]) for period in periods)


def _glued_scripts(text: str) -> set[str]:
    """The scripts that meet another one inside a word."""
    glued: set[str] = set()
    for word in re.findall(r"[^\W\d_]+", "" if text.isascii() else text):
        scripts = {unicodedata.name(letter, "").partition(" ")[0] for letter in word}.intersection(_SCRIPTS)
        if len(scripts) > 1:
            glued |= scripts
    return glued


def _is_no_prose(text: str) -> bool:
    """Whether it begins as no sentence does, repeats itself, or is many words with no English and no sentence."""
    data = text.encode(errors="replace")
    if re.match(r"""\s*["']?[:;,]""", text) or (len(data) >= 100 and len(zlib.compress(data)) < 20 + len(data) / 6):
        return True
    words = len(re.findall(r"[A-Za-z]+", text))
    is_english = len(_ENGLISH_WORDS.findall(text)) >= words / 25
    has_sentences = any(not start.islower() for start in _SENTENCE.findall(text))
    return words >= 30 and not (is_english or has_sentences or re.search("[{`]", text))
