"""Sending requests as a guest: no more than the server has room for, later if it is busy, and none once it is gone."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NoReturn

import anyio

from roofline_mcp.checks.slowness import tokens_of
from roofline_mcp.checks.unanswered import is_cut_off
from roofline_mcp.errors import Unreachable
from roofline_mcp.json_values import Json
from roofline_mcp.recording.turn import Expected, Turn
from roofline_mcp.sources.smoke import endings
from roofline_mcp.sources.smoke.budgets import limits_for
from roofline_mcp.sources.smoke.meter import Meter
from roofline_mcp.sources.smoke.places import Places
from roofline_mcp.sources.smoke.requests import Question
from roofline_mcp.wire.backoff import BUSY_STATUSES, PATIENCE_S, retry_after_s
from roofline_mcp.wire.client import Exchange, Http
from roofline_mcp.wire.pace import Pace
from roofline_mcp.wire.request import Request
from roofline_mcp.wire.served_by import served_by

# The pause before each look at a server that may be gone. A gateway gets longer: it may only be overloaded, or have
# one dead replica of several.
_LOOKS_S, _LOOKS_THROUGH_A_GATEWAY_S = (0, 0.1, 0.2, 0.4), (0, 0.5, 1, 2, 4)
_GATEWAY_TIMEOUT = 504


class Guest:
    """Its methods raise `EndRun` when the run cannot go on, and `Unreachable` when it could not begin."""

    def __init__(self, http: Http, at_once: int, deadline: float = math.inf) -> None:
        self.places = Places(at_once)
        # What each turn asked, so that it can be asked again in other words.
        self.questions: dict[Turn, Question] = {}
        self._http, self._deadline, self._pace = http, deadline, Pace()
        self.meter = Meter(self._pace)
        # Those that broke off since the server was last seen to be up, each with whether it was sent before any had.
        self._cut_off: dict[Turn, bool] = {}
        # The refusal after which nothing more is sent.
        self._turned_away: Turn | None = None

    async def among_others(self, question: Question, write: Callable[[], Json]) -> Turn:
        """Send the request once there is a place for it. It is written only then, with all that is known by then."""
        while not self._turned_away:
            async with self.places.one():
                if self._turned_away:
                    break
                is_alone = self.places.count == 1
                turn = await self._exchange(question, write(), waits=is_alone)
                if turn.reply.status not in BUSY_STATUSES:
                    self.places.note_served()
                    return turn
                assert turn.exchange
                if is_alone or not self._http.backoff.hold(turn.exchange, self._patience_s):
                    self._turned_away = turn
                self.places.note_refused()
        # The requests that were let in still get their replies.
        async with self.places.all():
            await self._end_as_busy(self._turned_away)

    async def alone(self, question: Question, request: Json) -> Turn:
        """For the holder of all the places."""
        turn = await self._exchange(question, request, waits=True)
        if turn.reply.status in BUSY_STATUSES:
            await self._end_as_busy(turn)
        if turn.reply.usable:
            self._cut_off.clear()
        return turn

    async def end_if_lost(self, turn: Turn) -> None:
        """For the holder of all the places. One look settles it for all the requests that broke off together."""
        if turn not in self._cut_off and turn.reply.ending != "unreachable":
            return
        in_flight = self._in_flight
        for pause_s in _LOOKS_THROUGH_A_GATEWAY_S if turn.reply.status > 500 else _LOOKS_S:
            await anyio.sleep(pause_s)
            if await self._still_serves():
                self._cut_off.clear()
                return
        raise endings.end_as_lost(in_flight, self._served[-1] if self._served else None)

    async def _still_serves(self) -> bool:
        """A proxy lists its models with no engine behind it, so ask again for something that was served before."""
        if cheapest := min(self._served, key=lambda turn: tokens_of(turn.reply), default=None):
            again = await self.alone(self.questions[cheapest], cheapest.request.body)
            # A slow engine may still be at work on the requests that its gateway gave up.
            if again.reply.status != _GATEWAY_TIMEOUT:
                return not (is_cut_off(again) or again.reply.ending == "unreachable")
        return await endings.lists_models(self._http)

    async def _end_as_busy(self, refusal: Turn) -> NoReturn:
        assert refusal.exchange
        may_be_loading = self._served and refusal.reply.status == 503 and retry_after_s(refusal.exchange) is None
        if may_be_loading and not await endings.lists_models(self._http):
            raise endings.end_as_lost(self._in_flight, self._served[-1])
        raise endings.end_as_busy(refusal, self._http)

    @property
    def _in_flight(self) -> list[Turn]:
        """Those that were open when the server died. A dying process still accepts the next ones for a moment."""
        return [turn for turn, was_open in self._cut_off.items() if was_open]

    @property
    def _served(self) -> list[Turn]:
        return [turn for turn in self.questions if turn.reply.usable]

    @property
    def _patience_s(self) -> float:
        return min(PATIENCE_S, self._deadline - anyio.current_time())

    async def _exchange(self, question: Question, request: Json, *, waits: bool) -> Turn:
        http, shape = self._http, question.probe.shape
        limits = replace(limits_for(question, Request(shape.api, request).max_tokens), ends_at=self._deadline)

        async def post() -> Exchange:
            try:
                return await http.exchange(
                    "POST",
                    question.path,
                    request,
                    limits=limits,
                    headers=shape.all_headers,
                    pace=self._pace,
                    patience_s=0,
                )
            except Unreachable:
                return Exchange("POST", question.path, request, ending="unreachable")

        broken_before = set(self._cut_off)
        exchange = await post()
        if waits and exchange.status in BUSY_STATUSES:
            exchange = await http.backoff.retry(exchange, post, self._patience_s)
        http.backoff.has_served |= exchange.ok
        expected = Expected(question.probe, question.sample)
        turn = replace(Turn.of("probe", exchange), expected=expected, served_by=served_by(exchange))
        self.questions[turn] = question
        self.meter.count_tokens(turn.reply)
        if is_cut_off(turn):
            self._cut_off[turn] = broken_before.isdisjoint(self._cut_off)
        if endings.is_last_straw(turn, list(self.questions)):
            is_time_up = anyio.current_time() >= self._deadline
            end = endings.out_of_time(self.meter.speed().seconds, http) if is_time_up else endings.too_slow(turn)
            raise endings.EndRun(end, [turn])
        return turn
