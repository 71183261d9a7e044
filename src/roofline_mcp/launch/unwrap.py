"""Following a command into what it really starts: through `docker run`, `bash -c`, tmux, ssh and scripts."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path

from roofline_mcp.engines.programs import ContainerRun, find_container_run, find_program, only_mentions, program_name
from roofline_mcp.errors import RooflineError
from roofline_mcp.launch import placement
from roofline_mcp.launch.invocation import Invocation, Patch
from roofline_mcp.launch.likeness import has_engine_flags, serves_nothing
from roofline_mcp.launch.shell.script import commands_of
from roofline_mcp.launch.sources import Sources, View
from roofline_mcp.launch.traced import Traced
from roofline_mcp.launch.variables import docker_variables
from roofline_mcp.launch.words import Word, assignments, split_words, texts

_DEEPEST = 6
_SHELLS = ("sh", "bash", "dash", "zsh", "ash", "ksh")
_SHELL_SCRIPT = re.compile(rf"#!.*\b(?:{'|'.join(_SHELLS)})\b")
# These hand one of their arguments to a shell.
_TAKES_SHELL_TEXT = ("tmux", "screen", "ssh", "su", "runuser", "sg", "sbatch", "flock", "script", "nix-shell", "pm2")


def unwrap(invocation: Invocation, sources: Sources, depth: int = 0) -> list[Invocation]:
    """A script that cannot be followed is noted in `sources`: it may have nothing to do with the engine."""
    try:
        inner = _inside(invocation, sources) if depth < _DEEPEST else None
    except RooflineError as error:
        sources.unread_scripts.append(error)
        inner = None
    return [invocation] if inner is None else [leaf for each in inner for leaf in unwrap(each, sources, depth + 1)]


def mounted(view: View, host: View, volume: str) -> View:
    """The container's view with a volume such as `./config:/etc/vllm:ro`."""
    outside, _, inside = volume.partition(":")
    is_path = outside.startswith(("/", ".", "~", "$HOME", "${HOME}"))
    if not inside:
        return view
    point, target = view.absolute(inside.partition(":")[0]), host.locate(outside) if is_path else None
    # A later volume at the same place replaces an earlier one.
    volumes = [each for each in view.volumes if each[0] != point]
    volumes += [(point, target)] if isinstance(target, Path) else []
    return replace(view.mounting(point, target), volumes=tuple(volumes))


def _inside(invocation: Invocation, sources: Sources) -> list[Invocation] | None:
    argv = texts(invocation.words)
    if invocation.program or only_mentions(argv):
        return None
    if run := find_container_run(argv):
        return [_container(invocation, run, sources)]
    if find_program(argv):
        return None
    if handed_on := _handed_on(invocation, argv):
        return [handed_on]
    names = [program_name(word) for word in argv]
    # The script in `sh -c "KEY=x serve"` only begins with an assignment.
    scripts_from = next((at for at, name in enumerate(names) if name in (*_SHELLS, *_TAKES_SHELL_TEXT)), len(names))
    settings = (word.value for at, word in enumerate(invocation.words) if at < scripts_from or " " not in word.text)
    environ = {**invocation.environ, **assignments(settings)}
    view = View("/", is_local=False) if {"ssh", "docker", "kubectl"} & set(names) else invocation.view
    parent = replace(invocation, view=view, environ=environ, has_entrypoint=True, wrapper=(), add_flags=None)
    shell = next((at for at, name in enumerate(names) if name in _SHELLS), None)
    if shell is not None:
        return _shell(invocation.words[shell + 1 :], parent, sources)
    if not set(names).isdisjoint(_TAKES_SHELL_TEXT):
        spaced = [word.value for word in invocation.words if " " in word.text]
        scripts = [text[len("--wrap=") :] if text.text.startswith("--wrap=") else text for text in spaced]
        scripts += [invocation.stdin] if invocation.stdin else []
        if scripts:
            return [command for script in scripts for command in commands_of(script, parent, sources)]
    script = next((at for at, word in enumerate(argv) if word.endswith(".sh")), 0)
    return _script_file(invocation.words[script:], parent, sources) if re.search(r"/|\.sh$", argv[script]) else None


