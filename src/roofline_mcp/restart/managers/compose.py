"""Docker Compose."""

import json
import re
import shutil
from pathlib import Path
from typing import Any

from roofline_mcp.errors import ManagerFailed, Refused
from roofline_mcp.restart.managers import logs, programs
from roofline_mcp.restart.managers.base import Manager, Status, shown
from roofline_mcp.restart.records import Mark
from roofline_mcp.text import did_you_mean, excerpt

_UNSET_VARIABLE = re.compile(r'The \\?"?(\w+)\\?"? variable is not set')
_ENDED = ("restarting", "exited", "dead")


class Compose(Manager):
    def describe_restart(self) -> list[str]:
        return shown(self._up())

    def check_ready(self, *, is_up: bool) -> None:
        services = self.ask(self._compose("--profile", "*", "config", "--services")).checked().stdout.split()
        if self.service not in services:
            raise Refused(f"Compose has no service `{self.service}`.", did_you_mean(self.service, services))
        containers = self._containers()
        if is_up and not any(container.get("State") == "running" for container in containers):
            raise self.not_its_engine("If it was started with a project name, add `-p NAME` to `manager_command`.")
        self._check_variables(containers)
        self.check_sudo(self._up())

    def complaints(self) -> list[str]:
        check = self.ask(self._compose("config", "--quiet"))
        return super().complaints() + (check.lines[-1:] if check.status else [])

    def status(self, mark: Mark) -> Status:
        containers = self._containers()
        ids = sorted(str(container.get("ID")) for container in containers)
        instance = ",".join(ids) or None
        for container in containers:
            if container.get("State") in _ENDED:
                return Status(instance, crash=f"the container is `{excerpt(str(container.get('Status')), 80)}`")
        if instance and instance != mark.instance and self._were_restarted(ids):
            return Status(instance, crash="Docker has had to restart the container")
        return Status(instance)

    def restart(self, mark: Mark) -> None:
        self.order(self._up())

    def kept_log(self, mark: Mark) -> str:
        log = self.ask(self._compose("logs", "--no-color", "--no-log-prefix", f"--tail={logs.LINES}", self.service))
        return f"{log.stdout}\n{log.stderr}" if log.status == 0 else ""

    def _compose(self, *words: str) -> list[str]:
        default = (
            ["docker-compose"]
            if shutil.which("docker-compose") and not shutil.which("docker")
            else ["docker", "compose"]
        )
        program = self.program(*default)
        names_files = any(re.fullmatch(r"-f|--file(?:=.*)?", word) for word in program)
        files = [] if names_files else [word for path in self.plan.compose_files for word in ("-f", str(path))]
        return [*program, *files, *words]

    def _up(self) -> list[str]:
        """`restart` would keep the old command, and a pull could change the engine's release."""
        in_image = any(re.search("(?i)dockerfile|containerfile", change.path.name) for change in self.plan.changes)
        build = "--build" if in_image else "--no-build"
        return self._compose("up", "--detach", "--no-deps", "--force-recreate", "--pull=never", build, self.service)

    def _containers(self) -> list[dict[str, Any]]:
        listing = self.ask(self._compose("ps", "--all", "--format=json", self.service)).checked().stdout.strip()
        try:
            # An array before Compose 2.21, and one object a line since.
            found = (
                json.loads(listing) if listing.startswith("[") else [json.loads(line) for line in listing.splitlines()]
            )
        except ValueError:
            raise ManagerFailed("Compose's list of containers is not JSON.", "Use Compose 2 or later.") from None
        # What `compose run` leaves behind is not the service.
        return [container for container in found if _label(container, "oneoff") != "True"]

    def _were_restarted(self, ids: list[str]) -> bool:
        """Under a restart policy a container that crashes is `running` nearly all the time, and only Docker counts."""
        program = self._compose()
        at = next((at for at, word in enumerate(program) if Path(word).name in ("compose", "docker-compose")), None)
        if at is None:
            return False
        docker = program[:at] if program[at] == "compose" else [*program[:at], "docker"]
        if not programs.is_runnable(docker[0], self.backend.folder, self.environ()):
            return False
        counts = self.ask([*docker, "container", "inspect", "--format={{.RestartCount}}", *ids]).stdout.split()
        return any(count != "0" for count in counts)

    def _check_variables(self, containers: list[dict[str, Any]]) -> None:
        """Compose blanks a variable that only the operator's shell had, and a rollback would not bring it back."""
        check = self.ask(self._compose("config", "--hash", self.service))
        unset = sorted(set(_UNSET_VARIABLE.findall(check.stderr)))
        if unset and any(_label(container, "config-hash") not in check.stdout.split() for container in containers):
            raise Refused(
                f"The Compose files use {excerpt(', '.join(unset))}, not set here, so the new container would differ.",
                "Define that in the .env file beside them.",
            )


def _label(container: dict[str, Any], name: str) -> str | None:
    found = re.search(rf"com\.docker\.compose\.{name}=(\w+)", str(container.get("Labels")))
    return found and found[1]
