"""OpenClaw: entries like pi's, in a SQLite file for each agent. Earlier releases wrote them as JSON lines.

Its keys and its memory are in that file too, in tables that we leave.
"""

import contextlib
import importlib
import os
import sqlite3
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from roofline_mcp import files
from roofline_mcp.clients.openclaw import state_folder
from roofline_mcp.errors import BadInput
from roofline_mcp.json_values import Json, as_dict, as_text, parse_json, text_at
from roofline_mcp.sources.transcripts import pi
from roofline_mcp.sources.transcripts.database import opened
from roofline_mcp.sources.transcripts.records import LONGEST_RECORD, first_with, seconds_of
from roofline_mcp.sources.transcripts.threads import Threads
from roofline_mcp.sources.transcripts.transcript import Transcript, check_size, files_within, spellings

TABLE = "transcript_events"
_OWN_ENTRIES = ("openclaw", "model-snapshot")
_SESSIONS = f"""
    SELECT session_id, coalesce(transcript_updated_at, updated_at) AS updated FROM session_windows AS own
    WHERE spawned_by IS NULL AND EXISTS (SELECT 1 FROM {TABLE} WHERE session_id = own.session_id)
    ORDER BY updated DESC"""
# A session lasts for months, and `/new` only marks a place in it.
_LAST_RESET = f"""
    SELECT seq, created_at FROM {TABLE} WHERE session_id = ?
    AND CASE WHEN json_valid(event_json) THEN json_extract(event_json, '$.type') END = 'reset' ORDER BY seq DESC"""
_FAMILY = """
    WITH RECURSIVE family(id, key, created) AS (
        SELECT session_id, session_key, max(created_at, :since) FROM session_windows WHERE session_id = :id
        UNION SELECT session_id, session_key, created_at FROM session_windows JOIN family
        ON spawned_by = family.key AND created_at >= family.created)
    SELECT id FROM family"""
_ROWS = f"SELECT * FROM {TABLE} WHERE session_id = ? AND seq > ? ORDER BY seq"
_NO_RETRIES = "OpenClaw does not write down its requests for a summary, or most tries that failed before the last."


def recognises(record: Json) -> bool:
    is_marked = "__openclaw" in as_dict(record.get("message"))
    return pi.recognises(record) and (is_marked or as_text(record.get("customType")).startswith(_OWN_ENTRIES))


def files_of(folder: Path) -> Iterator[Path]:
    names = spellings(folder)
    for path in files_within(state_folder(os.environ) / "agents", ["*/sessions/*.jsonl"]):
        if text_at(first_with(path, "cwd"), "cwd") in names:
            yield path


def read(records: Iterable[Json], threads: Threads) -> None:
    threads.note_gap(_NO_RETRIES)
    # It writes its own notices and its copies of sent messages as replies.
    pi.read((record for record in records if text_at(record, "message", "provider") != "openclaw"), threads)


def transcripts_of(folder: Path) -> Iterator[Transcript]:
    """A session's folder is its agent's workspace."""
    names = spellings(folder)
    for path in files_within(state_folder(os.environ) / "agents", ["*/agent/openclaw-agent.sqlite"]):
        with contextlib.suppress(BadInput), opened(path) as database:
            for session, updated in database.execute(_SESSIONS).fetchall():
                if text_at(next(_entries(database, session, -1), ({}, 0))[0], "cwd") in names:
                    yield _transcript(path, session, updated)


def newest_in(path: Path) -> Transcript:
    with opened(path) as database:
        row = database.execute(_SESSIONS).fetchone()
    if row is None:
        raise BadInput(f"{path} holds no session.", "Run OpenClaw first.")
    return _transcript(path, *row)


def records_of(transcript: Transcript) -> Iterator[Json]:
    """Those of a session since its last reset, and then of its subagents."""
    with opened(transcript.path) as database:
        # One transaction sees one state of a session that is still going on.
        database.execute("BEGIN")
        reset, since = database.execute(_LAST_RESET, [transcript.name]).fetchone() or (-1, 0)
        size = 0
        for (session,) in database.execute(_FAMILY, {"id": transcript.name, "since": since}).fetchall():
            for entry, length in _entries(database, session, reset if session == transcript.name else -1):
                check_size(transcript.name, size := size + length)
                yield entry


def _transcript(path: Path, session: object, updated: object) -> Transcript:
    return Transcript(path, "openclaw", seconds_of(updated) or 0, str(session))


def _entries(database: sqlite3.Connection, session: str, after: int) -> Iterator[tuple[Json, int]]:
    """Each with its length. One that is damaged or too long is empty."""
    database.text_factory = files.decode
    rows = database.execute(_ROWS, [session, after])
    # The column for compressed entries came with a later release than the table.
    columns = [column[0] for column in rows.description]
    for row in rows:
        stored = dict(zip(columns, row, strict=True))
        text = as_text(stored.get("event_json")) or _decompressed(stored.get("event_zstd"))
        yield as_dict(parse_json(text)) if len(text) <= LONGEST_RECORD else {}, len(text)


def _decompressed(frame: object) -> str:
    if not isinstance(frame, bytes):
        return ""
    zstd = importlib.import_module("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd")
    try:
        return files.decode(zstd.ZstdDecompressor().decompress(frame, LONGEST_RECORD))
    except zstd.ZstdError:
        return ""
