"""Put the right parser flags into a launch command or file (script, systemd, Compose, Kubernetes...), as a diff.
Writes nothing. For a managed backend, also gives a restart plan."""

import shlex
from pathlib import Path

import anyio.to_thread
from pydantic import BaseModel, Field

from roofline_mcp.backend.caller import Caller
from roofline_mcp.backend.connection import detect_model
from roofline_mcp.backend.target import Target, launch_of, resolve_target
from roofline_mcp.catalog.engines import known_engine, title_of
from roofline_mcp.doors import Door
from roofline_mcp.engines.arguments import EngineCommand
from roofline_mcp.engines.flags import flags_for, model_flag, settings_in_words
from roofline_mcp.engines.programs import engine_of_model_file
from roofline_mcp.errors import BadInput
from roofline_mcp.fix.fix import Fix
from roofline_mcp.fix.for_launch import fix_for_launch
from roofline_mcp.fix.measured import measured_for
from roofline_mcp.fix.unknown_engine import in_plain_words
from roofline_mcp.launch.definition import Launch, OtherEngine, read_launch, read_pasted
from roofline_mcp.launch.edit import SetOutside
from roofline_mcp.launch.review import unknown_names
from roofline_mcp.models.detect import detect_name
from roofline_mcp.operations.base import ToolArguments, ToolResult
from roofline_mcp.recording.recording import Stack
from roofline_mcp.restart.proposal import CLEAR_OBSTACLE, FETCH_TEMPLATE, Proposal, propose
from roofline_mcp.text import excerpt, redact
from roofline_mcp.vocabulary import KINDS, Engine, Front

_MOST_WARNINGS = 10


class Arguments(ToolArguments):
    model: str | None = Field(None, description="Default: the launch's")
    engine: Engine | None = None
    engine_version: str | None = None
    command: str | None = None
    file: str | None = None
    service: str | None = Field(None, description="If the file has several")
    backend: str | None = None
    tool_parser: str | None = Field(None, description="Override")
    reasoning_parser: str | None = Field(None, description="Override, or none")
    chat_template: str | None = Field(None, description="A file's path")


class Current(BaseModel):
    engine: Engine
    model: str | None
    tool_parser: str | None
    reasoning_parser: str | None


class Result(ToolResult):
    flags: list[str]
    command: str | None
    current: Current | None
    diff: str
    plan_id: str | None
    warnings: list[str]
    # False when the flags are unknown, or must be added by hand.
    settled: bool = Field(exclude=True)

    def exit_code(self) -> int:
        return 0 if self.settled else 2


async def run(arguments: Arguments, caller: Caller) -> Result:
    """Give the flags, and the change that puts them into the launch.

    Raises:
        RooflineError: the definition or the model cannot be read or is not allowed, or the engine lacks an override.
    """
    try:
        target, launch = await anyio.to_thread.run_sync(_find_launch, arguments, caller)
    except OtherEngine as other:
        model = await detect_model(caller, arguments.model) if arguments.model else detect_name(other.model or "")
        raise BadInput(other.problem, in_plain_words(model)) from None
    asked = Stack(engine=arguments.engine, engine_version=arguments.engine_version, model=arguments.model)
    typed = zip(KINDS, (arguments.tool_parser, arguments.reasoning_parser), strict=True)
    parsers = {kind: name.strip() for kind, name in typed if name and name.strip()}
    fix = await fix_for_launch(caller, launch, target, asked, parsers, arguments.chat_template)
    flags = flags_for(fix.front, fix.settings)
    if launch:
        proposal = await anyio.to_thread.run_sync(propose, caller, target, launch, fix)
    else:
        proposal = Proposal(_fresh_command(fix.front, arguments.model, flags))
    if isinstance(proposal.refusal, SetOutside):
        # `current` would say that there is no parser.
        raise proposal.refusal
    stale_names = unknown_names(launch.command, fix.registry) if launch and fix.registry.fit == "exact" else ()
    takes_no_names = known_engine(fix.engine).parsers.chosen != "named"
    is_known = bool(parsers or fix.in_words) or fix.confidence != "unknown" or takes_no_names
    is_known = is_known and "tool" not in fix.withheld
    summary, next_step = _outcome(fix, proposal, launch, caller.door, is_known=is_known)
    if proposal.misspelt and not proposal.plan_id:
        named = ", ".join(f"`{flag}`" for flag in proposal.misspelt[:_MOST_WARNINGS])
        next_step = f"First mend {named} by hand, as `warnings` says. {next_step}"
    # The summary and the next step hold a refusal already.
    said = (next_step, str(proposal.refusal or ""))
    warnings = [each for each in dict.fromkeys((*proposal.warnings, *stale_names, *fix.warnings)) if each not in said]
    return Result(
        summary=summary,
        next_step=next_step,
        flags=flags,
        command=proposal.command,
        current=_current(launch.command, fix) if launch else None,
        diff=proposal.diff,
        plan_id=proposal.plan_id,
        warnings=warnings[:_MOST_WARNINGS],
        settled=is_known and not proposal.refusal,
    )


