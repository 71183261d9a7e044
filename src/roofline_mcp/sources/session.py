"""Which session a call means, and whether it may be read: a recording of the tap's, or a client's transcript."""

import contextlib
import io
import os
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from roofline_mcp import files
from roofline_mcp.backend.caller import Caller
from roofline_mcp.catalog.clients import known_clients
from roofline_mcp.errors import BadInput, Refused
from roofline_mcp.recording import session_file
from roofline_mcp.recording.recording import Recording
from roofline_mcp.recording.session_header import LARGEST_FILE
from roofline_mcp.sources.session_signs import is_some_transcript
from roofline_mcp.sources.transcripts import read as transcripts
from roofline_mcp.sources.transcripts.database import SQLITE_HEADER
from roofline_mcp.sources.transcripts.read import Transcript
from roofline_mcp.state import Store
from roofline_mcp.text import excerpt
from roofline_mcp.wire.request import Request

# A client writes the end of its transcript after the tap has seen its last turn.
_HEAD_START_OF_A_RECORDING_S = 3
_HEAD_BYTES = 256_000
_MOST_LISTED = 4
RECORDING_ID = re.compile(r"recording-[0-9a-f]{12}")


@dataclass(frozen=True)
class Session:
    recording: Recording
    # For a transcript: the request of a turn, by its number, where the file holds enough to build it again.
    rebuild: Callable[[int], Request | None] | None = None
    # Where none was named: the working directory's next newest, as `session` takes them.
    earlier: tuple[str, ...] = ()

    @property
    def models(self) -> list[str | None]:
        """The names that its model may have on a server, the likeliest first."""
        turns = reversed(self.recording.turns)
        return [next((turn.request.model for turn in turns if turn.request.tools), None), self.recording.stack.model]

    def request_of(self, number: int) -> Request | None:
        """The whole request of a turn, if it is known. It blocks."""
        turn = self.recording.turns[number - 1]
        if turn.noted is None:
            return turn.request if turn.request.body else None
        return self.rebuild(number) if self.rebuild else None


def open_session(caller: Caller, named: str | None, client: str | None) -> Session:
    """The session of that id or in that file, or else the working directory's newest. It blocks.

    Raises:
        BadInput: there is none, or it is too large or of an unknown format.
        Refused: the file is none of the working directory's sessions, and lies outside the allowed paths.
    """
    source, *earlier = [_named(caller, named.strip())] if named else _newest(caller, client)
    if isinstance(source, Path):
        session = Session(_read_recording(source))
    else:
        session = Session(transcripts.read_transcript(source), partial(transcripts.rebuild_request, source))
    stack = replace(session.recording.stack, client=session.recording.stack.client or client)
    names = tuple(each.stem if isinstance(each, Path) else each.name for each in earlier)
    return replace(session, recording=replace(session.recording, stack=stack), earlier=names)


def session_in(text: str, store: Store) -> Session | None:
    """The session that a pasted text is, or whose id it is. It blocks, and raises as `open_session` does."""
    if RECORDING_ID.fullmatch(text[:100].strip()):
        return Session(_read_recording(session_file.recording_path(store, text[:100])))
    head = text[:_HEAD_BYTES].encode(errors="replace")
    if session_file.is_recording(head):
        return Session(session_file.read_recording(io.BytesIO(text.encode(errors="replace")), "(pasted)"))
    is_a_transcript = transcripts.client_of(head) or is_some_transcript(text)
    return Session(transcripts.read_transcript_text(text)) if is_a_transcript else None


def is_a_session(head: bytes) -> bool:
    """Whether `open_session` can read a file that starts so."""
    return session_file.is_recording(head) or head.startswith(SQLITE_HEADER) or bool(transcripts.client_of(head))


def _named(caller: Caller, name: str) -> Path | Transcript:
    if RECORDING_ID.fullmatch(name):
        return session_file.recording_path(caller.store, name)
    path = files.expand_home(name)
    if not (caller.policy.allows_path(path) and os.access(path, os.F_OK)):
        if own := _own_session(caller, name, Path(os.path.realpath(path))):
            return own
        if not caller.policy.allows_path(path):
            raise Refused(
                f"{excerpt(name)} is no session of the working directory, and lies outside the allowed paths.",
                "Ask the operator to add its folder to `allow_paths`, or to run `roofline-mcp session` on it.",
            )
    return path if _is_recording(path) else transcripts.transcript_at(path)


def _is_recording(path: Path) -> bool:
    """What cannot be read is left to the transcripts' reader, which says why."""
    with contextlib.suppress(OSError, ValueError):
        if path.is_file():
            with path.open("rb") as file:
                return session_file.is_recording(file.read(_HEAD_BYTES))
    return False


def _read_recording(path: Path) -> Recording:
    name = path.stem if RECORDING_ID.fullmatch(path.stem) and path.parent.name == "recordings" else str(path)
    return session_file.read_recording(io.BytesIO(files.read_bytes(path, LARGEST_FILE)), name)


def _own_session(caller: Caller, name: str, path: Path) -> Path | Transcript | None:
    """One of our recordings, or a transcript of the working directory by its file or its id."""
    recorded = [each.resolve() for each, _ in session_file.recordings_of(caller.store, Path.cwd())]
    if path in recorded or path.parent == (caller.store.root / "recordings").resolve():
        return path
    own = transcripts.transcripts_of(Path.cwd())
    return next((each for each in own if name in (each.name, each.path.stem) or each.path.resolve() == path), None)


def _newest(caller: Caller, client: str | None) -> list[Path | Transcript]:
    """A recording shows more than the transcript of the same run, so it wins when the two are about as new."""
    folder = Path.cwd()
    recorded = [
        path
        for path, its_client in session_file.recordings_of(caller.store, folder)
        if client in (None, its_client or client)
    ]
    dated: list[tuple[float, Path | Transcript]] = [
        (path.stat().st_mtime + _HEAD_START_OF_A_RECORDING_S, path) for path in recorded
    ]
    dated += [(each.modified, each) for each in transcripts.transcripts_of(folder, client)[:_MOST_LISTED]]
    if not dated:
        known = known_clients().get(client or "")
        where = f"its workspace, by default {known.workspace}" if known and known.workspace else None
        raise BadInput(
            f"No recording or transcript{f' of {client}' if client else ''} was made in {excerpt(str(folder))}.",
            f"Name one as `session`, run this in {where or 'the folder where the client ran'}, or record a run with "
            "`roofline-mcp tap URL -- CLIENT`.",
        )
    return [each for _, each in sorted(dated, key=lambda pair: pair[0], reverse=True)[:_MOST_LISTED]]
