"""Compose files, with `.env`, the override file, `extends`, `include` and the Dockerfile of a built service."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from roofline_mcp.errors import BadInput, RooflineError
from roofline_mcp.launch.formats import dockerfile
from roofline_mcp.launch.invocation import Document, Invocation
from roofline_mcp.launch.sources import Sources, View
from roofline_mcp.launch.traced import Traced, doubling
from roofline_mcp.launch.unwrap import mounted
from roofline_mcp.launch.variables import dotenv_variables, interpolate
from roofline_mcp.launch.words import Word, assignments, split_words, stray_backslash
from roofline_mcp.launch.yaml_nodes import Node, first_document, flow_list
from roofline_mcp.launch.yaml_words import with_variable

_DEFAULT_NAME = re.compile(r"((?:docker-)?compose)(\.override)?\.ya?ml")
_DEEPEST = 8


@dataclass(frozen=True)
class _File:
    root: Node
    # What its relative paths start from.
    view: View
    variables: Mapping[str, Traced]

    def expand(self, text: Traced) -> Traced:
        return interpolate(text, self.variables)


@dataclass(frozen=True)
class _Layer:
    """What one file says of a service. Later layers win."""

    node: Node
    file: _File

    def text(self, node: Node) -> str:
        return self.file.expand(node.value).text


def read(document: Document, sources: Sources) -> list[Invocation]:
    options = sources.compose_options
    listed = options.get("--file", [])
    is_listed = document.path.resolve() in map(Path.resolve, listed)
    folder = [listed[0].parent if is_listed else document.path.parent, *options.get("--project-directory", [])][-1]
    view, variables = View(str(folder)), dict[str, Traced]()
    for env_file in options.get("--env-file", [Path(".env")]):
        stated = sources.read_variables(view, str(env_file), optional="--env-file" not in options)
        variables |= dotenv_variables(stated, variables)
    paths = listed if is_listed else _merged_paths(document, variables, sources)
    services: dict[str, list[_Layer]] = {}
    for path in paths:
        text = document.text if path == document.path else sources.open(path).traced
        for name, layer in _layers(_File(first_document(text), view, variables), sources):
            services.setdefault(name, []).append(layer)
    return [_service(name, layers, tuple(paths), sources) for name, layers in services.items()]


def _merged_paths(document: Document, variables: Mapping[str, Traced], sources: Sources) -> list[Path]:
    """The files that `docker compose` would merge in this folder, if the document is one of them."""
    folder = document.path.parent
    listed = [folder / name for name in variables.get("COMPOSE_FILE", Traced()).text.split(":") if name]
    if document.path in listed:
        return listed
    default = _DEFAULT_NAME.fullmatch(document.path.name)
    if not default:
        return [document.path]
    other = default[1] if default[2] else f"{default[1]}.override"
    others = [path for suffix in ("yaml", "yml") if sources.exists(path := folder / f"{other}.{suffix}")][:1]
    return [*others, document.path] if default[2] else [document.path, *others]


def _layers(file: _File, sources: Sources, depth: int = 0) -> Iterator[tuple[str, _Layer]]:
    for entry in file.root["include"].items:
        for path in (entry["path"] or entry).one_or_many:
            included = _open(file, path, sources, depth)
            own = dotenv_variables(sources.read_variables(included.view, ".env", optional=True))
            yield from _layers(_File(included.root, included.view, {**own, **file.variables}), sources, depth + 1)
    for name, (_, node) in file.root["services"].entries.items():
        yield from ((name, layer) for layer in _with_bases(_Layer(node, file), sources))


def _with_bases(layer: _Layer, sources: Sources, depth: int = 0) -> list[_Layer]:
    extends = layer.node["extends"]
    if not extends:
        return [layer]
    file = _open(layer.file, extends["file"], sources, depth)
    base = _Layer(file.root["services"][(extends["service"] or extends).text], file)
    return [*_with_bases(base, sources, depth + 1), layer]


def _open(beside: _File, path: Node, sources: Sources, depth: int) -> _File:
    if depth >= _DEEPEST:
        raise BadInput(
            f"The Compose files extend or include each other in a circle, or over {_DEEPEST} deep.",
            "Break the circle, or give the engine's own command.",
        )
    if not path:
        return beside
    source = sources.open(Path(beside.view.absolute(beside.expand(path.value).text)))
    return _File(first_document(source.traced), View(str(source.folder)), beside.variables)


def _service(name: str, layers: list[_Layer], paths: tuple[Path, ...], sources: Sources) -> Invocation:
    def last(key: str) -> _Layer | None:
        layer = next((layer for layer in reversed(layers) if key in layer.node.entries), None)
        return layer if layer and layer.node[key] and layer.node[key].tag != "!reset" else None

    def text(key: str) -> str:
        return layer.text(layer.node[key]) if (layer := last(key)) else ""

    def words(key: str) -> list[Word] | None:
        return _words(layer.node[key], layer.file, sources) if (layer := last(key)) else None

    built = _built(last("build"), sources)
    entrypoint, command = words("entrypoint"), words("command")
    if entrypoint is None:
        entrypoint, command = built.entrypoint, built.command if command is None else command
    owner = last("command") or layers[-1]
    return Invocation(
        [*(entrypoint or ()), *(command or ())],
        _view(layers, built.view.entering(text("working_dir"))),
        built.environ | _environment(layers, sources),
        tuple(filter(None, (name, text("container_name")))),
        image=built.base or text("image"),
        has_entrypoint=entrypoint is not None,
        add_flags=lambda flags: owner.node.with_entry("command", flow_list(flags).replace("$", "$$"), ["image"]),
        add_variable=lambda variable, value: with_variable(
            (last("environment") or owner).node, "environment", variable, value.replace("$", "$$"), is_named_list=False
        ),
        compose_files=paths,
    )


def _words(node: Node, file: _File, sources: Sources) -> list[Word]:
    if node.kind == "sequence":
        return node.words(file.expand, doubling("$"))
    text = file.expand(node.value)
    if stray := stray_backslash(text):
        sources.warn(f"Compose passes the backslash on {stray.place} to the engine as white space. Take it out.")
    return split_words(text, backslashed="\"\\'$ ")


def _built(layer: _Layer | None, sources: Sources) -> dockerfile.Image:
    if layer is None:
        return dockerfile.Image()
    build = layer.node["build"]
    context = layer.file.view.entering(layer.text(build["context"] or build))
    try:
        text = layer.file.expand(build["dockerfile_inline"].value)
        text = text or sources.read(context, layer.text(build["dockerfile"]) or "Dockerfile")
        return dockerfile.build(text, Path(context.cwd), layer.text(build["target"]))
    except RooflineError as error:
        sources.unread_scripts.append(error)
        return dockerfile.Image()


def _environment(layers: list[_Layer], sources: Sources) -> dict[str, Traced]:
    from_files: dict[str, Traced] = {}
    stated: dict[str, Traced] = {}
    for layer in layers:
        file, listing = layer.file, layer.node["environment"]
        for entry in layer.node["env_file"].one_or_many:
            is_optional = entry["required"].text == "false"
            text = sources.read_variables(file.view, layer.text(entry["path"] or entry), optional=is_optional)
            from_files |= dotenv_variables(text, file.variables)
        passed = [item.text for item in listing.items] + [name for name in listing.entries if not listing[name]]
        stated |= {name: file.variables[name] for name in passed if name in file.variables}
        stated |= assignments(file.expand(item.value) for item in listing.items)
        stated |= {name: file.expand(value.value) for name, (_, value) in listing.entries.items() if value}
    return from_files | stated


def _view(layers: list[_Layer], view: View) -> View:
    for layer in layers:
        for volume in layer.node["volumes"].items:
            short_syntax = layer.text(volume) or f"{layer.text(volume['source'])}:{layer.text(volume['target'])}"
            view = mounted(view, layer.file.view, short_syntax)
        for use in layer.node["configs"].items:
            name = (use["source"] or use).text
            config = layer.file.root["configs"][name]
            content = layer.file.expand(config["content"].value) or layer.file.view.locate(layer.text(config["file"]))
            view = view.mounting(layer.text(use["target"]) or f"/{name}", content)
    return view
