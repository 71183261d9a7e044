"""What a model would write for known calls, for a proof to run through an engine's parsers."""

import contextlib
import re
from collections.abc import Sequence
from dataclasses import replace

from roofline_mcp.catalog import formats
from roofline_mcp.catalog.formats import CallFormat
from roofline_mcp.engines.server import Server
from roofline_mcp.json_values import spellings
from roofline_mcp.models import turns
from roofline_mcp.models.call_study import attempt, study_calls
from roofline_mcp.models.conversation import AssistantTurn, Conversation
from roofline_mcp.models.detection import Detection, TemplateKwargs
from roofline_mcp.models.sample import LISTED_TOOLS, TURNS, Sample, Samples, tools_for
from roofline_mcp.models.sample_variants import closing_marker, has_text_around_calls, variants, with_markers
from roofline_mcp.models.sandbox import Render, TemplateUnusable, with_template
from roofline_mcp.models.study import with_server
from roofline_mcp.models.thinking_study import prompt_state
from roofline_mcp.models.writer import writer_template

_THOUGHT, _ANSWER = TURNS["thinking"].thinking, TURNS["thinking"].answer


async def render_samples(detection: Detection, server: Server | None = None) -> Samples:
    """From the model's own template, or the server that renders it; else from the catalog's writer; else none."""
    call_format = formats.call_format(detection.call_format) if detection.call_format else None
    samples = await _own_samples(detection, call_format, server) if detection.keeps_calls else ()
    misspelt = call_format.misspelt if call_format else None
    if samples and not (misspelt and any(re.search(misspelt, sample.text) for sample in samples)):
        return Samples(samples, _markers(samples, detection), "template")
    return await format_samples(detection.call_format, detection.reasoning, detection)


async def _own_samples(
    detection: Detection, call_format: CallFormat | None, server: Server | None
) -> tuple[Sample, ...]:
    def work(render: Render) -> tuple[Sample, ...]:
        return _Sampler(render, detection).samples()

    with contextlib.suppress(TemplateUnusable):
        if detection.template:
            return await with_template(detection.template, work)
        # A server renders no conversation that ends with the calls, so only a marker shows where they end.
        if server and detection.source == "server" and closing_marker(call_format):
            return await with_server(server, work)
    return ()


async def format_samples(
    call_format: str | None, reasoning: str | None = None, like: Detection | None = None
) -> Samples:
    """From our own writers. `like` is a model whose way of switching thinking they follow."""
    markup = formats.call_format(call_format) if call_format else None
    reasoning = reasoning or (markup.reasoning if markup else None)
    style = formats.reasoning_style(reasoning) if reasoning else None
    switch = (like.thinking_on_switch if like else None) or (style.switch if style else None)
    if style and like and like.source == "name" and not switch:
        # Its template may have any of them, and some parsers read thinking only when theirs is on.
        switch = {known.variable: True for known in formats.known_switches() if known.on is True}
    detection = Detection("", "name", call_format=call_format, reasoning=reasoning, thinking_on_switch=switch or None)
    template = writer_template(markup, style)
    samples = await with_template(template, lambda render: _Sampler(render, detection).samples())
    return Samples(samples, _markers(samples, detection), "catalog")


