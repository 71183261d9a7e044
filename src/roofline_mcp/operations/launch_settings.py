"""Which parser flags a launch should have: the recommendation for its model, under the caller's overrides."""

import contextlib
import os
import re
from dataclasses import dataclass, replace
from pathlib import Path

import anyio.to_thread

from roofline_mcp.catalog.engines import known_engine, title_of
from roofline_mcp.catalog.registry import Registry
from roofline_mcp.engines.arguments import EngineCommand
from roofline_mcp.engines.flags import ParserSettings
from roofline_mcp.errors import BadInput, RooflineError, Unreachable
from roofline_mcp.launch.definition import Launch
from roofline_mcp.launch.review import name_mistake
from roofline_mcp.models.detect import detect, detect_name
from roofline_mcp.models.detection import Detection
from roofline_mcp.models.recommendation import Recommendation
from roofline_mcp.operations.advice import advise
from roofline_mcp.operations.base import Caller
from roofline_mcp.operations.engine_release import default_engine
from roofline_mcp.operations.target import Target, inspect
from roofline_mcp.text import excerpt
from roofline_mcp.vocabulary import KINDS, Engine, Kind
from roofline_mcp.wire.client import Http

_NO_PARSER = ("none", "null", "unset", "off")


@dataclass(frozen=True)
class Request:
    model: str | None
    engine: Engine | None
    engine_version: str | None
    tool_parser: str | None
    reasoning_parser: str | None
    chat_template: str | None

    def override(self, kind: Kind) -> str | None:
        return ((self.tool_parser if kind == "tool" else self.reasoning_parser) or "").strip() or None


@dataclass(frozen=True)
class Choice:
    settings: ParserSettings
    registry: Registry
    # False when neither the model nor an override tells which flags are right.
    is_known: bool
    warnings: tuple[str, ...]
    # One sentence, for the person who approves a restart.
    proof: str
    # The parsers need a template from the engine's repository, and the launch names none.
    awaits_template: bool


async def choose_settings(request: Request, caller: Caller, launch: Launch | None, target: Target | None) -> Choice:
    """Raises:
    BadInput: an override is not one that this release of the engine takes, or `model` cannot be read.
    Refused: the template lies outside the allowed paths.
    """
    command = launch.command if launch else None
    if command and request.engine not in (None, command.engine):
        raise BadInput(
            f"`engine` is {request.engine}, but the launch starts {title_of(command.engine)}.", "Leave it out."
        )
    running = await _running(target, caller)
    engine = command.engine if command else request.engine or running.engine
    engine = engine or await anyio.to_thread.run_sync(default_engine, caller) or "vllm"
    version = request.engine_version or (command and command.version) or running.version
    template = _template_path(request.chat_template, engine, caller, launch) if request.chat_template else None
    detection = await _detection(request, caller, launch, running.detection)
    overrides = {kind: name for kind in KINDS if (name := request.override(kind))}
    # A restart is worth the seconds that a proof takes, but the proof is of the recommendation alone.
    proves = bool(target and target.backend and target.backend.manager and not overrides)
    advice = await advise(caller, detection, engine, version, target, proves)
    recommended = advice.recommendation
    settings = _keeping_what_fits(recommended, command)
    is_consulted = len(overrides) < len(KINDS) and (detection.model or not overrides)
    warnings = [*recommended.needs, *recommended.warnings] if is_consulted else []
    for kind, name in overrides.items():
        settings = _overridden(settings, kind, name, advice.registry, command)
        warnings += _unsuited(kind, name, recommended, detection)
    if command and command.reasoning_parser and not settings.reasoning_parser and "reasoning" not in overrides:
        warnings += _needless_reasoning_parser(command.reasoning_parser, recommended, detection)
    if command and command.has_parser_plugin:
        warnings[:0] = _displaced_plugins(command, settings, advice.registry)
    if advice.proof and advice.proof.status == "refuted":
        warnings.insert(0, advice.proof.summary)
    return Choice(
        replace(settings, chat_template=template or settings.chat_template),
        advice.registry,
        bool(overrides or template or recommended.flags) or recommended.confidence != "unknown" or engine == "ollama",
        tuple(dict.fromkeys((*filter(None, [advice.registry.caveat]), *warnings))),
        advice.proof.summary if advice.proof else "No proof was run: the caller chose these flags.",
        bool(recommended.replacement_template and not (template or overrides or (command and command.chat_template))),
    )


@dataclass(frozen=True)
class _Running:
    engine: Engine | None = None
    version: str | None = None
    detection: Detection | None = None


async def _running(target: Target | None, caller: Caller) -> _Running:
    """A backend that is down tells nothing, and its launch file can still be changed."""
    if target is None:
        return _Running()
    with contextlib.suppress(Unreachable):
        async with Http(target.endpoint) as http:
            inspected = await inspect(target, http, caller)
        return _Running(inspected.situation.engine, inspected.situation.engine_version, inspected.detection)
    return _Running()


