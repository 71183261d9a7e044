"""OpenCode's SQLite file, which holds the sessions of every folder. Its keys are there too, in tables that we leave."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from roofline_mcp import files
from roofline_mcp.errors import BadInput
from roofline_mcp.json_values import Json, as_dict, parse_json
from roofline_mcp.sources.transcripts.database import opened
from roofline_mcp.sources.transcripts.records import LONGEST_RECORD, seconds_of
from roofline_mcp.sources.transcripts.transcript import Transcript, check_size, client_home, files_within, spellings

_SESSIONS = "SELECT id, time_updated FROM session WHERE parent_id IS NULL"
_FAMILY = """
    WITH RECURSIVE family(id) AS (SELECT ? UNION SELECT session.id FROM session JOIN family ON parent_id = family.id)
    SELECT id FROM family"""
_SIZE = "SELECT total(length(CAST(data AS BLOB))) FROM part WHERE session_id = ?"
_DATA = f"CASE WHEN length(data) <= {LONGEST_RECORD} THEN CAST(data AS BLOB) ELSE x'' END"
_MESSAGES = f"SELECT id, {_DATA} FROM message WHERE session_id = ? ORDER BY time_created, id"
_PARTS = f"SELECT {_DATA} FROM part WHERE message_id = ? ORDER BY id"


def transcripts_of(folder: Path) -> Iterator[Transcript]:
    """A release from another channel has the channel in its file's name."""
    for path in files_within(client_home("XDG_DATA_HOME", "~/.local/share") / "opencode", ["opencode*.db"]):
        with contextlib.suppress(BadInput), opened(path) as database:
            for name in spellings(folder):
                rows = database.execute(f"{_SESSIONS} AND CAST(directory AS BLOB) = ?", [name.encode(errors="replace")])
                yield from (_transcript(path, *row) for row in rows)


def newest_in(path: Path) -> Transcript:
    with opened(path) as database:
        row = database.execute(f"{_SESSIONS} ORDER BY time_updated DESC").fetchone()
    if row is None:
        raise BadInput(f"{path} holds no session.", "Run OpenCode first.")
    return _transcript(path, *row)


def messages_of(transcript: Transcript) -> Iterator[Json]:
    """Those of a session and then of its subagents, in the shape of an export."""
    with opened(transcript.path) as database:
        # One transaction sees one state of a session that is still going on.
        database.execute("BEGIN")
        family = [row[0] for row in database.execute(_FAMILY, [transcript.name])]
        check_size(transcript.name, sum(int(database.execute(_SIZE, [each]).fetchone()[0]) for each in family))
        for session in family:
            for message, info in database.execute(_MESSAGES, [session]):
                parts = [_object(part) for (part,) in database.execute(_PARTS, [message])]
                yield {"info": _object(info) | {"sessionID": session}, "parts": parts}


def _transcript(path: Path, session: object, updated: object) -> Transcript:
    return Transcript(path, "opencode", seconds_of(updated) or 0, str(session))


def _object(data: bytes) -> Json:
    return as_dict(parse_json(files.decode(data)))
