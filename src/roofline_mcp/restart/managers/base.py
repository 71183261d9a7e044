"""What the job asks of a service manager."""

import os
import shlex
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from roofline_mcp import urls
from roofline_mcp.config import Backend
from roofline_mcp.engines.processes import engine_at
from roofline_mcp.errors import Refused
from roofline_mcp.launch.definition import Launch, read_backend_launch
from roofline_mcp.policy import Endpoint, Policy
from roofline_mcp.redaction import names_a_secret
from roofline_mcp.restart import drift, processes
from roofline_mcp.restart.drift import Drift
from roofline_mcp.restart.managers import docker, logs, programs
from roofline_mcp.restart.managers.programs import Finished
from roofline_mcp.restart.records import Mark, Plan, Start, job_folder
from roofline_mcp.state import Store
from roofline_mcp.text import redact, remember_secret

# Managers give a stopping engine this long at most, by default, before they kill it.
_STOP_ALLOWANCE_S = 90
_MOST_DIFFERENCES = 4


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

    def prepare(self) -> None:  # noqa: B027 (most managers have nothing to add)
        """Add to a draft whatever it takes to keep the rest of the engine's set-up as it runs."""

    @abstractmethod
    def check_ready(self, *, is_up: bool) -> None:
        """Make sure, changing nothing, that the engine can be restarted, and that it is the one at the address.

        Raises:
            Refused: not so.
        """

    def needed_commands(self) -> list[Sequence[str]]:
        """Those that sudo must allow, if they go through it."""
        return []

    def helpful_commands(self) -> list[Sequence[str]]:
        """Those that a restart can do without."""
        return []

    def differences(self) -> Iterator[Drift]:
        """How the running engine differs from the one that the unchanged files would start."""
        return self.differences_from(self.launch)

    def differences_from(self, launch: Launch) -> Iterator[Drift]:
        engine = engine_at(self.backend.url)
        yield from drift.in_flags(launch, engine)
        yield from drift.in_variables(launch, engine)
        yield from drift.in_config_file(launch, engine, self.store)
        # Compose has a survey of its own.
        if engine and not launch.compose_files:
            yield from docker.image_differences(launch, engine)

    def check_same(self) -> None:
        """Raise `Refused` if a restart would change more than the plan shows."""
        unshown = list(dict.fromkeys(each for each in self.differences() if _as_note(each) not in self.plan.notes))
        if unshown:
            listed = "; ".join(each.what for each in unshown[:_MOST_DIFFERENCES])
            raise Refused(f"A restart would change more than the plan shows: {listed}.", unshown[0].advice)

    def show_differences(self) -> None:
        """Have the plan show them, where there is nothing to keep or a rollback can bring them back."""
        self.tell(*map(_as_note, self.differences()))

    def tell(self, *notes: str) -> None:
        """Add to what the person reads before approving."""
        self.plan.notes = tuple(dict.fromkeys((*self.plan.notes, *notes)))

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

    def halt(self, mark: Mark) -> None:  # noqa: B027
        """Keep the manager from starting a crashed engine again while the old files are put back."""

    def wait_for_orders(self) -> None:
        """Let the commands of a job that was killed come to their end."""
        deadline = time.monotonic() + self._order_timeout_s
        while any(map(processes.living, programs.traced(self.trace("order")))) and time.monotonic() < deadline:
            time.sleep(0.1)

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
        # A key that is carried over from the old instance is in no launch file.
        for name, value in {**mark.notes.get("environ", {}), **mark.notes.get("variables", {})}.items():
            remember_secret(value if names_a_secret(name) else None)
        log_file = self.log_file()
        added = logs.read_from(log_file, mark.log_size, mark.log_fingerprint) if log_file else self.kept_log(mark)
        return logs.tail(added)

    def kept_log(self, mark: Mark) -> str:
        """The log that the manager keeps itself."""
        return ""

    def own_file(self, suffix: str) -> Path:
        """A file of this backend's that outlasts the plan."""
        return self.store.folder("processes") / f"{self.backend.name}-{urls.port(self.backend.url)}.{suffix}"

    def trace(self, name: str) -> Path:
        """For `programs.start`."""
        return job_folder(self.store, self.plan.plan_id) / name

    @cached_property
    def launch(self) -> Launch:
        """To be asked for only while the files are as the plan found them."""
        return read_backend_launch(self.backend, Policy().allowing(paths=self.plan.hashes))

    def environ(self) -> dict[str, str]:
        """The environment of the manager's commands."""
        return dict(os.environ)

    def ask(self, argv: Sequence[str]) -> Finished:
        return programs.run(argv, self.backend.folder, self.environ(), programs.QUERY_TIMEOUT_S)

    def order(self, argv: Sequence[str], environ: Mapping[str, str] | None = None) -> Finished:
        """Run a command that may last as long as the engine takes to stop and start, and must succeed."""
        folder, trace = self.backend.folder, self.trace("order")
        return programs.run(argv, folder, environ or self.environ(), self._order_timeout_s, trace=trace).checked()

    @property
    def _order_timeout_s(self) -> float:
        return self.backend.ready_timeout_s + _STOP_ALLOWANCE_S

    def program(self, *default: str) -> list[str]:
        return programs.without_prompts(self.backend.manager_command or default)

    def not_its_engine(self, advice: str) -> Refused:
        return Refused(
            f"Something answers at {self.backend.url}, but {self.backend.manager} is not running `{self.service}`, "
            "so a restart would not replace it.",
            advice,
        )


def _as_note(difference: Drift) -> str:
    return f"This changes too: {difference.what}."


def shown(*argvs: Sequence[str], keep: Sequence[str] = ()) -> list[str]:
    return [redact(shlex.join(argv), keep) for argv in argvs]
