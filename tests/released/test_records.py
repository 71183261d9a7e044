import json
from pathlib import Path

import pytest

from roofline_mcp.checks.session.judge import judge_session
from roofline_mcp.errors import StoreError
from roofline_mcp.recording.session_file import read_recording, recording_path
from roofline_mcp.restart.records import Approval, Journal, Plan
from roofline_mcp.state import Store

VERSION_1 = Store(Path(__file__).parent / "data/version-1")
PLAN_ID = "plan-0123456789ab"


def test_a_version_1_plan_opens_and_still_matches_its_approval():
    plan = Plan.load(VERSION_1, PLAN_ID)
    assert (plan.backend.manager_command, plan.service) == (("sudo", "systemctl"), "vllm.service")
    assert plan.changes[0].old.startswith(b"# Caf\xe9\r\n")
    assert Approval.load(VERSION_1, PLAN_ID).digest == plan.digest()


def test_a_version_1_journal_opens():
    journal = Journal.load(VERSION_1, PLAN_ID)
    assert (journal.step, journal.outcome, journal.baseline.checks) == ("wait", None, {"call": "fail"})
    assert journal.mark.engine.pid == 4242


def test_a_version_1_recording_opens_whole_and_is_judged():
    """It holds every kind of change to a request."""
    path = recording_path(VERSION_1, "recording-0c65a6450518")
    recording = read_recording(path.read_bytes().splitlines(), path.stem)
    sent = [{"request": turn.exchange.request, "body": turn.exchange.body.decode()} for turn in recording.turns]
    assert sent == json.loads(path.with_name("sent.json").read_bytes())
    assert (recording.stack.client, recording.stack.command.tool_parser) == ("opencode", "hermes")
    assert (recording.turns[0].timing.total_s, recording.prompt_changes[2].shared) == (0.5, 16)
    assert (recording.origin.skipped, len(recording.origin.gaps)) == (0, 1)
    assert [episode.number for episode in judge_session(recording).episodes] == [3]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format_version": 1', '"format_version": 2', "later release"),
        ('"changes"', '"chances"', "damaged"),
        (PLAN_ID, "plan-ffffffffffff", "damaged"),
    ],
)
def test_a_plan_that_is_not_ours_is_not_guessed_at(old, new, message):
    store = Store.default()
    (store.folder("plans") / f"{PLAN_ID}.json").write_text(
        VERSION_1.path("plan", PLAN_ID).read_text().replace(old, new)
    )
    with pytest.raises(StoreError, match=message):
        Plan.load(store, PLAN_ID)
