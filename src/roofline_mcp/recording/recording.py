"""A stack and its turns: all that a source hands on, and all that is judged."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Literal, Self

from roofline_mcp.catalog.engines import known_engine
from roofline_mcp.engines.arguments import EngineCommand
from roofline_mcp.engines.server import ServerFacts
from roofline_mcp.models.detection import Detection
from roofline_mcp.observations import Facts
from roofline_mcp.recording.prompt_change import PromptChange
from roofline_mcp.recording.turn import Probe, Turn
from roofline_mcp.vocabulary import EndReason, Engine, Front

_SHORTEST_SILENCE_S = 5


@dataclass(frozen=True)
class Stack:
    """What is known of the programs and the model behind an address. Any part may be missing."""

    url: str | None = None
    uses_key: bool = False
    engine: Engine | None = None
    # The title of an engine that was named and is none of ours.
    other_engine: str | None = None
    engine_version: str | None = None
    model: str | None = None
    command: EngineCommand | None = None
    # It was read from the launch file, which may have been edited since the engine started.
    command_may_be_stale: bool = False
    # What the server says of itself.
    facts: ServerFacts | None = None
    detection: Detection | None = None
    # The SHA-256 of the chat template, which is kept where its text is not.
    template_hash: str | None = None
    client: str | None = None
    # The title of a client that has no file of its own, such as Goose.
    other_client: str | None = None
    client_version: str | None = None
    proxy: str | None = None
    proxy_version: str | None = None

    @property
    def front(self) -> Front | None:
        """The front end that the command or the server shows, or else the engine."""
        shown = (part.front_end for part in (self.command, self.facts) if part and part.front_end)
        return next((name for name in shown if known_engine(name).name == self.engine), self.engine)

    @property
    def context_tokens(self) -> int | None:
        return self.facts.context_tokens if self.facts else None

    @property
    def has_unknown_engine(self) -> bool:
        """Whether there is an engine, named or met, that is none of ours. Its user gets nobody's flags."""
        return self.engine is None and bool(self.other_engine or self.url or (self.facts and self.facts.served_models))

    def as_told(self, facts: ServerFacts, command: EngineCommand | None) -> Self:
        """This stack with what its server says of itself, and what the server's command adds to that."""
        if command and known_engine(command.engine).identity.hides_window:
            facts = replace(facts, context_tokens=facts.context_tokens or command.context)
        return replace(
            self,
            engine=facts.engine or (command.engine if command else None),
            engine_version=facts.version or (command.version if command else None),
            model=facts.model_source or facts.model,
            command=command,
            facts=facts,
            proxy=facts.proxy,
        )

    def corrected_by(self, better: "Stack") -> Self:
        """This stack, with every part that `better` knows in place of its own."""
        parts = {part.name: getattr(better, part.name) for part in fields(better)}
        return replace(self, **{name: part for name, part in parts.items() if part})

    def fit_to_store(self) -> Self:
        """This stack without its keys, and without the text of its templates."""
        command = self.command and replace(self.command, api_key=None, values={})
        detection = self.detection and replace(self.detection, own_template=None)
        if detection and detection.template:
            detection = replace(detection, template=replace(detection.template, text="", tokens={}), special_tokens=())
        facts = self.facts and replace(self.facts, chat_template=None)
        return replace(self, command=command, facts=facts, detection=detection)


@dataclass(frozen=True)
class Account:
    """What a person wrote or pasted around any turns. What a conversation says is in none of its texts."""

    # All of it, however long.
    whole: str
    # The part that is read in depth, and the same without any request or reply.
    text: str
    outside_turns: str
    # What its broken objects show.
    circumstances: Facts = field(default_factory=dict)


@dataclass(frozen=True)
class Origin:
    """The file that a session was read from."""

    kind: Literal["recording", "transcript"]
    # What to give as `session` to read it again.
    name: str
    # Records that are damaged, or of a kind that we do not know.
    skipped: int = 0
    # Sentences of our own on what else is missing from it.
    gaps: tuple[str, ...] = ()


@dataclass(frozen=True)
class Speed:
    """How fast a smoke test went, over all its requests together."""

    seconds: float
    replies: int
    # Those that were planned or asked for, whether or not they came.
    wanted: int
    # None until the server has written enough to measure.
    tokens_per_s: float | None = None
    # How long the whole run would take at this speed.
    needed_s: float | None = None
    model_thinks: bool = False
    # Since the last token.
    silent_s: float = 0

    @property
    def has_fallen_silent(self) -> bool:
        """Whether the silence is so long that the speed before it says nothing of the time left."""
        return self.silent_s > max(self.seconds / 2, _SHORTEST_SILENCE_S)

    @property
    def left_s(self) -> float:
        return max((self.needed_s or 0) - self.seconds, 0)

    @property
    def rate(self) -> str:
        speed = self.tokens_per_s or 0
        return f"{speed:,.0f} tokens a second" if speed >= 10 else f"{speed:.2g} tokens a second"


@dataclass(frozen=True)
class EarlyEnd:
    """Why a smoke test stopped before its last reply."""

    reason: EndReason
    # A sentence of our own, which names the requests that were open where that matters.
    detail: str
    # The names of those that had not had all their replies.
    unfinished_probes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Recording:
    stack: Stack
    turns: Sequence[Turn] = ()
    # The probes of a smoke test, those that had no turn too, and how often each was run.
    probes: Sequence[Probe] = ()
    rounds: int = 1
    # The same probes on the engine, where these went through a proxy.
    direct: "Recording | None" = None
    speed: Speed | None = None
    early_end: EarlyEnd | None = None
    # A sentence for each thing that the servers behind one address say differently of themselves.
    differing_facts: Sequence[str] = ()
    account: Account | None = None
    # Only for a session, whose turns are in the order sent and numbered from 1.
    origin: Origin | None = None
    # By a turn's number, where the server was asked to render its prompt and that of the turn before.
    prompt_changes: Mapping[int, PromptChange] = field(default_factory=dict)

    @property
    def engine_stack(self) -> Stack:
        """The stack to diagnose: behind a proxy, that of the engine."""
        if self.direct is None:
            return self.stack
        return replace(self.direct.stack, client=self.stack.client, proxy=self.stack.proxy)
