"""Looking for engines in a definition: by the plain reading first, and by bolder ones only if that finds none."""

import contextlib
from dataclasses import dataclass, replace
from pathlib import Path

from roofline_mcp.errors import BadInput, Refused, RooflineError
from roofline_mcp.launch.invocation import Document, Invocation
from roofline_mcp.launch.kinds import FORMATS, Kind, kind_of
from roofline_mcp.launch.sources import Sources, View
from roofline_mcp.launch.started import Started, guess, recognise
from roofline_mcp.launch.traced import Traced
from roofline_mcp.launch.unwrap import unwrap
from roofline_mcp.vocabulary import BEST_KNOWN_ENGINES


@dataclass(frozen=True)
class Reading:
    kind: Kind
    commands: list[Started]
    sources: Sources

    @property
    def has_engine(self) -> bool:
        return any(each.command for each in self.commands)


def find_commands(path: Path | None, service: str | None, sources: Sources) -> Reading:
    """The first reading that starts an engine. With none, it raises what stood in the way."""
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
    raise next(iter(sources.unread_scripts + sources.unread_variables), None) or BadInput(
        f"No command that starts an engine such as {BEST_KNOWN_ENGINES} is in {sources.open(path).name}, "
        f"read as {FORMATS[readings[0].kind].title}.",
        "Name the file that holds the engine's command, or give that command as `command`.",
    )


def _reading(path: Path | None, service: str | None, sources: Sources) -> Reading:
    # Drop-ins and `.env` lie beside a link to the file, and not beside its target.
    named = Path(View(str(Path.cwd())).absolute(str(path or "pasted")))
    document = Document(sources.open(path).traced, named, service)
    if not document.text.text.strip():
        raise BadInput(f"There is nothing in {sources.open(path).name}.", "Name the file that starts the engine.")
    kind = kind_of(document)
    stated = FORMATS[kind].read(document, sources)
    reading = Reading(kind, _followed(stated, sources), sources)
    if kind != "shell" or reading.has_engine:
        return reading
    # An install script may only write the unit or the Compose file that starts the engine.
    for name, text in dict(mount for outer in stated for mount in outer.view.mounts).items():
        if isinstance(text, Traced):
            written = Document(text, Path(name), service)
            with contextlib.suppress(RooflineError):
                reading.commands.extend(_followed(FORMATS[kind_of(written)].read(written, sources), sources))
    return reading


def _followed(stated: list[Invocation], sources: Sources) -> list[Started]:
    return [recognise(outer, leaf, sources) for outer in stated for leaf in unwrap(outer, sources)]
