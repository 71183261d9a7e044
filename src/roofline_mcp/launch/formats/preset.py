"""llama.cpp's presets: an INI file with a section for each model, and `[*]` for what they share.

Each key is read as its option's variable.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

from roofline_mcp.catalog.engine_command import Option
from roofline_mcp.catalog.engines import known_engine, title_of
from roofline_mcp.catalog.launchers import launchers
from roofline_mcp.engines import ini
from roofline_mcp.engines.arguments import find_option
from roofline_mcp.engines.programs import Program, engine_of_flags
from roofline_mcp.launch.invocation import Document, Invocation, Patch, after
from roofline_mcp.launch.sources import Sources
from roofline_mcp.launch.traced import Traced, plain
from roofline_mcp.launch.words import unwritten


@dataclass(frozen=True)
class _Entry:
    written: Traced
    flag: str
    value: Traced


@dataclass
class _Section:
    last_line: Traced
    equals: str = " = "
    entries: dict[Option, _Entry] = field(default_factory=dict)


def is_preset(text: str) -> bool:
    """Whether an INI file has a key or a model that only this engine has."""
    engine = launchers().preset.engine
    prefix = known_engine(engine).command.variable_prefix or ""
    for line in ini.LINE.finditer(text):
        key = (line["key"] or "").lower()
        is_model = key in ("model", "m") and engine_of_flags([line["value"].strip("\"'")]) == engine
        if is_model or key.startswith(prefix.lower()) or key in ("hf-repo", "load-on-startup"):
            return True
        if key and "_" not in key and engine_of_flags([f"--{key}", f"-{key}"]) == engine:
            return True
    return bool(re.search(r"(?m)^\[\*\]", text) and re.search(r"(?m)^version *= *1\s*$", text))


def read(document: Document, sources: Sources) -> list[Invocation]:
    for warning in _mistakes(document.text):
        sources.warn(warning)
    sections = _sections(document.text)
    shared = sections.pop(ini.SHARED, None)
    if not sections and shared:
        sections = {ini.SHARED: shared}
    return [
        _model(name, section, (shared.entries if shared else {}) | section.entries, document)
        for name, section in sections.items()
    ]


def _mistakes(text: Traced) -> Iterator[str]:
    title = title_of(launchers().preset.engine)
    for line in ini.LINE.finditer(text.text):
        key = line["key"] or ""
        if _option(key.lower()) and not _option(key):
            yield f"{title} refuses the key `{key}` on {text.group(line).place}: write it in lower case."
        elif _option(key) and line["value"].startswith(("'", '"')):
            yield f"{title} takes the quotes on {text.group(line).place} for part of the value. Take them out."


def _sections(text: Traced) -> dict[str, _Section]:
    sections: dict[str, _Section] = {}
    section = _Section(Traced())
    for line in ini.LINE.finditer(text.text):
        if line["section"]:
            # A section that comes again replaces the first.
            section = sections[line["section"].strip()] = _Section(text.group(line), section.equals)
        elif line["key"] != "version":
            if not sections:
                sections[ini.UNNAMED] = section
            section.last_line, section.equals = text.group(line), re.sub(r"\s+", " ", line["equals"])
            if option := _option(line["key"]):
                section.entries[option] = _Entry(
                    text.group(line, "entry"), f"--{line['key']}", text.group(line, "value")
                )
    return sections


def _option(key: str) -> Option | None:
    return ini.option_of(launchers().preset.engine, key)


def _model(name: str, section: _Section, entries: dict[Option, _Entry], document: Document) -> Invocation:
    engine = launchers().preset.engine
    start = known_engine(engine).command.start
    environ, switches = {}, []
    for option, entry in entries.items():
        is_off = ini.is_off(entry.value.text)
        if option.variable:
            is_negated = entry.flag in option.negations
            environ[option.variable] = plain("true" if is_off else "false") if is_negated else entry.value
        elif not is_off:
            switches.append(option.flag)
    has_model = any(option.name.startswith("model") for option in entries)
    return Invocation(
        unwritten(*start, *switches),
        document.view,
        environ,
        (name,),
        add_flags=partial(_with_flag, section),
        program=Program(engine, len(start)),
        # Such a section is for the model of that name in the cache or the models' folder.
        model=None if has_model or name in (ini.SHARED, ini.UNNAMED) else name,
        is_spare=not has_model and name.lower() in (ini.UNNAMED, "global"),
    )


def _with_flag(section: _Section, words: Sequence[str]) -> Iterator[Patch]:
    option = find_option(launchers().preset.engine, words[0])
    assert option
    value = words[1] if len(words) > 1 else str(words[0] not in option.negations).lower()
    line = f"{option.flag.removeprefix('--')}{section.equals}{value}"
    if option in section.entries:
        yield from (Patch(spot, spot.spell(line)) for spot in section.entries[option].written.spots())
    else:
        yield after(section.last_line, f"\n{line}")
