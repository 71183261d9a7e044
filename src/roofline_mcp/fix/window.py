"""The context window that a server has, and the one to raise it to."""

import re

from roofline_mcp.catalog.engines import known_engine
from roofline_mcp.catalog.steps import AGENT_CONTEXT
from roofline_mcp.diagnosis.diagnose import Diagnosis

# How the engines' refusals name the window, and then any count of tokens.
_WINDOW = re.compile(
    r"(?:context (?:length|size|window)(?: (?:is|of) only| is| of)?|(?:model|allowed) length(?: of)?|max_model_len"
    r"|max_(?:total|num)_tokens|\bn_ctx|\blimit)[\"'\\ :=(]{1,5}(\d{3,8})\b"
)
_TOKENS = re.compile(r"\b(\d{3,7}) (?:\w{1,10} )?tokens|(?:prompt|n_prompt_tokens)[\"'\\ :=]{1,5}(\d{3,7})\b")
_OUTPUT_BUDGET = re.compile(r"\b(\d{3,7}) (?:output tokens|(?:in|for) the completion)|is too large: (\d{3,7})\b")
# No model has a larger window, so a larger count is no window to ask for.
_LARGEST_WINDOW = 1 << 20


def larger_window(diagnosis: Diagnosis) -> int | None:
    """The context window to advise, in tokens.

    None when the window is as large as an agent needs or the model allows, or the output budget is what fills it.
    """
    window, detection = _window(diagnosis) or 0, diagnosis.stack.detection
    # A server tells the window that it runs with, and only a model's files tell what it was trained for.
    most = detection.context_tokens if detection and detection.source != "server" else None
    if window >= min(AGENT_CONTEXT, most or AGENT_CONTEXT):
        return None
    # A window of half that size is all that many models have, and it holds an agent's prompt.
    if window >= AGENT_CONTEXT // 2 and any(budget > window * 3 // 4 for budget in _counts(_OUTPUT_BUDGET, diagnosis)):
        return None
    asked_for = [tokens for tokens in _counts(_TOKENS, diagnosis) if tokens < _LARGEST_WINDOW]
    # The next power of two.
    wanted = max([AGENT_CONTEXT, *(1 << tokens.bit_length() for tokens in asked_for)])
    return min(wanted, most or wanted)


def _window(diagnosis: Diagnosis) -> int | None:
    """A refusal names the window that was in force, whatever the launch asks for."""
    stack, command = diagnosis.stack, diagnosis.stack.command
    if named := next(filter(None, map(_WINDOW.search, _refusals(diagnosis))), None):
        return int(named[1])
    if stack.context_tokens or not (command and command.context):
        return stack.context_tokens
    is_shared = known_engine(command.engine).command.slots_share_context
    return command.context // (command.slots or 1) if is_shared else command.context


def _counts(pattern: re.Pattern[str], diagnosis: Diagnosis) -> list[int]:
    return [int(found[1] or found[2]) for line in _refusals(diagnosis) for found in pattern.finditer(line)]


def _refusals(diagnosis: Diagnosis) -> list[str]:
    return [seen.line for seen in diagnosis.sightings if seen.signature.rule.leading_cause == "context_too_small"]
