"""What `quick` catches: `python -m benchmarks.smoke [URL]`.

The faults are those of the tests' gateway, planted in a scripted model's replies in every way that it can plant them.
With the URL of a real, healthy server, its output tokens are counted too. `benchmarks.distance` times it.
"""

import sys
import tempfile
from pathlib import Path

import anyio

from benchmarks.measure import Targets
from roofline_mcp.backend.caller import Caller
from roofline_mcp.config import Config
from roofline_mcp.operations.dispatch import call_tool
from roofline_mcp.policy import Policy
from roofline_mcp.recording.report import load_report
from roofline_mcp.state import Store
from tests.support.harness import first_cause, gateway, smoke_result, statuses
from tests.support.twists import DIALECTS, FAULTS

VIEWS = ("all", "usage", "nothing")
# A fault in one mode alone is that mode's own code, whatever it would be in both.
CAUSE_OF_ONE_MODE = {True: "stream_parser_bug", False: "engine_parser_bug", None: None}


async def count_faults(caller, targets):
    planted = named = same = 0
    for name, fault in FAULTS.items():
        for shows in VIEWS:
            for streamed in (None,) if fault.is_of_streams else (None, True, False):
                if fault.needs_usage and shows == "nothing" and streamed is None:
                    continue
                result = await smoke_result(caller, gateway(fault.twist, shows=shows, streamed=streamed))
                is_named = result.verdict == "fail" and first_cause(result) in (
                    *fault.causes,
                    CAUSE_OF_ONE_MODE[streamed],
                )
                again = await call_tool("explain_failure", {"report_id": result.report_id}, caller)
                same += again.fields["findings"] == result.model_dump()["findings"]
                planted, named = planted + 1, named + is_named
                if not is_named:
                    print(f"  {name} (shows {shows}, streamed {streamed}): {result.verdict}, {first_cause(result)}")
    targets.at_least(f"right first cause, of {planted} plantings of {len(FAULTS)} faults", named, planted)
    targets.at_least("stored reports that give the live findings when judged again", same, planted)
    healthy = [
        await smoke_result(caller, gateway(twist, shows=shows)) for twist in DIALECTS.values() for shows in VIEWS
    ]
    clean = sum(result.verdict == "pass" and not statuses(result) for result in healthy)
    targets.at_least(f"clean passes, of {len(healthy)} runs in {len(DIALECTS)} dialects", clean, len(healthy))


def count_tokens(caller, url, targets):
    result = anyio.run(call_tool, "run_smoke", {"url": url}, caller).fields
    print(result["summary"])
    targets.at_least("passes on the real model", result["verdict"] == "pass", 1)
    if result["report_id"]:
        report = load_report(caller.store, result["report_id"])
        targets.at_most("output tokens", sum(record.output_tokens or 0 for record in report.exchanges), 1999)


def main(urls):
    targets = Targets()
    with tempfile.TemporaryDirectory() as home:
        caller = Caller(Config(), Policy().allowing(urls), Store(Path(home, "state")))
        anyio.run(count_faults, caller, targets)
        for url in urls:
            count_tokens(caller, url, targets)
    return targets.exit_code()


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
