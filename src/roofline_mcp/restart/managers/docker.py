"""Asking Docker about the container that an engine runs in, whatever started it."""

import contextlib
import os
import re
from collections.abc import Iterator
from typing import Any

from roofline_mcp.engines.processes import EngineProcess, proc_listing
from roofline_mcp.errors import ManagerFailed
from roofline_mcp.json_values import at, parse_json, text_at
from roofline_mcp.launch.definition import Launch
from roofline_mcp.launch.words import texts
from roofline_mcp.restart.drift import Drift
from roofline_mcp.restart.managers import containers, programs, sudo
from roofline_mcp.text import excerpt

_TIMEOUT_S = 10
# A pull that depends on nothing, in a unit or at the left edge of a script.
_PULL = re.compile(r"(?m)^(?:ExecStartPre\s*=\s*[-+!]*|sudo )?\S*(?:docker|podman) (?:image )?pull\b")


def container_id(cgroup: str) -> str | None:
    found = re.search(r"docker[-/]([0-9a-f]{64})", cgroup)
    return found[1] if found else None


def container_of(engine: EngineProcess | None) -> Any:
    """What Docker says of the engine's container. None unless it runs in a container that this user may inspect."""
    name = engine and container_id(proc_listing(engine.pid, "cgroup"))
    # One that we run in ourselves is not made anew by a restart.
    return inspect("container", name) if name and name != container_id(proc_listing("self", "cgroup")) else None


def image_differences(launch: Launch, engine: EngineProcess) -> Iterator[Drift]:
    """For a launch that comes down to `docker run`."""
    image = launch.command.image
    if container := container_of(engine) if image else None:
        # A variable may have given it.
        image = str(container["Config"]["Image"] if "$" in str(image) else image)
        yield from containers.image_differences(container, image, text_at(inspect("image", image), "Id"))
    if image and containers.tag_moves(image) and _pulls(launch):
        yield Drift(
            f"the launch would pull {excerpt(image)} anew, which may bring another release",
            "Take the pull out, or name the release that runs as the image's tag.",
        )


def inspect(kind: str, name: str, docker: tuple[str, ...] = ("docker",)) -> Any:
    """What `docker inspect` says of a thing of this kind.

    None if there is no such thing, or Docker cannot be asked that way.
    """
    argv = [*programs.without_prompts(docker), kind, "inspect", name]
    with contextlib.suppress(ManagerFailed):
        # sudo reports a command that it refuses to the administrator.
        if not sudo.refused([argv]):
            return at(parse_json(programs.run(argv, None, os.environ, _TIMEOUT_S).stdout), 0)
    return None


def _pulls(launch: Launch) -> bool:
    is_asked_for = re.search(r"--pull[ =]always", " ".join(texts(launch.started.invocation.wrapper)))
    return bool(is_asked_for) or any(_PULL.search(source.text) for source in launch.sources.opened.values())
