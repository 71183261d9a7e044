"""Choose the tool and reasoning parsers for a model and engine release, before a restart. With `prove`, the engine's
own parser code first reads sample calls from the model's template; no GPU is used."""

from dataclasses import replace
from typing import Literal

from pydantic import BaseModel, Field

from roofline_mcp.backend.caller import Caller
from roofline_mcp.backend.connection import detect_model, running_or_planned
from roofline_mcp.backend.target import Target
from roofline_mcp.catalog.engines import python_engines
from roofline_mcp.catalog.versions import read_version
from roofline_mcp.engines.server import Server
from roofline_mcp.fix.fix import Fix
from roofline_mcp.fix.measured import Measured, measured_for, release_warnings, stored_proof
from roofline_mcp.fix.proving import recommend_for_release
from roofline_mcp.fix.template.in_use import template_warnings
from roofline_mcp.fix.unknown_engine import in_plain_words
from roofline_mcp.models.detect import is_address
from roofline_mcp.models.detection import Detection
from roofline_mcp.models.remarks import WHERE_TO_GET_A_TEMPLATE
from roofline_mcp.operations.base import ToolArguments, ToolResult
from roofline_mcp.proof.prove import Proof, Status
from roofline_mcp.proof.trials import Trial
from roofline_mcp.recording.recording import Stack
from roofline_mcp.text import excerpt
from roofline_mcp.vocabulary import KINDS, Basis, Engine, Kind

_MOST_OF_A_KIND = 4
_MOST_LIMITS = 14
_LONGEST_SAMPLE = 400


class Arguments(ToolArguments):
    model: str = Field(description="Folder, template or GGUF file, Hugging Face id, or server URL")
    engine: Engine | None = None
    engine_version: str | None = Field(None, description="Default: the running or installed one, else the newest")
    backend: str | None = Field(None, description="A configured backend, for its engine and version")
    prove: bool = Field(False, description="Run the engine's parsers on samples (seconds)")


class FailedSample(BaseModel):
    parser: str
    sample: str
    streamed: bool
    text: str


class LimitReport(BaseModel):
    sample: str
    effect: str
    fixed_in: str | None
    # Ordinary agent traffic survives it.
    rare: bool


class ProofReport(BaseModel):
    status: Status
    summary: str
    # Whether the parsers ran for this answer, or were measured in advance. None if neither.
    source: Literal["run", "stored"] | None
    limits: list[LimitReport]
    ranking: list[str]
    failed_samples: list[FailedSample]


class Result(ToolResult):
    engine: Literal[Engine, "unknown"]
    engine_version: str | None
    tool_parser: str | None
    reasoning_parser: str | None
    flags: list[str]
    confidence: Basis
    why: str
    needs: list[str]
    alternatives: list[str]
    proof: ProofReport | None
    warnings: list[str]

    def exit_code(self) -> int:
        if self.proof and self.proof.status == "refuted":
            return 1
        return 2 if self.confidence == "unknown" else 0


async def run(arguments: Arguments, caller: Caller) -> Result:
    """Recommend for the engine and release that are named, else for the backend's, else for this machine's.

    Raises:
        RooflineError: the model or the backend cannot be found, or is not allowed.
    """
    async with running_or_planned(caller, arguments.model, arguments.backend) as (stack, target, live):
        stack = stack if is_address(arguments.model) else replace(stack, detection=None)
        return await _answer(arguments, caller, stack, target, live.server if live else None)


async def _answer(
    arguments: Arguments, caller: Caller, stack: Stack, target: Target | None, server: Server | None
) -> Result:
    command = stack.command
    # The backend's template says nothing of another model that it may be about to serve.
    template = command.chat_template if command and command.model == arguments.model else None
    engine = arguments.engine or stack.engine
    detection = stack.detection or await detect_model(caller, arguments.model, template, engine)
    if arguments.engine and stack.engine not in (None, arguments.engine):
        stack, target, server = Stack(), None, None
    stack = stack.corrected_by(Stack(engine=arguments.engine, engine_version=arguments.engine_version))
    if stack.has_unknown_engine:
        return _for_an_unknown_engine(detection, stack, caller)
    fix = await recommend_for_release(caller, detection, stack, target, server, prove=arguments.prove)
    measured = measured_for(fix)
    # A fault that is known in advance is shown whether a proof was asked for or not.
    proof = fix.proof or (stored_proof(measured) if measured and measured.faults else None)
    # A template that is to be replaced need not be warned of.
    stack = replace(stack, engine=fix.engine, engine_version=stack.engine_version or fix.registry.version)
    is_kept = not (fix.replacement_template or fix.no_chat)
    of_the_template = await template_warnings(detection, stack, None, caller.door) if is_kept else []
    # What is needed of a template is not also warned of.
    needs_template = any(WHERE_TO_GET_A_TEMPLATE in need for need in fix.needs)
    warnings = [warning for warning in fix.warnings if not (needs_template and WHERE_TO_GET_A_TEMPLATE in warning)]
    return Result(
        summary=_summary(detection, fix),
        next_step=caller.door.say(_next_step(detection, fix, measured)),
        engine=fix.engine,
        engine_version=fix.registry.version,
        tool_parser=fix.parser("tool"),
        reasoning_parser=fix.parser("reasoning"),
        flags=fix.flags,
        confidence=fix.confidence,
        why=fix.why,
        needs=list(fix.needs),
        alternatives=[alternative for kind in KINDS for alternative in _alternatives(fix, kind)],
        proof=_proof_report(proof) if proof else None,
        warnings=[*_of_the_release(measured, stack.engine_version), *warnings, *of_the_template],
    )


