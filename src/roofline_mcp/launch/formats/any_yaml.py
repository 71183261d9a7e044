"""An engine's command or arguments wherever they sit in YAML: Helm values, operators, recipes, Ansible, CI.

A key's name says what its value is. A command shows its engine itself; arguments need a sign of one, among them or
in the keys around them. A key is never added, unless the chart is one that we know.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from roofline_mcp.catalog.engines import known_engine
from roofline_mcp.catalog.launchers import launchers
from roofline_mcp.engines.arguments import describe, is_flag
from roofline_mcp.engines.programs import Program, engine_of_flags, engine_of_image, find_program
from roofline_mcp.errors import BadInput
from roofline_mcp.launch import yaml_words
from roofline_mcp.launch.formats.engine_config import are_flags
from roofline_mcp.launch.invocation import Document, Invocation
from roofline_mcp.launch.likeness import engine_named, flags_in, has_engine_flags, names_a_model, without_engine
from roofline_mcp.launch.shell.script import commands_of
from roofline_mcp.launch.sources import Sources, View
from roofline_mcp.launch.templates import filled
from roofline_mcp.launch.traced import Traced, join
from roofline_mcp.launch.words import Word, texts, unwritten
from roofline_mcp.launch.wrappers import wrapper_of
from roofline_mcp.launch.yaml_joins import Placed, joined
from roofline_mcp.launch.yaml_nodes import documents
from roofline_mcp.launch.yaml_places import Place
from roofline_mcp.vocabulary import Engine

# Reads a container of a Kubernetes object. It gives None for any other place.
ContainerReader = Callable[[Place], Invocation | None]

_PROGRAM_KEYS = ("entrypoint", "command", "cmd", "argv")
_ARGUMENTS_KEY = re.compile(
    r"(?:engine|extra|additional|custom|server|serve|cli|command|cmd|launch|model|runtime|container|default)*"
    r"(?:args|arguments|flags)"
)
_ANY_ARGUMENTS_KEY = re.compile(r".*(?:args|arguments|flags|params|parameters|options|opts)")
_SHELL_KEY = re.compile(r".*(?:run|script|shell|commands|cmds|runcmd|bash)")
_COMMAND_KEY = re.compile(rf"{_SHELL_KEY.pattern}|.*(?:cmd|command|entrypoint|exec|execstart|start|launch|serve|raw)")
_FILE_TEXT = re.compile(r"""\s*(?:#[^!].*\n\s*)*(?:#!|---|\[[\w*:. /-]+\]\n|FROM |(?:- )?[\w."-]+(?::\s| = ))""")
_FLAG_LINE = re.compile(r"[^\\\s][ \t]*\n\s*--?[a-z]")
_DOCKER_FLAG = re.compile(r"--(?:gpus|ipc|shm-size|privileged|network|rm|ulimit|volume)(?:=|$)")
# A path with no sign of a model in it.
_PROGRAM_PATH = re.compile(r"\.(?:sh|py)$|/s?bin/|^\./|^(?!.*(?:model|weight|checkpoint|data))/[a-z/_-]+$")
_MOST_PLACES = 30_000
_ELSEWHERE = View("/", is_local=False)


def read(document: Document, sources: Sources) -> list[Invocation]:
    return joined([found for root in documents(document.text) for found in commands_in(Place(root), sources)], sources)


def commands_in(top: Place, sources: Sources, read_container: ContainerReader = lambda _: None) -> list[Placed]:
    """What may start an engine at or below this place. Mere settings are read only when `sources` explores."""
    found: list[Placed] = []
    pending = [top]
    for _ in range(_MOST_PLACES + 1):
        if not pending:
            return _without_definitions(found)
        place = pending.pop()
        if place.has_another_job or (place.sets_variables and not sources.explores):
            continue
        container = read_container(place)
        try:
            here, used = ([container], place.children) if container else _read_place(place, sources)
        except BadInput as error:
            sources.unread_scripts.append(error)
            here, used = [], []
        found += [(place, _in_its_place(each, place)) for each in here]
        done = set(used)
        pending += reversed([child for child in place.children if child not in done and child.node])
    raise BadInput(f"The YAML has over {_MOST_PLACES:,} values.", "Look for aliases that repeat each other.")


def _in_its_place(invocation: Invocation, place: Place) -> Invocation:
    # A chart's command may have no written word, and so no line of its own to be called by.
    lines = place.node.written.spots()[:1] if place.chart else ()
    names = tuple(dict.fromkeys((*invocation.names, *place.names, *(f"line {spot.line}" for spot in lines))))
    # KServe's own flag, which it hands to the engine as the model.
    stated = re.search(r"--model_id[= ](\S+)", " ".join(texts(invocation.words)))
    return replace(invocation, names=names, model=stated[1] if stated else place.model, is_spare=place.is_spare)


def _without_definitions(found: list[Placed]) -> list[Placed]:
    """Where an anchor is only defined, nothing runs: that place is hidden, or has no model while its users have."""
    users: dict[int, list[Placed]] = {}
    for pair in found:
        written = [spot for word in pair[1].words for spot in word.places][-1:]
        users.setdefault(written[0].start if written else -id(pair[1]), []).append(pair)
    definitions = set()
    for (place, invocation), *others in users.values():
        is_hidden = any(each.key.startswith(("x-", ".")) for each in place.lineage)
        is_bare = not invocation.model and any(other.model for _, other in others)
        is_above = all(place in other.lineage[1:] for other, _ in others) and not place.own_image
        if others and (is_hidden or is_bare or is_above):
            definitions.add(id(invocation))
    return [(place, invocation) for place, invocation in found if id(invocation) not in definitions]


def _read_place(place: Place, sources: Sources) -> tuple[list[Invocation], list[Place]]:
    """What it holds, and those of its children that this accounts for."""
    if place.node.kind != "mapping":
        return _read_value(place, sources), place.children if _is_text(place) else []
    if _ANY_ARGUMENTS_KEY.fullmatch(without_engine(place.key)) and are_flags(list(place.node.entries)):
        return _flag_mapping(place, sources), place.children
    if (place.own_image or place.node["env"]) and wrapper_of(place.own_image, place.environ):
        return [_wrapped(place)], place.children
    parts = _command_parts(place)
    programs = [part for part in parts if without_engine(part.key) in _PROGRAM_KEYS]
    if len(parts) == len(programs) == 1 and _is_script(parts[0]):
        return _script(parts[0], sources), parts
    if parts or place.chart:
        used = [child for child in place.children if any(child in part.lineage for part in parts)]
        return _command(place, parts, has_program=bool(programs)), used
    return (_parser_keys(place, sources) or _set_by_variables(place)) if sources.explores else [], []


def _wrapped(place: Place) -> Invocation:
    """An operator's object or a chart's values, for an image that makes the engine's command from its variables."""
    parts = [child for key in ("command", "args") for child in place.children if child.key == key and _is_text(child)]
    return Invocation(
        [word for part in parts for word in yaml_words.listed_words(part)],
        _ELSEWHERE,
        _environ(place),
        image=place.own_image or "",
        has_entrypoint=bool(place.node["command"].items or place.node["command"].text),
        add_variable=partial(yaml_words.with_variable, place.node, "env"),
    )


def _set_by_variables(place: Place) -> list[Invocation]:
    """An engine's image with no arguments, whose settings are all in its environment."""
    engine = engine_of_image(place.own_image or "")
    if engine and any(option.variable in place.environ for option in known_engine(engine).options.values()):
        return [Invocation((), _ELSEWHERE, _environ(place), image=place.own_image, has_entrypoint=False)]
    return []


def _command_parts(place: Place) -> list[Place]:
    """The keys of a mapping that make up one command, in their order in it."""
    values = [child for child in place.children if _is_text(child) and not engine_named(child.key)]
    programs = [child for key in _PROGRAM_KEYS for child in values if child.key.lower() == key and not _is_empty(child)]
    arguments = [child for child in values if _ARGUMENTS_KEY.fullmatch(without_engine(child.key))]
    if place.chart:
        arguments = [place]
        for key in place.chart.arguments:
            arguments = [child for owner in arguments for child in owner.children if child.key == key]
    if not programs and all(map(_is_empty, arguments)):
        arguments = _argument_variables(place) or arguments
    return [*programs, *arguments]


def _argument_variables(place: Place) -> list[Place]:
    """Variables of a container, such as `EXTRA_ARGS`, whose flags its image or its operator hands to the engine."""
    listed = [entry for child in place.children if child.key == "env" for entry in child.children]
    values = [value for entry in listed for value in entry.children or [entry]]
    named = [value for value in values if _ARGUMENTS_KEY.fullmatch(without_engine(value.key))]
    return [value for value in named if value.node.text.startswith("-")]


def _read_value(place: Place, sources: Sources) -> list[Invocation]:
    """A string or a list that is no part of a mapping's command."""
    if not _is_text(place):
        return []
    key, text = without_engine(place.key), place.node.text
    if "\n" in text and _FILE_TEXT.match(text) and not _SHELL_KEY.fullmatch(key):
        # A file in a string is read as one that a script writes.
        beside = place.parent.node if place.parent else place.node
        name = (beside["dest"] or beside["path"]).text or place.key
        return [Invocation(unwritten("exit"), _ELSEWHERE.mounting(name, filled(place.node.value, place.variables)))]
    if _COMMAND_KEY.fullmatch(key) and _is_script(place):
        return _script(place, sources)
    is_command = _COMMAND_KEY.fullmatch(key) or (key == "" and engine_named(place.key))
    is_arguments = _ANY_ARGUMENTS_KEY.fullmatch(key) or (key == "value" and place.node.items)
    if place.parent and (is_command or (is_arguments and (sources.explores or engine_named(place.key)))):
        return _command(place.parent, [place], has_program=bool(is_command), needs_a_sign=True)
    return []


def _is_text(place: Place) -> bool:
    """A string, a list of them, or nothing."""
    return place.node.kind != "mapping" and all(item.kind in ("scalar", None) for item in place.node.items)


def _is_empty(place: Place) -> bool:
    return not (place.node.text or place.node.items)


def _is_script(place: Place) -> bool:
    """Whether a shell would read it, and not a splitter of words."""
    if _SHELL_KEY.fullmatch(without_engine(place.key)):
        return not any(item.text.startswith("-") for item in place.node.items)
    if place.node.items:
        return " " in place.node.items[0].text and not any(item.text.startswith("-") for item in place.node.items)
    text = place.node.text
    return not _begins_with_arguments(text.split()) and not _FLAG_LINE.search(text)


def _begins_with_arguments(argv: Sequence[str]) -> bool:
    first = argv[0].strip("\"'") if argv else ""
    if first in ("serve", "") or first.startswith("-"):
        return True
    is_program = _PROGRAM_PATH.search(first) or re.search("^#|=", first) or find_program(argv[:3])
    return not is_program and ("/" in first or first.startswith(("$", "‹"))) and argv[1:2] != ["serve"]


def _script(place: Place, sources: Sources) -> list[Invocation]:
    script = filled(join((line.value for line in place.node.one_or_many), "\n"), place.variables)
    if not _mentions_an_engine(script):
        return []
    owner = place.parent or place
    image = owner.image if engine_of_image(owner.image or "") else None
    return commands_of(script, Invocation((), _ELSEWHERE, _environ(owner), image=image), sources)


def _mentions_an_engine(script: Traced) -> bool:
    return bool(engine_named(script.text[:5000]) or flags_in(script) or re.search(r"\bserve\b|-server\b", script.text))


def _environ(place: Place) -> dict[str, Traced]:
    return {name: filled(value, place.variables) for name, value in place.environ.items()}


def _command(place: Place, parts: list[Place], *, has_program: bool, needs_a_sign: bool = False) -> list[Invocation]:
    """`needs_a_sign` is for a key whose name leaves open whose arguments it holds."""
    words = [word for part in parts for word in yaml_words.listed_words(part)]
    argv = texts(words)
    invocation = Invocation(words, _ELSEWHERE, _environ(place), image=place.image)
    is_entrypoint = bool(parts) and parts[0].key.lower() == "entrypoint"
    # With `args` beside it, `command` is the program.
    is_split = has_program and not all(map(_is_empty, parts[1:])) and not "".join(argv).startswith("-")
    if any(map(_DOCKER_FLAG.match, argv)) and not has_program:
        return []
    if is_entrypoint or is_split or not _begins_with_arguments(argv):
        is_whole = has_program or find_program(argv) or place.own_image
        return [replace(invocation, words=_completed(words, place), has_entrypoint=has_program)] if is_whole else []
    by_key = next(filter(None, (engine_named(part.key) for part in parts)), None)
    engine = by_key or (place.chart and place.chart.engine) or place.engine
    is_telling = has_engine_flags(argv)
    has_model = place.model or place.node["modelRef"]
    is_its_own = by_key or (not needs_a_sign and (place.own_image or has_model or engine_named(place.key)))
    if not (is_telling or (engine and is_its_own)):
        return []
    start = int(argv[:1] == ["serve"])
    assumed = engine or engine_of_flags(argv)
    keyed = yaml_words.option_words(place, assumed) if assumed else []
    path = place.chart.arguments if place.chart and not needs_a_sign else [parts[-1].key]
    return [
        replace(
            invocation,
            words=_with_keyed(words, keyed),
            is_partial=all(map(is_flag, argv[:1])) and not names_a_model(argv),
            # With an image, even an unknown one, the engine is told by its flags.
            image=place.image or "",
            has_entrypoint=False,
            add_flags=partial(yaml_words.with_list, place.node, path),
            program=Program(engine, start, place.image) if engine else None,
        )
    ]


def _completed(words: list[Word], place: Place) -> list[Word]:
    """Whatever gives the model to a command that names none also makes flags of the keys beside it."""
    argv = texts(words)
    program = find_program(argv)
    if program is None or any(word.value.unknowns for word in words):
        return words
    command = describe(program, argv, {})
    if command.model or command.config_file:
        return words
    keyed = yaml_words.option_words(place, program.engine)
    return [*words[: program.start], *_with_keyed(words[program.start :], keyed)]


def _with_keyed(words: list[Word], keyed: list[Word]) -> list[Word]:
    """Charts put their list after the flags that they make from keys, so the list wins."""
    first_flag = next((at for at, word in enumerate(words) if word.text.startswith("-")), len(words))
    return [*words[:first_flag], *keyed, *words[first_flag:]]


def _flag_mapping(place: Place, sources: Sources) -> list[Invocation]:
    flags = [f"--{key.lstrip('-')}" for key in place.node.entries]
    owner = place.parent or place
    engine = engine_named(place.key) or owner.engine or engine_of_flags(flags) or sources.assumed_engine
    return [
        Invocation(
            yaml_words.mapped_words(place, engine),
            _ELSEWHERE,
            _environ(place),
            add_flags=partial(yaml_words.with_key, place.node),
            program=Program(engine, 0, place.image),
        )
    ]


def _parser_keys(place: Place, sources: Sources) -> list[Invocation]:
    """Keys such as `tool_call_parser` with no arguments beside them. Their values can change, and no more."""
    keys = [key for key in place.node.entries if without_engine(key) in ("toolcallparser", "reasoningparser")]
    engine = next(_engines_named(keys, place), None)
    if not keys or engine is None:
        return []
    words = yaml_words.option_words(place, engine)
    switch, parser = (known_engine(engine).options.get(name) for name in ("auto_tool_choice", "tool_parser"))
    has_own_key = any(key in place.fields for key in launchers().option_keys["auto_tool_choice"])
    if switch and parser and parser.flag in texts(words) and switch.flag not in texts(words) and not has_own_key:
        words += unwritten(switch.flag)
    sources.warn("This file only sets values. To be sure of the command, name the file that is made from it.")
    return [Invocation(words, _ELSEWHERE, program=Program(engine, 0, place.image))]


def _engines_named(keys: list[str], place: Place) -> Iterator[Engine]:
    yield from filter(None, map(engine_named, keys))
    yield from filter(None, (each.engine for each in place.lineage[:2] if keys))
