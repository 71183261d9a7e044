"""A report as JSON, Markdown or JUnit XML. Whatever came from a model or a server stays text in each."""

import json
import re
from collections.abc import Iterator
from typing import Literal
from xml.etree import ElementTree

from roofline_mcp.recording.judgement import Check, Finding
from roofline_mcp.recording.report import FORMAT_VERSION, Report
from roofline_mcp.recording.stored_turn import StoredTurn
from roofline_mcp.text import printable, shorten

_SHOWN_OF_A_BODY = 4000
# Whatever can be markup or start a link within a line. An underscore inside a word cannot.
_MARKUP = re.compile(r"[\\`*\[\]<>|~&#!$@]|(?<![^\W_])_|_(?![^\W_])|(?<=www)\.|:(?=//)")


def render_report(report: Report, form: Literal["json", "markdown", "junit"]) -> str:
    if form == "json":
        return json.dumps({"format_version": FORMAT_VERSION, **report.model_dump(mode="json")}, indent=1) + "\n"
    return _as_markdown(report) if form == "markdown" else _as_junit(report)


def _as_markdown(report: Report) -> str:
    facts = report.facts
    about = {
        "Server": report.url,
        "Engine behind it": report.direct_url,
        "Engine": " ".join(filter(None, (facts.engine, facts.version))),
        "Model": facts.model,
        "Depth": report.depth,
        "Client": report.client,
        "Report": f"{report.id}, {report.created}",
    }
    lines = [f"# Smoke test: {report.verdict}", "", _inline(report.summary), ""]
    lines += [f"- {name}: {_inline(value)}" for name, value in about.items() if value]
    lines += ["", "## Checks", "", "| Check | Status | Detail |", "|---|---|---|"]
    lines += [f"| {_inline(check.name)} | {check.status} | {_inline(check.detail)} |" for check in report.checks]
    if report.findings:
        lines += ["", "## Findings", *(line for finding in report.findings for line in _finding(finding))]
    if failures := [turn for check in report.checks for turn in _failures(report, check)]:
        lines += ["", "## Failing exchanges", *(line for turn in failures for line in _exchange(turn))]
    return "\n".join(lines) + "\n"


def _as_junit(report: Report) -> str:
    """A warning passes, with its detail as output. A run that could not tell has one more case, which is an error."""
    suite = ElementTree.Element("testsuite", name="roofline-mcp smoke", timestamp=report.created)
    properties = ElementTree.SubElement(suite, "properties")
    about = {"url": report.url, "model": report.facts.model or "", "verdict": report.verdict, "report_id": report.id}
    for name, value in about.items():
        ElementTree.SubElement(properties, "property", name=name, value=printable(value))
    suite.extend(_test_case(report, check) for check in report.checks)
    if report.verdict not in ("pass", "fail"):
        case = ElementTree.SubElement(suite, "testcase", classname="smoke", name="verdict")
        ElementTree.SubElement(case, "error", type=report.verdict, message=printable(report.summary))
    for count, path in {
        "tests": "testcase",
        "failures": "*/failure",
        "errors": "*/error",
        "skipped": "*/skipped",
    }.items():
        suite.set(count, str(len(suite.findall(path))))
    root = ElementTree.Element("testsuites")
    root.append(suite)
    ElementTree.indent(root)
    return '<?xml version="1.0" encoding="UTF-8"?>\n' + ElementTree.tostring(root, encoding="unicode") + "\n"


def _test_case(report: Report, check: Check) -> ElementTree.Element:
    seconds = max((turn.elapsed_s for turn in report.exchanges if turn.check == check.name), default=0)
    case = ElementTree.Element("testcase", classname="smoke", name=printable(check.name), time=str(seconds))
    detail = printable(check.detail)
    if check.status == "fail":
        cause, fix = next(((finding.cause, finding.fix) for finding in report.findings), ("unknown", None))
        failure = ElementTree.SubElement(case, "failure", type=printable(cause), message=detail)
        commands = (turn.curl for turn in _failures(report, check))
        failure.text = printable("\n\n".join(filter(None, (fix, *commands))))
    elif check.status == "skip":
        ElementTree.SubElement(case, "skipped", message=detail)
    elif check.status == "warn":
        ElementTree.SubElement(case, "system-out").text = f"Warning: {detail}"
    return case


def _failures(report: Report, check: Check) -> list[StoredTurn]:
    """The first failing exchange of each route and mode."""
    failed = [turn for turn in report.exchanges if turn.check == check.name and turn.failed]
    return list({(turn.url, turn.streamed): turn for turn in reversed(failed)}.values())[::-1]


def _finding(finding: Finding) -> Iterator[str]:
    title = f"{finding.cause} ({finding.layer} layer, {finding.confidence} confidence)"
    yield from ("", f"### {_inline(title)}", "")
    yield from (f"- Seen: {_inline(sentence)}" for sentence in finding.evidence)
    yield from (f"- Fix: {_inline(finding.fix)}", f"- Check: {_inline(finding.next_check)}")


def _exchange(turn: StoredTurn) -> Iterator[str]:
    yield from ("", f"### {_inline(turn.check)}, {'streamed' if turn.streamed else 'whole'}", "")
    yield from (f"- Seen: {_inline(issue)}" for issue in turn.issues)
    yield from (
        "",
        _fenced(turn.curl or "", "sh"),
        "",
        f"The reply (HTTP {turn.status}, {_inline(turn.ending)}):",
    )
    yield from ("", _fenced(shorten(turn.body, _SHOWN_OF_A_BODY), "text"))
    if turn.raw_output:
        yield from ("", "What the model wrote:", "", _fenced(shorten(turn.raw_output, _SHOWN_OF_A_BODY), "text"))


def _inline(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", " ".join(printable(text).split()))


def _fenced(text: str, language: str) -> str:
    fence = "`" * max(3, 1 + max(map(len, re.findall(r"`+", text)), default=0))
    return f"{fence}{language}\n{printable(text).rstrip()}\n{fence}"
