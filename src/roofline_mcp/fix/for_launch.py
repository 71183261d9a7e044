"""The fix for a launch definition: finding its model and its template, and warning of what a change would do."""

import contextlib
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from roofline_mcp.backend.caller import Caller
from roofline_mcp.backend.connection import connected, detect_model
from roofline_mcp.backend.target import Target
from roofline_mcp.catalog.engines import known_engine, title_of
from roofline_mcp.catalog.registry import AUTO, known_releases, releases_with
from roofline_mcp.engines.arguments import EngineCommand
from roofline_mcp.engines.programs import engine_of_model_file
from roofline_mcp.errors import BadInput, RooflineError, Unreachable
from roofline_mcp.fix.decide import Overrides, decide, removes_parser
from roofline_mcp.fix.fix import Fix
from roofline_mcp.fix.keep import has_unseen_template
from roofline_mcp.fix.measured import launch_warnings
from roofline_mcp.fix.proving import recommend_for_release
from roofline_mcp.launch.definition import Launch
from roofline_mcp.models.detect import assess, detect
from roofline_mcp.models.detection import Detection, Metadata
from roofline_mcp.recording.recording import Stack
from roofline_mcp.text import excerpt
from roofline_mcp.vocabulary import KINDS, Front, Kind


async def fix_for_launch(
    caller: Caller,
    launch: Launch | None,
    target: Target | None,
    asked: Stack,
    parsers: Mapping[Kind, str],
    chat_template: str | None,
) -> Fix:
    """`asked` holds the engine, release and model that the call names. `parsers` and `chat_template` override ours.

    Raises:
        BadInput: an override is not one that this release of the engine takes, or the model cannot be read.
        Refused: the template lies outside the allowed paths.
    """
    command = launch.command if launch else None
    if command and asked.engine not in (None, command.engine):
        raise BadInput(
            f"`engine` is {asked.engine}, but the launch starts {title_of(command.engine)}.", "Leave it out."
        )
    stack = Stack()
    # A backend that is down tells nothing, and its launch file can still be changed.
    with contextlib.suppress(Unreachable):
        if target:
            async with connected(caller, target) as connection:
                stack = connection.stack
    if command:
        stack = stack.corrected_by(Stack(engine=command.engine, engine_version=command.version, command=command))
    stack = stack.corrected_by(asked)
    template = _readable_template(chat_template, caller) if chat_template else _own_template(launch, caller)
    if asked.model:
        detection = await detect_model(caller, asked.model, template, stack.engine)
    else:
        # With both parsers named, the model only serves for a warning, which is not worth a download.
        may_fetch = len(parsers) < len(KINDS)
        served = None if chat_template else stack.detection
        detection = await _launched_model(launch, template, served, may_fetch=may_fetch)
    # A restart is worth the seconds that a proof takes, but the proof is of the recommendation alone.
    proves = bool(target and target.backend and target.backend.manager and not parsers)
    proves = proves and not has_unseen_template(command, detection)
    recommended = await recommend_for_release(caller, detection, stack, target, prove=proves)
    if command and not (asked.engine_version or stack.facts) and _is_someones_own_build(command, recommended):
        recommended = replace(recommended, registry=replace(recommended.registry, fit="near"))
    if launch and launch.kind == "modelfile":
        # The reader has warned of what the file lacks. Only bare weights need more: the advice on their template.
        has_bare_weights = engine_of_model_file(launch.command.model or "")
        recommended = replace(recommended, needs=recommended.needs[:1] if has_bare_weights else ())
    named = _as_the_engine_names_it(template, recommended.front, launch) if template and chat_template else None
    fix = decide(recommended, replace(stack, command=command, detection=detection), Overrides(parsers, named))
    for kind in KINDS:
        if launch and kind not in parsers and (ours := fix.parser(kind)) and _is_set_from_outside(launch, kind):
            fix = replace(fix.with_parser(kind, None), withheld={**fix.withheld, kind: ours})
            fix = fix.warning(f"The {kind} parser comes from a variable that no file sets, so it stays.")
    warnings = (*filter(None, [fix.registry.caveat]), *_warnings(fix, recommended, command, parsers, detection))
    return replace(fix, warnings=tuple(dict.fromkeys(warnings)))


def _is_set_from_outside(launch: Launch, kind: Kind) -> bool:
    """Whether the parser's flag is given, with a value that only the launch's environment knows."""
    started = launch.started
    given = [found for found in started.occurrences if found.option and found.option.name == f"{kind}_parser"]
    words = [word for found in given for word in started.invocation.words[found.start : found.end]]
    # A template's placeholder is not: the edit is refused, with the value to give it.
    return not launch.command.parser(kind) and any(word.value.unknowns - {"template"} for word in words)


