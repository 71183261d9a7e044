"""A turn as a report holds it: redacted, bounded, and with a command that repeats it."""

import functools
import json
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from functools import partial

from pydantic import BaseModel

from roofline_mcp.catalog.clients import Shape
from roofline_mcp.json_values import Json, map_strings
from roofline_mcp.recording.judgement import Judgement
from roofline_mcp.recording.recording import Recording, Stack
from roofline_mcp.recording.turn import Expected, Lookup, Probe, Sample, Turn
from roofline_mcp.text import REDACTION_MARGIN, redact
from roofline_mcp.vocabulary import TurnSource
from roofline_mcp.wire.client import Ending, Exchange
from roofline_mcp.wire.read import read_reply
from roofline_mcp.wire.reply import Defect, Reply
from roofline_mcp.wire.request import Request


class StoredTurn(BaseModel, defer_build=True):
    """One of a report's `exchanges`. What the server sent in it is untrusted."""

    check: str
    url: str
    streamed: bool
    # Whether it is among the reasons why its check failed.
    failed: bool
    issues: list[str]
    request: Json
    status: int
    ending: Ending
    elapsed_s: float
    output_tokens: int | None
    body: str
    raw_output: str | None
    # For an exchange with an issue.
    curl: str | None
    # The first release stored none of the rest.
    source: TurnSource = "probe"
    is_direct: bool = False
    reply: Reply | None = None
    # The reply's own, by their names, which outlast their wording.
    defects: list[str] = []
    sample: Sample | None = None
    prompt: str | None = None
    lookups: list[Lookup] = []
    passing_error: str | None = None
    unseen_tokens: int | None = None
    is_repeat: bool = False
    served_by: dict[str, str] = {}

    def turn(self, probes: Mapping[str, Probe]) -> Turn:
        exchange = Exchange(
            "POST", self.url, self.request, self.status, {}, self.body.encode(), self.ending, self.elapsed_s
        )
        reply = replace(self.reply or read_reply(exchange), defects=tuple(Defect[name] for name in self.defects))
        return Turn(
            self.source,
            Request(reply.api, self.request),
            reply,
            exchange,
            raw_output=self.raw_output,
            prompt=self.prompt,
            lookups=self.lookups,
            expected=Expected(probes[self.check], self.sample) if self.sample else None,
            passing_error=self.passing_error,
            unseen_tokens=self.unseen_tokens,
            is_repeat=self.is_repeat,
            served_by=self.served_by,
        )


def store_turns(recording: Recording, judgement: Judgement, longest: int, *, is_direct: bool) -> Iterator[Json]:
    """The fields of a `StoredTurn` for each turn, with no text that came back much longer than `longest`."""
    # The requests repeat the same few strings.
    clean = functools.cache(redact)
    for turn in recording.turns:
        fields = store_turn(turn, turn.probe.name, recording.stack, judgement.remarks.get(turn, ()), longest, clean)
        yield fields | {"failed": turn in judgement.failed, "is_direct": is_direct}


def store_turn(
    turn: Turn, check: str, stack: Stack, remarks: Sequence[str], longest: int, clean: Callable[[str], str] = redact
) -> Json:
    """The same for one turn, less whether it failed."""
    assert turn.exchange
    clip = partial(_clipped, limit=longest, clean=clean)
    url, request = f"{stack.url}{turn.exchange.path}", map_strings(turn.request.body, clean)
    return {
        "check": check,
        "url": url,
        "streamed": turn.request.streamed,
        "issues": [redact(remark) for remark in remarks],
        "request": request,
        "status": turn.reply.status,
        "ending": turn.reply.ending,
        "elapsed_s": round(turn.exchange.elapsed_s, 3),
        "output_tokens": turn.reply.output_tokens,
        "body": clip(turn.exchange.text),
        "raw_output": turn.raw_output and clip(turn.raw_output),
        "curl": _curl(turn, url, request, uses_key=stack.uses_key) if remarks else None,
        "source": turn.source,
        "reply": map_strings(asdict(replace(turn.reply, defects=())), clip),
        "defects": [defect.name for defect in turn.reply.defects],
        "sample": map_strings(asdict(turn.sample), clean) if turn.expected else None,
        # Whether a part is in it is judged again, so it is kept whole.
        "prompt": turn.prompt and clean(turn.prompt),
        "lookups": map_strings([asdict(lookup) for lookup in turn.lookups], clean),
        "passing_error": turn.passing_error and clip(turn.passing_error),
        "unseen_tokens": turn.unseen_tokens,
        "is_repeat": turn.is_repeat,
        "served_by": map_strings(dict(turn.served_by), clean),
    }


def _clipped(text: str, limit: int, clean: Callable[[str], str]) -> str:
    kept = clean(text[: limit + REDACTION_MARGIN])
    return kept if len(text) <= limit else f"{kept[:limit]}\n[cut here; {len(text):,} characters in all]"


def _curl(turn: Turn, url: str, request: Json, *, uses_key: bool) -> str:
    """The key is named as a variable. Like our own requests, it ignores proxy variables and ends by itself."""
    assert turn.exchange
    words = ["curl", "-sSN", "--noproxy", "*", "--globoff"]
    if turn.reply.ending in ("stalled", "timed_out", "too_large"):
        words += ["--max-time", f"{turn.exchange.elapsed_s + 1:.0f}"]
    words.append(url)
    shape = turn.probe.shape if turn.expected else Shape(turn.request.api)
    for name, value in {"content-type": "application/json", **shape.all_headers}.items():
        words += ["-H", f"{name}: {value}"]
    key = ' -H "authorization: Bearer $INFER_API_KEY"' if uses_key else ""
    return f"{shlex.join(words)}{key} --data-binary {shlex.quote(json.dumps(request))}"
