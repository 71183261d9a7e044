"""Opening the files of a launch definition: each once, and none outside the allowed paths."""

import os
import posixpath
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from roofline_mcp import files
from roofline_mcp.engines.arguments import Values
from roofline_mcp.errors import BadInput, RooflineError
from roofline_mcp.launch.traced import Source, Traced
from roofline_mcp.policy import Policy
from roofline_mcp.text import excerpt
from roofline_mcp.vocabulary import DEFAULT_ENGINE, Engine

LARGEST_FILE = 500_000
_MOST_FILES = 200
_MOST_STEPS = 20_000


@dataclass(frozen=True)
class View:
    """The file system as a command sees it."""

    cwd: str
    # Paths that lead elsewhere: to this machine's files, or to text inside a definition, such as a ConfigMap.
    mounts: tuple[tuple[str, Path | Traced], ...] = ()
    # False in a container or on another machine, where only the mounts can be followed.
    is_local: bool = True
    # Those of the mounts that stay tied to this machine's files, unlike a copy in an image.
    volumes: tuple[tuple[str, Path], ...] = ()
    # The user that the definition names for the command, and the folders that it closes to it.
    user: str | None = None
    hidden: tuple[str, ...] = ()

    def absolute(self, name: str) -> str:
        if self.is_local and name.startswith(("~/", "$HOME/", "${HOME}/")):
            name = f"{Path.home()}/{name.partition('/')[2]}"
        return posixpath.normpath(posixpath.join(self.cwd, name))

    def entering(self, folder: str) -> "View":
        return replace(self, cwd=self.absolute(folder))

    def mounting(self, name: str, target: Path | Traced | None) -> "View":
        return self if target is None else replace(self, mounts=((self.absolute(name), target), *self.mounts))

    def locate(self, name: str) -> Path | Traced | None:
        path = Path(self.absolute(name))
        for point, target in sorted(self.mounts, key=lambda mount: -len(mount[0])):
            if path == Path(point):
                return target
            if isinstance(target, Path) and path.is_relative_to(point):
                return target / path.relative_to(point)
        return path if self.is_local else None

    def name_of(self, path: Path) -> str | None:
        """What the command must call one of this machine's files. None when it cannot see it."""
        for point, target in self.mounts:
            if isinstance(target, Path) and path.is_relative_to(target.resolve()):
                return str(point / path.relative_to(target.resolve()))
        return str(path) if self.is_local else None


@dataclass
class Sources:
    """One reading of a definition: the files that it opened, and what it has to say."""

    # None opens no file.
    policy: Policy | None
    # Contents to use in place of what is on disk, so that an edit can be read back before anyone saves it.
    drafts: Mapping[Path | None, bytes] = field(default_factory=dict)
    # The engine to assume where a definition could be for several.
    engine: Engine | None = None
    # For a script that starts no engine unless it is given something: what is unset may then be anything.
    explores: bool = False
    # The paths that `docker compose` is given, by option: `--file`, `--env-file` and `--project-directory`.
    compose_options: Mapping[str, list[Path]] = field(default_factory=dict)
    # The environment that a script is run in, where that is known.
    inherited: Mapping[str, str] = field(default_factory=dict)
    # What the running engine takes from files that no definition names.
    standing: Values = field(default_factory=dict)
    steps: int = 0
    opened: dict[Path | None, Source] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    # Why files that may set variables, or scripts that may start the engine, could not be read.
    unread_variables: list[RooflineError] = field(default_factory=list)
    unread_scripts: list[RooflineError] = field(default_factory=list)

    @property
    def assumed_engine(self) -> Engine:
        return self.engine or DEFAULT_ENGINE

    def afresh(self, drafts: Mapping[Path | None, bytes]) -> "Sources":
        """For another reading of the same contents, whatever has happened on disk since, but for these drafts."""
        contents = {path: source.content for path, source in self.opened.items()}
        drafts = {**self.drafts, **contents, **drafts}
        return Sources(
            self.policy, drafts, self.engine, self.explores, self.compose_options, self.inherited, self.standing
        )

    def count_step(self) -> None:
        """One command of a script, or one macro. Too many are `BadInput`."""
        self.steps += 1
        if self.steps > _MOST_STEPS:
            raise BadInput(
                f"The definition takes over {_MOST_STEPS:,} steps to follow.", "Give the engine's own command."
            )

    def note_unread_variables(self, error: RooflineError) -> None:
        self.warn(str(error))
        self.unread_variables.append(error)

    def warn(self, warning: str) -> None:
        if warning not in self.warnings:
            self.warnings.append(warning)

    def open(self, path: Path | None) -> Source:
        """The source at this path, or with no path the pasted text.

        Raises:
            Refused: the file lies outside the allowed paths.
            BadInput: it is missing, too large or not text.
        """
        if path and self.policy is None:
            raise BadInput(f"Only the command is known, and not {excerpt(path.name)}.", "Name that file as `file`.")
        real = self.policy.launch_path(path) if path and self.policy else None
        if real not in self.opened:
            if len(self.opened) >= _MOST_FILES:
                raise BadInput(f"The definition includes over {_MOST_FILES} files.", "Name the one with the engine.")
            content = self.drafts[real] if real is None or real in self.drafts else files.read_bytes(real, LARGEST_FILE)
            self.opened[real] = Source.of(real, content)
        return self.opened[real]

    def exists(self, path: Path) -> bool:
        return self.policy is not None and os.path.lexists(path)

    def read(self, view: View, name: str) -> Traced:
        """The text at a path as the command sees it. It raises as `open` does, and where nothing is mounted."""
        found = view.locate(name)
        if found is None:
            raise BadInput(f"{excerpt(name)} is inside a container or on another machine.", "Name that file itself.")
        return found if isinstance(found, Traced) else self.open(found).traced

    def read_variables(self, view: View, name: str, *, optional: bool = False) -> Traced:
        """A file that sets variables. It is empty when it cannot be read: the command may not need it."""
        found = view.locate(name)
        if isinstance(found, Path) and not self.exists(found):
            if not optional:
                self.warn(f"{excerpt(str(found))} does not exist, so the variables that it would set are unknown.")
            return Traced()
        try:
            return self.read(view, name)
        except RooflineError as error:
            self.note_unread_variables(error)
            return Traced()
