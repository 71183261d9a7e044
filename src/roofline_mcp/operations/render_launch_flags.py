"""Put the right parser flags into a launch command or file (script, systemd, Compose, Kubernetes...), as a diff.
Writes nothing. For a managed backend, also gives a restart plan."""

import shlex
from dataclasses import dataclass, replace
from pathlib import Path

import anyio.to_thread
from pydantic import BaseModel, Field

from roofline_mcp.catalog.engines import known_engine, title_of
from roofline_mcp.engines.arguments import EngineCommand
from roofline_mcp.engines.flags import ParserSettings, flags_for
from roofline_mcp.errors import BadInput, RooflineError
from roofline_mcp.launch.definition import Launch, read_launch, read_pasted
from roofline_mcp.launch.edit import CannotEdit, edit_launch
from roofline_mcp.launch.review import review, unknown_names
from roofline_mcp.operations.base import Caller, ToolArguments, ToolResult
from roofline_mcp.operations.launch_settings import Choice, Request, choose_settings
from roofline_mcp.operations.target import Target, resolve_target
from roofline_mcp.redaction import REDACTED, redact
from roofline_mcp.text import excerpt, printable, shorten
from roofline_mcp.vocabulary import Engine

_LONGEST_COMMAND = 2500
FETCH_TEMPLATE = "Get the template that `warnings` names, then call render_launch_flags with `chat_template`."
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


@dataclass(frozen=True)
class Fix:
    flags: list[str]
    # The whole command with the flags in it.
    command: str | None = None
    current: Current | None = None
    diff: str = ""
    plan_id: str | None = None
    warnings: tuple[str, ...] = ()
    changes_command: bool = False
    refusal: CannotEdit | None = None


async def run(arguments: Arguments, caller: Caller) -> Result:
    """Raises:
    RooflineError: the definition or the model cannot be read or is not allowed, or the engine lacks an override.
    """
    target, launch = await anyio.to_thread.run_sync(_find_launch, arguments, caller)
    request = Request(**arguments.model_dump(exclude={"command", "file", "service", "backend"}))
    choice = await choose_settings(request, caller, launch, target)
    if launch:
        # A restart without the template would be wasted, so none is planned.
        target = target and replace(target, backend=None) if choice.awaits_template else target
        fix = await anyio.to_thread.run_sync(_edit, caller, target, launch, choice.settings, choice.proof)
        stale_names = list(unknown_names(launch.command, choice.registry))
    else:
        flags, stale_names = flags_for(choice.registry.engine, choice.settings), []
        fix = Fix(flags, _fresh_command(choice.registry.engine, arguments.model, flags))
    summary, next_step = _outcome(fix, launch, choice)
    return Result(
        summary=summary,
        next_step=next_step,
        flags=fix.flags,
        command=fix.command,
        current=fix.current,
        diff=fix.diff,
        plan_id=fix.plan_id,
        warnings=list(dict.fromkeys((*fix.warnings, *stale_names, *choice.warnings)))[:_MOST_WARNINGS],
        settled=choice.is_known and not fix.refusal,
    )


async def plan_fix(caller: Caller, target: Target, settings: ParserSettings, *, engine: Engine, proof: str = "") -> Fix:
    """The settings as a change to the backend's launch definition. Whatever stands in the way becomes a warning."""
    flags = flags_for(engine, settings)
    try:
        launch = await anyio.to_thread.run_sync(_launch_of, target, caller)
    except RooflineError as error:
        return Fix(flags, warnings=(str(error),))
    if launch is None:
        return Fix(flags)
    if launch.command.engine != engine:
        its_own = title_of(launch.command.engine)
        return Fix(flags, warnings=(f"The launch file starts {its_own}, but {title_of(engine)} answers.",))
    fix = await anyio.to_thread.run_sync(_edit, caller, target, launch, settings, proof)
    if launch.path and not (fix.changes_command or fix.refusal):
        stale = (
            "The launch file already has these flags: the engine has not been restarted since, or starts from another."
        )
        return replace(fix, warnings=(stale, *fix.warnings))
    return fix


def _find_launch(arguments: Arguments, caller: Caller) -> tuple[Target | None, Launch | None]:
    if sum(bool(given) for given in (arguments.command, arguments.file, arguments.backend)) > 1:
        raise BadInput("`command`, `file` and `backend` each name a launch definition.", "Give only one of them.")
    if arguments.command:
        return None, read_pasted(arguments.command, arguments.service, caller.policy, engine=arguments.engine)
    if arguments.file:
        return None, read_launch(arguments.file, arguments.service, caller.policy, engine=arguments.engine)
    if not arguments.backend and (arguments.model or arguments.engine):
        return None, None
    if not (arguments.backend or caller.config.backends) and caller.default_profile:
        return None, read_launch(f"profiles/{caller.default_profile}.env", None, caller.policy)
    if not (arguments.backend or caller.config.backends):
        raise BadInput("There is nothing to render flags for.", "Give `model`, or the launch as `command` or `file`.")
    target = resolve_target(caller, backend=arguments.backend)
    return target, _launch_of(target, caller)


