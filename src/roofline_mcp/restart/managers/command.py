"""The operator's own restart command."""

import time
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from roofline_mcp.catalog.engines import known_engine
from roofline_mcp.config import Backend
from roofline_mcp.engines.processes import engine_at
from roofline_mcp.errors import BadInput, Refused
from roofline_mcp.launch.definition import Launch, read_backend_launch
from roofline_mcp.policy import Policy
from roofline_mcp.restart import processes, readiness, shell_variables
from roofline_mcp.restart.drift import Drift
from roofline_mcp.restart.managers import logs, programs
from roofline_mcp.restart.managers.base import Manager, Status, shown
from roofline_mcp.restart.managers.programs import Variables
from roofline_mcp.restart.records import Mark, job_folder
from roofline_mcp.text import excerpt

# How long a local engine may be missing altogether: the command may have left the start to tmux or a service.
_ABSENCE_ALLOWED_S = 60
_ABSENCE_AFTER_SIGNS_S = 5
_ABSENCE_AFTER_FAILURE_S = 1


class OwnCommand(Manager):
    """Nobody tells us of instances here. A new one is whatever answers after the old one has gone."""

    _engine_seen = False
    _missing_since: float | None = None

    @classmethod
    def service_of(cls, backend: Backend, launch: Launch) -> str:
        return backend.name

    def describe_restart(self) -> list[str]:
        return shown(self._argv)

    def prepare(self) -> None:
        if (unset := shell_variables.still_unset(self._as_it_would_run)) and not self._runs_the_launch_file():
            self.tell(f"The launch uses {excerpt(', '.join(unset))}, which the restart command will have to set.")

    def check_ready(self, *, is_up: bool) -> None:
        if not programs.is_runnable(self._argv[0], self.backend.folder, self.environ()):
            raise Refused(
                f"The restart command `{excerpt(self._argv[0])}` is not found, or is not executable.",
                f"Correct `restart_command`; a relative path starts from {self.backend.folder}.",
            )

    def needed_commands(self) -> list[Sequence[str]]:
        return [self._argv]

    def differences(self) -> Iterator[Drift]:
        launch = self._as_it_would_run
        yield from self.differences_from(launch)
        if self._is_overridden():
            yield Drift("a variable from outside the files would override the change", "Set it in the files.")
        is_lost = self._runs_the_launch_file() and launch.command.image and engine_at(self.backend.url)
        if is_lost and (unset := shell_variables.still_unset(launch)):
            yield Drift(
                f"the script uses {excerpt(', '.join(unset))}, which is unset here and not shown by the container",
                "Set that in the script or for roofline-mcp, even if it is to be empty.",
            )

    def notes(self, first: Mark | None) -> dict[str, Any]:
        self._engine_seen, self._missing_since = False, None
        notes: dict[str, Any] = {"was_up": readiness.answers(self.endpoint)}
        notes["environ"] = first.notes.get("environ", {}) if first else self._variables
        # A script that starts the engine with `> vllm.log 2>&1` will do so again.
        engine_log = processes.error_file(processes.local_engine(self.backend.url))
        if engine_log and engine_log != self.log_file().resolve():
            notes["engine_log"] = logs.bookmark(engine_log)
        return notes

    def status(self, mark: Mark) -> Status:
        if "session" not in mark.notes:
            return Status()
        if not self._old_has_gone(mark):
            return Status(pending="the old instance has not stopped")
        return Status(f"after {mark.time}", crash=self._crash(mark))

    def has_restarted(self, mark: Mark) -> bool:
        """A command that was started is never run again: the wait shows what comes of it."""
        for command in programs.traced(self._trace_of(mark)):
            mark.notes["session"] = command.pid
        return "session" in mark.notes or processes.local_engine(self.backend.url) not in (None, mark.engine)

    def is_untouched(self, mark: Mark) -> bool:
        return bool(processes.living(mark.engine))

    def restart(self, mark: Mark) -> None:
        """The command may end at once, end when the engine is up, or go on as the engine."""
        began = time.monotonic()
        environ = programs.environ_with(mark.notes.get("environ", {}))
        command = programs.start_logged(
            self._argv, self.backend.folder, environ, self.own_file("log"), self._trace_of(mark)
        )
        mark.notes["session"] = command.pid
        while command.poll() is None:
            if self._old_has_gone(mark) and readiness.answers(self.endpoint):
                return
            if time.monotonic() - began > self.backend.ready_timeout_s:
                raise programs.give_up_on(command, self._argv, self.backend.ready_timeout_s)
            time.sleep(readiness.pause(time.monotonic() - began))
        mark.notes["left_running"] = bool(processes.in_session(command.pid))
        programs.Finished(self._argv, command.returncode, "", "").checked()

    def log_file(self) -> Path:
        return self.backend.log_file or self.own_file("log")

    def log_tail(self, mark: Mark) -> str:
        return "\n".join(filter(None, (super().log_tail(mark), self._engine_log(mark))))

    def _engine_log(self, mark: Mark) -> str:
        """What is new in the file that the old engine wrote to."""
        log = mark.notes.get("engine_log")
        return logs.tail(logs.read_since(log)) if log else ""

    @property
    def _argv(self) -> list[str]:
        return programs.without_prompts(self.backend.restart_command)

    def _trace_of(self, mark: Mark) -> Path:
        return self.trace(f"command-after-{mark.time}")

    @cached_property
    def _variables(self) -> Variables:
        """The shell that last ran the command may have had a token or a choice of GPUs that ours lacks."""
        variables = shell_variables.of_old_engine(self.launch, engine_at(self.backend.url))
        # An option that the plan takes out of the script must not come back as a variable.
        options, exported = known_engine(self.launch.command.engine).options, self.launch.started.invocation.environ
        changed = (options[name].variable for name in self.plan.before.options)
        return variables | {name: None for name in changed if name and name in exported}

    @cached_property
    def _as_it_would_run(self) -> Launch:
        policy = Policy().allowing(paths=self.plan.hashes)
        # A shell sets PWD itself.
        return read_backend_launch(self.backend, policy, programs.environ_with(self._variables | {"PWD": None}))

    def _runs_the_launch_file(self) -> bool:
        """Otherwise the command may be a script that sets variables before it starts that one."""
        folder = self.backend.folder or Path()
        return any((folder / word).resolve() == self.launch.path for word in self._argv)

    def _is_overridden(self) -> bool:
        try:
            changed = self._as_it_would_run.reread({change.path: change.new for change in self.plan.changes})
        except BadInput:
            # The shell's own checker says more of a script that cannot be read.
            return False
        values = changed.command.values
        return any(values.get(name) != value for name, value in self.plan.after.options.items())

    def _old_has_gone(self, mark: Mark) -> bool:
        if mark.engine:
            return not processes.living(mark.engine)
        # Kept in a file, since a job that is killed cannot see it go down a second time.
        seen_down = job_folder(self.store, self.plan.plan_id) / f"down-after-{mark.time}"
        if not (seen_down.exists() or (mark.notes["was_up"] and readiness.answers(self.endpoint))):
            seen_down.touch()
        return seen_down.exists()

    def _crash(self, mark: Mark) -> str | None:
        """Only an engine on this machine can be seen to die. One that refuses its flags is gone before we look."""
        engine = processes.local_engine(self.backend.url)
        if engine or processes.in_session(mark.notes["session"]):
            self._engine_seen = self._engine_seen or bool(engine)
            self._missing_since = None
            return None
        self._missing_since = self._missing_since or time.monotonic()
        if (mark.engine or self._engine_seen) and time.monotonic() - self._missing_since > self._allowance_s(mark):
            return None if readiness.answers(self.endpoint) else "its process has ended"
        return None

    def _allowance_s(self, mark: Mark) -> float:
        if self._engine_seen or logs.ERROR.search(super().log_tail(mark)):
            return _ABSENCE_AFTER_FAILURE_S
        # Less sure: what has ended may have been a helper, and the error may be the old engine's last word.
        if mark.notes.get("left_running") or logs.ERROR.search(self._engine_log(mark)):
            return _ABSENCE_AFTER_SIGNS_S
        return _ABSENCE_ALLOWED_S
