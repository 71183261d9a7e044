"""systemd units with their drop-ins and environment files, and Podman's `.container` units."""

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from roofline_mcp.launch.invocation import Document, Invocation, Patch, after
from roofline_mcp.launch.sources import Sources, View
from roofline_mcp.launch.traced import Traced, backslashing, doubling, plain
from roofline_mcp.launch.unwrap import mounted
from roofline_mcp.launch.variables import systemd_variables, unset
from roofline_mcp.launch.words import Token, Word, assignments, split_fields, split_quoted, split_words, texts

# Each setting's values, after the last empty one, which resets it.
Settings = dict[str, list[Traced]]

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|\\x[0-9a-fA-F]{2}|\\."""
_C_ESCAPES = {"n": "\n", "t": "\t", "s": " ", "\\": "\\", '"': '"', "'": "'", " ": " "}
# A drop-in in an earlier folder hides one of the same name in a later one.
_SYSTEM_FOLDERS = [Path(root, "systemd/system") for root in ("/etc", "/run", "/usr/local/lib", "/usr/lib")]
_USER_ROOTS = ("~/.config", "/etc", "~/.local/share", "/usr/lib")


def read(document: Document, sources: Sources) -> list[Invocation]:
    is_drop_in = document.path.parent.suffix == ".d"
    unit = document.path.parent.with_suffix("") if is_drop_in else document.path
    name = _instance_name(unit, document.service)
    parts = [] if is_drop_in else [document.text]
    if is_drop_in:
        homes = [folder / unit.name for folder in _folders(unit) if sources.exists(folder / unit.name)]
        parts += [sources.open(home).traced for home in homes[:1]]
    parts += [sources.open(path).traced for path in _drop_ins(unit, name, sources)]
    if "@" in unit.name:
        sources.warn(
            f"{unit.name} is a template: a change to it, or to a file that all instances read, reaches them all."
        )
    specifiers = _specifiers(name, unit)
    container = _settings(parts, "Container", specifiers)
    if "Image" in container:
        return [_container(container, document, sources)]
    return _service(_settings(parts, "Service", specifiers), name, document.view, sources)


def _instance_name(unit: Path, service: str | None) -> str:
    if unit.stem.endswith("@") and service and service.startswith(unit.stem):
        return service.removesuffix(unit.suffix) + unit.suffix
    return unit.name


def _folders(unit: Path) -> list[Path]:
    """Where systemd looks for the unit's drop-ins. For one that is linked in, that is not beside the file itself."""
    for folders in (_SYSTEM_FOLDERS, [Path(root, "systemd/user").expanduser() for root in _USER_ROOTS]):
        places = [os.path.realpath(folder / unit.name) for folder in folders]
        if os.path.realpath(unit) in places:
            return folders
    return [unit.parent]


def _drop_ins(unit: Path, name: str, sources: Sources) -> list[Path]:
    found: dict[str, Path] = {}
    prefixes = [unit.stem[: dash.end()] + unit.suffix for dash in re.finditer("-", unit.stem)]
    for folder in _folders(unit):
        for owner in (name, unit.name, *reversed(prefixes)):
            if sources.exists(folder / f"{owner}.d"):
                found = {path.name: path for path in (folder / f"{owner}.d").glob("[!.]*.conf")} | found
    return [found[name] for name in sorted(found)]


def _specifiers(name: str, unit: Path) -> dict[str, str]:
    stem = name.rpartition(".")[0]
    prefix, _, instance = stem.partition("@")
    home = {"h": str(Path.home())} if _folders(unit)[0].name == "user" else {}
    return {"%": "%", "n": name, "N": stem, "p": prefix, **home} | (dict.fromkeys("iI", instance) if instance else {})


def _settings(parts: list[Traced], section: str, specifiers: Mapping[str, str]) -> Settings:
    def specified(found: re.Match[str], written: Traced) -> Traced:
        return written.meaning(specifiers[found[1]]) if found[1] in specifiers else written.unresolved("computed")

    settings: Settings = {}
    for part in parts:
        # A comment line does not end a continued one.
        uncommented = part.sub(r"(?m)^[ \t]*[#;].*\n?", lambda *_: Traced())
        joined = uncommented.sub(r"\\(\\)|\\\n", lambda found, written: written if found[1] else written.meaning(" "))
        current = None
        for line in map(Traced.strip, joined.lines()):
            if header := re.fullmatch(r"\[(.*)\]", line.text):
                current = header[1]
            elif current == section and (setting := re.fullmatch(r"(\w+)\s*=\s*(.*)", line.text)):
                value = line.group(setting, 2).sub(r"%([%A-Za-z])", specified, doubling("%"))
                settings[setting[1]] = [*settings.get(setting[1], ()), value] if value else []
    return settings


