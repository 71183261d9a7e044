"""The ways in which YAML holds an engine's arguments: as a list, as one string, or as a key for each flag."""

import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace

from roofline_mcp.catalog.engine_command import Option
from roofline_mcp.catalog.engines import known_engine
from roofline_mcp.catalog.launchers import launchers
from roofline_mcp.engines.arguments import find_option
from roofline_mcp.launch.invocation import Patch, before
from roofline_mcp.launch.templates import filled
from roofline_mcp.launch.traced import Traced
from roofline_mcp.launch.words import Word, split_words, unwritten
from roofline_mcp.launch.yaml_nodes import Node, flow_list, scalar
from roofline_mcp.launch.yaml_places import Place
from roofline_mcp.vocabulary import Engine

_FLAG_AND_VALUE = re.compile(r"--?[A-Za-z][\w.-]* +\S.*")
_REFERENCE = r"\$\(([A-Z_][A-Z0-9_]*)\)|\$\{(\w+)\}|\$([A-Z_][A-Z0-9_]*)"


def listed_words(place: Place) -> list[Word]:
    """A list's items or a string's words. An open quote is `BadInput`."""
    if place.node.kind != "sequence":
        return split_words(_expanded(place.node.value, place))
    words: list[Word] = []
    # Where an item is known to be one argument, a flag with its value in it is a mistake, which `review` reports.
    items_are_joined = not any(each.chart or each.key == "containers" for each in place.lineage[:3])
    for item in place.node.words(lambda text: filled(text, place.variables)):
        if words and re.fullmatch(r"-[a-z]*c", words[-1].text) and " " in item.text:
            # A shell expands the variables in its script.
            words.append(item)
        elif items_are_joined and (_FLAG_AND_VALUE.fullmatch(item.value.text) or (" " in item.text and not words)):
            token = replace(item.tokens[0], holds_flag_and_value=True)
            inner = split_words(_expanded(item.value, place))
            # Where each flag has an item to itself, so does a new one.
            words += [Word(word.value, (token,)) if len(inner) == 2 else word.within(token) for word in inner]
        else:
            words.append(replace(item, value=_expanded(item.value, place)))
    return words


def _expanded(text: Traced, place: Place) -> Traced:
    def value(found: re.Match[str], reference: Traced) -> Traced:
        name = found[found.lastindex or 0]
        return place.environ[name].through(reference) if name in place.environ else reference.unresolved("template")

    return filled(filled(text, place.variables).sub(_REFERENCE, value), place.variables)


def with_list(owner: Node, path: Sequence[str], flags: Sequence[str]) -> Iterator[Patch]:
    """The first flags, under a key that is empty or missing."""
    key, *deeper = path
    if deeper and owner[key].entries:
        return with_list(owner[key], deeper, flags)
    if not deeper and (owner[key].text or owner[key].items):
        return iter(())
    value = scalar(shlex.join(flags), '"') if owner[key].kind == "scalar" else flow_list(flags)
    for inner in reversed(deeper):
        value = f"{{{inner}: {value}}}"
    return owner.with_entry(key, value, list(owner.entries))


def with_variable(owner: Node, key: str, name: str, value: str, *, is_named_list: bool = True) -> Iterator[Patch]:
    """A new variable under `key`, in the form that those there have. With none, `is_named_list` gives the form."""
    listing, quoted = owner[key], scalar(value, '"')
    named = next((item for item in listing.items if name in (item.text, item["name"].text)), None)
    if named is not None or name in listing.entries:
        holder, value_key = (listing, name) if named is None else (named, "value")
        # Unless it is written as empty text, its value comes from outside the file, and a new one would hide that.
        if holder[value_key].kind == "scalar" and not holder[value_key].text:
            yield from holder.with_entry(value_key, quoted)
    elif listing.entries:
        yield from listing.with_entry(name, quoted, list(listing.entries))
    elif listing.items:
        first = listing.items[0]
        indent = " " * listing.raw.column
        if not first.entries:
            item = scalar(f"{name}={value}", first.raw.style)
        elif listing.raw.is_flow:
            item = f'{{"name": "{name}", "value": {quoted}}}'
        else:
            item = f"name: {name}\n{indent}  value: {quoted}"
        yield before(first.written, f"{item}, " if listing.raw.is_flow else f"{item}\n{indent}- ")
    else:
        entry = f"[{{name: {name}, value: {quoted}}}]" if is_named_list else f"{{{name}: {quoted}}}"
        yield from owner.with_entry(key, entry, ["image"])


def option_words(place: Place, engine: Engine) -> list[Word]:
    """The parser flags that nearby keys such as `toolCallParser` stand for."""
    mappings = [mapping for near in place.near for mapping in (near, *near.model_parts)]
    words = []
    for name, keys in launchers().option_keys.items():
        node = next((mapping.fields[key] for mapping in mappings for key in keys if key in mapping.fields), None)
        if node and name in known_engine(engine).options:
            words += _words_of(known_engine(engine).options[name], node, place)
    return words


def mapped_words(place: Place, engine: Engine) -> list[Word]:
    """A mapping in which every key is a flag."""
    options = ((find_option(engine, _as_flag(key)), node) for key, (_, node) in place.node.entries.items())
    return [word for option, node in options if option for word in _words_of(option, node, place)]


def with_key(mapping: Node, flags: Sequence[str]) -> Iterator[Patch]:
    """One flag as a key of such a mapping, spelled like the others."""
    keys = list(mapping.entries)
    key = flags[0] if keys[0].startswith("--") else flags[0].removeprefix("--")
    if "_" in "".join(keys):
        key = key[:2] + key[2:].replace("-", "_")
    key = next((old for old in keys if _as_flag(old) == _as_flag(key)), key)
    return mapping.with_entry(key, scalar(flags[1]) if flags[1:] else "true", keys)


def _as_flag(key: str) -> str:
    return "--" + key.lstrip("-").replace("_", "-")


def _words_of(option: Option, node: Node, place: Place) -> list[Word]:
    value = filled(node.value, place.variables)
    if option.takes == "nothing":
        is_off = value.text.lower() in ("false", "no", "off", "0")
        return unwritten(*option.negations[:1] if is_off and option.variable else () if is_off else [option.flag])
    return [*unwritten(option.flag), Word(value)] if value else []
