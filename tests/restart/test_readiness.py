import anyio
import pytest

from roofline_mcp.demo.backend import Rejected
from roofline_mcp.policy import Endpoint
from roofline_mcp.restart.readiness import probe
from roofline_mcp.wire.client import Http
from tests.support.stand_in import stand_in


def still_loading(request):
    raise Rejected(503, "Loading model")


@pytest.mark.parametrize(("owner", "answer"), [("sglang", "not_ready"), ("llamacpp", "not_ready"), ("openai", "ready")])
def test_a_listed_model_may_still_be_loading_but_a_gateway_is_not_asked(owner, answer):
    with stand_in() as server:
        server.routes["/v1/models"] = lambda _: {"data": [{"id": "m", "owned_by": owner}]}
        server.routes["/health"] = still_loading
        assert anyio.run(probe, Http(Endpoint(server.url))) == answer
