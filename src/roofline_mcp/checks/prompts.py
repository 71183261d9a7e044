"""Whether the parts of a request reached the model's prompt, from the look-ups that were recorded with its turn."""

from collections.abc import Iterable, Iterator

from roofline_mcp.checks.issues import Blame, Issue
from roofline_mcp.observations import Symptom
from roofline_mcp.recording.turn import Lookup, PromptPart, Turn

_SHOWN_OF_A_PROMPT = 2000
# What the absence of each part is.
_ABSENCES: dict[PromptPart, tuple[Symptom, Blame]] = {
    "tools": (Symptom.TOOLS_NOT_IN_PROMPT, Blame.STACK),
    "namespaced_tools": (Symptom.FEATURE_IGNORED, Blame.STACK),
    "result": (Symptom.RESULT_NOT_IN_PROMPT, Blame.STACK),
    "message": (Symptom.MESSAGE_NOT_IN_PROMPT, Blame.STACK),
    # A late one carries only notices, so the client works without it.
    "late_message": (Symptom.MESSAGE_NOT_IN_PROMPT, Blame.NOBODY),
    # Some templates leave past thinking out on purpose.
    "past_thinking": (Symptom.THINKING_NOT_IN_PROMPT, Blame.NOBODY),
}
_SIGNS_OF_A_BAD_PROMPT = (
    Symptom.NO_CALL,
    Symptom.RESULT_IGNORED,
    Symptom.CALL_FORCED,
    Symptom.GIBBERISH,
    Symptom.CUT_BY_LIMIT,
    Symptom.MARKER_LEAKED,
)


def may_be_the_prompt(issues: Iterable[Issue]) -> bool:
    return any(issue.symptom in _SIGNS_OF_A_BAD_PROMPT and not issue.kind for issue in issues)


def prompt_issues(turn: Turn, *, counts_prompts: bool) -> Iterator[Issue]:
    """`counts_prompts` says that the server's counts of prompt tokens can be believed."""
    for lookup in turn.lookups:
        if lookup.part == "past_call":
            yield from _past_call_issues(turn)
        elif turn.prompt is not None and lookup.text not in turn.prompt:
            detail = f"The rendered prompt lacks {lookup.title}."
            yield Issue(*_ABSENCES[lookup.part], detail, turn.prompt[-_SHOWN_OF_A_PROMPT:])
        elif lookup.grows is False:
            yield from _uncounted(turn, lookup, counts_prompts=counts_prompts)


def reaches_prompt(turn: Turn, part: PromptPart) -> bool:
    """Whether the part was shown to arrive."""
    return any(lookup.part == part and lookup.grows for lookup in turn.lookups)


def _uncounted(turn: Turn, lookup: Lookup, *, counts_prompts: bool) -> Iterator[Issue]:
    count = f"{turn.reply.prompt_tokens:,} tokens"
    if lookup.grows_with_question:
        detail = f"The prompt lacks {lookup.title}: it stays at {count} when that part is made longer."
        if turn.prompt is not None:
            detail += " The engine's template does render it, so it is removed before the engine."
        yield Issue(*_ABSENCES[lookup.part], detail, shows="proxy" if turn.prompt else None)
    elif counts_prompts:
        detail = f"The prompt stays at {count} whatever is added to it: it is cut, with no error."
        yield Issue(Symptom.PROMPT_TRUNCATED, Blame.STACK, detail)


def _past_call_issues(turn: Turn) -> Iterator[Issue]:
    """The call's value should stand once in the question, and once more in the call."""
    values = (turn.sample.past_call or {}).values()
    if turn.prompt is not None and all(turn.prompt.count(str(value)) == 1 for value in values):
        blame = Blame.NOBODY if turn.has_answer else Blame.STACK
        detail = "The rendered prompt lacks the past call, so the model cannot tell what a result belongs to."
        yield Issue(Symptom.MESSAGE_NOT_IN_PROMPT, blame, detail, turn.prompt[-_SHOWN_OF_A_PROMPT:])
