"""`profiles/NAME.env`: a few variables from which the engine's command is built."""

import os
import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import get_args

from roofline_mcp.catalog.engines import known_engine, known_engines
from roofline_mcp.engines.flags import model_flag
from roofline_mcp.engines.programs import engine_of_flags, engine_of_variables
from roofline_mcp.errors import BadInput
from roofline_mcp.launch.invocation import Document, Invocation, Patch, after
from roofline_mcp.launch.sources import Sources, View
from roofline_mcp.launch.traced import Traced, backslashing, plain
from roofline_mcp.launch.variables import dotenv_variables, entries, interpolate
from roofline_mcp.launch.words import Word, assignment, assignments, split_words, texts, unwritten
from roofline_mcp.text import bare_name, did_you_mean, excerpt
from roofline_mcp.vocabulary import Engine

_OPTIONS = {
    "MODEL": "model",
    "SERVED_NAME": "served_name",
    "HOST": "host",
    "PORT": "port",
    "TP": "tensor_parallel",
    "MAX_MODEL_LEN": "context",
    "GPU_MEM_UTIL": "memory_share",
}
_KEYS = (*_OPTIONS, "RUNTIME", "EXTRA_ARGS", "CMD")


def read(document: Document, sources: Sources) -> list[Invocation]:
    inherited = {"HOME": plain(str(Path.home()))}
    variables = {name: value for name, value in dotenv_variables(document.text, inherited).items() if value}
    environ = {name: value for name, value in variables.items() if name not in _KEYS}
    folder = document.path.parent
    view = View(str(folder.parent if folder.name == "profiles" else folder))
    if "CMD" in variables:
        words = split_words(interpolate(variables["CMD"], inherited | variables, "$"))
        first = next((at for at, word in enumerate(words) if not assignment(word.value)), 0)
        return [Invocation(words[first:], view, environ | assignments(word.value for word in words[:first]))]
    if "RUNTIME" not in variables and folder.name != "profiles":
        return _on_its_own(variables, view, sources)
    extra = split_words(variables.get("EXTRA_ARGS", Traced()))
    engine = _engine(variables, texts(extra), sources)
    written = dict(entries(document.text)).get("EXTRA_ARGS")
    if written and not re.match(r"""["']|\S+\s+[^#\s]""", written.text):
        # People also `source` these files, so a second word needs quotes around both.
        extra = [Word(word.value) for word in extra]
    return [
        Invocation(
            [*unwritten(*known_engine(engine).command.start), *_flags(engine, variables), *extra],
            view,
            environ | _engine_variables(engine, variables),
            add_flags=lambda flags: [_with_extra(document.text, flags)],
        )
    ]


def _on_its_own(variables: Mapping[str, Traced], view: View, sources: Sources) -> list[Invocation]:
    """The environment file of a unit or a script. A variable that we added would reach no command."""
    flags = [word for value in variables.values() if value.text.startswith("-") for word in split_words(value)]
    engine = engine_of_flags(texts(flags)) or engine_of_variables(variables)
    if engine is None and not any("parser" in word.text for word in flags):
        return []
    sources.warn("This file only sets variables. To be sure of the command, name the unit or script that reads it.")
    engine = engine or sources.assumed_engine
    models = [value for name, value in variables.items() if re.fullmatch(r"(?:\w+_)?MODEL(?:_ID|_PATH)?", name)]
    model = {"MODEL": models[0]} if models else {}
    return [
        Invocation([*unwritten(*known_engine(engine).command.start), *_flags(engine, model), *flags], view, variables)
    ]


def _engine(variables: Mapping[str, Traced], extra: list[str], sources: Sources) -> Engine:
    if "RUNTIME" in variables:
        runtime = variables["RUNTIME"].text
        for engine in known_engines():
            if bare_name(runtime) in map(bare_name, (engine.name, *engine.also_called)):
                return engine.name
        raise BadInput(f"RUNTIME cannot be `{excerpt(runtime, 40)}`.", did_you_mean(runtime, get_args(Engine)))
    return engine_of_flags([variables.get("MODEL", Traced()).text, *extra]) or sources.assumed_engine


def _flags(engine: Engine, variables: Mapping[str, Traced]) -> list[Word]:
    words = []
    for key, name in _OPTIONS.items():
        option, value = known_engine(engine).options.get(name), variables.get(key)
        if not (option and option.spellings and value):
            continue
        flags = [option.flag]
        if key == "MODEL":
            value = plain(os.path.expanduser(value.text)) if value.text.startswith("~") else value  # noqa: PTH111
            is_repository = re.fullmatch(r"[\w-][\w.-]*/[\w.:-]+(?<!\.gguf)", value.text)
            flags = model_flag(engine, is_repository=bool(is_repository))
        words += [*unwritten(*flags), Word(value)]
    return words


def _engine_variables(engine: Engine, variables: Mapping[str, Traced]) -> dict[str, Traced]:
    """The profile's settings that this engine takes only as variables."""
    values = {name: variables[key] for key, name in _OPTIONS.items() if key in variables}
    if "host" in values or "port" in values:
        port = plain(":") + values["port"] if "port" in values else Traced()
        values["address"] = values.get("host", plain("127.0.0.1")) + port
    flagless = [option for option in known_engine(engine).options.values() if not option.spellings]
    return {option.variable: values[option.name] for option in flagless if option.variable and option.name in values}


def _with_extra(text: Traced, flags: Sequence[str]) -> Patch:
    added = backslashing('"\\$`')(shlex.join(flags))
    lines = list(re.finditer(r"(?m)^[ \t]*(?:export[ \t]+)?EXTRA_ARGS[ \t]*(=[ \t]*+(?!#)(\S*)|=)", text.text))
    if not lines:
        return after(text.strip(), f'\nEXTRA_ARGS="{added}"')
    kept = (lines[-1][2] or "").strip("\"'")
    return Patch(text.group(lines[-1], 1).spots()[-1], f'="{kept} {added}"' if kept else f'="{added}"')
