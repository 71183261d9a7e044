"""Choose the tool and reasoning parsers for a model and engine release, before a restart. With `prove`, the engine's
own parser code first reads sample calls from the model's template; no GPU is used."""

import shlex
from dataclasses import dataclass

import anyio.to_thread
from pydantic import BaseModel, Field

from roofline_mcp.catalog.engines import python_engines
from roofline_mcp.engines.arguments import EngineCommand
from roofline_mcp.engines.server import Server
from roofline_mcp.errors import Unreachable
from roofline_mcp.models.detect import detect, is_address
from roofline_mcp.models.detection import Detection
from roofline_mcp.operations.advice import Advice, advise
from roofline_mcp.operations.base import Caller, ToolArguments, ToolResult
from roofline_mcp.operations.engine_release import default_engine
from roofline_mcp.operations.target import Target, inspect, planned_command, resolve_target
from roofline_mcp.proof.prove import Proof, Status
from roofline_mcp.proof.readers import Pair
from roofline_mcp.proof.trials import Trial
from roofline_mcp.text import excerpt
from roofline_mcp.vocabulary import KINDS, Basis, Engine, Kind
from roofline_mcp.wire.client import Http

_MOST_OF_A_KIND = 4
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


class ProofReport(BaseModel):
    status: Status
    summary: str
    ranking: list[str]
    failed_samples: list[FailedSample]


class Result(ToolResult):
    engine: Engine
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


@dataclass(frozen=True)
class _Backend:
    """What a backend tells, which is less when it is down."""

    target: Target | None = None
    server: Server | None = None
    command: EngineCommand | None = None


async def run(arguments: Arguments, caller: Caller) -> Result:
    """Raises:
    RooflineError: the model or the backend cannot be found, or is not allowed.
    """
    url = arguments.model if is_address(arguments.model) else None
    if not (url or arguments.backend):
        return await _answer(arguments, caller, _Backend())
    target = await anyio.to_thread.run_sync(resolve_target, caller, url, arguments.backend)
    async with Http(target.endpoint) as http:
        try:
            inspected = await inspect(target, http, caller)
        except Unreachable:
            # People choose parsers for a backend that has not been started yet.
            if url:
                raise
            command = target.process.command if target.process else planned_command(target, caller)
            return await _answer(arguments, caller, _Backend(target, None, command))
        served = inspected.detection if url else None
        return await _answer(arguments, caller, _Backend(target, inspected.server, inspected.command), served)


async def _answer(arguments: Arguments, caller: Caller, backend: _Backend, served: Detection | None = None) -> Result:
    command = backend.command
    # The backend's template says nothing of another model that it may be about to serve.
    template = command.chat_template if command and command.model == arguments.model else None
    detection = served or await detect(arguments.model, caller.policy, chat_template=template)
    its_engine, its_version = _release_of(backend)
    engine = arguments.engine or its_engine or await anyio.to_thread.run_sync(default_engine, caller) or "vllm"
    if its_engine not in (None, engine):
        backend, its_version = _Backend(), None
    version = arguments.engine_version or its_version
    advice = await advise(caller, detection, engine, version, backend.target, arguments.prove, backend.server)
    return _result(detection, advice)


def _release_of(backend: _Backend) -> tuple[Engine | None, str | None]:
    if backend.server and backend.server.facts.engine:
        return backend.server.facts.engine, backend.server.facts.version
    return (backend.command.engine, backend.command.version) if backend.command else (None, None)


def _result(detection: Detection, advice: Advice) -> Result:
    chosen, proof = advice.recommendation, advice.proof
    return Result(
        summary=_summary(detection, advice),
        next_step=_next_step(detection, advice),
        engine=advice.registry.engine,
        engine_version=advice.registry.version,
        tool_parser=chosen.tool_parser,
        reasoning_parser=chosen.reasoning_parser,
        flags=chosen.flags,
        confidence=chosen.confidence,
        why=chosen.why,
        needs=list(chosen.needs),
        alternatives=[alternative for kind in KINDS for alternative in _alternatives(advice, kind)],
        proof=_proof_report(proof) if proof else None,
        warnings=list(chosen.warnings),
    )


def _summary(detection: Detection, advice: Advice) -> str:
    chosen, subject = advice.recommendation, f"{detection.model} on {advice.registry.title}"
    if chosen.flags:
        lacking = "; it gets no tool parser" if advice.registry.tool_parsers and not chosen.tool_parser else ""
        return f"For {subject}, use `{shlex.join(chosen.flags)}` ({chosen.confidence}){lacking}."
    if chosen.confidence == "unknown":
        return f"No parser is known for {subject}."
    return f"For {subject}, set no parser flag ({chosen.confidence})."


def _next_step(detection: Detection, advice: Advice) -> str:
    chosen, proof = advice.recommendation, advice.proof
    can_prove = proof is None and advice.registry.engine in python_engines()
    if chosen.needs:
        return chosen.needs[0]
    if proof and proof.status == "refuted":
        return "Do not count on these flags: see `proof`, then try a later `engine_version` or the other engine."
    if chosen.confidence == "unknown":
        return _way_to_know(detection, can_prove)
    if not chosen.flags:
        return "Check the running server with run_smoke."
    first = "Set `prove` to test this before a restart, then call" if can_prove else "Call"
    if proof and proof.status == "partial":
        first = "Read `warnings`, then call"
    return f"{first} render_launch_flags to put the flags into the launch definition."


def _way_to_know(detection: Detection, can_prove: bool) -> str:
    if detection.source == "name":
        return "Give `model` as the model's folder, template file or Hugging Face id."
    if can_prove and detection.template and detection.keeps_calls:
        return "Set `prove` to try every parser that the engine has."
    return "Once the server runs, call diagnose_backend: it looks at what the model really writes."


def _alternatives(advice: Advice, kind: Kind) -> list[str]:
    """The catalog's other names; after a proof, the other parsers that read every sample."""
    chosen = advice.recommendation
    names = chosen.tool_candidates if kind == "tool" else chosen.reasoning_candidates
    if trials := _tried(advice.proof, kind):
        names = tuple(trial.parser for trial in trials if trial.passes)
    others = [name for name in names if name != Pair(chosen.tool_parser, chosen.reasoning_parser).name(kind)]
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
            streamed=failure.streamed,
            text=excerpt(failure.sample.text, _LONGEST_SAMPLE),
        )
        for trial in proof.notable
        for failure in trial.failures[:1]
    ]
    return ProofReport(status=proof.status, summary=proof.summary, ranking=ranking, failed_samples=failed)
