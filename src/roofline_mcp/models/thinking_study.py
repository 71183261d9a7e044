"""What a template shows of a model's thinking: its markers, its switch, and how the prompt leaves it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

from roofline_mcp.catalog import formats
from roofline_mcp.catalog.formats import Switch
from roofline_mcp.models import turns
from roofline_mcp.models.call_study import CALL, TOOLS, CallStudy, attempt
from roofline_mcp.models.conversation import AssistantTurn, Conversation
from roofline_mcp.models.detection import TemplateKwargs
from roofline_mcp.models.sandbox import Render

_WORD = re.compile(r"[a-z_]+")
_MOST_VARIABLES = 16
THOUGHT = "THOUGHT7"

# How a prompt ends: inside the thinking block, after an empty one, or with the choice left to the model.
State = Literal["open", "closed", "free"]
# "asks": some prompt asks for thinking. "forbids": every prompt closes the block. "knows": the template only handles
# past thinking, which those of some models that never think do too.
Stance = Literal["asks", "forbids", "knows"]


@dataclass(frozen=True)
class ThinkingStudy:
    style: str | None
    stance: Stance | None
    has_unknown_markers: bool
    opens: bool
    by_default: bool
    off: TemplateKwargs | None
    on: TemplateKwargs | None
    # The prompt for a plain question.
    prompt: str


def study_thinking(render: Render, calls: CallStudy, source: str | None) -> ThinkingStudy:
    """`source` is the template's text, where it is known."""
    plain = Conversation()
    if not (prompt := attempt(render, plain, calls.dialect).text):
        plain, prompt = Conversation(TOOLS), calls.prompt
    state = prompt_state(prompt)
    switch, on_prompt, off_prompt = _find_switch(render, plain, calls, source) or (None, "", "")
    prompts = (prompt, on_prompt, off_prompt)
    in_prompts = _first_style(*map(turns.after_question, prompts), *prompts)
    past_turns = () if in_prompts else tuple(_past_thinking(render, calls))
    style = in_prompts or _first_style(*past_turns, source or "")
    stance: Stance | None = "knows" if style else None
    if style and (switch or in_prompts or _has_effort_levels(render, plain, calls)):
        stance = "forbids" if state == "closed" and not switch else "asks"
    return ThinkingStudy(
        style,
        stance,
        has_unknown_markers=not style and any(THOUGHT in turn for turn in past_turns),
        opens=state == "open",
        by_default=state != "closed" and prompt != off_prompt,
        off={switch.variable: switch.off} if switch else None,
        on={switch.variable: switch.on} if switch else None,
        prompt=prompt,
    )


def prompt_state(prompt: str) -> State:
    tail = turns.after_question(prompt).rstrip()
    style_id = formats.classify_thinking_text(tail)
    if style_id is None:
        return "free"
    style = formats.reasoning_style(style_id)
    last_marker = ["", *turns.MARKER.findall(tail)][-1]
    return "closed" if style.closes in tail or last_marker.startswith("</") else "open"


def _find_switch(
    render: Render, plain: Conversation, calls: CallStudy, source: str | None
) -> tuple[Switch, str, str] | None:
    for switch, is_known in _switches_to_try(source):
        on, off = (_prompt_with(render, plain, calls, switch.variable, value) for value in (switch.on, switch.off))
        if not (on and off) or on == off:
            continue
        states = prompt_state(on), prompt_state(off)
        if states[0] != states[1] and (states[0] == "closed" or states[1] == "open"):
            return Switch(switch.variable, switch.off, switch.on), off, on
        if states[0] != states[1] or (is_known and states[1] != "open"):
            return switch, on, off
    return None


def _switches_to_try(source: str | None) -> Iterator[tuple[Switch, bool]]:
    """Each with whether any change to the prompt proves it, and not only a change to the thinking block."""
    words = dict.fromkeys(_WORD.findall(source or ""))
    for switch in formats.known_switches():
        if source is None or switch.variable in words:
            # A template that prints any effort that it is given has no "none".
            names_value = any(f"{quote}{switch.off}{quote}" in (source or "") for quote in "'\"")
            yield switch, names_value or not isinstance(switch.off, str)
    others = [word for word in words if len(word) < 40 and ("think" in word or "reason" in word)]
    for variable in others[:_MOST_VARIABLES]:
        yield Switch(variable, on=True, off=False), False


def _has_effort_levels(render: Render, plain: Conversation, calls: CallStudy) -> bool:
    low, high = (_prompt_with(render, plain, calls, "reasoning_effort", level) for level in ("low", "high"))
    return bool(low and high) and low != high


def _prompt_with(render: Render, plain: Conversation, calls: CallStudy, variable: str, value: bool | str | int) -> str:
    return attempt(render, replace(plain, template_kwargs={variable: value}), calls.dialect).text


def _past_thinking(render: Render, calls: CallStudy) -> Iterator[str]:
    with_call = Conversation(TOOLS, AssistantTurn((CALL,), THOUGHT), with_results=True)
    for conversation in (with_call, Conversation(turn=AssistantTurn(thinking=THOUGHT, answer="Done."))):
        yield turns.after_question(attempt(render, conversation, calls.dialect).text)


def _first_style(*texts: str) -> str | None:
    return next(filter(None, map(formats.classify_thinking_text, texts)), None)
