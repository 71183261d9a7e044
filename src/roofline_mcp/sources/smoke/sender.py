"""Putting questions to a server: as many at once as it has room for, each with a second chance where that is fair."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

from roofline_mcp.checks.expectations import probe_issues
from roofline_mcp.checks.norms import Norms
from roofline_mcp.checks.prompts import may_be_the_prompt
from roofline_mcp.checks.unanswered import is_cut_off
from roofline_mcp.concurrency import gather
from roofline_mcp.engines.server import Server
from roofline_mcp.errors import Unreachable
from roofline_mcp.json_values import Json
from roofline_mcp.recording.turn import Expected, Turn
from roofline_mcp.sources.smoke import budgets
from roofline_mcp.sources.smoke.endings import end_as_busy, end_as_lost, end_if_too_slow, is_gone
from roofline_mcp.sources.smoke.meter import Meter
from roofline_mcp.sources.smoke.places import Places
from roofline_mcp.sources.smoke.requests import Question
from roofline_mcp.vocabulary import Api
from roofline_mcp.wire.backoff import BUSY_STATUSES
from roofline_mcp.wire.client import Exchange
from roofline_mcp.wire.pace import Pace
from roofline_mcp.wire.served_by import served_by

# Each probe of `quick`, whole and streamed.
AT_ONCE = 20
# Prose of this length may hide thinking whose markers were removed.
_LONG_ANSWER = 100
_TRIES_OF_EXTRAS = 4


class Sender:
    """Its methods raise `EndRun` when the run cannot go on, and `Unreachable` when it could not begin."""

    def __init__(self, server: Server, at_once: int = AT_ONCE, deadline: float = math.inf) -> None:
        self.server = server
        # What each turn asked, so that it can be asked again in other words.
        self.questions: dict[Turn, Question] = {}
        # The fields that turn thinking off, if the run asks for that.
        self.thinking_off: Mapping[Api, Json] = {}
        self._pace = Pace()
        self.meter = Meter(self._pace)
        self._places = Places(at_once)
        self._deadline = deadline
        self._extras_dropped = 0
        self._lasting_errors: set[tuple[int, str]] = set()
        # Those that broke off since the server was last seen to be up.
        self._cut_off: list[Turn] = []
        # The refusal after which nothing more is sent. The run ends once the open requests have.
        self._turned_away: Turn | None = None

    async def ask(self, question: Question) -> Turn:
        """One turn, with a larger budget if it ran out."""
        window, meter = self.server.facts.context_tokens, self.meter
        # While it waits for a place, other replies may show that the model thinks.
        turn = await self._send(question, lambda: budgets.first_budget(question, window, thinks=meter.model_thinks))
        while budgets.ran_out(turn):
            meter.model_thinks |= budgets.is_thinking(turn)
            budget = budgets.larger_budget(turn, window, thinks=meter.model_thinks)
            again = await self.send(question, budget) if budget else None
            if again is None or again.reply.status != 200:
                break
            turn = again
        meter.count_reply()
        return turn

    async def look_behind(self, turn: Turn) -> None:
        """Note the raw output of a reply that is in doubt. A look-up may want its prompt next, so ask for that too."""
        issues = probe_issues(turn, Norms())
        is_doubtful = issues or len(turn.reply.content) > _LONG_ANSWER
        if not (is_doubtful and turn.exchange and turn.reply.usable and turn.reply.api == "chat"):
            return
        prompts = [partial(self.server.rendered_prompt, turn.request.body)] if may_be_the_prompt(issues) else []
        turn.raw_output, *_ = await gather([partial(self.server.raw_output, turn.exchange), *prompts])

    async def send(self, question: Question, budget: int | None, *, once: bool = False) -> Turn:
        """One exchange, unless our own crowding or optional fields may be why it failed and it is not `once`."""
        return await self._send(question, lambda: budget, once=once)

    async def _send(self, question: Question, budget: Callable[[], int | None], *, once: bool = False) -> Turn:
        first = await self._among_others(question, budget)
        if first and first.reply.error is None and not is_cut_off(first):
            return first
        async with self._places.all():
            if self._turned_away:
                await self._end_as_busy(self._turned_away)
            if first is None or first in self._cut_off:
                await self._end_if_lost()
            if first and (once or not _may_be_our_doing(first) or _error_of(first) in self._lasting_errors):
                return first
            return await self._send_again(question, first.request.max_tokens if first else budget(), first)

    async def _among_others(self, question: Question, budget: Callable[[], int | None]) -> Turn | None:
        """None if it was not let in: a small server's listen queue can overflow."""
        while True:
            async with self._places.one():
                if self._turned_away:
                    return None
                is_alone = self._places.count == 1
                try:
                    turn = await self._exchange(question, budget(), self._extras(question)[0], waits=is_alone)
                except Unreachable:
                    return None
                if turn.reply.status not in BUSY_STATUSES:
                    return turn
                assert turn.exchange
                if is_alone or not self.server.http.backoff.hold(turn.exchange):
                    self._turned_away = turn
                self._places.give_one_up()

    async def _send_again(self, question: Question, budget: int | None, first: Turn | None) -> Turn:
        """With the server to itself. The barest request goes first, as its failure clears every optional field."""
        choices = self._extras(question)
        barest = await self._alone(question, budget, choices[-1])
        if barest.reply.error is not None:
            self._lasting_errors.add(_error_of(barest))
            return barest
        for dropped, extras in enumerate(choices):
            if extras in choices[:dropped]:
                continue
            turn = barest if extras == choices[-1] else await self._with_extras(question, budget, extras)
            if turn.reply.error is None:
                self._extras_dropped += dropped
                break
        # An error that went away by itself is still worth a warning.
        if first and first.reply.status and first.request.body == turn.request.body:
            turn.passing_error = first.reply.error
        return turn

    async def _with_extras(self, question: Question, budget: int | None, extras: Json) -> Turn:
        """An error that names none of them may be chance, as when one replica of several refuses everything."""
        for _ in range(_TRIES_OF_EXTRAS):
            turn = await self._alone(question, budget, extras)
            if turn.reply.error is None or any(name in turn.reply.error for name in extras):
                break
        return turn

    async def _alone(self, question: Question, budget: int | None, extras: Json) -> Turn:
        try:
            turn = await self._exchange(question, budget, extras, waits=True)
        except Unreachable:
            raise end_as_lost(self._cut_off, self._last_served) from None
        if turn.reply.status in BUSY_STATUSES:
            await self._end_as_busy(turn)
        if is_cut_off(turn):
            await self._end_if_lost()
        return turn

    async def _end_as_busy(self, turn: Turn) -> None:
        if self.server.http.backoff.has_served and await is_gone(self.server.http):
            raise end_as_lost(self._cut_off, self._last_served)
        raise end_as_busy(turn, self.server.http)

    async def _end_if_lost(self) -> None:
        """One look settles it for all the requests that broke off together."""
        if await is_gone(self.server.http):
            raise end_as_lost(self._cut_off, self._last_served)
        self._cut_off.clear()

    @property
    def _last_served(self) -> Turn | None:
        return next((turn for turn in reversed(self.questions) if turn.reply.usable), None)

    async def _exchange(self, question: Question, budget: int | None, extras: Json, *, waits: bool) -> Turn:
        http, limits = self.server.http, budgets.limits_for(question, budget)

        async def post() -> Exchange:
            return await http.exchange(
                "POST",
                question.path,
                question.request(self.server.facts.model, budget) | extras,
                limits=replace(limits, ends_at=self._deadline),
                headers=question.probe.shape.all_headers,
                pace=self._pace,
                patience_s=0,
            )

        exchange = await post()
        if waits and exchange.status in BUSY_STATUSES:
            exchange = await http.backoff.retry(exchange, post)
        http.backoff.has_served |= exchange.ok
        expected = Expected(question.probe, question.sample)
        turn = replace(Turn.of("probe", exchange), expected=expected, served_by=served_by(exchange))
        self.questions[turn] = question
        self.meter.count_tokens(turn.reply)
        if is_cut_off(turn):
            self._cut_off.append(turn)
        end_if_too_slow(turn, list(self.questions))
        return turn

    def _extras(self, question: Question) -> list[Json]:
        """Ever smaller sets of the fields that help us to judge, which a strict server or proxy may refuse."""
        api = question.probe.shape.api
        steady: Json = {"temperature": 0, **self.thinking_off.get(api, {})}
        if api != "chat":
            return [steady, steady, steady, {}][self._extras_dropped :]
        counted = steady | ({"stream_options": {"include_usage": True}} if question.streamed else {})
        traced = counted | self.server.raw_output_fields(streamed=question.streamed)
        return [traced, counted, steady, {}][self._extras_dropped :]


def _may_be_our_doing(turn: Turn) -> bool:
    reply = turn.reply
    was_turned_away = not reply.status and reply.ending == "dropped"
    return was_turned_away or (reply.error is not None and reply.status not in (401, 403, 404, 405))


def _error_of(turn: Turn) -> tuple[int, str]:
    """Less its numbers, which count the tokens of each request or give it an id."""
    return turn.reply.status, re.sub(r"\w*\d\w*", "0", turn.reply.error or "")
