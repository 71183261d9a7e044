"""Which of a definition's commands start an engine, and which of them a call means."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from roofline_mcp.catalog.engine_command import Option
from roofline_mcp.catalog.engines import known_engine
from roofline_mcp.engines import programs
from roofline_mcp.engines.arguments import EngineCommand, Occurrence, describe, is_flag, scan, value_from_variable
from roofline_mcp.engines.programs import Program
from roofline_mcp.engines.secrets import secrets_of
from roofline_mcp.errors import BadInput, RooflineError
from roofline_mcp.launch.formats.engine_config import EngineConfig, read_config, usual_config
from roofline_mcp.launch.invocation import Invocation
from roofline_mcp.launch.likeness import (
    has_only_a_common_flag,
    has_parser_flag,
    is_named_after_an_engine,
    may_serve,
    other_engine_in,
    serves_nothing,
)
from roofline_mcp.launch.sources import Sources
from roofline_mcp.launch.traced import Spot, Traced
from roofline_mcp.launch.words import Word, assignments, texts
from roofline_mcp.launch.wrappers import unwrapped
from roofline_mcp.launch.yaml_nodes import first_document
from roofline_mcp.text import did_you_mean, excerpt, shorten

_MOST_ENGINES = 300
# Where KServe puts whichever model a service names.
MODEL_MOUNT = "/mnt/models"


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

    @property
    def other_engine(self) -> str | None:
        return None if self.command else other_engine_in(self.argv, self.invocation.image)

    @cached_property
    def occurrences(self) -> list[Occurrence]:
        return list(scan(self.program, self.argv)) if self.program else []

    @property
    def options(self) -> list[Option]:
        return list(known_engine(self.program.front).options.values()) if self.program else []

    @property
    def weights(self) -> str | None:
        """The model by its most telling name."""
        model = self.command.model if self.command else None
        return (self.invocation.model or model) if model == MODEL_MOUNT else model

    @property
    def unknown_model(self) -> Word | None:
        """The first argument, if it stands where the model does and nothing of it is known."""
        if self.program is None or known_engine(self.program.front).command.bare_model == "refused":
            return None
        has_model = any(found.option and found.option.name == "model" for found in self.occurrences)
        first = self.invocation.words[self.program.start :][:1]
        return first[0] if first and not first[0].text and not (has_model or self.config) else None

    @property
    def unknown_words(self) -> list[Word]:
        """Those that could hold any flags: not the model, and not the value of the flag before them."""
        if self.program is None:
            return []
        values = {found.start + 1 for found in self.occurrences if found.flag and found.end > found.start + 1}
        if self.unknown_model:
            values.add(self.program.start)
        words = list(enumerate(self.invocation.words))[self.program.start :]
        return [word for at, word in words if word.value.unknowns and not word.text and at not in values]

    @property
    def secrets(self) -> list[str]:
        """They may stand in a variable whose name does not give them away."""
        if self.command is None:
            return []
        environ = {name: value.text for name, value in self.environ.items() if value.known}
        listed = self.config.secrets if self.config else []
        return [*secrets_of(self.command, self.argv, self.occurrences, environ), *listed]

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

    def serves_the_model_of(self, other: "Started") -> bool:
        """Two models that are both unknown are the same only if they are written alike."""
        if not (self.command and other.command) or self.command.engine != other.command.engine:
            return False
        if self.command.model is None and other.command.model is None:
            own, others = ([word.value.text for word in each.invocation.words] for each in (self, other))
            return own == others
        return self.command.model == other.command.model

    def shares_words_with(self, other: "Started") -> bool:
        """Whether an anchor, or a function that is called twice, gives both their last argument."""
        own, others = (
            [spot[:3] for word in each.invocation.words[-1:] for spot in word.places] for each in (self, other)
        )
        return bool(own) and own[-1:] == others[-1:]


def recognise(outer: Invocation, invocation: Invocation, sources: Sources) -> Started:
    argv = texts(invocation.words)
    started = Started(outer, invocation)
    if invocation.program:
        return _described(started, invocation.program, sources)
    if argv and programs.only_mentions(argv):
        return started
    if (made := unwrapped(invocation, sources)) and made.program:
        return _described(Started(outer, made), made.program, sources)
    if invocation.image is None:
        program = programs.find_program(programs.with_script_in(invocation.view.cwd, argv))
    else:
        program = programs.find_in_container(invocation.image, argv, replaces_entrypoint=invocation.has_entrypoint)
    if program:
        found = _described(started, program, sources)
        has_model = found.command and found.command.model
        return found if argv or has_model or is_named_after_an_engine(invocation.image or "") else started
    return started if invocation.image is None else guess(started, sources)


def guess(started: Started, sources: Sources) -> Started:
    """Flags that only one engine has give it away behind a wrapper or an image of one's own."""
    argv = started.argv
    start = next((at for at, word in enumerate(argv) if is_flag(word) and word != "-u"), None)
    if started.command or start is None or started.other_engine:
        return started
    engine = programs.engine_of_flags(argv) or (sources.assumed_engine if has_parser_flag(argv) else None)
    if engine is None or programs.only_mentions(argv) or serves_nothing(argv, start):
        return started
    if start == 0 and started.invocation.image and known_engine(engine).command.image_needs_program:
        return started
    if (start > 0 or started.invocation.image) and has_only_a_common_flag(argv):
        return started
    # An image's own entrypoint may take the model first.
    is_for_the_image = not started.invocation.has_entrypoint and start == 1
    if not (is_for_the_image or may_serve(argv, start)):
        return started
    start = argv.index("serve") + 1 if "serve" in argv[:start] else start
    return _described(replace(started, is_guess=True), Program(engine, start, started.invocation.image), sources)


