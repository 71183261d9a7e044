"""Whether and how a client can switch a model's thinking off."""

import json
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from roofline_mcp.catalog.engines import ClientTraits, known_engine
from roofline_mcp.catalog.traits import client_traits
from roofline_mcp.engines.server import ServerFacts
from roofline_mcp.models.detection import Detection, TemplateKwargs
from roofline_mcp.vocabulary import Api, Engine

_WHY = "Coding agents are usually quicker and cheaper without thinking."
# What most templates with a switch call it.
_USUAL_SWITCH = {"enable_thinking": False}


@dataclass(frozen=True)
class Thinking:
    advice: str
    request_fields: Mapping[str, Any] = field(default_factory=dict)
    # It should be off, and the client's requests cannot do that.
    stays_on: bool = False


def thinking_for(api: Api, facts: ServerFacts, detection: Detection | None, *, wanted: bool) -> Thinking:
    """What to send, and what to tell the user. `wanted` leaves the model's own default in place."""
    traits = client_traits(facts.engine, facts.version)
    thinks = _thinks(detection)
    if api == "messages" and traits.thinking_needs_parser and facts.has_reasoning_parser is False:
        advice = "These settings ask for no thinking: with no reasoning parser, the engine refuses such a request."
        advice += " The model thinks all the same, in its answers. Diagnose the backend first." if thinks else ""
        return Thinking(advice, traits.thinking_off[api], stays_on=bool(thinks))
    if thinks is False:
        return Thinking("This model does not think, so there is nothing to switch off.")
    if detection is None or thinks is None or not (detection.thinking_switch or detection.template):
        return _for_unknown_switch(api, facts, thinks, wanted)
    switch = detection.thinking_switch
    if not switch:
        return Thinking("This model thinks, and its chat template has no switch for that.", stays_on=not wanted)
    fields = _request_fields(api, traits, switch)
    if not fields:
        advice = f"This client's requests cannot switch thinking off here. {_at_launch(facts.engine, switch)}"
        return Thinking(f"{advice} {_WHY}", stays_on=not wanted)
    if not wanted:
        return Thinking(f"These settings switch thinking off with {json.dumps(fields)} in each request.", fields)
    default = "may think" if detection.thinks_by_default is False else "thinks"
    return Thinking(
        f"This model {default} before it answers. {_WHY} To switch it off with no restart, render these settings "
        f"again with `thinking` false (--no-thinking), which sends {json.dumps(fields)}."
    )


def _thinks(detection: Detection | None) -> bool | None:
    if detection and detection.reasoning:
        return True
    return None if detection is None or detection.confidence == "unknown" else False


def _for_unknown_switch(api: Api, facts: ServerFacts, thinks: bool | None, wanted: bool) -> Thinking:
    state = (
        "This model thinks, and its switch is not known." if thinks else "It is not known whether this model thinks."
    )
    fields = _request_fields(api, client_traits(facts.engine, facts.version), _USUAL_SWITCH)
    if not fields:
        return Thinking(
            f"{state} The usual switch may help. {_at_launch(facts.engine, _USUAL_SWITCH)}", stays_on=not wanted
        )
    if wanted:
        return Thinking(f"{state} {_WHY} To try the usual switch, set `thinking` false (--no-thinking).")
    return Thinking(f"{state} These settings send the usual switch, {json.dumps(fields)}.", fields)


def _request_fields(api: Api, traits: ClientTraits, switch: TemplateKwargs) -> dict[str, Any]:
    """Empty when no request on this API reaches the switch."""
    generic = dict(traits.thinking_off.get(api, {}))
    if api in traits.takes_switch:
        return generic | {"chat_template_kwargs": dict(switch)}
    reached = traits.thinking_off_sets
    is_reached = reached is None or all(name in reached and value is False for name, value in switch.items())
    return generic if is_reached else {}


def _at_launch(engine: Engine | None, switch: TemplateKwargs) -> str:
    if engine and (option := known_engine(engine).options.get("chat_template_kwargs")):
        return f"Launch the engine with {shlex.join([option.flag, json.dumps(dict(switch))])}."
    return f"Set the chat template's {json.dumps(dict(switch))} in the engine."
