"""Judging a session turn by turn, in bounded memory, so that the tap can do it as the turns happen."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from roofline_mcp.catalog.clients import known_clients
from roofline_mcp.checks.issues import Blame, Issue
from roofline_mcp.checks.session import waits
from roofline_mcp.checks.session.echo import echo_issues
from roofline_mcp.checks.session.links import MOST_CONVERSATIONS, Link, Linker
from roofline_mcp.checks.session.loops import Rounds
from roofline_mcp.checks.session.replies import session_reply_issues
from roofline_mcp.checks.session.window import PromptCounts
from roofline_mcp.recording.recording import Stack
from roofline_mcp.recording.turn import Turn

_MOST_TOOL_NAMES = 500
# Nearly every client runs a call whatever reason for finishing comes with it. One that we do not know must show it.
_TOLERATED_BY_ANY = ("finish_reason",)


@dataclass(frozen=True)
class Flaw:
    """An issue of one turn."""

    number: int
    issue: Issue
    # The turn in which it came to light: the same, or a later one.
    shown_by: int

    @property
    def is_harmless(self) -> bool:
        return self.issue.blame is Blame.NOBODY


@dataclass
class _Conversation:
    counts: PromptCounts = field(default_factory=PromptCounts)
    rounds: Rounds = field(default_factory=Rounds)
    # Its last turn whose reply had a fault of its own, which no client can be expected to send back whole.
    last_faulty: int | None = None
    # Its last turn, if the client hung up on that.
    abandoned: Link | None = None
    # What is wrong with its last turn, unless the client goes on to run that call.
    on_trial: list[Flaw] = field(default_factory=list)


class SessionChecker:
    def __init__(self, stack: Stack) -> None:
        client = known_clients().get(stack.client or "")
        self._tolerated = client.requests.tolerates if client and client.requests else _TOLERATED_BY_ANY
        self._is_proven = self._tolerated is not _TOLERATED_BY_ANY
        self._window = stack.context_tokens
        self._linker = Linker()
        self._conversations: dict[int, _Conversation] = {}
        self._tools: set[str] = set()
        self._slowest_s = 0.0

    def add(self, number: int, turn: Turn) -> tuple[Link, list[Flaw]]:
        """The turn in its place, and what it shows to be wrong with itself or with earlier ones."""
        link = self._linker.link(number, turn)
        if len(self._tools) < _MOST_TOOL_NAMES:
            self._tools |= {*turn.request.tools, *(call.name for call in turn.reply.calls if call.name)}
        found = self._own_issues(link)
        own = [replace(issue, blame=Blame.NOBODY) if issue.kind in self._tolerated else issue for issue in found]
        if link.is_side:
            return link, [Flaw(number, issue, number) for issue in own]
        conversation = self._conversation(link)
        flaws = [*self._of_the_turn_before(link, conversation), *(Flaw(number, issue, number) for issue in own)]
        flaws += (Flaw(*cut, number) for cut in conversation.counts.issues(link, self._window))
        conversation.on_trial = [Flaw(number, issue, number) for issue in found if issue.kind in self._tolerated]
        if any(issue.blame is not Blame.NOBODY for issue in own):
            conversation.last_faulty = number
        if loop := conversation.rounds.add(link):
            flaws.append(Flaw(*loop, number))
        conversation.abandoned = link if waits.is_abandoned(turn) else None
        if turn.reply.usable and turn.timing:
            self._slowest_s = max(self._slowest_s, turn.timing.first_output_s or turn.timing.total_s or 0)
        return link, flaws

    def close(self) -> Iterator[Flaw]:
        """What shows only in that nothing followed."""
        for link in filter(None, (conversation.abandoned for conversation in self._conversations.values())):
            if issue := waits.last_wait_issue(link.turn, self._slowest_s):
                yield Flaw(link.number, issue, link.number)
        if not self._is_proven:
            yield from (flaw for conversation in self._conversations.values() for flaw in conversation.on_trial)

    def _own_issues(self, link: Link) -> list[Issue]:
        if timeout := waits.timeout_issue(link.turn):
            return [timeout]
        return session_reply_issues(link, link.turn.request.tools or self._tools, self._window)

    def _conversation(self, link: Link) -> _Conversation:
        conversations = self._conversations
        conversations[link.conversation] = conversations.pop(link.conversation, _Conversation())
        if len(conversations) > MOST_CONVERSATIONS:
            del conversations[next(iter(conversations))]
        return conversations[link.conversation]

    def _of_the_turn_before(self, link: Link, conversation: _Conversation) -> Iterator[Flaw]:
        if not (link.earlier and link.earlier_number):
            return
        if conversation.on_trial and not self._is_proven:
            self._is_proven = link.adds("tool")
            yield from () if self._is_proven else conversation.on_trial
        if link.relation == "retry" and waits.is_abandoned(link.earlier) and not link.turn.noted:
            yield Flaw(link.earlier_number, waits.retried_issue(link.earlier), link.number)
        elif conversation.last_faulty != link.earlier_number:
            yield from (Flaw(link.earlier_number, issue, link.number) for issue in echo_issues(link))