def _find_launch(arguments: Arguments, caller: Caller) -> tuple[Target | None, Launch | None]:
    if sum(bool(given) for given in (arguments.command, arguments.file, arguments.backend)) > 1:
        raise BadInput("`command`, `file` and `backend` each name a launch definition.", "Give only one of them.")
    if arguments.command:
        return None, read_pasted(arguments.command, arguments.service, caller.policy, engine=arguments.engine)
    if arguments.file:
        file, engine = arguments.file, arguments.engine
        return None, read_launch(file, arguments.service, caller.policy, engine=engine, any_replica=True)
    if not arguments.backend and (arguments.model or arguments.engine):
        return None, None
    if not (arguments.backend or caller.config.backends) and caller.default_profile:
        return None, read_launch(f"profiles/{caller.default_profile}.env", None, caller.policy)
    if not (arguments.backend or caller.config.backends):
        raise BadInput("There is nothing to render flags for.", "Give `model`, or the launch as `command` or `file`.")
    target = resolve_target(caller, backend=arguments.backend)
    return target, launch_of(target, caller)


def _current(command: EngineCommand, fix: Fix) -> Current:
    in_use = command.tool_parser or (fix.picked.name if fix.picked else None)
    model, tool_parser, reasoning_parser = (
        text and excerpt(text, 300) for text in (command.model, in_use, command.reasoning_parser)
    )
    return Current(engine=command.engine, model=model, tool_parser=tool_parser, reasoning_parser=reasoning_parser)


def _fresh_command(engine: Front, model: str | None, flags: list[str]) -> str | None:
    if "model" not in known_engine(engine).options:
        return None
    # An address, a template or a config describes a model, but an engine cannot load it.
    name = model if model and "://" not in model and not model.endswith((".json", ".jinja")) else None
    flag = model_flag(engine, is_repository=bool(name and not engine_of_model_file(name)))
    return shlex.join([*known_engine(engine).command.start, *flag, redact(name or "MODEL"), *flags])


def _outcome(fix: Fix, proposal: Proposal, launch: Launch | None, door: Door, *, is_known: bool) -> tuple[str, str]:
    is_any_release = launch and fix.registry.fit != "exact"
    release = title_of(fix.front) if is_any_release else fix.registry.title
    words = settings_in_words(fix.front, fix.settings)
    flags = words or "no parser flag"
    if proposal.refusal:
        return f"{proposal.refusal.problem} There is no diff.", proposal.refusal.next_step
    if no_flags := known_engine(fix.engine).parsers.advice.get("no_flags"):
        return no_flags, door.say("See `warnings`, then {call:run_smoke}.")
    if fix.no_chat and not words:
        return fix.no_chat, door.say("If it does chat, name {option:tool_parser}.")
    # A reasoning parser alone is not worth a restart.
    is_only_thinking = fix.parser("reasoning") and not (fix.parser("tool") or (launch and launch.command.tool_parser))
    if fix.call_format and fix.needs and not fix.candidates["tool"] and (is_only_thinking or not words):
        return f"{release} has no tool parser that is known to read this model.", fix.needs[0]
    if not is_known and not proposal.changes_command:
        next_step = door.say("Give `model` as the model's folder or template file, or name {option:tool_parser}.")
        if fix.withheld:
            return "A change would be a guess, so nothing changes. See `warnings`.", next_step
        return f"No parser is known for this model on {release}, so nothing changes.", next_step
    if fix.replacement_template:
        return f"On {release} this model needs {flags} and another template.", door.say(FETCH_TEMPLATE)
    if launch is None:
        next_step = door.say("Give {option:command} or {option:file} to have the flags put in, or {call:run_smoke}.")
        return f"Start {release} with {flags}.", next_step
    if not proposal.changes_command:
        return _unchanged(fix, release, flags), door.say("{Call:run_smoke} to check the running server.")
    if proposal.plan_id:
        next_step = f"Show the person `diff`, then {door.restart(proposal.plan_id)}."
    elif proposal.obstacle:
        next_step = door.say(CLEAR_OBSTACLE)
    elif launch.path:
        root = "" if launch.path.is_relative_to(Path.cwd()) else " -d /"
        started = known_engine(fix.engine).what_is_started
        next_step = f"Apply `diff` (patch -p1{root}) and restart {started}, then {door.call('run_smoke')}."
    elif proposal.changes_model:
        next_step = door.say("Apply `diff`, restart the engine with `command`, then {call:run_smoke}.")
    else:
        next_step = door.say("Restart the engine with `command`, then {call:run_smoke}.")
    if fix.settings.unset and not words:
        return f"The change takes parser flags out for {release}. Nothing has been written.", next_step
    return f"The change gives {release} {flags}. Nothing has been written.", next_step


def _unchanged(fix: Fix, release: str, flags: str) -> str:
    tool_parser = fix.parser("tool")
    if fix.withheld or (tool_parser and tool_parser not in fix.candidates["tool"]):
        return f"Nothing shows that the launch needs a change, so {release} keeps {flags}. See `warnings`."
    readers = known_engine(fix.engine).parsers.tool.get(fix.call_format or "")
    if fix.registry.tool_parsers and not fix.candidates["tool"] and not (readers and readers.is_automatic):
        return f"{release} has no tool parser for this model, so nothing changes. See `warnings`."
    if not fix.in_words:
        return f"The defaults of {release} are all that is needed, so nothing changes."
    if (measured := measured_for(fix)) and measured.faults and fix.registry.fit == "exact":
        return f"The launch already has the right flags, but {release} gets some calls wrong. See `warnings`."
    return f"The launch already has what {release} needs: {flags}."
