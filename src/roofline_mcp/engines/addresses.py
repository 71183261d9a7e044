"""Where a local process can be reached, worked out from the kernel's tables. No port is ever tried."""

import contextlib
import itertools
import re
import socket
from collections.abc import Iterable, Sequence
from pathlib import Path
from urllib.parse import urlsplit

import psutil

from roofline_mcp import urls
from roofline_mcp.catalog.engines import known_engine
from roofline_mcp.engines.arguments import EngineCommand
from roofline_mcp.errors import BadInput

_EVERY_INTERFACE = ("::", "0.0.0.0")
_PROC = Path("/proc")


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
    default, ports = known_engine(command.engine).default_port, set[int]()
    with contextlib.suppress(psutil.AccessDenied):
        ports = {held.laddr.port for held in process.net_connections("tcp") if held.status == psutil.CONN_LISTEN}
    return ports.pop() if len(ports) == 1 else default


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
