"""Reading an engine's arguments the way that engine does."""

import functools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from roofline_mcp.catalog.engine_command import Option
from roofline_mcp.catalog.engines import known_engine
from roofline_mcp.engines.programs import Program, find_container_run, find_program, version_of_image, with_front_end
from roofline_mcp.vocabulary import Engine, Front, FrontEndName, Kind

# Flags that we do not read, but must know to take no value, or the model after one would be missed.
_OTHER_SWITCH = re.compile(r"--(?:enable|disable|no|skip|trust|enforce|allow|use|async|language)(?:[-_].*)?")
_OFF = ("0", "false", "off", "no", "disabled")
_CONTEXT_UNITS = {"": 1, "k": 10**3, "m": 10**6, "K": 2**10, "M": 2**20}

Values = Mapping[str, str | bool]


@dataclass(frozen=True)
class Occurrence:
    """One flag in a command: the words from `start` up to `end`."""

    # As typed, less any `=value`. Empty for a model given without a flag.
    flag: str
    # None for a flag that we do not read, or that this engine does not have.
    option: Option | None
    start: int
    end: int
    # None when a flag lacks its value.
    value: str | bool | None
    # Whether it is written `--flag=value`.
    joined: bool = False


@dataclass(frozen=True)
class EngineCommand:
    """What a command asks of its engine. None means that it does not say. All of it is untrusted text."""

    engine: Engine
    model: str | None = None
    served_name: str | None = None
    host: str | None = None
    port: int | None = None
    tool_parser: str | None = None
    reasoning_parser: str | None = None
    auto_tool_choice: bool = False
    # The next three are llama.cpp's. Jinja is on by default in its current builds.
    jinja: bool | None = None
    skip_chat_parsing: bool = False
    reasoning_format: str | None = None
    # A path, a built-in name or the template itself.
    chat_template: str | None = None
    # llama.cpp's --chat-template, which takes the template's text, against its --chat-template-file.
    chat_template_is_inline: bool = False
    has_parser_plugin: bool = False
    context: int | None = None
    slots: int | None = None
    kv_cache_type: str | None = None
    quantization: str | None = None
    # False for an embedding or reranking server or a headless worker, which need no parser.
    generates: bool = True
    config_file: str | None = None
    image: str | None = None
    # From the image's tag.
    version: str | None = None
    # Every flag on the command line, as typed and in order.
    flags: tuple[str, ...] = ()
    api_key: str | None = field(default=None, repr=False)
    # The value in force for each of the engine's options that has one.
    values: Values = field(default_factory=dict, repr=False, compare=False)
    front_end: FrontEndName | None = None

    @property
    def front(self) -> Front:
        return self.front_end or self.engine

    @property
    def listed_as(self) -> str | None:
        """The model's name in requests."""
        return self.served_name or self.model

    @property
    def is_worker(self) -> bool:
        """Whether it is reached only through a front end that is started by itself, and that may have other models."""
        return bool(known_engine(self.engine).command.worker_of)

    @property
    def template_is_literal(self) -> bool:
        """Whether it gives a name or a path to an engine that takes only a template's text."""
        takes_only_text = self.chat_template_is_inline and "chat_template" not in known_engine(self.engine).options
        return takes_only_text and not re.search(r"\{[{%]|\$", self.chat_template or "")

    def parser(self, kind: Kind) -> str | None:
        return self.tool_parser if kind == "tool" else self.reasoning_parser


def read_command(
    argv: Sequence[str], environ: Mapping[str, str] | None = None, standing: Values | None = None
) -> EngineCommand | None:
    """The engine that these words start, and how. None when they start none. A `--config` file is not opened.

    `standing` are values that everything else overrides.
    """
    program = find_program(argv)
    if program is None:
        return None
    run = find_container_run(argv)
    if run is None:
        assignments = (word.partition("=") for word in argv[: program.start] if "=" in word)
        variables = {**(environ or {}), **{name: value for name, _, value in assignments}}
    else:
        passed = (entry.partition("=") for entry in run.values(argv, "-e", "--env"))
        variables = {name: value if given else (environ or {}).get(name, "") for name, given, value in passed}
    return describe(with_front_end(program, argv, variables), argv, variables, standing=None if run else standing)


@functools.lru_cache(maxsize=1024)
def find_option(engine: Front, flag: str) -> Option | None:
    """The option that the engine takes this spelling for."""
    if known_engine(engine).command.takes_underscores and flag.startswith("--"):
        flag = flag.replace("_", "-")
    options = known_engine(engine).options.values()
    exact = next((option for option in options if flag in option.spellings or flag in option.negations), None)
    abbreviated = (each for each in options if flag.startswith(each.shortest or ()) and each.flag.startswith(flag))
    return exact or next(abbreviated, None)


def is_flag(word: str) -> bool:
    return bool(re.match(r"--?[A-Za-z][^\s=]*(?:=|$)", word))


def scan(program: Program, argv: Sequence[str]) -> Iterator[Occurrence]:
    """Each flag among the engine's arguments, and a model that is given without one."""
    position, has_model = program.start, known_engine(program.front).command.bare_model == "refused"
    while position < len(argv):
        if is_flag(argv[position]):
            occurrence = _read_flag(program.front, argv, position)
            yield occurrence
            position = occurrence.end
            continue
        if argv[position] and not has_model:
            has_model = True
            yield Occurrence("", known_engine(program.front).options["model"], position, position + 1, argv[position])
        position += 1


