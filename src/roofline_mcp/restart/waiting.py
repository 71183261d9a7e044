"""Waiting for a server that somebody else is starting."""

from dataclasses import replace

import anyio
import anyio.to_thread

from roofline_mcp.backend.caller import Caller
from roofline_mcp.backend.target import Target
from roofline_mcp.engines.identify import identify
from roofline_mcp.engines.processes import engine_at
from roofline_mcp.engines.status import NO_ENGINE_STATUSES
from roofline_mcp.errors import Loading, NotAnApi, Unauthorized, Unreachable
from roofline_mcp.restart.readiness import pause, probe, status_of_a_greeting
from roofline_mcp.text import duration

_SHORTEST_PAUSE_S = 0.25


class Wait:
    """One span of time, for a server and any engine behind it. A wrong key ends it."""

    def __init__(self, caller: Caller, seconds: float) -> None:
        self._caller, self._began = caller, anyio.current_time()
        self._until = self._began + seconds

    @property
    def is_over(self) -> bool:
        return anyio.current_time() >= self._until

    async def until_up(self, target: Target) -> Target:
        """The target, once it is neither down nor loading, or when the time is over."""
        with anyio.CancelScope(deadline=self._until):
            while await probe(self._caller.connect(target.endpoint)) == "not_ready":
                await self._pause(target)
        # Its process may be new, or may not have been there before.
        return replace(target, process=await anyio.to_thread.run_sync(engine_at, target.endpoint.url))

    async def until_serving(self, target: Target, model: str | None) -> None:
        """A gateway is up, and may list its models, while the engine behind it still loads.

        Raises:
            Unreachable: that lasts until the time is over, or it wants a key, or is not a model server.
        """
        obstacle = None
        with anyio.CancelScope(deadline=self._until):
            while obstacle := await self._obstacle(target, model):
                await self._pause(target)
        if obstacle:
            raise obstacle

    async def _obstacle(self, target: Target, model: str | None) -> Unreachable | None:
        url, advice = target.endpoint.url, "Wait until the engine's log says that it is up, then try again."
        try:
            async with self._caller.connect(target.endpoint) as http:
                facts = (await identify(http, model)).facts
                if (served := facts.model) is None:
                    if facts.why_no_model and facts.served_models:
                        raise facts.why_no_model
                    return Loading(f"{url} lists no model.", advice)
                status = await status_of_a_greeting(http, served)
        except (Unauthorized, NotAnApi):
            raise
        except Unreachable as error:
            return error
        return (
            Loading(f"{url} serves no chat request yet (HTTP {status}).", advice)
            if status in NO_ENGINE_STATUSES
            else None
        )

    async def _pause(self, target: Target) -> None:
        now = anyio.current_time()
        await self._caller.progress(0, None, f"Waiting for {target.endpoint.url}, {duration(self._until - now)} left")
        await anyio.sleep(max(pause(now - self._began), _SHORTEST_PAUSE_S))
