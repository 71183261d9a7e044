"""A Dockerfile's ENTRYPOINT and CMD, in its last stage."""

import json
import re
import shlex
from dataclasses import dataclass, field, replace
from pathlib import Path

from roofline_mcp.json_values import parse_json
from roofline_mcp.launch.invocation import Document, Invocation, after
from roofline_mcp.launch.sources import Sources, View
from roofline_mcp.launch.traced import Traced
from roofline_mcp.launch.variables import interpolate
from roofline_mcp.launch.words import Token, Word, assignment, assignments, split_words, unwritten
from roofline_mcp.launch.yaml_nodes import flow_list

_CONTINUATION = r"\\[ \t]*\n(?:[ \t]*(?:#.*)?\n)*"
_HERE_DOCUMENT = r""".*<<-?["']?(?P<delimiter>[A-Za-z_]\w*)["']?.*\n(?P<body>[\s\S]*?)^(?P=delimiter)$"""
_INSTRUCTION = re.compile(rf"(?m)^[ \t]*(?P<name>[A-Za-z]+)[ \t]+(?P<rest>{_HERE_DOCUMENT}|(?:.*{_CONTINUATION})*.*)")


@dataclass(frozen=True)
class Image:
    """What a stage leaves for a container. An entrypoint of None is the base image's."""

    base: str = ""
    entrypoint: list[Word] | None = None
    command: list[Word] = field(default_factory=list)
    environ: dict[str, Traced] = field(default_factory=dict)
    view: View = field(default_factory=lambda: View("/", is_local=False))


def read(document: Document, sources: Sources) -> list[Invocation]:
    image = build(document.text, document.path.parent)
    return [
        Invocation(
            [*(image.entrypoint or ()), *image.command],
            image.view,
            image.environ,
            image=image.base,
            has_entrypoint=image.entrypoint is not None,
            add_flags=lambda flags: [after(document.text.strip(), f"\nCMD {flow_list(flags)}")],
            add_variable=lambda name, value: [after(document.text.strip(), f"\nENV {name}={shlex.quote(value)}")],
        )
    ]


def build(text: Traced, context: Path, target: str = "") -> Image:
    """The image of the `target` stage, or else of the last one. An open quote is `BadInput`."""
    stages: dict[str, Image] = {}
    arguments: dict[str, Traced] = {}
    stage, image = "", Image()
    for found in _INSTRUCTION.finditer(text.text):
        name, rest = found["name"].upper(), text.group(found, "rest").sub(_CONTINUATION, lambda *_: Traced()).strip()
        if name in ("ENTRYPOINT", "CMD"):
            image = _with_command(image, name, rest)
        elif name in ("FROM", "ARG", "ENV", "WORKDIR", "COPY", "ADD"):
            line = interpolate(rest.lines()[0], arguments | image.environ, "$")
            words = [word.value for word in split_words(line) if not word.text.startswith("--")] or [Traced()]
            if name == "FROM":
                stage, image = words[-1].text.lower(), stages.get(words[0].text.lower(), Image(words[0].text))
            elif name == "ARG":
                arguments |= assignments(words)
            elif name == "ENV":
                spaced = {} if assignment(words[0]) else {words[0].text: line[len(words[0]) :].strip()}
                image = replace(image, environ=image.environ | (spaced or assignments(words)))
            elif name == "WORKDIR":
                image = replace(image, view=image.view.entering(words[0].text))
            elif "--from" not in line.text:
                image = replace(image, view=_copied(image.view, words, text.group(found, "body") or context))
        stages[stage] = image
    return stages.get(target.lower(), image) if target else image


def _with_command(image: Image, name: str, rest: Traced) -> Image:
    words = _json_words(rest)
    if words is None:
        words = [*unwritten("/bin/sh", "-c"), Word(rest)]
    return replace(image, entrypoint=words) if name == "ENTRYPOINT" else replace(image, command=words)


def _copied(view: View, words: list[Traced], origin: Path | Traced) -> View:
    *names, destination = (word.text for word in words)
    for name in names:
        target = origin / name if isinstance(origin, Path) else origin
        is_file_into_folder = destination.endswith(("/", ".")) and "." in Path(name).name
        view = view.mounting(f"{destination}/{Path(name).name}" if is_file_into_folder else destination, target)
    return view


def _json_words(text: Traced) -> list[Word] | None:
    """None when the text is not a JSON list of strings, which Docker then hands to a shell."""
    items = parse_json(text.text)
    if not isinstance(items, list) or not all(isinstance(item, str) for item in items):
        return None
    strings = (text.group(found) for found in re.finditer(r'"(?:[^"\\]|\\.)*+"', text.text))
    return [Word(_json_value(written), (Token(written, _json_string, ", "),)) for written in strings]


def _json_string(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _json_value(written: Traced) -> Traced:
    return written[1:-1].sub(
        r"(?:\\u....)+|\\.",
        lambda found, escape: escape.meaning(json.loads(f'"{found[0]}"')),
        lambda text: _json_string(text)[1:-1],
    )
