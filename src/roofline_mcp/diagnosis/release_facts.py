"""The facts that follow from the engine's release, and from what it and the template do unasked."""

import re

from roofline_mcp.catalog.engines import known_engine, serves_api
from roofline_mcp.catalog.location import read_resource
from roofline_mcp.catalog.versions import is_before, is_in_range
from roofline_mcp.observations import Facts
from roofline_mcp.recording.recording import Stack


def release_facts(stack: Stack) -> Facts:
    if stack.engine is None:
        return {}
    engine, version, facts = known_engine(stack.engine), stack.engine_version, {}
    oldest = read_resource("diagnosis/programs")["old_before"].get(engine.name)
    if oldest and is_before(version, oldest):
        facts["old_engine"] = f"The release is older than {engine.title} {oldest}."
    gaps = known_engine(stack.front or engine.name).api_gaps
    firsts = [gap.until for gap in gaps if gap.until]
    if firsts and len(firsts) == len(gaps) and all(is_before(version, first) is False for first in firsts):
        facts["serves_every_route"] = f"This release of {engine.title} serves /v1/messages and /v1/responses."
    elif firsts and all(is_before(version, first) for first in firsts):
        facts["serves_only_chat"] = (
            f"This release of {engine.title} has no /v1/messages, and no calls on /v1/responses."
        )
    if not any(serves_api(stack.engine, api) for api in ("messages", "responses")):
        facts["serves_only_chat"] = f"{engine.title} has neither /v1/messages nor /v1/responses."
        facts["always_only_chat"] = ""
    return facts


def thinking_switch_facts(stack: Stack) -> Facts:
    """The template's switch for past thinking, unless the engine sets it by itself."""
    template = stack.detection and stack.detection.template
    name = (stack.model or "")[-200:].lower()
    intake = known_engine(stack.engine).intake if stack.engine else ()
    in_force = (entry for entry in intake if is_in_range(stack.engine_version, entry.since, entry.until))
    by_default = {variable for entry in in_force for variable in entry.sets.get("variables", ())}
    return {
        fact: f"This model's template leaves out past thinking unless `{switch['variable']}` is set."
        for fact, switch in read_resource("diagnosis/programs")["thinking_switches"].items()
        if switch["variable"] not in by_default
        and (switch["variable"] in template.text if template and template.text else re.search(switch["models"], name))
    }
