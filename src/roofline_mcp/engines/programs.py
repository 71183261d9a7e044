"""Finding the engine in a command: behind wrappers, an interpreter or `docker run`."""

import functools
import posixpath
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import dropwhile

from roofline_mcp.catalog.engine_command import Syntax
from roofline_mcp.catalog.engines import engines_by_rank, known_engine, known_front_ends
from roofline_mcp.catalog.programs import first_mentioned
from roofline_mcp.vocabulary import Engine, Front, FrontEndName

# These take an engine's name as text, and do not start it.
_ONLY_MENTIONS = re.compile(
    r"echo|printf|[pe]?grep|rg|pkill|killall|pidof|which|type|man|ls|cat|less|more|tail|head|vim?|nano|cp|mv|rm|ln|"
    r"chmod|install|test|\[\[?|sed|awk|cmake|make|pip3?|systemctl|journalctl|supervisorctl|log\w*|info|warn|die|error|"
    r"jq|yq|diff|cmp|tee|assert\w*"
)
_CONTAINER_TOOLS = ("docker", "podman", "nerdctl")
_CONTAINER_CHORES = re.compile(r"build|pull|push|tag|start|stop|restart|kill|rm|logs|inspect|wait")
_WRAPPER = re.compile(r"sudo|exec|env|nohup|nice|time|setsid|stdbuf|xargs|tini|-.*|\w+=.*")
# After a word that is unknown, these show that it was the image.
_AFTER_AN_IMAGE = re.compile(
    r"--(?:model|host|port|served|config|tensor|max|enable|tool|jinja|ctx|trust|server)[-_= ]"
    r"|(?:serve|(?:ba)?sh|python3?|-hf|-ngl|-lc) "
    # Docker's own -m and -c take numbers. An image's name has no capital letter, and is no path.
    r"|-[mc] [^\d ]|/|(?!-)[^\s:@$]*[A-Z]"
)
_CONTAINER_SWITCH = re.compile(
    r"-[ditPq]+|--(?:detach|interactive|tty|rm|init|privileged|read-only|publish-all|quiet|replace|no-healthcheck"
    r"|oom-kill-disable|sig-proxy|rmi|no-hosts|env-host|http-proxy|use-api-socket|disable-content-trust)"
)
_OTHER_PROGRAM = re.compile(r"(?:ba|da|z)?sh|python[\d.]*|sleep|tail|ray|hf|huggingface-cli|bench|.*\.(?:sh|py)")
_IS_ON = re.compile(r"\s*0*[1-9]\d*\s*")
# Dynamo's images are named after its workers' engines, and also run its front end.
_NOT_THE_ENGINE = re.compile(r"router|exporter|proxy|gateway|webui|bench|operator|dynamo/\w+-runtime|dynamo[^/]*$")


@dataclass(frozen=True)
class Program:
    """The engine in a command. Its own arguments begin at `start`."""

    engine: Engine
    start: int
    image: str | None = None
    front_end: FrontEndName | None = None

    @property
    def front(self) -> Front:
        return self.front_end or self.engine


@dataclass(frozen=True)
class ContainerRun:
    """A `docker run`: where its image is, and each option's values as (position, offset in that word)."""

    image_at: int
    options: dict[str, list[tuple[int, int]]] = field(default_factory=dict)

    def places(self, *names: str) -> list[tuple[int, int]]:
        return sorted(place for name in names for place in self.options.get(name, ()))

    def values(self, argv: Sequence[str], *names: str) -> list[str]:
        return [argv[position][offset:] for position, offset in self.places(*names)]


def program_name(word: str) -> str:
    return word.rpartition("/")[2].rpartition("\\")[2].removesuffix(".exe")


def only_mentions(argv: Sequence[str]) -> bool:
    """Whether the command is one that prints, searches or copies, and so starts nothing that it names."""
    program, verb, *_ = (*_unwrapped(argv), "", "")
    if program_name(program) in _CONTAINER_TOOLS:
        return bool(_CONTAINER_CHORES.fullmatch(verb))
    return not argv or bool(_ONLY_MENTIONS.fullmatch(program_name(program)))


def _unwrapped(argv: Sequence[str]) -> list[str]:
    return list(dropwhile(lambda word: _WRAPPER.fullmatch(word if "=" in word else program_name(word)), argv))


