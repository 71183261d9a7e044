import itertools
import json
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pytest

from roofline_mcp.backend.caller import SmokeSettings
from roofline_mcp.demo import scripted_model
from roofline_mcp.demo.scripted_model import MODEL_FOLDER
from roofline_mcp.errors import BadInput, Refused
from roofline_mcp.operations.dispatch import call_tool
from roofline_mcp.recording.render import render_report
from roofline_mcp.recording.report import load_report
from roofline_mcp.state import Store
from tests.support.gateway import Twist
from tests.support.harness import engine, gateway, smoke_result, smoked
from tests.support.stand_in import stand_in
from tests.support.twists import FAULTS, on_message

pytestmark = pytest.mark.anyio
FIRST_RELEASE = Path(__file__).parents[1] / "released" / "data" / "a02d83a"
BROKEN = FAULTS["arguments cut"].twist


def one_call_at_a_time(request):
    first, end, _ = scripted_model.write(request).partition("</tool_call>")
    return first + end


def with_a_warning():
    return gateway(upstream=engine(one_call_at_a_time))


def released_as(version, twist=None):
    def upstream(path, request):
        return (200, {"version": version}) if path == "/version" else engine()(path, request)

    return gateway(twist, upstream=upstream)


def brief(result):
    return [(change.name, change.before, change.after) for change in result.changes]


def junit(caller, result):
    """The cases that fail, and those that are errors."""
    suite = ElementTree.fromstring(render_report(load_report(caller.store, result.report_id), "junit"))
    return [[case.get("name") for case in suite.findall(f".//testcase[{kind}]")] for kind in ("failure", "error")]


@pytest.fixture
async def healthy(caller, tmp_path):
    """The report file of a healthy server."""
    path = tmp_path / "healthy.json"
    path.write_text(render_report((await smoked(caller, gateway())).report, "json"))
    return path


def edit_check(path, name, **fields):
    report = json.loads(path.read_text())
    next(check for check in report["checks"] if check["name"] == name).update(fields)
    path.write_text(json.dumps(report))


async def test_nothing_differs_on_the_same_server(caller):
    before = await smoke_result(caller, gateway())
    for named in (before.report_id, f"roofline://reports/{before.report_id}"):
        result = await smoke_result(caller, gateway(), baseline=named)
        assert (result.changes, result.exit_code()) == ([], 0)
        assert result.summary.startswith("Nothing broke since the baseline. Tool calling")


async def test_a_regression_is_named_beside_the_release_in_every_form(caller):
    before = await smoke_result(caller, released_as("0.34.0"))
    run = await smoked(caller, released_as("0.35.0", BROKEN), baseline=before.report_id)
    result = run.result
    assert {("long_string", "pass", "fail"), ("release", "0.34.0", "0.35.0")} <= set(brief(result))
    assert (result.exit_code(), run.report.changes) == (1, result.changes)
    assert result.summary.startswith("Regression since the baseline in ")
    assert "release 0.34.0 → 0.35.0" in result.summary
    assert "| long_string | pass | fail | regression |" in render_report(run.report, "markdown")
    assert "release 0.34.0 → 0.35.0" in render_report(run.report, "junit")
    assert junit(caller, result) == [[check.name for check in result.checks if check.status == "fail"], []]


async def test_a_fault_that_was_there_before_fails_no_build(caller):
    before = await smoke_result(caller, gateway(BROKEN))
    result = await smoke_result(caller, gateway(BROKEN), baseline=before.report_id)
    assert (result.verdict, result.changes, result.exit_code(), junit(caller, result)) == ("fail", [], 0, [[], []])
    assert "Failing as before: " in result.summary
    mended = await smoke_result(caller, gateway(), baseline=before.report_id)
    assert ({change.direction for change in mended.changes}, mended.exit_code()) == ({"better"}, 0)


@pytest.mark.parametrize(("strict", "exit_code", "failures"), [(False, 0, []), (True, 1, ["parallel_calls"])])
async def test_a_new_warning_is_listed_and_fails_only_a_strict_run(caller, healthy, strict, exit_code, failures):
    caller = replace(caller, smoke=SmokeSettings(strict=strict))
    result = await smoke_result(caller, with_a_warning(), baseline=str(healthy))
    assert brief(result) == [("parallel_calls", "pass", "warn")]
    assert (result.exit_code(), junit(caller, result)) == (exit_code, [failures, []])
    assert (await smoke_result(caller, with_a_warning(), baseline=result.report_id)).exit_code() == 0
    alone = await smoke_result(caller, with_a_warning())
    assert (alone.verdict, alone.exit_code(), junit(caller, alone)) == ("pass", exit_code, [failures, []])
    assert "Nothing needs changing" not in alone.next_step


async def test_a_check_that_the_baseline_skipped_is_no_regression(caller, healthy):
    edit_check(healthy, "long_string", status="skip")
    result = await smoke_result(caller, gateway(BROKEN), baseline=str(healthy), only="one_call,long_string")
    assert (result.verdict, result.exit_code()) == ("fail", 0)
    assert "Not judged in the baseline, so no regression: long_string." in result.summary


