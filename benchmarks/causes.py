"""How often `explain_failure` names the right cause for reports that it was not tuned on. Never tune on these."""

import json
import sys
from collections import Counter
from pathlib import Path

import anyio

from benchmarks.measure import Targets
from roofline_mcp.backend.caller import Caller
from roofline_mcp.config import Config
from roofline_mcp.operations.dispatch import call_tool
from roofline_mcp.policy import Policy
from roofline_mcp.state import Store

REPORTS = Path(__file__).parent / "data" / "held_out_reports.jsonl"


async def main() -> int:
    caller, counts = Caller(Config(), Policy(), Store.default()), Counter[str]()
    reports = [json.loads(line) for line in REPORTS.read_text("utf-8").splitlines()]
    for report in reports:
        outcome = await call_tool("explain_failure", {"evidence": report["evidence"], **report["context"]}, caller)
        findings = outcome.fields["findings"]
        right = [finding["cause"] in report["causes"] for finding in findings]
        counts.update(first=right[0], listed=any(right), misled=not right[0] and findings[0]["confidence"] == "high")
    print(f"Of {len(reports)} reports: {counts['first']} right first, {counts['listed']} within three")
    targets = Targets()
    targets.at_least("% right first", 100 * counts["first"] / len(reports), 80)
    targets.at_least("% right within three", 100 * counts["listed"] / len(reports), 93)
    targets.at_most("wrong with high confidence", counts["misled"], 1)
    return targets.exit_code()


if __name__ == "__main__":
    sys.exit(anyio.run(main))