def engine_of_image(image: str) -> Engine | None:
    name = image.lower()
    is_another_engine = first_mentioned("engines", name.rpartition("/")[2].partition(":")[0])[0]
    if is_another_engine or _NOT_THE_ENGINE.search(name.partition(":")[0]):
        return None
    return next((engine for engine, syntax in _syntaxes() if syntax.image and re.search(syntax.image, name)), None)


def engine_of_flags(words: Sequence[str]) -> Engine | None:
    """The engine that these arguments give away: by a flag that no other has, or else by its kind of model file."""
    flags = [word.partition("=")[0].replace("_", "-") for word in words]
    for engine, syntax in _syntaxes():
        if syntax.own_flags and any(re.fullmatch(syntax.own_flags, flag) for flag in flags):
            return engine
    return next(filter(None, map(engine_of_model_file, flags)), None)


def engine_of_model_file(name: str) -> Engine | None:
    return next((engine for engine, syntax in _syntaxes() if name.endswith(syntax.model_suffix or ())), None)


def engine_of_variables(names: Iterable[str]) -> Engine | None:
    listed = " ".join(names)
    prefixes = ((engine, syntax.variable_prefix) for engine, syntax in _syntaxes())
    return next((engine for engine, prefix in prefixes if prefix and prefix in listed), None)


def version_of_image(image: str) -> str | None:
    """The engine's release in an image's tag. NVIDIA's tags, such as `25.09-py3`, are dates and not releases."""
    tag = image.partition("@")[0].rpartition("/")[2].partition(":")[2]
    found = re.search(r"(?<![\w.])(?:v?(\d\.\d+\.\d+(?:\.post\d+|rc\d+)?)|(b\d{4,5}))(?![\d])", tag)
    return found and (found[1] or found[2])


def find_container_run(argv: Sequence[str]) -> ContainerRun | None:
    tool = next((at for at, word in enumerate(argv) if program_name(word) in _CONTAINER_TOOLS), len(argv))
    verb = next((at for at in range(tool + 1, len(argv)) if argv[at] in ("run", "create")), None)
    if verb is None or "compose" in argv[tool:verb]:
        return None
    options: dict[str, list[tuple[int, int]]] = {}
    position = verb + 1
    while position < len(argv):
        word = argv[position]
        is_unknown_image = not word and _AFTER_AN_IMAGE.match(" ".join(argv[position + 1 : position + 3]) + " ")
        if is_unknown_image or (word and not word.startswith("-")):
            return ContainerRun(position, options)
        name, joined, _ = word.partition("=")
        if word.startswith("--") and joined:
            options.setdefault(name, []).append((position, len(name) + 1))
        elif not word or _CONTAINER_SWITCH.fullmatch(word):
            pass
        elif short := re.fullmatch(r"-[ditPq]*(\w)(=?)(.+)", word) if not re.fullmatch(r"-[ditPq]*\w", word) else None:
            options.setdefault(f"-{short[1]}", []).append((position, short.start(3)))
        else:
            position += 1
            options.setdefault(word if word.startswith("--") else f"-{word[-1]}", []).append((position, 0))
        position += 1
    return None


def find_program(argv: Sequence[str]) -> Program | None:
    """The engine that the command starts, if it starts one."""
    if only_mentions(argv):
        return None
    run = find_container_run(argv)
    if run is None:
        return _named_program(argv)
    entrypoint = run.values(argv, "--entrypoint")[-1:]
    first = run.image_at + 1
    program = find_in_container(argv[run.image_at], [*entrypoint, *argv[first:]], replaces_entrypoint=bool(entrypoint))
    return program and replace(program, start=program.start + first - len(entrypoint))


def find_in_container(image: str, argv: Sequence[str], *, replaces_entrypoint: bool) -> Program | None:
    """The engine that a container starts: named in its command, or else the image's own entrypoint."""
    if named := _named_program(argv):
        return replace(named, image=image)
    engine = engine_of_image(image)
    if engine is None:
        return None
    syntax, first = known_engine(engine).command, argv[0] if argv else ""
    if syntax.image_needs_program and first and program_name(first) not in syntax.image_programs:
        # Arguments take the place of the image's own command, of which only the interpreter is left.
        script = next((at for at, word in enumerate(argv) if program_name(word) in syntax.image_programs), None)
        return None if script is None else Program(engine, script + 1, image)
    if first in ("serve", "--server") or program_name(first) in syntax.image_programs:
        return Program(engine, 1, image)
    is_program = program_name(first) == syntax.start[0] or _OTHER_PROGRAM.fullmatch(program_name(first))
    is_model = syntax.bare_model != "refused" and not is_program
    is_argument = not first or first.startswith("-") or is_model
    return Program(engine, 0, image) if is_argument and not replaces_entrypoint else None