def _service(settings: Settings, name: str, beside: View, sources: Sources) -> list[Invocation]:
    environ = _environment(settings)
    for file in settings.get("EnvironmentFile", ()):
        text = sources.read_variables(beside, file.text.lstrip("-"), optional=file.text.startswith("-"))
        environ |= systemd_variables(text)
    user = _last(settings, "User") or (name if _is_on(settings, "DynamicUser") else None)
    view = View(_last(settings, "WorkingDirectory").lstrip("-") or "/", user=user, hidden=_hidden(settings))
    commands = settings.get("ExecStart", [])
    if len(commands) > 1 and _last(settings, "Type") != "oneshot":
        sources.warn(
            f"ExecStart= is set again on {commands[-1].place} with no empty ExecStart= before it, "
            "so systemd refuses the unit."
        )
        commands = commands[-1:]
    return [Invocation(_command(line, environ), view, environ, (name.rpartition(".")[0], name)) for line in commands]


def _hidden(settings: Settings) -> tuple[str, ...]:
    lines = [*settings.get("InaccessiblePaths", ()), *settings.get("TemporaryFileSystem", ())]
    hidden = [word.lstrip("-+").partition(":")[0] for line in lines for word in line.text.split()]
    if _is_on(settings, "ProtectHome") and _last(settings, "ProtectHome") != "read-only":
        hidden += ["/home", "/root", "/run/user"]
    if _is_on(settings, "PrivateTmp") or _is_on(settings, "DynamicUser"):
        hidden += ["/tmp", "/var/tmp"]
    if _last(settings, "RootDirectory") or _last(settings, "RootImage"):
        hidden.append("/")
    return tuple(hidden)


def _is_on(settings: Settings, name: str) -> bool:
    return _last(settings, name).lower() not in ("", "0", "no", "false", "off")


def _container(settings: Settings, document: Document, sources: Sources) -> Invocation:
    environ: dict[str, Traced] = {}
    for file in settings.get("EnvironmentFile", ()):
        environ |= systemd_variables(sources.read_variables(document.view, file.text))
    view = View(_last(settings, "WorkingDir") or "/", is_local=False)
    for volume in settings.get("Volume", ()):
        view = mounted(view, document.view, volume.text)
    lines = [*settings.get("Entrypoint", [])[-1:], *settings.get("Exec", [])[-1:]]
    return Invocation(
        [word for line in lines for word in _expanded(_words(line), {})],
        view,
        environ | _environment(settings),
        (document.path.stem,),
        image=_last(settings, "Image"),
        has_entrypoint=bool(settings.get("Entrypoint")),
        add_variable=partial(_with_variable, settings["Image"][-1]),
    )


def _with_variable(image: Traced, name: str, value: str) -> list[Patch]:
    quoted = backslashing('"\\')(value)
    return [after(image, f'\nEnvironment="{name}={quoted}"')]


def _last(settings: Settings, name: str) -> str:
    return [plain(""), *settings.get(name, ())][-1].text


def _environment(settings: Settings) -> dict[str, Traced]:
    return assignments(word.value for line in settings.get("Environment", ()) for word in _words(line))


def _command(line: Traced, environ: Mapping[str, Traced]) -> list[Word]:
    prefixes = line.text[: len(line) - len(line.text.lstrip("-@:+!"))]
    words = _words(line[len(prefixes) :])
    if "@" in prefixes:
        del words[1:2]
    if ";" in texts(words):
        del words[texts(words).index(";") :]
    return words if ":" in prefixes else _expanded(words, environ)


def _expanded(words: list[Word], environ: Mapping[str, Traced]) -> list[Word]:
    """`$NAME` as a whole word is split. `${NAME}` is never split, and `$NAME` inside a word is left to a shell."""

    def braced(found: re.Match[str], reference: Traced) -> Traced:
        if not found[1]:
            return reference.meaning("$")
        return environ[found[1]].through(reference) if found[1] in environ else unset(reference, found[1])

    expanded = []
    for word in words:
        whole = re.fullmatch(r"\$([A-Za-z_]\w*)", word.value.text)
        if not whole:
            expanded.append(Word(word.value.sub(r"\$\$|\$\{(\w+)\}", braced, doubling("$")), _with_dollars(word)))
        elif whole[1] in environ:
            value = environ[whole[1]]
            is_balanced = not value.text.count('"') % 2 and not value.text.count("'") % 2
            fields = split_words(value) if is_balanced else split_fields(value)
            expanded += [field.within(*_with_dollars(word)) for field in fields]
        else:
            expanded.append(Word(unset(word.value, whole[1]), _with_dollars(word)))
    return expanded


def _with_dollars(word: Word) -> tuple[Token, ...]:
    return tuple(replace(token, quote=lambda text: _quote(text.replace("$", "$$"))) for token in word.tokens)


def _words(line: Traced) -> list[Word]:
    return split_quoted(line, _QUOTED, _unquote, _quote)


def _quote(text: str) -> str:
    return text if re.fullmatch(r"""[^\s"'\\;]+""", text) else '"' + backslashing('"\\')(text) + '"'


def _unquote(part: Traced) -> Traced:
    def c_escape(found: re.Match[str], written: Traced) -> Traced:
        meaning = chr(int(found[1][1:], 16)) if len(found[1]) > 1 else _C_ESCAPES.get(found[1])
        return written if meaning is None else written.meaning(meaning)

    inner = part if part.text[0] == "\\" else part[1:-1]
    return inner.sub(r"\\(x[0-9a-fA-F]{2}|.)", c_escape, backslashing(f"\\{part.text[0]}"))
