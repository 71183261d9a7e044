"""Reading a launch definition: which engine it starts, and how. Nothing is sourced or run."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from roofline_mcp.catalog.engines import known_engines, title_of
from roofline_mcp.catalog.families import family_for_name
from roofline_mcp.config import Backend
from roofline_mcp.engines.arguments import EngineCommand, Values, read_command
from roofline_mcp.engines.programs import engine_of_model_file
from roofline_mcp.errors import BadInput, Refused, RooflineError
from roofline_mcp.launch.foreign import refuse_other_languages
from roofline_mcp.launch.invocation import Document, Invocation, Workload
from roofline_mcp.launch.kinds import FORMATS, Kind, kind_of
from roofline_mcp.launch.likeness import flags_in
from roofline_mcp.launch.pasted import as_typed
from roofline_mcp.launch.sources import LARGEST_FILE, Sources, View
from roofline_mcp.launch.started import Started, choose, guess, recognise
from roofline_mcp.launch.template_limits import TemplateLimits
from roofline_mcp.launch.templates import Template, described, masked, placeholder_in, readable, where_set
from roofline_mcp.launch.traced import Traced
from roofline_mcp.launch.unwrap import unwrap
from roofline_mcp.policy import Policy
from roofline_mcp.text import remember_secret
from roofline_mcp.vocabulary import Engine

Drafts = Mapping[Path | None, bytes]
_LONGEST_HINT = 20_000


class OtherEngine(BadInput):
    """The definition starts an engine that is none of ours, whose flags we neither read nor write."""

    def __init__(self, title: str, argv: Sequence[str]) -> None:
        super().__init__(
            f"The command starts {title}, whose flags we do not know.",
            "Give the model to detect_family for its call format, and set that parser as the engine's help says.",
        )
        # Parsers are named after families too, but not by a path.
        paths = (word.rpartition("=")[2] for word in argv[1:] if "/" in word or engine_of_model_file(word))
        self.model = next(filter(family_for_name, paths), None)


@dataclass(frozen=True)
class Launch:
    # None for pasted text.
    path: Path | None
    kind: Kind
    command: EngineCommand
    started: Started = field(repr=False)
    # Every other command of the definition. An edit must leave them as they are.
    others: tuple[Started, ...] = field(repr=False)
    sources: Sources = field(repr=False)
    # The same definition, with other contents for some of its files.
    reread: Callable[[Drafts], "Launch"] = field(repr=False)
    template: Template = field(default_factory=Template, repr=False)

    @property
    def template_limits(self) -> TemplateLimits:
        return TemplateLimits(self.template, self.started)

    @property
    def needs_own_command(self) -> str | None:
        """What the file is, if no service manager would take a change to it in."""
        return self.template.title or (FORMATS[self.kind].title if FORMATS[self.kind].needs_own_command else None)

    @property
    def service(self) -> str | None:
        return next(iter(self.started.outer.names), None)

    @property
    def argv(self) -> tuple[str, ...]:
        """The command as the definition states it. A variable that no file sets stays as its name."""
        return tuple(word.value.shown for word in self.started.outer.words)

    @property
    def environ(self) -> dict[str, str]:
        return {name: value.shown for name, value in self.started.outer.environ.items()}

    @property
    def cwd(self) -> Path | None:
        """The folder that the engine starts in. None inside a container."""
        view = self.started.outer.view
        return Path(view.cwd) if view.is_local else None

    @property
    def contents(self) -> dict[Path, bytes]:
        """Each file that was read, as it was then."""
        return {path: source.content for path, source in self.sources.opened.items() if path}

    @property
    def workload(self) -> Workload | None:
        return self.started.outer.workload

    @property
    def compose_files(self) -> tuple[Path, ...]:
        return self.started.outer.compose_files

    @property
    def warnings(self) -> tuple[str, ...]:
        warnings = (*self.template_limits.warnings(), *map(readable, self.sources.warnings))
        if not self.started.is_guess:
            return warnings
        title = title_of(self.command.engine)
        guessed = f"The command names no engine that we know, so it was read as {title}, by its flags."
        return (guessed, *(error.problem for error in self.sources.unread_scripts[:1]), *warnings)


def read_launch(
    path: Path | str, service: str | None, policy: Policy, *, engine: Engine | None = None, any_replica: bool = False
) -> Launch:
    """`engine` settles a definition that could be for several.

    With `any_replica`, replicas that share their command need no `service`. A restart must know which one is meant.

    Raises:
        Refused: the file, or one without which its command cannot be known, lies outside the allowed paths.
        BadInput: it cannot be read, or starts no engine, or several that `service` does not tell apart.
    """
    return _read(Path(path), service, Sources(policy, engine=engine), any_replica=any_replica)


def read_backend_launch(
    backend: Backend, policy: Policy, inherited: Mapping[str, str] | None = None, standing: Values | None = None
) -> Launch:
    """The backend's launch file, with the files that its `manager_command` adds. It raises as `read_launch` does."""
    sources = Sources(
        policy, compose_options=backend.compose_options, inherited=inherited or {}, standing=standing or {}
    )
    return _read(backend.launch_file, backend.service, sources)


