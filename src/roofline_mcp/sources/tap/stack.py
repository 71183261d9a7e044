"""What the tap asks the server itself: briefly, with the operator's key alone, and nothing that loads a model."""

import contextlib
from dataclasses import replace

import anyio

from roofline_mcp.backend.caller import Caller
from roofline_mcp.backend.connection import stack_while_down
from roofline_mcp.backend.target import resolve_target
from roofline_mcp.engines.identify import identify
from roofline_mcp.engines.server import ServerFacts
from roofline_mcp.errors import RooflineError
from roofline_mcp.hashes import sha256_of
from roofline_mcp.models.detect import detect_name
from roofline_mcp.recording.prompt_change import PromptChange
from roofline_mcp.recording.recording import Recording, Stack

_LEARNING_S, _COMPARING_S = 3, 5


async def learn_stack(caller: Caller, url: str, model: str | None = None) -> Stack:
    """As much as can be had. `model` is what the client asks for. It has no `facts` if the server told nothing."""
    target = resolve_target(caller, url)
    stack = replace(stack_while_down(caller, target), url=url, uses_key=bool(target.endpoint.api_key))
    facts = None
    with anyio.move_on_after(_LEARNING_S), contextlib.suppress(RooflineError):
        async with caller.connect(target.endpoint) as http:
            facts = (await identify(http, wishes=[model])).facts
    if stack.command:
        stack = replace(stack, model=stack.command.model, command_may_be_stale=target.process is None)
    stack = _as_told(stack, facts) if facts else stack
    name = stack.model or model
    return replace(stack, model=name, detection=detect_name(name)) if name else stack


async def prompt_changes(caller: Caller, recording: Recording) -> dict[int, PromptChange]:
    """What the server shows of its prompts within a few seconds."""
    from roofline_mcp.sources.prefix import compare_prompts

    stack = recording.stack
    with anyio.move_on_after(_COMPARING_S), contextlib.suppress(RooflineError):
        async with caller.connect(caller.policy.endpoint(stack.url or "")) as http:
            return await compare_prompts(recording, await identify(http, stack.facts.model if stack.facts else None))
    return {}


def _as_told(stack: Stack, facts: ServerFacts) -> Stack:
    command = stack.command if stack.command and facts.may_come_from(stack.command) else None
    if command is None and facts.launch_command:
        from roofline_mcp.launch.definition import read_command_line

        command = read_command_line(facts.launch_command)
    template = facts.chat_template
    return replace(
        stack.as_told(facts, command),
        command_may_be_stale=stack.command_may_be_stale and command is stack.command,
        template_hash=sha256_of(template) if template else facts.template_hash,
    )
