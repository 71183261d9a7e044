"""Having the server render a few pairs of a session's prompts, to see where each pair parts. No model is run."""

from dataclasses import replace

import anyio
import anyio.to_thread

from roofline_mcp.catalog.cache import cache_knowledge
from roofline_mcp.catalog.traits import cache_traits
from roofline_mcp.checks.session.cache import Reuse, reuse_of
from roofline_mcp.checks.session.cache_blame import in_context
from roofline_mcp.checks.session.cache_edits import header_of
from roofline_mcp.checks.session.links import link_turns
from roofline_mcp.engines.server import Server
from roofline_mcp.json_values import Json, as_dict, as_dicts
from roofline_mcp.recording.prompt_change import PromptChange
from roofline_mcp.recording.recording import Recording
from roofline_mcp.sources.replay import make_inert
from roofline_mcp.templates.route import Route, may_move_late_system
from roofline_mcp.wire.as_chat import as_chat
from roofline_mcp.wire.request import Request

MOST_PAIRS = 8
_TIME_LIMIT_S, _TO_RETURN_S = 15, 0.25
_START_OF_A_TEXT = 100


async def compare_prompts(recording: Recording, server: Server) -> dict[int, PromptChange]:
    """By a turn's number, how its prompt differs from that of the turn before. Empty if the server cannot say."""
    changes: dict[int, PromptChange] = {}
    if any(turn.noted for turn in recording.turns[:1]):
        return changes
    chosen = await anyio.to_thread.run_sync(_worth_rendering, recording, abandon_on_cancel=True)
    rewritten = []
    # A caller with less time still gets the pairs that were done.
    time_left_s = anyio.current_effective_deadline() - anyio.current_time() - _TO_RETURN_S
    with anyio.move_on_after(min(_TIME_LIMIT_S, time_left_s)):
        for reuse in chosen:
            change = await _compare(reuse, recording, server, {})
            if change is None and not changes:
                break
            if change:
                changes[reuse.number] = change
                if replace(reuse, rendered=change).is_changed and not reuse.is_changed:
                    rewritten.append(reuse)
        for reuse in rewritten[:1]:
            changes[reuse.number] = replace(changes[reuse.number], mended_by=await _switch(reuse, recording, server))
    return changes


def _worth_rendering(recording: Recording) -> list[Reuse]:
    """The first turns in doubt, which date a break, and later ones, which show whether it lasts."""
    reuses = in_context(list(filter(None, map(reuse_of, link_turns(recording.turns)))), recording.stack)
    in_doubt = [reuse for reuse in reuses if reuse.sent and (reuse.is_break or not reuse.is_counted)]
    # Many templates rewrite the past only when the user speaks again, or for a later system message.
    after_user = [reuse for reuse in in_doubt if reuse.added_roles - {"tool"}]
    costliest = sorted((reuse for reuse in in_doubt if reuse.is_break), key=lambda reuse: -reuse.lost_tokens)
    wanted = (*in_doubt[:3], *after_user[:2], *costliest[:1], *after_user[-1:], *in_doubt[-1:], *in_doubt)
    return list({reuse.number: reuse for reuse in wanted}.values())[:MOST_PAIRS]


async def _switch(reuse: Reuse, recording: Recording, server: Server) -> str | None:
    """The variable, if the template has one, with which the later prompt extends the earlier."""
    template = server.facts.chat_template
    for name, value in cache_knowledge().switches.items():
        if template is None or name in template:
            change = await _compare(reuse, recording, server, {name: value})
            if change and not replace(reuse, rendered=change).is_changed:
                return name
    return None


async def _compare(reuse: Reuse, recording: Recording, server: Server, switch: Json) -> PromptChange | None:
    request = recording.turns[reuse.number - 1].request
    earlier = await _render(recording.turns[reuse.earlier_number - 1].request, server, switch)
    later = earlier and await _render(request, server, switch)
    if not (earlier and later):
        return None
    change = PromptChange.between(earlier, later)
    added = _last_late_system(request) if "system" in reuse.added_roles else ""
    at_the_change = later[max(change.shared - _START_OF_A_TEXT, 0) : change.shared + 2 * _START_OF_A_TEXT]
    return replace(change, moves_system=bool(added) and added in at_the_change)


async def _render(request: Request, server: Server, switch: Json) -> str | None:
    """The prompt, after what the engine is known to do to a request on its way to the template."""
    traits, body = cache_traits(server.facts.engine), make_inert(request.body)
    if header_of(request) and traits.skips_header:
        body["system"] = as_dicts(body["system"])[1:]
    if switch:
        body["chat_template_kwargs"] = as_dict(body.get("chat_template_kwargs")) | switch
    # A proxy may have known the model by another name.
    body["model"] = server.facts.listed_name(request.model or "") or server.facts.model
    inert = Request(request.api, body)
    prompt = await server.rendered_prompt(as_chat(inert))
    late = _last_late_system(inert)
    if late and request.api == "messages" and _moves_late_system(server) and late not in (prompt or ""):
        return await server.rendered_prompt(as_chat(inert, system_first=True))
    return prompt


def _moves_late_system(server: Server) -> bool:
    engine = server.facts.engine
    return engine is not None and may_move_late_system(Route(engine, server.facts.version, "messages"))


def _last_late_system(request: Request) -> str:
    """The start of the last system message that does not open the request."""
    texts = (message.text.strip() for message in reversed(request.messages[1:]) if message.role == "system")
    return next(texts, "")[:_START_OF_A_TEXT]
