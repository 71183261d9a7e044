"""What runs for a Compose service, beside what `up` would start in its place."""

import contextlib
import re
from collections.abc import Iterator
from datetime import datetime
from functools import cached_property
from typing import Any

from roofline_mcp.errors import ManagerFailed
from roofline_mcp.json_values import at, text_at
from roofline_mcp.restart.drift import Drift, saved_since
from roofline_mcp.restart.managers import containers
from roofline_mcp.restart.managers.compose_program import ComposeProgram
from roofline_mcp.restart.managers.containers import label, name_of
from roofline_mcp.restart.managers.programs import Variables
from roofline_mcp.restart.records import Plan
from roofline_mcp.state import Store
from roofline_mcp.text import excerpt

# Earlier releases may carry out part of a dry run.
_FIRST_WITH_DRY_RUN = (2, 20)


class Survey:
    """Each thing is looked up once, when it is first needed. So a survey tells how things stood before the restart."""

    def __init__(self, compose: ComposeProgram, plan: Plan, store: Store) -> None:
        self._compose, self._service, self._files, self._store = compose, plan.service, list(plan.hashes), store

    @cached_property
    def services(self) -> dict[str, Any]:
        return self._compose.services()

    @cached_property
    def sidecars(self) -> tuple[str, ...]:
        """The running services that live in a namespace of the engine's container."""
        sharing = (name for name, each in self.services.items() if containers.shares_namespace(each, self._service))
        return tuple(sorted(filter(self.is_running, sharing)))

    @cached_property
    def carried(self) -> Variables:
        """The variables that Compose must be given again: only the operator's shell had them, or ours has others."""
        carried: Variables = {}
        for name, container in self._made if self._compose.takes_variables else ():
            service = self.services.get(name)
            lost = containers.differing_variables(container, service, self._own_images[container["Image"]])
            if not self.is_running(name):
                # A value that the files give now may be what mends it.
                lost = [variable for variable in lost if not text_at(service, "environment", variable)]
            carried |= containers.variables_to_carry(container, self._written.get(name), lost) if lost else {}
        return carried

    @property
    def images(self) -> dict[str, str]:
        """The id of each image that runs, by the name that it was started under."""
        return {container["Config"]["Image"]: container["Image"] for _, container in self._made}

    def is_running(self, name: str) -> bool:
        return any(entry.get("State") == "running" for entry in self._listed(name))

    def has_hash(self, hashes: str) -> bool:
        """Whether the engine's containers were made from the settings that `config --hash` has summed up."""
        return all(label(entry, "config-hash") in hashes.split() for entry in self._listed(self._service))

    def differences(self) -> Iterator[Drift]:
        settings = self._compose.services(variables=self.carried) if self.carried else self.services
        hashes = self._compose.ask("config", "--hash", self._service, variables=self.carried).stdout
        is_as_made, found = self.has_hash(hashes), list[Drift]()
        for name, container in self._made:
            image = text_at(settings, name, "image") or container["Config"]["Image"]
            yield from containers.image_differences(container, image, self._compose.image_id(image))
            yield from containers.later_changes(container, settings.get(name))
            if name != self._service or not is_as_made:
                found += containers.differences(container, settings.get(name), self._own_images[container["Image"]])
        if not (found or is_as_made) and self._was_made_by_another_release():
            # That hashed the same settings otherwise, so the files' dates have to tell.
            made = datetime.fromisoformat(self._made[0][1]["Created"]).timestamp()
            yield from saved_since(self._files, made, self._store)
        elif not (found or is_as_made) and self._would_be_made_anew():
            found = [Drift(f"the container of `{self._service}` was made from other settings than the files give")]
        yield from (Drift(difference.what, self._advice()) for difference in found)
        yield from self._strangers()

    @cached_property
    def _project(self) -> list[dict[str, Any]]:
        return self._compose.containers()

    @cached_property
    def _made(self) -> list[tuple[str, Any]]:
        """The containers of the engine and its sidecars, by service. None where `docker` itself is out of reach."""
        ids = [entry["ID"] for name in (self._service, *self.sidecars) for entry in self._listed(name)]
        return [(label(each, "service") or self._service, each) for each in self._compose.inspect("container", ids)]

    @cached_property
    def _written(self) -> dict[str, Any]:
        # Some releases cannot show every file without interpolating it.
        with contextlib.suppress(ManagerFailed):
            return self._compose.services("--no-interpolate")
        return {}

    def _listed(self, name: str) -> list[dict[str, Any]]:
        return [entry for entry in self._project if entry.get("Service", self._service) == name]

    @cached_property
    def _own_images(self) -> dict[str, Any]:
        """The images that those containers were made from, by id."""
        ids = dict.fromkeys(container["Image"] for _, container in self._made)
        return {each: at(self._compose.inspect("image", [each]), 0) for each in ids}

    @cached_property
    def _release(self) -> str:
        return self._compose.ask("version", "--short").stdout.strip().removeprefix("v")

    def _was_made_by_another_release(self) -> bool:
        makers = ((label(container, "version") or "").removeprefix("v") for _, container in self._made)
        return not all(map(self._release.startswith, makers))

    def _would_be_made_anew(self) -> bool:
        """Compose's own verdict, since `config --hash` does not always give the hash that `up` goes by."""
        numbers = tuple(map(int, re.findall(r"\d+", self._release)[:2]))
        if numbers and numbers < _FIRST_WITH_DRY_RUN:
            return True
        up = ["up", "--detach", "--no-deps", "--pull=never", "--no-build", self._service]
        trial = self._compose.ask("--dry-run", *up, variables=self.carried)
        return bool(trial.status) or any(line.endswith("Recreate") for line in trial.lines)

    def _advice(self) -> str:
        env_file = label(at(self._listed(self._service), 0), "project.environment_file")
        if env_file and not any(word.startswith("--env-file") for word in self._compose.argv):
            return f'It was started with more: add "--env-file", "{excerpt(env_file)}" to `manager_command`.'
        return (
            "Put the variables that it was started with in the .env file, or run `docker compose up -d` so that the "
            "files' edits are live. Then make a new plan."
        )

    def _strangers(self) -> Iterator[Drift]:
        """Containers in the engine's namespaces that Compose would not make anew."""
        hosts = [container for name, container in self._made if name == self._service]
        own = {container["Id"] for _, container in self._made}
        running = self._compose.docker("container", "ls", "--quiet", "--no-trunc").stdout.split() if hosts else []
        for container in self._compose.inspect("container", [each for each in running if each not in own]):
            if any(containers.is_attached(container, host) for host in hosts):
                yield Drift(
                    f"the container {excerpt(name_of(container))} would be left behind in the old one's namespaces",
                    f"Stop it first, or make it a service with `network_mode: service:{self._service}`.",
                )
