"""How the engine that runs differs from the one that its files would start: a restart would change that too."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from roofline_mcp.engines.arguments import Occurrence, scan
from roofline_mcp.engines.processes import EngineProcess
from roofline_mcp.engines.programs import find_program
from roofline_mcp.engines.secrets import gives_a_secret
from roofline_mcp.launch.definition import Launch
from roofline_mcp.launch.traced import Traced
from roofline_mcp.restart.history import restarts
from roofline_mcp.state import Store
from roofline_mcp.text import excerpt

APPLY_OR_REVERT = "Make the files say what runs, or restart by hand so that their edits are live. Then make a new plan."
# A process's start is derived from the boot time, which is kept in whole seconds.
_CLOCK_SLACK_S = 1.5
_MOST_NAMED = 6


@dataclass(frozen=True)
class Drift:
    # A clause, such as "the running engine has `--enforce-eager`, which the files lack". Never a variable's value.
    what: str
    advice: str = APPLY_OR_REVERT


def in_flags(launch: Launch, engine: EngineProcess | None) -> Iterator[Drift]:
    """Only what the files state for sure is compared."""
    started, program = launch.started, engine and find_program(engine.argv)
    if not (engine and program and _is_sure(launch)):
        return
    values = [word.value for word in started.invocation.words]
    given = list(scan(program, engine.argv))
    written, running = _by_flag(started.occurrences, started.argv), _by_flag(given, engine.argv)
    unsure = {
        flag_of(found) for found in started.occurrences if not all(map(_is_literal, values[found.start : found.end]))
    }
    # An image's entrypoint, or a variable that is set elsewhere, can bring further flags.
    is_whole = started.invocation.has_entrypoint and not any(value.unknowns for value in values)
    secret = {flag_of(found): found.flag for found in (*started.occurrences, *given) if gives_a_secret(found)}
    for flag in {**written, **running}:
        if flag in unsure or written.get(flag) == running.get(flag):
            continue
        if flag in secret:
            yield Drift(f"`{excerpt(secret[flag])}` would not be as in the running engine")
        elif flag not in running:
            yield Drift(f"the files have `{excerpt(written[flag], 80)}`, which the running engine lacks")
        elif flag in written:
            now, then = excerpt(running[flag], 80), excerpt(written[flag], 80)
            yield Drift(f"the running engine has `{now}`, and the files have `{then}`")
        elif is_whole:
            yield Drift(f"the running engine also has `{excerpt(running[flag], 80)}`, which the files lack")


def in_variables(launch: Launch, engine: EngineProcess | None) -> Iterator[Drift]:
    """Another user's process does not show its variables, and neither does one that has retitled itself over them."""
    if engine and "PATH" in engine.environ and _is_sure(launch):
        stated, inherited = launch.started.invocation.environ, launch.sources.inherited
        written = {name: value.text for name, value in stated.items() if _is_literal(value)}
        names = [name for name, value in written.items() if value != inherited.get(name)]
        yield from of_variables(differing(written, engine.environ, names), "the running engine")


def in_config_file(launch: Launch, engine: EngineProcess | None, store: Store) -> Iterator[Drift]:
    """An engine reads its own config file once, and does not show what it read."""
    name = launch.command.config_file
    path = name and launch.started.invocation.view.locate(name)
    if engine and isinstance(path, Path):
        yield from saved_since([path], engine.started + _CLOCK_SLACK_S, store)


def differing(first: Mapping[str, str | None], second: Mapping[str, str | None], names: Iterable[str]) -> list[str]:
    return sorted(name for name in names if not _is_same(name, first.get(name), second.get(name)))


def of_variables(names: Sequence[str], holder: str) -> Iterator[Drift]:
    if names:
        listed = excerpt(", ".join(names[:_MOST_NAMED])) + (" and more" if names[_MOST_NAMED:] else "")
        yield Drift(f"{listed} would not be as in {holder}")


def saved_since(paths: Iterable[Path], started: float, store: Store) -> Iterator[Drift]:
    """For files whose effect on the engine cannot be seen."""
    for path in paths:
        saved = path.stat().st_mtime if os.access(path, os.F_OK) else 0
        if saved > started and not _was_put_back(path, saved, store):
            yield Drift(
                f"{path} was saved after the engine started",
                "Restart by hand so that its edits are live, then make a new plan. If it holds no edit that counts, "
                f"date it back instead: `touch --date=@{started - _CLOCK_SLACK_S:.0f} {path}`.",
            )


def _was_put_back(path: Path, saved: float, store: Store) -> bool:
    """A rollback that needed no restart leaves a newer file, with the content that was compared before it."""
    return any(
        plan.created_at < saved <= journal.step_started_at
        and any(change.path == path.resolve() for change in plan.changes)
        for plan, journal in restarts(store, "rolled_back")
    )


def _is_same(name: str, written: str | None, running: str | None) -> bool:
    """A virtual environment, conda and uv each add to a search path on the way to the engine."""
    is_search_path = re.fullmatch("PATH|PYTHONPATH|LD_LIBRARY_PATH", name)
    if is_search_path and written is not None and running is not None:
        return set(written.split(":")) <= {*running.split(":"), ""}
    return written == running


def _is_sure(launch: Launch) -> bool:
    started, sources = launch.started, launch.sources
    return not (started.is_guess or started.invocation.unsure_branches or sources.explores or sources.unread_variables)


def _is_literal(value: Traced) -> bool:
    """A shell may expand a tilde or a wildcard."""
    return not value.unknowns and not re.search(r"(?:^|[=:])~|[*?]", value.text)


def flag_of(found: Occurrence) -> str:
    return found.option.name if found.option else found.flag.replace("_", "-")


def _by_flag(occurrences: Iterable[Occurrence], argv: Sequence[str]) -> dict[str, str]:
    """Each flag with its values, spelt one way."""
    spelt: dict[str, str] = {}
    for found in occurrences:
        name = flag_of(found)
        flag = found.option.flag if found.option and not isinstance(found.value, bool) else found.flag.replace("_", "-")
        values = [str(found.value)] if found.joined or not found.flag else argv[found.start + 1 : found.end]
        spelt[name] = " ".join([*filter(None, [spelt.get(name)]), flag, *values])
    return spelt
