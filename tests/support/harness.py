"""The stand-in engine behind the gateway, and a smoke run against the two."""

import functools
import json
from dataclasses import replace
from types import SimpleNamespace
from unittest import mock

from roofline_mcp.backend import connection
from roofline_mcp.checks.judge import judge
from roofline_mcp.demo import scripted_model
from roofline_mcp.demo.backend import Rejected, StandIn, checked_command
from roofline_mcp.operations import run_smoke
from roofline_mcp.operations.dispatch import call_tool
from roofline_mcp.recording.report import load_report
from roofline_mcp.wire.client import Http
from tests.support.gateway import Gateway, Twist
from tests.support.transports import InMemory

_DETECTIONS, _detect_server = {}, connection.detect_server


@functools.cache
def engine(model=scripted_model.write, *flags):
    """The stand-in's routes as an upstream for the gateway. `model` gives the raw text for a chat request."""
    words = ["serve", "some-model", "--enable-auto-tool-choice", "--tool-call-parser", "hermes", *flags]
    with StandIn(replace(checked_command(words), port=0), model) as stand_in:
        routes = stand_in.routes

    def upstream(path, request):
        try:
            return (200, routes[path](request)) if path in routes else (404, {"detail": "Not Found"})
        except Rejected as rejected:
            return rejected.status, rejected.body

    return upstream


def gateway(twist=None, *, upstream=None, **settings):
    return Gateway(upstream or engine(), twist or Twist(), **settings)


async def _detect_once(server):
    """Detection takes more requests than the probes do, and every gateway's engine has the same template."""
    key = type(server), server.facts
    if key not in _DETECTIONS:
        _DETECTIONS[key] = await _detect_server(server)
    return _DETECTIONS[key]


async def smoke_result(caller, front, *, behind=None, transport=None, **options):
    """Run against a gateway in memory. `behind` is the one that `direct_url` names."""
    caller = replace(caller, connect=functools.partial(Http, transport=transport or InMemory(front, behind)))
    options |= {"direct_url": "http://127.0.0.1:2"} if behind else {}
    with mock.patch.object(connection, "detect_server", _detect_once):
        return await run_smoke.run(run_smoke.Arguments(url="http://127.0.0.1:1", **options), caller)


async def smoked(caller, front, **options):
    """The result, and the report as it is read back."""
    result = await smoke_result(caller, front, **options)
    return SimpleNamespace(result=result, report=load_report(caller.store, result.report_id))


async def assert_judged_the_same_again(caller, result):
    """The stored turns alone give the checks and findings again: what was made of them is taken out first."""
    path = caller.store.path("report", result.report_id)
    checks = load_report(caller.store, result.report_id).checks
    path.write_text(
        json.dumps(json.loads(path.read_text()) | {"findings": [], "observations": [], "circumstances": {}})
    )
    assert judge(load_report(caller.store, result.report_id).recording()).checks == checks
    again = await call_tool("explain_failure", {"report_id": result.report_id}, caller)
    assert again.fields["findings"] == result.model_dump()["findings"]


def statuses(result):
    """The checks that did not pass."""
    return {check.name: check.status for check in result.checks if check.status != "pass"}


def detail(result, name):
    return next(check.detail for check in result.checks if check.name == name)


def first_cause(result):
    return result.findings[0].cause if result.findings else None
