"""The files of `--report` for `smoke` and `doctor`, which hold this run's report however it ends."""

import os
from collections.abc import Sequence
from pathlib import Path

import click

from roofline_mcp import files
from roofline_mcp.cli.extras import REPORT_FORMATS
from roofline_mcp.errors import BadInput, RooflineError
from roofline_mcp.recording.judgement import Judgement
from roofline_mcp.recording.recording import Recording, Stack
from roofline_mcp.recording.render import render_report
from roofline_mcp.recording.report import Report, make_report
from roofline_mcp.text import encodable, printable, redact


class ReportFiles:
    """A file that is also the baseline is replaced only by a run that is fit to be the next one."""

    def __init__(self, paths: Sequence[Path], baseline: str | None) -> None:
        self._baseline = next((path for path in paths if baseline and _is_same(path, baseline)), None)
        self._beside_baseline = self._baseline and self._baseline.with_suffix(f".new{self._baseline.suffix}")
        self._paths = [path for path in paths if not (baseline and _is_same(path, baseline))]
        self._report: Report | None = None

    def begin(self) -> None:
        """Should we be killed, no file of an earlier run is left to pass for this one's. It raises as `write` does."""
        for path in filter(None, (*self._paths, self._beside_baseline)):
            # A pipe can be written only once.
            if path.is_file() or (path is not self._beside_baseline and not path.exists()):
                _write(_blank_report("The run was ended before it could write its report."), path)

    def keep(self, report: Report) -> None:
        self._report = report

    def keep_error(self, error: RooflineError) -> None:
        """Where the run got far enough for a report, that says more."""
        self._report = self._report or _blank_report(f"Nothing was tested. {error}")

    def write(self) -> None:
        """Write what was kept.

        Raises:
            BadInput: a file cannot be written.
        """
        if self._report is None:
            return
        for path in self._paths:
            _write(self._report, path)
        if self._baseline and self._beside_baseline:
            _renew(self._baseline, self._report, self._beside_baseline)


def _renew(baseline: Path, report: Report, beside: Path) -> None:
    """A regression that became the baseline would pass on the next try, and a check left out would go unwatched."""
    if report.baseline and report.exit_code() == 0 and not report.baseline.only_before:
        try:
            files.write_atomically(baseline.resolve(), render_report(report, "json").encode())
            beside.unlink(missing_ok=True)
        except OSError as error:
            raise _unwritable(baseline, error) from None
        return
    _write(report, beside)
    click.echo(printable(f"This run does not replace the baseline {baseline}. Its report is in {beside}."), err=True)


def _is_same(path: Path, baseline: str) -> bool:
    other = files.expand_home(baseline)
    if os.access(path, os.F_OK) and os.access(other, os.F_OK):
        return path.samefile(other)
    return os.path.realpath(path) == os.path.realpath(other)


def _blank_report(summary: str) -> Report:
    report = make_report(Recording(Stack()), Judgement("inconclusive"), [], "quick")
    return report.model_copy(update={"summary": encodable(redact(summary))})


def _write(report: Report, path: Path) -> None:
    try:
        path.write_text(render_report(report, REPORT_FORMATS[path.suffix.lower()]), "utf-8")
    except OSError as error:
        raise _unwritable(path, error) from None


def _unwritable(path: Path, error: OSError) -> BadInput:
    return BadInput(f"{path} cannot be written ({error.strerror}).", "Make room there, or name another file.")