def read_pasted(
    text: str,
    service: str | None,
    policy: Policy | None,
    *,
    engine: Engine | None = None,
    standing: Values | None = None,
) -> Launch:
    """A command line, or the text of any definition. With no policy, no file that it names is opened.

    Raises:
        Refused, BadInput: as `read_launch` does.
    """
    if len(text) > LARGEST_FILE:
        raise BadInput(f"The command has over {LARGEST_FILE:,} characters.", "Give only the engine's own command.")
    content = f"{as_typed(text).rstrip()}\n".encode(errors="replace")
    return _read(None, service, Sources(policy, {None: content}, engine=engine, standing=standing or {}))


def _read(path: Path | None, service: str | None, blank: Sources, *, any_replica: bool = True) -> Launch:
    try:
        reading = find_commands(path, service, blank)
    except RecursionError:
        raise BadInput("The definition is nested too deeply to read.", "Give the engine's own command.") from None
    for secret in [secret for each in reading.commands for secret in each.secrets]:
        remember_secret(secret)
    must_match = FORMATS[reading.kind].names_its_services
    started = choose(reading.commands, service, must_match=must_match, any_replica=any_replica)
    assert started.command
    engine = started.command.engine

    def reread(drafts: Drafts) -> Launch:
        # An edit may take out the very flag that showed the engine.
        return _read(path, service, replace(reading.sources.afresh(drafts), engine=engine), any_replica=any_replica)

    return Launch(
        reading.sources.open(path).path,
        reading.kind,
        started.command,
        started,
        tuple(each for each in reading.commands if each is not started),
        reading.sources,
        reread,
        reading.template,
    )


def read_command_line(text: str) -> EngineCommand | None:
    """A command that was pasted as a hint, or None. It opens no file, and takes text that a shell would refuse."""
    text = text[:_LONGEST_HINT]
    with contextlib.suppress(RooflineError):
        return read_pasted(text, None, None).command
    # A process listing has lost its quotes, and a paste may be cut off or run on into prose.
    return read_command([word.strip("'\"`,[]()") for word in text.split() if word != "\\"])


@dataclass(frozen=True)
class Reading:
    kind: Kind
    commands: list[Started]
    sources: Sources
    template: Template

    @property
    def has_engine(self) -> bool:
        return any(each.command for each in self.commands)


def find_commands(path: Path | None, service: str | None, sources: Sources) -> Reading:
    """The plain reading if it starts an engine, else a bolder one. With none, it raises what stood in the way."""
    readings = [_reading(path, service, sources)]
    if not readings[0].has_engine and not sources.explores:
        readings.append(_reading(path, service, replace(sources.afresh({}), explores=True)))
    if readings[-1].has_engine:
        return readings[-1]
    if refusal := next((error for error in sources.unread_scripts if isinstance(error, Refused)), None):
        raise refusal
    for reading in readings:
        guessed = replace(reading, commands=[guess(each, reading.sources) for each in reading.commands])
        if guessed.has_engine:
            return guessed
    raise _no_engine(path, readings[0])


