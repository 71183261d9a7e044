from pathlib import Path

import pytest

from roofline_mcp.errors import StoreError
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
