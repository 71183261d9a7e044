"""supervisord, through supervisorctl."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from roofline_mcp.errors import ManagerFailed, Refused
from roofline_mcp.restart.drift import Drift
from roofline_mcp.restart.managers import logs
from roofline_mcp.restart.managers.base import Manager, Status, shown
from roofline_mcp.restart.records import Mark
from roofline_mcp.text import did_you_mean, excerpt

_STATUS_LINE = re.compile(r"(?m)^(\S+) +(STOPPED|STARTING|RUNNING|BACKOFF|STOPPING|EXITED|FATAL|UNKNOWN)\b *(.*)")
_ENDED = ("STOPPED", "BACKOFF", "EXITED", "FATAL")
_CHANNELS = ("stdout", "stderr")
_LOG_BYTES = 60_000
_LANDMARK_BYTES = 2000


class Supervisor(Manager):
    def describe_restart(self) -> list[str]:
        in_config = any(re.search(rb"(?m)^\[program:", change.new) for change in self.plan.changes)
        return shown(self._supervisorctl(*(("update", self._group) if in_config else ("restart", self.service))))

    def check_ready(self, *, is_up: bool) -> None:
        name, state, _ = self._process()
        if is_up and state in _ENDED:
            raise self.not_its_engine("Stop what was started by hand, or correct `service`.")
        if ":" in name and ":" not in self.service:
            raise Refused(
                f"`{self.service}` is in a group, which supervisord restarts as a whole when its config changes.",
                f'To allow that, set service = "{excerpt(name)}" in the config.',
            )

    def needed_commands(self) -> list[Sequence[str]]:
        orders = (["status"], ["reread"], ["update", self._group], ["restart", self.service])
        return [self._supervisorctl(*words) for words in orders]

    def helpful_commands(self) -> list[Sequence[str]]:
        tails = (
            ["tail", f"-{size}", self.service, each] for size in (_LANDMARK_BYTES, _LOG_BYTES) for each in _CHANNELS
        )
        orders = (["pid", self.service], ["start", self.service], ["stop", f"{self._group}:*"], *tails)
        return [self._supervisorctl(*words) for words in orders]

    def differences(self) -> Iterator[Drift]:
        yield from super().differences()
        if self._process()[1] not in _ENDED and self._has_unapplied_edits():
            yield Drift(f"supervisord runs `{self._group}` on other settings than its files give")

    def complaints(self) -> list[str]:
        check = self.ask(self._supervisorctl("reread"))
        # On a broken file supervisorctl itself can end in a traceback.
        return super().complaints() + (check.lines[-2:] if check.status else [])

    def notes(self, first: Mark | None) -> dict[str, Any]:
        """`tail` knows no offsets, so the log's present end serves to find where the new part begins."""
        return {channel: self._tail(channel, _LANDMARK_BYTES) for channel in _CHANNELS}

    def status(self, mark: Mark) -> Status:
        name, state, remark = self._process()
        if state in _ENDED:
            return Status(crash=f"supervisord says {state}: {excerpt(remark, 80)}")
        # The status line has no pid until `startsecs` have passed.
        pid = re.match(r"pid (\d+)", remark) or re.match(r"(\d+)", self.ask(self._supervisorctl("pid", name)).stdout)
        return Status(pid[1] if pid and pid[1] != "0" else None)

    def restart(self, mark: Mark) -> None:
        """`restart` alone keeps the old command, and `update` does nothing when only a script has changed."""
        update = self._supervisorctl("update", self._group)
        try:
            updated = self.order(update)
        except ManagerFailed:
            # A program that crashes in a loop can be started again between `update`'s stopping and removing it.
            self.ask(self._supervisorctl("stop", f"{self._group}:*"))
            updated = self.order(update)
        if "updated process group" not in updated.stdout:
            self.order(self._supervisorctl("restart", self.service))
        elif self._process()[1] == "STOPPED":
            # With `autostart=false`. Otherwise supervisord may get there first, so the status tells nothing.
            self.ask(self._supervisorctl("start", self.service))

    def has_restarted(self, mark: Mark) -> bool:
        return super().has_restarted(mark) and not self._has_unapplied_edits()

    def forget_change(self, mark: Mark | None) -> None:
        self.ask(self._supervisorctl("reread"))

    def kept_log(self, mark: Mark) -> str:
        parts = [logs.after(mark.notes[channel], self._tail(channel, _LOG_BYTES)) for channel in _CHANNELS]
        return "\n".join(parts)

    @property
    def _group(self) -> str:
        return self.service.partition(":")[0]

    def _has_unapplied_edits(self) -> bool:
        return f"{self._group}: changed" in self.ask(self._supervisorctl("reread")).lines

    def _supervisorctl(self, *words: str) -> list[str]:
        main = [path for path in self.plan.hashes if re.search(r"(?m)^\[supervisorctl\]", logs.read_from(path, 0))]
        return [*self.program("supervisorctl", *(["-c", str(main[0])] if main else [])), *words]

    def _process(self) -> tuple[str, str, str]:
        """Its full name, its state and supervisord's remark."""
        listing = self.ask(self._supervisorctl("status"))
        rows = [(found[1], found[2], found[3]) for found in _STATUS_LINE.finditer(listing.stdout)]
        if not rows:
            raise listing.failure()
        for row in rows:
            if self.service == row[0] or self.service in row[0].split(":"):
                return row
        raise Refused(
            f"supervisord has no program `{self.service}`.", did_you_mean(self.service, [row[0] for row in rows])
        )

    def _tail(self, channel: str, size: int) -> str:
        tail = self.ask(self._supervisorctl("tail", f"-{size}", self.service, channel))
        return "" if tail.status else tail.stdout.removesuffix("\n")
