"""Which of a definition's commands start an engine, and which of them a call means."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from roofline_mcp.catalog.engines import known_engine, known_engines
from roofline_mcp.engines import programs
from roofline_mcp.engines.arguments import EngineCommand, Occurrence, describe, is_flag, scan
from roofline_mcp.engines.programs import Program
from roofline_mcp.errors import BadInput, RooflineError
from roofline_mcp.launch.formats.engine_config import EngineConfig, read_config
from roofline_mcp.launch.invocation import Invocation
from roofline_mcp.launch.sources import Sources
from roofline_mcp.launch.traced import Spot, Traced
from roofline_mcp.launch.words import Word, assignments, texts
from roofline_mcp.launch.yaml_nodes import first_document
from roofline_mcp.text import did_you_mean, excerpt, shorten

_MOST_ENGINES = 300
# These take an engine's flags, or name its files, and serve nothing.
_NOT_A_SERVER = "^(?:download|wget|curl|aria2c|run-batch)$|bench|convert|eval"


@dataclass(frozen=True)
class Started:
    """One command of a definition, followed to what it really starts."""

    # As the definition states it, and what that comes down to.
    outer: Invocation
    invocation: Invocation
    # These are None for a command that starts no engine.
    program: Program | None = None
    command: EngineCommand | None = None
    config: EngineConfig | None = None
    # Only its flags say which engine it is.
    is_guess: bool = False

    @property
    def argv(self) -> list[str]:
        return texts(self.invocation.words)

    @cached_property
    def occurrences(self) -> list[Occurrence]:
        return list(scan(self.program, self.argv)) if self.program else []

    @property
    def unknown_words(self) -> list[Word]:
        """Those that could hold any flags: not the model, and not the value of the flag before them."""
        if self.program is None:
            return []
        values = {found.start + 1 for found in self.occurrences if found.flag and found.end > found.start + 1}
        if known_engine(self.program.engine).command.bare_model != "refused" and not (
            self.command and self.command.model
        ):
            values.add(self.program.start)
        words = list(enumerate(self.invocation.words))[self.program.start :]
        return [word for at, word in words if word.value.unknowns and not word.text and at not in values]

    @property
    def secrets(self) -> list[str]:
        """They may stand in a variable whose name does not give them away."""
        argv, flags = self.argv, [found for found in self.occurrences if re.search(r"api.key$|hf.token$", found.flag)]
        words = [
            word
            for found in flags
            for word in (argv[found.start].partition("=")[2], *argv[found.start + 1 : found.end])
        ]
        return [*words, *filter(None, [self.command.api_key if self.command else None])]

    @property
    def environ(self) -> dict[str, Traced]:
        before = self.invocation.words[: self.program.start if self.program else 0]
        return {**self.invocation.environ, **assignments(word.value for word in before)}

    @cached_property
    def spot(self) -> Spot | None:
        """Where the command is written."""
        words = [*self.invocation.words, *self.invocation.wrapper]
        return next((word.slots[-1].spot for word in words if word.slots), None)

    @cached_property
    def names(self) -> list[str]:
        command = self.command
        own = (command.served_name, command.model, command.port and str(command.port)) if command else ()
        return [name for name in (*self.invocation.names, *own, self.spot and f"line {self.spot.line}") if name]

    def is_same_as(self, other: "Started") -> bool:
        """Whether a script reaches one command by two ways: `start` and `restart`, or the rounds of a loop."""
        if not (self.spot and other.spot and self.command and other.command) or self.spot[:3] != other.spot[:3]:
            return False
        is_one_service = self.outer.names == other.outer.names or self.outer.from_script
        return is_one_service and self.command.model == other.command.model


def recognise(outer: Invocation, invocation: Invocation, sources: Sources) -> Started:
    argv = texts(invocation.words)
    program = invocation.program or programs.find_program(argv)
    if invocation.image is not None and not (argv and programs.only_mentions(argv)):
        program = programs.find_in_container(invocation.image, argv, replaces_entrypoint=invocation.has_entrypoint)
    started = Started(outer, invocation)
    if program:
        return _described(started, program, sources)
    return started if invocation.image is None else guess(started, sources)


def guess(started: Started, sources: Sources) -> Started:
    """Flags that only one engine has give it away behind a wrapper or an image of one's own."""
    argv = started.argv
    start = next((at for at, word in enumerate(argv) if is_flag(word) and word != "-u"), None)
    is_about_parsers = any(re.match(r"--(?:tool.call|reasoning).parser", word) for word in argv)
    engine = programs.engine_of_flags(argv) or (sources.assumed_engine if is_about_parsers else None)
    if started.command or start is None or engine is None or programs.only_mentions(argv):
        return started
    others = "|".join([_NOT_A_SERVER, *filter(None, (known.command.other_programs for known in known_engines()))])
    if any(re.search(others, word) for word in argv[: start + 2] if not programs.engine_of_model_file(word)):
        return started
    start = argv.index("serve") + 1 if "serve" in argv[:start] else start
    return _described(replace(started, is_guess=True), Program(engine, start, started.invocation.image), sources)


def _described(started: Started, program: Program, sources: Sources) -> Started:
    started, invocation = replace(started, program=program), started.invocation
    environ = {name: value.text for name, value in started.environ.items() if value.known}
    command, config = describe(program, started.argv, environ), None
    if command.config_file:
        try:
            config = read_config(program.engine, first_document(sources.read(invocation.view, command.config_file)))
            command = describe(program, started.argv, environ, config.values)
        except RooflineError as error:
            sources.warn(f"The --config file was not read, so what it sets is unknown. {error}")
    return replace(started, command=command, config=config)


def choose(commands: Sequence[Started], service: str | None, *, must_match: bool) -> Started:
    """The command that `service` means. It is `BadInput` if that is none of the engines, or several."""
    engines = [each for each in commands if each.command]
    if len(engines) > _MOST_ENGINES:
        raise BadInput(f"The definition starts over {_MOST_ENGINES} engines.", "Give the one command that you mean.")
    if service:
        wanted = {service, service.rpartition(":")[2], service.removesuffix(".service"), service.lower()}
        named = [each for each in engines if wanted & set(each.invocation.names)]
        named = named or [each for each in engines if service in each.names]
        if not named and (must_match or len(_distinct(engines)) > 1):
            is_known = any(wanted & set(each.invocation.names) for each in commands)
            problem = "starts no engine that we know" if is_known else "is not in this definition"
            raise BadInput(f"`{excerpt(service, 60)}` {problem}.", did_you_mean(service, _labels(engines)))
        engines = named or engines
    engines = [each for each in engines if each.command and each.command.generates] or engines
    engines = [each for each in engines if not each.is_guess] or engines
    engines = _distinct([each for each in engines if each.invocation.is_default] or engines)
    if len(engines) > 1:
        listed = shorten(", ".join(f"`{label}`" for label in _labels(engines)), 600)
        raise BadInput(f"The definition starts {len(engines)} engines: {listed}.", "Name one with `service`.")
    return engines[0]


def _distinct(engines: Sequence[Started]) -> list[Started]:
    return [each for at, each in enumerate(engines) if not any(map(each.is_same_as, engines[:at]))]


def _labels(engines: Sequence[Started]) -> list[str]:
    """For each, the first of its names that no other has."""
    engines = _distinct(engines)
    names = [each.names for each in engines]
    unique = ([name for name in own if sum(name in other for other in names) == 1] or own or ["?"] for own in names)
    return [excerpt(own[0], 80) for own in unique]