async def _detection(request: Request, caller: Caller, launch: Launch | None, served: Detection | None) -> Detection:
    if request.model:
        return await detect(request.model, caller.policy)
    name = launch.command.model if launch else None
    if not (launch and name):
        return served or detect_name("")
    view = launch.started.invocation.view
    folder = view.locate(name)
    is_here = isinstance(folder, Path) and os.access(folder, os.R_OK)
    # With both parsers named, the model only serves for a warning, which is not worth a download.
    is_worth_fetching = re.fullmatch(r"[\w.-]+/[\w.:-]+", name) and not all(map(request.override, KINDS))
    if is_here or is_worth_fetching:
        template = view.locate(launch.command.chat_template) if launch.command.chat_template else None
        own = str(template) if isinstance(template, Path) and caller.policy.allows_path(template) else None
        with contextlib.suppress(RooflineError):
            return await detect(str(folder) if is_here else name, caller.policy, chat_template=own)
    return served if served and served.call_format else detect_name(name)


def _keeping_what_fits(recommended: Recommendation, command: EngineCommand | None) -> ParserSettings:
    """Another parser for the same format is no reason to restart, unless a proof has preferred one."""
    settings = recommended.settings
    if command is None:
        return settings
    tool, reasoning = command.tool_parser, command.reasoning_parser
    if tool in recommended.tool_candidates and recommended.confidence != "proven":
        settings = replace(settings, tool_parser=tool)
    return replace(settings, reasoning_parser=reasoning) if reasoning in recommended.reasoning_candidates else settings


def _overridden(
    settings: ParserSettings, kind: Kind, name: str, registry: Registry, command: EngineCommand | None
) -> ParserSettings:
    removes = name.lower() in _NO_PARSER
    in_use = command and (command.tool_parser if kind == "tool" else command.reasoning_parser)
    is_a_plugins = command and command.has_parser_plugin and name == in_use
    if not (removes or is_a_plugins) and (mistake := name_mistake(registry, kind, name)):
        raise BadInput(*mistake)
    value = None if removes else name
    if kind == "tool":
        return replace(settings, tool_parser=value, unset=settings.unset | ({"tool_parser"} if removes else set()))
    return replace(
        settings, reasoning_parser=value, unset=settings.unset | ({"reasoning_parser"} if removes else set())
    )


def _unsuited(kind: Kind, name: str, recommended: Recommendation, detection: Detection) -> list[str]:
    fitting = recommended.tool_candidates if kind == "tool" else recommended.reasoning_candidates
    if name in (*fitting, "auto") or recommended.confidence == "unknown":
        return []
    if name.lower() in _NO_PARSER:
        return [f"{detection.model} needs the {kind} parser `{fitting[0]}`."] if fitting else []
    need = f"needs `{fitting[0]}`" if fitting else "is not known to need one"
    return [f"The {kind} parser `{name}` does not suit {detection.model}, which {need}."]


def _needless_reasoning_parser(name: str, recommended: Recommendation, detection: Detection) -> list[str]:
    if recommended.confidence == "unknown" or detection.reasoning or name == "auto":
        return []
    return [
        f"{detection.model} is not known to think, so the reasoning parser `{excerpt(name, 60)}` may take its "
        "answers for thinking. To take it out, give `reasoning_parser` as none."
    ]


def _displaced_plugins(command: EngineCommand, settings: ParserSettings, registry: Registry) -> list[str]:
    pairs = ((command.tool_parser, settings.tool_parser), (command.reasoning_parser, settings.reasoning_parser))
    return [
        f"`{excerpt(old, 60)}` may be the parser that the launch's plugin brings, and `{new}` replaces it. "
        f"To keep it, give it as `{kind}_parser`."
        for kind, (old, new) in zip(KINDS, pairs, strict=True)
        if old and new not in (None, old) and old not in registry.names(kind)
    ]


def _template_path(typed: str, engine: Engine, caller: Caller, launch: Launch | None) -> str:
    """The template as the engine must name it: in a container, by the path where it is mounted."""
    if "chat_template" not in known_engine(engine).options:
        raise BadInput(f"{title_of(engine)} takes no template file as a flag.", "Leave out `chat_template`.")
    path = caller.policy.launch_path(typed)
    if not os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises on a name that is too long)
        raise BadInput(f"{excerpt(typed)} is not a file.", "Give the path of a Jinja template.")
    if not str(path).isprintable() or re.search(r"[*?\[`]", str(path)):
        raise BadInput("The template's path holds a wildcard, a backtick or a control character.", "Rename the file.")
    name = launch.started.invocation.view.name_of(path) if launch else str(path)
    if name is None:
        raise BadInput(f"The container does not mount {excerpt(typed)}.", "Put it in a folder that the launch mounts.")
    return name
