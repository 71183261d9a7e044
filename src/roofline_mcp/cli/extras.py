"""What only a person at the command line may do: further options, reading stdin and writing a report file."""

import contextlib
import math
import os
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO, Literal

import click

from roofline_mcp import files
from roofline_mcp.backend.caller import Caller, SmokeSettings
from roofline_mcp.errors import BadInput, StoreError
from roofline_mcp.operations.tools import Tool
from roofline_mcp.sources.session_signs import may_be_a_session
from roofline_mcp.state import Store
from roofline_mcp.text import excerpt, printable

_LARGEST_INPUT, _HEAD_BYTES = 64_000_000, 256_000
REPORT_FORMATS: dict[str, Literal["json", "markdown", "junit"]] = {".json": "json", ".md": "markdown", ".xml": "junit"}
SMOKE_SUBCOMMANDS = ("doctor", "smoke")
_PASS_LESS = "Pass its last part, as with `tail -n 5000`."


def options(tool: Tool) -> list[click.Option]:
    found = _smoke_options() if tool.subcommand in SMOKE_SUBCOMMANDS else []
    if tool.subcommand == "session":
        help_text = "Also write a redacted report of the bad turn, for a bug tracker: .md or .json."
        found.append(click.Option(["--report"], metavar="FILE", callback=_report_file, help=help_text))
    if tool.subcommand == "recommend":
        help_text = "Prove with this release's own parsers, installed without torch into a cache."
        found.append(click.Option(["--install-parsers"], is_flag=True, help=help_text))
    if tool.subcommand in ("template", "doctor", "session"):
        help_text = "Download the templates that the model's vendor or the engine publishes, into a cache."
        found.append(click.Option(["--fetch-templates"], is_flag=True, help=help_text))
    if tool.subcommand == "template":
        help_text = "Also write the repaired template to this new file."
        found.append(click.Option(["--output"], metavar="FILE", callback=_new_file, help=help_text))
    if tool.subcommand == "client":
        found.append(click.Option(["--guide"], is_flag=True, help="Print the client's guide; no backend is needed."))
    return found


def _smoke_options() -> list[click.Option]:
    report = "Also write the full report, however the run ends: .json, .md, or .xml for JUnit. Repeatable."
    return [
        click.Option(["--report"], metavar="FILE", multiple=True, callback=_report_files, help=report),
        click.Option(["--concurrency"], metavar="N", help="Requests at once, in place of the server's own slots."),
        click.Option(["--timeout"], metavar="SECONDS", help="For the whole run, from when the server is ready."),
        click.Option(["--wait-ready"], metavar="SECONDS", help="First wait for a server that is down or loading."),
        click.Option(["--strict"], is_flag=True, help="Exit with 1 on a warning too."),
    ]


def take_smoke_settings(given: dict[str, Any]) -> SmokeSettings:
    """Take them out of the typed values. They are checked here and not by click, so that `--report` tells of it.

    Raises:
        BadInput: one is not a number that makes sense.
    """
    concurrency = _number("--concurrency", given.pop("concurrency"), "a whole number from 1", int, least=1)
    timeout = _number("--timeout", given.pop("timeout"), "seconds above 0, such as 300", float, least=math.ulp(0))
    wait = _number("--wait-ready", given.pop("wait_ready"), "seconds, such as 600", float, least=0)
    return SmokeSettings(int(concurrency or 0) or None, timeout or math.inf, wait or 0, given.pop("strict"))


def _number(flag: str, typed: str | None, wanted: str, kind: type[int] | type[float], least: float) -> float | None:
    if typed is None:
        return None
    with contextlib.suppress(ValueError):
        if least <= (number := kind(typed)) < math.inf:
            return number
    raise BadInput(f"{flag} cannot be `{excerpt(typed, 60)}`.", f"Give {wanted}.")


def describe_main_argument(tool: Tool) -> str:
    if tool.main_argument == "evidence":
        return "EVIDENCE: a file, the text itself, or - for stdin, which is also read when piped."
    if tool.main_argument == "plan_id":
        return "PLAN_ID: by default an unfinished restart's, or else the newest plan. With --undo, the last change's."
    spec = tool.schema["inputSchema"]["properties"][tool.main_argument]
    described = spec.get("description") or ", ".join(spec.get("enum", ()))
    return f"{tool.main_argument.upper()}: {described}" if described else ""


def read_stdin() -> str:
    """All of stdin as text. More than any tool takes is `BadInput`."""
    return _read_pipe(sys.stdin.buffer, "The input")


def _read_pipe(pipe: BinaryIO, name: str) -> str:
    content = pipe.read(_LARGEST_INPUT + 1)
    if len(content) > _LARGEST_INPUT:
        raise BadInput(f"{name} is over {_LARGEST_INPUT:,} bytes.", _PASS_LESS)
    return _log_text(content, name)


