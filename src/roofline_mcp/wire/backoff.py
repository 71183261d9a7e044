"""Waiting for a server that says it is busy, for as long as it asks, with all our requests to it."""

import contextlib
import itertools
import math
import time
from collections.abc import Awaitable, Callable, Mapping
from email.utils import parsedate_to_datetime
from typing import Protocol, TypeVar

import anyio

# The last is what Anthropic's API, and gateways that copy it, send when overloaded.
BUSY_STATUSES = (429, 503, 529)
# For one request. Most rate limits are by the minute, and this outlasts two.
PATIENCE_S = 130
_FIRST_PAUSE_S = 0.5
# The pauses double, so these come to 63, 15 and 3 seconds. A server that has served nothing, and does not say when it
# will, is more likely down than busy.
_TRIES, _TRIES_IF_ONLY_PROMISED, _TRIES_WITH_NO_SIGN = 7, 5, 3


class Answer(Protocol):
    @property
    def status(self) -> int: ...
    @property
    def headers(self) -> Mapping[str, str]: ...


AnswerT = TypeVar("AnswerT", bound=Answer)


def retry_after_s(answer: Answer) -> float | None:
    """The wait that its `Retry-After` asks for, as seconds or as a date."""
    text = answer.headers.get("retry-after", "")
    with contextlib.suppress(ValueError):
        return seconds if 0 <= (seconds := float(text)) < math.inf else None
    with contextlib.suppress(ValueError, OverflowError):
        # The server's clock may be far from ours.
        sent = parsedate_to_datetime(answer.headers["date"]).timestamp() if "date" in answer.headers else time.time()
        return max(parsedate_to_datetime(text).timestamp() - sent, 0)
    return None


class Backoff:
    def __init__(self) -> None:
        # Whether the server has run the model for us.
        self.has_served = False
        self._until = -math.inf
        self._one_at_a_time = anyio.Lock()

    @property
    def has_held(self) -> bool:
        return self._until > -math.inf

    @property
    def left_s(self) -> float:
        return max(self._until - anyio.current_time(), 0)

    async def wait(self) -> None:
        while self.left_s:
            await anyio.sleep_until(self._until)

    def hold(self, refusal: Answer, patience_s: float = PATIENCE_S, tries: int = 0) -> bool:
        """Keep every request back for a while. False if that would take longer than `patience_s`."""
        pause_s = max(retry_after_s(refusal) or 0, _FIRST_PAUSE_S * 2**tries)
        if pause_s <= PATIENCE_S:
            self._until = max(self._until, anyio.current_time() + pause_s)
        return pause_s <= patience_s

    async def retry(
        self, refusal: AnswerT, send: Callable[[], Awaitable[AnswerT]], patience_s: float = PATIENCE_S
    ) -> AnswerT:
        """The first answer that is not a refusal, or else the last one. Refused requests take turns."""
        answer, give_up_at = refusal, anyio.current_time() + patience_s
        if not self.hold(answer, patience_s):
            return answer
        async with self._one_at_a_time:
            for tries in itertools.count(1):
                if anyio.current_time() + self.left_s > give_up_at:
                    break
                await self.wait()
                answer = await send()
                is_worth_another = answer.status in BUSY_STATUSES and tries < self._most_tries(answer)
                if not (is_worth_another and self.hold(answer, tries=tries)):
                    break
        return answer

    def _most_tries(self, refusal: Answer) -> int:
        if self.has_served:
            return _TRIES
        return _TRIES_WITH_NO_SIGN if retry_after_s(refusal) is None else _TRIES_IF_ONLY_PROMISED
