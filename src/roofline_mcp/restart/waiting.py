"""Waiting for a server that somebody else is starting."""

from dataclasses import replace

import anyio
import anyio.to_thread

from roofline_mcp.backend.caller import Caller
from roofline_mcp.backend.target import Target
from roofline_mcp.engines.processes import engine_at
from roofline_mcp.restart.readiness import pause, probe
from roofline_mcp.text import duration


async def once_ready(caller: Caller, target: Target, until: float) -> Target:
    """The target, once it is neither down nor loading, or at `until` on anyio's clock. A wrong key ends the wait."""
    began = anyio.current_time()
    with anyio.CancelScope(deadline=until):
        while await probe(caller.connect(target.endpoint)) == "not_ready":
            now = anyio.current_time()
            await caller.progress(0, None, f"Waiting for {target.endpoint.url}, {duration(until - now)} left")
            await anyio.sleep(max(pause(now - began), 0.25))
    # Its process may be new, or may not have been there before.
    return replace(target, process=await anyio.to_thread.run_sync(engine_at, target.endpoint.url))
