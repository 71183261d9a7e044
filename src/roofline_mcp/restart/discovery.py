"""Working out who manages a running engine, and from which file, for a first config."""

import contextlib
import json
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import psutil

from roofline_mcp.engines.processes import EngineProcess, proc_listing
from roofline_mcp.errors import RooflineError
from roofline_mcp.json_values import text_at
from roofline_mcp.launch.definition import Launch, read_launch
from roofline_mcp.policy import Policy
from roofline_mcp.restart.managers import programs

_SYSTEM_UNITS = ("/etc/systemd/system", "/run/systemd/system", "/usr/lib/systemd/system", "/lib/systemd/system")
_USER_UNITS = ("~/.config/systemd/user", "/etc/systemd/user", "~/.local/share/systemd/user", "/usr/lib/systemd/user")
_SUPERVISOR_CONFIGS = (
    "supervisord.conf",
    "etc/supervisord.conf",
    "/etc/supervisord.conf",
    "/etc/supervisor/supervisord.conf",
)
_DOCKER_TIMEOUT_S = 10
# A person runs `init`, so it may read whatever they may.
_ANY_FILE = Policy(paths=(Path("/"),))


@dataclass(frozen=True)
class Management:
    """Settings of a backend. What could not be found stays empty, and `advice` says what to add."""

    manager: str | None = None
    launch_file: Path | None = None
    service: str | None = None
    manager_command: tuple[str, ...] = ()
    advice: str = ""


def discover(engine: EngineProcess) -> Management:
    """The innermost manager wins: supervisord itself often runs as a unit."""
    cgroup = proc_listing(engine.pid, "cgroup")
    ancestors: list[psutil.Process] = []
    with contextlib.suppress(psutil.Error):
        ancestors = psutil.Process(engine.pid).parents()
    # A group that we share says who started this terminal or container, and nothing of the engine.
    own_group = cgroup if cgroup != proc_listing("self", "cgroup") else ""
    return (
        in_container(own_group)
        or _under_supervisord(engine, ancestors)
        or as_unit(engine, own_group)
        or _from_profile(engine)
        or _from_script(engine, ancestors)
        or Management(advice="No launch file was found. Name it as launch_file, and add a manager to allow restarts.")
    )


def further_paths(management: Management) -> list[Path]:
    """What the launch file leads to. A folder of drop-ins is named whole, since more may be added."""
    launch = _read(management.launch_file, management.service) if management.launch_file else None
    paths = [path for path in launch.contents if path != launch.path] if launch else []
    return [path.parent if path.parent.name.endswith(".d") else path for path in paths]


def in_container(cgroup: str) -> Management | None:
    if "kubepods" in cgroup:
        return Management(advice='It runs in a pod. Name its manifest as launch_file, and add manager = "kubernetes".')
    container = re.search(r"docker[-/]([0-9a-f]{64})", cgroup)
    if container is None:
        return None
    labels = None
    with contextlib.suppress(RooflineError, ValueError):
        argv = ["docker", "container", "inspect", "--format={{json .Config.Labels}}", container[1]]
        labels = json.loads(programs.run(argv, None, os.environ, _DOCKER_TIMEOUT_S).stdout)
    project, service, listed = (
        text_at(labels, f"com.docker.compose.{name}") for name in ("project", "service", "project.config_files")
    )
    if not (project and service and listed):
        return Management(advice='It runs in Docker. Name its script as launch_file, and add manager = "command".')
    paths = listed.split(",")
    files = [word for path in paths for word in ("-f", path)]
    # A later file replaces the command whole, so the last one that has an engine is the one to edit.
    launch = next(filter(None, (_read(Path(path), service) for path in reversed(paths))), None)
    return Management(
        "compose", launch.path if launch else Path(paths[0]), service, ("docker", "compose", "-p", project, *files)
    )


def as_unit(engine: EngineProcess, cgroup: str) -> Management | None:
    units = [unit for unit in re.findall(r"/([^/\n]+)\.service\b", cgroup) if not unit.startswith("user@")]
    if not units:
        return None
    unit, is_user_unit = units[-1], "/user@" in cgroup
    names = (f"{unit}.service", re.sub("@.*", "@", unit) + ".service")
    paths = [
        Path(folder, name).expanduser() for name in names for folder in (_USER_UNITS if is_user_unit else _SYSTEM_UNITS)
    ]
    path = _first_launching(engine, paths, unit)
    command = ("systemctl", "--user") if is_user_unit else () if os.geteuid() == 0 else ("sudo", "systemctl")
    return Management("systemd", path, unit, command) if path else None


def _under_supervisord(engine: EngineProcess, ancestors: list[psutil.Process]) -> Management | None:
    name, group = (engine.environ.get(f"SUPERVISOR_{kind}_NAME") for kind in ("PROCESS", "GROUP"))
    service = name if group in (name, None) else f"{group}:{name}"
    for ancestor in ancestors:
        argv, cwd = _command_of(ancestor)
        program = next((Path(word) for word in argv[:2] if Path(word).name == "supervisord"), None)
        if program is None:
            continue
        named = re.search(r"\0(?:-c|--configuration)[\0=]?([^\0]+)", "\0".join(argv))
        # As a daemon it has left the folder that a relative path meant.
        candidates = [
            folder / file for file in ([named[1]] if named else _SUPERVISOR_CONFIGS) for folder in (cwd, Path.cwd())
        ]
        config = next((path for path in candidates if os.access(path, os.R_OK)), None)
        launch = config and _read(config, service)
        if launch and _starts(launch, engine):
            control = program.with_name("supervisorctl")
            is_trusted = control.is_absolute() and control.exists() and control.stat().st_uid in (0, os.geteuid())
            command = (str(control) if is_trusted else control.name, "-c", str(config))
            return Management("supervisor", config, service or launch.service, command)
        return Management(advice='supervisord runs it. Add launch_file, service and manager = "supervisor".')
    return None


def _from_profile(engine: EngineProcess) -> Management | None:
    folders = [folder / "profiles" for folder in (engine.cwd, Path.cwd()) if folder]
    path = _first_launching(engine, [path for folder in folders for path in sorted(folder.glob("*.env"))])
    return Management("process", path) if path else None


def _from_script(engine: EngineProcess, ancestors: list[psutil.Process]) -> Management | None:
    commands = [_command_of(ancestor) for ancestor in ancestors[:2]]
    scripts = [cwd / argv[1] for argv, cwd in commands if len(argv) > 1 and Path(argv[0]).name.endswith("sh")]
    path = _first_launching(engine, scripts)
    advice = 'To allow restarts, add manager = "command" and restart_command = ["./restart.sh"].'
    return Management(launch_file=path, advice=advice) if path else None


def _first_launching(engine: EngineProcess, paths: Iterable[Path], service: str | None = None) -> Path | None:
    return next((path for path in paths if (launch := _read(path, service)) and _starts(launch, engine)), None)


def _starts(launch: Launch, engine: EngineProcess) -> bool:
    """A value that the file leaves to a variable cannot be compared."""
    written, running = launch.command, engine.command
    same_model = written.model in (None, running.model) or bool(re.search("[$%~]", written.model or ""))
    return written.engine == running.engine and written.port in (None, running.port) and same_model


def _read(path: Path, service: str | None) -> Launch | None:
    try:
        return read_launch(path, service, _ANY_FILE)
    except RooflineError:
        return None


def _command_of(process: psutil.Process) -> tuple[list[str], Path]:
    argv, cwd = [], Path("/")
    with contextlib.suppress(psutil.Error):
        argv = process.cmdline()
        cwd = Path(process.cwd())
    return argv, cwd
