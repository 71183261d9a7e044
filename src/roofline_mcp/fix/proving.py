"""The catalog's choice of parsers for one engine release, put to the proof when that is asked for."""

import contextlib
import functools
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import replace

import anyio.to_thread

from roofline_mcp.backend.caller import Caller
from roofline_mcp.backend.target import Target
from roofline_mcp.catalog.engines import python_engines, title_of
from roofline_mcp.catalog.formats import markups_read_by
from roofline_mcp.catalog.registry import release_named
from roofline_mcp.catalog.versions import is_same_release
from roofline_mcp.engines.server import Server
from roofline_mcp.fix.fix import Fix
from roofline_mcp.fix.measured import launch_warnings, measured_for, with_measurements
from roofline_mcp.fix.recommend import recommend
from roofline_mcp.fix.release import Release, default_engine, find_release
from roofline_mcp.models.detection import Detection
from roofline_mcp.models.sample import Samples
from roofline_mcp.models.samples import format_samples, render_samples
from roofline_mcp.proof import prove as proving
from roofline_mcp.proof.interpreter import child_reader
from roofline_mcp.proof.prove import Proof, Wanted, no_proof
from roofline_mcp.proof.readers import NoProof, Pair, Reader, ServerReader
from roofline_mcp.recording.recording import Stack
from roofline_mcp.vocabulary import Kind


async def recommend_for_release(
    caller: Caller,
    detection: Detection,
    stack: Stack,
    target: Target | None = None,
    server: Server | None = None,
    *,
    prove: bool = False,
) -> Fix:
    """The recommendation for the stack's engine and release, or else for those of this machine.

    A proof that cannot be had leaves the catalog's choice standing, says why, and gives what was measured in advance.
    """
    engine = stack.front or await anyio.to_thread.run_sync(default_engine, caller)
    release = await anyio.to_thread.run_sync(find_release, caller, engine, stack.engine_version, target, stack.command)
    fix = recommend(detection, release.registry)
    notes = [note for note in (release.problem, release.registry.caveat) if note]
    if prove and not fix.no_chat:
        await caller.progress(0, None, f"Running sample replies through the parsers of {release.registry.title}")
        proof = await _prove(detection, fix, release, server)
        before, fix = fix, _after_proof(replace(fix, proof=proof), proof, detection)
        notes += proof.warnings
        # A later release may mend the documented parser, which is better than a stand-in that fails too.
        if proof.status == "partial" and fix.parser("tool") != before.parser("tool"):
            notes += launch_warnings(before)
        # The newest release's results say nothing of a launch or a server whose release is not known.
        is_for_this_release = release.registry.fit == "exact" or not (stack.command or stack.url)
        if is_for_this_release and (measured := measured_for(fix)):
            fix = replace(fix, proof=with_measurements(proof, measured))
    return replace(fix, warnings=tuple(dict.fromkeys((*notes, *fix.warnings))))


async def prepare_proof(caller: Caller, detection: Detection, stack: Stack, target: Target, server: Server) -> None:
    """Ask the server all that a proof of this model will, since it remembers. No interpreter is started."""
    if stack.engine is None or stack.front not in python_engines():
        return
    find = functools.partial(find_release, caller, stack.engine, stack.engine_version, target, stack.command)
    release = await anyio.to_thread.run_sync(find)
    fix = recommend(detection, release.registry)
    in_use = {"tool": server.facts.tool_parser, "reasoning": server.facts.reasoning_parser}
    # An engine that names the right parsers is failing for some other reason, and that calls for no proof.
    if fix.no_chat or all(in_use[kind] in names for kind, names in _wanted(detection, fix).items()):
        return
    if release.installation is None:
        await _prove(detection, fix, release, server)
    elif detection.template is None:
        await _samples(detection, fix, server)


async def _prove(detection: Detection, fix: Fix, release: Release, server: Server | None) -> Proof:
    engine = release.registry.front
    if engine not in python_engines():
        return no_proof(f"{title_of(engine)} has no parsers that run apart from it. Test it once it is up.")
    wanted = _wanted(detection, fix)
    if not wanted:
        return no_proof("nothing shows that this model writes calls or thinking.")
    readers = _readers(release, server)
    if not readers:
        return no_proof(release.problem or _how_to_get_parsers(release))
    samples = await _samples(detection, fix, server)
    if not samples.samples:
        return no_proof("no sample reply could be rendered from this model's template.")
    attempt = functools.partial(
        proving.prove,
        samples=samples,
        registry=release.registry,
        wanted=wanted,
        response_template=detection.response_template,
    )
    return await _first_proof(readers, attempt)


