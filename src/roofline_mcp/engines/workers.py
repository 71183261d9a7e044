"""An engine whose workers and front end are started apart: which of them belong together."""

import re
from collections.abc import Sequence

from roofline_mcp.catalog.engines import known_engine, python_engines
from roofline_mcp.engines.arguments import EngineCommand
from roofline_mcp.engines.programs import Program
from roofline_mcp.vocabulary import Engine


def find_front_end(engine: Engine, argv: Sequence[str]) -> Program | None:
    """The front end of this engine's workers, if the command starts it."""
    module = known_engine(engine).command.worker_of
    return Program(engine, argv.index(module) + 1) if module and module in argv else None


def may_meet(front_end: EngineCommand, worker: EngineCommand) -> bool:
    """False where both say where they look for each other, and disagree."""
    stated = front_end.values.keys() & worker.values.keys() & set(known_engine(worker.engine).command.meets_by)
    return front_end.engine == worker.engine and all(front_end.values[name] == worker.values[name] for name in stated)


def is_sole_worker(front_end: EngineCommand, workers: Sequence[EngineCommand]) -> bool:
    """Whether just one of the workers may be behind it, and it uses the parsers that this one names."""
    option = known_engine(front_end.engine).options.get("foreign_parsers")
    if option and front_end.values.get(option.name) not in (None, option.unset_by):
        return False
    return sum(may_meet(front_end, worker) for worker in workers) == 1


def foreign_parsers_in(engine: Engine, text: str) -> str | None:
    """The setting, as a flag, with which a file or a report has the front end use another engine's parsers."""
    option = known_engine(engine).options.get("foreign_parsers")
    if option is None:
        return None
    names = "|".join(re.escape(name) for name in (*option.spellings, option.variable) if name)
    # Its own messages suggest the flag in this form.
    text = re.sub(rf"'{option.flag} \w+'", "", text)
    values = re.findall(rf"(?m)^[^#\n]*?(?:{names})[-\s\\\"',:=]{{1,60}}(?:value:[ \"']+)?(\w+)", text)
    return next((f"{option.flag} {value}" for value in values if value in python_engines()), None)
