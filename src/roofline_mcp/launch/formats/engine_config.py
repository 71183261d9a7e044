"""The YAML file behind an engine's `--config`."""

import contextlib
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from roofline_mcp.catalog.engine_command import Option
from roofline_mcp.catalog.engines import engines_by_rank, known_engine
from roofline_mcp.catalog.launchers import launchers
from roofline_mcp.engines.arguments import Values, find_option
from roofline_mcp.engines.programs import Program, engine_of_flags
from roofline_mcp.launch.invocation import Document, Invocation
from roofline_mcp.launch.likeness import engine_named, has_engine_flags
from roofline_mcp.launch.sources import Sources, View
from roofline_mcp.launch.words import unwritten
from roofline_mcp.launch.yaml_nodes import Node, first_document
from roofline_mcp.redaction import names_a_secret
from roofline_mcp.vocabulary import DEFAULT_ENGINE, Engine

_TRUE = ("true", "yes", "on")
_TELLING = {"served_name", "tensor_parallel", "kv_cache_type", "chat_template"}
_HOLDS_A_MAPPING = re.compile(r"(?:config|kwargs|overrides|args|prompt|scaling|params|loras)$")


@dataclass(frozen=True)
class EngineConfig:
    root: Node
    # The key that sets each option that we know.
    keys: dict[str, str]
    values: Values

    def mapping_of(self, option: Option) -> Node:
        """The mapping that holds the option's key, or would."""
        return _section(self.root, option)

    @property
    def secrets(self) -> list[str]:
        """`values` has only the first of a list of keys."""
        nodes = [node for key, (_, node) in self.root.entries.items() if names_a_secret(key)]
        return [item.text for node in nodes for item in node.one_or_many]


def is_config(document: Document, named: Engine | None) -> bool:
    """Whether every key is a flag, and something shows that they are an engine's. Many tools have a `model`."""
    root = first_document(document.text)
    keys = list(root.entries)
    if _engine_by_sections(document, named):
        return True
    if any(node.kind == "mapping" and not _HOLDS_A_MAPPING.search(key) for key, (_, node) in root.entries.items()):
        return False
    return are_flags(keys, is_named=bool(named or engine_named(document.path.name) or "--config" in document.text.text))


def _engine_by_sections(document: Document, named: Engine | None) -> Engine | None:
    """The engine whose file has sections, if this has no others and its keys or a name show that it is that one."""
    root = first_document(document.text)
    for engine in engines_by_rank():
        if root.entries and root.entries.keys() <= set(engine.command.config.sections):
            found = read_config(engine.name, root).keys
            is_named = engine.name == named or re.search(engine.mentioned_as, str(document.path).lower())
            if is_named or "tool_parser" in found or len(found.keys() - {"host", "port"}) > 1:
                return engine.name
    return None


def usual_config(engine: Engine, view: View, sources: Sources) -> str | None:
    """The file that the engine reads unasked, if it is there. An absolute path is the one in its image."""
    for name in known_engine(engine).command.config.usual_paths:
        found = None if view.is_local and name.startswith("/") else view.locate(name)
        if sources.exists(found) if isinstance(found, Path) else found is not None:
            return name
    return None


def _takers_of_flat_files() -> list[Engine]:
    engines = engines_by_rank()
    return [each.name for each in engines if "config_file" in each.options and not each.command.config.sections]


def are_flags(keys: Sequence[str], *, is_named: bool = False) -> bool:
    """Whether each key could be a flag of an engine, and one is none but an engine's. Any will do if `is_named`."""
    first_words = launchers().engine_config.first_words.split()
    flags = ["--" + key.lstrip("-").replace("_", "-") for key in keys]
    for key, flag in zip(keys, flags, strict=True):
        is_spelled_as_one = "-" in key or flag.split("-")[2] in first_words
        if not (is_spelled_as_one and re.fullmatch(r"[a-z0-9._-]+", key)):
            return False
    takers = _takers_of_flat_files()
    options = {option.name for engine in takers for flag in flags if (option := find_option(engine, flag))}
    return has_engine_flags(flags) or bool(options - {"host", "port"} if is_named else options & _TELLING)


def read(document: Document, sources: Sources) -> list[Invocation]:
    flags = [f"--{key}" for key in first_document(document.text).entries]
    if engine := _engine_by_sections(document, sources.engine):
        # Whatever its name, it is read as the file that the engine finds by itself, and so shows no command.
        usual = known_engine(engine).command.config.usual_paths[0]
        return [Invocation(unwritten(), document.view.mounting(usual, document.text), program=Program(engine, 0))]
    engine = engine_of_flags(flags) or _engine_by_name(document, sources)
    view = document.view.mounting(document.path.name, document.text)
    return [Invocation(unwritten(engine, "serve", "--config", document.path.name), view, program=Program(engine, 2))]


def _engine_by_name(document: Document, sources: Sources) -> Engine:
    """Of the engines that take such a file: the one that it names, else the one that the call does."""
    takers = _takers_of_flat_files()
    text = f"{document.path.name} {document.text.text}"
    # The default's name often stands in other engines' files, as in a path.
    named = [engine for engine in takers if engine in text and engine != DEFAULT_ENGINE]
    return next(engine for engine in (*named, sources.assumed_engine, DEFAULT_ENGINE) if engine in takers)


def read_config(engine: Engine, root: Node) -> EngineConfig:
    keys: dict[str, str] = {}
    values: dict[str, str | bool] = {}
    for option, key, node in _entries(engine, root):
        keys[option.name] = key
        text = next((item.value.shown for item in node.one_or_many if item.value.known), "")
        if option.takes == "nothing":
            values[option.name] = text.lower() in _TRUE and _as_flag(key) not in option.negations
        elif option.unset_by == "false" and text:
            values[option.name] = "true" if text.lower() in _TRUE else "false"
        elif text := text or _as_json(node):
            values[option.name] = text
    return EngineConfig(root, keys, values)


def _entries(engine: Engine, root: Node) -> Iterator[tuple[Option, str, Node]]:
    known = known_engine(engine)
    if known.command.config.sections:
        for option in known.options.values():
            if option.key and (entry := _section(root, option).entries.get(option.key[-1])):
                yield option, option.key[-1], entry[1]
        return
    for key, (_, node) in root.entries.items():
        if flat := find_option(engine, _as_flag(key)):
            yield flat, key, node


def _section(root: Node, option: Option) -> Node:
    for key in option.key[:-1]:
        root = root[key]
    return root


def _as_flag(key: str) -> str:
    return f"--{key}".replace("_", "-")


def _as_json(node: Node) -> str:
    """An engine passes a mapping on as JSON. It is empty for any other node, and for one that leans on an anchor."""
    import yaml

    if node.kind == "mapping":
        text = " " * node.raw.column + node.written.text
        with contextlib.suppress(yaml.YAMLError, TypeError, ValueError):
            # Aliases can make a short text into a huge value.
            if not any(isinstance(token, yaml.AliasToken) for token in yaml.scan(text)):
                return json.dumps(yaml.safe_load(text))
    return ""