def _readers(release: Release, server: Server | None) -> list[AbstractAsyncContextManager[Reader]]:
    """An interpreter also tries streams. A server has the model's real tokenizer, which a few parsers need."""
    readers: list[AbstractAsyncContextManager[Reader]] = []
    if release.installation:
        readers.append(child_reader(release.installation))
    lends_parsers = server and server.facts.engine == release.registry.engine and server.lends_parsers
    if server and lends_parsers and is_same_release(release.version, server.facts.version):
        readers.append(contextlib.nullcontext(ServerReader(server)))
    return readers


async def _samples(detection: Detection, fix: Fix, server: Server | None) -> Samples:
    """A replacement template, or the engine's own encoder, can make the model write another format."""
    read = markups_read_by(fix.engine, "tool", fix.parser("tool") or "")
    is_replaced = fix.replacement_template or fix.settings.tokenizer_mode
    if is_replaced and read and detection.call_format not in read:
        return await format_samples(min(read), detection.reasoning, detection)
    return await render_samples(detection, server)


async def _first_proof(
    readers: Sequence[AbstractAsyncContextManager[Reader]], attempt: Callable[[Reader], Awaitable[Proof]]
) -> Proof:
    failures = []
    for opened in readers:
        try:
            async with opened as reader:
                proof = await attempt(reader)
        except NoProof as error:
            proof = no_proof(str(error))
        if proof.status != "not_run":
            return proof
        failures.append(proof)
    return failures[0]


def _wanted(detection: Detection, fix: Fix) -> Wanted:
    """A parser that merely could read the template's leftovers is not wanted: the model may never write them."""
    wanted: dict[Kind, tuple[str, ...]] = {}
    if fix.parser("tool") or detection.shows_tools:
        wanted["tool"] = _choice_first(fix.parser("tool"), fix.candidates["tool"])
    if fix.parser("reasoning") or detection.opens_thinking or detection.thinks_by_default:
        wanted["reasoning"] = _choice_first(fix.parser("reasoning"), fix.candidates["reasoning"])
    return wanted


def _choice_first(choice: str | None, candidates: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys((choice, *candidates))) if choice else ()


def _how_to_get_parsers(release: Release) -> str:
    engine = release.registry.engine
    number = release_named(engine, release.version) or release.registry.version
    return (
        f"no interpreter with {title_of(engine)} {number} is known. The operator can set `engine_python` or "
        f"--engine-python, or run `roofline-mcp recommend MODEL --engine {engine} --engine-version {number} "
        "--install-parsers` once."
    )


def _after_proof(fix: Fix, proof: Proof, detection: Detection) -> Fix:
    if proof.chosen is None:
        return fix
    if proof.chosen != Pair(fix.parser("tool"), fix.parser("reasoning")):
        changed = fix.with_parser("tool", proof.chosen.tool).with_parser("reasoning", proof.chosen.reasoning)
        why = f"Of this release's parsers, these read the model's replies best. Before the proof: {fix.why}"
        # What the catalog asked for in place of a missing parser is no longer needed.
        needs = () if proof.chosen.tool and not fix.parser("tool") else fix.needs
        fix = replace(changed, confidence="inferred", why=why, needs=needs)
    if proof.status == "refuted":
        return replace(fix, confidence="inferred" if fix.parser("tool") else "unknown")
    # Thinking that is read well does not make up for calls that no sample shows.
    covers_calls = fix.parser("tool") or fix.confidence != "unknown"
    # Samples cannot show that the model thinks, and a parser that waits for thinking swallows plain answers.
    rests_on_a_guess = detection.reasoning_is_guess and fix.parser("reasoning")
    is_proven = proof.status == "proven" and proof.on_own_template and covers_calls and not rests_on_a_guess
    return _proven(fix) if is_proven else fix


def _proven(fix: Fix) -> Fix:
    """Parsers that pass in this release make another release a choice, and no longer a need."""
    needs = tuple(need for need in fix.needs if need not in fix.upgrades)
    warnings = (*fix.upgrades, *fix.warnings)
    return replace(fix, confidence="proven", needs=needs, warnings=warnings)
