"""Checking the template that a stack really uses, and saying in a line what is wrong with a model's."""

import contextlib
import os
from dataclasses import replace
from pathlib import Path

import anyio.to_thread

from roofline_mcp.backend.caller import Caller
from roofline_mcp.backend.connection import Connection
from roofline_mcp.backend.target import Target, launch_of
from roofline_mcp.catalog import families
from roofline_mcp.catalog.clients import known_client
from roofline_mcp.catalog.engines import known_engine, python_engines
from roofline_mcp.doors import Door
from roofline_mcp.errors import RooflineError
from roofline_mcp.json_values import as_dict, parse_json
from roofline_mcp.models.detect import is_template_text
from roofline_mcp.models.detection import Detection
from roofline_mcp.models.live import detect_server
from roofline_mcp.models.sandbox import TemplateUnusable
from roofline_mcp.recording.recording import Stack
from roofline_mcp.templates.check import Checked, check, check_prompts, confirmed
from roofline_mcp.templates.route import Route, served_route
from roofline_mcp.templates.survey import Use, survey_server
from roofline_mcp.vocabulary import Client

# Detection tells of these itself.
_IN_DETECTION = ("tools_not_shown", "calls_dropped", "results_dropped")


def use_of(stack: Stack, client: Client | None) -> Use:
    """An engine that renders no Jinja has no route to such a template."""
    if stack.engine is None or known_engine(stack.engine).renders_with == "go":
        return Use(client=client)
    command = stack.command
    values = command.values if command else {}
    route = Route(
        stack.front or stack.engine,
        stack.engine_version,
        api=known_client(client).api if client else "chat",
        content_format=str(values.get("chat_template_content_format")),
        is_passed=bool(command and command.chat_template),
    )
    return Use(served_route(route), client, as_dict(parse_json(str(values.get("chat_template_kwargs")))))


def may_be_bypassed(model: Detection, stack: Stack) -> bool:
    """Whether the engine may write this model's prompts in Python, and leave the template unused."""
    has_encoder = bool(model.family and families.family(model.family).encoder)
    return has_encoder and stack.engine in python_engines() and not model.template_is_override


async def served_model(caller: Caller, connection: Connection) -> Detection | None:
    """The detection, with the text of the template that runs, or with none where that cannot be had."""
    model, command = connection.stack.detection, connection.stack.command
    if not (model and command and command.chat_template) or connection.server.facts.chat_template:
        return model
    given = await anyio.to_thread.run_sync(launched_template, caller, connection.target, command.chat_template)
    if given:
        return await detect_server(connection.server, given)
    return replace(model, template=None, template_is_override=True)


def launched_template(caller: Caller, target: Target, named: str) -> str | None:
    """What a launch names as its template: the text itself, or its path on this machine. It blocks."""
    return named if is_template_text(named) else on_this_machine(caller, target, named)


def on_this_machine(caller: Caller, target: Target, named: str) -> str | None:
    """The path here of a file or folder that the backend's command names, if it can be read. It blocks."""
    places: list[object] = []
    with contextlib.suppress(RooflineError):
        launch = launch_of(target, caller)
        places += [launch.started.invocation.view.locate(named)] if launch else []
    if target.process and target.process.cwd:
        places.append(target.process.cwd / named)
    return next((str(place) for place in places if isinstance(place, Path) and os.access(place, os.R_OK)), None)


async def check_served(model: Detection, connection: Connection, use: Use) -> Checked | None:
    """Check the template that a server runs. None when neither the template nor its prompts can be had."""
    server = connection.server
    if use.route is None and model.template is None:
        return None
    if model.template:
        with contextlib.suppress(TemplateUnusable):
            checked = await check(model.template, model, use)
            return await confirmed(checked, server) if model.template.is_lenient else checked
    return await check_prompts(server, model, use)


async def fetch_prompts(model: Detection, connection: Connection) -> None:
    """Ask the server for those that `check_served` will want, since it remembers them."""
    if model.template is None or model.template.is_lenient:
        await survey_server(connection.server, model)


async def template_warnings(model: Detection | None, stack: Stack, client: Client | None, door: Door) -> list[str]:
    """One line, if this engine and client would meet a serious fault of the template."""
    use = use_of(stack, client)
    if not (model and model.template) or may_be_bypassed(model, stack) or (stack.engine and use.route is None):
        return []
    try:
        return warning_of(await check(model.template, model, use), door)
    except TemplateUnusable:
        return []


def warning_of(checked: Checked, door: Door) -> list[str]:
    serious = [problem for problem in checked.problems if problem.is_serious]
    if not serious:
        return []
    first = next((problem for problem in serious if problem.name not in _IN_DETECTION), serious[0])
    others = {1: "", 2: ", and has one more serious problem"}.get(len(serious), ", and has more serious problems")
    said = f"The chat template{checked.use.title} {first.what}"
    advice = door.say("{Call:check_template} for a repair.")
    return [f"{said}{others}. {advice}"]
