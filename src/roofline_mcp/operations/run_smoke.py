"""Test tool calling on a running server, whole and streamed, and name the cause of any fault."""

import json
import re
from typing import Any

import anyio
import anyio.to_thread
from pydantic import Field, field_validator

from roofline_mcp.backend.caller import Caller
from roofline_mcp.backend.target import resolve_target
from roofline_mcp.errors import BadInput
from roofline_mcp.operations.base import ToolArguments
from roofline_mcp.operations.smoke_test import Smoked, SmokeResult, SmokeTest
from roofline_mcp.recording.changes import Change
from roofline_mcp.recording.report import brief_checks
from roofline_mcp.recording.turn import Depth
from roofline_mcp.sources.baseline import open_baseline
from roofline_mcp.sources.smoke.runner import SmokeOptions
from roofline_mcp.vocabulary import LARGEST_RESULT, Client


class Arguments(ToolArguments):
    url: str | None = Field(None, description="The server's address")
    backend: str | None = Field(None, description="A configured backend, in place of url")
    model: str | None = Field(None, description="One of several served models", max_length=512)
    depth: Depth = "quick"
    client: Client | None = Field(None, description="Judge for this client's requests")
    direct_url: str | None = Field(None, description="The engine's address, if url is a proxy")
    repeat: int = Field(1, ge=1, le=50, description="Rounds, for a failure rate")
    baseline: str | None = Field(None, description="An earlier report's id or file")
    only: str | None = Field(None, description="Check names, comma-separated")
    no_thinking: bool = Field(False, description="Turn thinking off")

    @field_validator("only", mode="before")
    @classmethod
    def _joined(cls, value: Any) -> Any:
        """Models give a list, whatever the schema says."""
        return ",".join(map(str, value)) if isinstance(value, list) else value


class Result(SmokeResult):
    changes: list[Change] = []  # noqa: RUF012 (pydantic copies it)
    # How many more of them only the report has room for.
    changes_left_out: int | None = None


async def run(arguments: Arguments, caller: Caller) -> Result:
    """Test a server. One that is down gives a verdict too.

    Raises:
        BadInput: `direct_url`, `baseline` or `only` cannot be used, or the server has no model.
        Refused: an address or the baseline's file is not allowed.
    """
    baseline = await anyio.to_thread.run_sync(open_baseline, caller, arguments.baseline) if arguments.baseline else None
    if baseline:
        like_then = {name: getattr(baseline, name) for name in {"depth", "client"} - arguments.model_fields_set}
        arguments = arguments.model_copy(update=like_then)
    target = await anyio.to_thread.run_sync(resolve_target, caller, arguments.url, arguments.backend)
    engine = (
        await anyio.to_thread.run_sync(resolve_target, caller, arguments.direct_url) if arguments.direct_url else None
    )
    if engine and engine.endpoint.url == target.endpoint.url:
        raise BadInput(
            "`direct_url` is the same address as `url`.", "Give the proxy as `url`, and the engine behind it."
        )
    # A list may also come as its JSON text.
    only = re.findall(r"""[^\s,"'\[\]]+""", arguments.only or "")
    options = SmokeOptions(
        arguments.depth, arguments.client, arguments.repeat, only=only, no_thinking=arguments.no_thinking
    )
    smoked = await SmokeTest(caller, options, baseline).run(target, arguments.model, engine)
    return _with_changes_that_fit(smoked)


def _with_changes_that_fit(smoked: Smoked) -> Result:
    """The details of checks give way first. Then changes of checks do, which the summary and `checks` also show."""
    changes = smoked.report.changes
    result = Result(**dict(smoked.result), changes=list(changes))

    def is_too_large() -> bool:
        return len(json.dumps(result.model_dump(), ensure_ascii=False).encode()) > LARGEST_RESULT

    if changes and is_too_large():
        result.checks = brief_checks(smoked.report.checks, room=0)
    while result.changes and is_too_large():
        of_checks = [change for change in result.changes if change.kind == "check"]
        result.changes.remove((of_checks[1:] or result.changes)[-1])
        result.changes_left_out = len(changes) - len(result.changes)
    return result