def _of_the_release(measured: Measured | None, typed: str | None) -> list[str]:
    warnings, version = list(release_warnings(measured)) if measured else [], read_version(typed)
    if measured and warnings and version and version.is_preview:
        warnings.append(f"That was measured in {measured.release}, the release before your build, which may differ.")
    return warnings


def _summary(detection: Detection, fix: Fix) -> str:
    subject = f"{detection.model} on {fix.registry.title}"
    if fix.picked and fix.picked.name and fix.picked.name == fix.parser("tool"):
        rest = f" Use {words}." if (words := fix.without_picked().in_words) else ""
        return f"For {subject}, the model's files give `{fix.picked.name}`, so set no parser ({fix.confidence}).{rest}"
    if fix.in_words:
        lacking = "; it gets no tool parser" if fix.registry.tool_parsers and not fix.parser("tool") else ""
        return f"For {subject}, use {fix.in_words} ({fix.confidence}){lacking}."
    if fix.confidence == "unknown":
        return f"No parser is known for {subject}."
    return f"For {subject}, set no parser flag ({fix.confidence})."


def _for_an_unknown_engine(detection: Detection, stack: Stack, caller: Caller) -> Result:
    return Result(
        summary=f"The server at {stack.url} is no engine that we know, so there are no flags to give.",
        next_step=caller.door.say("Do what `why` says. If an engine that we know is behind it, give {option:engine}."),
        engine="unknown",
        engine_version=None,
        tool_parser=None,
        reasoning_parser=None,
        flags=[],
        confidence="unknown",
        why=in_plain_words(detection),
        needs=[],
        alternatives=[],
        proof=None,
        warnings=list(detection.warnings),
    )


def _next_step(detection: Detection, fix: Fix, measured: Measured | None) -> str:
    can_prove = fix.proof is None and fix.front in python_engines()
    if fix.needs:
        has_flags = fix.in_words and fix.confidence != "unknown"
        return "Do what `needs` says, then " + ("{call:render_launch_flags}." if has_flags else "{call:run_smoke}.")
    if fix.is_refuted:
        return "Do not count on these flags: see `proof`, then try a later {option:engine_version} or the other engine."
    if fix.confidence == "unknown":
        return _way_to_know(detection, can_prove)
    if not fix.in_words:
        return "{Call:run_smoke} to check the running server."
    purpose = "to put the flags into the launch definition." if fix.flags else "for the change to that file."
    if measured and measured.upgrade and measured.gains_by_upgrade:
        upgrade = f"Upgrade to {measured.title(measured.upgrade)} or later (see `warnings`)"
        return upgrade + ", then {call:render_launch_flags} " + purpose
    if (measured and measured.faults) or (fix.proof and fix.proof.status == "partial"):
        return "Read `warnings`, then {call:render_launch_flags} " + purpose
    if can_prove:
        return "Set {option:prove} to test this before a restart, then {call:render_launch_flags} " + purpose
    return "{Call:render_launch_flags} " + purpose


def _way_to_know(detection: Detection, can_prove: bool) -> str:
    if detection.source == "name":
        return "Give `model` as the model's folder, template file or Hugging Face id."
    if can_prove and detection.template and detection.keeps_calls:
        return "Set {option:prove} to try every parser that the engine has."
    return "Once the server runs, {call:diagnose_backend}: it looks at what the model really writes."


def _alternatives(fix: Fix, kind: Kind) -> list[str]:
    """The catalog's other names; after a proof, the other parsers that read every sample."""
    names = fix.candidates[kind]
    if trials := _tried(fix.proof, kind):
        names = tuple(trial.parser for trial in trials if trial.passes)
    others = [name for name in names if name != fix.parser(kind)]
    return [f"{kind} parser `{name}`" for name in others[:_MOST_OF_A_KIND]]


def _tried(proof: Proof | None, kind: Kind) -> list[Trial]:
    return [trial for trial in proof.trials if trial.kind == kind and trial.tried] if proof else []


def _proof_report(proof: Proof) -> ProofReport:
    ranking = [
        f"{trial}: {trial.failures[0]}" if trial.failures else str(trial)
        for kind in KINDS
        for place, trial in enumerate(_tried(proof, kind))
        if place < _MOST_OF_A_KIND or trial in proof.notable
    ]
    failed = [
        FailedSample(
            parser=trial.parser,
            sample=failure.sample.name,
            streamed=failure.way != "whole",
            text=excerpt(failure.sample.text, _LONGEST_SAMPLE),
        )
        for trial in proof.notable
        for failure in trial.failures[:1]
    ]
    limits = [
        LimitReport(sample=limit.sample, effect=limit.effect, fixed_in=limit.fixed_in, rare=limit.is_rare)
        for limit in proof.limits[:_MOST_LIMITS]
    ]
    return ProofReport(
        status=proof.status,
        summary=proof.summary,
        source="stored" if proof.is_stored else None if proof.status == "not_run" else "run",
        limits=limits,
        ranking=ranking,
        failed_samples=failed,
    )
