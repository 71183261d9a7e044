"""What the other replies of a smoke test say is normal for one of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from roofline_mcp.checks.issues import Blame
from roofline_mcp.checks.prompts import prompt_issues
from roofline_mcp.observations import Symptom
from roofline_mcp.recording.turn import Turn, Way

# More than this for the simplest call means that the count includes thinking that we were not shown.
_MOST_TOKENS_OF_ONE_CALL = 70
CHARACTERS_PER_TOKEN = 4
# No tokenizer packs more of our texts into a token.
MOST_CHARACTERS_PER_TOKEN = 9


@dataclass(frozen=True)
class Norms:
    """What holds across the replies that came one way. The defaults claim nothing."""

    context_tokens: int | None = None
    # What the simplest call costs, if the server's counts can be believed.
    tokens_of_one_call: int | None = None
    counts_prompts: bool = False
    loses_messages: bool = False
    # Whether a request with tools was served this way, and whether one was served in any way.
    serves_tools: bool = False
    serves_tools_somehow: bool = False
    # Whether the model, offered tools and left free, ever ended its turn without a call.
    ends_in_prose: bool = True
    ends_without_tools: bool = False

    @classmethod
    def of(cls, way: Way, turns: Sequence[Turn], context_tokens: int | None) -> Self:
        usable = [turn for turn in turns if turn.reply.usable and turn.way == way]
        free = [turn for turn in usable if turn.request.tools and turn.request.tool_choice == "auto"]
        one_calls = [turn for turn in free if turn.probe.name.endswith("one_call") and len(turn.reply.calls) == 1]
        cost = max(filter(None, map(tokens_in_calls, one_calls)), default=0)
        counts_vary = len({turn.reply.output_tokens for turn in usable} - {None}) > 2
        found = [(issue.symptom, issue.blame) for turn in usable for issue in prompt_issues(turn, counts_prompts=False)]
        return cls(
            context_tokens,
            cost if counts_vary and 0 < cost <= _MOST_TOKENS_OF_ONE_CALL else None,
            counts_prompts=len({turn.reply.prompt_tokens for turn in usable} - {None}) > 1,
            loses_messages=(Symptom.MESSAGE_NOT_IN_PROMPT, Blame.STACK) in found,
            serves_tools=bool(free),
            serves_tools_somehow=any(turn.has_sound_call for turn in turns),
            ends_in_prose=any(turn.reply.finish == "stop" and not turn.reply.calls for turn in free),
            ends_without_tools=any(turn.reply.finish == "stop" and not turn.request.tools for turn in usable),
        )


def tokens_in_calls(turn: Turn) -> int | None:
    """The output tokens that prose and thinking do not account for, if there is too little of those to matter."""
    prose = len(turn.reply.content.strip()) + len(turn.reply.reasoning.strip())
    if turn.reply.output_tokens is None or prose > 12 * CHARACTERS_PER_TOKEN:
        return None
    return turn.reply.output_tokens - prose // CHARACTERS_PER_TOKEN