def with_front_end(program: Program, argv: Sequence[str], environ: Mapping[str, str]) -> Program:
    """The program, behind the front end that a variable turns on. Only its `serve` command reads that variable."""
    if program.front_end or not set(known_engine(program.engine).command.modules).isdisjoint(argv[: program.start]):
        return program
    for front_end in (known.front_end for known in known_front_ends() if known.name == program.engine):
        if front_end and front_end.variable and _IS_ON.fullmatch(environ.get(front_end.variable, "")):
            return replace(program, front_end=front_end.name)
    return program


def _named_program(argv: Sequence[str]) -> Program | None:
    # A front end may share its command with the engine, and be told from it only by one word.
    for known in known_front_ends():
        front_end = known.front_end
        if front_end and (not front_end.needs_word or any(re.fullmatch(front_end.needs_word, word) for word in argv)):
            program = _program_among(argv, [(known.name, known.command)])
            if program:
                return replace(program, front_end=front_end.name)
    return _program_among(argv, _syntaxes())


def _program_among(argv: Sequence[str], syntaxes: Sequence[tuple[Engine, Syntax]]) -> Program | None:
    for position, word in enumerate(argv):
        if word.startswith("--") and "=" not in word:
            continue
        name = program_name(word)
        following = argv[position + 1] if position + 1 < len(argv) else ""
        for engine, syntax in syntaxes:
            if name.removeprefix("-m") in syntax.modules or (name.endswith(".py") and _is_module_file(word, syntax)):
                return Program(engine, position + 1)
            if following in syntax.serving_words and name.partition("@")[0] in syntax.serving_programs:
                return Program(engine, position + 2)
            if start := _after_subcommand(argv, position, syntax):
                return Program(engine, start)
            is_its_program = syntax.program and re.fullmatch(syntax.program, name)
            if (is_its_program or word.endswith(tuple(syntax.program_paths))) and _is_run(argv, position, syntax):
                return Program(engine, position + 1)
    return None


def _after_subcommand(argv: Sequence[str], position: int, syntax: Syntax) -> int | None:
    for program, *words in map(str.split, syntax.subcommands):
        end = position + 1 + len(words)
        if program_name(argv[position]) == program and list(argv[position + 1 : end]) == words:
            following = "".join(argv[end : end + 1])
            is_another = syntax.other_subcommands and re.fullmatch(syntax.other_subcommands, following)
            return None if is_another or _is_a_label(argv, position) else end
    return None


def with_script_in(folder: str, argv: Sequence[str]) -> list[str]:
    """The command with the whole path of its script, where only that tells an engine's `main.py` from any other."""
    return [posixpath.normpath(posixpath.join(folder, word)) if is_common_script(word) else word for word in argv]


def is_common_script(word: str) -> bool:
    return word.endswith(".py") and program_name(word) in _script_names()


@functools.cache
def _script_names() -> set[str]:
    return {program_name(path) for _, syntax in _syntaxes() for path in syntax.program_paths}


def _is_a_label(argv: Sequence[str], position: int) -> bool:
    """Whether the word is just the name of a container or a session."""
    return position > 0 and argv[position - 1] in ("--name", "-n", "-s", "-S", "-t")


def _is_module_file(path: str, syntax: Syntax) -> bool:
    return any(path.endswith(f"{module.replace('.', '/')}.py") for module in syntax.modules)


def _is_run(argv: Sequence[str], position: int, syntax: Syntax) -> bool:
    """Whether the program at this position is started."""
    if _is_a_label(argv, position):
        return False
    if argv[position].endswith(".py"):
        return True
    has_flags = "".join(argv[position + 1 : position + 2]).startswith("-")
    return has_flags or not (syntax.program_needs_flags or _unwrapped(argv[:position]))


@functools.cache
def _syntaxes() -> list[tuple[Engine, Syntax]]:
    return [(engine.name, engine.command) for engine in engines_by_rank()]