def _described(started: Started, program: Program, sources: Sources) -> Started:
    started, invocation = replace(started, program=program), started.invocation
    environ = {name: value.shown for name, value in started.environ.items() if value.known}
    program = programs.with_front_end(program, started.argv, environ)
    started = replace(started, program=program)
    of_wrapper = {
        option.name: value_from_variable(option, given)
        for option in started.options
        if (given := environ.get(invocation.option_variables.get(option.name, "")))
    }
    standing = {name: value for name, value in sources.standing.items() if name in known_engine(program.front).options}
    standing |= of_wrapper
    command, config = describe(program, started.argv, environ, standing=standing), None
    if config_file := command.config_file or usual_config(program.engine, invocation.view, sources):
        try:
            config = read_config(program.engine, first_document(sources.read(invocation.view, config_file)))
            command = describe(program, started.argv, environ, config.values, standing)
        except RooflineError as error:
            name = "The --config file" if command.config_file else config_file
            sources.warn(f"{name} was not read, so what it sets is unknown. {error}")
    if invocation.model and not (command.model or started.unknown_model or "model" in command.values):
        command = replace(command, model=invocation.model)
    return replace(started, command=command, config=config)


def choose(commands: Sequence[Started], service: str | None, *, must_match: bool, any_replica: bool) -> Started:
    """The command that `service` means. It is `BadInput` if that is none of the engines, or several.

    With `any_replica`, the first will do of several that share one command for one model.
    """
    engines = [each for each in commands if each.command]
    if len(engines) > _MOST_ENGINES and not any(service in each.names for each in engines):
        raise BadInput(f"The definition starts over {_MOST_ENGINES} engines.", "Give the one command that you mean.")
    if service:
        wanted = {service, service.rpartition(":")[2], service.removesuffix(".service"), service.lower()}
        named = [each for each in engines if service in each.invocation.names[:1]]
        named = named or [each for each in engines if wanted & set(each.invocation.names)]
        named = named or [each for each in engines if service in each.names]
        if not named and (must_match or len(_distinct(engines)) > 1):
            is_known = any(wanted & set(each.invocation.names) for each in commands)
            problem = "starts no engine that we know" if is_known else "is not in this definition"
            raise BadInput(f"`{excerpt(service, 60)}` {problem}.", did_you_mean(service, _labels(engines)))
        engines = named or engines
    engines = [each for each in engines if each.command and each.command.generates] or engines
    engines = [each for each in engines if not each.invocation.is_spare] or engines
    engines = [each for each in engines if not each.is_guess or each.invocation.is_partial] or engines
    engines = _distinct([each for each in engines if each.invocation.is_default] or engines)
    are_replicas = all(each.shares_words_with(engines[0]) and each.serves_the_model_of(engines[0]) for each in engines)
    if len(engines) > 1 and not (any_replica and are_replicas):
        listed = shorten(", ".join(f"`{label}`" for label in _labels(engines)), 600)
        models = {each.weights for each in engines} - {None, MODEL_MOUNT}
        is_one_kind = len({each.command.engine for each in engines if each.command}) == 1
        if is_one_kind and len(models) < 2 and any(each.invocation.is_partial for each in engines):
            raise BadInput(
                f"The file has {len(engines)} lists of arguments, and does not show whether they are for one engine "
                f"or for several: {listed}.",
                "Name one with `service`, or give the file that is made from this one.",
            )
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