def _handed_on(invocation: Invocation, argv: list[str]) -> Invocation | None:
    """The engine's flags in one word of a launcher that we do not know, as in `--engine-args "--tp-size 2"`."""
    for at, (flag, value) in enumerate(pairwise(argv), 1):
        if flag.endswith(("-args", "_args")) and value.startswith("--") and has_engine_flags(value.split()):
            words = split_words(invocation.words[at].value)
            return None if serves_nothing(argv, at) else replace(invocation, words=words, wrapper=invocation.words[:at])
    return None


def _shell(arguments: Sequence[Word], parent: Invocation, sources: Sources) -> list[Invocation] | None:
    options = ""
    while arguments and arguments[0].text.startswith(("-", "+")):
        option = arguments[0].text
        options += "" if option.startswith("--") else option
        arguments = arguments[2 if re.fullmatch(r"[-+][a-z]*o", option) else 1 :]
    if "c" in options and arguments:
        return commands_of(arguments[0].value, parent, sources, arguments=arguments[2:])
    if arguments and "s" not in options:
        return _script_file(arguments, parent, sources, is_known_script=True)
    return commands_of(parent.stdin, parent, sources, arguments=arguments) if parent.stdin else None


def _script_file(
    words: Sequence[Word], parent: Invocation, sources: Sources, *, is_known_script: bool = False
) -> list[Invocation] | None:
    name = words[0].text
    is_known_script = is_known_script or name.endswith(".sh")
    found = parent.view.locate(name)
    if not is_known_script and not (isinstance(found, Traced) or (found and _may_be_script(found, sources))):
        return None
    script = sources.read(parent.view, name)
    if not is_known_script and not _SHELL_SCRIPT.match(script.text):
        return None
    return commands_of(script, parent, sources, parent.view.absolute(name), words[1:])


def _may_be_script(path: Path, sources: Sources) -> bool:
    return sources.exists(path) and path.parent not in (Path("/bin"), Path("/usr/bin"), Path("/usr/sbin"))


def _container(invocation: Invocation, run: ContainerRun, sources: Sources) -> Invocation:
    words, host = invocation.words, invocation.view

    def values(*names: str) -> list[Traced]:
        return [words[position].value[offset:] for position, offset in run.places(*names)]

    environ: dict[str, Traced] = {}
    for name in values("--env-file"):
        environ |= docker_variables(sources.read_variables(host, name.text))
    passed = values("-e", "--env")
    environ |= {name.text: invocation.environ[name.text] for name in passed if name.text in invocation.environ}
    view = View(["/", *(folder.text for folder in values("-w", "--workdir"))][-1], is_local=False)
    for volume in [*(each.text for each in values("-v", "--volume")), *map(_as_volume, values("--mount"))]:
        view = mounted(view, host, volume)
    entrypoint = [Word(program) for program in values("--entrypoint")[-1:]]
    return replace(
        invocation,
        words=[word for word in entrypoint if word.text] + list(words[run.image_at + 1 :]),
        view=view,
        environ=environ | assignments(passed),
        names=(*invocation.names, *(name.text for name in values("--name"))),
        image=words[run.image_at].value.shown,
        has_entrypoint=bool(entrypoint),
        wrapper=words[: run.image_at + 1],
        add_variable=partial(_with_variable, words[: run.image_at]),
    )


def _with_variable(options: Sequence[Word], name: str, value: str) -> Iterator[Patch]:
    """After the last option of a `docker run`, which stands before its image."""
    if name in texts(options):
        # It is passed in from outside, with a value that a new one would hide.
        return
    flag = next((word for word in reversed(options[-2:]) if word.text.startswith("-")), options[-1])
    for first, last in zip(reversed(flag.slots), reversed(options[-1].slots), strict=False):
        yield from placement.added(["-e", f"{name}={value}"], first, last)


def _as_volume(mount: Traced) -> str:
    fields = {name: value for name, _, value in (field.partition("=") for field in mount.text.split(","))}
    inside = fields.get("target") or fields.get("destination") or fields.get("dst", "")
    return f"{fields.get('source') or fields.get('src', '')}:{inside}"
