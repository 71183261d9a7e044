"""Telling this machine's processes apart, and stopping one with all that it started."""

import contextlib
import os
import time
from collections.abc import Mapping
from pathlib import Path

import psutil

from roofline_mcp.catalog.engines import known_engine
from roofline_mcp.engines.processes import engine_at
from roofline_mcp.restart.records import ProcessId

# The start time is derived from the boot time, which moves when the clock is set.
_START_TIME_SLACK_S = 2
_POLL_S = 0.02


def id_of(pid: int) -> ProcessId | None:
    try:
        return ProcessId(pid=pid, started=psutil.Process(pid).create_time())
    except psutil.Error:
        return None


def local_engine(url: str) -> ProcessId | None:
    engine = engine_at(url)
    return ProcessId(pid=engine.pid, started=engine.started) if engine else None


def still_has(url: str, options: Mapping[str, str | bool | None]) -> bool:
    """Whether the engine here is seen to run with all these values. Its config file or variables may be hidden."""
    engine = engine_at(url)
    if not (engine and options) or engine.command.config_file:
        return False
    known = known_engine(engine.command.front).options
    if not engine.environ and any(name in known and known[name].variable for name in options):
        return False
    return all(engine.command.values.get(name) == value for name, value in options.items())


def living(identity: ProcessId | None) -> psutil.Process | None:
    with contextlib.suppress(psutil.Error):
        if identity and _lives(process := psutil.Process(identity.pid)):
            return process if abs(process.create_time() - identity.started) < _START_TIME_SLACK_S else None
    return None


def error_file(identity: ProcessId | None) -> Path | None:
    """The file that the process's standard error goes to, unless that is a pipe, a terminal or a device."""
    with contextlib.suppress(OSError):
        if identity:
            stream = Path(f"/proc/{identity.pid}/fd/2")
            # In a container the same name means another file.
            return stream.readlink() if stream.is_file() and stream.samefile(stream.readlink()) else None
    return None


def family(identity: ProcessId | None) -> list[ProcessId]:
    """The process and its descendants: workers that outlive it would keep the GPU's memory."""
    with contextlib.suppress(psutil.Error):
        if process := living(identity):
            return [found for member in (process, *process.children(recursive=True)) if (found := id_of(member.pid))]
    return []


def in_session(leader: int) -> list[ProcessId]:
    """All that a program has left running, even after its own end, if it was started in a session of its own."""
    members = []
    for process in psutil.process_iter():
        with contextlib.suppress(OSError, psutil.Error):
            if os.getsid(process.pid) == leader and _lives(process):
                members.append(ProcessId(pid=process.pid, started=process.create_time()))
    return members


def orphans_of(leader: ProcessId | None) -> list[ProcessId]:
    """The workers of a session leader that has crashed. Nobody, if its pid may have been given out again."""
    if leader is None or leader.started < psutil.boot_time():
        return []
    members = in_session(leader.pid)
    return [] if any(member.pid == leader.pid for member in members) else members


def stop(members: list[ProcessId], grace_s: float) -> bool:
    """Ask them to end, kill those that have not after `grace_s`, and say whether all are gone."""
    for end in (psutil.Process.terminate, psutil.Process.kill):
        for process in filter(None, map(living, members)):
            with contextlib.suppress(psutil.Error):
                end(process)
        deadline = time.monotonic() + grace_s
        while any(map(living, members)) and time.monotonic() < deadline:
            time.sleep(_POLL_S)
    return not any(map(living, members))


def _lives(process: psutil.Process) -> bool:
    # A main thread that has ended shows as a zombie while the other threads still hold the port.
    return process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1