def _read_flag(engine: Front, argv: Sequence[str], start: int) -> Occurrence:
    flag, joined, value = argv[start].partition("=")
    option = find_option(engine, flag)
    if joined:
        is_ignored = not known_engine(engine).command.takes_joined_values or (option and option.ignored_if_joined)
        return Occurrence(flag, None if is_ignored else option, start, start + 1, value, joined=True)
    if option and option.takes == "nothing":
        return Occurrence(flag, option, start, start + 1, flag.replace("_", "-") not in option.negations)
    end = start + 1
    if option or not _OTHER_SWITCH.fullmatch(flag):
        last = end + 1 if option and option.takes == "value" else len(argv)
        while end < min(last, len(argv)) and not is_flag(argv[end]):
            end += 1
    if not option and end > start + 2 and "/" in argv[end - 1] and "=" not in argv[end - 1]:
        end -= 1
    return Occurrence(flag, option, start, end, argv[start + 1] if end > start + 1 else None)


def in_force(engine: Engine, occurrences: list[Occurrence]) -> list[Occurrence]:
    """Some engines ignore all other flags once they are given a config file."""
    naming_a_file = [found for found in occurrences if found.option and found.option.name == "config_file"]
    return naming_a_file if naming_a_file and known_engine(engine).command.config.replaces_flags else occurrences


def describe(
    program: Program,
    argv: Sequence[str],
    environ: Mapping[str, str],
    config: Values | None = None,
    standing: Values | None = None,
) -> EngineCommand:
    """The command line wins over the `config` file's values, they over the environment, and that over `standing`."""
    occurrences = list(scan(program, argv))
    values = dict(standing or {})
    for option in known_engine(program.front).options.values():
        if given := option.set_in(environ):
            values[option.name] = value_from_variable(option, given)
    values |= config or {}
    # A model without a flag wins over --model, wherever it stands.
    for found in sorted(in_force(program.engine, occurrences), key=lambda found: not found.flag):
        if found.option and found.value is not None:
            values[found.option.name] = found.value
    return _command(program, values, tuple(found.flag for found in occurrences if found.flag))


def value_from_variable(option: Option, text: str) -> str | bool:
    return text.lower() not in _OFF if option.takes == "nothing" else text


def _command(program: Program, values: Values, flags: tuple[str, ...]) -> EngineCommand:
    options, front_end = known_engine(program.front).options, known_engine(program.front).front_end
    shows_release = program.image and not (front_end and front_end.has_own_releases)

    def text(*names: str) -> str | None:
        given = ((options[name], values[name]) for name in names if values.get(name) and name in options)
        return next((value for option, value in given if isinstance(value, str) and value != option.unset_by), None)

    def first(name: str) -> str | None:
        separator = known_engine(program.engine).command.list_separator
        listed = [each.strip() for each in (text(name) or "").split(separator)] if separator else [text(name) or ""]
        # A socket's file comes last, as it is no address.
        return min(filter(None, listed), key=lambda each: each.endswith(".sock"), default=None)

    address = re.fullmatch(r"(?:\w+://)?(\[.*\]|[^:/]*)(?::(\d+))?/?", text("address") or "")
    host, port = address.groups() if address else (None, None)
    return EngineCommand(
        engine=program.engine,
        model=text("model", "model_repository", "weights"),
        served_name=first("served_name"),
        host=first("host") or host or None,
        port=_count(text("port") or port),
        tool_parser=text("tool_parser"),
        reasoning_parser=text("reasoning_parser"),
        auto_tool_choice=bool(values.get("auto_tool_choice")),
        jinja=bool(values["jinja"]) if "jinja" in values else None,
        skip_chat_parsing=bool(values.get("skip_chat_parsing")),
        reasoning_format=text("reasoning_format"),
        chat_template=text("chat_template", "inline_template"),
        chat_template_is_inline=bool(text("inline_template") and not text("chat_template")),
        has_parser_plugin=bool(text("tool_parser_plugin", "reasoning_parser_plugin")),
        context=_capped(_count(text("context")), program.engine, values),
        slots=_count(text("slots")),
        kv_cache_type=text("kv_cache_type", "value_cache_type"),
        quantization=text("quantization"),
        generates=not any(values.get(name) for name in ("embedding", "reranking", "headless", "leaves_chat_to_router"))
        and all(text(name) in (None, "auto", "generate", "none") for name in ("runner", "convert"))
        and text("worker_role") not in ("prefill", "encode"),
        config_file=text("config_file"),
        image=program.image,
        version=version_of_image(program.image or "") if shows_release else None,
        flags=flags,
        api_key=text("api_key"),
        values=values,
        front_end=program.front_end,
    )


def _capped(window: int | None, engine: Engine, values: Values) -> int | None:
    cap = known_engine(engine).command.prompt_cap
    if cap is None or any(values.get(name) for name in cap.lifted_by):
        return window
    tokens = _count(str(values[cap.option])) if cap.option in values else cap.tokens
    if window and tokens:
        return min(window, tokens)
    # A cap that was raised may be above the model's own window, which the command does not show.
    return window or (tokens if tokens and tokens <= cap.tokens else None)


def _count(typed: str | None) -> int | None:
    """A positive number, with vLLM's suffixes: `32k` is 32,000 and `32K` is 32,768."""
    found = re.fullmatch(r"(\d{1,12}(?:\.\d{1,6})?)([kKmM]?)", (typed or "").strip())
    return (int(float(found[1]) * _CONTEXT_UNITS[found[2]]) or None) if found else None
