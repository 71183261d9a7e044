"""The fields of a request that turn a model's thinking on or off."""

from roofline_mcp.catalog.traits import client_traits
from roofline_mcp.engines.server import ServerFacts
from roofline_mcp.json_values import Json
from roofline_mcp.models.detection import Detection
from roofline_mcp.vocabulary import Api

# Templates read one or the other.
_USUAL_SWITCHES = ("enable_thinking", "thinking")


def thinking_fields(facts: ServerFacts, model: Detection | None, api: Api, *, thinks: bool) -> Json:
    traits = client_traits(facts.engine, facts.version)
    own = (traits.thinking_on if thinks else traits.thinking_off).get(api, {})
    if api not in traits.takes_switch:
        return own
    switch = model and (model.thinking_on_switch if thinks else model.thinking_switch)
    return own | {"chat_template_kwargs": dict(switch or dict.fromkeys(_USUAL_SWITCHES, thinks))}
