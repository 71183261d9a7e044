"""A template's repair as a fix for a launch, in one change with the parsers."""

from dataclasses import replace
from functools import partial

import anyio.to_thread

from roofline_mcp.backend.caller import Caller
from roofline_mcp.backend.target import Target
from roofline_mcp.catalog.engines import python_engines
from roofline_mcp.catalog.registry import registry_for
from roofline_mcp.fix.decide import Overrides, decide
from roofline_mcp.fix.fix import Fix
from roofline_mcp.fix.proving import recommend_for_release
from roofline_mcp.fix.template.repair import Repair
from roofline_mcp.recording.recording import Stack
from roofline_mcp.templates.check import Checked
from roofline_mcp.templates.published import Published, find_published


async def published_for(caller: Caller, checked: Checked, stack: Stack) -> Published:
    find = partial(find_published, may_download=caller.may_fetch_templates)
    return await anyio.to_thread.run_sync(find, checked.model, stack.engine, stack.engine_version)


def how_to_fetch(published: Published) -> list[str]:
    """The warnings of a search, with what the operator could still have us download."""
    if not published.not_fetched:
        return list(published.warnings)
    where = " and ".join(published.not_fetched[:3])
    advice = "The operator can allow the download: run `roofline-mcp template` once with --fetch-templates."
    return [f"A published template may do better: {where}. {advice}", *published.warnings]


def with_repair(fix: Fix, repair: Repair) -> Fix:
    new_template = repair.new_template
    return replace(
        fix,
        settings=fix.settings | repair.settings,
        new_template=new_template,
        replacement_template=None if new_template else fix.replacement_template,
        client=repair.original.use.client,
    )


async def fix_for_repair(caller: Caller, repair: Repair, stack: Stack, target: Target | None) -> Fix:
    """The repair, with the parsers that it needs. A launch's tool parser is put right by the same restart."""
    assert stack.engine
    alone = with_repair(Fix(registry_for(stack.front or stack.engine, stack.engine_version)), repair)
    if stack.engine not in python_engines() or not (repair.changes_calls or target):
        return alone
    model = repair.result.model
    recommended = await recommend_for_release(caller, model, stack, target, prove=repair.changes_calls)
    fix = decide(recommended, replace(stack, detection=model), Overrides())
    if fix.replacement_template:
        # Those parsers are for the engine's own template, and not for this one.
        return alone
    # Where calls work already, whoever runs without a reasoning parser may mean to.
    return with_repair(fix if repair.changes_calls else fix.with_parser("reasoning", None), repair)
