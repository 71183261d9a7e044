"""From a live backend's findings to one change of its launch flags, proved where that can be done."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

from roofline_mcp.catalog.engines import python_engines
from roofline_mcp.diagnosis.finding import Finding
from roofline_mcp.engines.arguments import EngineCommand, describe
from roofline_mcp.engines.flags import ParserSettings, flags_for
from roofline_mcp.engines.programs import Program
from roofline_mcp.models.recommend import recommend
from roofline_mcp.models.recommendation import Recommendation
from roofline_mcp.operations.advice import advise
from roofline_mcp.operations.base import Caller
from roofline_mcp.operations.target import Inspected, Target
from roofline_mcp.proof.prove import Proof
from roofline_mcp.vocabulary import Engine
from roofline_mcp.wire.client import Http


@dataclass(frozen=True)
class Remedy:
    engine: Engine
    settings: ParserSettings
    # The findings, each giving the flags that were settled on.
    findings: list[Finding]
    proof: Proof | None
    # What must be done besides setting the flags.
    needs: tuple[str, ...]


async def find_remedy(
    caller: Caller, target: Target, inspected: Inspected, findings: Sequence[Finding]
) -> Remedy | None:
    """One change for all the likely faults, so that one restart is enough. None when no flag would help."""
    engine, detection = inspected.situation.engine, inspected.detection
    likely = [finding for finding in findings if finding.flags and finding.confidence != "low"]
    if not (engine and likely):
        return None
    settings, proof = _settings_for(engine, likely), None
    needs: tuple[str, ...] = ()
    if inspected.command and inspected.command.chat_template:
        settings = replace(settings, chat_template=None)
    if detection and engine in python_engines():
        async with Http(target.endpoint) as http:
            server, version = replace(inspected.server, http=http), inspected.situation.engine_version
            advice = await advise(caller, detection, engine, version, target, prove=True, server=server)
        # The proof is of the template's format, so it says nothing of a parser chosen for other output.
        if settings.tool_parser in (None, recommend(detection, advice.registry).tool_parser):
            settings, proof = _as_proved(settings, advice.recommendation, inspected.command), advice.proof
            needs = advice.recommendation.needs
    flags = flags_for(engine, settings)
    settled = [_with_flags(finding, flags) if finding in likely else finding for finding in findings]
    return Remedy(engine, settings, settled, proof, needs)


def _settings_for(engine: Engine, findings: Sequence[Finding]) -> ParserSettings:
    # The last of a repeated flag wins, and the best finding comes first.
    words = [word for finding in reversed(findings) for word in finding.flags]
    given: Any = describe(Program(engine, 0), words, {}).values
    settings = ParserSettings(**{each.name: given[each.name] for each in fields(ParserSettings) if each.name in given})
    if settings.reasoning_parser is None and any(finding.cause == "reasoning_parser_wrong" for finding in findings):
        return replace(settings, unset=frozenset({"reasoning_parser"}))
    return settings


def _as_proved(settings: ParserSettings, proved: Recommendation, running: EngineCommand | None) -> ParserSettings:
    """The proof may have preferred other parsers. A reasoning parser that runs and fits is left as it is."""
    in_use = running.reasoning_parser if running else None
    reasoning = in_use if in_use in proved.reasoning_candidates else proved.reasoning_parser
    return replace(
        settings,
        tool_parser=settings.tool_parser and (proved.tool_parser or settings.tool_parser),
        reasoning_parser=settings.reasoning_parser and (reasoning or settings.reasoning_parser),
    )


def _with_flags(finding: Finding, flags: list[str]) -> Finding:
    fix = finding.fix.replace(f"`{shlex.join(finding.flags)}`", f"`{shlex.join(flags)}`")
    return finding.model_copy(update={"flags": flags, "fix": fix})
