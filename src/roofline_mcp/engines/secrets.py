"""The keys that an engine's command holds, and the words of ours that no key may hide."""

import functools
import re
from collections.abc import Iterator, Mapping, Sequence

from roofline_mcp.catalog.engines import known_engine, known_engines, known_front_ends
from roofline_mcp.catalog.registry import described_names, every_name
from roofline_mcp.engines.arguments import EngineCommand, Occurrence
from roofline_mcp.engines.flags import CHANGEABLE
from roofline_mcp.redaction import names_a_secret
from roofline_mcp.vocabulary import KINDS

# A variable that no file sets stays as its name.
_REFERENCE = re.compile(r"\$\{?[A-Z_][A-Z0-9_]*\}?")


def secrets_of(
    command: EngineCommand, argv: Sequence[str], occurrences: Sequence[Occurrence], environ: Mapping[str, str]
) -> list[str]:
    """Every key in the command's flags, its config file and its variables, those that are overridden too."""
    given = [value for value in _given(command, argv, occurrences, environ) if not _REFERENCE.fullmatch(value)]
    # llama.cpp takes several keys with commas between them.
    return [*given, *(part.strip() for value in given if "," in value for part in value.split(","))]


def gives_a_secret(found: Occurrence) -> bool:
    return found.option.is_secret if found.option else names_a_secret(found.flag)


def _given(
    command: EngineCommand, argv: Sequence[str], occurrences: Sequence[Occurrence], environ: Mapping[str, str]
) -> Iterator[str]:
    secret = {name for name, option in known_engine(command.front).options.items() if option.is_secret}
    yield from (value for name, value in command.values.items() if name in secret and isinstance(value, str))
    yield from (value for name, value in environ.items() if names_a_secret(name))
    for found in occurrences:
        if gives_a_secret(found):
            yield argv[found.start].partition("=")[2]
            yield from argv[found.start + 1 : found.end]


def is_own_word(key: str) -> bool:
    """Whether it is all or part of an engine's name, a parser's name or a flag that we give."""
    return key in _own_words()


@functools.cache
def _own_words() -> str:
    words: list[str] = []
    for engine in (*known_engines(), *known_front_ends()):
        words += [engine.name, engine.title]
        words += [option.flag for option in engine.options.values() if option.name in CHANGEABLE]
        for kind in KINDS:
            words += every_name(engine.front, kind) | described_names(engine.front, kind)
    return "\0".join(words)
