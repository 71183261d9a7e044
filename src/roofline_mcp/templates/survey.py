"""Every case rendered with one template, as one engine would feed it."""

import functools
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from roofline_mcp.catalog.clients import known_client
from roofline_mcp.catalog.engines import known_engine, title_of
from roofline_mcp.catalog.intake import Handling
from roofline_mcp.engines.server import Server
from roofline_mcp.json_values import Json
from roofline_mcp.models.call_study import study_calls
from roofline_mcp.models.conversation import Dialect
from roofline_mcp.models.detection import ChatTemplate, Detection
from roofline_mcp.models.sandbox import Render, RenderError, TooDeep, with_template
from roofline_mcp.templates import alone
from roofline_mcp.templates.cases import Case, cases
from roofline_mcp.templates.intake import Intake, Route, handling_for, intake_for
from roofline_mcp.text import excerpt
from roofline_mcp.vocabulary import Client

# A prompt, or the template's refusal.
Rendering = str | RenderError


@dataclass(frozen=True)
class Use:
    """How a template is used. With no route and no client, it is judged alone."""

    route: Route | None = None
    client: Client | None = None
    # The launch's defaults for the template's variables.
    variables: Mapping[str, Any] = field(default_factory=dict)
    # The cases that the running server renders soundly, whatever we make of them.
    cleared: frozenset[str] = frozenset()

    @property
    def title(self) -> str:
        """Such as " on vLLM 0.35.0 under Codex", to follow a noun. Empty for a template alone."""
        route = self.route
        # What is no release's number is judged as the newest, and so is not shown.
        release = (
            f" {excerpt(route.version, 40)}" if route and route.version and re.search(r"\d", route.version) else ""
        )
        engine = f" on {title_of(route.engine)}{release}" if route else ""
        return engine + (f" under {known_client(self.client).title}" if self.client else "")

    def meets(self, case: Case) -> bool:
        # An engine chooses the type of the arguments itself.
        is_passed_on = not case.arguments if self.route else not case.needs_engine
        return is_passed_on and case.is_sent_by(self.client) and case.id not in self.cleared

    def routed(self, **changes: Any) -> Self:
        return replace(self, route=self.route and replace(self.route, **changes))


@dataclass(frozen=True)
class Survey:
    # By the case's id. A case that could not be tried is missing.
    renderings: Mapping[str, Rendering]
    # The spelling of a conversation that the template takes best.
    dialect: Dialect = field(default_factory=Dialect)
    # What the engine chose to do for this template.
    handling: Handling = field(default_factory=Handling)


async def survey_template(template: ChatTemplate, model: Detection, use: Use) -> Survey:
    """Render every case in the sandbox. It raises `TemplateUnusable`."""
    template = as_loaded(template, use)

    def work(render: Render) -> Survey:
        dialect = study_calls(render).dialect
        handling = handling_for(use.route, template.text, render) if use.route else Handling()
        engines = intake_for(use.route.api, handling, render) if use.route else None
        takes_parts = not engines and alone.takes_parts(render)
        renderings = {}
        for name, case in cases().items():
            intake = engines or functools.partial(alone.intake, dialect, case.arguments, takes_parts)
            variables = {**handling.variables, **use.variables, **case.variables}
            renderings[name] = render_request(render, intake, request_of(case, model), variables)
        return Survey(renderings, dialect, handling)

    return await with_template(template, work)


async def survey_server(server: Server, model: Detection) -> Survey | None:
    """Have a running server render the cases, on its chat API. No model is run. None if it renders none."""
    asked = [case for case in cases().values() if not (case.variables or case.arguments)]

    def chat_request(case: Case) -> Json:
        request = {name: value for name, value in request_of(case, model).items() if value}
        return {"model": server.facts.model, **request, "messages": list(map(_with_both_names, request["messages"]))}

    prompts = await server.rendered_prompts([chat_request(case) for case in asked])
    if not (prompts and prompts[0]):
        return None
    refusal = RenderError("the server gives an error for it")
    return Survey({case.id: prompt or refusal for case, prompt in zip(asked, prompts, strict=True)})


def as_loaded(template: ChatTemplate, use: Use) -> ChatTemplate:
    """The text that the engine makes of a file that its flag names."""
    if use.route and use.route.is_passed and known_engine(use.route.engine).unescapes_template_file:
        return replace(template, text=template.text.strip("\n").replace("\\n", "\n"))
    return template


def render_request(render: Render, intake: Intake, request: Json, variables: Mapping[str, Any]) -> Rendering:
    try:
        return render({"documents": None, "add_generation_prompt": True, **variables, **intake(request)})
    except RenderError as error:
        return error
    except TooDeep as error:
        # Some real templates recurse without end on one kind of schema, and serve all the rest.
        return RenderError(str(error))


def request_of(case: Case, model: Detection) -> Json:
    """A client has thinking to send back only if the model wrote some."""
    request = case.chat.request
    if not model.thinks_by_default:
        request["messages"] = [_without_thinking(message) for message in request["messages"]]
    return request


def _with_both_names(message: Json) -> Json:
    """vLLM's chat route takes either name for past thinking, and the route that shows a prompt only this one."""
    return message | {"reasoning": message["reasoning_content"]} if "reasoning_content" in message else message


def _without_thinking(message: Json) -> Json:
    return {key: value for key, value in message.items() if key != "reasoning_content"}
