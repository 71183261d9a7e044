"""What the job asks of a service manager."""

import os
import shlex
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from roofline_mcp import urls
from roofline_mcp.config import Backend
from roofline_mcp.errors import Refused
from roofline_mcp.launch.definition import Launch
from roofline_mcp.policy import Endpoint
from roofline_mcp.restart import processes
from roofline_mcp.restart.managers import logs, programs
from roofline_mcp.restart.managers.programs import Finished
from roofline_mcp.restart.records import Mark, Plan, Start
from roofline_mcp.state import Store
from roofline_mcp.text import redact

_QUERY_TIMEOUT_S = 60
# Managers give a stopping engine this long at most, by default, before they kill it.
_STOP_ALLOWANCE_S = 90


@dataclass(frozen=True)
class Status:
    # Changes with every start. None while nothing runs.
    instance: str | None = None
    # How it ended, if it has.
    crash: str | None = None
    # Why it must not count as up yet, whatever answers at its address.
    pending: str | None = None


class Manager(ABC):
    """Every method that runs a command raises `ManagerFailed` when that cannot be done."""

    def __init__(self, plan: Plan, store: Store, endpoint: Endpoint) -> None:
        self.plan, self.backend, self.service = plan, plan.backend, plan.service
        self.store, self.endpoint = store, endpoint

    @classmethod
    def service_of(cls, backend: Backend, launch: Launch) -> str:
        """This manager's name for the engine.

        Raises:
            Refused: it cannot restart such a launch.
        """
        name = backend.service or launch.service
        if not name or name.startswith("-"):
            raise Refused(
                f"The backend `{backend.name}` does not say what {backend.manager} calls the engine.",
                "Ask the operator to set `service` in the config.",
            )
        return name

    @classmethod
    def start_of(cls, backend: Backend, launch: Launch) -> Start:
        return Start(argv=tuple(launch.argv))

    @abstractmethod
    def describe_restart(self) -> list[str]:
        """What `restart` will do, for the person who approves it. It runs nothing."""

    @abstractmethod
    def check_ready(self, *, is_up: bool) -> None:
        """Make sure, changing nothing, that we may restart the engine, and that it is the one at the address.

        Raises:
            Refused: not so.
        """

    def complaints(self) -> list[str]:
        """What the manager's own checker says against the files as they are now."""
        return programs.shell_complaints([change.path for change in self.plan.changes])

    @abstractmethod
    def status(self, mark: Mark) -> Status: ...

    @abstractmethod
    def restart(self, mark: Mark) -> None:
        """Replace the instance with one that runs on the files as they are now."""

    def roll_back(self, mark: Mark) -> None:
        """The same, once the old files are back."""
        self.restart(mark)

    def has_restarted(self, mark: Mark) -> bool:
        """Whether a job that was killed got as far as the restart."""
        return self.status(mark).instance not in (None, mark.instance)

    def is_untouched(self, mark: Mark) -> bool:
        """Whether the instance of the mark surely still runs, so that a rollback needs no restart."""
        is_same = self.status(mark).instance == mark.instance
        return is_same and bool(processes.living(mark.engine) if mark.engine else mark.instance)

    def forget_change(self, mark: Mark | None) -> None:  # noqa: B027 (most managers keep no copy)
        """Drop the manager's own copy of the change, now that the old files are back."""

    def mark(self, first: Mark | None) -> Mark:
        """`first` is the mark of the restart that is now being rolled back."""
        log_file = self.log_file()
        mark = Mark(
            time=time.time(),
            engine=processes.local_engine(self.backend.url),
            log_size=logs.size(log_file) if log_file else 0,
            notes=self.notes(first),
        )
        mark.log_fingerprint = logs.fingerprint(log_file, mark.log_size) if log_file else None
        mark.instance = self.status(mark).instance
        return mark

    def notes(self, first: Mark | None) -> dict[str, Any]:
        return {}

    def log_file(self) -> Path | None:
        return self.backend.log_file

    def log_tail(self, mark: Mark) -> str:
        """The end of what the engine has logged since the mark, redacted."""
        log_file = self.log_file()
        added = logs.read_from(log_file, mark.log_size, mark.log_fingerprint) if log_file else self.kept_log(mark)
        return logs.tail(added)

    def kept_log(self, mark: Mark) -> str:
        """The log that the manager keeps itself."""
        return ""

    def own_file(self, suffix: str) -> Path:
        """A file of this backend's that outlasts the plan."""
        return self.store.folder("processes") / f"{self.backend.name}-{urls.port(self.backend.url)}.{suffix}"

    def environ(self) -> dict[str, str]:
        """The environment of the manager's commands."""
        return dict(os.environ)

    def ask(self, argv: Sequence[str]) -> Finished:
        return programs.run(argv, self.backend.folder, self.environ(), _QUERY_TIMEOUT_S)

    def order(self, argv: Sequence[str]) -> Finished:
        """Run a command that may last as long as the engine takes to stop and start, and must succeed."""
        timeout_s = self.backend.ready_timeout_s + _STOP_ALLOWANCE_S
        return programs.run(argv, self.backend.folder, self.environ(), timeout_s).checked()

    def program(self, *default: str) -> list[str]:
        return programs.without_prompts(self.backend.manager_command or default)

    def check_sudo(self, *argvs: Sequence[str]) -> None:
        """Raise `Refused` if sudo would refuse one of the commands, or ask for a password."""
        for argv in argvs:
            if not programs.sudo_allows(argv, self.backend.folder, self.environ()):
                raise Refused(
                    f"sudo does not let this user run `{shown(argv)[0]}` without a password.",
                    "Ask the operator for a NOPASSWD rule for it.",
                )

    def not_its_engine(self, advice: str) -> Refused:
        return Refused(
            f"Something answers at {self.backend.url}, but {self.backend.manager} is not running `{self.service}`, "
            "so a restart would not replace it.",
            advice,
        )


def shown(*argvs: Sequence[str]) -> list[str]:
    return [redact(shlex.join(argv)) for argv in argvs]
