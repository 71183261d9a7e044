"""The engines in this machine's process table, with their flags and their addresses. No port is ever tried."""

import contextlib
import itertools
import os
import re
import shutil
import socket
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import urlsplit

import psutil

from roofline_mcp import urls
from roofline_mcp.catalog.engines import known_engine, known_engines
from roofline_mcp.engines.arguments import EngineCommand, Values, describe, read_command, scan
from roofline_mcp.engines.ini import standing_values
from roofline_mcp.engines.programs import find_program, is_common_script, program_name, with_script_in
from roofline_mcp.engines.secrets import secrets_of
from roofline_mcp.engines.workers import find_front_end, is_sole_worker, may_meet
from roofline_mcp.errors import BadInput
from roofline_mcp.text import remember_secret
from roofline_mcp.vocabulary import Engine

_PYTHON = re.compile(r"python[\d.]*t?", re.IGNORECASE)

Argv = list[str]
_EVERY_INTERFACE = ("::", "0.0.0.0")
_PROC = Path("/proc")


@dataclass(frozen=True)
class EngineProcess:
    pid: int
    command: EngineCommand
    # None for an engine on a Unix socket or in a container that publishes no port, and for one of several workers.
    url: str | None
    started: float
    # Its interpreter, only where running it gives nobody else our rights.
    python: Path | None = None
    cwd: Path | None = None
    argv: tuple[str, ...] = field(default=(), repr=False)
    # Empty for another user's process.
    environ: Mapping[str, str] = field(default_factory=dict, repr=False)
    # What the files set that it reads at every start. A restart reads them again.
    standing: Values = field(default_factory=dict, repr=False)


def find_engines() -> list[EngineProcess]:
    """Oldest first."""
    table = {pid: argv for pid in psutil.pids() if pid != os.getpid() and (argv := _argv(pid))}
    forwarders = [argv for argv in table.values() if program_name(argv[0]) == "docker-proxy"]
    found: list[EngineProcess | None] = [*_serving_apps(table)]
    for pid in _serving({pid: argv for pid, argv in table.items() if _is_engine(_as_a_command(pid, argv))}):
        with contextlib.suppress(psutil.Error):
            found.append(_describe(psutil.Process(pid), table[pid], forwarders))
    engines = _at_their_front_ends(list(filter(None, found)), table, forwarders)
    return sorted(engines, key=lambda engine: (engine.started, engine.pid))


def engine_at(url: str) -> EngineProcess | None:
    """The engine that serves a `base_url`. Of several that ask for one port, the oldest has it."""
    return next((engine for engine in find_engines() if _serves(engine, url)), None)


def _serves(engine: EngineProcess, url: str) -> bool:
    if engine.url is None or urls.port(engine.url) != urls.port(url):
        return False
    return urls.same_server(engine.url, url) or (listens_everywhere(engine.command) and is_this_machine(url))


def _argv(pid: int) -> Argv:
    try:
        return psutil.Process(pid).cmdline()
    except psutil.Error:
        return []


def _as_a_command(pid: int, argv: Argv) -> Argv:
    """The words by which an engine can be known, where those of its process do not tell."""
    with contextlib.suppress(psutil.Error):
        if _is_python(argv) and any(map(is_common_script, argv)):
            return with_script_in(psutil.Process(pid).cwd(), argv)
    return argv


def _serving_apps(table: Mapping[int, Argv]) -> Iterator[EngineProcess]:
    """An app runs whether its server is on or not, and has other ports too, so only its default port counts."""
    for engine in known_engines():
        for pid, argv in table.items() if engine.command.app else ():
            with contextlib.suppress(psutil.Error):
                is_the_app = re.fullmatch(engine.command.app or "", program_name(argv[0]))
                if is_the_app and engine.default_port in _listening_ports(process := psutil.Process(pid)):
                    url = _url("127.0.0.1", engine.default_port)
                    yield EngineProcess(pid, EngineCommand(engine.name), url, process.create_time(), argv=tuple(argv))


