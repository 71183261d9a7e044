"""What a systemd unit's files say of its log and its variables, beside what systemd shows of it."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

import psutil

from roofline_mcp.launch.definition import Launch
from roofline_mcp.restart import drift
from roofline_mcp.restart.drift import Drift
from roofline_mcp.restart.managers import logs
from roofline_mcp.state import Store

# The answer of `systemctl show`.
Unit = Mapping[str, str]

PROPERTIES = (
    "LoadState,ActiveState,SubState,InvocationID,Result,ExecMainStatus,FragmentPath,DropInPaths,NeedDaemonReload,"
    "Type,Restart,TasksCurrent,MainPID,ExecMainStartTimestampMonotonic,RequiredBy,BoundBy,ConsistsOf"
)
_OUTPUT = re.compile(r"(?m)^\s*(StandardOutput|StandardError)\s*=\s*(.*?)\s*$")
_VARIABLES_FILE = re.compile(r"(?m)^\s*EnvironmentFile\s*=\s*-?(/.*?)\s*$")
_COMMAND = re.compile(r"(?m)^\s*ExecStart\s*=")
_VARIABLES = re.compile(r"(?m)^\s*Environment\s*=(.*)")
# systemd gives a service these by itself.
_OWN_VARIABLE = re.compile(
    r"PATH|LANG|LANGUAGE|LC_\w+|HOME|USER|LOGNAME|SHELL|TERM|PWD|SHLVL|_|INVOCATION_ID|JOURNAL_STREAM|MANAGERPID\w*"
    r"|(?:SYSTEMD|XDG|DBUS|NOTIFY|LISTEN|WATCHDOG|MEMORY_PRESSURE)_\w+|\w+_DIRECTORY"
)


def files_of(unit: Unit) -> list[Path]:
    """The unit's file and its drop-ins, in the order in which systemd reads them."""
    return [Path(path).resolve() for path in (unit.get("FragmentPath"), *unit.get("DropInPaths", "").split()) if path]


def log_files(unit: Unit, name: str) -> list[Path]:
    """Where StandardOutput= and StandardError= lead past the journal. `systemctl show` leaves their paths out."""
    settings = {key: value for path in files_of(unit) for key, value in _OUTPUT.findall(logs.read_from(path, 0))}
    stem = name.removesuffix(".service")
    prefix, _, instance = stem.partition("@")
    specifiers = {"n": name, "N": stem, "p": prefix, "i": instance, "h": str(Path.home()), "L": "/var/log"}
    targets = (re.fullmatch(r"(?:append|file|truncate):(.+)", value) for value in settings.values())
    paths = (re.sub("%(.)", lambda found: specifiers.get(found[1], found[1]), each[1]) for each in targets if each)
    return list(dict.fromkeys(map(Path, paths)))


def unread_drop_ins(unit: Unit, launch: Launch) -> list[Path]:
    """Those that only systemd reads, such as one for all services, and that override what the plan was made from."""
    launch_text = "\n".join(source.text for source in launch.sources.opened.values())

    def overrides(path: Path) -> bool:
        text = logs.read_from(path, 0)
        names = re.findall(r"(\w+)=", " ".join(_VARIABLES.findall(text)))
        return bool(_COMMAND.search(text)) or any(re.search(rf"\b{name}\b", launch_text) for name in names)

    return [path for path in files_of(unit)[1:] if path not in launch.contents and overrides(path)]


def dependents(unit: Unit) -> list[str]:
    """The services that systemd stops and restarts with this one."""
    names = " ".join(unit.get(relation, "") for relation in ("RequiredBy", "BoundBy", "ConsistsOf")).split()
    return sorted({name for name in names if name.endswith(".service")})


def differences(unit: Unit, launch: Launch, started: float, store: Store) -> Iterator[Drift]:
    """systemd keeps no record of the settings that it started a process with, so the files' dates have to tell."""
    loaded = files_of(unit)
    for path in loaded:
        if os.access(path.parent, os.X_OK) and not path.exists():
            yield Drift(f"{path} has been removed since systemd read it")
    unloaded = [path for path in launch.contents if path.match("*.service.d/*.conf") and path not in loaded]
    yield from (Drift(f"systemd has not read {path} yet") for path in unloaded)
    yield from drift.saved_since(loaded, started, store)
    newer = list(drift.saved_since(_variable_files(loaded, launch), started, store))
    if newer and (running := _variables_of(unit)):
        written = {name: value.text for name, value in launch.started.invocation.environ.items() if not value.unknowns}
        dropped = [
            name for name in running.keys() - launch.started.invocation.environ if not _OWN_VARIABLE.fullmatch(name)
        ]
        names = drift.differing(written, running, [*written, *dropped])
        yield from newer if launch.sources.unread_variables else drift.of_variables(names, "the running engine")
    else:
        yield from newer


def _variable_files(loaded: list[Path], launch: Launch) -> list[Path]:
    """Those that could be read, with any specifier in their names filled in, and those that only root may read."""
    named = [name for path in loaded for name in _VARIABLES_FILE.findall(logs.read_from(path, 0))]
    spots = (spot for value in launch.started.invocation.environ.values() for spot in value.spots())
    read = (spot.source.path for spot in spots if spot.source.path)
    return [path for path in dict.fromkeys([*(Path(name).resolve() for name in named), *read]) if path not in loaded]


def _variables_of(unit: Unit) -> dict[str, str]:
    """Empty for another user's process."""
    try:
        variables = psutil.Process(int(unit.get("MainPID") or 0)).environ()
    except psutil.Error:
        return {}
    return variables if "PATH" in variables else {}
