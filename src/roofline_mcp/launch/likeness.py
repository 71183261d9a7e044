"""Signs that a name, a text or a command that names no engine has to do with one."""

import functools
import re
from collections.abc import Sequence
from itertools import takewhile

from roofline_mcp.catalog import programs
from roofline_mcp.catalog.engines import known_engines
from roofline_mcp.engines.programs import (
    engine_of_flags,
    engine_of_model_file,
    find_container_run,
    only_mentions,
    program_name,
)
from roofline_mcp.launch.traced import Traced
from roofline_mcp.text import bare_name
from roofline_mcp.vocabulary import Engine

_PARSER_FLAG = re.compile(r"--(?:dyn-)?(?:tool.call|reasoning).parser")
_MODEL_FLAG = re.compile(r"(?:--model(?:[-_](?:path|id|name|dir))?|-hf)(?:=|$)")
_COMMON_FLAG = re.compile(r"--(?:model.path|tp|context.length)(?:=|$)")
# These take an engine's flags, or name its files, and serve nothing.
_NOT_A_SERVER = "^(?:download|wget|curl|aria2c|run-batch)$|bench|convert|eval"
_HELPER = re.compile(
    r"(?i)(?<![a-z])(?:(?:py)?tests?|check|verify|validate|assert|expect|require|client|train|lint|wait|print|usage"
    r"|has|contains|router|frontend|helm|kubectl|git)(?![a-z])"
)
_SERVER = re.compile(r"(?i)serv(?:e|ing)|launch|start|entrypoint|engine|(?<![a-z])(?:api|llm)(?![a-z])")
_HANDLES_SETTINGS = re.compile(r"(?i)(?<![a-z])(?:flags?|args?|options?|[gs]et|add|patch|estimate|calc)(?![a-z])")
_BEFORE_A_PROGRAM = re.compile(r"|exec|sudo|env|nohup|time|\w+=.*")


@functools.lru_cache(maxsize=1024)
def engine_named(name: str) -> Engine | None:
    """The engine in a key or a value such as `vllmConfig` or `VLLM`."""
    return next((engine for spelling, engine in _spellings() if spelling in bare_name(name)), None)


@functools.lru_cache(maxsize=1024)
def without_engine(key: str) -> str:
    """The key less its case, its punctuation and any engine's name."""
    return re.sub("|".join(spelling for spelling, _ in _spellings()), "", bare_name(key))


@functools.cache
def _spellings() -> list[tuple[str, Engine]]:
    """Longest first, as one engine's name begins another's. Short names such as `llama` are also those of models."""
    pairs = {(bare_name(each.name), each.name) for each in known_engines()}
    # An engine's other names are left out, since they can begin those of other programs.
    programs = (
        each for each in known_engines() if each.command.program and each.command.start[0] not in each.also_called
    )
    pairs |= {(bare_name(each.command.start[0]), each.name) for each in programs}
    return sorted(pairs, key=lambda pair: (-len(pair[0]), pair))


def is_named_after_an_engine(image: str) -> bool:
    """Whether an image's name starts with an engine's.

    True of `vllm/vllm-openai`, and not of a client's image such as `rag-with-vllm`.
    """
    name = bare_name(image.partition("@")[0].rpartition("/")[2])
    return any(name.startswith(spelling) for spelling, _ in _spellings())


def other_engine_in(argv: Sequence[str], image: str | None) -> str | None:
    """The title of an engine that is none of ours, if that is what the command or its image starts."""
    if argv and only_mentions(argv):
        return None
    run = find_container_run(argv)
    image, argv = (argv[run.image_at], argv[run.image_at + 1 :]) if run else (image, argv)
    # A folder's name is no sign of what runs, and neither is a flag's value.
    names = map(program_name, takewhile(lambda word: not word.startswith("--"), argv))
    other, _ = programs.first_mentioned("engines", " ".join([*names, image or ""]).lower())
    return other.title if other else None


def has_only_a_common_flag(argv: Sequence[str]) -> bool:
    """Whether all that points to an engine is one flag that other servers have too."""
    telling = [word for word in argv if engine_of_flags([word]) or has_parser_flag([word])]
    return len(telling) == 1 and bool(_COMMON_FLAG.match(telling[0]))


def has_parser_flag(argv: Sequence[str]) -> bool:
    return any(map(_PARSER_FLAG.match, argv))


def has_engine_flags(argv: Sequence[str]) -> bool:
    return has_parser_flag(argv) or engine_of_flags([word for word in argv if word.startswith("-")]) is not None


def names_a_model(argv: Sequence[str]) -> bool:
    return any(_MODEL_FLAG.match(word) or engine_of_model_file(word) for word in argv)


def flags_in(text: Traced) -> Traced | None:
    """A parser's flag in any text, or else another flag that only an engine has."""
    flags = {found[0]: found for found in reversed(list(re.finditer(r"(?<![\w-])--?[a-z][\w-]+", text.text)))}
    telling = [flag for flag in flags if has_parser_flag([flag])] or [flag for flag in flags if engine_of_flags([flag])]
    return text.group(flags[telling[-1]]) if telling else None


def serves_nothing(argv: Sequence[str], first_flag: int) -> bool:
    others = "|".join([_NOT_A_SERVER, *filter(None, (known.command.other_programs for known in known_engines()))])
    return any(re.search(others, word) for word in argv[: first_flag + 2] if not engine_of_model_file(word))


def may_serve(argv: Sequence[str], first_flag: int) -> bool:
    """Whether an unknown program hands its flags to an engine. Most that have them only check or print them."""
    names = [program_name(word) for word in argv[:first_flag] if not _BEFORE_A_PROGRAM.fullmatch(word)]
    if any(map(_HELPER.search, names[:3])):
        return False
    is_an_engines = any(engine_named(name) and not _HANDLES_SETTINGS.search(name) for name in names)
    if not names or is_an_engines or any(map(_SERVER.search, names)):
        return True
    has_port = any(word.startswith("--port") for word in argv)
    return names_a_model(argv) and (has_port or has_parser_flag(argv))
