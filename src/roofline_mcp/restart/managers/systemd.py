"""systemd, for system and user units."""

import os
import shutil
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from roofline_mcp import files
from roofline_mcp.config import Backend
from roofline_mcp.errors import Refused
from roofline_mcp.json_values import parse_json
from roofline_mcp.launch.definition import Launch
from roofline_mcp.restart import processes, readiness
from roofline_mcp.restart.drift import Drift
from roofline_mcp.restart.managers import logs, programs, sudo, units
from roofline_mcp.restart.managers.base import Manager, Status, shown
from roofline_mcp.restart.records import Mark
from roofline_mcp.text import excerpt

_POLKIT_ACTIONS = ("org.freedesktop.systemd1.reload-daemon", "org.freedesktop.systemd1.manage-units")
_UNIT_SUFFIXES = (".service", ".conf")
_RUNNING = ("active", "activating", "reloading")
# How long an engine that the unit only sets off, in a container for one, may take to show as a process.
_ABSENCE_ALLOWED_S = 60


class Systemd(Manager):
    _missing_since: float | None = None

    @classmethod
    def service_of(cls, backend: Backend, launch: Launch) -> str:
        path = backend.launch_file or Path()
        from_file = path.parent.name.removesuffix(".d") if path.suffix == ".conf" else path.name
        is_unit = from_file.endswith(".service")
        name = from_file if is_unit and not backend.service else super().service_of(backend, launch)
        name = name.removesuffix(".service")
        if name.endswith("@"):
            raise Refused(f"{from_file} is a template.", f"Ask the operator to set `service` to {name}INSTANCE.")
        return f"{name}.service"

    def describe_restart(self) -> list[str]:
        return shown(self._systemctl("daemon-reload"), self._for_unit("reset-failed"), self._for_unit("restart"))

    def prepare(self) -> None:
        if dependents := units.dependents(self._show()):
            self.tell(f"systemd restarts what depends on it too: {excerpt(', '.join(dependents))}.")

    def check_ready(self, *, is_up: bool) -> None:
        unit = self._show()
        if unit.get("LoadState") in (None, "not-found", "masked"):
            raise Refused(
                f"systemd cannot start {self.service}: it is {unit.get('LoadState', 'unknown')}.",
                'Correct `service`; for a user unit set manager_command = ["systemctl", "--user"].',
            )
        self._check_files(unit)
        if is_up and unit.get("ActiveState") not in _RUNNING:
            raise self.not_its_engine("Stop what was started by hand, or correct `service`.")
        if is_up and (unit.get("Type"), unit.get("SubState")) == ("oneshot", "start"):
            raise Refused(
                f"{self.service} has Type=oneshot and never finishes starting, so a restart of it would never return.",
                "Give it Type=exec.",
            )
        self._check_polkit()

    def needed_commands(self) -> list[Sequence[str]]:
        return [self._systemctl("daemon-reload"), self._for_unit("restart")]

    def helpful_commands(self) -> list[Sequence[str]]:
        reading = [self._journal_through_sudo()] if sudo.prefix_of(self.backend) else []
        return [self._for_unit("reset-failed"), self._for_unit("stop"), *reading]

    def differences(self) -> Iterator[Drift]:
        yield from super().differences()
        unit = self._show()
        since_boot_s = int(unit.get("ExecMainStartTimestampMonotonic") or 0) / 1e6
        if unit.get("ActiveState") == "active" and since_boot_s:
            yield from units.differences(unit, self.launch, time.time() - time.monotonic() + since_boot_s, self.store)

    def complaints(self) -> list[str]:
        """Its words count and not its status, which is 0 even for a line that it ignores."""
        unit_file = self._show().get("FragmentPath")
        if not unit_file or not shutil.which("systemd-analyze"):
            return super().complaints()
        # By the instance's name, since a template cannot be checked as such.
        check = self.ask(["systemd-analyze", "verify", "--man=no", str(Path(unit_file).with_name(self.service))])
        return super().complaints() + programs.without_line_numbers(check.lines)

    def notes(self, first: Mark | None) -> dict[str, Any]:
        self._missing_since = None
        unit = self._show()
        tasks = unit.get("TasksCurrent", "")
        holds_engine = first.notes.get("holds_engine") if first else tasks.isdigit() and int(tasks) > 0
        return {"holds_engine": holds_engine, "logs": list(map(logs.bookmark, units.log_files(unit, self.service)))}

    def status(self, mark: Mark) -> Status:
        unit = self._show()
        state, instance = unit.get("ActiveState"), unit.get("InvocationID") or None
        crash = None
        if state in ("failed", "inactive") or unit.get("SubState", "").startswith("auto-restart"):
            crash = f"systemd says `{unit.get('Result')}`, exit status {unit.get('ExecMainStatus')}"
        elif unit.get("SubState") == "exited" and instance != mark.instance and self._has_vanished(unit, mark):
            crash = "the unit counts as active, but its processes have ended"
        return Status(instance, crash, pending=None if state == "active" else f"the unit is {state}")

    def restart(self, mark: Mark) -> None:
        self.order(self._systemctl("daemon-reload"))
        # A unit that has crashed in a loop has used up its starts, and would refuse this one.
        self.ask(self._for_unit("reset-failed"))
        self.order(self._for_unit("restart"))

    def has_restarted(self, mark: Mark) -> bool:
        # systemd goes on with a restart whose `systemctl` was killed.
        deadline = time.monotonic() + self.backend.ready_timeout_s
        while (unit := self._show()).get("ActiveState") == "deactivating" and time.monotonic() < deadline:
            time.sleep(0.1)
        return super().has_restarted(mark) and unit.get("NeedDaemonReload") != "yes"

    def halt(self, mark: Mark) -> None:
        """Under Restart= systemd would start the old engine by itself, and the rollback would start it again."""
        unit = self._show()
        # A stop would take its dependents down too, and no restart brings those back.
        if unit.get("Restart", "no") != "no" and not (units.dependents(unit) or self.is_untouched(mark)):
            self.ask(self._for_unit("stop"))

    def forget_change(self, mark: Mark | None) -> None:
        if mark:
            self.ask(self._systemctl("daemon-reload"))

    def kept_log(self, mark: Mark) -> str:
        options = ["--no-pager", "--quiet", "--output=cat", f"--lines={logs.LINES}", f"--since=@{mark.time:.3f}"]
        unit = f"--{'user-' if self._is_user_unit else ''}unit={self.service}"
        journal = self.ask(["journalctl", unit, *options]).stdout
        if not journal and sudo.prefix_of(self.backend):
            journal = _messages_since(self.ask(self._journal_through_sudo()).stdout, mark.time)
        return "\n".join([journal, *map(logs.read_since, mark.notes.get("logs", ()))])

    def environ(self) -> dict[str, str]:
        # Codex starts its servers without this variable, and the user's manager is found through it.
        return {"XDG_RUNTIME_DIR": f"/run/user/{os.getuid()}", **os.environ}

    @property
    def _is_user_unit(self) -> bool:
        return "--user" in self._systemctl()

    def _systemctl(self, *words: str) -> list[str]:
        in_user_folder = "/systemd/user/" in str(self.backend.launch_file)
        program = self.program("systemctl", *(["--user"] if in_user_folder else []))
        # Only polkit would ask for a password, and a sudo rule must match the command word for word.
        asks_polkit = not programs.is_elevated(program) and "--user" not in program
        return [*program, *(["--no-ask-password", "--system"] if asks_polkit else []), *words]

    def _for_unit(self, verb: str) -> list[str]:
        return self._systemctl(verb, self.service)

    def _journal_through_sudo(self) -> list[str]:
        """With no time in it, so that a rule can name it word for word."""
        options = ["--no-pager", "--all", "-o", "json", "-n", str(logs.LINES)]
        return [*sudo.prefix_of(self.backend), "journalctl", "-u", self.service, *options]

    def _has_vanished(self, unit: units.Unit, mark: Mark) -> bool:
        """With RemainAfterExit= a unit stays active whatever becomes of the engine that it set off."""
        if mark.notes.get("holds_engine"):
            return unit.get("TasksCurrent") == "0"
        is_missing = mark.engine and not processes.local_engine(self.backend.url)
        self._missing_since = (self._missing_since or time.monotonic()) if is_missing else None
        is_overdue = time.monotonic() - (self._missing_since or time.monotonic()) > _ABSENCE_ALLOWED_S
        return is_overdue and not readiness.answers(self.endpoint)

    def _check_files(self, unit: units.Unit) -> None:
        loaded = units.files_of(unit)
        for change in self.plan.changes:
            if change.path.suffix in _UNIT_SUFFIXES and b"[Service]" in change.old and change.path not in loaded:
                raise Refused(
                    f"systemd has {self.service} from {unit.get('FragmentPath')}, and does not read {change.path}.",
                    "Name the installed unit as `launch_file`, or run `systemctl daemon-reload` if it is new.",
                )
        unread = units.unread_drop_ins(unit, self.launch) if self.launch.kind == "systemd" else []
        if unread:
            raise Refused(
                f"systemd also reads {unread[0]}, which may override the change.",
                "Move that setting into the unit itself.",
            )

    def _show(self) -> dict[str, str]:
        argv = self._systemctl("show", f"--property={units.PROPERTIES}", self.service)
        # Reading needs no rights, so sudo needs no rule for it.
        if programs.is_elevated(argv) and not argv[2].startswith("-"):
            argv = argv[2:]
        return dict(line.partition("=")[::2] for line in self.ask(argv).checked().stdout.splitlines())

    def _check_polkit(self) -> None:
        if os.geteuid() == 0 or self._is_user_unit or Path(self._systemctl()[0]).name != "systemctl":
            return
        for action in _POLKIT_ACTIONS:
            question = ["pkcheck", "--action-id", action, "--process", str(os.getpid())]
            if not shutil.which("pkcheck") or self.ask(question).status:
                raise Refused(
                    f"This user may not reload systemd and restart {self.service} without a password.",
                    'Ask the operator for manager_command = ["sudo", "systemctl"], with a NOPASSWD rule.',
                )


def _messages_since(entries: str, since: float) -> str:
    """From `journalctl -o json`, which gives a message with colours in it as a list of bytes."""
    recent = (each for each in map(parse_json, entries.splitlines()) if int(each["__REALTIME_TIMESTAMP"]) > since * 1e6)
    messages = (each.get("MESSAGE") or "" for each in recent)
    return "\n".join(each if isinstance(each, str) else files.decode_log(bytes(each)) for each in messages)
