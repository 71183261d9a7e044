"""The files in resources/front_ends/, each laid over its engine's. docs/knowledge.md explains the fields."""

from collections.abc import Sequence
from dataclasses import dataclass

from roofline_mcp.catalog.location import read_resource
from roofline_mcp.json_values import Json
from roofline_mcp.vocabulary import Engine, FrontEndName

# In these tables a front end states only the keys that differ. Any other table takes the place of the engine's.
_MERGED = ("front_end", "identity", "command", "options", "steps", "fixes")
_NEVER = "(?!)"


@dataclass(frozen=True)
class FrontEnd:
    """A program that takes an engine's requests and parses its output in its place, under names of its own."""

    name: FrontEndName
    engine: Engine
    like: FrontEndName | None = None
    variable: str | None = None
    needs_word: str | None = None
    lacks: Sequence[str] = ()
    has_own_releases: bool = False


def front_end_table(name: FrontEndName) -> Json:
    """All that holds for the front end, in the form of an engine's file."""
    own = read_resource(f"front_ends/{name}")
    like = own["front_end"].get("like")
    stated = _laid_over({**read_resource(f"front_ends/{like}"), "signature": []}, own) if like else own
    front_end = {**stated["front_end"], "name": name}
    table = _laid_over(_inherited(read_resource(f"engines/{front_end['engine']}")), stated)
    options = {option: entry for option, entry in table["options"].items() if option not in front_end.get("lacks", ())}
    return {**table, "name": front_end["engine"], "front_end": front_end, "options": options}


def _inherited(engine: Json) -> Json:
    """The engine's file, less the signs that it runs by itself, its own messages, and the parsers that we can run."""
    not_started: Json = {"serving_programs": [], "modules": [], "program": None}
    own_to_it: Json = {"mentioned_as": _NEVER, "signature": [], "package": None}
    return _laid_over(engine, {"command": not_started, "identity": {"owned_by": None}, **own_to_it})


def _laid_over(lower: Json, upper: Json) -> Json:
    merged = {name: {**lower.get(name, {}), **upper.get(name, {})} for name in _MERGED}
    return {**lower, **upper, **merged, "intake": [*lower.get("intake", ()), *upper.get("intake", ())]}
