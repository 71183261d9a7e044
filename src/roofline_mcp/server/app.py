"""The MCP server and its tools."""

import io
import itertools
from dataclasses import replace
from functools import partial
from typing import Any

import anyio
from mcp import MCPError, types
from mcp.server import Server, ServerRequestContext
from mcp.server.request_state import RequestStateBoundary, RequestStateSecurity
from mcp.server.stdio import stdio_server

from roofline_mcp import __version__
from roofline_mcp.backend.caller import Caller, QuestionPending
from roofline_mcp.catalog.location import read_resource
from roofline_mcp.errors import RooflineError
from roofline_mcp.operations import dispatch
from roofline_mcp.operations.tools import TOOLS, Tool, offered_tools
from roofline_mcp.server import elicitation, pages
from roofline_mcp.server.incoming import read_messages
from roofline_mcp.server.lines import private_stdin
from roofline_mcp.server.pipe import answering_before_exit
from roofline_mcp.server.plain_text import plain_text
from roofline_mcp.text import printable, redact_known
from roofline_mcp.vocabulary import Progress


def make_server(caller: Caller) -> Server[Any]:
    """The SDK's low-level server: its decorators would import every tool at start, and ignore unknown arguments."""
    server: Server[Any] = Server(
        "roofline-mcp",
        version=__version__,
        instructions=read_resource("mcp")["instructions"],
        on_list_tools=partial(_list_tools, caller),
        on_call_tool=partial(_call_tool, caller),
        on_list_resources=partial(pages.list_pages, caller.store),
        on_list_resource_templates=pages.list_templates,
        on_read_resource=partial(pages.read_page, caller.store),
        on_list_prompts=pages.list_prompts,
        on_get_prompt=pages.get_prompt,
    )
    # It seals the state that ties an approval to our question.
    server.middleware.append(RequestStateBoundary(RequestStateSecurity.ephemeral(), default_audience=server.name))
    return server


async def serve_stdio(server: Server[Any]) -> None:
    """The SDK writes, and keeps stray output off stdout. It is given nothing to read, as it has no limit on a line."""
    with private_stdin() as stdin:
        async with (
            stdio_server(stdin=anyio.wrap_file(io.StringIO())) as (unused, to_client),
            unused,
            answering_before_exit(read_messages(stdin, to_client.send), to_client) as (requests, replies),
        ):
            await server.run(requests, replies, server.create_initialization_options())


async def _list_tools(caller: Caller, *_: object) -> types.ListToolsResult:
    return types.ListToolsResult(tools=[_listed(tool) for tool in offered_tools(caller.config).values()])


async def _call_tool(
    caller: Caller, context: ServerRequestContext[Any], params: types.CallToolRequestParams
) -> types.CallToolResult | types.InputRequiredResult:
    caller = replace(caller, progress=_rising_progress(context), confirm=elicitation.confirm_through(context, params))
    try:
        reply = await dispatch.call_tool(params.name, params.arguments or {}, caller)
    except QuestionPending as pending:
        return elicitation.input_required(str(pending))
    except RooflineError as error:
        message = printable(str(error))
        if params.name not in TOOLS:
            raise MCPError(types.INVALID_PARAMS, message) from None
        return types.CallToolResult(content=[types.TextContent(text=message)], is_error=True)
    return types.CallToolResult(
        content=[types.TextContent(text=plain_text(reply.fields))], structured_content=reply.fields
    )


def _rising_progress(context: ServerRequestContext[Any]) -> Progress:
    """MCP wants progress to rise throughout a call, while each stage of an operation counts from zero."""
    notifications = itertools.count(1)

    async def report(done: float, total: float | None, message: str) -> None:
        sent = next(notifications)
        overall = None if total is None else sent + max(total - done, 0)
        await context.session.report_progress(sent, overall, printable(redact_known(message)))

    return report


def _listed(tool: Tool) -> types.Tool:
    hints = types.ToolAnnotations(
        read_only_hint=tool.read_only,
        destructive_hint=not tool.read_only,
        # A plan is used once: calling again with it attaches to the same job.
        idempotent_hint=True,
        open_world_hint=tool.open_world,
    )
    # Claude Code otherwise shows only the name until the model searches for the tool, which small models fail to do.
    meta = {"anthropic/alwaysLoad": True}
    return types.Tool.model_validate(
        {"name": tool.name, "title": tool.title, **tool.schema, "annotations": hints, "_meta": meta}
    )