def _launch_of(target: Target, caller: Caller) -> Launch | None:
    if target.backend and target.backend.launch_file:
        return read_launch(target.backend.launch_file, target.backend.service, caller.policy)
    return read_pasted(shlex.join(target.process.argv), None, None) if target.process else None


def _edit(caller: Caller, target: Target | None, launch: Launch, settings: ParserSettings, proof: str) -> Fix:
    flags, current = flags_for(launch.command.engine, settings), _current(launch.command)
    try:
        edit = edit_launch(launch, settings)
    except CannotEdit as refusal:
        return Fix(flags, None, current, warnings=(str(refusal), *launch.warnings, *review(launch)), refusal=refusal)
    warnings = [*edit.warnings, *launch.warnings, *review(edit.after)]
    command, plan_id = _command_of(edit.after), None
    if launch.path is None and REDACTED in command:
        warnings.append(f"`command` has {REDACTED} in place of a key: put yours back.")
    if edit.changes and target and target.backend and target.backend.manager:
        from roofline_mcp.restart.plan import create_plan

        try:
            plan_id = create_plan(caller.store, target.backend, launch, edit, proof)
        except RooflineError as error:
            warnings.append(f"No restart plan was made. {error}")
    # A running process's command line is no file that a diff could be applied to.
    diff = "" if target and launch.path is None else edit.diff
    return Fix(flags, command, current, diff, plan_id, tuple(warnings), bool(edit.diff))


def _current(command: EngineCommand) -> Current:
    model, tool_parser, reasoning_parser = (
        text and excerpt(text, 300) for text in (command.model, command.tool_parser, command.reasoning_parser)
    )
    return Current(engine=command.engine, model=model, tool_parser=tool_parser, reasoning_parser=reasoning_parser)


def _command_of(launch: Launch) -> str:
    """Pasted text comes back whole, to be pasted again. A file gives the command that it comes down to."""
    if launch.path is None:
        return printable(redact(launch.sources.open(None).text.strip()))
    invocation = launch.started.invocation
    words = [word.value for word in (*invocation.wrapper, *invocation.words)]
    spelled = " ".join(word.text if word.unknowns else shlex.quote(word.text) for word in words).removeprefix("exec ")
    return shorten(printable(redact(spelled)), _LONGEST_COMMAND)


def _fresh_command(engine: Engine, model: str | None, flags: list[str]) -> str | None:
    option = known_engine(engine).options.get("model")
    if option is None:
        return None
    # An address, a template or a config describes a model, but an engine cannot load it.
    is_loadable = model and "://" not in model and not model.endswith((".json", ".jinja"))
    name = model if model and is_loadable else "MODEL"
    flag = "--hf-repo" if engine == "llamacpp" and is_loadable and not name.endswith(".gguf") else option.flag
    return shlex.join([*known_engine(engine).command.start, *([] if engine == "vllm" else [flag]), name, *flags])


def _outcome(fix: Fix, launch: Launch | None, choice: Choice) -> tuple[str, str]:
    release = choice.registry.title
    flags = f"`{shlex.join(fix.flags)}`" if fix.flags else "no parser flag"
    if fix.refusal:
        return f"{fix.refusal.problem} There is no diff.", fix.refusal.next_step
    if choice.registry.engine == "ollama":
        return "Ollama takes no parser flags: a model's Modelfile decides.", "See `warnings`, then call run_smoke."
    if not choice.is_known and not fix.changes_command:
        return (
            f"No parser is known for this model on {release}, so nothing changes.",
            "Give `model` as the model's folder or template file, or name `tool_parser`.",
        )
    if choice.awaits_template:
        return f"On {release} this model needs {flags} and another template.", FETCH_TEMPLATE
    if launch is None:
        return f"Start {release} with {flags}.", "Give `command` or `file` to have the flags put in, or call run_smoke."
    if not fix.changes_command:
        return f"The launch already has what {release} needs: {flags}.", "Check the running server with run_smoke."
    if fix.plan_id:
        next_step = f"Show the person `diff`, then call restart_backend with plan_id {fix.plan_id}."
    elif launch.path:
        root = "" if launch.path.is_relative_to(Path.cwd()) else " -d /"
        next_step = f"Apply `diff` (patch -p1{root}) and restart the engine, then call run_smoke."
    else:
        next_step = "Restart the engine with `command`, then call run_smoke."
    return f"The change gives {release} {flags}. Nothing has been written.", next_step
