"""Putting one change of a launch into a tool's result, with what to do next."""

import json
from typing import Any, Protocol

import anyio.to_thread

from roofline_mcp.backend.caller import Caller
from roofline_mcp.backend.target import Target
from roofline_mcp.catalog.engines import known_engine
from roofline_mcp.doors import Door
from roofline_mcp.fix.measured import launch_warnings
from roofline_mcp.fix.template.for_diagnosis import Cure
from roofline_mcp.launch.diff import shortened_diff
from roofline_mcp.restart.proposal import (
    CLEAR_OBSTACLE,
    FETCH_TEMPLATE,
    Proposal,
    propose_for_backend,
    propose_without_launch,
)
from roofline_mcp.vocabulary import LARGEST_RESULT

_SHORTEST_DIFF = 500


class HasChange(Protocol):
    """The fields of a result that tell of one change to a launch."""

    next_step: str
    flags: list[str]
    proof: str | None
    command: str | None
    diff: str
    plan_id: str | None
    warnings: list[str]

    def model_dump(self) -> dict[str, Any]: ...


async def add_change(result: HasChange, cure: Cure, caller: Caller, target: Target | None) -> None:
    """Render the fix for the target's launch, with a plan where one can be made, and say what to do with it."""
    door, fix = caller.door, cure.fix
    result.warnings += cure.warnings
    if fix is None:
        return
    result.proof = fix.proof.summary if fix.proof else None
    if cure.repair:
        result.proof = cure.repair.proof + (f" The parsers: {result.proof}" if result.proof else "")
    if fix.proof:
        result.warnings += (*fix.needs, *fix.proof.warnings, *launch_warnings(fix))
    result.flags = []
    if fix.is_refuted:
        result.next_step = door.say(
            "Do not restart yet: see `proof`. {Call:recommend_parsers} with a later {option:engine_version}."
        )
        return
    if fix.replacement_template:
        result.flags, result.next_step = fix.flags, door.say(FETCH_TEMPLATE)
        return
    if target:
        proposal = await anyio.to_thread.run_sync(propose_for_backend, caller, target, fix)
    else:
        proposal = await anyio.to_thread.run_sync(propose_without_launch, caller, None, fix)
    result.flags, result.command = list(proposal.flags), proposal.command
    result.diff, result.plan_id = proposal.diff, proposal.plan_id
    result.warnings += proposal.warnings
    result.next_step = _next_step(proposal, known_engine(fix.engine).what_is_started, door)


def fit_diff(result: HasChange, cure: Cure) -> None:
    """A template's diff gets only the room that the rest of the result leaves."""
    excess = len(json.dumps(result.model_dump())) - LARGEST_RESULT
    if excess > 0 and result.plan_id and cure.fix and cure.fix.new_template:
        room = max(len(json.dumps(result.diff)) - excess, _SHORTEST_DIFF)
        result.diff = shortened_diff(result.diff, f"in {result.plan_id}", room)


def _next_step(proposal: Proposal, started: str, door: Door) -> str:
    if proposal.plan_id:
        return f"{door.restart(proposal.plan_id).capitalize()}. A person must approve its diff."
    if proposal.obstacle:
        return door.say(CLEAR_OBSTACLE)
    first = "First put the template where `warnings` says. " if proposal.template_step and proposal.command else ""
    if proposal.diff:
        return first + f"Apply `diff` and restart {started}, then {door.call('run_smoke')}."
    return f"{first}Restart {started} with {proposal.in_words or 'that change'}, then {door.call('run_smoke')}."