def _at_their_front_ends(
    engines: list[EngineProcess], table: Mapping[int, Argv], forwarders: list[Argv]
) -> Iterator[EngineProcess]:
    """A worker gets the address of a front end that has no other. Of several workers, no one speaks for the server."""
    workers = [each.command for each in engines if each.command.is_worker and each.command.generates]
    for engine in engines:
        front_ends = list(_front_ends_of(engine.command, table)) if engine.command in workers else []
        if len(front_ends) == 1 and is_sole_worker(front_ends[0][1], workers):
            process, front_end = front_ends[0]
            command = replace(engine.command, host=front_end.host, port=front_end.port)
            yield replace(engine, command=command, url=address_of(process, front_end, forwarders))
        else:
            yield engine


def _front_ends_of(worker: EngineCommand, table: Mapping[int, Argv]) -> Iterator[tuple[psutil.Process, EngineCommand]]:
    for pid, argv in table.items():
        if _is_python(argv) and (program := find_front_end(worker.engine, argv)):
            with contextlib.suppress(psutil.Error):
                process = psutil.Process(pid)
                front_end = describe(program, argv, _environ(process))
                if may_meet(front_end, worker):
                    yield process, front_end


def _environ(process: psutil.Process) -> dict[str, str]:
    """Empty for another user's process."""
    with contextlib.suppress(psutil.AccessDenied):
        return process.environ() if process.uids().effective == os.geteuid() else {}
    return {}


def _is_engine(argv: Argv) -> bool:
    """The engine itself, and not a shell, an editor or a `docker run` whose arguments mention one."""
    if _is_python(argv):
        program = find_program(argv)
        return program is not None and program.image is None
    program = find_program(argv[:2])
    return program is not None and (program.start == 1 or argv[1] in known_engine(program.engine).command.serving_words)


def _is_python(argv: Argv) -> bool:
    return bool(_PYTHON.fullmatch(program_name(argv[0])))


def _serving(candidates: dict[int, Argv]) -> set[int]:
    """Of a parent and a child that both look like an engine, only one takes the requests."""
    serving = set(candidates)
    for child, argv in candidates.items():
        with contextlib.suppress(psutil.Error):
            parent = psutil.Process(child).ppid()
            if parent in candidates:
                # Else the child is a forked worker, or one model of a router.
                is_launcher = _is_python(candidates[parent]) and candidates[parent] != argv
                serving.discard(parent if is_launcher else child)
    return serving


def _describe(process: psutil.Process, argv: Argv, forwarders: list[Argv]) -> EngineProcess | None:
    is_ours = process.uids().effective == os.geteuid()
    environ, cwd = _environ(process), None
    with contextlib.suppress(psutil.AccessDenied):
        cwd = None if has_own_files(process.pid) else Path(process.cwd())
    words = _as_a_command(process.pid, argv)
    program = find_program(words)
    standing = standing_values(program.engine, environ) if program and is_ours and cwd else {}
    command = read_command(words, environ, standing)
    if command is None or _serves_no_api(command):
        return None
    for secret in secrets_of(command, argv, list(scan(program, argv)) if program else [], environ):
        remember_secret(secret)
    python = _interpreter(argv[0], cwd, environ) if is_ours and cwd and _is_python(argv) else None
    url = None if command.is_worker else address_of(process, command, forwarders)
    return EngineProcess(process.pid, command, url, process.create_time(), python, cwd, tuple(argv), environ, standing)


def _serves_no_api(command: EngineCommand) -> bool:
    """The further nodes of a cluster run the same command, and a router's worker takes no chat request."""
    return bool(command.values.get("leaves_chat_to_router")) or "--headless" in command.flags


def _interpreter(program: str, cwd: Path, environ: Mapping[str, str]) -> Path | None:
    """From the command line: the kernel's link to the executable skips the virtual environment."""
    found = cwd / program if "/" in program else shutil.which(program, path=environ.get("PATH", ""))
    return Path(found) if found and os.access(found, os.X_OK) else None


