"""The resources and the prompts. Each page's code is imported when it is first read."""

import contextlib
import sys
from typing import cast, get_args
from urllib.parse import unquote

import anyio
from mcp import MCPError, types

from roofline_mcp.catalog.location import read_resource
from roofline_mcp.errors import BadInput, RooflineError
from roofline_mcp.state import Store
from roofline_mcp.text import did_you_mean, excerpt
from roofline_mcp.vocabulary import Client, Engine

_SCHEME, _MARKDOWN, _JSON = "roofline://", "text/markdown", "application/json"
_RECENT_REPORTS = 5
_PAGES = {
    "parsers": "The parser for each call format and model family.",
    **{f"parsers/{engine}": f"The parser table for {engine}." for engine in get_args(Engine)},
    **{f"clients/{client}": f"How to set up {client}." for client in get_args(Client)},
    "causes": "Every cause that a finding can name, by layer.",
}


async def list_pages(store: Store, *_: object) -> types.ListResourcesResult:
    pages = [
        types.Resource(uri=_SCHEME + path, name=path, description=about, mime_type=_MARKDOWN)
        for path, about in _PAGES.items()
    ]
    return types.ListResourcesResult(resources=pages + await anyio.to_thread.run_sync(_recent_reports, store))


def _recent_reports(store: Store) -> list[types.Resource]:
    """The newest smoke tests, since a call that was cancelled could not give its `report_id`."""
    found = []
    for report_id in store.newest("report", _RECENT_REPORTS):
        with contextlib.suppress(RooflineError):
            # Three fields that every release has, read without the time that it takes to import a report.
            report = store.load("report", report_id, sys.maxsize)
            if report.get("depth") != "session":
                about = excerpt(f"{report.get('created')}: {report.get('summary')}", 300)
                uri = f"{_SCHEME}reports/{report_id}"
                found.append(types.Resource(uri=uri, name=report_id, description=about, mime_type=_JSON))
    return found


async def list_templates(*_: object) -> types.ListResourceTemplatesResult:
    templates = [types.ResourceTemplate(**entry) for entry in read_resource("mcp")["resource_templates"]]
    return types.ListResourceTemplatesResult(resource_templates=templates)


async def read_page(store: Store, _: object, params: types.ReadResourceRequestParams) -> types.ReadResourceResult:
    topic, _, name = unquote(params.uri.removeprefix(_SCHEME)).partition("/")
    try:
        text = await anyio.to_thread.run_sync(_page, store, topic, name)
    except RooflineError as error:
        raise MCPError(types.INVALID_PARAMS, str(error), {"uri": params.uri}) from None
    kind = _JSON if topic == "reports" else _MARKDOWN
    return types.ReadResourceResult(contents=[types.TextResourceContents(uri=params.uri, text=text, mime_type=kind)])


def _page(store: Store, topic: str, name: str) -> str:
    if topic == "reports":
        from roofline_mcp.recording.render import render_report
        from roofline_mcp.recording.report import load_report

        return render_report(load_report(store, name).without_user_text(), "json")
    path = f"{topic}/{name}" if name else topic
    if path not in _PAGES:
        siblings = [page.partition("/")[2] for page in _PAGES if page.startswith(f"{topic}/")]
        advice = did_you_mean(name, siblings) if siblings else did_you_mean(path, _PAGES)
        raise BadInput(f"There is no page `{excerpt(path, 60)}`.", advice)
    from roofline_mcp.catalog.causes import causes_page
    from roofline_mcp.catalog.parser_table import parser_table
    from roofline_mcp.clients.guides import guide

    if topic == "parsers":
        return parser_table(cast(Engine, name) or None)
    return guide(name) if topic == "clients" else causes_page()


async def list_prompts(*_: object) -> types.ListPromptsResult:
    prompts = []
    for name, prompt in read_resource("mcp")["prompts"].items():
        arguments = [types.PromptArgument(name=argument, required=False) for argument in prompt["arguments"]]
        prompts.append(types.Prompt(name=name, description=prompt["description"], arguments=arguments))
    return types.ListPromptsResult(prompts=prompts)


async def get_prompt(_: object, params: types.GetPromptRequestParams) -> types.GetPromptResult:
    prompts, given = read_resource("mcp")["prompts"], params.arguments or {}
    if params.name not in prompts:
        raise MCPError(
            types.INVALID_PARAMS,
            f"There is no prompt `{excerpt(params.name, 60)}`. {did_you_mean(params.name, prompts)}",
        )
    prompt = prompts[params.name]
    for unknown in sorted(given.keys() - prompt["arguments"].keys()):
        advice = did_you_mean(unknown, prompt["arguments"])
        raise MCPError(types.INVALID_PARAMS, f"{params.name} has no argument `{excerpt(unknown, 60)}`. {advice}")
    values = {name: given.get(name) or default for name, default in prompt["arguments"].items()}
    message = types.PromptMessage(role="user", content=types.TextContent(text=prompt["text"].format(**values)))
    return types.GetPromptResult(description=prompt["description"], messages=[message])
