"""A report as JSON, Markdown or JUnit XML. Whatever came from a model or a server stays text in each."""

import json
import re
from typing import Literal
from xml.etree import ElementTree

from roofline_mcp.catalog.location import render_page
from roofline_mcp.json_values import Json
from roofline_mcp.recording.judgement import Check
from roofline_mcp.recording.report import FORMAT_VERSION, Report
from roofline_mcp.recording.stored_turn import StoredTurn
from roofline_mcp.text import printable, shorten
from roofline_mcp.wire.reply import Reply

Form = Literal["json", "markdown", "junit"]
_SHOWN_AT_EACH_END = 2000
# Whatever can be markup or start a link within a line. An underscore inside a word cannot.
_MARKUP = re.compile(r"[\\`*\[\]<>|~&#!$@]|(?<![^\W_])_|_(?![^\W_])|(?<=www)\.|:(?=//)")


def render_report(report: Report, form: Form) -> str:
    if form == "json":
        return json.dumps({"format_version": FORMAT_VERSION, **report.model_dump(mode="json")}, indent=1) + "\n"
    return _as_markdown(report) if form == "markdown" else _as_junit(report)


def _as_markdown(report: Report) -> str:
    if report.depth == "session":
        helpers = {"fenced": _fenced, "as_json": _as_json, "joined": _joined, "ends_of": _ends_of}
        return render_page("session_report", _inline, report=report, **helpers)
    failures = [turn for check in report.checks for turn in _failures(report, check)]
    return render_page("report", _inline, report=report, failures=failures, fenced=_fenced, shorten=shorten)


def _joined(reply: Reply) -> Json:
    calls = [{"name": call.name, "arguments": _ends_of(call.arguments), "id": call.id} for call in reply.calls]
    texts = {"reasoning": _ends_of(reply.reasoning), "content": _ends_of(reply.content), "error": reply.error}
    counts = {"prompt_tokens": reply.prompt_tokens, "output_tokens": reply.output_tokens}
    return {name: value for name, value in (texts | {"calls": calls, "finish": reply.finish} | counts).items() if value}


def _as_json(value: Json) -> str:
    return json.dumps(value, indent=1, ensure_ascii=False)


def _ends_of(text: str) -> str:
    """A stream most often goes wrong at its end."""
    if len(text) <= 2 * _SHOWN_AT_EACH_END:
        return text
    return f"{text[:_SHOWN_AT_EACH_END]}\n[…]\n{text[-_SHOWN_AT_EACH_END:]}"


def _as_junit(report: Report) -> str:
    """It agrees with the exit code: a failure for 1, and for 2 one more case, which is an error."""
    suite = ElementTree.Element("testsuite", name="roofline-mcp smoke", timestamp=report.created)
    properties = ElementTree.SubElement(suite, "properties")
    about = {"url": report.url, "model": report.facts.model or "", "verdict": report.verdict, "report_id": report.id}
    about |= {"baseline": report.baseline.id} if report.baseline else {}
    about |= {f"changed.{each.kind}.{each.name}": f"{each.before} → {each.after}" for each in report.changes}
    for name, value in about.items():
        ElementTree.SubElement(properties, "property", name=printable(name), value=printable(value))
    suite.extend(_test_case(report, check) for check in report.checks)
    if report.exit_code() == 2:
        case = ElementTree.SubElement(suite, "testcase", classname="smoke", name="verdict")
        ElementTree.SubElement(case, "error", type=report.verdict, message=printable(report.summary))
    if report.baseline:
        lines = [report.summary, *map(str, report.changes)]
        ElementTree.SubElement(suite, "system-out").text = printable("\n".join(lines))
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
    if change := next((each for each in report.changes if (each.kind, each.name) == ("check", check.name)), None):
        detail = f"It was `{change.before}` in the baseline. {detail}"
    is_no_regression = report.baseline and not (change and change.is_regression)
    if check.status == "warn" and check.name in report.failing_checks:
        ElementTree.SubElement(case, "failure", type="warning", message=detail)
    elif check.status == "fail" and not is_no_regression:
        cause, fix = next(((finding.cause, finding.fix) for finding in report.findings), ("unknown", None))
        failure = ElementTree.SubElement(case, "failure", type=printable(cause), message=detail)
        commands = (turn.curl for turn in _failures(report, check))
        failure.text = printable("\n\n".join(filter(None, (fix, *commands))))
    elif check.status == "fail":
        ElementTree.SubElement(case, "skipped", message=f"It fails, but that is no regression. {detail}")
    elif check.status == "skip":
        ElementTree.SubElement(case, "skipped", message=detail)
    elif check.status == "warn":
        ElementTree.SubElement(case, "system-out").text = f"Warning: {detail}"
    return case


def _failures(report: Report, check: Check) -> list[StoredTurn]:
    """The first failing exchange of each route and mode."""
    failed = [turn for turn in report.exchanges if turn.check == check.name and turn.failed]
    return list({(turn.url, turn.streamed): turn for turn in reversed(failed)}.values())[::-1]


class _Block(str):
    """Markdown that is safe to print as it is."""


def _inline(value: object) -> str:
    return value if isinstance(value, _Block) else _MARKUP.sub(r"\\\g<0>", " ".join(printable(str(value)).split()))


def _fenced(text: str, language: str) -> _Block:
    fence = "`" * max(3, 1 + max(map(len, re.findall(r"`+", text)), default=0))
    return _Block(f"{fence}{language}\n{printable(text).rstrip()}\n{fence}")