def _no_engine(path: Path | None, reading: Reading) -> RooflineError:
    sources, known = reading.sources, FORMATS[reading.kind]
    source = sources.open(path)
    for each in reading.commands:
        if title := each.other_engine:
            return OtherEngine(title, each.argv)
    for engine in known_engines():
        if any(engine.command.worker_of in each.argv for each in reading.commands):
            return BadInput(
                f"Only {engine.title}'s front end was found in {source.name}. It takes its parsers from the workers.",
                f"Give a worker's file or command, such as `{' '.join(engine.command.start)} ...`.",
            )
    programs = [each.invocation.words[0].value for each in reading.commands if each.invocation.words]
    placeholder = next((placeholder_in(word) for word in programs if word.unknowns and not word.known), None)
    # With no entrypoint, a container's first word is an argument, and not what it runs.
    if placeholder and not any(each.invocation.has_entrypoint for each in reading.commands):
        return _unrendered(source.name, reading.template)
    if placeholder and (reading.template.title or reading.kind != "shell"):
        return BadInput(
            f"{source.name} is {reading.template.title or 'a template'}, and runs {described(placeholder)}.",
            f"That is set {where_set(placeholder)}. Name the file that it leads to, or give the rendered file.",
        )
    if unread := sources.unread_scripts + sources.unread_variables:
        if reading.template.blocks:
            return _unrendered(source.name, reading.template)
        problem = f"No engine's command was found in what could be read. {readable(unread[0].problem)}"
        return type(unread[0])(problem, unread[0].next_step)
    what = f"{reading.template.title} for {known.title}" if reading.template.title else known.title
    flags = flags_in(source.traced.sub(r"(?m)^[ \t]*#.*", lambda *_: Traced()))
    seen = f" `{flags.text}` is on {flags.place}, but nothing shows that it reaches one." if flags else ""
    return BadInput(
        f"No command that starts an engine that we know was found in {source.name}, read as {what}.{seen}",
        known.advice,
    )


def _unrendered(name: str, template: Template) -> BadInput:
    return BadInput(
        f"{name} is {template.title or 'a template'}, whose command cannot be read until it is rendered.",
        "Give the file with its values, such as a chart's values.yaml, or the rendered file.",
    )


def _reading(path: Path | None, service: str | None, sources: Sources) -> Reading:
    # Drop-ins and `.env` lie beside a link to the file, and not beside its target.
    named = Path(View(str(Path.cwd())).absolute(str(path or "pasted")))
    source = sources.open(path)
    if not source.text.strip():
        raise BadInput(f"There is nothing in {source.name}.", "Name the file that starts the engine.")
    refuse_other_languages(Document(source.traced, named), is_pasted=path is None)
    text, template = masked(source.traced, named)
    try:
        document = Document(text, named, service)
        kind = kind_of(document, sources.engine)
        # A Modelfile's tags are its model's template, and a profile's words go to the engine as they are.
        if kind in ("modelfile", "profile") and not template.title:
            document, template = Document(source.traced, named, service), Template()
        stated = FORMATS[kind].read(document, sources)
    except BadInput:
        if template.title or template.blocks:
            raise _unrendered(source.name, template) from None
        raise
    reading = Reading(kind, _followed(stated, sources), sources, template)
    if kind in ("shell", "yaml", "kubernetes") and not reading.has_engine:
        reading.commands.extend(_in_written_files(stated, service, sources))
    return reading


def _in_written_files(stated: list[Invocation], service: str | None, sources: Sources) -> list[Started]:
    """A script or a playbook may only write the unit or the Compose file that starts the engine."""
    found = []
    for name, text in dict(mount for outer in stated for mount in outer.view.mounts).items():
        if isinstance(text, Traced):
            written = Document(text, Path(name), service)
            with contextlib.suppress(RooflineError):
                refuse_other_languages(written, is_pasted=False)
                found += _followed(FORMATS[kind_of(written)].read(written, sources), sources)
    return found


def _followed(stated: list[Invocation], sources: Sources) -> list[Started]:
    return [recognise(outer, leaf, sources) for outer in stated for leaf in unwrap(outer, sources)]