async def test_a_run_that_shares_no_check_with_the_baseline_cannot_tell(caller, healthy):
    result = await smoke_result(caller, gateway(), baseline=str(healthy), only="many_tools")
    assert (result.verdict, result.exit_code(), junit(caller, result)) == ("pass", 2, [[], ["verdict"]])


async def test_a_server_that_is_locked_cannot_tell(caller, healthy):
    result = await smoke_result(caller, gateway(Twist(refusal=lambda request: (401, "No."))), baseline=str(healthy))
    assert (result.changes, result.exit_code()) == ([], 2)
    assert result.summary.startswith("This run cannot tell")


async def test_depth_and_client_are_the_baselines_unless_they_are_given(caller):
    before = await smoke_result(caller, gateway(), depth="full", client="opencode")
    same = await smoke_result(caller, gateway(), baseline=before.report_id)
    assert [check.name for check in same.checks] == [check.name for check in before.checks]
    quick = await smoke_result(caller, gateway(), baseline=before.report_id, depth="quick")
    assert len(quick.checks) < len(before.checks)
    assert (quick.changes, "Not judged this time: " in quick.summary) == ([], True)


async def test_a_stored_report_of_the_first_release_is_a_baseline(caller):
    old = load_report(Store(FIRST_RELEASE / "state"), "report-d196e593511b")
    caller.store.folder("reports")
    caller.store.path("report", old.id).write_bytes(Store(FIRST_RELEASE / "state").path("report", old.id).read_bytes())
    result = await smoke_result(caller, gateway(), baseline=old.id)
    assert ("one_call", "fail", "pass") in brief(result)
    assert result.exit_code() == 0


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
async def test_a_report_file_of_the_first_release_is_a_baseline_however_it_is_saved(caller, tmp_path, encoding):
    text = (FIRST_RELEASE / "smoke-report.json").read_text("utf-8").replace("/srv/engine", str(MODEL_FOLDER.parent))
    (tmp_path / "old.json").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    with stand_in() as server:
        reply = await call_tool("run_smoke", {"url": server.url, "baseline": str(tmp_path / "old.json")}, caller)
    assert (reply.exit_code, reply.fields["changes"]) == (0, [])
    assert "so no regression: exact_edit, escaped_strings." in reply.fields["summary"]


@pytest.mark.parametrize(
    ("rewrite", "words"),
    [
        (lambda report: "", "is empty"),
        (lambda report: "# Smoke test: pass", "is Markdown"),
        (lambda report: "<?xml version='1.0'?>", "is XML"),
        (lambda report: json.dumps(report)[:900], "is cut off"),
        (lambda report: "[1, 2]", "not a report"),
        (lambda report: '{"name": "app"}', "not a report"),
        (lambda report: '{"summary": "", "next_step": "", "checks": []}', "as `--json` prints it"),
        (lambda report: json.dumps(report | {"checks": 3}), "damaged report"),
        (lambda report: json.dumps(report | {"checks": []}), "judged no check"),
        (lambda report: json.dumps(report | {"depth": "session"}), "of a session"),
        (lambda report: json.dumps(report | {"client": "new"}), "does not have"),
        (lambda report: json.dumps(report | {"format_version": 2}), "later release"),
    ],
)
async def test_what_is_no_baseline_is_refused_before_anything_is_sent(caller, tmp_path, rewrite, words):
    (tmp_path / "file").write_text(rewrite(json.loads((FIRST_RELEASE / "smoke-report.json").read_bytes())))
    server = gateway()
    with pytest.raises(BadInput, match=words):
        await smoke_result(caller, server, baseline=str(tmp_path / "file"))
    assert server.asked == []


async def test_a_file_must_lie_in_the_allowed_paths(caller, tmp_path):
    (tmp_path / "link.json").symlink_to(FIRST_RELEASE / "smoke-report.json")
    for path in (FIRST_RELEASE / "smoke-report.json", tmp_path / "link.json"):
        with pytest.raises(Refused, match="outside the allowed paths"):
            await smoke_result(caller, gateway(), baseline=str(path))


async def test_the_largest_comparison_stays_under_8_kb(caller):
    turns, apis = itertools.count(), ("chat", "messages", "responses")
    noisy = on_message(lambda message: {"content": f"<think>{next(turns)}{'很长' * 400}</think>", "tool_calls": []})
    before = await smoke_result(caller, gateway(apis=apis), depth="full", client="codex")
    run = await smoked(caller, replace(released_as("9.9", noisy), apis=apis), baseline=before.report_id)
    assert len(json.dumps(run.result.model_dump(), ensure_ascii=False).encode()) < 8000
    assert len(run.result.changes) + run.result.changes_left_out == len(run.report.changes)
    assert {"one_call", "release"} <= {change.name for change in run.result.changes}
