"""Sending a session's bad turn to the server again, within a budget. No call that comes back is ever run."""

from dataclasses import dataclass, replace

import anyio

from roofline_mcp.checks.session.episodes import Episode
from roofline_mcp.checks.session.resent import Resent, faults_when_resent
from roofline_mcp.engines.server import Server
from roofline_mcp.json_values import Json
from roofline_mcp.observations import Symptom
from roofline_mcp.recording.turn import Turn
from roofline_mcp.sources.replay import in_mode, narrow_refusal, prepare, send_as_it_is, send_to_judge
from roofline_mcp.sources.shrink import shrink_wrong_reply, with_limit
from roofline_mcp.vocabulary import Api, Progress
from roofline_mcp.wire.as_chat import as_chat
from roofline_mcp.wire.pace import Limits
from roofline_mcp.wire.reply import SHUT_OUT_STATUSES
from roofline_mcp.wire.request import Request

_TIME_LIMIT_S = 600
# A reply may be twice as long as the session's was, within these.
_LEAST_TOKENS, _MOST_TOKENS = 2048, 16_384
_TRIES_ON_CHAT = 2


async def resend(request: Request, episode: Episode, server: Server, repeat: int, progress: Progress) -> Resent:
    """Send it `repeat` times each whole and streamed, and shrink it if it fails every time in one of those modes.

    Raises:
        Unreachable: no connection could be made.
    """
    body, note = prepare(request, server)
    sender = _Sender(server, episode, anyio.current_time() + _TIME_LIMIT_S)
    # A request may be refused for its very limit.
    if request.max_tokens and not sender.was_refused:
        body = with_limit(body, min(request.max_tokens, sender.budget))
    turns = list[Turn]()
    for position in range(2 * repeat):
        if not sender.has_time:
            note += f" The {_TIME_LIMIT_S} s that it may take ran out."
            break
        await progress(position, 2 * repeat, f"Sending turn {episode.number} again")
        turns.append(await sender.send(request.api, in_mode(body, streamed=request.streamed != bool(position % 2))))
        if turns[0].reply.meant_status in SHUT_OUT_STATUSES:
            return Resent(turns, done=f"Turn {episode.number} was sent again, and refused.{note}")
    resent = Resent(turns, done=f"Turn {episode.number} was sent again {len(turns)} times, whole and streamed.{note}")
    if _is_always_refused(turns):
        smallest, narrowed = await narrow_refusal(turns[0], server)
        return replace(resent, smallest=smallest, done=f"{resent.done}{narrowed}")
    if not any(faults_when_resent(turn, episode) for turn in turns):
        return resent
    if request.api != "chat" and not sender.was_refused and server.raw_output_fields(streamed=False):
        on_chat = in_mode(as_chat(Request(request.api, body)), streamed=False)
        tries = [await sender.send("chat", on_chat) for _ in range(min(repeat, _TRIES_ON_CHAT)) if sender.has_time]
        resent = replace(resent, on_chat=tries)
    await progress(2 * repeat, None, "Looking for the smallest request that fails")
    return await _shrunk(resent, sender, request)


@dataclass(frozen=True)
class _Sender:
    server: Server
    episode: Episode
    deadline: float

    @property
    def has_time(self) -> bool:
        return anyio.current_time() < self.deadline

    @property
    def was_refused(self) -> bool:
        return self.episode.turn.reply.error is not None

    @property
    def budget(self) -> int:
        return min(max(2 * (self.episode.turn.reply.output_tokens or 0), _LEAST_TOKENS), _MOST_TOKENS)

    async def send(self, api: Api, body: Json) -> Turn:
        left_s = max(self.deadline - anyio.current_time(), 1)
        # A server that reads a long prompt is silent for as long as that takes.
        limits = Limits(total_s=left_s, stall_s=left_s, max_bytes=16_000_000)
        if self.was_refused:
            # A refusal has no raw output, and a second try would hide one that comes only at times.
            return await send_as_it_is(self.server, api, body, limits)
        return await send_to_judge(self.server, api, body, limits, self.budget)


def _is_always_refused(turns: list[Turn]) -> bool:
    """An exception in one mode alone lies in that mode's code, and in nothing that the request holds."""
    statuses = [turn.reply.status for turn in turns]
    return bool(turns) and min(statuses if statuses[0] >= 500 else statuses[::2]) >= 400


async def _shrunk(resent: Resent, sender: _Sender, request: Request) -> Resent:
    """Only a fault that comes every time can be followed, and a loop needs its whole history."""
    episode = sender.episode

    def symptom_of(turn: Turn) -> Symptom | None:
        return next((issue.symptom for issue in faults_when_resent(turn, episode) or ()), None)

    in_its_mode = [turn for turn in resent.turns if turn.request.streamed == request.streamed]
    symptoms = {symptom_of(turn) for turn in in_its_mode}
    if len(symptoms) != 1 or symptoms & {None, Symptom.CALL_LOOP}:
        return resent
    smallest, sent = await shrink_wrong_reply(
        in_its_mode[0],
        lambda body: sender.send(request.api, body),
        lambda turn: symptom_of(turn) in symptoms,
        sender.deadline,
    )
    if smallest is in_its_mode[0]:
        return resent
    size = smallest.request
    left = f"{_counted(len(size.messages), 'message')} and {_counted(len(size.tools), 'tool')}"
    done = f"{resent.done} In {sent} more requests it was cut down to {left}, and still fails."
    return replace(resent, smallest=smallest, done=done)


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
