"""Finding the clients' transcripts, telling whose one is, and reading it into a recording."""

import contextlib
import io
import stat
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from roofline_mcp import files
from roofline_mcp.catalog.clients import known_clients
from roofline_mcp.errors import BadInput
from roofline_mcp.json_values import Json
from roofline_mcp.recording.recording import Recording
from roofline_mcp.sources.transcripts import (
    claude_code,
    claude_requests,
    codex,
    database,
    openclaw,
    opencode,
    opencode_database,
    pi,
    qwen_code,
)
from roofline_mcp.sources.transcripts.records import items_of, leading_members, lines_of, open_text
from roofline_mcp.sources.transcripts.threads import Threads
from roofline_mcp.sources.transcripts.transcript import Transcript, check_size
from roofline_mcp.vocabulary import Api
from roofline_mcp.wire.request import Request

__all__ = [
    "Transcript",
    "client_of",
    "read_transcript",
    "read_transcript_text",
    "rebuild_request",
    "transcript_at",
    "transcripts_of",
]

_HEAD_BYTES = 64_000
_OPENING_LINES = 30
_LINES_OF_A_PREFACE, _MOST_SHARE_OF_OTHER_LINES = 4, 0.4
_PASTED = "(pasted)"


@dataclass(frozen=True)
class _Format:
    api: Api
    read: Callable[[Iterable[Json], Threads], None]
    records: Callable[[TextIO], Iterable[Json]] = lines_of
    recognises: Callable[[Json], bool] = lambda _: False
    files_of: Callable[[Path], Iterable[Path]] = lambda _: ()
    subagent_files: Callable[[Path], Iterable[Path]] = lambda _: ()
    # For a client with a database: a folder's sessions there, and the records of one.
    stored_sessions: Callable[[Path], Iterable[Transcript]] = lambda _: ()
    stored_records: Callable[[Transcript], Iterable[Json]] | None = None


# Qwen Code is asked first, since its subagents' records have the members that mark Claude Code's.
# So is OpenClaw before pi, whose entries it shares.
_FORMATS = {
    "qwen-code": _Format(
        "chat", qwen_code.read, lines_of, qwen_code.recognises, qwen_code.files_of, qwen_code.subagent_files
    ),
    "claude-code": _Format(
        "messages", claude_code.read, lines_of, claude_code.recognises, claude_code.files_of, claude_code.subagent_files
    ),
    "codex": _Format("responses", codex.read, lines_of, codex.recognises, codex.files_of, codex.subagent_files),
    "opencode": _Format(
        "chat",
        opencode.read,
        lambda text: items_of(text, "messages"),
        stored_sessions=opencode_database.transcripts_of,
        stored_records=opencode_database.messages_of,
    ),
    "openclaw": _Format(
        "chat",
        openclaw.read,
        recognises=openclaw.recognises,
        files_of=openclaw.files_of,
        stored_sessions=openclaw.transcripts_of,
        stored_records=openclaw.records_of,
    ),
    "pi": _Format("chat", pi.read, lines_of, pi.recognises, pi.files_of),
}


def transcripts_of(folder: Path, client: str | None = None) -> list[Transcript]:
    """The sessions that were started in this working directory, newest first. What cannot be read is left out."""
    found: list[Transcript] = []
    for name, its_format in _FORMATS.items():
        if client not in (None, name):
            continue
        with contextlib.suppress(OSError):
            found += its_format.stored_sessions(folder)
            for path in its_format.files_of(folder):
                found.append(Transcript(path, name, path.stat().st_mtime, str(path)))
    return sorted(found, key=lambda transcript: transcript.modified, reverse=True)


def client_of(head: bytes) -> str | None:
    """Whose transcript starts with these bytes. They may end anywhere."""
    text = files.decode(head[:_HEAD_BYTES])
    if opencode.is_export(text):
        return "opencode"
    lines = [line.strip() for line in text.split("\n") if line.strip()][:_OPENING_LINES]
    records = {line: record for line in lines if (record := leading_members(line))}
    # A few words of the user's may stand above a transcript, but a log with a record in it is none.
    if sum(line not in records for line in lines) > max(_LINES_OF_A_PREFACE, len(lines) * _MOST_SHARE_OF_OTHER_LINES):
        return None
    return next((name for name, each in _FORMATS.items() if any(map(each.recognises, records.values()))), None)


