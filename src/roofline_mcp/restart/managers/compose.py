"""Docker Compose."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from roofline_mcp.errors import Refused
from roofline_mcp.json_values import list_at
from roofline_mcp.restart.drift import Drift
from roofline_mcp.restart.managers import logs
from roofline_mcp.restart.managers.base import Manager, Status, shown
from roofline_mcp.restart.managers.compose_program import ComposeProgram
from roofline_mcp.restart.managers.compose_survey import Survey
from roofline_mcp.restart.records import Mark
from roofline_mcp.text import did_you_mean, excerpt

_ENDED = ("restarting", "exited", "dead")
_NO_EFFECT = "The container would be made as it is now: a variable, or another file, overrides the change."


class Compose(Manager):
    def describe_restart(self) -> list[str]:
        return shown(self._up())

    def prepare(self) -> None:
        survey = self._survey
        self.plan.sidecars = survey.sidecars
        self.tell(*(f"`{name}` shares the engine's namespaces, so it is made anew too." for name in survey.sidecars))
        if survey.carried:
            self.tell(f"Kept as in the present container: {excerpt(', '.join(sorted(survey.carried)))}.")
        if self._is_built():
            self.tell("The image is built again, so any other change to its context or its base goes live too.")
        if not survey.is_running(self.service):
            self.show_differences()

    def check_ready(self, *, is_up: bool) -> None:
        if self.service not in self._survey.services:
            advice = did_you_mean(self.service, self._survey.services)
            raise Refused(f"Compose has no service `{self.service}`.", advice)
        if is_up and not self._survey.is_running(self.service):
            raise self.not_its_engine("If it was started with a project name, add `-p NAME` to `manager_command`.")

    def needed_commands(self) -> list[Sequence[str]]:
        return [self._up()]

    def differences(self) -> Iterator[Drift]:
        if self._survey.sidecars != self.plan.sidecars:
            yield Drift("other containers share the engine's namespaces than the plan shows", "Make a new plan.")
        yield from self._survey.differences()
        # The reader of the files does not know the variables that are carried over.
        if not self._survey.carried:
            yield from super().differences()

    def complaints(self) -> list[str]:
        check = self._compose.ask("config", "--quiet")
        if check.status:
            return super().complaints() + check.lines[-1:]
        return super().complaints() + ([_NO_EFFECT] if self._is_overridden() else [])

    def notes(self, first: Mark | None) -> dict[str, Any]:
        """The container that shows these is gone by the time of a rollback."""
        return first.notes if first else {"variables": self._survey.carried, "images": self._survey.images}

    def status(self, mark: Mark) -> Status:
        containers = self._compose.containers(self.service)
        ids = sorted(str(container.get("ID")) for container in containers)
        instance = ",".join(ids) or None
        for container in containers:
            if container.get("State") in _ENDED:
                return Status(instance, crash=f"the container is `{excerpt(str(container.get('Status')), 80)}`")
        # Under a restart policy a container that crashes is `running` nearly all the time, and only Docker counts.
        if instance != mark.instance and any(each["RestartCount"] for each in self._compose.inspect("container", ids)):
            return Status(instance, crash="Docker has had to restart the container")
        return Status(instance)

    def restart(self, mark: Mark) -> None:
        self.order(self._up(), self._compose.environ(mark.notes.get("variables", {})))

    def roll_back(self, mark: Mark) -> None:
        """Onto the image that ran: a build, or somebody's pull, may have moved its name meanwhile."""
        images: dict[str, str] = mark.notes.get("images", {})
        moved = {name: old_id for name, old_id in images.items() if self._compose.image_id(name) != old_id}
        failures = [self._compose.docker("image", "tag", old_id, name).status for name, old_id in moved.items()]
        self.order(
            self._up(may_build=not images or any(failures)), self._compose.environ(mark.notes.get("variables", {}))
        )

    def kept_log(self, mark: Mark) -> str:
        log = self._compose.ask("logs", "--no-color", "--no-log-prefix", f"--tail={logs.LINES}", self.service)
        return f"{log.stdout}\n{log.stderr}" if log.status == 0 else ""

    @cached_property
    def _compose(self) -> ComposeProgram:
        return ComposeProgram(self.plan)

    @cached_property
    def _survey(self) -> Survey:
        return Survey(self._compose, self.plan, self.store)

    def _up(self, *, may_build: bool = True) -> list[str]:
        """`restart` would keep the old command, and a pull could change the engine's release."""
        build = "--build" if may_build and self._is_built() else "--no-build"
        options = ["--detach", "--no-deps", "--force-recreate", "--pull=never", build]
        return [*self._compose.argv, "up", *options, self.service, *self.plan.sidecars]

    def _is_built(self) -> bool:
        return any(re.search("(?i)dockerfile|containerfile", change.path.name) for change in self.plan.changes)

    def _is_overridden(self) -> bool:
        """Whether the change is written, can reach the container only through its settings, and leaves those alone."""
        changes, survey = self.plan.changes, self._survey
        if any(change.path.read_bytes() != change.new for change in changes) or not survey.is_running(self.service):
            return False
        service = survey.services.get(self.service)
        mounted = [Path(each["source"]).resolve() for each in list_at(service, "volumes") if each.get("type") == "bind"]
        is_mounted = any(change.path.is_relative_to(folder) for change in changes for folder in mounted)
        if is_mounted or self._is_built() or list_at(service, "configs"):
            return False
        return survey.has_hash(self._compose.ask("config", "--hash", self.service, variables=survey.carried).stdout)