def session_file(typed: str | None) -> Path | None:
    """The file that `typed` names, if it holds a session. That may be a database, or have its subagents beside it."""
    if not (typed and os.access(typed, os.R_OK) and Path(typed).is_file()):
        return None
    with Path(typed).open("rb") as file:
        head = file.read(_HEAD_BYTES)
    if not may_be_a_session(files.decode(head)):
        return None
    from roofline_mcp.sources.session import is_a_session

    return Path(typed) if is_a_session(head) else None


def check_report_file(report: Path | None, session: str | None) -> None:
    if report and session and report.exists() and os.access(session, os.F_OK) and report.samefile(session):
        raise BadInput(f"The report would be written over the session in {report}.", "Name another file.")


def read_evidence(typed: str | None, *, has_report: bool) -> str | None:
    """The text of stdin, of the file that `typed` names, or else `typed` itself."""
    if typed == "-" or (typed is None and not has_report and not sys.stdin.isatty()):
        return read_stdin()
    if typed is None:
        return None
    if os.access(typed, os.F_OK) and Path(typed).is_fifo():
        # The shell's <(command).
        with Path(typed).open("rb") as pipe:
            return _read_pipe(pipe, typed)
    is_one_word = len(typed.split()) == 1 and "<" not in typed and "{" not in typed
    looks_like_path = is_one_word and (
        typed.startswith(("/", "./", "../")) or Path(typed).suffix in (".log", ".txt", ".jsonl")
    )
    if looks_like_path or os.access(typed, os.F_OK):
        return _log_text(files.read_bytes(Path(typed), _LARGEST_INPUT, _PASS_LESS), typed)
    return typed


def _log_text(content: bytes, name: str) -> str:
    if content.startswith(b"\x1f\x8b"):
        raise BadInput(f"{name} is compressed with gzip.", "Pipe it in with `zcat`.")
    return files.decode_log(content)


def _report_file(context: click.Context, option: click.Parameter, typed: str | None) -> Path | None:
    """Checked before the run, so that a slow run is not wasted."""
    if typed is None:
        return None
    path = Path(typed)
    if path.suffix.lower() not in REPORT_FORMATS:
        raise click.BadParameter("End its name in .json, .md, or .xml for JUnit.")
    if path.is_dir() or not os.access(path.parent, os.W_OK):
        raise click.BadParameter(f"{path} cannot be written; check that its folder exists.")
    return path


def _report_files(context: click.Context, option: click.Parameter, typed: tuple[str, ...]) -> list[Path | None]:
    return [_report_file(context, option, each) for each in typed]


def _new_file(context: click.Context, option: click.Parameter, typed: str | None) -> Path | None:
    """One that exists may be the model's own, or the one that a server runs on."""
    path = files.expand_home(typed) if typed else None
    if path and os.path.lexists(path):
        raise click.BadParameter(f"{path} exists, and is never written over. Name a new file.")
    if path and not os.access(path.parent, os.W_OK):
        raise click.BadParameter(f"{path} cannot be written; check that its folder exists.")
    return path


def write_template(repaired: str | None, path: Path) -> None:
    if repaired is None:
        click.echo(f"\nThere is no repaired template, so {printable(str(path))} was not written.", err=True)
        return
    try:
        with path.open("xb") as file:
            file.write(Path(repaired).read_bytes())
    except OSError as error:
        raise BadInput(f"{path} cannot be written ({error.strerror}).", f"Copy {repaired} yourself.") from None
    click.echo(f"\nThe repaired template is in {printable(str(path))}.", err=True)


def able_to_keep_a_report(caller: Caller) -> Caller:
    """A session's report file is made from the stored one, and the home may not be writable."""
    try:
        caller.store.folder("reports")
    except StoreError:
        scratch = click.get_current_context().with_resource(tempfile.TemporaryDirectory())
        return replace(caller, store=Store(Path(scratch)))
    return caller


def write_report(caller: Caller, report_id: str | None, path: Path) -> None:
    """Write a stored report in the format that the path's suffix names."""
    from roofline_mcp.recording.render import render_report
    from roofline_mcp.recording.report import load_report

    if not report_id:
        raise BadInput(f"No report was stored, so {path} was not written.", "See the result above for the reason.")
    report = load_report(caller.store, report_id)
    try:
        path.write_text(render_report(report, REPORT_FORMATS[path.suffix.lower()]), "utf-8")
    except OSError as error:
        raise BadInput(f"{path} cannot be written ({error.strerror}).", f"The report is kept as {report_id}.") from None
    if report.your_text:
        listed = "".join(f"\n- {printable(sentence)}" for sentence in report.your_text)
        click.echo(f"\nRead {printable(str(path))} before you post it. Of your text it holds:{listed}", err=True)
