"""Opening the earlier report that a smoke test is compared with."""

import re
from typing import Any, get_args

from pydantic import ValidationError

from roofline_mcp import files
from roofline_mcp.backend.caller import Caller
from roofline_mcp.errors import BadInput
from roofline_mcp.json_values import as_dict, parse_json
from roofline_mcp.recording.report import FORMAT_VERSION, Report, load_report
from roofline_mcp.recording.turn import Depth
from roofline_mcp.text import excerpt
from roofline_mcp.vocabulary import Client

_REPORT_ID = re.compile(r"(?:roofline://reports/)?(report-[0-9a-f]{12})")
_LARGEST_FILE = 64_000_000
_LONGEST_NAME = 60
_HOW_TO_MAKE_ONE = "Give a smoke test's `report_id`, or the file of `roofline-mcp smoke --report FILE.json`."


def open_baseline(caller: Caller, named: str) -> Report:
    """The report with this id, or in this file. It blocks.

    Raises:
        BadInput: it is not the JSON report of a smoke test that judged something.
        Refused: the file lies outside the allowed paths.
        StoreError: the stored report is damaged, or a later release wrote it.
    """
    shown = f"The baseline {excerpt(named)}"
    if found := _REPORT_ID.fullmatch(named.strip()):
        report = load_report(caller.store, found[1])
    else:
        report = _read_report(files.read_text(caller.policy.launch_path(named), _LARGEST_FILE), shown)
    if report.depth == "session":
        raise BadInput(f"{shown} is the report of a session, not of a smoke test.", _HOW_TO_MAKE_ONE)
    if report.depth not in get_args(Depth) or report.client not in (None, *get_args(Client)):
        raise BadInput(f"{shown} is for a depth or a client that this release does not have.", "Upgrade roofline-mcp.")
    if all(check.status == "skip" for check in report.checks):
        raise BadInput(
            f"{shown} is of a run that judged no check (its verdict is `{report.verdict}`).",
            "Make a new one while the server works.",
        )
    # Anybody may have written the file, and these go into the result.
    report.id, report.created = excerpt(report.id, _LONGEST_NAME), excerpt(report.created, _LONGEST_NAME)
    for check in report.checks:
        check.name = excerpt(check.name, _LONGEST_NAME)
    return report


def _read_report(text: str, shown: str) -> Report:
    """No error quotes the file, which may be any that the caller can name."""
    document: Any = parse_json(text)
    if document is None:
        kinds = {"": "is empty", "#": "is Markdown, not JSON", "<": "is XML, not JSON", "{": "is cut off or damaged"}
        raise BadInput(f"{shown} {kinds.get(text.lstrip()[:1], 'is not JSON')}.", _HOW_TO_MAKE_ONE)
    fields = as_dict(document)
    if "next_step" in fields:
        raise BadInput(f"{shown} is a result as `--json` prints it, not a report.", _HOW_TO_MAKE_ONE)
    version = fields.get("format_version")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise BadInput(f"{shown} was written by a later release.", "Upgrade roofline-mcp to open it.")
    try:
        # The exchanges are most of a report, and no part of a comparison.
        return Report.model_validate(fields | {"exchanges": [], "probes": []})
    except ValidationError as invalid:
        damaged = f"is a damaged report: its `{invalid.errors()[0]['loc'][0]}` cannot be read"
        problem = damaged if {"checks", "verdict"} <= fields.keys() else "is JSON, but not a report"
        raise BadInput(f"{shown} {problem}.", _HOW_TO_MAKE_ONE) from None
