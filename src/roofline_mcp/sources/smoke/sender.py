"""Putting questions to a server, each with a second chance where that is fair."""

import itertools
import math
import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from roofline_mcp.checks.issues import Issue
from roofline_mcp.checks.prompts import may_be_the_prompt
from roofline_mcp.checks.unanswered import is_cut_off
from roofline_mcp.concurrency import gather
from roofline_mcp.engines.server import Server
from roofline_mcp.json_values import Json
from roofline_mcp.recording.turn import Turn
from roofline_mcp.sources.smoke import budgets
from roofline_mcp.sources.smoke.guest import Guest
from roofline_mcp.sources.smoke.requests import Question
from roofline_mcp.vocabulary import Api

# Each probe of `quick`, whole and streamed.
AT_ONCE = 20
# Prose of this length may hide thinking whose markers were removed.
_LONG_ANSWER = 100
_TRIES_OF_EXTRAS, _TRIES_TO_GET_THROUGH = 4, 6
_BAD_GATEWAY = 502


class Sender:
    """Its methods raise as those of `Guest` do."""

    def __init__(self, server: Server, at_once: int = AT_ONCE, deadline: float = math.inf) -> None:
        self.server = server
        # The fields that turn thinking off, if the run asks for that.
        self.thinking_off: Mapping[Api, Json] = {}
        self._guest = Guest(server.http, at_once, deadline)
        self.questions, self.meter = self._guest.questions, self._guest.meter
        self._extras_dropped = 0
        self._lasting_errors: set[tuple[int, str]] = set()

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

    async def look_behind(self, turn: Turn, issues: Sequence[Issue]) -> None:
        """Note the raw output of a reply that is in doubt. A look-up may want its prompt next, so ask for that too."""
        is_doubtful = issues or len(turn.reply.content) > _LONG_ANSWER
        if not (is_doubtful and turn.exchange and turn.reply.usable and turn.reply.api == "chat"):
            return
        prompts = [partial(self.server.rendered_prompt, turn.request.body)] if may_be_the_prompt(issues) else []
        turn.raw_output, *_ = await gather([partial(self.server.raw_output, turn.exchange), *prompts])

    async def send(self, question: Question, budget: int | None, *, once: bool = False) -> Turn:
        """One exchange, unless our own crowding or optional fields may be why it failed and it is not `once`."""
        return await self._send(question, lambda: budget, once=once)

    async def _send(self, question: Question, budget: Callable[[], int | None], *, once: bool = False) -> Turn:
        guest = self._guest
        first = await guest.among_others(question, lambda: self._request(question, budget(), self._extras(question)[0]))
        if not (_has_failed(first) or is_cut_off(first)):
            return first
        async with guest.places.all():
            is_worth_another = _may_be_our_doing(first) and _error_of(first) not in self._lasting_errors
            turn = await self._send_again(question, first) if is_worth_another and not once else first
            await guest.end_if_lost(turn)
            return turn

    async def _send_again(self, question: Question, first: Turn) -> Turn:
        """With the server to itself. The barest request goes first, as its failure clears every optional field."""
        choices, budget = self._extras(question), first.request.max_tokens
        barest = await self._until_served(question, budget, choices[-1])
        if _has_failed(barest):
            self._lasting_errors.add(_error_of(barest))
            return barest
        for dropped, extras in enumerate(choices):
            if extras in choices[:dropped]:
                continue
            turn = barest if extras == choices[-1] else await self._until_served(question, budget, extras)
            if not _has_failed(turn):
                self._extras_dropped += dropped
                break
        # An error that went away by itself is still worth a warning.
        if first.reply.status and first.request.body == turn.request.body:
            turn.passing_error = first.reply.error
        return turn

    async def _until_served(self, question: Question, budget: int | None, extras: Json) -> Turn:
        for tries in itertools.count(1):
            turn = await self._guest.alone(question, self._request(question, budget, extras))
            if not _has_failed(turn) or tries >= _tries_for(turn, extras):
                break
        return turn

    def _request(self, question: Question, budget: int | None, extras: Json) -> Json:
        return question.request(self.server.facts.model, budget) | extras

    def _extras(self, question: Question) -> list[Json]:
        """Ever smaller sets of the fields that help us to judge, which a strict server or proxy may refuse."""
        api = question.probe.shape.api
        steady: Json = {"temperature": 0, **self.thinking_off.get(api, {})}
        if api != "chat":
            return [steady, steady, steady, {}][self._extras_dropped :]
        counted = steady | ({"stream_options": {"include_usage": True}} if question.streamed else {})
        traced = counted | self.server.raw_output_fields(streamed=question.streamed)
        return [traced, counted, steady, {}][self._extras_dropped :]


def _was_not_let_in(turn: Turn) -> bool:
    """A small server's listen queue can overflow."""
    return not turn.reply.status and turn.reply.ending in ("dropped", "unreachable")


def _has_failed(turn: Turn) -> bool:
    return turn.reply.error is not None or _was_not_let_in(turn)


def _may_be_our_doing(turn: Turn) -> bool:
    return _has_failed(turn) and turn.reply.status not in (401, 403, 404, 405)


def _tries_for(failed: Turn, extras: Json) -> int:
    """How often a request must fail before it counts. With several replicas, only one may be at fault."""
    reply = failed.reply
    if reply.status == _BAD_GATEWAY or reply.ending == "unreachable":
        return _TRIES_TO_GET_THROUGH
    if extras:
        return 1 if any(name in (reply.error or "") for name in extras) else _TRIES_OF_EXTRAS
    return 2 if reply.status == 500 else 1


def _error_of(turn: Turn) -> tuple[int, str]:
    """Less its numbers, which count the tokens of each request or give it an id."""
    return turn.reply.status, re.sub(r"\w*\d\w*", "0", turn.reply.error or "")