def _is_someones_own_build(command: EngineCommand, recommended: Fix) -> bool:
    """Whether the release was read from the tag of an image that may have been given other parsers."""
    released, registry = known_engine(command.engine).command.released_image, recommended.registry
    is_from_the_tag = registry.fit == "exact" and registry.source == "catalog"
    return bool(released and command.image and is_from_the_tag and not re.search(released, command.image))


async def _launched_model(
    launch: Launch | None, template: str | None, served: Detection | None, *, may_fetch: bool
) -> Detection:
    """From the model's files, else from the running server, else from its name. Each is judged with `template`."""
    name = (launch and launch.started.weights) or ""
    if launch and name:
        folder = launch.started.invocation.view.locate(name)
        is_here = isinstance(folder, Path) and os.access(folder, os.R_OK)
        if is_here or (may_fetch and re.fullmatch(r"[\w.-]+/[\w.:-]+", name)):
            with contextlib.suppress(RooflineError):
                return await detect(str(folder) if is_here else name, template, launch.command.engine)
    if served and (served.call_format or not name):
        return served
    return await assess(Metadata("name", (name,)), template)


def _own_template(launch: Launch | None, caller: Caller) -> str | None:
    """The template that the launch gives its engine, if that is a file which we may read."""
    if not (launch and launch.command.chat_template):
        return None
    found = launch.started.invocation.view.locate(launch.command.chat_template)
    return str(found) if isinstance(found, Path) and caller.policy.allows_path(found) else None


def _readable_template(typed: str, caller: Caller) -> str:
    path = caller.policy.launch_path(typed)
    if not os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises on a name that is too long)
        raise BadInput(f"{excerpt(typed)} is not a file.", "Give the path of a Jinja template.")
    if not str(path).isprintable() or re.search(r"[*?\[`]", str(path)):
        raise BadInput("The template's path holds a wildcard, a backtick or a control character.", "Rename the file.")
    return str(path)


def _as_the_engine_names_it(template: str, engine: Front, launch: Launch | None) -> str:
    """In a container, that is the path where the template is mounted."""
    if "chat_template" not in known_engine(engine).options:
        raise BadInput(f"{title_of(engine)} takes no template file as a flag.", "Leave out `chat_template`.")
    name = launch.started.invocation.view.name_of(Path(template)) if launch else template
    if name is None:
        raise BadInput(
            f"The container does not mount {excerpt(template)}.", "Put it in a folder that the launch mounts."
        )
    return name


def _warnings(
    fix: Fix, recommended: Fix, command: EngineCommand | None, overridden: Mapping[Kind, str], detection: Detection
) -> Iterator[str]:
    if fix.proof and fix.is_refuted:
        yield fix.proof.summary
    if command and fix.registry.fit == "unknown":
        yield from _on_an_unknown_release(fix, command)
    # What was decided for this launch comes before what holds for any launch of the model.
    yield from (warning for warning in fix.warnings if warning not in recommended.warnings)
    for kind, name in fix.withheld.items():
        yield f"No {kind} parser is added on a guess. If you know that it fits, give `{kind}_parser` as {name}."
    if fix.no_chat:
        return
    yield from launch_warnings(fix)
    if len(overridden) < len(KINDS) and (detection.model or not overridden):
        yield from (*recommended.needs, *recommended.warnings)
    if recommended.confidence == "unknown" or detection.doubt:
        return
    for kind, name in overridden.items():
        yield from _unsuited(kind, name, recommended.candidates[kind], detection.model)
    left_in = command.reasoning_parser if command and "reasoning" not in overridden else None
    if left_in and left_in != AUTO and not (fix.parser("reasoning") or detection.reasoning):
        yield (
            f"{detection.model} is not known to think, so the reasoning parser `{excerpt(left_in, 60)}` may take its "
            "answers for thinking. To take it out, give `reasoning_parser` as none."
        )


def _unsuited(kind: Kind, name: str, fitting: Sequence[str], model: str) -> Iterator[str]:
    if removes_parser(name) and fitting:
        yield f"{model} needs the {kind} parser `{fitting[0]}`."
    elif not (removes_parser(name) or name in (*fitting, AUTO)):
        need = f"needs `{fitting[0]}`" if fitting else "is not known to need one"
        yield f"The {kind} parser `{name}` does not suit {model}, which {need}."


def _on_an_unknown_release(fix: Fix, command: EngineCommand) -> Iterator[str]:
    """A sentence for each parser, new or left in, that some releases would refuse."""
    for kind in KINDS:
        name = fix.parser(kind) or command.parser(kind) or ""
        releases, known = releases_with(fix.front, kind, name), known_releases(fix.front)
        # A name that the launch has already is worth a word only if an upgrade would break it.
        if not releases or releases == known or (name == command.parser(kind) and releases[-1] == known[-1]):
            continue
        span = "and later" if releases[-1] == known[-1] else f"to {releases[-1]}"
        yield (
            f"The release is not known, and the {kind} parser `{name}` is only in {title_of(fix.front)} "
            f"{releases[0]} {span}. Give `engine_version` to be sure."
        )
