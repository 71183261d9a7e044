"""The tool parser that an engine takes from a model's own files, with no flag."""

from roofline_mcp.catalog.engines import KnownEngine, known_engines
from roofline_mcp.models.detection import Metadata, Picked
from roofline_mcp.vocabulary import Engine


def picked_parsers(found: Metadata) -> dict[Engine, Picked]:
    """For each engine that does so. Empty where none of the files was seen."""
    if found.template is None and found.named_parsers is None:
        return {}
    return {engine.name: _picked(found, engine) for engine in known_engines() if engine.parsers.picks}


def _picked(found: Metadata, engine: KnownEngine) -> Picked:
    if named := (found.named_parsers or {}).get(engine.name):
        return Picked(named, is_named=True)
    # Of a list of named templates none is searched.
    source = found.template.text if found.template and not found.template.listed_as else ""
    for pick in engine.parsers.picks:
        if all(text in source for text in pick.if_text) and set(pick.if_tokens) <= set(found.special_tokens):
            return Picked(pick.name)
    return Picked(None)
