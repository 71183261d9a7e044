"""Who is calling: the operator's limits, the door's ways of talking, and the way to reach a server."""

import math
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from roofline_mcp.backend.stop import Stop
from roofline_mcp.config import Config
from roofline_mcp.doors import Door
from roofline_mcp.policy import Endpoint, Policy
from roofline_mcp.state import Store
from roofline_mcp.vocabulary import Progress, no_progress
from roofline_mcp.wire.client import Http

# The server must start without the time that it takes to import a report.
if TYPE_CHECKING:
    from roofline_mcp.recording.report import Report

# Put a question to a person: True for yes, False for no, None when nobody can be asked. On MCP 2026-07-28 the
# operation is run again from its start with the answer, so it must change nothing first and ask in the same words.
Confirm = Callable[[str], Awaitable[bool | None]]


class QuestionPending(Exception):
    """Raised by a `Confirm` that gets its answer only when the call is made again. Operations let it pass."""


async def nobody_to_ask(question: str) -> None:
    """A `Confirm` for callers with no person behind them."""


@dataclass(frozen=True)
class SmokeSettings:
    """The options of `smoke` and `doctor` that no tool has as an argument."""

    # Requests at once, in place of what the server says of its slots.
    concurrency: int | None = None
    # For the whole run, which begins once the wait for a server that is down or loading is over.
    timeout_s: float = math.inf
    wait_ready_s: float = 0
    # A warning, too, exits with 1.
    strict: bool = False


@dataclass(frozen=True)
class Caller:
    """Everything that comes from the operator or the door, and never from a tool's arguments."""

    config: Config
    policy: Policy
    store: Store
    progress: Progress = no_progress
    confirm: Confirm = nobody_to_ask
    door: Door = field(default_factory=Door)
    # Every request of a tool goes through this, so a test needs to swap nothing else.
    connect: Callable[[Endpoint], Http] = Http
    # INFER_URL and INFER_PROFILE.
    default_url: str | None = None
    default_profile: str | None = None
    # --engine-python.
    engine_python: Path | None = None
    # --fetch-templates.
    may_fetch_templates: bool = False
    # A restart's job leaves out a client's first request at its full size, which tests the window and not the change.
    sends_full_size: bool = True
    # A session's file that a person gave as evidence. No tool argument can make `explain` open a file.
    typed_session: Path | None = None
    smoke: SmokeSettings = field(default_factory=SmokeSettings)
    # Ctrl-C or SIGTERM.
    stop: Stop = field(default_factory=Stop)
    # --report. It gets a smoke test's report whether or not that is stored.
    on_report: "Callable[[Report], None] | None" = None
