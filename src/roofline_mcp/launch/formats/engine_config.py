"""The YAML file behind an engine's `--config`."""

from dataclasses import dataclass

from roofline_mcp.catalog.engines import engines_by_rank
from roofline_mcp.engines.arguments import Values, find_option
from roofline_mcp.engines.programs import Program, engine_of_flags
from roofline_mcp.launch.invocation import Document, Invocation
from roofline_mcp.launch.sources import Sources
from roofline_mcp.launch.words import unwritten
from roofline_mcp.launch.yaml_nodes import Node, first_document
from roofline_mcp.vocabulary import DEFAULT_ENGINE, Engine

_TRUE = ("true", "yes", "on")


@dataclass(frozen=True)
class EngineConfig:
    root: Node
    # The key that sets each option that we know.
    keys: dict[str, str]
    values: Values


def read(document: Document, sources: Sources) -> list[Invocation]:
    flags = [f"--{key}" for key in first_document(document.text).entries]
    engine = engine_of_flags(flags) or _engine_by_name(document, sources)
    if not any(find_option(engine, flag.replace("_", "-")) for flag in flags if flag not in ("--host", "--port")):
        return []
    view = document.view.mounting(document.path.name, document.text)
    return [Invocation(unwritten(engine, "serve", "--config", document.path.name), view, program=Program(engine, 2))]


def _engine_by_name(document: Document, sources: Sources) -> Engine:
    """Of the engines that take such a file: the one that it names, else the one that the call does."""
    takers = [engine.name for engine in engines_by_rank() if "config_file" in engine.options]
    text = f"{document.path.name} {document.text.text}"
    # The default's name often stands in other engines' files, as in a path.
    named = [engine for engine in takers if engine in text and engine != DEFAULT_ENGINE]
    return next(engine for engine in (*named, sources.assumed_engine, DEFAULT_ENGINE) if engine in takers)


def read_config(engine: Engine, root: Node) -> EngineConfig:
    keys: dict[str, str] = {}
    values: dict[str, str | bool] = {}
    for key, (_, node) in root.entries.items():
        flag = f"--{key}".replace("_", "-")
        if option := find_option(engine, flag):
            keys[option.name] = key
            text = next((item.text for item in node.one_or_many), "")
            if option.takes == "nothing":
                values[option.name] = text.lower() in _TRUE and flag not in option.negations
            elif text:
                values[option.name] = text
    return EngineConfig(root, keys, values)
