"""What every format is read into: the commands that it starts."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from roofline_mcp.engines.programs import Program
from roofline_mcp.launch.sources import View
from roofline_mcp.launch.traced import Spot, Traced
from roofline_mcp.launch.words import Word


class Patch(NamedTuple):
    """New text for a stretch of a source. Its newlines become the file's own."""

    spot: Spot
    text: str


def before(written: Traced, text: str) -> Patch:
    spot = written[:1].spots()[-1]
    return Patch(spot._replace(end=spot.start), spot.spell(text))


def after(written: Traced, text: str) -> Patch:
    spot = written[-1:].spots()[-1]
    return Patch(spot._replace(start=spot.end), spot.spell(text))


@dataclass(frozen=True)
class Document:
    """A definition to read: a file, pasted text, or a file that a script writes."""

    text: Traced
    path: Path
    service: str | None = None

    @property
    def view(self) -> View:
        return View(str(self.path.parent))


@dataclass(frozen=True)
class Workload:
    """The Kubernetes object that runs the engine. Plans store these."""

    kind: str
    name: str
    namespace: str | None = None
    container: str | None = None


@dataclass(frozen=True)
class Invocation:
    words: Sequence[Word]
    view: View
    environ: Mapping[str, Traced] = field(default_factory=dict)
    # What `service` may call it. The first is the one that we show.
    names: tuple[str, ...] = ()
    # Its name is then an argument of the script, and not a service.
    from_script: bool = False
    # Chosen when `service` is left out.
    is_default: bool = False
    # A here-document on its standard input.
    stdin: Traced | None = None
    image: str | None = None
    # False when the words are arguments for the image's own entrypoint.
    has_entrypoint: bool = True
    # The command that it stands inside, such as a `docker run`, up to its own first word.
    wrapper: Sequence[Word] = ()
    # Writes flags where the definition has no word yet to put them beside.
    add_flags: Callable[[Sequence[str]], Iterable[Patch]] | None = None
    # Writes a variable, by its name and its value, into a container's environment.
    add_variable: Callable[[str, str], Iterable[Patch]] | None = None
    # The container's own words, where an image's variables have added to them in `words`.
    own_words: Sequence[Word] | None = None
    # By an option's name, the variable that a wrapper makes its flag from.
    option_variables: Mapping[str, str] = field(default_factory=dict)
    # The branches of a script that ran before it only if some program succeeded.
    unsure_branches: tuple[Spot, ...] = ()
    # Set by formats that name the engine some other way than in the words.
    program: Program | None = None
    # The model that the keys around the command name. It counts if the words name none.
    model: str | None = None
    # Passed over when `service` is left out: it is switched off, or is a worker behind a leader.
    is_spare: bool = False
    # Flags with no program or model of their own, which may only continue another list.
    is_partial: bool = False
    workload: Workload | None = None
    compose_files: tuple[Path, ...] = ()

    @property
    def open_wrapper(self) -> Sequence[Word]:
        """The `wrapper`, unless the engine's flags are in variables that it sets, and do not simply follow it."""
        return self.wrapper if self.own_words is None else ()

    @property
    def whole(self) -> list[Word]:
        """The wrapper and the words, with none twice."""
        return [*self.wrapper, *(self.own_words if self.wrapper and self.own_words is not None else self.words)]
