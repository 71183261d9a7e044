"""Comparing a container, as Docker shows it, with the one that would be made in its place."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from roofline_mcp.json_values import as_dict, at, list_at, text_at
from roofline_mcp.restart.drift import Drift, differing, of_variables
from roofline_mcp.restart.managers.programs import Variables
from roofline_mcp.text import excerpt

_WHOLE_REFERENCE = re.compile(r"\$(\w+)|\$\{(\w+)(?::?[-?][^}]*)?\}")
# These would steer the `docker` command itself.
_NEVER_CARRIED = re.compile(r"PATH|HOME|(?:DOCKER|COMPOSE|BUILDX|LD|XDG|SSH)_\w*")
# A release's tag stays on one image. `latest`, `nightly` and a branch's name do not.
_RELEASE_TAG = re.compile(r"(?!.*(?:latest|nightly|main)).*\d.*")
_SHARED_NAMESPACES = {"network_mode": "NetworkMode", "pid": "PidMode", "ipc": "IpcMode"}


def label(container: Any, name: str) -> str | None:
    """One of Compose's labels, from `docker inspect` or from the single line of them in `compose ps`."""
    key = f"com.docker.compose.{name}"
    in_line = re.search(rf"(?:^|,){re.escape(key)}=([^,]*)", text_at(container, "Labels") or "")
    return text_at(container, "Config", "Labels", key) or text_at(container, "Labels", key) or (in_line and in_line[1])


def shares_namespace(service: Any, name: str) -> bool:
    return any(text_at(service, key) == f"service:{name}" for key in _SHARED_NAMESPACES)


def is_attached(container: Any, host: Any) -> bool:
    """Whether `container` lives in a namespace of `host`, and would be left behind in it."""
    names = {f"container:{host['Id']}", f"container:{name_of(host)}"}
    return any(text_at(container, "HostConfig", key) in names for key in _SHARED_NAMESPACES.values())


def name_of(container: Any) -> str:
    return (text_at(container, "Name") or "").lstrip("/")


def differing_variables(container: Any, service: Any, image: Any) -> list[str]:
    stated = {name: value and _unescaped(value) for name, value in _variables(at(service, "environment")).items()}
    wanted, actual = _variables(at(image, "Config", "Env")) | stated, _variables(at(container, "Config", "Env"))
    # Docker adds the proxies of its client's own config.
    names = [name for name in wanted | actual if name in stated or not name.upper().endswith("_PROXY")]
    return differing(wanted, actual, names)


def variables_to_carry(container: Any, written: Any, names: list[str]) -> Variables:
    """What the shell that made the container must have had, as far as the container shows it.

    `written` is the service before interpolation, and `names` are the container's variables that would differ.
    """
    stated, actual = _variables(at(written, "environment")), _variables(at(container, "Config", "Env"))
    carried: Variables = {}
    for name in stated.keys() & names:
        reference = _WHOLE_REFERENCE.fullmatch(stated[name] or "")
        source = (reference[1] or reference[2]) if reference else name if stated[name] is None else None
        if source and not _NEVER_CARRIED.fullmatch(source):
            carried[source] = actual.get(name)
    return carried


def given_variables(container: Any, image: Any) -> dict[str, str]:
    """Those that the container has beyond its image's, and that are safe to hand to a command which runs `docker`."""
    built_in, actual = _variables(at(image, "Config", "Env")), _variables(at(container, "Config", "Env"))
    given = {name: value for name, value in actual.items() if value is not None and value != built_in.get(name)}
    return {name: value for name, value in given.items() if not _NEVER_CARRIED.fullmatch(name)}


def image_differences(container: Any, wanted: str, wanted_id: str | None) -> Iterator[Drift]:
    """`wanted` is the image that the files name, and `wanted_id` what that name stands for now."""
    started_as, short_id = excerpt(container["Config"]["Image"]), container["Image"].removeprefix("sha256:")[:12]
    holder = f"the container {excerpt(name_of(container))}"
    if wanted_id != container["Image"] and wanted != container["Config"]["Image"]:
        yield Drift(f"{holder} runs the image {started_as}, and the files name {excerpt(wanted)}")
    elif wanted_id != container["Image"]:
        yield Drift(
            f"{holder} runs the image {short_id}, and the name {started_as} has moved on from it",
            f"To keep that image, run `docker tag {short_id} {started_as}`. To take the new one, restart by hand. "
            "Then make a new plan.",
        )


def later_changes(container: Any, service: Any) -> Iterator[Drift]:
    """What `docker update` and `docker network connect` do to a container, which leaves Compose's hash as it was."""
    holder, advice = (
        f"the container {excerpt(name_of(container))}",
        "Put that in the Compose file, and apply it by hand.",
    )
    policy = text_at(container, "HostConfig", "RestartPolicy", "Name") or "no"
    if (
        not at(service, "deploy", "restart_policy")
        and policy != (text_at(service, "restart") or "no").partition(":")[0]
    ):
        yield Drift(f"{holder} has the restart policy `{excerpt(policy)}`, which the files lack", advice)
    joined = as_dict(at(container, "NetworkSettings", "Networks"))
    if len(joined) > max(len(as_dict(at(service, "networks"))), 1):
        yield Drift(f"{holder} is on more networks ({excerpt(', '.join(joined))}) than the files give it", advice)


def tag_moves(image: str) -> bool:
    return "@" not in image and not _RELEASE_TAG.fullmatch(image.rpartition("/")[2].partition(":")[2])


def differences(container: Any, service: Any, image: Any) -> Iterator[Drift]:
    """In the settings that people most often change, or start with a variable. `image` is the container's own."""
    holder = f"the container {excerpt(name_of(container))}"
    yield from of_variables(differing_variables(container, service, image), holder)
    for key, field in (("entrypoint", "Entrypoint"), ("command", "Cmd")):
        words = [_unescaped(word) for word in list_at(service, key)]
        if words and words != list_at(container, "Config", field):
            yield Drift(f"the `{key}` would not be as in {holder}")
    mounts = {text_at(mount, "Destination"): text_at(mount, "Source") for mount in list_at(container, "Mounts")}
    for volume in list_at(service, "volumes"):
        target = text_at(volume, "target") or ""
        # Docker Desktop shows a folder of the host under a prefix of its own.
        if text_at(volume, "type") == "bind" and not (mounts.get(target) or "").endswith(volume["source"].rstrip("/")):
            yield Drift(f"the folder at {excerpt(target)} would not be as in {holder}")


def _variables(listing: Any) -> Variables:
    """From a mapping, or a list of `NAME=value` and bare names."""
    if isinstance(listing, Mapping):
        return {name: None if value is None else str(value) for name, value in listing.items()}
    entries = (str(entry).partition("=") for entry in listing or ())
    return {name: value if has_value else None for name, has_value, value in entries}


def _unescaped(text: str) -> str:
    """`compose config` writes a file that could be interpolated again."""
    return text.replace("$$", "$")