def transcript_at(path: Path) -> Transcript:
    """The session in a file. For a database, that is its newest.

    Raises:
        BadInput: the file cannot be read, or is of an unknown format.
    """
    with _reading(path):
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            # This says what it is instead.
            files.read_bytes(path, 0)
        with path.open("rb") as file:
            head = file.read(_HEAD_BYTES)
    if head.startswith(database.SQLITE_HEADER):
        is_openclaws = database.has_table(path, openclaw.TABLE)
        return openclaw.newest_in(path) if is_openclaws else opencode_database.newest_in(path)
    check_size(str(path), status.st_size)
    if client := client_of(head):
        return Transcript(path, client, status.st_mtime, str(path))
    raise _unknown_format(str(path))


def read_transcript(transcript: Transcript) -> Recording:
    """It blocks.

    Raises:
        BadInput: the session cannot be read, or is too large.
    """
    return _threads_of(transcript).recording(transcript.name)


def read_transcript_text(text: str) -> Recording:
    """The same for a transcript's text, which lacks any files of its subagents."""
    check_size("The text", len(text))
    content = text.encode(errors="replace")
    if not (client := client_of(content)):
        raise _unknown_format("The text")
    its_format = _FORMATS[client]
    threads = Threads(client, its_format.api)
    # A StringIO would take four bytes for each character.
    records = its_format.records(io.TextIOWrapper(io.BytesIO(content), "utf-8-sig", newline="\n"))
    its_format.read(threads.sound(records), threads)
    return threads.recording(_PASTED)


def rebuild_request(transcript: Transcript, number: int) -> Request | None:
    """The whole request of a turn, which only Claude Code keeps. It blocks, and raises as `read_transcript` does."""
    if transcript.client != "claude-code":
        return None
    turns = _threads_of(transcript).in_order()
    request_id = turns[number - 1].request_id if 0 < number <= len(turns) else None
    paths = _files_of(transcript)

    def records() -> Iterator[Json]:
        for path in paths:
            with _reading(path), open_text(path) as text:
                yield from lines_of(text)

    return claude_requests.rebuild(records, request_id) if request_id else None


def _threads_of(transcript: Transcript) -> Threads:
    its_format = _FORMATS[transcript.client]
    threads = Threads(transcript.client, its_format.api)
    if transcript.name != str(transcript.path) and its_format.stored_records:
        its_format.read(threads.sound(its_format.stored_records(transcript)), threads)
        return threads
    for path in _files_of(transcript):
        with _reading(path), open_text(path) as text:
            its_format.read(threads.sound(its_format.records(text)), threads)
    return threads


def _files_of(transcript: Transcript) -> list[Path]:
    with _reading(transcript.path):
        paths = [transcript.path, *_FORMATS[transcript.client].subagent_files(transcript.path.absolute())]
        check_size(transcript.name, sum(path.stat().st_size for path in paths))
    return paths


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        if path.name == "-":
            raise BadInput("A session is not read from stdin.", "Pipe it to `roofline-mcp explain`.") from None
        raise BadInput(f"{path} does not exist.", "Check the path, or leave it out for the newest session.") from None
    except OSError as error:
        raise files.unreadable(path, error) from None
    except ValueError:
        raise files.impossible_path() from None


def _unknown_format(name: str) -> BadInput:
    *titles, last = (client.title for client in known_clients().values() if client.name in _FORMATS)
    return BadInput(
        f"{name} is of an unknown format: no recording, or transcript of {', '.join(titles)} or {last}.",
        "Give it as the client wrote it, one record to a line, or record the session with "
        "`roofline-mcp tap URL -- CLIENT`. A log or an error message goes to `roofline-mcp explain`.",
    )
