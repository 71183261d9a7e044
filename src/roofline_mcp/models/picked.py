"""The tool parser that an engine takes from a model's own files, with no flag."""

from roofline_mcp.catalog.engines import known_engines
from roofline_mcp.catalog.registry import registry_for
from roofline_mcp.models.detection import Metadata, Picked
from roofline_mcp.vocabulary import Engine


def picked_parsers(found: Metadata) -> dict[Engine, Picked]:
    """For each engine that does so. Empty where none of the files was seen."""
    if found.template is None and found.named_parsers is None:
        return {}
    return {each.name: _picked(found, each.name) for each in known_engines() if each.parsers.picks_from_files}


def _picked(found: Metadata, engine: Engine) -> Picked:
    if named := (found.named_parsers or {}).get(engine):
        return Picked(named, is_named=True)
    # Of a list of named templates none is searched.
    source = found.template.text if found.template and not found.template.listed_as else ""
    return Picked(registry_for(engine).pick("tool", template=source, tokens=found.special_tokens))
