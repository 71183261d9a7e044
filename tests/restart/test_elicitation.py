"""The gate as the SDK's own client meets it, on both protocol eras."""

import pytest
from mcp import Client, types

from roofline_mcp.restart import control
from roofline_mcp.server.app import make_server
from tests.restart.rig import RIGHT, WRONG

pytestmark = [pytest.mark.anyio, pytest.mark.parametrize("mode", ["auto", "legacy"])]


async def say_yes(context, form):
    return types.ElicitResult(action="accept", content={"approve": True})


@pytest.fixture
def plan(rig, monkeypatch):
    monkeypatch.setattr(control, "keep_running", lambda *_: False)
    return rig.with_profile(WRONG, running=False).plan(RIGHT)


@pytest.mark.parametrize(("callback", "status"), [(None, "needs_approval"), (say_yes, "running")])
async def test_only_a_client_that_can_show_forms_is_asked(rig, plan, mode, callback, status):
    async with Client(make_server(rig.caller), mode=mode, elicitation_callback=callback) as client:
        result = await client.call_tool("restart_backend", {"plan_id": plan.plan_id, "wait_s": 0})
    assert (result.structured_content["status"], bool(rig.journal(plan))) == (status, callback is say_yes)