def address_of(process: psutil.Process, command: EngineCommand, forwarders: Iterable[Sequence[str]]) -> str | None:
    """None for an engine on a Unix socket, or in a container that publishes no port.

    `forwarders` are the command lines of the running `docker-proxy` processes.
    """
    host = (command.host or "127.0.0.1").strip("[]")
    port = command.port or _unstated_port(process, command)
    if _has_own_network(process.pid):
        return forwarded_address(forwarders, _addresses_seen_by(process.pid), port)
    return None if host.endswith(".sock") or "--uds" in command.flags else _url(host, port)


def forwarded_address(forwarders: Iterable[Sequence[str]], container_addresses: set[str], port: int) -> str | None:
    """The host's address that a `docker-proxy` passes to this port of a container."""
    for argv in forwarders:
        given = dict(itertools.pairwise(argv))
        if given.get("-container-ip") in container_addresses and given.get("-container-port") == str(port):
            return _url(given.get("-host-ip", "127.0.0.1"), given.get("-host-port", "0"))
    return None


def listens_everywhere(command: EngineCommand) -> bool:
    if command.host is None:
        return known_engine(command.engine).command.listens_everywhere
    return command.host.strip("[]") in _EVERY_INTERFACE


def is_this_machine(url: str) -> bool:
    """Whether the host is this machine's name, or the address of one of its interfaces. No name is resolved."""
    name = socket.gethostname().lower()
    interfaces = (entry.address for entries in psutil.net_if_addrs().values() for entry in entries)
    return urlsplit(url).hostname in {name, name.partition(".")[0], *interfaces}


def has_own_files(pid: int) -> bool:
    """Whether its paths mean other files than ours. A systemd service often has its own mounts, but the same root."""
    theirs, ours = proc_listing(pid, "mountinfo"), proc_listing("self", "mountinfo")
    return bool(theirs) and _root_mount(theirs) != _root_mount(ours)


def _unstated_port(process: psutil.Process, command: EngineCommand) -> int:
    """A --config file may set the port, and then only the process's listening socket shows it."""
    ports = _listening_ports(process)
    return ports.pop() if len(ports) == 1 else default_port(command.engine)


def default_port(engine: Engine) -> int:
    """A command does not show its release, so a newer default counts where something here listens on it."""
    known = known_engine(engine)
    with contextlib.suppress(psutil.AccessDenied):
        for held in psutil.net_connections("tcp") if known.newer_default_port else ():
            if held.status == psutil.CONN_LISTEN and held.laddr and held.laddr.port == known.newer_default_port:
                return held.laddr.port
    return known.default_port


def _listening_ports(process: psutil.Process) -> set[int]:
    with contextlib.suppress(psutil.AccessDenied):
        return {held.laddr.port for held in process.net_connections("tcp") if held.status == psutil.CONN_LISTEN}
    return set()


def _url(host: str, port: int | str) -> str | None:
    host = "127.0.0.1" if host in _EVERY_INTERFACE else host
    try:
        return urls.base_url(f"[{host}]:{port}" if ":" in host else f"{host}:{port}")
    except BadInput:
        return None


def _has_own_network(pid: int) -> bool:
    with contextlib.suppress(OSError):
        return not (_PROC / f"{pid}/ns/net").samefile(_PROC / "self/ns/net")
    # The namespace link of another user's process is closed to us, but its routes are not.
    theirs = _addresses_seen_by(pid)
    return bool(theirs) and theirs != _addresses_seen_by("self")


def _addresses_seen_by(pid: int | str) -> set[str]:
    return set(re.findall(r"([\d.]+)\n\s+/32 host LOCAL", proc_listing(pid, "net/fib_trie")))


def _root_mount(mountinfo: str) -> list[str]:
    """The device and folder that are mounted at `/`."""
    mounts = (line.split() for line in mountinfo.splitlines())
    return next((mount[2:4] for mount in mounts if mount[4:5] == ["/"]), [])


def proc_listing(pid: int | str, name: str) -> str:
    """Empty where there is no /proc, or the process has ended."""
    try:
        return (_PROC / str(pid) / name).read_text(errors="replace")
    except OSError:
        return ""