class _Sampler:
    def __init__(self, render: Render, detection: Detection) -> None:
        self._render, self._detection = render, detection
        self._format = formats.call_format(detection.call_format) if detection.call_format else None
        self._style = formats.reasoning_style(detection.reasoning) if detection.reasoning else None
        self._study = study_calls(render)
        call_id = self._format.call_id if self._format else None
        self._dialect = replace(self._study.dialect, call_id=call_id) if call_id else self._study.dialect
        self._renderings: dict[str, str] = {}

    def samples(self) -> tuple[Sample, ...]:
        made = (self._sample(name, turn) for name, turn in TURNS.items() if self._applies(turn))
        written = {sample.name: sample for sample in made if sample and _has_its_values(sample)}
        quoting = (each for sample in written.values() for each in with_markers(sample, self._format, self._style))
        return (*quoting, *variants(written, self._format, self._style))

    def _applies(self, turn: AssistantTurn) -> bool:
        if turn.thinking and not self._style:
            return False
        if turn.calls and turn.answer and not has_text_around_calls(self._format, self._style):
            return False
        return not turn.calls or bool(self._study.turn and (len(turn.calls) == 1 or self._study.parallel_calls))

    def _sample(self, name: str, turn: AssistantTurn) -> Sample | None:
        detection, style = self._detection, self._style
        if style and not detection.thinking_switch:
            # A model that cannot be told not to think does so before every call.
            turn = replace(turn, thinking=turn.thinking or _THOUGHT)
        kwargs = (detection.thinking_on_switch if turn.thinking else detection.thinking_switch) or {}
        prompt = self._rendered(Conversation(LISTED_TOOLS, template_kwargs=kwargs))
        text = self._written(prompt, turn, kwargs) if prompt else None
        if text is None:
            return None
        is_open = prompt_state(prompt) == "open"
        if style and not (turn.thinking and turn.thinking in text):
            text = turns.without_empty_thinking(text, style)
            if turn.thinking:
                # Many templates drop past thinking, which the model wrote all the same.
                text = ("" if is_open else style.opens) + turn.thinking + style.closes + text
        if turn.calls and turn.answer:
            text = turns.with_text_before_calls(text, turn.answer, style)
        return Sample(name, prompt, text, turn.calls, turn.thinking, turn.answer, kwargs, is_open, tools_for(turn))

    def _rendered(self, conversation: Conversation) -> str:
        """Most samples share their prompt and their ending, and each rendering is a request to another process."""
        key = repr((conversation.turn, conversation.with_results, conversation.template_kwargs))
        if key not in self._renderings:
            self._renderings[key] = attempt(self._render, conversation, self._dialect).text
        return self._renderings[key]

    def _written(self, prompt: str, turn: AssistantTurn, kwargs: TemplateKwargs) -> str | None:
        """Without any text beside the calls, which many templates drop or move."""
        expected, turn = (turn.calls[-1].name, replace(turn, answer="")) if turn.calls else (turn.answer, turn)
        for with_results in (False, True):
            rendered = self._rendered(Conversation(LISTED_TOOLS, turn, with_results, kwargs))
            if expected in (text := turns.assistant_turn(prompt, rendered)):
                return self._without_call_ending(text, kwargs) if turn.calls else self._without_answer_ending(text)
        return None

    def _without_call_ending(self, text: str, kwargs: TemplateKwargs) -> str:
        closing = closing_marker(self._format)
        if closing and closing in text:
            return text[: text.rindex(closing) + len(closing)]
        answered = self._rendered(Conversation(LISTED_TOOLS, AssistantTurn(answer=_ANSWER), False, kwargs))
        return turns.without_ending(text, turns.after_question(answered).rpartition(_ANSWER)[2])

    def _without_answer_ending(self, text: str) -> str:
        before, answer, after = text.rpartition(_ANSWER)
        closing = self._style.answer.partition("{}")[2] if self._style else ""
        return before + answer + (closing if after.startswith(closing) else "")


def _has_its_values(sample: Sample) -> bool:
    """A template that trims or escapes a past call's strings does not show what the model wrote."""
    strings = [value for call in sample.calls for value in call.arguments.values() if isinstance(value, str)]
    return all(any(spelling in sample.text for spelling in spellings(value)) for value in strings)


def _markers(samples: Sequence[Sample], detection: Detection) -> tuple[str, ...]:
    """The tokenizer's own list where there is one. Parsers also look up markers that no sample happens to hold."""
    style = formats.reasoning_style(detection.reasoning) if detection.reasoning else None
    texts = [style.opens + style.closes if style else "", detection.template.text if detection.template else ""]
    texts += formats.call_format(detection.call_format).tokens if detection.call_format else ()
    texts += (sample.prompt + sample.text for sample in samples)
    seen = dict.fromkeys(marker for text in texts for marker in turns.MARKER.findall(text))
    return tuple(detection.special_tokens or list(seen)[:500])
